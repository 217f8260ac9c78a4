/* Implements the programs of program.h. */
#include "tests/sim/program.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Above the most verbs objects that the programs of one test have at once. */
#define OBJECTS_MAX 128
#define ACK_TIMEOUT 14

void (*on_violation)(const char *text);
static struct program *running;

static void violate(const char *text)
{
	if (on_violation)
		on_violation(text);
	fail("%s", text);
}

/* Simulated programs have no threads. */
void exit_if_program_has_ended(void)
{
}

/* The layer asks for the memlock limit. A run must not depend on that of the real process. */
int __wrap_getrlimit64(int resource, struct rlimit64 *limit);
int __wrap_getrlimit64(int resource UNUSED, struct rlimit64 *limit)
{
	limit->rlim_cur = limit->rlim_max = RLIM64_INFINITY;
	return 0;
}

/* The layer never frees the entries of its table, which the check for leaks must not count. */
void programs_prepare(void)
{
	static const char keys[OBJECTS_MAX];

	for (size_t i = 0; i < OBJECTS_MAX; i++)
		REQUIRE(!object_add(&keys[i], &running), "out of memory");
	for (size_t i = 0; i < OBJECTS_MAX; i++)
		object_remove(&keys[i]);
	rc_cq_events = true;
}

static void swap_layer(struct process *next)
{
	struct program *program = owner_of(next, struct program, process);

	if (running == program)
		return;
	if (running)
		running->layer = process;
	process = program->layer;
	running = program;
}

void program_enter(struct program *program)
{
	process_enter(&program->process);
}

struct adopted_qp *layer_qp(const struct program_qp *qp)
{
	return object_find(qp->verbs);
}

bool layer_is_matched(const struct program_qp *qp)
{
	return qp_can_heal(layer_qp(qp));
}

static const struct rdmac_lease *replacement(const struct program_qp *qp)
{
	const struct rdmac_conn *conn = layer_qp(qp)->recorder;

	return conn && conn->state == RDMAC_READY && conn->current && !conn->current->borrowed
		       ? conn->current
		       : NULL;
}

bool layer_is_back_home(const struct program_qp *qp)
{
	return replacement(qp) && generation_is_at_home(replacement(qp));
}

bool layer_is_away(const struct program_qp *qp)
{
	return replacement(qp) && !generation_is_at_home(replacement(qp));
}

static bool is_signalled(const struct program_qp *qp, uint64_t number)
{
	return qp->program->shape.signals_all || qp->signalled[number % DEPTH];
}

bool program_qp_awaits_send(const struct program_qp *qp)
{
	for (uint64_t number = qp->sends.completed; number < qp->sends.posted; number++)
		if (is_signalled(qp, number))
			return true;
	return false;
}

bool program_qp_has_failed(const struct program_qp *qp)
{
	return qp->sends.first_error || qp->receives.first_error;
}

bool program_qp_has_delivered(const struct program_qp *qp)
{
	return !qp->to_send && qp->sends.succeeded == qp->sends.posted &&
	       qp->peer->receives.succeeded == qp->messages_posted;
}

static int register_region(void *domain, void *start, size_t length, int access,
			   struct checker_region *region)
{
	struct ibv_mr *mr = adopt_ibv_reg_mr(domain, start, length, access);

	if (mr)
		*region = (struct checker_region){ mr, (uintptr_t)start, mr->lkey, mr->rkey };
	return !mr;
}

static void deregister_region(void *handle)
{
	REQUIRE(!adopt_ibv_dereg_mr(handle), "a region cannot be deregistered");
}

static int post_sends(void *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct program_qp *qp = conn;
	int error = ibv_post_send(qp->verbs, wr, bad);

	for (; wr && !(error && wr == *bad); wr = wr->next)
		qp->signalled[qp->sends.posted++ % DEPTH] = wr->send_flags & IBV_SEND_SIGNALED;
	return errno = error;
}

static int post_receive(void *conn, struct ibv_recv_wr *wr)
{
	struct program_qp *qp = conn;
	struct ibv_recv_wr *bad;
	int error = ibv_post_recv(qp->verbs, wr, &bad);

	qp->receives.posted += !error;
	return errno = error;
}

static void greet(void *conn, struct checker_greeting *greeting)
{
	const struct program_qp *qp = conn;

	*greeting = qp->peer_greeting;
}

