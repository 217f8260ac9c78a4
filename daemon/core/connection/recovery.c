/* An accepted connection: handing each generation over, noticing its end, and when to try again. */
#include <errno.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/connection/plain.h"
#include "daemon/core/connection/renames.h"
#include "daemon/core/path/cause.h"
#include "daemon/core/path/choice.h"
#include "lib/base/system.h"

void connection_start_giving_up(struct connection *conn)
{
	if (conn->params.give_up_ms)
		timer_start(&conn->deadline, conn->params.give_up_ms * MSEC);
}

static void go_down(struct connection *conn, struct fault fault)
{
	usec_t now = system_now();

	if (now - conn->changed >= GENERATION_STEADY || fault_is_planned(&fault))
		conn->failures = 0;
	connection_end_pause(conn);
	conn->phase = PHASE_DOWN;
	conn->changed = now;
	conn->stalled = false;
	conn->last_error = fault;
	conn->failed_attempt = conn->attempt;
	connection_start_giving_up(conn);
	connection_notice(conn, NOTICE_CONNECTION_DOWN, fault);
}

static usec_t retry_delay(const struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;

	return conn->failures
		       ? backoff(settings->backoff_first, settings->backoff_max, conn->failures - 1)
		       : 0;
}

/* Every attempt up to this one is over, and so is the generation that any of them made. */
void connection_fail(struct connection *conn, uint32_t attempt, struct fault fault)
{
	if (attempt <= conn->dead)
		return;
	if (conn->phase == PHASE_OPENING) {
		connection_withdraw_offer(conn);
		return;
	}
	if (!fault.reason)
		fault = FAULT(REASON_INTERRUPTED);
	conn->dead = attempt;
	if (attempt < conn->attempt)
		return;
	connection_learn_cause(conn, &fault);
	fault = path_explain(conn->path, fault);
	conn->attempt_error = fault;
	if (conn->phase != PHASE_READY && conn->phase != PHASE_DOWN)
		return;

	if (conn->plain && plain_is_final(conn, &fault)) {
		connection_close(conn, fault, false);
		return;
	}
	if (conn->plain)
		plain_stop(conn);
	connection_learn_approach(conn, &fault);
	connection_end_attempt(conn);
	if (conn->phase == PHASE_READY)
		go_down(conn, fault);
	conn->attempt = attempt;
	connection_tell(conn, (struct broker_message){
				      .type = BROKER_DOWN, .attempt = attempt, .fault = fault });
	if (!fault.remote)
		connection_sync(conn);
	if (connection_is_dialler(conn)) {
		list_remove(&conn->waiting_node);
		timer_start(&conn->retry, retry_delay(conn));
		conn->failures++;
	}
}

struct fault connection_rail_fault(const struct connection *conn)
{
	return inventory_check_binding(&conn->core->inventory, &conn->binding);
}

void connection_check_rail(struct connection *conn)
{
	struct fault fault;

	if (conn->phase != PHASE_READY)
		return;
	fault = connection_rail_fault(conn);
	/* A QP can outlast these two, so moves.c ends a managed one when that is safe. */
	if (conn->params.mode == MODE_MANAGED &&
	    (fault.reason == REASON_LINK_DOWN || fault.reason == REASON_MTU_REDUCED))
		return;
	if (fault.reason)
		connection_fail(conn, conn->attempt, fault);
}

static void tell_stall(struct connection *conn, struct fault fault)
{
	connection_tell(conn, (struct broker_message){ .type = BROKER_STALL,
						       .attempt = conn->attempt,
						       .stalled = conn->stalled,
						       .fault = fault });
}

static void set_stalled(struct connection *conn, bool stalled)
{
	struct fault fault = stalled ? conn->path->fault : FAULT(REASON_NONE);

	if (conn->phase != PHASE_READY || conn->stalled == stalled)
		return;
	conn->stalled = stalled;
	connection_notice(conn, stalled ? NOTICE_CONNECTION_STALLED : NOTICE_CONNECTION_RESUMED,
			  fault);
	tell_stall(conn, fault);
}

void connection_renew_stall(struct connection *conn)
{
	if (conn->phase == PHASE_READY && conn->stalled)
		tell_stall(conn, conn->path->fault);
}

void connection_path_up(struct connection *conn)
{
	if (conn->phase != PHASE_READY)
		return;
	/* A library may have heard of a stall from the daemon before this one. */
	if (!conn->stalled)
		connection_tell(conn, (struct broker_message){ .type = BROKER_STALL,
							       .attempt = conn->attempt });
	set_stalled(conn, false);
	if (conn->binding.mtu > conn->path->mtu)
		connection_review_place(conn);
}

/* A ready connection is left alone: RC's own retries may yet ride the outage out. */
void connection_path_down(struct connection *conn)
{
	if (conn->handshake)
		connection_fail(conn, conn->attempt, conn->path->fault);
	else if (conn->path->silence.reason)
		set_stalled(conn, true);
}

