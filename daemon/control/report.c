#include "daemon/control/report.h"

#include <infiniband/verbs.h>
#include <string.h>
#include <unistd.h>

#include "daemon/core/connection/connection.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/drain.h"
#include "daemon/core/path/ping.h"
#include "daemon/core/rails.h"
#include "daemon/daemon.h"
#include "daemon/io/process.h"
#include "daemon/io/rdma/port_scan.h"
#include "lib/base/system.h"

bool viewer_sees(const struct viewer *viewer, uint32_t uid)
{
	return viewer->admin || viewer->uid == uid;
}

const char *report_role(const struct connection *conn)
{
	return connection_is_dialler(conn) ? "dialler" : "acceptor";
}

const char *report_method(enum method method)
{
	static const char *const names[] = { "cm", "direct", "plain" };

	return names[method];
}

static void put_age(json_object *object, const char *key, usec_t since)
{
	put_number(object, key, (system_now() - since) / MSEC);
}

static void put_owner(json_object *object, const struct identity *owner)
{
	/* One process often has thousands of connections in a row. */
	static struct process_name name;
	static uint32_t named_pid;
	static usec_t named_at;

	if (owner->pid != named_pid || system_now() - named_at > SECOND) {
		name = process_name(owner->pid);
		named_pid = owner->pid;
		named_at = system_now();
	}
	put_number(object, "pid", owner->pid);
	put_number(object, "uid", owner->uid);
	put_text(object, "process", name.text);
}

void report_daemon(json_object *object, const struct core *core)
{
	json_object *daemon = json_object_new_object();

	put_text(daemon, "version", RDMAD_VERSION);
	put_id(daemon, "instance", &core->instance);
	put_text(daemon, "host", core->node);
	put_number(daemon, "pid", getpid());
	put_age(daemon, "uptime_ms", core->started);
	put_number(daemon, "rails", core->inventory.rails.count);
	put(object, "daemon", daemon);
}

const char *report_state(const struct connection *conn)
{
	if (conn->phase == PHASE_UNCLAIMED)
		return "unclaimed";
	if (conn->phase == PHASE_CLOSED)
		return "closed";
	if (conn->phase == PHASE_READY)
		return conn->stalled ? "stalled" : "ready";
	if (conn->handshake && conn->handshake->step >= STEP_PROBE)
		return "verifying";
	return conn->binding.mtu ? "recovering" : "connecting";
}

const char *report_path_state(unsigned int state)
{
	static const char *const names[] = { "connecting", "up", "down" };

	return names[state];
}

static struct fault waiting_for(const struct connection *conn)
{
	if (conn->stalled)
		return conn->path->fault;
	if (conn->phase == PHASE_READY || conn->phase == PHASE_CLOSED ||
	    ((conn->handshake || conn->plain) && !conn->attempt_error.reason &&
	     conn->phase == PHASE_DOWN))
		return FAULT(REASON_NONE);
	if (conn->plain && conn->phase == PHASE_DOWN)
		return conn->attempt_error;
	/* A step that is merely under way has not timed out. */
	return connection_obstacle(conn).reason == REASON_HANDSHAKE_TIMEOUT
		       ? FAULT(REASON_NONE)
		       : connection_obstacle(conn);
}

json_object *report_connection(const struct connection *conn)
{
	json_object *object = json_object_new_object();
	const struct binding *binding = &conn->binding;
	struct fault obstacle = waiting_for(conn);
	bool bound = binding->mtu, has_qp = conn->phase == PHASE_READY;
	bool managed = binding->mode == MODE_MANAGED || conn->params.mode == MODE_MANAGED;

	put_id(object, "id", &conn->end.id);
	put_text(object, "state", report_state(conn));
	put_text(object, "mode", managed ? "managed" : "raw");
	put_text(object, "guarantee",
		 !managed || !bound ? NULL
		 : binding->exact   ? "exact"
				    : "messages");
	put_bool(object, "moves", conn->params.moves);
	put_text(object, "role", report_role(conn));
	put_number(object, "generation", conn->generation);
	put_text(object, "peer", conn->host);
	put_number(object, "port", conn->port);
	put_text(object, "peer_name", binding->node);
	put_text(object, "device", bound ? binding->device : NULL);
	put_text(object, "peer_device", bound ? binding->peer_device : NULL);
	put_address(object, "local_address", bound ? &binding->local : &(struct address){ { 0 } });
	put_address(object, "remote_address", &binding->remote);
	put_number_if(object, "mtu", bound, binding->mtu);
	put_text(object, "handshake", bound || conn->plain ? report_method(binding->method) : NULL);
	put_text(object, "path_state", conn->path ? report_path_state(conn->path->state) : NULL);
	put_number_if(object, "qpn", has_qp, conn->qpn);
	put_number_if(object, "sq_psn", has_qp, conn->sq_psn);
	put_owner(object, &conn->owner);
	put_age(object, "state_ms", conn->changed);
	put_number(object, "recoveries", conn->recoveries);
	put_number(object, "flushes", conn->flushes);
	put_fault(object, "last_error", &conn->last_error);
	put_fault(object, "obstacle", &obstacle);
	put_fault(object, "ending", &conn->ending);
	return object;
}

