#include "daemon/monitor/counts.h"

#include <stdio.h>
#include <string.h>

#include "daemon/control/report.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/connection/listener.h"

#define TEXT_APPEND(array, ...)                                                                    \
	snprintf(strchr(array, 0), sizeof(array) - strlen(array), __VA_ARGS__)

const char *const census_states[CENSUS_STATES] = {
	"ready", "connecting", "verifying", "recovering", "stalled", "unclaimed",
};

static void count_connection(struct census *census, const char *state)
{
	for (size_t i = 0; i < CENSUS_STATES; i++)
		if (!strcmp(state, census_states[i])) {
			census->connections[i]++;
			return;
		}
}

struct census census_take(const struct core *core)
{
	struct census census = { 0 };

	list_each(conn, &core->connections, struct connection, node)
		count_connection(&census, report_state(conn));
	list_each(client, &core->clients, struct client, node) {
		census.clients += !client->unrecorded;
		list_each(listener, &client->listeners, struct listener, node)
			census.listeners++;
	}
	list_each(peer, &core->peers, struct peer, node) {
		if (!report_shows_peer(peer))
			continue;
		census.peers++;
		list_each(path, &peer->paths, struct path, node)
			census.paths[path->state]++;
	}
	for (unsigned int i = 0; i < core->inventory.rails.count; i++)
		census.rails_up += core->inventory.rails.rail[i].up;
	census.rails_down = core->inventory.rails.count - census.rails_up;
	return census;
}

struct census_text census_describe(const struct census *census)
{
	struct census_text out = { "Connections:" };
	bool any = false;

	for (size_t i = 0; i < CENSUS_STATES; i++) {
		if (!census->connections[i])
			continue;
		TEXT_APPEND(out.text, "%s %u %s", any ? "," : "", census->connections[i],
			    census_states[i]);
		any = true;
	}
	TEXT_APPEND(out.text, "%s. Peers: %u. Rails: %u up", any ? "" : " none", census->peers,
		    census->rails_up);
	if (census->rails_down)
		TEXT_APPEND(out.text, ", %u down", census->rails_down);
	TEXT_APPEND(out.text, ".");
	return out;
}
