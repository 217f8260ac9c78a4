/* The connection_ops of a plain connection, and the steps of its attempts. */
#include "daemon/core/connection/plain.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/host_lookup.h"
#include "daemon/core/connection/listener.h"
#include "daemon/core/fairness/quota.h"
#include "lib/base/system.h"

static void fail(struct connection *conn, struct fault fault)
{
	connection_handle(conn, EVENT_CM_FAILED, &(struct conn_event){ .fault = fault });
}

static struct fault obstacle(const struct connection *conn)
{
	switch (conn->plain->step) {
	case PLAIN_LOOK_UP:
		return conn->attempt_error.reason ? conn->attempt_error
						  : peer_lookup_obstacle(conn->waiter.peer_lookup);
	case PLAIN_RESOLVE:
		return FAULT_CODE(REASON_NO_ROUTE, ETIMEDOUT);
	case PLAIN_AWAIT_PEER:
		return FAULT(REASON_PLAIN_SILENT);
	case PLAIN_PREPARE:
	case PLAIN_ACTIVATE:
		return FAULT(REASON_APPLICATION_SLOW);
	default:
		return conn->attempt_error.reason ? conn->attempt_error : FAULT(REASON_LIMIT);
	}
}

static void on_deadline(void *owner)
{
	struct connection *conn = owner;
	struct fault fault =
		conn->state == CONN_PENDING ? FAULT(REASON_NOT_ACCEPTED) : obstacle(conn);

	if (fault.reason == REASON_APPLICATION_SLOW)
		client_mark_slow(conn->client);
	fail(conn, fault);
}

static void enter(struct connection *conn, enum plain_step step)
{
	bool slow = step == PLAIN_AWAIT_PEER || step == PLAIN_LOOK_UP;

	conn->plain->step = step;
	timer_start(&conn->plain->deadline,
		    slow ? PLAIN_TIMEOUT : conn->core->settings.step_timeout);
}

/* The other end sees this as a reject or a disconnect. */
static void stop(struct connection *conn)
{
	peer_lookup_leave(&conn->waiter);
	io_plain_free(conn->plain->id);
	conn->plain->id = NULL;
	conn->plain->step = PLAIN_IDLE;
	timer_stop(&conn->plain->deadline);
	turn_release(&conn->plain->turn);
}

void plain_close_request(struct connection *conn, const struct conn_event *event)
{
	closing_close(conn, event->fault, false);
}

/* A pending request's CM id gets no events, and would hold up the removal of its device. */
void plain_check_request(struct connection *conn, const struct conn_event *event UNUSED)
{
	if (conn->plain &&
	    !inventory_port_by_id(&conn->core->inventory, stamp_device_id(conn->plain->rail.stamp)))
		fail(conn, FAULT(REASON_DEVICE_REMOVED));
}

void plain_drop_cm_id(struct connection *conn, const struct conn_event *event UNUSED)
{
	stop(conn);
}

void plain_fail_attempt(struct connection *conn, const struct conn_event *event)
{
	connection_fail(conn, conn->attempt, event->fault);
}

static bool is_final(struct connection *conn, const struct fault *fault)
{
	if (!connection_is_dialler(conn))
		return true;
	if (conn->generation)
		return false;
	switch (fault->reason) {
	case REASON_NO_LISTENER:
	case REASON_NO_ROUTE:
	case REASON_NO_PATH:
	case REASON_NO_DEVICE:
	case REASON_IWARP:
		return ++conn->plain->misses >= conn->plain->addresses;
	case REASON_UNKNOWN_HOST:
	case REASON_REJECTED:
	case REASON_QP_FAILED:
	case REASON_SYSTEM:
		return true;
	default:
		return false;
	}
}

static bool end_attempt(struct connection *conn, const struct fault *fault)
{
	if (is_final(conn, fault))
		return false;
	stop(conn);
	return true;
}

static const char *wanted_device(const struct connection *conn)
{
	return conn->params.device[0] || conn->params.moves ? conn->params.device
							    : conn->binding.device;
}