void report_connections(json_object *object, const struct core *core, const struct viewer *viewer)
{
	json_object *array = put_array(object, "connections");

	list_each(conn, &core->connections, struct connection, node)
		if (conn->phase != PHASE_CLOSED && viewer_sees(viewer, conn->owner.uid))
			append_rendered(array, report_connection(conn));
}

static json_object *report_listener(const struct listener *listener)
{
	json_object *object = json_object_new_object();

	put_number(object, "port", listener->key.port);
	put_bool(object, "plain", listener->key.plain);
	put_address(object, "address", &listener->source);
	put_number(object, "pending", listener->pending_count);
	put_number_if(object, "backlog", listener->claimed, listener->backlog);
	put_owner(object, &listener->client->identity);
	return object;
}

void report_listeners(json_object *object, const struct core *core, const struct viewer *viewer)
{
	json_object *array = put_array(object, "listeners");

	list_each(client, &core->clients, struct client, node)
		list_each(listener, &client->listeners, struct listener, node)
			if (viewer_sees(viewer, client->identity.uid))
				append(array, report_listener(listener));
}

static json_object *report_rail(const struct rail *rail)
{
	json_object *object = json_object_new_object();

	put_address(object, "address", &rail->address);
	put_number(object, "prefix", rail->prefix);
	put_text(object, "interface", rail->interface);
	put_number(object, "gid_index", rail->gid_index);
	put_bool(object, "up", rail->up);
	return object;
}

static json_object *report_port(const struct port *port, const struct core *core)
{
	static const char *const states[] = { "unknown", "down", "init", "armed", "active" };
	const struct rails *rails = &core->inventory.rails;
	json_object *object = json_object_new_object(), *array;
	bool exact = false;

	put_text(object, "name", port->device);
	put_number(object, "port", port->number);
	put_text(object, "state", states[port->state < ARRAY_SIZE(states) ? port->state : 0]);
	put_text(object, "transport",
		 port->iwarp	    ? "iwarp"
		 : port->infiniband ? "infiniband"
				    : "roce");
	put_bool(object, "supported", !port->iwarp);
	put_bool(object, "excluded",
		 !port_scan_uses_port(daemon_of(core)->config, port->device, port->number));
	put_number(object, "mtu", port->mtu);
	array = put_array(object, "rails");
	for (const struct rail *rail = rails->rail; rail < rails->rail + rails->count; rail++) {
		if (rail->port != port->number || strcmp(rail->device, port->device) != 0)
			continue;
		append(array, report_rail(rail));
		exact |= rail->exact;
	}
	put_bool(object, "drained", drain_is_set(core, port->device));
	put_bool(object, "exact_psn", exact);
	return object;
}

void report_devices(json_object *object, const struct core *core)
{
	json_object *array = put_array(object, "devices");

	for (unsigned int i = 0; i < core->inventory.port_count; i++)
		append(array, report_port(&core->inventory.ports[i], core));
}

