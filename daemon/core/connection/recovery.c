/*
 * From a fault to the next generation, for plain and brokered connections alike.
 *
 * A fault ends the generation, and the library and the peer are told. The dialler then starts
 * attempts, with a backoff between them, until one succeeds and recovery_commit() hands the new QP
 * over. The first generation of a connection is made by the same attempts.
 */
#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/path/cause.h"
#include "lib/base/system.h"

struct fault recovery_explain_flush(const struct connection *conn, struct fault fault)
{
	const struct rail *rail = rails_find(&conn->core->inventory.rails, &conn->binding.local);

	return fault.reason == REASON_NOT_OBSERVED ? rail_explain_flush(conn->core, rail, fault)
						   : fault;
}

void recovery_take_library_fault(struct connection *conn, const struct conn_event *event)
{
	const struct broker_message *message = event->from_library;
	struct fault fault = message->fault;

	fault.remote = false;
	conn->flushes += message->flushes;
	if (!fault.reason || message->attempt > conn->attempt)
		return;
	fault = recovery_explain_flush(conn, fault);
	if (message->attempt == conn->failed_attempt && fault_improves(&conn->last_error, &fault)) {
		conn->last_error = fault_attribute(fault, &conn->last_error);
		exchange_sync(conn);
	}
	/*
	 * A first connect fails at once if its queues are too deep or memory cannot be locked. But
	 * it may have been spread to a device that its application cannot use, as in a container.
	 */
	if (fault.reason == REASON_QP_FAILED && !conn->generation && conn->handshake &&
	    conn->handshake->step == STEP_PREPARE && message->attempt == conn->attempt &&
	    !atomics_stop_spreading(conn))
		closing_close(conn, fault, true);
	else
		connection_fail(conn, message->attempt, fault);
}

struct fault recovery_rail_fault(const struct connection *conn)
{
	return inventory_check_binding(&conn->core->inventory, &conn->binding);
}

void recovery_check_rail(struct connection *conn, const struct conn_event *event UNUSED)
{
	struct fault fault = recovery_rail_fault(conn);

	/* A QP can outlast these two faults, so moves.c ends a managed one when that is safe. */
	if (conn->params.mode != MODE_RAW &&
	    (fault.reason == REASON_LINK_DOWN || fault.reason == REASON_MTU_REDUCED))
		return;
	if (fault.reason)
		connection_fail(conn, conn->attempt, fault);
}

void recovery_reconnect(struct connection *conn, const struct conn_event *event UNUSED)
{
	conn->ops->reconnect(conn);
}

void recovery_start_give_up_timer(struct connection *conn)
{
	if (conn->params.give_up_ms)
		timer_start(&conn->deadline, conn->params.give_up_ms * MSEC);
}

/* What is learnt during an outage also goes to the error that began it. */
void recovery_learn_cause(struct connection *conn, const struct conn_event *event)
{
	/* A port that is going down drops packets too, before the daemon has seen its state. */
	bool explains_drop = conn->last_error.cause == CAUSE_TRANSMIT_DROP &&
			     event->fault.reason == REASON_LINK_DOWN;

	if ((event->proven || explains_drop) && fault_is_of_path(&conn->last_error))
		conn->last_error.cause = 0;
	if (!conn->last_error.cause)
		conn->last_error = fault_attribute(conn->last_error, &event->fault);
}

bool recovery_has_left(const struct connection *conn, const struct path *path)
{
	const struct failure_site *site = &conn->failed_at;

	return conn->path != path && path->dialled == connection_is_dialler(conn) &&
	       address_equal(&site->local, &path->local) &&
	       address_equal(&site->remote, &path->remote) && path_outage_covers(path, site->time);
}

void recovery_record_failure(struct connection *conn, const struct conn_event *event)
{
	conn->last_ended = event->attempt;
	if (event->attempt >= conn->attempt)
		conn->attempt_error = path_explain(conn->path, event->fault);
}