static bool never_refuses(void *conn UNUSED, bool receive UNUSED)
{
	return false;
}

static const char *last_error(void)
{
	return strerrorname_np(errno);
}

static const struct checker_ops verbs_ops = {
	.reg = register_region,
	.dereg = deregister_region,
	.post_send = post_sends,
	.post_recv = post_receive,
	.peer_greeting = greet,
	.may_refuse = never_refuses,
	.last_error = last_error,
	.status_text = ibv_wc_status_str,
};

int program_qp_post(struct program_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad = NULL;
	int error;

	program_enter(qp->program);
	wr.wr_id = qp->sends.posted;
	wr.send_flags |= IBV_SEND_SIGNALED;
	error = post_sends(qp, &wr, &bad);
	REQUIRE(!error || bad == &wr, "a post failed, and did not say which request");
	process_check_fd(&qp->program->process);
	return error;
}

void program_qp_send_message(struct program_qp *qp)
{
	uint64_t *slot = &qp->memory.out[qp->sends.posted % DEPTH];
	struct ibv_sge sges[2] = { { (uintptr_t)slot, sizeof(*slot), qp->mr->lkey } };
	struct ibv_send_wr wr = { .sg_list = sges, .num_sge = 1, .opcode = IBV_WR_SEND };

	*slot = qp->messages_posted++;
	if (qp->peer && qp->peer->program->shape.srq_receives)
		program_srq_message(qp, *slot, &sges[wr.num_sge++]);
	REQUIRE(!program_qp_post(qp, wr), "cannot post a send: %s", last_error());
}

static void await_message(struct program_qp *qp)
{
	uint64_t *slot = &qp->memory.in[qp->receives.posted % DEPTH];
	struct ibv_sge sge = { (uintptr_t)slot, sizeof(*slot), qp->mr->lkey };
	struct ibv_recv_wr wr = { RECEIVE_ID | qp->receives.posted, NULL, &sge, 1 };

	*slot = UINT64_MAX;
	REQUIRE(!post_receive(qp, &wr), "cannot post a receive: %s", last_error());
}

void program_qp_post_receives(struct program_qp *qp)
{
	program_enter(qp->program);
	while (!qp->verbs->srq && qp->receives.posted - qp->receives.completed < DEPTH)
		await_message(qp);
}

static void count(struct queue_counts *counts, const struct ibv_wc *wc)
{
	REQUIRE(wc->status <= IBV_WC_GENERAL_ERR, "status %d is not one of verbs", wc->status);
	REQUIRE(!counts->first_error || wc->status == IBV_WC_WR_FLUSH_ERR,
		"status %d came after status %d", wc->status, counts->first_error);
	if (!counts->first_error) {
		counts->first_error = wc->status;
		counts->vendor_err = wc->vendor_err;
	}
	counts->succeeded += !wc->status;
	counts->completed++;
}

static void take_receive(struct program_qp *qp, struct ibv_wc *wc)
{
	uint64_t number = qp->receives.completed;

	if (qp->verbs->srq) {
		count(&qp->receives, wc);
		if (!program_srq_take(qp->program, wc, number))
			violate("a numbered message was lost, repeated or damaged");
		return;
	}
	REQUIRE(wc->wr_id == (RECEIVE_ID | number), "receive %#llx completed in place of %llu",
		(unsigned long long)wc->wr_id, (unsigned long long)number);
	count(&qp->receives, wc);
	if (qp->checker) {
		wc->status = wc->status ? RDMAC_WC_NOT_RUN : IBV_WC_SUCCESS;
		checker_take(qp->checker, wc);
	} else if (!wc->status) {
		if (qp->memory.in[number % DEPTH] != number)
			violate("a numbered message was lost or repeated");
		if (!qp->receives_no_more && qp->verbs->state != IBV_QPS_RESET)
			await_message(qp);
	}
}

static void take_send(struct program_qp *qp, struct ibv_wc *wc)
{
	bool signals_all = qp->program->shape.signals_all;

	REQUIRE(wc->wr_id >= qp->sends.completed && wc->wr_id < qp->sends.posted,
		"send %#llx completed, which is not outstanding", (unsigned long long)wc->wr_id);
	for (; qp->sends.completed < wc->wr_id; qp->sends.completed++)
		REQUIRE(!is_signalled(qp, qp->sends.completed), "send %llu never completed",
			(unsigned long long)qp->sends.completed);
	count(&qp->sends, wc);
	if (!qp->checker || (signals_all && !wc->status && !qp->signalled[wc->wr_id % DEPTH]))
		return;
	/* Verbs does not say whether a send that failed has run. */
	wc->status = wc->status ? RDMAC_WC_UNKNOWN : IBV_WC_SUCCESS;
	checker_take(qp->checker, wc);
}