void report_drain(json_object *object, const struct core *core, const char *device)
{
	static const char *const words[][2] = {
		[DRAIN_BLOCKER_TIME] = { "not_yet",
					 "it has not moved yet: an application may be stopped or busy, or the peer's may keep it to its device" },
		[DRAIN_BLOCKER_STAYS] = { "stays",
					  "an application keeps it to its device (see RDMAC_OPT_MOVE)" },
		[DRAIN_BLOCKER_NO_PATH] = { "no_path", "no other path to the peer works" },
		[DRAIN_BLOCKER_NO_OWNER] = { "unclaimed",
					     "its application has not spoken since the daemon started" },
	};
	bool drained = drain_is_set(core, device);
	json_object *array;

	put_text(object, "device", device);
	put_bool(object, "drained", drained);
	array = put_array(object, "remaining");
	list_each(conn, &core->connections, struct connection, node) {
		enum drain_blocker drain_blocker =
			drained ? drain_drain_blocker(conn, device) : DRAIN_BLOCKER_NONE;
		json_object *entry = drain_blocker ? json_object_new_object() : NULL;

		if (!entry)
			continue;
		put_id(entry, "id", &conn->end.id);
		put_text(entry, "peer", conn->host);
		put_owner(entry, &conn->owner);
		put_text(entry, "hindrance", words[drain_blocker][0]);
		put_text(entry, "message", words[drain_blocker][1]);
		append(array, entry);
	}
}

void report_path_ends(json_object *object, const struct path *path)
{
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);

	put_text(object, "peer_name", path->peer->name);
	put_text(object, "device", path->rail.device);
	put_text(object, "peer_device", remote ? remote->device : NULL);
	put_address(object, "local_address", &path->local);
	put_address(object, "remote_address", &path->remote);
	put_text(object, "role", path->dialled ? "dialler" : "acceptor");
	put_number_if(object, "mtu", path->mtu, path->mtu);
	put_number_if(object, "full_mtu", path->full_mtu, path->full_mtu);
	put_text(object, "handshake", path->mtu ? report_method(path->method) : NULL);
}

static json_object *report_path(const struct path *path)
{
	json_object *object = json_object_new_object();
	unsigned int users = 0;

	list_each(conn, &path->users, struct connection, path_node)
		users++;
	report_path_ends(object, path);
	put_text(object, "state", report_path_state(path->state));
	put_age(object, "state_ms", path->changed);
	put_number_if(object, "rtt_us", path->state == PATH_UP && path->round_trip_us,
		      path->round_trip_us);
	put_number(object, "connections", users);
	put_bool(object, "lossy", path->lossy);
	put_fault(object, "error", &path->fault);
	return object;
}

static json_object *report_peer(const struct peer *peer)
{
	json_object *object = json_object_new_object(), *array;

	put_text(object, "name", peer->name);
	put_id(object, "boot", &peer->boot);
	put_id(object, "instance", &peer->instance);
	put_bool(object, "self", peer_is_self(peer));
	array = put_array(object, "links");
	list_each(sock, &peer->sockets, struct peer_socket, peer_node) {
		json_object *entry = json_object_new_object();

		put_address(entry, "local_address", &sock->local);
		put_address(entry, "remote_address", &sock->remote);
		append(array, entry);
	}
	array = put_array(object, "paths");
	list_each(path, &peer->paths, struct path, node)
		append(array, report_path(path));
	return object;
}

bool report_shows_peer(const struct peer *peer)
{
	return !peer->rebooted && (peer->name[0] || peer_is_connected(peer));
}

void report_peers(json_object *object, const struct core *core)
{
	json_object *array = put_array(object, "peers");

	list_each(peer, &core->peers, struct peer, node)
		if (report_shows_peer(peer))
			append(array, report_peer(peer));
}

static void put_times(json_object *object, const char *key, const struct echo_times *times)
{
	json_object *entry = json_object_new_object();

	put_number_if(entry, "small_us", times->small_us, times->small_us);
	put_number_if(entry, "large_us", times->large_us, times->large_us);
	put(object, key, entry);
}

void report_ping(json_object *object, const struct ping *ping)
{
	json_object *array;

	put_text(object, "host", ping->host);
	put_fault(object, "failure", &ping->fault);
	array = put_array(object, "paths");
	for (unsigned int i = 0; i < ping->leg_count; i++) {
		const struct leg *leg = &ping->legs[i];
		json_object *entry = json_object_new_object();

		report_path_ends(entry, leg->path);
		put_number(entry, "small_bytes", PROBE_SMALL_SIZE);
		put_number_if(entry, "large_bytes", leg->path->mtu, PROBE_PACKETS * leg->path->mtu);
		put_times(entry, "out", &leg->out);
		put_times(entry, "back", &leg->back);
		put_fault(entry, "error", &leg->fault);
		append(array, entry);
	}
}
