/* Parses a request on the control socket, checks its members, and runs its command. */
#include <errno.h>
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/value.h"
#include "daemon/control/session.h"
#include "daemon/core/connection/machine.h"
#include "daemon/core/drain.h"
#include "daemon/core/path/ping.h"
#include "daemon/doctor/helper.h"
#include "daemon/doctor/probe_settings.h"
#include "daemon/health/health.h"
#include "daemon/log/log.h"
#include "daemon/monitor/metrics.h"

#define PING_TIMEOUT_MS 5000
#define PING_TIMEOUT_MS_MAX 60000
#define USER_EXAMINATIONS_MAX 2

static struct core *core_of(const struct session *session)
{
	return session->control->daemon->core;
}

/*
 * Gets a member, or NULL if it is absent. Refuses the request and returns false if its type is
 * wrong.
 */
static bool member(struct session *session, json_object *request, const char *key, json_type type,
		   json_object **value)
{
	*value = json_object_object_get(request, key);
	if (!*value || json_object_is_type(*value, type))
		return true;
	session_refuse(session, "bad_request", "\"%s\" must be of type %s", key,
		       json_type_to_name(type));
	return false;
}

/* Refuses the request and returns NULL if the text is missing, empty or too long. */
static const char *required_text(struct session *session, json_object *request, const char *key,
				 size_t most)
{
	json_object *value;
	size_t length;

	if (!member(session, request, key, json_type_string, &value))
		return NULL;
	length = value ? json_object_get_string_len(value) : 0;
	if (length && length <= most && length == strlen(json_object_get_string(value)))
		return json_object_get_string(value);
	session_refuse(session, "bad_request", "\"%s\" must be text of 1 to %zu bytes", key, most);
	return NULL;
}

static void reply_with_listing(struct session *session, json_object *reply, enum listing_kind kind,
			       const char *device)
{
	json_add_bool(reply, "ok", true);
	session_answer_with_listing(session, reply, kind, device);
}

static void reply_with_closed(struct session *session)
{
	json_object *reply = json_object_new_object();

	report_daemon(reply, core_of(session));
	json_add_array(reply, "connections");
	json_add_array(reply, "listeners");
	json_add_number(reply, "forgotten", closed_forgotten(session->control->closed));
	reply_with_listing(session, reply, LISTING_CLOSED, "");
}

static void on_status(struct session *session, json_object *request)
{
	int refusal = session->control->daemon->config->keyring.refusal;
	json_object *reply, *closed;

	if (!member(session, request, "closed", json_type_boolean, &closed))
		return;
	if (json_object_get_boolean(closed)) {
		reply_with_closed(session);
		return;
	}
	reply = json_object_new_object();
	report_daemon(reply, core_of(session));
	if (refusal)
		json_add_text(reply, "refusing_peers",
			      fault_describe(&FAULT_REFUSAL(refusal)).text);
	json_add_array(reply, "connections");
	report_listeners(reply, core_of(session), &session->viewer);
	reply_with_listing(session, reply, LISTING_OPEN, "");
}

static void on_devices(struct session *session, json_object *request UNUSED)
{
	json_object *reply = json_object_new_object();

	report_devices(reply, core_of(session));
	session_reply(session, reply);
}

static void on_health(struct session *session, json_object *request)
{
	json_object *reset, *reply;

	if (!member(session, request, "reset", json_type_boolean, &reset))
		return;
	if (json_object_get_boolean(reset)) {
		if (!session->viewer.admin) {
			session_refuse(
				session, "denied",
				"only root and the admin group may reset the ports' history");
			return;
		}
		health_reset(session->control->daemon);
	}
	reply = json_object_new_object();
	health_report(session->control->daemon, reply);
	session_reply(session, reply);
}

static void on_peers(struct session *session, json_object *request UNUSED)
{
	json_object *reply = json_object_new_object();

	report_peers(reply, core_of(session));
	session_reply(session, reply);
}

static bool is_visible(const struct session *session, const struct connection *conn)
{
	return viewer_sees(&session->viewer, conn->owner.uid);
}

/* The ids that start with a prefix. */
struct id_search {
	const char *prefix;
	struct id found;
	bool ambiguous;
};

static void consider_id(struct id_search *search, const struct id *id)
{
	if (strncasecmp(id_format(id).text, search->prefix, strlen(search->prefix)) != 0)
		return;
	search->ambiguous |= id_is_set(&search->found) && !id_equal(&search->found, id);
	search->found = *id;
}

