/* Walks the watched hosts. See watch_report.h. */
#include "daemon/control/watch_report.h"

#include "daemon/control/json_values.h"
#include "daemon/core/path/watch.h"
#include "daemon/monitor/family.h"

static unsigned int count_paths(const struct watched_host *host, enum path_state state)
{
	unsigned int count = 0;

	if (host->peer)
		list_each(path, &host->peer->paths, struct path, node)
			count += path->watched && path->state == state;
	return count;
}

void watch_report(json_object *object, const struct core *core)
{
	static const char *const states[] = {
		[WATCH_CONNECTING] = "connecting",
		[WATCH_UP] = "up",
		[WATCH_DOWN] = "down",
		[WATCH_SELF] = "self",
	};
	json_object *array = json_add_array(object, "watched");

	if (!core->watch)
		return;
	list_each(host, &core->watch->hosts, struct watched_host, node) {
		json_object *entry = json_add_object(array, NULL);

		json_add_text(entry, "host", host->name);
		json_add_text(entry, "state", states[host->state]);
		json_add_text(entry, "peer_name", host->peer ? host->peer->name : NULL);
		json_add_number(entry, "paths_up", count_paths(host, PATH_UP));
		json_add_number(entry, "paths_down", count_paths(host, PATH_DOWN));
		json_add_fault(entry, "error", &host->fault);
	}
}

void watch_add_metrics(json_object *families, const struct core *core)
{
	struct family up, paths_down;

	up = family_add(families, "rdmad_watched_host_up", "gauge",
			"1 while the host's daemon answers, and the host has a rail to watch.");
	paths_down = family_add(families, "rdmad_watched_paths_down", "gauge",
				"The watched paths to the host that are down.");
	if (!core->watch)
		return;
	list_each(host, &core->watch->hosts, struct watched_host, node) {
		if (host->state != WATCH_UP && host->state != WATCH_DOWN)
			continue;
		family_sample(up, "", LABELS("host", host->name), host->state == WATCH_UP);
		family_sample(paths_down, "", LABELS("host", host->name),
			      count_paths(host, PATH_DOWN));
	}
}