/* Returns false if only an earlier attempt has failed, or if the connection has closed. */
static bool end_current_attempt(struct connection *conn, const struct conn_event *event)
{
	recovery_record_failure(conn, event);
	if (event->attempt < conn->attempt)
		return false;
	if (connection_is(conn, AWAITING_QP))
		recovery_learn_cause(conn, event);
	if (conn->ops->end_attempt(conn, &conn->attempt_error))
		return true;
	closing_close(conn, conn->attempt_error, false);
	return false;
}

static usec_t retry_delay(const struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;

	return conn->failures
		       ? backoff(settings->backoff_first, settings->backoff_max, conn->failures - 1)
		       : 0;
}

static void report_and_retry(struct connection *conn)
{
	conn->attempt = conn->last_ended;
	connection_tell_library(conn, (struct broker_message){ .type = BROKER_DOWN,
							       .attempt = conn->attempt,
							       .fault = conn->attempt_error });
	if (!conn->attempt_error.remote)
		exchange_sync(conn);
	if (connection_is_dialler(conn)) {
		list_remove(&conn->waiting_node);
		timer_start(&conn->retry, retry_delay(conn));
		conn->failures++;
	}
}

static void record_site(struct connection *conn)
{
	if (!conn->path || fault_is_planned(&conn->attempt_error))
		return;
	conn->failed_at =
		(struct failure_site){ conn->path->local, conn->path->remote, system_now() };
	conn->path->connection_failed = conn->failed_at.time;
}

void recovery_end_generation(struct connection *conn, const struct conn_event *event)
{
	usec_t now = system_now();

	if (!end_current_attempt(conn, event))
		return;
	if (now - conn->changed >= GENERATION_STEADY || fault_is_planned(&conn->attempt_error))
		conn->failures = 0;
	moves_end_pause(conn);
	connection_enter(conn, CONN_RECOVERING);
	conn->changed = now;
	conn->earlier_error = connection_last_failure(conn);
	conn->last_error = conn->attempt_error;
	conn->failed_attempt = conn->attempt;
	record_site(conn);
	recovery_start_give_up_timer(conn);
	connection_notice(conn, NOTICE_CONNECTION_DOWN, conn->last_error);
	report_and_retry(conn);
}

void recovery_end_attempt(struct connection *conn, const struct conn_event *event)
{
	if (!end_current_attempt(conn, event))
		return;
	if (conn->state == CONN_VERIFYING)
		connection_await_qp(conn);
	report_and_retry(conn);
}

void recovery_retry(struct connection *conn, const struct conn_event *event UNUSED)
{
	conn->ops->retry(conn);
}

void recovery_retry_soon(struct connection *conn, const struct conn_event *event UNUSED)
{
	if (attempt_is_wanted(conn) && (!timer_running(&conn->retry) || !conn->path))
		timer_kick(&conn->retry);
}

void recovery_pass_progress(struct connection *conn, const struct conn_event *event)
{
	if (event->from_library->attempt == conn->attempt)
		conn->ops->progress(conn, event->from_library);
}

void recovery_commit(struct connection *conn, bool holds_atomics)
{
	usec_t now = system_now();

	connection_enter(conn, CONN_READY);
	conn->outage = now - conn->changed;
	conn->changed = now;
	conn->attempt_error = FAULT(REASON_NONE);
	conn->approach = APPROACH_REUSE_AH_ATTR;
	conn->params.persistent = false;
	timer_stop(&conn->deadline);
	connection_tell_library(conn, (struct broker_message){ .type = BROKER_COMMIT,
							       .attempt = conn->attempt,
							       .generation = conn->generation,
							       .binding = conn->binding,
							       .holds_atomics = holds_atomics });
	connection_notice(conn, NOTICE_CONNECTION_UP, FAULT(REASON_NONE));
	connection_handle(conn, EVENT_RAILS_CHANGED, NULL); /* it may have changed meanwhile */
	if (connection_is(conn, HAS_QP))
		moves_review(conn, NULL);
}