static void take(struct program *program, const struct ibv_cq *cq, struct ibv_wc *wc)
{
	bool is_receive = wc->wr_id & RECEIVE_ID;

	if (wc->status)
		trace("pid %u: QP %u: request %#llx: status %d", program->process.pid, wc->qp_num,
		      (unsigned long long)wc->wr_id, wc->status);
	for (struct program_qp *qp = program->qps; qp < program->qps + program->shape.qps; qp++) {
		if (!qp->verbs || qp->verbs->qp_num != wc->qp_num)
			continue;
		REQUIRE(cq == (is_receive ? qp->verbs->recv_cq : qp->verbs->send_cq),
			"request %#llx completed on the wrong CQ", (unsigned long long)wc->wr_id);
		(is_receive ? take_receive : take_send)(qp, wc);
		return;
	}
	/* Soft-RoCE leaves the completions of a QP that is destroyed. */
	REQUIRE(rc_faults.soft_roce && (wc->wr_id & ~RECEIVE_ID) <= UINT32_MAX,
		"a completion came for QP %u, which the program does not have", wc->qp_num);
}

static void poll_all(struct program *program, struct ibv_cq *cq)
{
	struct ibv_wc wc[5];
	int asked, polled;

	do {
		asked = 1 + random_below(ARRAY_SIZE(wc));
		polled = ibv_poll_cq(cq, asked, wc);
		REQUIRE(polled >= 0, "a poll failed");
		for (int i = 0; i < polled; i++)
			take(program, cq, &wc[i]);
	} while (polled == asked);
}

static void take_completions(struct program *program)
{
	struct ibv_cq *cq;
	void *context;

	for (size_t i = 0; !program->channel && i < ARRAY_SIZE(program->cqs); i++)
		if (program->cqs[i])
			poll_all(program, program->cqs[i]);
	while (program->channel && !ibv_get_cq_event(program->channel, &cq, &context)) {
		REQUIRE(context == program, "an event came for a CQ that is not the program's");
		ibv_ack_cq_events(cq, 1);
		REQUIRE(!ibv_req_notify_cq(cq, 0), "a CQ cannot be armed");
		poll_all(program, cq);
	}
}

static void take_async_events(struct program *program)
{
	struct ibv_async_event event;

	while (!adopt_ibv_get_async_event(program->context, &event)) {
		struct program_qp *qp;

		if (event.event_type == IBV_EVENT_SM_CHANGE) /* in place of one that is hidden */
			continue;
		if (event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED) {
			CHECK(event.element.srq == program->srq.verbs);
			program->srq.limit_events++;
			continue;
		}
		qp = event.element.qp->qp_context;
		REQUIRE(qp >= program->qps && qp < program->qps + PROGRAM_QPS,
			"an event came for a QP that is not the program's");
		trace("pid %u: asynchronous event %d", program->process.pid, event.event_type);
		qp->async_events++;
		ibv_ack_async_event(&event);
	}
}

static void post_more(struct program_qp *qp)
{
	if (!qp->may_send || program_qp_has_failed(qp))
		return;
	if (qp->checker && qp->to_send)
		checker_post(qp->checker, random_below(2 * DEPTH));
	while (!qp->checker && qp->to_send && qp->sends.posted - qp->sends.completed < DEPTH) {
		qp->to_send -= qp->to_send != ENDLESS;
		program_qp_send_message(qp);
	}
}

void program_take_turn(struct program *program)
{
	program_enter(program);
	take_async_events(program);
	take_completions(program);
	program_srq_refill(program);
	for (struct program_qp *qp = program->qps; qp < program->qps + program->shape.qps; qp++) {
		post_more(qp);
		if (qp->checker && checker_totals(qp->checker)->violation[0])
			violate(checker_totals(qp->checker)->violation);
	}
	process_check_fd(&program->process);
}