/*
 * Expands the prefix in the request's "id". Refuses the request and returns false unless exactly
 * one id matches. The closed connections are searched only if none of the core's matches.
 */
static bool select_id(struct session *session, json_object *request, bool closed_too, struct id *id)
{
	struct id_search search = {
		.prefix = required_text(session, request, "id", sizeof(struct id_text) - 1),
	};
	struct closed_walk walk = { .closed = session->control->closed };
	const struct closed_entry *entry;

	if (!search.prefix)
		return false;
	list_each(conn, &core_of(session)->connections, struct connection, node)
		if (is_visible(session, conn))
			consider_id(&search, &conn->end.id);
	closed_too &= !id_is_set(&search.found);
	while (closed_too && (entry = closed_next(&walk)))
		if (viewer_sees(&session->viewer, entry->view.uid))
			consider_id(&search, &entry->view.end.id);
	*id = search.found;
	if (search.ambiguous)
		session_refuse(session, "ambiguous", "more than one connection's id starts with %s",
			       search.prefix);
	else if (!id_is_set(id))
		session_refuse(session, "not_found",
			       "no connection%s has an id that starts with %s",
			       session->viewer.admin ? "" : " of yours", search.prefix);
	return id_is_set(id) && !search.ambiguous;
}

static const struct closed_entry *find_closed(const struct session *session, const struct end *end)
{
	struct closed_walk walk = { .closed = session->control->closed };
	const struct closed_entry *entry, *newest = NULL;

	while ((entry = closed_next(&walk)))
		if (viewer_sees(&session->viewer, entry->view.uid) &&
		    entry->view.end.role == end->role && id_equal(&entry->view.end.id, &end->id))
			newest = entry;
	return newest;
}

static void add_end_in_full(struct session *session, json_object *array, const struct end *end)
{
	const struct connection *conn = connection_find(core_of(session), end);
	const struct closed_entry *entry = find_closed(session, end);
	const struct timeline *timeline = session->control->timeline;

	if (conn && is_visible(session, conn) && (conn->state != CONN_CLOSED || !entry)) {
		struct view view = view_take(conn);

		timeline_report(json_add(array, NULL, report_connection(conn)), timeline, &view);
	} else if (entry) {
		timeline_report(json_add(array, NULL, closed_render(entry)), timeline,
				&entry->view);
	}
}

static void on_show(struct session *session, json_object *request)
{
	json_object *reply, *array;
	struct id id;

	if (!select_id(session, request, true, &id))
		return;
	reply = json_object_new_object();
	array = json_add_array(reply, "connections");
	add_end_in_full(session, array, &(struct end){ id, ROLE_DIALLER });
	add_end_in_full(session, array, &(struct end){ id, ROLE_ACCEPTOR });
	session_reply(session, reply);
}

/* A connection accepted from a plain peer is skipped, because that peer would not redial. */
static bool reconnect(struct connection *conn)
{
	return (!conn->plain || connection_is_dialler(conn)) && !connection_reconnect(conn);
}

static void on_reconnect(struct session *session, json_object *request)
{
	json_object *all, *reply, *begun, *skipped;
	struct id id = { { 0 } };

	if (!member(session, request, "all", json_type_boolean, &all) ||
	    (!json_object_get_boolean(all) && !select_id(session, request, false, &id)))
		return;
	reply = json_object_new_object();
	begun = json_add_array(reply, "reconnecting");
	skipped = json_add_array(reply, "not_ready");
	list_each(conn, &core_of(session)->connections, struct connection, node)
		if (is_visible(session, conn) &&
		    (id_is_set(&id) ? id_equal(&conn->end.id, &id) : conn->state != CONN_CLOSED))
			json_add(reconnect(conn) ? begun : skipped, NULL,
				 json_object_new_string(id_format(&conn->end.id).text));
	session_reply(session, reply);
}

static void on_drain(struct session *session, json_object *request)
{
	const char *text = required_text(session, request, "device", DEVICE_NAME_SIZE - 1);
	char device[DEVICE_NAME_SIZE];
	json_object *undo, *reply;
	int error;

	if (!text || !member(session, request, "undo", json_type_boolean, &undo))
		return;
	if (!session->viewer.admin) {
		session_refuse(session, "denied",
			       "only root and the admin group may drain a device");
		return;
	}
	TEXT_COPY(device, text);
	text_make_printable(device);
	error = (json_object_get_boolean(undo) ? drain_undo : drain_begin)(core_of(session),
									   device);
	if (error == -ENODEV) {
		session_refuse(session, "not_found", "there is no device %s; see rdmactl devices",
			       device);
	} else if (error) {
		session_refuse(session, "limit", "at most %d devices can be drained", DRAINS_MAX);
	} else {
		reply = json_object_new_object();
		json_add_text(reply, "device", device);
		json_add_bool(reply, "drained", drain_is_set(core_of(session), device));
		json_add_array(reply, "remaining");
		reply_with_listing(session, reply, LISTING_DRAINED, device);
	}
}

