/* Implements the counts by walking the core's lists on each call. */
#include "daemon/monitor/counts.h"

#include <string.h>

#include "daemon/control/report.h"
#include "daemon/control/view.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/connection/listener.h"

const char *const counts_states[COUNTS_STATES] = {
	"ready",   "connecting", "verifying", "recovering",
	"stalled", "unclaimed",	 "unmatched", "blocked",
};

static void count_connection(struct counts *counts, const struct connection *conn)
{
	const char *state = report_state(conn);

	for (size_t i = 0; i < COUNTS_STATES; i++)
		if (!strcmp(state, counts_states[i])) {
			counts->connections[i]++;
			counts->modes[connection_mode(conn)]++;
			counts->outstanding_sends += conn->stats.counted ? conn->stats.sends : 0;
			counts->oldest_send_ms =
				MAX(counts->oldest_send_ms, view_oldest_send_ms(conn));
			return;
		}
}

struct counts counts_take(const struct core *core)
{
	struct counts counts = { 0 };

	list_each(conn, &core->connections, struct connection, node)
		count_connection(&counts, conn);
	list_each(client, &core->clients, struct client, node) {
		counts.clients += !client->unrecorded;
		list_each(listener, &client->listeners, struct listener, node)
			counts.listeners++;
	}
	list_each(peer, &core->peers, struct peer, node) {
		if (!report_shows_peer(peer))
			continue;
		counts.peers++;
		list_each(path, &peer->paths, struct path, node)
			counts.paths[path->state]++;
	}
	for (unsigned int i = 0; i < core->inventory.rails.count; i++)
		counts.rails_up += core->inventory.rails.rail[i].up;
	counts.rails_down = core->inventory.rails.count - counts.rails_up;
	return counts;
}

struct counts_text counts_describe(const struct counts *counts)
{
	struct counts_text out = { "Connections:" };
	bool any = false;

	for (size_t i = 0; i < COUNTS_STATES; i++) {
		if (!counts->connections[i])
			continue;
		TEXT_APPEND(out.text, "%s %u %s", any ? "," : "", counts->connections[i],
			    counts_states[i]);
		any = true;
	}
	TEXT_APPEND(out.text, "%s. Peers: %u. Rails: %u up", any ? "" : " none", counts->peers,
		    counts->rails_up);
	if (counts->rails_down)
		TEXT_APPEND(out.text, ", %u down", counts->rails_down);
	TEXT_APPEND(out.text, ".");
	return out;
}
