/* Chooses a peer's watched paths, and spreads out the work that they cause. See watch.h. */
#include "daemon/core/common/rails.h"
#include "daemon/core/path/pairs.h"
#include "daemon/core/path/watch.h"

/* Housekeeping then retires it, unless something else uses it. */
static void unwatch(struct path *path)
{
	path->watched = false;
	path->last_used = system_now() - IDLE_LINGER;
}

static bool is_counterpart(const struct path *path)
{
	const struct rails *ours = &path->core->inventory.rails;
	const struct rail *local = rails_find(ours, &path->local);
	const struct rail *remote =
		local ? pair_of_rail(path->peer, local - ours->rail).remote : NULL;

	return remote && address_equal(&remote->address, &path->remote);
}

/* An address that the configuration leaves out has not gone. */
static bool has_lost_a_rail(const struct path *path)
{
	const struct inventory *ours = &path->core->inventory;

	return rails_find(&ours->rails, &path->local)
		       ? !rails_find(&path->peer->rails, &path->remote)
		       : !inventory_find(ours, &path->local);
}

/*
 * A front-end NIC's network may carry no RDMA. It is known only beside two other rails, so it is
 * remembered: otherwise it would take the place of a rail that fails.
 */
static bool is_front_end(const struct peer *peer, const struct address *remote)
{
	const struct rail *named = rails_find(&peer->rails, &peer->host_name_address);
	const struct rail *rail = rails_find(&peer->rails, remote);

	return peer->has_front_end && named && rail && rails_same_port(named, rail);
}

/*
 * A RoCE port loses its rails with its link, and its paths must then show as down. So such paths
 * stay watched until as many new pairs have appeared, as they do when a host is renumbered.
 */
void watch_choose_paths(struct peer *peer)
{
	bool wanted = peer->watchers && !peer->rebooted;
	unsigned int pairs = 0;

	peer->has_front_end |= wanted && pairs_front_end(peer, "", NULL);
	for (unsigned int i = 0; wanted && i < peer->core->inventory.rails.count; i++) {
		struct pair pair = pair_of_rail(peer, i);
		struct path *path;

		if (!pair.remote || is_front_end(peer, &pair.remote->address))
			continue;
		pairs++;
		if (pair.local->drained || pair.remote->drained)
			continue;
		path = path_get(peer, &pair.local->address, &pair.remote->address, true);
		if (path && !path->watched) {
			path->watched = true;
			system_random(&path->watch_phase, sizeof(path->watch_phase));
		}
	}
	list_each(path, &peer->paths, struct path, node) {
		bool may_stay = path->watched && wanted && !path_is_drained(path) &&
				!is_front_end(peer, &path->remote);

		if (may_stay && has_lost_a_rail(path) && pairs < peer->watched_pairs)
			pairs++;
		else if (path->watched && !(may_stay && is_counterpart(path)))
			unwatch(path);
	}
	peer->watched_pairs = pairs;
}

usec_t watch_redial_delay(const struct path *path)
{
	const struct core *core = path->core;
	/* A host that does not answer at all is left to its lookup, which dials one address. */
	usec_t most =
		peer_is_connected(path->peer) ? UNUSED_PATH_BACKOFF_MAX : WATCH_LOOKUP_BACKOFF_MAX;
	usec_t share = SECOND * core->dialled_paths_down * WATCH_ATTEMPT_COST /
		       core->settings.heartbeat_budget;

	return MAX(backoff(core->settings.backoff_first, most, path->failures_in_row),
		   backoff(2 * share, 2 * share, 0));
}

/*
 * Each path has a window in a period that grows with the list. If every host has that list, a bad
 * port is diagnosed about equally often in a cluster of any size, and stays free for the doctor.
 */
static bool is_in_window(const struct path *path)
{
	usec_t period = path->core->watch->count * WATCH_DIAGNOSIS_SPACING;

	return (system_now() + path->watch_phase * SECOND) % period < WATCH_DIAGNOSIS_WINDOW;
}

bool watch_has_turn(const struct path *path)
{
	return path->watched && path->peer->watchers && path->state == PATH_DOWN &&
	       peer_is_connected(path->peer) && fault_is_of_path(&path->fault) &&
	       is_in_window(path);
}

/* A connection finds such a fault by itself, and one that sends small messages must not stall. */
bool watch_wants_large_heartbeat(const struct path *path)
{
	usec_t interval = MAX(WATCH_LARGE_HEARTBEAT_INTERVAL,
			      WATCH_SMALL_HEARTBEATS_MIN * paths_rest_interval(path->core));

	return path->watched && list_empty(&path->connections) &&
	       system_now() - MAX(path->large_beat_time, path->changed) >= interval;
}