static void on_timer(void *owner)
{
	struct program *program = owner;

	timer_start(&program->turn, 1 + random_below(program->shape.idle_max));
	if (!program->process.stopped)
		program_take_turn(program);
}

struct shape shape_at_random(void)
{
	struct shape shape = { .qps = 1, .access = ACCESS_ALL & ~IBV_ACCESS_REMOTE_ATOMIC };

	shape.layout = random_below(CQ_LAYOUTS);
	shape.sleeps = chance(50);
	shape.signals_all = chance(25);
	shape.idle_max = 10 * MSEC;
	return shape;
}

/* Each CQ has just the room that the program needs. */
static struct ibv_cq *cq_for(struct program *program, unsigned int qp, bool receives)
{
	enum cq_layout layout = program->shape.layout;
	bool both_directions = layout == CQ_PER_QP || layout == CQ_FOR_ALL;
	bool all_qps = layout >= CQ_PER_DIRECTION;
	struct ibv_cq **cq = &program->cqs[2 * (all_qps ? 0 : qp) + (receives && !both_directions)];
	int size = DEPTH * (1 + both_directions) * (all_qps ? (int)program->shape.qps : 1);

	if (!*cq) {
		*cq = adopt_ibv_create_cq(program->context, size, program, program->channel, 0);
		REQUIRE(*cq && !(program->channel && ibv_req_notify_cq(*cq, 0)), "no CQ");
	}
	return *cq;
}

void program_qp_open(struct program_qp *qp)
{
	struct program *program = qp->program;
	struct checker_plan plan = program->shape.plan;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = program->shape.access };

	program_enter(program);
	REQUIRE(!adopt_ibv_modify_qp(qp->verbs, &attr,
				     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					     IBV_QP_ACCESS_FLAGS),
		"a QP cannot move to INIT");
	qp->sends = qp->receives = (struct queue_counts){ 0 };
	qp->messages_posted = 0;
	qp->psn = (world.psn_near_wrap ? -random_below(24) : random_below(UINT32_MAX)) & PSN_MASK;
	if (!plan.largest) {
		program_qp_post_receives(qp);
		return;
	}
	plan.seed = random_below(UINT32_MAX);
	qp->checker = checker_new_on(&verbs_ops, program->pd, &plan);
	REQUIRE(qp->checker, "no checker: %s", last_error());
	checker_attach(qp->checker, qp);
}

void program_qp_create(struct program *program, struct program_qp *qp)
{
	struct ibv_qp_init_attr attr = {
		.qp_context = qp,
		.srq = program->srq.verbs,
		.cap = { DEPTH, DEPTH, CHECKER_SEND_SGE, CHECKER_RECV_SGE, CHECKER_INLINE },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = program->shape.signals_all,
	};

	attr.send_cq = cq_for(program, qp - program->qps, false);
	attr.recv_cq = cq_for(program, qp - program->qps, true);
	qp->program = program;
	if (!qp->mr)
		qp->mr = adopt_ibv_reg_mr(program->pd, &qp->memory, sizeof(qp->memory),
					  IBV_ACCESS_LOCAL_WRITE);
	qp->verbs = adopt_ibv_create_qp(program->pd, &attr);
	REQUIRE(qp->mr && qp->verbs, "no QP: %s", last_error());
	model_qp(qp->verbs)->owner = program->process.pid;
	program_qp_open(qp);
}

void program_start(struct program *program, struct nic *nic, const struct shape *shape)
{
	struct ibv_device **list;

	*program = (struct program){ .shape = *shape, .nic = nic };
	process_begin(&program->process, nic->host);
	program->process.on_enter = swap_layer;
	program_enter(program);
	list_init(&process.contexts);
	list_init(&process.reports);
	list = ibv_get_device_list(NULL);
	program->context = adopt_ibv_open_device(list[nic->index]);
	ibv_free_device_list(list);
	program->process.client = process.client;
	program->pd = ibv_alloc_pd(program->context);
	program->channel = shape->sleeps ? ibv_create_comp_channel(program->context) : NULL;
	if (shape->srq_receives)
		program_srq_open(program);
	for (struct program_qp *qp = program->qps; qp < program->qps + program->shape.qps; qp++)
		program_qp_create(program, qp);
	timer_init(&program->turn, &world.timers, on_timer, program);
	timer_kick(&program->turn);
}

