/* Builds the JSON objects for the daemon, connections, listeners, devices, peers and pings. */
#include "daemon/control/report.h"

#include <infiniband/verbs.h>
#include <string.h>
#include <unistd.h>

#include "daemon/control/view.h"
#include "daemon/control/watch_report.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/blocking.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/drain.h"
#include "daemon/core/path/ping.h"
#include "daemon/daemon.h"
#include "daemon/io/rdma/port_scan.h"
#include "lib/base/system.h"

bool viewer_sees(const struct viewer *viewer, uint32_t uid)
{
	return viewer->admin || viewer->uid == uid;
}

const char *report_mode(enum mode mode)
{
	static const char *const names[MODE_COUNT] = { "raw", "managed", "adopted" };

	return names[mode];
}

const char *report_method(enum method method)
{
	static const char *const names[] = { "cm", "direct", "plain" };

	return names[method];
}

static void add_age(json_object *object, const char *key, usec_t since)
{
	json_add_number(object, key, (system_now() - since) / MSEC);
}

/* The last name is cached, because one process often owns thousands of connections. */
struct process_name report_process_name(uint32_t pid)
{
	static struct process_name name;
	static uint32_t named_pid;
	static usec_t named_at;

	if (pid != named_pid || system_now() - named_at > SECOND) {
		name = process_name(pid);
		named_pid = pid;
		named_at = system_now();
	}
	return name;
}

static void add_owner(json_object *object, const struct identity *owner)
{
	json_add_number(object, "pid", owner->pid);
	json_add_number(object, "uid", owner->uid);
	json_add_text(object, "process", report_process_name(owner->pid).text);
}

void report_daemon(json_object *object, const struct core *core)
{
	json_object *daemon = json_add_object(object, "daemon");

	json_add_text(daemon, "version", RDMAD_VERSION);
	json_add_id(daemon, "instance", &core->instance);
	json_add_text(daemon, "host", core->node);
	json_add_number(daemon, "pid", getpid());
	add_age(daemon, "uptime_ms", core->started);
	json_add_number(daemon, "rails", core->inventory.rails.count);
}

const char *report_state(const struct connection *conn)
{
	static const char *const names[CONN_STATE_COUNT] = {
		[CONN_UNCLAIMED] = "unclaimed",	  [CONN_LOOKING_UP] = "connecting",
		[CONN_REQUESTING] = "connecting", [CONN_PENDING] = "connecting",
		[CONN_CONNECTING] = "connecting", [CONN_VERIFYING] = "verifying",
		[CONN_READY] = "ready",		  [CONN_STALLED] = "stalled",
		[CONN_RECOVERING] = "recovering", [CONN_CLOSED] = "closed",
		[CONN_UNMATCHED] = "unmatched",
	};

	if (connection_is_blocked(conn))
		return "blocked";
	/* A redial is a new connection here, but its application is waiting for a recovery. */
	if (conn->params.persistent && !strcmp(names[conn->state], "connecting"))
		return names[CONN_RECOVERING];
	return names[conn->state];
}

const char *report_path_state(unsigned int state)
{
	static const char *const names[] = { "connecting", "up", "down" };

	return names[state];
}

static struct fault waiting_for(const struct connection *conn)
{
	if (connection_is_blocked(conn))
		return conn->blocked;
	if (conn->state == CONN_STALLED)
		return conn->path->fault;
	if (connection_is(conn, HAS_QP) || conn->state == CONN_CLOSED ||
	    ((conn->handshake || conn->plain) && !conn->attempt_error.reason &&
	     connection_is(conn, AWAITING_QP)))
		return FAULT(REASON_NONE);
	if (conn->plain && connection_is(conn, AWAITING_QP))
		return conn->attempt_error;
	/* A step that is merely under way has not timed out. */
	return connection_obstacle(conn).reason == REASON_HANDSHAKE_TIMEOUT
		       ? FAULT(REASON_NONE)
		       : connection_obstacle(conn);
}

