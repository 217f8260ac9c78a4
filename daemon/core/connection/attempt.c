/*
 * One attempt of a brokered connection. This file plans the handshake, and owns it until it ends.
 * The QP is in the application, so each step of the handshake becomes a message to the library.
 */
#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/connection/handlers.h"

void attempt_end(struct connection *conn)
{
	if (!conn->handshake)
		return;
	handshake_free(conn->handshake);
	conn->handshake = NULL;
	conn->path->handshakes--;
	conn->core->handshakes--;
	if (connection_is_dialler(conn))
		user_peer_limit_end_handshake(conn->limit);
	timer_kick(&conn->path->give_turns);
}

/* Ends an early attempt, if there is one. That is no failure, and the peer need not be told. */
void attempt_withdraw_offer(struct connection *conn, const struct conn_event *event UNUSED)
{
	if (!conn->handshake)
		return;
	attempt_end(conn);
	conn->last_ended = conn->attempt;
	connection_tell_library(conn,
				(struct broker_message){ .type = BROKER_DOWN,
							 .attempt = conn->attempt,
							 .fault = FAULT(REASON_INTERRUPTED) });
	if (!timer_running(&conn->retry))
		timer_kick(&conn->retry);
}

static void prepare(struct handshake *hs)
{
	struct broker_message message = {
		.type = BROKER_PREPARE,
		.attempt = hs->plan.attempt,
		.device_port = hs->plan.rail.port,
		.qp = hs->plan.overlapped ? (struct qp_info){ 0 } : hs->setup.remote, /* for ECE */
		.exact = hs->plan.rail.exact && !hs->core->settings.force_fallback,
		.at_once = handshake_knows_setup(hs),
		.setup = hs->setup,
	};

	TEXT_COPY(message.device, hs->plan.rail.device);
	connection_tell_library(hs->plan.owner, message);
}

static void activate(struct handshake *hs)
{
	connection_tell_library(hs->plan.owner,
				(struct broker_message){ .type = BROKER_ACTIVATE,
							 .attempt = hs->plan.attempt,
							 .setup = hs->setup });
}

/*
 * The large probe proves the QP. The small one only tells a lost large packet from a dead path, so
 * it is sent only after an attempt has failed in such a way.
 */
static void probe(struct handshake *hs)
{
	struct connection *conn = hs->plan.owner;
	bool suspicious = fault_is_of_path(&conn->attempt_error) ||
			  conn->attempt_error.reason == REASON_LARGE_PROBE_FAILED;

	connection_enter(conn, CONN_VERIFYING);
	connection_tell_library(conn, (struct broker_message){ .type = BROKER_PROBE,
							       .attempt = hs->plan.attempt,
							       .small_too = suspicious });
}

/* The library has a shorter deadline of its own for the probe. */
static struct fault stuck(const struct handshake *hs UNUSED)
{
	return FAULT(REASON_APPLICATION_SLOW);
}

static void bind_to_path(struct connection *conn, const struct handshake_plan *plan)
{
	const struct rail *remote = rails_find(&conn->peer->rails, &conn->path->remote);
	struct binding *binding = &conn->binding;

	binding->local = conn->path->local;
	binding->remote = conn->path->remote;
	TEXT_COPY(binding->device, plan->rail.device);
	if (remote)
		TEXT_COPY(binding->peer_device, remote->device);
	binding->stamp = plan->rail.stamp;
	binding->mtu = plan->mtu;
	binding->method = plan->method;
}

static void go_up(struct connection *conn)
{
	struct handshake *hs = conn->handshake;
	bool holds_atomics = hs->plan.holds_atomics, first = !binding_has_had_qp(&conn->binding);

	conn->recoveries += !first;
	bind_to_path(conn, &hs->plan);
	conn->binding.exact = hs->local.exact && hs->setup.remote.exact;
	conn->generation = hs->plan.generation;
	conn->qpn = hs->local.qpn;
	conn->sq_psn = hs->setup.sq_psn;
	if (hs->plan.traffic_class == TRAFFIC_CLASS_AUTO && !hs->borrowed_route)
		path_learn_default_class(conn->path, hs->setup.ah_attr.traffic_class);
	conn->path->ece_differs |= handshake_lacks_ece_agreement(hs);
	attempt_end(conn);
	connection_save(conn); /* the next daemon must know which address and device are in use */
	recovery_commit(conn, holds_atomics);
	if (first && connection_is_dialler(conn) && conn->params.preferred[0])
		exchange_sync(conn); /* so that the acceptor can show our preferred device */
}