/* The source stays unset, for the routing table to choose, unless the options restrict it. */
static bool choose_source(const struct connection *conn, const struct address *remote,
			  struct address *source)
{
	const struct rails *rails = &conn->core->inventory.rails;
	const char *device = wanted_device(conn);

	*source = conn->params.source;
	if (address_is_set(source) || !device[0])
		return true;
	for (const struct rail *rail = rails->rail; rail < rails->rail + rails->count; rail++)
		if (!strcmp(rail->device, device) &&
		    address_is_ipv4(&rail->address) == address_is_ipv4(remote) &&
		    (!address_is_set(source) ||
		     address_in_subnet(remote, &rail->address, rail->prefix)))
			*source = rail->address;
	return address_is_set(source);
}

static void on_addresses(struct waiter *waiter, const struct address *addresses, unsigned int count)
{
	struct connection *conn = owner_of(waiter, struct connection, waiter);
	const struct address *remote = &addresses[(conn->attempt - 1) % count];
	struct address source;
	int error;

	conn->plain->addresses = count;
	if (!choose_source(conn, remote, &source)) {
		fail(conn, FAULT(REASON_NO_PATH));
		return;
	}
	error = io_plain_resolve(conn, &source, remote, attempt_traffic_class(conn),
				 &conn->plain->id);
	if (error)
		fail(conn, FAULT_CODE(error == -ENOMEM ? REASON_SYSTEM : REASON_NO_ROUTE, -error));
	else
		enter(conn, PLAIN_RESOLVE);
}

static void on_unknown_host(struct waiter *waiter, struct fault fault)
{
	fail(owner_of(waiter, struct connection, waiter), fault);
}

static void dial(struct connection *conn)
{
	const struct inventory *inventory = &conn->core->inventory;

	if (!connection_is_dialler(conn) || conn->plain->step != PLAIN_IDLE)
		return;
	/* Only a library that lied about its attempts gets this far. */
	if (conn->attempt == UINT32_MAX) {
		closing_close(conn, FAULT(REASON_PROTOCOL), false);
		return;
	}
	if (!client_is_answering(conn->client)) {
		if (conn->plain->turn.held)
			turn_release(&conn->plain->turn);
		return;
	}
	if (!turn_take(&conn->plain->turn))
		return;
	conn->attempt++;
	conn->waiter = (struct waiter){ .resolved = on_addresses, .refused = on_unknown_host };
	if (!inventory->rails.count)
		fail(conn, inventory_lack(inventory));
	else if (host_lookup_join(conn))
		fail(conn, FAULT_NO_MEMORY);
	else
		enter(conn, PLAIN_LOOK_UP);
}

/* The CM knows nothing of devices that the configuration leaves out. */
static const struct rail *rail_of(const struct core *core, const struct plain_event *event)
{
	const struct rail *rail = rails_find(&core->inventory.rails, &event->local);

	return rail && !strcmp(rail->device, event->device) ? rail : NULL;
}

static void prepare(struct connection *conn)
{
	const char *wanted = wanted_device(conn);
	const struct rail *rail = &conn->plain->rail;
	struct broker_message message = { .type = BROKER_PREPARE,
					  .attempt = conn->attempt,
					  .device_port = rail->port };

	if (wanted[0] && strcmp(wanted, rail->device) != 0) {
		fail(conn, FAULT(REASON_WRONG_DEVICE));
		return;
	}
	TEXT_COPY(message.device, rail->device);
	enter(conn, PLAIN_PREPARE);
	connection_tell_library(conn, message);
}

static void activate(struct connection *conn)
{
	struct plain *plain = conn->plain;
	struct qp_setup setup = attempt_retry_params(conn);
	int error = io_plain_setup(plain->id, &setup);

	/* The kernel sends no event for a request until its accept. A withdrawn one shows so. */
	if (error == -EINVAL && !connection_is_dialler(conn)) {
		fail(conn, FAULT_REMOTE(REASON_ABORTED));
		return;
	}
	if (error) {
		fail(conn, FAULT_CODE(REASON_CM_FAILED, -error));
		return;
	}
	/* The dialler's MTU is not open to negotiation, and larger packets would vanish. */
	if (setup.mtu > plain->rail.mtu) {
		fail(conn,
		     (struct fault){ .reason = REASON_MTU_REDUCED, .cause = CAUSE_MTU_MISMATCH });
		return;
	}
	setup.remote.reads = plain->peer_serves;
	plain->sq_psn = setup.sq_psn;
	plain->mtu = setup.mtu;
	enter(conn, PLAIN_ACTIVATE);
	connection_tell_library(conn, (struct broker_message){ .type = BROKER_ACTIVATE,
							       .attempt = conn->attempt,
							       .setup = setup });
}