json_object *report_connection(const struct connection *conn)
{
	struct view view = view_take(conn);
	struct fault obstacle = waiting_for(conn);
	json_object *object = view_render(&view, &obstacle);

	json_add_text(object, "preferred_device", conn->params.preferred);
	json_add_text(object, "peer_preferred_device", conn->peer_preferred);
	return object;
}

static void add_listener(json_object *list, const struct listener *listener)
{
	json_object *object = json_add_object(list, NULL);

	json_add_number(object, "port", listener->key.port);
	json_add_bool(object, "plain", listener->key.plain);
	json_add_address(object, "address", &listener->source);
	json_add_number(object, "pending", listener->pending_count);
	json_add_number_if(object, "backlog", listener->claimed, listener->backlog);
	add_owner(object, &listener->client->identity);
}

void report_listeners(json_object *object, const struct core *core, const struct viewer *viewer)
{
	json_object *array = json_add_array(object, "listeners");

	list_each(client, &core->clients, struct client, node)
		list_each(listener, &client->listeners, struct listener, node)
			if (viewer_sees(viewer, client->identity.uid))
				add_listener(array, listener);
}

static void add_rail(json_object *list, const struct rail *rail)
{
	json_object *object = json_add_object(list, NULL);

	json_add_address(object, "address", &rail->address);
	json_add_number(object, "prefix", rail->prefix);
	json_add_text(object, "interface", rail->interface);
	json_add_number(object, "gid_index", rail->gid_index);
	json_add_bool(object, "up", rail->up);
}

static void add_port(json_object *list, const struct port *port, const struct core *core)
{
	static const char *const states[] = { "unknown", "down", "init", "armed", "active" };
	const struct rails *rails = &core->inventory.rails;
	json_object *object = json_add_object(list, NULL), *array;
	bool exact = false;

	json_add_text(object, "name", port->device);
	json_add_number(object, "port", port->number);
	json_add_text(object, "state", states[port->state < ARRAY_SIZE(states) ? port->state : 0]);
	json_add_text(object, "transport",
		      port->iwarp	 ? "iwarp"
		      : port->infiniband ? "infiniband"
					 : "roce");
	json_add_bool(object, "supported", !port->iwarp);
	json_add_bool(object, "excluded",
		      !port_scan_uses_port(daemon_of(core)->config, port->device, port->number));
	json_add_number(object, "mtu", port->mtu);
	array = json_add_array(object, "rails");
	for (const struct rail *rail = rails->rail; rail < rails->rail + rails->count; rail++) {
		if (rail->port != port->number || strcmp(rail->device, port->device) != 0)
			continue;
		add_rail(array, rail);
		exact |= rail->exact;
	}
	json_add_bool(object, "drained", drain_is_set(core, port->device));
	json_add_bool(object, "exact_psn", exact);
}

void report_devices(json_object *object, const struct core *core)
{
	json_object *array = json_add_array(object, "devices");

	for (unsigned int i = 0; i < core->inventory.port_count; i++)
		add_port(array, &core->inventory.ports[i], core);
}

json_object *report_drain_blocker(const struct connection *conn, const char *device)
{
	static const char *const words[][2] = {
		[DRAIN_BLOCKER_TIME] = { "not_yet",
					 "it has not moved yet: an application may be stopped or busy, the one on the peer may forbid moves, or an SRQ may keep it on its device" },
		[DRAIN_BLOCKER_STAYS] = { "stays",
					  "an application forbids it to move (see RDMAC_OPT_MOVE)" },
		[DRAIN_BLOCKER_NO_PATH] = { "no_path", "no other path to the peer works" },
		[DRAIN_BLOCKER_NO_OWNER] = { "unclaimed",
					     "its application has not registered since the daemon started" },
		[DRAIN_BLOCKER_UNMATCHED] = { "unmatched",
					      "it is a program's own QP that cannot be healed; rdmactl show says why" },
	};
	enum drain_blocker blocker = drain_blocker_of(conn, device);
	json_object *entry = json_object_new_object();

	json_add_id(entry, "id", &conn->end.id);
	json_add_text(entry, "peer", conn->host);
	add_owner(entry, &conn->owner);
	json_add_text(entry, "hindrance", words[blocker][0]);
	json_add_text(entry, "message", words[blocker][1]);
	return entry;
}

