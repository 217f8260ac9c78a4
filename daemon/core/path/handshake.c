/* The steps of a handshake. Only enter() changes the step, and it sets the deadline. */
#include "daemon/core/path/handshake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "lib/base/system.h"

#define FLOW_LABEL_MASK 0xfffff

static bool is_dialler(const struct handshake *hs)
{
	return hs->plan.end.role == ROLE_DIALLER;
}

static bool is_direct(const struct handshake *hs)
{
	return hs->plan.method == METHOD_DIRECT;
}

/* Whether the acceptor answers before it activates its QP, and so owes the dialler a GO. */
static bool answers_first(const struct handshake *hs)
{
	return hs->plan.overlapped && is_direct(hs);
}

bool handshake_allowed(const struct core *core, const struct rail *rail, enum method method)
{
	/* InfiniBand needs a path record, and its CM has no fault that needs avoiding. */
	if (rail->infiniband)
		return method == METHOD_CM;
	return core->settings.handshake != (method == METHOD_CM ? HANDSHAKE_DIRECT : HANDSHAKE_CM);
}

bool handshake_blames_cm(const struct fault *fault)
{
	return fault->reason == REASON_CM_SILENT || fault->reason == REASON_CM_REJECTED ||
	       fault->reason == REASON_CM_FAILED || fault->reason == REASON_HANDSHAKE_REFUSED;
}

struct fault handshake_obstacle(const struct handshake *hs)
{
	switch (hs->step) {
	case STEP_RESOLVE:
		return FAULT_CODE(REASON_NO_ROUTE, ETIMEDOUT);
	case STEP_AWAIT_CM:
		return FAULT(REASON_CM_SILENT);
	case STEP_PREPARE:
	case STEP_ACTIVATE:
	case STEP_PROBE:
		return hs->plan.ops->stuck(hs);
	default:
		return FAULT(REASON_HANDSHAKE_TIMEOUT);
	}
}

void handshake_fail(struct handshake *hs, struct fault fault)
{
	hs->plan.ops->done(hs, fault);
}

static void on_deadline(void *hs)
{
	handshake_fail(hs, handshake_obstacle(hs));
}

static void enter(struct handshake *hs, enum handshake_step step)
{
	usec_t limit = hs->core->settings.step_timeout;

	if (step == STEP_AWAIT_CM && is_dialler(hs))
		limit = hs->plan.cm_timeout;
	else if (step == STEP_PROBE)
		limit = hs->plan.probe_timeout;
	else if (step == STEP_AWAIT_ANSWER && hs->plan.early)
		limit = EARLY_OFFER_LIFE;
	else if (step == STEP_AWAIT_OFFER || step == STEP_AWAIT_ANSWER ||
		 step == STEP_AWAIT_PROVEN || (step == STEP_AWAIT_GO && is_dialler(hs)))
		limit += SECOND; /* the other end's own deadline names the fault better */
	hs->step = step;
	timer_start(&hs->deadline, limit);
}

/* A direct handshake has resolved its class by then. Through the CM, the request carries it. */
static uint8_t offered_class(const struct handshake *hs)
{
	if (is_direct(hs))
		return hs->setup.ah_attr.traffic_class;
	return hs->plan.traffic_class == TRAFFIC_CLASS_AUTO ? 0 : hs->plan.traffic_class;
}

static enum offer_form offer_form(const struct handshake *hs)
{
	if (!hs->plan.overlapped)
		return OFFER_IN_TURN;
	return hs->has_local ? OFFER_OVERLAPPED : OFFER_WITHOUT_QP;
}

static void tell(struct handshake *hs, enum peer_message_type type)
{
	struct peer_message message = {
		.type = type,
		.end = end_opposite(hs->plan.end),
		.attempt = hs->plan.attempt,
		.early = hs->plan.early,
		.form = offer_form(hs),
		.method = hs->plan.method,
		.traffic_class = offered_class(hs),
		.mtu = hs->plan.mtu,
		.qp = hs->local,
		.gid = hs->gid,
		.psn = hs->setup.sq_psn,
		.generation = hs->plan.generation,
		.holds_atomics = hs->plan.holds_atomics,
		.token = hs->token,
		.fault = hs->plan.last_error,
	};

	peer_socket_send(hs->plan.sock, &message);
}

struct handshake *handshake_new(struct core *core, const struct handshake_plan *plan)
{
	struct handshake *hs = calloc(1, sizeof(*hs));
	uint64_t dice;