void io_ping_done(struct ping *ping)
{
	struct session *session = ping->io;
	json_object *reply = json_object_new_object();

	session->ping = NULL;
	json_begin();
	report_ping(reply, ping);
	session_reply(session, reply);
}

static void on_ping(struct session *session, json_object *request)
{
	const char *text = required_text(session, request, "host", HOST_NAME_SIZE - 1);
	char host[HOST_NAME_SIZE];
	json_object *timeout;
	int64_t timeout_ms;
	int error;

	if (!text || !member(session, request, "timeout_ms", json_type_int, &timeout))
		return;
	timeout_ms = timeout ? json_object_get_int64(timeout) : PING_TIMEOUT_MS;
	if (timeout_ms < 1 || timeout_ms > PING_TIMEOUT_MS_MAX) {
		session_refuse(session, "bad_request", "\"timeout_ms\" must be from 1 to %d",
			       PING_TIMEOUT_MS_MAX);
		return;
	}
	TEXT_COPY(host, text);
	text_make_printable(host);
	error = ping_start(session->task.user, session, host, timeout_ms * MSEC, &session->ping);
	if (error)
		session_refuse(session, "limit", "cannot ping now: %s",
			       error == -EBUSY ? "too many pings are running" : strerror(-error));
}

static void on_examined(void *owner, struct evbuffer *reply)
{
	struct session *session = owner;

	session->examiner = NULL;
	if (!evbuffer_get_length(reply) || bufferevent_write_buffer(session->stream, reply))
		session_refuse(session, "failed", "the examination failed, or took over %d s",
			       HELPER_LIFE_S);
}

static bool may_examine(const struct session *session)
{
	unsigned int own = 0;

	list_each(other, &session->control->sessions, struct session, node)
		own += other->examiner && other->viewer.uid == session->viewer.uid;
	return own < USER_EXAMINATIONS_MAX || session->viewer.admin;
}

static void on_examine(struct session *session, json_object *request)
{
	const struct probe_settings_text settings =
		probe_settings_format(&session->control->daemon->core->settings);
	const struct helper_request order = {
		.job = JOB_ASK,
		.args = { settings.text,
			  required_text(session, request, "host", HOST_NAME_SIZE - 1) },
		.reserved = session->viewer.admin,
		.done = on_examined,
		.owner = session,
	};
	int error;

	if (!order.args[1])
		return;
	error = may_examine(session)
			? helper_start(session->control->daemon, &order, &session->examiner)
			: -EBUSY;

	if (error)
		session_refuse(session, "limit", "cannot examine now: %s",
			       error == -EBUSY ? "too many examinations are running"
					       : strerror(-error));
}

static void on_order_done(struct order_sender *sender, int64_t tag, enum contact contact,
			  const char *text)
{
	json_object *reply = json_object_new_object();

	json_begin();
	json_add_number(reply, "tag", tag);
	json_add_text(reply, "contact", contact_name(contact));
	json_add_text(reply, "problem", contact == CONTACT_MADE ? NULL : text);
	json_add_text(reply, "report", contact == CONTACT_MADE ? text : NULL);
	session_reply(owner_of(sender, struct session, orders), reply);
}

static size_t order_backlog(struct order_sender *sender)
{
	return session_unsent(owner_of(sender, struct session, orders));
}

static void on_order(struct session *session, json_object *request)
{
	const char *text = required_text(session, request, "examiner", INET6_ADDRSTRLEN);
	struct order_sender *sender = &session->orders;
	struct address examiner, host = { { 0 } };
	json_object *named, *tag;

	if (!text || !member(session, request, "host", json_type_string, &named) ||
	    !member(session, request, "tag", json_type_int, &tag))
		return;
	if (!session->viewer.admin) {
		session_refuse(session, "denied",
			       "only root and the admin group may examine a list of hosts");
	} else if (!address_parse(&examiner, text) || !address_is_set(&examiner) ||
		   (named && (!address_parse(&host, json_object_get_string(named)) ||
			      !order_may_name(&host)))) {
		session_refuse(session, "bad_request",
			       "\"examiner\" and \"host\" must be IP addresses, and \"host\" "
			       "one that other hosts can reach");
	} else if (sender->count == ORDERS_MAX) {
		session_refuse(session, "limit", "at most %d orders run at once", ORDERS_MAX);
	} else {
		if (!sender->daemon)
			log_line("uid %u has started rdmactl doctor --hosts", session->viewer.uid);
		sender->daemon = session->control->daemon;
		sender->done = on_order_done;
		sender->backlog = order_backlog;
		order_send(sender, json_object_get_int64(tag), &examiner, &host);
	}
}