static void done(struct handshake *hs, struct fault fault)
{
	struct connection *conn = hs->plan.owner;

	if (!fault.reason) {
		go_up(conn);
		return;
	}
	if (fault.reason == REASON_APPLICATION_SLOW && !fault.remote)
		client_mark_slow(conn->client);
	connection_fail(conn, conn->attempt, fault);
}

static const struct handshake_ops attempt_ops = { prepare, activate, probe, stuck, done };

static uint8_t or_default(uint8_t wanted, uint8_t otherwise)
{
	return wanted == PARAM_DEFAULT ? otherwise : wanted;
}

/* A managed QP waits as long as the CM's would. Failing sooner could lose an atomic's result. */
static uint8_t default_ack_timeout(const struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;

	if (conn->params.mode == MODE_RAW)
		return settings->ack_timeout;
	if (settings->managed_ack_timeout)
		return settings->managed_ack_timeout;
	return conn->path && conn->path->cm_ack_timeout ? conn->path->cm_ack_timeout
							: ASSUMED_CM_ACK_TIMEOUT;
}

struct qp_setup attempt_retry_params(const struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;

	return (struct qp_setup){
		.ack_timeout = or_default(conn->params.ack_timeout, default_ack_timeout(conn)),
		.retry_count = or_default(conn->params.retry_count, settings->retry_count),
		.rnr_retry = or_default(conn->params.rnr_retry, DEFAULT_RNR_RETRY),
		.rnr_timer = or_default(conn->params.rnr_timer, DEFAULT_RNR_TIMER),
	};
}

uint32_t attempt_traffic_class(const struct connection *conn)
{
	return conn->params.own_traffic_class ? conn->params.traffic_class
					      : conn->core->settings.traffic_class;
}

static enum method choose_method(const struct connection *conn)
{
	const struct path *path = conn->path;
	bool direct = conn->approach == APPROACH_DIRECT ||
		      (conn->approach == APPROACH_REUSE_AH_ATTR && !path->peer_wants_cm);

	return direct && handshake_allowed(conn->core, &path->rail, METHOD_DIRECT) ? METHOD_DIRECT
										   : path->method;
}

/* A first connect takes the class that the CM gives now. A recovery does not wait to ask. */
static bool may_reuse_route(const struct connection *conn)
{
	return conn->path->state == PATH_UP && conn->approach == APPROACH_REUSE_AH_ATTR &&
	       (conn->generation || attempt_traffic_class(conn) != TRAFFIC_CLASS_AUTO ||
		!path_class_may_be_stale(conn->path));
}

/* Among many handshakes both hosts are busy anyway, and the extra messages would only add work. */
static bool may_overlap(const struct path *path)
{
	return (path->sock->features & PEER_FEATURE_OVERLAP) && !path->ece_differs &&
	       path->handshakes < OVERLAP_WINDOW;
}

static bool begin(struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;
	struct path *path = conn->path;
	struct qp_setup retries = attempt_retry_params(conn);
	struct handshake_plan plan = {
		.ops = &attempt_ops,
		.owner = conn,
		.sock = path->sock,
		.end = conn->end,
		.attempt = conn->attempt,
		.generation = conn->generation,
		.rail = path->rail,
		.method = choose_method(conn),
		.traffic_class = attempt_traffic_class(conn),
		.mtu = path->mtu,
		.has_route = may_reuse_route(conn),
		.route = path->route,
		.early = conn->state == CONN_REQUESTING,
		.overlapped = may_overlap(path),
		.holds_atomics = atomics_must_be_held(conn),
		.last_error = conn->last_error,
		.cm_timeout = settings->cm_timeout,
		.probe_timeout = settings->step_timeout,
		.ack_timeout = retries.ack_timeout,
		.retry_count = retries.retry_count,
		.rnr_retry = retries.rnr_retry,
		.rnr_timer = retries.rnr_timer,
	};

	conn->handshake = handshake_new(conn->core, &plan);
	if (!conn->handshake) {
		connection_fail(conn, conn->attempt, FAULT_NO_MEMORY);
		return false;
	}
	path->handshakes++;
	conn->core->handshakes++;
	conn->limit->handshakes += connection_is_dialler(conn);
	return true;
}

