/* The event queue, and the public calls that take and read events. */
#include "lib/client/event.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/managed/redial.h"

static void unqueue(struct rdmac_event *event)
{
	list_remove(&event->node);
	list_remove(&event->conn_node);
	event->conn->event_count--;
	notifier_set(&event->client->event_notifier, !list_empty(&event->client->events));
}

static void discard(struct rdmac_event *event)
{
	unqueue(event);
	free(event);
}

static struct rdmac_event *oldest(struct rdmac_conn *conn)
{
	return list_first(&conn->events, struct rdmac_event, conn_node);
}

static struct fault_text describe(const struct rdmac_conn *conn, enum rdmac_event_type type,
				  const struct fault *fault)
{
	if (type == RDMAC_EVENT_UP)
		return (struct fault_text){ "the connection is ready" };
	if (type == RDMAC_EVENT_RESUMED)
		return (struct fault_text){ "the path answers again" };
	return conn_explain(conn, fault);
}

bool event_push(struct rdmac_conn *conn, enum rdmac_event_type type, struct fault fault,
		unsigned int flags)
{
	struct rdmac *client = conn->client;
	struct rdmac_event *event;

	pthread_cond_broadcast(&conn->changed);
	if (!conn->app_holds)
		return false;
	event = type == RDMAC_EVENT_CLOSED ? conn->closed_event : malloc(sizeof(*event));
	if (type == RDMAC_EVENT_CLOSED)
		conn->closed_event = NULL;
	if (!event) {
		conn->events_missed = true;
		return false;
	}
	*event = (struct rdmac_event){
		.client = client,
		.conn = conn,
		.type = type,
		.generation = conn->generation,
		.flags = flags | (fault.remote ? RDMAC_EVENT_REMOTE : 0),
		.fault = fault,
		.text = describe(conn, type, &fault),
	};
	list_init(&event->node);
	list_init(&event->conn_node);
	list_append(&client->events, &event->node);
	list_append(&conn->events, &event->conn_node);
	if (++conn->event_count > EVENTS_PER_CONN) {
		/* The application must act on these flags, so the next event inherits them. */
		unsigned int lasting =
			oldest(conn)->flags & (RDMAC_EVENT_NEW_PEER | RDMAC_EVENT_NEW_PD);

		discard(oldest(conn));
		oldest(conn)->flags |= lasting;
		conn->events_missed = true;
	}
	notifier_set(&client->event_notifier, true);
	pthread_cond_broadcast(&client->changed);
	return true;
}

void events_discard(struct rdmac_conn *conn)
{
	list_each(event, &conn->events, struct rdmac_event, conn_node)
		discard(event);
}

static void release(struct rdmac_event *event)
{
	list_remove(&event->node);
	conn_put(event->conn);
	free(event);
}

void events_free_all(struct rdmac *client)
{
	list_each(event, &client->events, struct rdmac_event, node)
		discard(event);
	list_each(event, &client->events_taken, struct rdmac_event, node)
		release(event);
}

static int take(struct rdmac *client, struct rdmac_conn *conn, int timeout_ms,
		struct rdmac_event **out)
{
	struct wait wait = wait_begin(timeout_ms);
	struct rdmac_event *event;

	for (;;) {
		event = conn ? oldest(conn) : list_first(&client->events, struct rdmac_event, node);
		if (event)
			break;
		if (conn && conn_close_was_announced(conn))
			return conn_error(conn);
		if (!wait_on(&wait, conn ? &conn->changed : &client->changed, &client->lock))
			return wait_expired(&wait, "event arrived");
	}
	unqueue(event);
	if (event->conn->events_missed)
		event->flags |= RDMAC_EVENT_MISSED;
	event->conn->events_missed = false;
	event->conn->references++;
	list_append(&client->events_taken, &event->node);
	*out = event;
	return 0;
}

int rdmac_next_event(struct rdmac *client, int timeout_ms, struct rdmac_event **event)
{
	int error = event ? client_enter(client) : ERROR_NULL();

	return error ? error : client_leave(client, take(client, NULL, timeout_ms, event));
}

int rdmac_conn_next_event(struct rdmac_conn *conn, int timeout_ms, struct rdmac_event **event)
{
	int error;

	if (!conn || !event)
		return ERROR_NULL();
	error = client_enter(conn->client);
	return error ? error
		     : client_leave(conn->client, take(conn->client, conn, timeout_ms, event));
}

int rdmac_event_fd(struct rdmac *client)
{
	int error = client_enter(client);

	return error ? error : client_leave(client, notifier_fd(&client->event_notifier));
}

void rdmac_event_free(struct rdmac_event *event)
{
	struct rdmac *client = event ? event->client : NULL;

	if (!event || client_enter(client))
		return;
	if (event->flags & RDMAC_EVENT_NEW_PEER)
		redial_allow_posts(event->conn, event->generation);
	release(event);
	client_leave(client, 0);
}

struct rdmac_conn *rdmac_event_conn(const struct rdmac_event *event)
{
	struct rdmac_conn *conn;

	if (!event || client_enter(event->client))
		return NULL;
	conn = event->conn->app_holds ? event->conn : NULL;
	client_leave(event->client, 0);
	return conn;
}

static const struct rdmac_event *or_blank(const struct rdmac_event *event)
{
	static const struct rdmac_event blank;

	return event ? event : &blank;
}

enum rdmac_event_type rdmac_event_type(const struct rdmac_event *event)
{
	return or_blank(event)->type;
}

uint32_t rdmac_event_generation(const struct rdmac_event *event)
{
	return or_blank(event)->generation;
}

unsigned int rdmac_event_flags(const struct rdmac_event *event)
{
	return or_blank(event)->flags;
}

enum ibv_wc_status rdmac_event_status(const struct rdmac_event *event)
{
	return or_blank(event)->fault.status;
}

uint32_t rdmac_event_vendor_err(const struct rdmac_event *event)
{
	return or_blank(event)->fault.vendor_err;
}

int rdmac_event_error(const struct rdmac_event *event)
{
	return fault_errno(&or_blank(event)->fault);
}

const char *rdmac_event_reason(const struct rdmac_event *event)
{
	return fault_reason_id(&or_blank(event)->fault);
}

const char *rdmac_event_cause(const struct rdmac_event *event)
{
	return fault_cause_id(&or_blank(event)->fault);
}

const char *rdmac_event_text(const struct rdmac_event *event)
{
	return or_blank(event)->text.text;
}
