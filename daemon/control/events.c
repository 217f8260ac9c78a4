/*
 * Turns the core's notices into events for subscribers, the log, the metrics and the timeline.
 *
 * A subscriber that falls too far behind gets no more events until it has read what is waiting. One
 * "gap" event then tells it how many it missed.
 */
#include <time.h>

#include "daemon/control/kinds.h"
#include "daemon/control/session.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/fairness/user.h"
#include "daemon/io/stream.h"
#include "daemon/log/journal.h"
#include "daemon/monitor/metrics.h"
#include "lib/base/system.h"

#define UNSENT_MAX ((size_t)1 << 20)

struct event_text {
	char text[1280];
};

static json_object *event_new_line(const struct core *core, const char *type, uint64_t seq,
				   const struct connection *conn)
{
	json_object *event = json_object_new_object();
	struct timespec now;

	json_add_text(event, "type", type);
	json_add_id(event, "instance", &core->instance);
	json_add_number(event, "seq", seq);
	clock_gettime(CLOCK_REALTIME, &now);
	json_add_time(event, "time", &now);
	json_add_text(event, "connection", conn ? id_format(&conn->end.id).text : NULL);
	json_add_number_if(event, "generation", conn, conn ? conn->generation : 0);
	return event;
}

static void describe_connection(struct event_text *out, const struct notice *notice)
{
	const struct connection *conn = notice->connection;

	TEXT_APPEND(out->text, "%.8s ", id_format(&conn->end.id).text);
	if (connection_is_adopted(conn))
		TEXT_APPEND(out->text, "with %s, adopted from pid %u", conn->host, conn->owner.pid);
	else
		TEXT_APPEND(out->text, "%s %s port %u", connection_is_dialler(conn) ? "to" : "from",
			    conn->host, conn->port);
	if (conn->generation)
		TEXT_APPEND(out->text, ", generation %u", conn->generation);
	if (notice->type == NOTICE_CONNECTION_UP)
		TEXT_APPEND(out->text, ": QP %u on %s, MTU %u, after %lld ms", conn->qpn,
			    conn->binding.device, conn->binding.mtu,
			    (long long)(conn->outage / MSEC));
}

static struct event_text describe(const struct notice *notice)
{
	const struct path *path = notice->path;
	struct event_text out = { "" };

	if (notice->connection)
		describe_connection(&out, notice);
	else if (path)
		TEXT_APPEND(out.text, "%s %s %s %s (%s)", path->rail.device,
			    address_format(&path->local).text, path->dialled ? "to" : "from",
			    address_format(&path->remote).text, path->peer->name);
	else if (notice->host)
		TEXT_APPEND(out.text, "%s", notice->host);
	else if (notice->user)
		TEXT_APPEND(out.text, "uid %u%s%s", notice->user->uid,
			    notice->peer ? ", dialled by " : "",
			    notice->peer ? notice->peer->name : "");
	else if (notice->rail)
		TEXT_APPEND(out.text, "%s %s on %s, GID index %u", notice->rail->device,
			    address_format(&notice->rail->address).text, notice->rail->interface,
			    notice->rail->gid_index);
	else
		TEXT_APPEND(out.text, "%s", notice->device ? notice->device : notice->peer->name);
	if (path && path->state == PATH_UP)
		TEXT_APPEND(out.text, ": MTU %u, %s handshake", path->mtu,
			    report_method(path->method));
	if (notice->fault.reason)
		TEXT_APPEND(out.text, ": %s", fault_explain(&notice->fault).text);
	if (notice->evidence)
		TEXT_APPEND(out.text, "; %s", notice->evidence);
	return out;
}

static void add_connection(json_object *event, const struct notice *notice)
{
	const struct connection *conn = notice->connection;

	json_add_text(event, "mode", report_mode(connection_mode(conn)));
	json_add_text(event, "role", report_role(conn));
	json_add_text(event, "peer", conn->host);
	json_add_number(event, "port", conn->port);
	report_owner(event, &conn->owner);
	json_add_text(event, "device", conn->binding.device);
	if (notice->type != NOTICE_CONNECTION_UP)
		return;
	json_add_number(event, "mtu", conn->binding.mtu);
	json_add_number(event, "qpn", conn->qpn);
	json_add_number(event, "sq_psn", conn->sq_psn);
	json_add_text(event, "handshake", report_method(conn->binding.method));
	json_add_number(event, "after_ms", conn->outage / MSEC);
}

