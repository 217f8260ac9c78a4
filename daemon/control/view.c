/* Takes views of connections, and builds their JSON. */
#include "daemon/control/view.h"

#include "daemon/control/report.h"
#include "daemon/core/connection/blocking.h"

static bool is_unmatched(const struct connection *conn)
{
	return connection_is_adopted(conn) && !conn->peer;
}

enum ending_outcome ending_outcome_of(const struct connection *conn)
{
	/* Closing it leaves the program's QP alone, so only that QP's own error counts. */
	if (is_unmatched(conn))
		return conn->last_error.reason ? ENDING_FATAL : ENDING_BY_APPLICATION;
	if (conn->unhealed.reason)
		return ENDING_FATAL;
	switch (conn->ending.reason) {
	case REASON_CLOSED:
	case REASON_ABORTED:
	case REASON_EXITED:
	case REASON_FORGOTTEN:
	case REASON_DISCONNECTED:
	case REASON_UNSUPPORTED: /* the program's QP goes on, unmatched */
		return ENDING_BY_APPLICATION;
	default:
		/* An unclaimed connection has only its binding, and a redial only its generation.
		 */
		return conn->generation || binding_has_had_qp(&conn->binding)
			       ? ENDING_FATAL
			       : ENDING_CONNECT_FAILED;
	}
}

struct fault ending_error_of(const struct connection *conn)
{
	/* An unmatched QP is closed by its program, after the error that has ended it. */
	if (is_unmatched(conn) && conn->last_error.reason)
		return conn->last_error;
	return conn->unhealed.reason ? conn->unhealed : conn->ending;
}

const char *ending_outcome_name(enum ending_outcome outcome)
{
	static const char *const names[ENDING_OUTCOMES] = { "by_application", "connect_failed",
							    "fatal" };

	return names[outcome];
}

uint32_t view_oldest_send_ms(const struct connection *conn)
{
	usec_t since_sample = system_now() - conn->stats_at;

	/* A send that one sample has caught in flight has usually completed long before the next.
	 */
	if (!conn->stats.counted || !conn->stats.sends ||
	    (!conn->stats.oldest_ms && since_sample < 2 * SECOND))
		return 0;
	return MIN(conn->stats.oldest_ms + since_sample / MSEC, UINT32_MAX);
}

static usec_t state_began(const struct connection *conn)
{
	return connection_is(conn, IN(CONN_READY) | IN(CONN_UNMATCHED))
		       ? MAX(conn->changed, conn->blocked_at)
		       : conn->changed;
}

struct view view_take(const struct connection *conn)
{
	struct process_name name = report_process_name(conn->owner.pid);
	struct view view = {
		.end = conn->end,
		.state = report_state(conn),
		.path_state = conn->path ? report_path_state(conn->path->state) : NULL,
		.mode = connection_mode(conn),
		.has_qp = connection_is(conn, HAS_QP),
		.unmatched = is_unmatched(conn),
		.plain = conn->plain,
		.moves = conn->params.moves,
		.redialling = conn->params.persistent,
		.port = conn->port,
		.binding = conn->binding,
		.generation = conn->generation,
		.qpn = conn->qpn,
		.sq_psn = conn->sq_psn,
		.recoveries = conn->recoveries,
		.flushes = conn->flushes,
		.pid = conn->owner.pid,
		.uid = conn->owner.uid,
		.stats = conn->stats,
		.created = conn->created,
		.changed = state_began(conn),
		.outage = conn->outage,
		.last_error = conn->last_error,
		.last_failure =
			conn->unhealed.reason ? conn->unhealed : connection_last_failure(conn),
		.ending = conn->ending,
		.outcome = ending_outcome_of(conn),
	};

	TEXT_COPY(view.host, conn->host);
	TEXT_COPY(view.process, name.text[0] ? name.text : conn->process);
	view.stats.oldest_ms = view_oldest_send_ms(conn);
	return view;
}

void view_add_identity(json_object *object, const struct view *view)
{
	json_add_text(object, "mode", report_mode(view->mode));
	json_add_text(object, "role", view->end.role == ROLE_DIALLER ? "dialler" : "acceptor");
	json_add_text(object, "peer", view->host);
	json_add_number(object, "port", view->port);
	json_add_text(object, "peer_name", view->binding.node);
	json_add_address(object, "remote_address", &view->binding.remote);
	json_add_number(object, "pid", view->pid);
	json_add_number(object, "uid", view->uid);
	json_add_text(object, "process", view->process);
}

static void add_qp(json_object *object, const struct view *view)
{
	const struct binding *binding = &view->binding;
	bool bound = binding_has_had_qp(binding), proven = bound && !view->unmatched;
	const char *guarantee = binding->exact ? "exact" : "messages";

	json_add_text(object, "guarantee", proven && view->mode != MODE_RAW ? guarantee : NULL);
	json_add_bool(object, "moves", view->moves);
	json_add_number(object, "generation", view->generation);
	json_add_text(object, "device", bound ? binding->device : NULL);
	json_add_text(object, "peer_device", bound ? binding->peer_device : NULL);
	json_add_address(object, "local_address",
			 bound ? &binding->local : &(struct address){ { 0 } });
	json_add_number_if(object, "mtu", bound, binding->mtu);
	json_add_text(object, "handshake",
		      proven || view->plain ? report_method(binding->method) : NULL);
	json_add_text(object, "path_state", view->path_state);
	json_add_number_if(object, "qpn", view->has_qp || view->unmatched, view->qpn);
	json_add_number_if(object, "sq_psn", view->has_qp, view->sq_psn);
}

static void add_stats(json_object *object, const struct queue_stats *stats)
{
	json_add_number_if(object, "sent_bytes", stats->counted, MIN(stats->sent_bytes, INT64_MAX));
	json_add_number_if(object, "received_bytes", stats->counted,
			   MIN(stats->received_bytes, INT64_MAX));
	json_add_number_if(object, "outstanding_sends", stats->counted, stats->sends);
	json_add_number_if(object, "outstanding_receives", stats->counted, stats->receives);
	json_add_number_if(object, "oldest_send_ms", stats->counted && stats->sends,
			   stats->oldest_ms);
}

json_object *view_render(const struct view *view, const struct fault *obstacle)
{
	json_object *object = json_object_new_object();

	json_add_id(object, "id", &view->end.id);
	json_add_text(object, "state", view->state);
	json_add_number(object, "state_ms", (system_now() - view->changed) / MSEC);
	json_add_bool(object, "redialling", view->redialling);
	view_add_identity(object, view);
	add_qp(object, view);
	add_stats(object, &view->stats);
	json_add_number(object, "recoveries", view->recoveries);
	json_add_number(object, "flushes", view->flushes);
	json_add_fault(object, "last_error", &view->last_error);
	json_add_fault(object, "last_failure", &view->last_failure);
	json_add_fault(object, "obstacle", obstacle);
	json_add_fault(object, "ending", &view->ending);
	json_add_text(object, "outcome",
		      view->ending.reason ? ending_outcome_name(view->outcome) : NULL);
	return object;
}
