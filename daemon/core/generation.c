/* An accepted connection: making each generation, noticing its end, and trying again. */
#include <errno.h>
#include <string.h>

#include "daemon/core/cause.h"
#include "daemon/core/choice.h"
#include "daemon/core/connection.h"
#include "daemon/core/io.h"
#include "daemon/core/plain.h"
#include "daemon/core/rails.h"
#include "lib/util/system.h"

void connection_end_attempt(struct connection *conn)
{
	if (!conn->handshake)
		return;
	handshake_free(conn->handshake);
	conn->handshake = NULL;
	conn->path->window--;
	conn->core->window--;
	if (connection_is_dialler(conn))
		stake_end_handshake(conn->stake);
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

void connection_start_giving_up(struct connection *conn)
{
	if (conn->terms.give_up_ms)
		timer_start(&conn->deadline, conn->terms.give_up_ms * MSEC);
}

static void go_down(struct connection *conn, struct fault fault)
{
	usec_t now = system_now();

	if (now - conn->changed >= GENERATION_STEADY || fault_is_planned(&fault))
		conn->failures = 0;
	connection_end_pause(conn);
	io_route_free(conn->route);
	conn->route = NULL;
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

static void learn_from_handshake(struct connection *conn, enum reason reason)
{
	const struct handshake *hs = conn->handshake;

	if (!hs || hs->plan.method != METHOD_DIRECT)
		return;
	if (reason == REASON_HANDSHAKE_REFUSED)
		conn->path->peer_wants_cm = true;
	if (hs->borrowed_vector && (reason == REASON_PROBE_FAILED || reason == REASON_QP_FAILED))
		conn->long_way = true;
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
	conn->setback = fault;
	if (conn->phase != PHASE_READY && conn->phase != PHASE_DOWN)
		return;

	if (conn->plain && plain_is_final(conn, &fault)) {
		connection_close(conn, fault, false);
		return;
	}
	if (conn->plain) {
		plain_stop(conn);
		timer_stop(&conn->move.timer); /* a reconnect has no peer whose moves to pace */
	}
	learn_from_handshake(conn, fault.reason);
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

void connection_check_rail(struct connection *conn)
{
	const struct inventory *ours = &conn->core->inventory;
	const struct binding *binding = &conn->binding;
	struct fault fault;

	if (conn->phase != PHASE_READY)
		return;
	fault = inventory_check(ours, &binding->local, binding->device, binding->stamp);
	if (!fault.reason && rails_find(&ours->rails, &binding->local)->mtu < binding->mtu)
		fault = FAULT(REASON_MTU_REDUCED);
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
	if (conn->binding.mtu > conn->path->mtu && connection_is_dialler(conn)) {
		connection_fail(conn, conn->attempt, FAULT(REASON_MTU_REDUCED));
		return;
	}
	/* A library may have heard of a stall from the daemon before this one. */
	if (!conn->stalled)
		connection_tell(conn, (struct broker_message){ .type = BROKER_STALL,
							       .attempt = conn->attempt });
	set_stalled(conn, false);
}

/* A ready connection is left alone: RC's own retries may yet ride the outage out. */
void connection_path_down(struct connection *conn)
{
	if (conn->handshake)
		connection_fail(conn, conn->attempt, conn->path->fault);
	else if (conn->path->silent)
		set_stalled(conn, true);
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
	bool suspicious = fault_is_of_path(&conn->setback) ||
			  conn->setback.reason == REASON_LARGE_PROBE_FAILED;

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

void connection_commit(struct connection *conn)
{
	usec_t now = system_now();

	conn->outage = now - conn->changed;
	conn->changed = now;
	conn->phase = PHASE_READY;
	conn->setback = FAULT(REASON_NONE);
	conn->avoid_cm = conn->long_way = conn->terms.persistent = false;
	timer_stop(&conn->deadline);
	connection_tell(conn, (struct broker_message){ .type = BROKER_COMMIT,
						       .attempt = conn->attempt,
						       .generation = conn->generation,
						       .binding = conn->binding });
	connection_notice(conn, NOTICE_CONNECTION_UP, FAULT(REASON_NONE));
	connection_check_rail(conn);
	connection_review_place(conn);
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
	conn->route = handshake_take_route(hs);
	connection_end_attempt(conn);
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
	return wished == TERM_DEFAULT ? otherwise : wished;
}

struct qp_setup connection_retry_terms(const struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;

	return (struct qp_setup){
		.ack_timeout = term(conn->terms.ack_timeout, settings->ack_timeout),
		.retry_count = term(conn->terms.retry_count, settings->retry_count),
		.rnr_retry = term(conn->terms.rnr_retry, DEFAULT_RNR_RETRY),
		.rnr_timer = term(conn->terms.rnr_timer, DEFAULT_RNR_TIMER),
	};
}

static bool begin(struct connection *conn)
{
	const struct settings *settings = &conn->core->settings;
	struct path *path = conn->path;
	bool direct = (conn->avoid_cm || !(conn->long_way || path->peer_wants_cm)) &&
		      handshake_allowed(conn->core, &path->rail, METHOD_DIRECT);
	struct qp_setup retries = connection_retry_terms(conn);
	struct handshake_plan plan = {
		.ops = &connection_ops,
		.owner = conn,
		.link = path->link,
		.end = conn->end,
		.attempt = conn->attempt,
		.generation = conn->generation,
		.rail = path->rail,
		.method = direct ? METHOD_DIRECT : path->method,
		.traffic_class = conn->terms.own_traffic_class ? conn->terms.traffic_class
							       : settings->traffic_class,
		.mtu = path->mtu,
		.has_vector = path->state == PATH_UP && !conn->long_way,
		.vector = path->vector,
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
	conn->stake->handshakes += connection_is_dialler(conn);
	return true;
}

static bool wants_turn(const struct connection *conn)
{
	return connection_is_dialler(conn) && !conn->handshake &&
	       (conn->phase == PHASE_OPENING || conn->phase == PHASE_DOWN) &&
	       client_is_answering(conn->client);
}

/* A setback that the path's own heartbeats would never notice makes it look again. */
static void learn_from_setback(struct connection *conn)
{
	enum reason reason = conn->setback.reason;

	if (conn->attempt == conn->failed_attempt)
		return;
	if (reason == REASON_HANDSHAKE_REFUSED && conn->path->peer_wants_cm && !conn->avoid_cm &&
	    conn->path->method == METHOD_CM)
		return;
	conn->avoid_cm = handshake_blames_cm(&conn->setback) && !conn->avoid_cm;
	if (conn->avoid_cm || reason == REASON_LARGE_PROBE_FAILED || reason == REASON_PROBE_FAILED)
		path_retest(conn->path);
}

static void dial(struct connection *conn)
{
	/* After a restart, the peer may have told of attempts that the library never heard of. */
	conn->attempt = MAX(conn->attempt, conn->dead) + 1;
	if (begin(conn))
		handshake_dial(conn->handshake);
}

/*
 * Our QP is made while the peer decides, and its offer is there when the peer accepts. That is for
 * a lone connect: in a crowd it would save nothing, and slow accepts would fill the window.
 */
static bool may_offer_early(const struct connection *conn)
{
	return !conn->attempt && !conn->terms.persistent && conn->path->window < EARLY_WINDOW &&
	       conn->stake->handshakes < EARLY_WINDOW;
}

void connection_take_turn(struct connection *conn)
{
	if (!wants_turn(conn))
		return;
	if (conn->phase == PHASE_OPENING) {
		if (connection_send_open(conn) && may_offer_early(conn))
			dial(conn);
	} else if (stake_admits_handshake(conn)) {
		learn_from_setback(conn);
		dial(conn);
	}
}

void connection_on_retry(void *owner)
{
	struct connection *conn = owner;
	struct path *path = conn->path;

	if (conn->plain)
		plain_dial(conn);
	else if (!connection_is_dialler(conn))
		connection_await_dialler(conn);
	if (conn->plain || !wants_turn(conn))
		return;
	errno = 0; /* only this tells a path that could not be made from there being none */
	if (!path || path->state != PATH_UP || path_is_drained(path) ||
	    choice_is_open(&conn->terms, &conn->binding))
		path = choose_path(conn->peer, &conn->terms, &conn->binding);
	/* With its rail gone, it waits where it is: the rail's return is news for every path. */
	if (path)
		connection_set_path(conn, path);
	if (conn->path) {
		if (list_empty(&conn->waiting_node))
			list_append(&conn->path->waiting, &conn->waiting_node);
		path_hurry(conn->path);
		timer_kick(&conn->path->pump);
	} else if (!conn->generation && !conn->terms.persistent && peer_is_linked(conn->peer)) {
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

static bool keeps_to(const char *wanted, const struct path *path)
{
	return !wanted[0] || !strcmp(wanted, path->rail.device);
}

void connection_on_offer(struct connection *conn, struct link *link,
			 const struct link_message *offer)
{
	struct fault refusal = FAULT(REASON_NONE);
	struct path *path;

	if (conn->phase == PHASE_PENDING && offer->early)
		connection_hold_offer(conn, link, offer);
	if (connection_is_dialler(conn) || conn->phase == PHASE_PENDING)
		return;
	if (offer->attempt <= conn->dead)
		connection_sync(conn);
	if (offer->attempt <= MAX(conn->attempt, conn->dead))
		return;
	connection_fail(conn, offer->attempt - 1, fault_mirror(offer->fault));

	path = path_of_link(link);
	if (conn->phase == PHASE_UNCLAIMED || !client_is_answering(conn->client))
		refusal = FAULT(REASON_APPLICATION_SLOW);
	else if (!path)
		refusal = FAULT(REASON_LINK_DOWN);
	else if (!(conn->terms.moves || keeps_to(conn->binding.device, path)) ||
		 !keeps_to(conn->terms.device, path))
		refusal = FAULT(REASON_WRONG_DEVICE);
	if (refusal.reason) {
		/* Not through connection_fail(): a stopped application's socket would fill up. */
		conn->attempt = conn->dead = offer->attempt;
		if (conn->phase != PHASE_UNCLAIMED)
			conn->setback = refusal;
		io_link_send(link, &(struct link_message){ .type = LINK_STATE_ACK,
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