bool program_qp_connect(struct program_qp *qp, struct program_qp *peer)
{
	const struct nic *nic = qp->program->nic;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_512,
		.rq_psn = peer->psn,
		.dest_qp_num = peer->verbs->qp_num,
		.ah_attr = nic_ah_attr(nic, peer->program->nic),
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12,
	};

	qp->peer = peer;
	if (peer->checker)
		qp->peer_greeting = checker_greeting(peer->checker);
	program_enter(qp->program);
	if (adopt_ibv_modify_qp(qp->verbs, &attr,
				IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					IBV_QP_MIN_RNR_TIMER))
		return false;
	return qp->program->shape.stays_in_rtr || program_qp_start_sends(qp);
}

bool program_qp_start_sends(struct program_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = qp->psn,
		.max_rd_atomic = 4,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = 6,
		.rnr_retry = 7,
	};

	program_enter(qp->program);
	qp->may_send = !adopt_ibv_modify_qp(qp->verbs, &attr,
					    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
						    IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
						    IBV_QP_MAX_QP_RD_ATOMIC);
	return qp->may_send;
}

void program_qp_move(struct program_qp *qp, enum ibv_qp_state state)
{
	trace("pid %u: moves QP %u to state %d", qp->program->process.pid, qp->verbs->qp_num,
	      state);
	program_enter(qp->program);
	qp->may_send = false;
	REQUIRE(!adopt_ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = state },
				     IBV_QP_STATE),
		"a QP cannot move to state %d", state);
	process_check_fd(&qp->program->process);
}

enum ibv_qp_state program_qp_state(struct program_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	program_enter(qp->program);
	REQUIRE(!adopt_ibv_query_qp(qp->verbs, &attr, IBV_QP_STATE, &init), "a query failed");
	return attr.qp_state;
}

void program_qp_destroy(struct program_qp *qp)
{
	program_enter(qp->program);
	/* An SRQ loses the receives whose completions go with the QP. */
	if (qp->verbs && qp->verbs->srq && !qp->program->has_ended)
		poll_all(qp->program, qp->verbs->recv_cq);
	REQUIRE(!qp->verbs || !adopt_ibv_destroy_qp(qp->verbs), "a QP cannot be destroyed");
	qp->verbs = NULL;
	qp->may_send = false;
}

static void destroy_objects(struct program *program)
{
	for (struct program_qp *qp = program->qps; qp < program->qps + program->shape.qps; qp++) {
		program_qp_destroy(qp);
		checker_free(qp->checker);
		qp->checker = NULL;
		deregister_region(qp->mr);
	}
	if (program->srq.verbs)
		program_srq_close(program);
	for (size_t i = 0; i < ARRAY_SIZE(program->cqs); i++)
		REQUIRE(!program->cqs[i] || !adopt_ibv_destroy_cq(program->cqs[i]),
			"a CQ cannot be destroyed");
	REQUIRE(!program->channel || !ibv_destroy_comp_channel(program->channel),
		"a channel cannot be destroyed");
	REQUIRE(!adopt_ibv_dealloc_pd(program->pd), "a PD cannot be deallocated");
}

/* rdmac_close() would free these, but a real process never calls it. */
static void check_layer_is_empty(const struct rdmac *client)
{
	REQUIRE(list_empty(&process.contexts) && list_empty(&process.reports) &&
			list_empty(&client->generations) && list_empty(&client->groups) &&
			client->domains.next == client->domains.prev,
		"the layer still holds something of a device that is closed");
	list_each(conn, &client->conns, struct rdmac_conn, node)
		REQUIRE(conn->state == RDMAC_CLOSED && conn->references == 1 && conn->registered,
			"the layer has leaked a connection");
}

void program_end(struct program *program, enum departure departure)
{
	if (program->has_ended)
		return;
	trace("pid %u: ends in way %d", program->process.pid, departure);
	program->has_ended = true;
	timer_stop(&program->turn);
	program_enter(program);
	if (departure == DEPARTURE_KILL)
		process_cut_off(&program->process);
	if (departure != DEPARTURE_TIDY) {
		model_context(program->context)->outlives_close = true;
		adopt_ibv_close_device(program->context);
	}
	destroy_objects(program); /* after the close, this stands for the kernel */
	adopt_ibv_close_device(program->context);
	check_layer_is_empty(process.client);
	process_end(&program->process);
	close(process.adopter.fd);
	running = NULL;
}