void report_path_ends(json_object *object, const struct path *path)
{
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);

	json_add_text(object, "peer_name", path->peer->name);
	json_add_text(object, "device", path->rail.device);
	json_add_text(object, "peer_device", remote ? remote->device : NULL);
	json_add_address(object, "local_address", &path->local);
	json_add_address(object, "remote_address", &path->remote);
	json_add_text(object, "role", path->dialled ? "dialler" : "acceptor");
	json_add_number_if(object, "mtu", path->mtu, path->mtu);
	json_add_number_if(object, "full_mtu", path->full_mtu, path->full_mtu);
	json_add_text(object, "handshake", path->mtu ? report_method(path->method) : NULL);
}

static void add_path(json_object *list, const struct path *path)
{
	json_object *object = json_add_object(list, NULL);
	unsigned int users = 0;

	list_each(conn, &path->connections, struct connection, path_node)
		users++;
	report_path_ends(object, path);
	json_add_text(object, "state", report_path_state(path->state));
	add_age(object, "state_ms", path->changed);
	json_add_number_if(object, "rtt_us", path->state == PATH_UP && path->round_trip_us,
			   path->round_trip_us);
	json_add_number(object, "connections", users);
	json_add_bool(object, "lossy", path->lossy);
	json_add_bool(object, "watched", path->watched);
	json_add_fault(object, "error", &path->fault);
}

static void add_peer(json_object *list, const struct peer *peer)
{
	json_object *object = json_add_object(list, NULL), *array;

	json_add_text(object, "name", peer->name);
	json_add_id(object, "boot", &peer->boot);
	json_add_id(object, "instance", &peer->instance);
	json_add_bool(object, "self", peer_is_self(peer));
	array = json_add_array(object, "links");
	list_each(sock, &peer->sockets, struct peer_socket, peer_node) {
		json_object *entry = json_add_object(array, NULL);

		json_add_address(entry, "local_address", &sock->local);
		json_add_address(entry, "remote_address", &sock->remote);
	}
	array = json_add_array(object, "paths");
	list_each(path, &peer->paths, struct path, node)
		add_path(array, path);
}

bool report_shows_peer(const struct peer *peer)
{
	return !peer->rebooted && (peer->name[0] || peer_is_connected(peer));
}

void report_peers(json_object *object, const struct core *core)
{
	json_object *array = json_add_array(object, "peers");

	list_each(peer, &core->peers, struct peer, node)
		if (report_shows_peer(peer))
			add_peer(array, peer);
	watch_report(object, core);
}

static void add_times(json_object *object, const char *key, const struct echo_times *times)
{
	json_object *entry = json_add_object(object, key);

	json_add_number_if(entry, "small_us", times->small_us, times->small_us);
	json_add_number_if(entry, "large_us", times->large_us, times->large_us);
}

void report_ping(json_object *object, const struct ping *ping)
{
	json_object *array;

	json_add_text(object, "host", ping->host);
	json_add_fault(object, "failure", &ping->fault);
	array = json_add_array(object, "paths");
	for (unsigned int i = 0; i < ping->path_count; i++) {
		const struct ping_path *leg = &ping->paths[i];
		json_object *entry = json_add_object(array, NULL);

		report_path_ends(entry, leg->path);
		json_add_number(entry, "small_bytes", PROBE_SMALL_SIZE);
		json_add_number_if(entry, "large_bytes", leg->path->mtu,
				   PROBE_PACKETS * leg->path->mtu);
		add_times(entry, "out", &leg->out);
		add_times(entry, "back", &leg->back);
		json_add_fault(entry, "error", &leg->fault);
	}
}