static void on_events(struct session *session, json_object *request)
{
	json_object *snapshot, *since;

	if (!member(session, request, "snapshot", json_type_boolean, &snapshot) ||
	    !member(session, request, "since_us", json_type_int, &since))
		return;
	if (json_object_get_int64(since) < 0)
		session_refuse(session, "bad_request", "\"since_us\" must not be negative");
	else
		session_subscribe(session, json_object_get_boolean(snapshot),
				  since ? json_object_get_int64(since) : -1);
}

static void on_metrics(struct session *session, json_object *request)
{
	struct daemon *daemon = session->control->daemon;
	json_object *as_text, *reply;

	if (!member(session, request, "text", json_type_boolean, &as_text))
		return;
	reply = json_object_new_object();
	if (json_object_get_boolean(as_text)) {
		char *text = metrics_text(daemon, &session->viewer);

		json_add_text(reply, "text", text);
		free(text);
	} else {
		json_add(reply, "metrics", metrics_gather(daemon, &session->viewer));
	}
	session_reply(session, reply);
}

static void on_reloaded(struct reload_waiter *waiter, const struct config_errors *errors,
			const struct config *old, const struct config *new)
{
	json_object *reply = json_object_new_object(), *array;

	json_begin();
	json_add_bool(reply, "reloaded", !errors->count);
	array = json_add_array(reply, "mistakes");
	for (unsigned int i = 0; i < MIN(errors->count, CONFIG_ERRORS_MAX); i++)
		json_add(array, NULL, json_object_new_string(errors->text[i]));
	array = json_add_array(reply, "changed");
	for (const struct key *key = keys; !errors->count && key < keys + key_count; key++) {
		json_object *change;

		if (!reload_changes(key, old, new))
			continue;
		change = json_add_object(array, NULL);
		json_add_text(change, "section", key->section);
		json_add_text(change, "key", key->name);
	}
	session_reply(owner_of(waiter, struct session, reload), reply);
}

static void on_reload(struct session *session, json_object *request UNUSED)
{
	if (!session->viewer.admin) {
		session_refuse(session, "denied", "only root and the admin group may reload");
		return;
	}
	session->reload.done = on_reloaded;
	reload_request(session->control->daemon, &session->reload);
}

static void dispatch(struct session *session, json_object *request)
{
	static const struct {
		const char *name;
		void (*handle)(struct session *session, json_object *request);
	} commands[] = {
		{ "status", on_status },       { "show", on_show },	  { "devices", on_devices },
		{ "peers", on_peers },	       { "events", on_events },	  { "ping", on_ping },
		{ "reconnect", on_reconnect }, { "metrics", on_metrics }, { "reload", on_reload },
		{ "examine", on_examine },     { "drain", on_drain },	  { "health", on_health },
		{ "order", on_order },
	};
	const char *name = required_text(session, request, "command", 64);

	if (!name)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i].name)) {
			commands[i].handle(session, request);
			return;
		}
	session_refuse(session, "unknown_command", "rdmad %s has no command \"%s\"", RDMAD_VERSION,
		       name);
}

void session_handle(struct session *session, const char *line, size_t length)
{
	json_tokener *parser = json_tokener_new();
	json_object *request;

	if (!parser) {
		session_refuse(session, "limit", "the daemon is out of memory");
		return;
	}
	json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
	/*
	 * The NUL is included, so that json-c rejects a truncated request and does not expect more.
	 */
	request = json_tokener_parse_ex(parser, line, length + 1);
	if (json_tokener_get_error(parser) != json_tokener_success)
		session_refuse(session, "bad_json", "the request is not JSON: %s",
			       json_tokener_error_desc(json_tokener_get_error(parser)));
	else if (!json_object_is_type(request, json_type_object) || strlen(line) != length)
		session_refuse(session, "bad_request", "a request is one JSON object on a line");
	else
		dispatch(session, request);
	json_object_put(request);
	json_tokener_free(parser);
}