static void offer(struct connection *conn)
{
	struct plain *plain = conn->plain;
	struct plain_offer offer = { &plain->local, &conn->data, plain->local.reads,
				     plain->local.reads, attempt_retry_params(conn).retry_count };
	int error;

	if (connection_is_dialler(conn)) {
		error = io_plain_connect(plain->id, &offer);
	} else {
		offer.serves = MIN(offer.serves, plain->peer_issues);
		offer.issues = MIN(offer.issues, plain->peer_serves);
		error = io_plain_accept(plain->id, &offer);
	}
	if (error)
		fail(conn, FAULT_CODE(REASON_CM_FAILED, -error));
	else
		enter(conn, PLAIN_AWAIT_PEER);
}

static void go_up(struct connection *conn)
{
	struct plain *plain = conn->plain;
	int error = connection_is_dialler(conn) ? io_plain_establish(plain->id) : 0;

	if (error) {
		fail(conn, FAULT_CODE(REASON_CM_FAILED, -error));
		return;
	}
	plain->step = PLAIN_ESTABLISHED;
	timer_stop(&plain->deadline);
	turn_release(&plain->turn);
	conn->recoveries += conn->generation++ != 0;
	conn->binding.local = plain->rail.address;
	TEXT_COPY(conn->binding.device, plain->rail.device);
	conn->binding.stamp = plain->rail.stamp;
	conn->binding.mtu = plain->mtu;
	conn->qpn = plain->local.qpn;
	conn->sq_psn = plain->sq_psn;
	connection_save(conn);
	recovery_commit(conn, false);
}

static void progress(struct connection *conn, const struct broker_message *message)
{
	bool dialler = connection_is_dialler(conn);

	if (message->type == BROKER_PREPARED && conn->plain->step == PLAIN_PREPARE) {
		conn->plain->local = message->qp;
		(dialler ? offer : activate)(conn);
	} else if (message->type == BROKER_ACTIVATED && conn->plain->step == PLAIN_ACTIVATE) {
		(dialler ? go_up : offer)(conn);
	}
}

static void on_resolved(struct connection *conn, const struct plain_event *event)
{
	const struct rail *rail = rail_of(conn->core, event);

	if (!rail) {
		fail(conn, FAULT(REASON_NO_PATH));
		return;
	}
	conn->plain->rail = *rail;
	conn->binding.remote = conn->binding.named = event->remote;
	prepare(conn);
}

static void on_replied(struct connection *conn, const struct plain_event *event)
{
	conn->plain->peer_serves = event->peer_serves;
	connection_tell_library(conn, (struct broker_message){ .type = BROKER_ACCEPTED,
							       .binding = conn->binding,
							       .data = event->data });
	activate(conn);
}

static void on_failed(struct connection *conn, const struct plain_event *event)
{
	struct fault fault = event->fault;

	if ((fault.reason == REASON_REJECTED || fault.reason == REASON_CM_REJECTED) &&
	    !connection_is_dialler(conn))
		fault = FAULT_REMOTE(REASON_ABORTED); /* it has given up waiting */
	else if (fault.reason == REASON_REJECTED && !conn->generation)
		conn->data = event->data;
	fail(conn, fault);
}

void plain_on_event(struct connection *conn, const struct plain_event *event)
{
	enum plain_step step = conn->plain->step;

	if (event->type == PLAIN_EVENT_FAILED)
		on_failed(conn, event);
	else if (event->type == PLAIN_EVENT_RESOLVED && step == PLAIN_RESOLVE)
		on_resolved(conn, event);
	else if (event->type == PLAIN_EVENT_REPLIED && step == PLAIN_AWAIT_PEER)
		on_replied(conn, event);
	else if (event->type == PLAIN_EVENT_ESTABLISHED && step == PLAIN_AWAIT_PEER)
		go_up(conn);
}

