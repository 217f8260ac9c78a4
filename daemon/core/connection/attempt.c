/* One attempt at a connection's next generation: its plan, and the library's part in it. */
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/connection.h"

void connection_end_attempt(struct connection *conn)
{
	if (!conn->handshake)
		return;
	handshake_free(conn->handshake);
	conn->handshake = NULL;
	conn->path->window--;
	conn->core->window--;
	if (connection_is_dialler(conn))
		user_peer_limit_end_handshake(conn->limit);
	timer_kick(&conn->path->pump);
}

void connection_withdraw_offer(struct connection *conn)
{
	if (!conn->handshake)
		return;
	connection_end_attempt(conn);
	conn->dead = conn->attempt;
	connection_tell(conn, (struct broker_message){ .type = BROKER_DOWN,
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
		.qp = hs->setup.remote,
		.exact = hs->plan.rail.exact && !hs->core->settings.force_fallback,
		.at_once = handshake_knows_setup(hs),
		.setup = hs->setup,
	};

	TEXT_COPY(message.device, hs->plan.rail.device);
	connection_tell(hs->plan.owner, message);
}

static void activate(struct handshake *hs)
{
	connection_tell(hs->plan.owner, (struct broker_message){ .type = BROKER_ACTIVATE,
								 .attempt = hs->plan.attempt,
								 .setup = hs->setup });
}

/* The large probe is the proof. The small one only names a fault, so it waits for a sign of one. */
static void probe(struct handshake *hs)
{
	struct connection *conn = hs->plan.owner;
	bool suspicious = fault_is_of_path(&conn->attempt_error) ||
			  conn->attempt_error.reason == REASON_LARGE_PROBE_FAILED;

	connection_tell(conn, (struct broker_message){ .type = BROKER_PROBE,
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

	conn->recoveries += conn->binding.mtu != 0;
	bind_to_path(conn, &hs->plan);
	conn->binding.exact = hs->local.exact && hs->setup.remote.exact;
	conn->generation = hs->plan.generation;
	conn->qpn = hs->local.qpn;
	conn->sq_psn = hs->setup.sq_psn;
	connection_end_attempt(conn);
	connection_save(conn); /* the next daemon must know which address and device are in use */
	connection_commit(conn);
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

static const struct handshake_ops connection_ops = { prepare, activate, probe, stuck, done };

static uint8_t term(uint8_t wished, uint8_t otherwise)
{
	return wished == PARAM_DEFAULT ? otherwise : wished;
}

/* A managed QP that gave up sooner than one of the CM's could lose a result that that one keeps. */
static uint8_t default_ack_timeout(const struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;

	if (conn->params.mode != MODE_MANAGED)
		return settings->ack_timeout;
	if (settings->managed_ack_timeout)
		return settings->managed_ack_timeout;
	return conn->path && conn->path->cm_ack_timeout ? conn->path->cm_ack_timeout
							: ASSUMED_CM_ACK_TIMEOUT;
}

struct qp_setup connection_retry_params(const struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;

	return (struct qp_setup){
		.ack_timeout = term(conn->params.ack_timeout, default_ack_timeout(conn)),
		.retry_count = term(conn->params.retry_count, settings->retry_count),
		.rnr_retry = term(conn->params.rnr_retry, DEFAULT_RNR_RETRY),
		.rnr_timer = term(conn->params.rnr_timer, DEFAULT_RNR_TIMER),
	};
}

uint8_t connection_traffic_class(const struct connection *conn)
{
	return conn->params.own_traffic_class ? conn->params.traffic_class
					      : conn->core->settings.traffic_class;
}

static enum method choose_method(const struct connection *conn)
{
	const struct path *path = conn->path;
	bool direct = conn->approach == APPROACH_DIRECT ||
		      (conn->approach == APPROACH_BORROWED && !path->peer_wants_cm);

	return direct && handshake_allowed(conn->core, &path->rail, METHOD_DIRECT) ? METHOD_DIRECT
										   : path->method;
}

static bool begin(struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;
	struct path *path = conn->path;
	struct qp_setup retries = connection_retry_params(conn);
	struct handshake_plan plan = {
		.ops = &connection_ops,
		.owner = conn,
		.sock = path->sock,
		.end = conn->end,
		.attempt = conn->attempt,
		.generation = conn->generation,
		.rail = path->rail,
		.method = choose_method(conn),
		.traffic_class = connection_traffic_class(conn),
		.mtu = path->mtu,
		.has_ah_attr = path->state == PATH_UP && conn->approach == APPROACH_BORROWED,
		.ah_attr = path->ah_attr,
		.early = conn->phase == PHASE_OPENING,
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
	path->window++;
	conn->core->window++;
	conn->limit->handshakes += connection_is_dialler(conn);
	return true;
}

/* Each approach that fails leads to another. */
void connection_learn_approach(struct connection *conn, const struct fault *fault)
{
	const struct handshake *hs = conn->handshake;
	bool refused = fault->reason == REASON_HANDSHAKE_REFUSED;
	bool broken = fault->reason == REASON_PROBE_FAILED || fault->reason == REASON_QP_FAILED;

	if (!hs)
		return;
	if (hs->plan.method == METHOD_CM) {
		if (handshake_blames_cm(fault))
			conn->approach = APPROACH_DIRECT;
	} else if (refused || (broken && hs->borrowed_ah_attr)) {
		conn->approach = APPROACH_OF_PATH;
		conn->path->peer_wants_cm |= refused;
	}
}

/* A setback that the path's own heartbeats would never notice makes it look again. */
static bool casts_doubt_on_path(const struct connection *conn)
{
	enum reason reason = conn->attempt_error.reason;

	if (conn->attempt == conn->failed_attempt)
		return false;
	if (handshake_blames_cm(&conn->attempt_error))
		return conn->approach == APPROACH_DIRECT || conn->path->method == METHOD_DIRECT;
	return reason == REASON_LARGE_PROBE_FAILED || reason == REASON_PROBE_FAILED;
}

void connection_dial(struct connection *conn)
{
	/* Only a library or a peer that lied about its attempts gets this far. */
	if (MAX(conn->attempt, conn->dead) == UINT32_MAX) {
		connection_close(conn, FAULT(REASON_PROTOCOL), true);
		return;
	}
	if (casts_doubt_on_path(conn))
		path_retest(conn->path);
	/* After a restart, the peer may have told of attempts that the library never heard of. */
	conn->attempt = MAX(conn->attempt, conn->dead) + 1;
	if (begin(conn))
		handshake_dial(conn->handshake);
}

static bool keeps_to(const char *wanted, const struct path *path)
{
	return !wanted[0] || !strcmp(wanted, path->rail.device);
}

void connection_on_offer(struct connection *conn, struct peer_socket *sock,
			 const struct peer_message *offer)
{
	struct fault refusal = FAULT(REASON_NONE);
	struct path *path;

	if (conn->phase == PHASE_PENDING && offer->early)
		connection_hold_offer(conn, sock, offer);
	if (connection_is_dialler(conn) || conn->phase == PHASE_PENDING)
		return;
	if (offer->attempt <= conn->dead)
		connection_sync(conn);
	if (offer->attempt <= MAX(conn->attempt, conn->dead))
		return;
	if (conn->attempt)
		connection_fail(conn, offer->attempt - 1, fault_mirror(offer->fault));
	else /* an early offer that was withdrawn is no setback */
		conn->dead = offer->attempt - 1;

	path = path_of_socket(sock);
	if (conn->phase == PHASE_UNCLAIMED || !client_is_answering(conn->client))
		refusal = FAULT(REASON_APPLICATION_SLOW);
	else if (!path)
		refusal = FAULT(REASON_LINK_DOWN);
	else if (!(conn->params.moves || keeps_to(conn->binding.device, path)) ||
		 !keeps_to(conn->params.device, path))
		refusal = FAULT(REASON_WRONG_DEVICE);
	if (refusal.reason) {
		/* Not through connection_fail(): a stopped application's socket would fill up. */
		conn->attempt = conn->dead = offer->attempt;
		if (conn->phase != PHASE_UNCLAIMED && !offer->early)
			conn->attempt_error = refusal;
		io_peer_send(sock, &(struct peer_message){ .type = PEER_STATE_ACK,
							   .end = end_opposite(conn->end),
							   .attempt = conn->dead,
							   .fault = refusal });
		return;
	}
	connection_set_path(conn, path);
	conn->attempt = offer->attempt;
	if (begin(conn))
		handshake_answer(conn->handshake, offer);
}
