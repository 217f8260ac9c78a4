/* Implements the series of paths. See path_series.h. */
#include "daemon/monitor/path_series.h"

#include "daemon/control/report.h"
#include "daemon/core/path/path.h"
#include "daemon/monitor/family.h"

#define LABELLED_PATHS_MAX 4096
/* RdmadPathFlapping looks this far back. */
#define OUTAGE_MEMORY (900 * SECOND)

struct path_families {
	struct family up, outages, round_trip, mtu, full_mtu;
	json_object *seen;
};

/* Until a reboot is noticed, two peers can have the same addresses. A series must be unique. */
static bool is_new_series(json_object *seen, const char *const *labels)
{
	char key[512] = "";

	for (; labels[0]; labels += 2)
		TEXT_APPEND(key, "%s\n", labels[1]);
	return json_object_object_length(seen) < LABELLED_PATHS_MAX &&
	       !json_object_object_get_ex(seen, key, NULL) &&
	       !json_object_object_add(seen, key, NULL);
}

static void add_path(const struct path_families *families, const struct path *path)
{
	struct address_text local = address_format(&path->local);
	struct address_text remote = address_format(&path->remote);
	const char *const *labels = LABELS(
		"peer", path->peer->name, "device", path->rail.device, "local_address", local.text,
		"remote_address", remote.text, "role", path->dialled ? "dialler" : "acceptor");

	if (!is_new_series(families->seen, labels))
		return;
	family_sample(families->up, "", labels, path->state == PATH_UP);
	family_sample(families->outages, "", labels, path->outages);
	if (path->state != PATH_UP)
		return;
	if (path->round_trip_us)
		family_sample(families->round_trip, "", labels,
			      (double)path->round_trip_us / SECOND);
	family_sample(families->mtu, "", labels, path->mtu);
	family_sample(families->full_mtu, "", labels, path->full_mtu);
}

static bool is_troubled(const struct path *path)
{
	return path->state == PATH_DOWN || (path->state == PATH_UP && path->mtu < path->full_mtu) ||
	       (path->outages && system_now() - path->changed < OUTAGE_MEMORY);
}

void path_series_add(json_object *all, const struct core *core)
{
	struct path_families families = { .seen = json_object_new_object() };

	families.up = family_add(all, "rdmad_path_up", "gauge", "1 while the path carries RDMA.");
	families.outages = family_add(all, "rdmad_path_outages_total", "counter",
				      "Times that the path stopped carrying RDMA.");
	families.round_trip = family_add(all, "rdmad_path_round_trip_seconds", "gauge",
					 "Round-trip time of the path's heartbeat.");
	families.mtu = family_add(all, "rdmad_path_mtu_bytes", "gauge", "The MTU in use.");
	families.full_mtu = family_add(all, "rdmad_path_full_mtu_bytes", "gauge",
				       "The MTU that both of the path's ports allow.");
	for (int troubled = 1; families.seen && troubled >= 0; troubled--)
		list_each(peer, &core->peers, struct peer, node)
			list_each(path, &peer->paths, struct path, node)
				if (report_shows_peer(peer) && is_troubled(path) == troubled)
					add_path(&families, path);
	json_object_put(families.seen);
}