	if (!hs)
		return NULL;
	hs->core = core;
	hs->plan = *plan;
	hs->setup.ack_timeout = plan->ack_timeout;
	hs->setup.retry_count = plan->retry_count;
	hs->setup.rnr_retry = plan->rnr_retry;
	hs->setup.rnr_timer = plan->rnr_timer;
	system_random(&dice, sizeof(dice));
	hs->setup.sq_psn = dice & PSN_MASK;
	hs->flow_label = dice >> 32 & FLOW_LABEL_MASK;
	timer_init(&hs->deadline, &core->timers, on_deadline, hs);
	return hs;
}

static void drop_cm_id(struct handshake *hs)
{
	io_cm_free(hs->cm_id);
	hs->cm_id = NULL;
}

void handshake_free(struct handshake *hs)
{
	if (!hs)
		return;
	/* The CM id is not kept with the QP: destroying it on a dead link breaks rxe's CM. */
	io_cm_free(hs->cm_id);
	table_remove(&hs->core->cm_table, &hs->entry);
	timer_stop(&hs->deadline);
	free(hs);
}

bool handshake_knows_setup(const struct handshake *hs)
{
	return is_direct(hs) && !is_dialler(hs) && !hs->plan.overlapped;
}

bool handshake_lacks_ece_agreement(const struct handshake *hs)
{
	return hs->plan.overlapped && hs->local.ece_options != hs->setup.remote.ece_options;
}

static int complete_setup(struct handshake *hs)
{
	if (handshake_lacks_ece_agreement(hs))
		hs->setup.remote.ece_vendor = 0;
	/* The CM does not negotiate the MTU, so both ends set the one from the offer. */
	hs->setup.mtu = hs->plan.mtu;
	if (!is_direct(hs))
		return io_cm_setup(hs->cm_id, &hs->setup);
	hs->setup.ah_attr.dgid = hs->remote_gid;
	return 0;
}

static void prepare(struct handshake *hs)
{
	if (handshake_knows_setup(hs))
		complete_setup(hs);
	if (is_dialler(hs) && hs->plan.overlapped)
		tell(hs, PEER_OFFER);
	enter(hs, STEP_PREPARE);
	hs->plan.ops->prepare(hs);
}

/*
 * The CM is not asked. The kernel still looks up the route and the neighbour as the QP goes to RTR,
 * and a new flow label lets it take another way through the fabric. On RoCE a GID is its address.
 */
static void borrow_ah_attr(struct handshake *hs)
{
	hs->setup.ah_attr = hs->plan.route.ah_attr;
	hs->setup.ah_attr.flow_label = hs->flow_label;
	hs->gid = hs->plan.rail.address;
	prepare(hs);
}

static bool can_borrow_route(const struct handshake *hs)
{
	const struct route *route = &hs->plan.route;

	if (!hs->plan.has_route || (!is_direct(hs) && !route->has_record))
		return false;
	/* On InfiniBand, the class that is asked for selects the SL, and the route does not show
	 * it. */
	if (hs->plan.rail.infiniband || hs->plan.traffic_class == TRAFFIC_CLASS_AUTO)
		return route->asked_class == hs->plan.traffic_class;
	return route->ah_attr.traffic_class == hs->plan.traffic_class;
}

static void resolve(struct handshake *hs)
{
	int error;

	hs->borrowed_route = can_borrow_route(hs);
	if (hs->borrowed_route && is_direct(hs)) {
		borrow_ah_attr(hs);
		return;
	}
	error = io_cm_resolve(hs->core, hs, &hs->plan.rail, &hs->plan.sock->remote,
			      hs->plan.traffic_class, &hs->cm_id);
	if (error) {
		handshake_fail(hs, FAULT_CODE(REASON_NO_ROUTE, -error));
		return;
	}
	if (hs->borrowed_route)
		io_cm_reuse_path_record(hs->cm_id, &hs->plan.route.record,
					hs->plan.rail.infiniband ? NULL : &hs->flow_label);
	enter(hs, STEP_RESOLVE);
}

struct route handshake_route(const struct handshake *hs)
{
	return (struct route){ .ah_attr = hs->setup.ah_attr,
			       .record = hs->record,
			       .has_record = hs->has_record,
			       .asked_class = hs->plan.traffic_class };
}

static void activate(struct handshake *hs)
{
	int error = complete_setup(hs);

	if (error) {
		handshake_fail(hs, FAULT_CODE(REASON_CM_FAILED, -error));
		return;
	}
	hs->plan.mtu = hs->setup.mtu;
	enter(hs, STEP_ACTIVATE);
	hs->plan.ops->activate(hs);
}

static void probe(struct handshake *hs)
{
	int error = is_direct(hs) ? 0 : io_cm_establish(hs->cm_id);

	if (error) {
		handshake_fail(hs, FAULT_CODE(REASON_CM_FAILED, -error));
		return;
	}
	if (is_dialler(hs) && !answers_first(hs))
		tell(hs, PEER_GO);
	enter(hs, STEP_PROBE);
	hs->plan.ops->probe(hs);
}