static bool admits(const struct listener *listener, const struct plain_event *event)
{
	const struct client *client = listener->client;
	const struct core *core = client->core;

	return client->synced && listener->pending_count < listener->backlog &&
	       (!address_is_set(&listener->source) ||
		address_equal(&listener->source, &event->local)) &&
	       inventory_admits(&core->inventory, &core->settings, &event->local, &event->remote,
				0) &&
	       !quota_check_request(client->user, NULL).reason;
}

struct connection *plain_on_request(struct listener *listener, struct plain_id *id,
				    const struct plain_event *event)
{
	const struct rail *rail = rail_of(listener->client->core, event);
	struct end end = { .role = ROLE_ACCEPTOR };
	struct connection *conn;

	if (!rail || !admits(listener, event))
		return NULL;
	system_random(&end.id, sizeof(end.id));
	conn = connection_new(listener->client, &end);
	if (!conn)
		return NULL;
	if (plain_attach(conn)) {
		connection_free(conn);
		return NULL;
	}
	conn->plain->id = id;
	conn->plain->rail = *rail;
	conn->plain->peer_serves = event->peer_serves;
	conn->plain->peer_issues = event->peer_issues;
	timer_start(&conn->plain->deadline, PLAIN_PENDING_MAX);
	conn->binding.local = event->local;
	conn->binding.remote = event->remote;
	opening_announce_request(conn, listener, &event->data);
	return conn;
}

/* If the CM id is still here, the daemon has not restarted, and the QP may still work. */
static void claim(struct connection *conn, const struct broker_message *message)
{
	struct fault lost = FAULT(REASON_CM_ID_LOST);
	bool intact = conn->plain->id && message->attempt == conn->attempt;

	conn->params.mode = MODE_RAW;
	conn->binding = message->binding;
	conn->binding.method = METHOD_PLAIN;
	if (message->ready)
		connection_enter(conn, CONN_READY);
	else
		connection_await_qp(conn);
	conn->attempt = MAX(message->attempt, message->ready);
	conn->last_ended = conn->failed_attempt = conn->attempt - message->ready;
	conn->last_error = conn->attempt_error = message->fault;
	if (message->ready && intact) {
		connection_handle(conn, EVENT_RAILS_CHANGED, NULL);
	} else if (message->ready) {
		connection_fail(conn, conn->attempt, lost);
	} else if (connection_is_dialler(conn)) {
		stop(conn);
		if (conn->generation)
			recovery_start_give_up_timer(conn);
		timer_kick(&conn->retry);
	} else {
		closing_close(conn, message->fault.reason ? message->fault : lost, false);
	}
}

static void accept_request(struct connection *conn)
{
	conn->params.mode = MODE_RAW;
	conn->attempt = 1;
	prepare(conn);
}

static void reject_request(struct connection *conn)
{
	io_plain_reject(conn->plain->id, &conn->data);
}

static void reconnect(struct connection *conn)
{
	connection_fail(conn, conn->attempt, FAULT(REASON_REQUESTED));
}

static const struct connection_ops plain_ops = {
	.claim = claim,
	.accept = accept_request,
	.reject = reject_request,
	.progress = progress,
	.retry = dial,
	.end_attempt = end_attempt,
	.reconnect = reconnect,
	.stop = stop,
	.obstacle = obstacle,
	.stop_ends_qp = true,
};

int plain_attach(struct connection *conn)
{
	conn->plain = calloc(1, sizeof(*conn->plain));
	if (!conn->plain)
		return -ENOMEM;
	conn->ops = &plain_ops;
	turn_init(&conn->plain->turn, &conn->user->plain_dials, &conn->retry);
	conn->binding.method = METHOD_PLAIN;
	timer_init(&conn->plain->deadline, &conn->core->timers, on_deadline, conn);
	return 0;
}