static json_object *render(const struct core *core, uint64_t seq, const struct notice *notice)
{
	json_object *event =
		event_new_line(core, event_kinds[notice->type].name, seq, notice->connection);

	if (notice->connection) {
		add_connection(event, notice);
	} else if (notice->path) {
		report_path_ends(event, notice->path);
	} else if (notice->rail) {
		json_add_text(event, "device", notice->rail->device);
		json_add_address(event, "local_address", &notice->rail->address);
		json_add_number(event, "gid_index", notice->rail->gid_index);
	} else if (notice->host) {
		json_add_text(event, "host", notice->host);
	} else if (notice->user) {
		json_add_number(event, "uid", notice->user->uid);
		json_add_text(event, "peer_name", notice->peer ? notice->peer->name : NULL);
	} else if (notice->device) {
		json_add_text(event, "device", notice->device);
	} else {
		json_add_text(event, "peer_name", notice->peer->name);
	}
	if (notice->evidence)
		json_add_text(event, "evidence", notice->evidence);
	json_add_fault(event, "error", &notice->fault);
	json_add_text(event, "message", describe(notice).text);
	return event;
}

static bool may_see(const struct session *session, const struct notice *notice)
{
	const struct user *user = notice->connection ? notice->connection->user : notice->user;

	return !user || viewer_sees(&session->viewer, user->uid);
}

static bool is_behind(const struct session *session)
{
	const struct user *user = session->task.user;
	size_t unsent = stream_unsent(session->stream);

	return session->missed || unsent > session->unsent_max ||
	       (unsent && user->output_bytes >= user->core->settings.per_user.output_bytes);
}

/* Builds the event only if a subscriber gets it. Returns it, or NULL, for the log to reuse. */
static json_object *publish(struct control *control, const struct notice *notice)
{
	const struct core *core = control->daemon->core;
	uint64_t seq = ++control->seq;
	json_object *event = NULL;

	list_each(session, &control->sessions, struct session, node) {
		if (!session->subscribed || !may_see(session, notice))
			continue;
		if (is_behind(session)) {
			session->missed++;
			session->last_missed = seq;
			continue;
		}
		if (!event)
			event = render(core, seq, notice);
		session_send(session, json_object_get(event));
	}
	return event;
}

void io_notice(struct core *core, const struct notice *notice)
{
	const struct log_kind *kind = &event_kinds[notice->type];
	struct daemon *daemon = daemon_of(core);
	json_object *event = daemon->control ? publish(daemon->control, notice) : NULL;

	metrics_count(daemon, notice);
	auto_diagnosis_notice(daemon, notice);
	if (daemon->control && !notice->user && !notice->host)
		timeline_add(daemon->control->timeline, notice,
			     notice->connection ? NULL : describe(notice).text);
	if (log_admits(kind)) {
		if (!event && journal_is_ours())
			event = render(core, daemon->control ? daemon->control->seq : 0, notice);
		log_event(kind, describe(notice).text, event);
	}
	json_object_put(event);
}

void session_catch_up(struct session *session)
{
	struct event_text message = { "" };
	json_object *gap;

	session->unsent_max = UNSENT_MAX;
	if (!session->missed)
		return;
	gap = event_new_line(session->control->daemon->core, "gap", session->last_missed, NULL);
	TEXT_APPEND(message.text, "%llu events were not read in time",
		    (unsigned long long)session->missed);
	json_add_number(gap, "missed", session->missed);
	json_add_text(gap, "message", message.text);
	session->missed = 0;
	session_send(session, gap);
}

void session_subscribe(struct session *session, bool snapshot)
{
	const struct core *core = session->control->daemon->core;
	json_object *first = event_new_line(core, snapshot ? "snapshot" : "subscribed",
					    session->control->seq, NULL);

	if (snapshot) {
		report_daemon(first, core);
		report_connections(first, core, &session->viewer);
		report_listeners(first, core, &session->viewer);
		report_devices(first, core);
		report_peers(first, core);
	}
	session->subscribed = session_answer(session, first);
	/* A large snapshot does not count as falling behind. */
	session->unsent_max = UNSENT_MAX + stream_unsent(session->stream);
}