/* When one approach fails, the next attempt takes another. */
void attempt_learn_approach(struct connection *conn, const struct fault *fault)
{
	const struct handshake *hs = conn->handshake;
	bool refused = fault->reason == REASON_HANDSHAKE_REFUSED;
	bool broken = fault->reason == REASON_PROBE_FAILED || fault->reason == REASON_QP_FAILED;

	if (!hs)
		return;
	if (hs->plan.method == METHOD_CM) {
		if (handshake_blames_cm(fault))
			conn->approach = APPROACH_DIRECT;
		else if (hs->borrowed_route && (broken || fault->reason == REASON_NO_ROUTE))
			conn->approach = APPROACH_PATH_METHOD;
	} else if (refused || (broken && hs->borrowed_route)) {
		conn->approach = APPROACH_PATH_METHOD;
		conn->path->peer_wants_cm |= refused;
	}
}

/* The path's heartbeats are small and do not use the CM, so they would never show these errors. */
static bool needs_path_retest(const struct connection *conn)
{
	enum reason reason = conn->attempt_error.reason;

	if (conn->attempt == conn->failed_attempt)
		return false;
	if (handshake_blames_cm(&conn->attempt_error))
		return conn->approach == APPROACH_DIRECT || conn->path->method == METHOD_DIRECT;
	return reason == REASON_LARGE_PROBE_FAILED || reason == REASON_PROBE_FAILED;
}

bool attempt_is_wanted(const struct connection *conn)
{
	return connection_is_dialler(conn) && !conn->handshake && client_is_answering(conn->client);
}

void attempt_start(struct connection *conn)
{
	/* Only a library or a peer that lied about its attempts gets this far. */
	if (MAX(conn->attempt, conn->last_ended) == UINT32_MAX) {
		closing_close(conn, FAULT(REASON_PROTOCOL), true);
		return;
	}
	if (needs_path_retest(conn))
		path_retest(conn->path);
	/* After a restart, the peer may have told of attempts that the library never heard of. */
	conn->attempt = MAX(conn->attempt, conn->last_ended) + 1;
	if (begin(conn))
		handshake_dial(conn->handshake);
}

void attempt_start_in_turn(struct connection *conn, const struct conn_event *event UNUSED)
{
	if (attempt_is_wanted(conn) && pacing_admits_handshake(conn))
		attempt_start(conn);
}

void attempt_pass_message(struct connection *conn, const struct conn_event *event)
{
	handshake_receive(conn->handshake, event->sock, event->from_peer);
}

void attempt_fail_with_path(struct connection *conn, const struct conn_event *event UNUSED)
{
	if (conn->handshake)
		connection_fail(conn, conn->attempt, conn->path->fault);
}

static bool keeps_to(const char *wanted, const struct path *path)
{
	return !wanted[0] || !strcmp(wanted, path->rail.device);
}

void attempt_answer_offer(struct connection *conn, const struct conn_event *event)
{
	const struct peer_message *offer = event->from_peer;
	struct peer_socket *sock = event->sock;
	struct fault refusal = FAULT(REASON_NONE);
	struct path *path;

	if (connection_is_dialler(conn))
		return;
	if (offer->attempt <= conn->last_ended)
		exchange_sync(conn);
	if (offer->attempt <= MAX(conn->attempt, conn->last_ended)) {
		attempt_pass_message(conn, event);
		return;
	}
	if (conn->attempt)
		connection_fail(conn, offer->attempt - 1, fault_mirror(offer->fault));
	else /* an early offer that was withdrawn is no failure */
		conn->last_ended = offer->attempt - 1;

	path = path_of_socket(sock);
	if (conn->state == CONN_UNCLAIMED || !client_is_answering(conn->client))
		refusal = FAULT(REASON_APPLICATION_SLOW);
	else if (!path)
		refusal = FAULT(REASON_LINK_DOWN);
	else if (!(conn->params.moves || keeps_to(conn->binding.device, path)) ||
		 !keeps_to(conn->params.device, path))
		refusal = FAULT(REASON_WRONG_DEVICE);
	if (refusal.reason) {
		/* connection_fail() would tell the library, and fill a stopped one's socket. */
		conn->attempt = conn->last_ended = offer->attempt;
		if (conn->state != CONN_UNCLAIMED && !offer->early)
			conn->attempt_error = refusal;
		peer_socket_send(sock, &(struct peer_message){ .type = PEER_STATE_ACK,
							       .end = end_opposite(conn->end),
							       .attempt = conn->last_ended,
							       .fault = refusal });
		return;
	}
	connection_set_path(conn, path);
	conn->attempt = offer->attempt;
	if (begin(conn))
		handshake_answer(conn->handshake, offer);
}