/* A probe that came before the peer's RTR would be lost, and be repeated only after a timeout. */
static void exchange_go(struct handshake *hs)
{
	tell(hs, PEER_GO);
	if (hs->peer_active)
		probe(hs);
	else
		enter(hs, STEP_AWAIT_GO);
}

static void commit(struct handshake *hs)
{
	hs->plan.generation++;
	tell(hs, PEER_COMMIT);
	hs->plan.ops->done(hs, FAULT(REASON_NONE));
}

/* A TCP connection proves its remote address. On a channel, only the QPs that use it can. */
static bool may_lead_to(const struct handshake *hs, const struct address *remote)
{
	return !hs->plan.sock->channel || address_equal(remote, &hs->plan.sock->remote);
}

static void learn_remote(struct handshake *hs, const struct peer_message *message)
{
	hs->setup.remote = message->qp;
	hs->setup.rq_psn = message->psn;
	hs->remote_gid = message->gid;
	hs->has_remote = true;
}

void handshake_dial(struct handshake *hs)
{
	resolve(hs);
}

static void send_offer(struct handshake *hs)
{
	tell(hs, PEER_OFFER);
	enter(hs, STEP_AWAIT_ANSWER);
}

void handshake_confirm(struct handshake *hs)
{
	hs->plan.early = false;
	if (hs->step == STEP_AWAIT_ANSWER)
		send_offer(hs);
}

void handshake_answer(struct handshake *hs, const struct peer_message *offer)
{
	hs->plan.method = offer->method;
	hs->plan.traffic_class = offer->traffic_class;
	hs->plan.mtu = offer->mtu;
	hs->plan.overlapped = offer->form != OFFER_IN_TURN;
	if (offer->form != OFFER_WITHOUT_QP)
		learn_remote(hs, offer);
	if (!handshake_allowed(hs->core, &hs->plan.rail, offer->method))
		handshake_fail(hs, FAULT(REASON_HANDSHAKE_REFUSED));
	else if (is_direct(hs) && !may_lead_to(hs, &offer->gid))
		handshake_fail(hs, FAULT(REASON_PROTOCOL));
	else if (offer->mtu > hs->plan.rail.mtu)
		handshake_fail(hs, FAULT(REASON_MTU_REDUCED));
	else if (is_direct(hs))
		resolve(hs);
	else
		prepare(hs);
}

static void on_resolved(struct handshake *hs)
{
	hs->has_record = io_cm_path_record(hs->cm_id, &hs->record);
	if (is_direct(hs)) {
		int error = io_cm_ah_attr(hs->cm_id, &hs->setup.ah_attr, &hs->gid);

		drop_cm_id(hs);
		if (error) {
			handshake_fail(hs, FAULT_CODE(REASON_NO_ROUTE, -error));
			return;
		}
	}
	prepare(hs);
}

void handshake_cm_event(struct handshake *hs, enum cm_event event)
{
	if (event == CM_EVENT_RESOLVED && hs->step == STEP_RESOLVE)
		on_resolved(hs);
	else if (event == CM_EVENT_REPLIED && hs->step == STEP_AWAIT_CM)
		activate(hs);
}

/* Any user on the fabric can send a CM request. Only the dialling daemon knows the token. */
static void await_cm_request(struct handshake *hs)
{
	system_random(&hs->token, sizeof(hs->token));
	if (table_add(&hs->core->cm_table, &hs->entry, hs, &hs->token, sizeof(hs->token))) {
		handshake_fail(hs, FAULT_NO_MEMORY);
		return;
	}
	tell(hs, PEER_ANSWER);
	enter(hs, STEP_AWAIT_CM);
}

struct handshake *handshake_expecting(struct core *core, uint64_t token)
{
	return table_find(&core->cm_table, &token, sizeof(token));
}

void handshake_cm_request(struct handshake *hs, struct cm_id *cm_id, const char *device,
			  const struct address *source)
{
	table_remove(&hs->core->cm_table, &hs->entry);
	hs->cm_id = cm_id;
	if (strcmp(device, hs->plan.rail.device) != 0)
		handshake_fail(hs, FAULT(REASON_WRONG_DEVICE));
	else if (!may_lead_to(hs, source))
		handshake_fail(hs, FAULT(REASON_PROTOCOL));
	else
		activate(hs);
}

