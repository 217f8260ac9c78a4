/*
 * Which connections can do with rare heartbeats (see path/idle.c).
 *
 * A managed connection can once its library says that it is idle. A raw connection's posts do not
 * pass through the library. If it may move, its failover depends on the heartbeats, so it is never
 * idle. Otherwise it always is: its recovery begins with its own QP's error in any case.
 */
#include "daemon/core/connection/handlers.h"

void traffic_take_report(struct connection *conn, const struct conn_event *event)
{
	if (event->from_library->attempt != conn->attempt)
		return;
	conn->idle = event->from_library->type == BROKER_IDLE;
	if (!conn->idle && conn->path)
		path_note_traffic(conn->path);
}

static void ask_for_reports(struct client *client)
{
	if (client->reports_traffic || !(client->features & BROKER_FEATURE_TRAFFIC))
		return;
	client->reports_traffic = true;
	client_send(client, &(struct broker_message){ .type = BROKER_WATCH_TRAFFIC });
}

bool traffic_is_absent(const struct path *path)
{
	list_each(conn, &path->connections, struct connection, path_node) {
		if (conn->state != CONN_READY)
			return false;
		if (conn->params.mode == MODE_RAW) {
			if (choice_may_move(&conn->params, &conn->binding))
				return false;
		} else if (!conn->idle) {
			ask_for_reports(conn->client);
			return false;
		}
	}
	return true;
}