void connection_commit(struct connection *conn)
{
	usec_t now = system_now();

	conn->outage = now - conn->changed;
	conn->changed = now;
	conn->phase = PHASE_READY;
	conn->attempt_error = FAULT(REASON_NONE);
	conn->approach = APPROACH_BORROWED;
	conn->params.persistent = false;
	timer_stop(&conn->deadline);
	connection_tell(conn, (struct broker_message){ .type = BROKER_COMMIT,
						       .attempt = conn->attempt,
						       .generation = conn->generation,
						       .binding = conn->binding });
	connection_notice(conn, NOTICE_CONNECTION_UP, FAULT(REASON_NONE));
	connection_check_rail(conn);
	connection_review_place(conn);
}

static bool wants_turn(const struct connection *conn)
{
	return connection_is_dialler(conn) && !conn->handshake &&
	       (conn->phase == PHASE_OPENING || conn->phase == PHASE_DOWN) &&
	       client_is_answering(conn->client);
}

/*
 * Our QP is made while the peer decides, and its offer is there when the peer accepts. That is for
 * a lone connect: in a crowd it would save nothing, and slow accepts would fill the window.
 */
static bool may_offer_early(const struct connection *conn)
{
	return !conn->attempt && !conn->params.persistent && conn->path->window < EARLY_WINDOW &&
	       conn->limit->handshakes < EARLY_WINDOW;
}

void connection_take_turn(struct connection *conn)
{
	if (!wants_turn(conn))
		return;
	if (conn->phase == PHASE_OPENING) {
		if (connection_send_open(conn) && may_offer_early(conn))
			connection_dial(conn);
	} else if (user_peer_limit_admits_handshake(conn)) {
		connection_dial(conn);
	}
}

void connection_on_retry(void *owner)
{
	struct connection *conn = owner;
	struct path *path = conn->path, *earlier;

	if (conn->plain)
		plain_dial(conn);
	else if (!connection_is_dialler(conn))
		connection_await_dialler(conn);
	if (conn->plain || !wants_turn(conn))
		return;
	errno = 0; /* only this tells a path that could not be made from there being none */
	earlier = connection_path_to_return_to(conn);
	if (earlier)
		path = earlier;
	else if (!path || path->state != PATH_UP || path_is_drained(path) ||
		 choice_is_open(&conn->params, &conn->binding))
		path = choose_path(conn->peer, &conn->params, &conn->binding);
	path = renames_review_path(conn, path);
	/* With its rail gone, it waits where it is: the rail's return is news for every path. */
	if (path)
		connection_set_path(conn, path);
	if (conn->path) {
		if (list_empty(&conn->waiting_node))
			list_append(&conn->path->waiting, &conn->waiting_node);
		path_hurry(conn->path);
		timer_kick(&conn->path->pump);
	} else if (!conn->generation && !conn->params.persistent && peer_is_connected(conn->peer)) {
		connection_close(conn,
				 errno == ENOMEM ? FAULT_NO_MEMORY : choice_obstacle(conn->peer),
				 true);
	} else {
		timer_start(&conn->retry, conn->core->settings.backoff_max);
	}
}

void connection_review(struct connection *conn)
{
	connection_review_place(conn);
	if (wants_turn(conn) && (!timer_running(&conn->retry) || !conn->path))
		timer_kick(&conn->retry);
}

static void on_fault(struct connection *conn, const struct broker_message *message)
{
	struct fault fault = message->fault;

	fault.remote = false;
	conn->flushes += message->flushes;
	if (!fault.reason || message->attempt > conn->attempt)
		return;
	if (message->attempt == conn->failed_attempt && fault_improves(&conn->last_error, &fault)) {
		conn->last_error = fault_attribute(fault, &conn->last_error);
		connection_sync(conn);
	}
	/* Queues too deep, or too little lockable memory: a first connect says so at once. */
	if (fault.reason == REASON_QP_FAILED && !conn->generation && conn->handshake &&
	    conn->handshake->step == STEP_PREPARE && message->attempt == conn->attempt)
		connection_close(conn, fault, true);
	else
		connection_fail(conn, message->attempt, fault);
}

void connection_on_progress(struct connection *conn, const struct broker_message *message)
{
	struct handshake *hs = conn->handshake;

	if (message->type == BROKER_FAULT)
		on_fault(conn, message);
	else if (conn->plain)
		plain_on_progress(conn, message);
	else if (message->type == BROKER_QUIET)
		connection_on_quiet(conn, message->attempt, false);
	else if (!hs || message->attempt != conn->attempt)
		return;
	else if (message->type == BROKER_PREPARED)
		handshake_prepared(hs, &message->qp, message->at_once);
	else if (message->type == BROKER_ACTIVATED)
		handshake_activated(hs);
	else if (message->type == BROKER_PROBED)
		handshake_probed(hs);
}