/* The acceptor knows both QPs. */
static void answer_offer(struct handshake *hs)
{
	if (!is_direct(hs)) {
		await_cm_request(hs);
		return;
	}
	if (answers_first(hs))
		tell(hs, PEER_ANSWER);
	activate(hs);
}

void handshake_prepared(struct handshake *hs, const struct qp_info *info, bool activating)
{
	if (hs->step != STEP_PREPARE)
		return;
	hs->local = *info;
	hs->has_local = true;
	if (is_dialler(hs))
		send_offer(hs);
	else if (!hs->has_remote)
		enter(hs, STEP_AWAIT_OFFER);
	else if (activating && handshake_knows_setup(hs))
		enter(hs, STEP_ACTIVATE);
	else
		answer_offer(hs);
}

void handshake_activated(struct handshake *hs)
{
	int error = 0;

	if (hs->step != STEP_ACTIVATE)
		return;
	if (answers_first(hs)) {
		exchange_go(hs);
		return;
	}
	if (is_dialler(hs)) {
		probe(hs);
		return;
	}
	if (is_direct(hs))
		tell(hs, PEER_ANSWER);
	else
		error = io_cm_accept(hs->cm_id, &hs->local);
	if (error)
		handshake_fail(hs, FAULT_CODE(REASON_CM_FAILED, -error));
	else
		enter(hs, STEP_AWAIT_GO);
}

void handshake_probed(struct handshake *hs)
{
	if (hs->step != STEP_PROBE)
		return;
	if (!is_dialler(hs)) {
		tell(hs, PEER_PROVEN);
		enter(hs, STEP_AWAIT_COMMIT);
	} else if (hs->peer_proven) {
		commit(hs);
	} else {
		enter(hs, STEP_AWAIT_PROVEN);
	}
}

/*
 * The first offer leaves before the dialler's library has heard of the attempt. If that library
 * then loses its daemon, the number is used again, perhaps for another plan.
 */
static bool agrees_with_first_offer(const struct handshake *hs, const struct peer_message *offer)
{
	return offer->method == hs->plan.method && offer->mtu == hs->plan.mtu &&
	       offer->traffic_class == hs->plan.traffic_class;
}

static void on_second_offer(struct handshake *hs, const struct peer_message *offer)
{
	learn_remote(hs, offer);
	if (!agrees_with_first_offer(hs, offer))
		handshake_fail(hs, FAULT(REASON_INTERRUPTED));
	else if (is_direct(hs) && !may_lead_to(hs, &offer->gid))
		handshake_fail(hs, FAULT(REASON_PROTOCOL));
	else if (hs->step == STEP_AWAIT_OFFER)
		answer_offer(hs);
}

static void on_go(struct handshake *hs)
{
	hs->peer_active = true;
	if (hs->step == STEP_AWAIT_GO)
		probe(hs);
}

static void on_answer(struct handshake *hs, const struct peer_message *answer)
{
	int error;

	learn_remote(hs, answer);
	/* A restart can leave one end a generation ahead of the other. */
	hs->plan.generation = MAX(hs->plan.generation, answer->generation);
	if (is_direct(hs)) {
		if (may_lead_to(hs, &answer->gid))
			activate(hs);
		else
			handshake_fail(hs, FAULT(REASON_PROTOCOL));
		return;
	}
	error = io_cm_connect(hs->cm_id, &hs->local, answer->token);
	if (error)
		handshake_fail(hs, FAULT_CODE(REASON_CM_FAILED, -error));
	else
		enter(hs, STEP_AWAIT_CM);
}

void handshake_receive(struct handshake *hs, struct peer_socket *sock,
		       const struct peer_message *message)
{
	if (!hs || sock != hs->plan.sock || message->attempt != hs->plan.attempt)
		return;
	if (message->type == PEER_OFFER && message->form == OFFER_OVERLAPPED && !hs->has_remote &&
	    !is_dialler(hs)) {
		on_second_offer(hs, message);
	} else if (message->type == PEER_ANSWER && hs->step == STEP_AWAIT_ANSWER) {
		on_answer(hs, message);
	} else if (message->type == PEER_GO) {
		on_go(hs);
	} else if (message->type == PEER_PROVEN &&
		   (hs->step == STEP_AWAIT_GO || hs->step == STEP_PROBE)) {
		hs->peer_proven = true;
	} else if (message->type == PEER_PROVEN && hs->step == STEP_AWAIT_PROVEN) {
		commit(hs);
	} else if (message->type == PEER_COMMIT && hs->step == STEP_AWAIT_COMMIT &&
		   message->generation > hs->plan.generation) {
		hs->plan.generation = message->generation;
		hs->plan.holds_atomics = message->holds_atomics;
		hs->plan.ops->done(hs, FAULT(REASON_NONE));
	}
}
