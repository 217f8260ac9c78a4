/*
 * Scripted cases for the adoption layer: matches, reused keys, restarts, each way in which a QP
 * ends, unsupported requests and the memlock limit. The seed chooses the adapter, RoCE or
 * InfiniBand, the layout of the CQs and whether the programs sleep. Most cases run once in each
 * place that a QP can be in.
 */
#include <stdio.h>
#include <string.h>

#include "tests/sim/faults.h"
#include "tests/sim/program.h"

/* Longer than a QP's retries, and than any news takes to reach the other end. */
#define QUIET_TIME (5 * SECOND)
#define GIVE_UP_MS 8000
#define MODEL_VENDOR_TIMEOUT 129
#define LARGE (1 << 20)

enum place {
	ON_OWN_QP,
	AWAY,
	BACK_HOME,
	PLACES,
};

static struct program programs[2];
static struct program_qp *const ours = programs[0].qps, *const theirs = programs[1].qps;
static struct host *our_host, *their_host;
static enum place place;
static uint8_t large[2][LARGE];

static void begin(uint64_t seed)
{
	unsigned int profile = seed % (ADAPTER_COUNT + 2);

	world_begin(seed);
	rc_use_adapter(profile < ADAPTER_COUNT ? &adapters[profile] : NULL);
	devices_run_selftest(PSN_EXACT);
	rc_faults.soft_roce = profile == ADAPTER_COUNT;
	if (seed % 5 >= 3)
		world_use_infiniband(seed % 3);
	world.programs_use_grh = seed % 5 == 4;
	rc_reuses_keys = 0;
	memset(rc_memlock, 0, sizeof(rc_memlock));
	world.after_step = check_daemons;
	our_host = &world.hosts[seed % 2]; /* the lower address dials */
	their_host = &world.hosts[1 - seed % 2];
	for (int i = 0; i < 2; i++) {
		struct shape shape = shape_at_random();

		daemon_start(&world.hosts[i]);
		program_start(&programs[i], (i ? their_host : our_host)->nics, &shape);
	}
}

/* A QP takes the limit when it moves to INIT. */
static void give_up_soon(void)
{
	for (int i = 0; i < 2; i++) {
		program_qp_move(programs[i].qps, IBV_QPS_RESET);
		process.give_up_ms = GIVE_UP_MS;
		program_qp_open(programs[i].qps);
	}
}

static void end(void)
{
	program_end(&programs[0], random_below(DEPARTURES));
	program_end(&programs[1], random_below(DEPARTURES));
	world_end();
}

static void connect_both(void)
{
	CHECK(program_qp_connect(ours, theirs) && program_qp_connect(theirs, ours));
}

static void await_match(void)
{
	AWAIT(layer_is_matched(ours) && layer_is_matched(theirs));
}

static void exchange(unsigned int messages)
{
	ours->to_send += messages;
	theirs->to_send += theirs->may_send ? messages : 0;
	AWAIT(program_qp_has_delivered(ours) && program_qp_has_delivered(theirs));
	CHECK(!program_qp_has_failed(ours) && !program_qp_has_failed(theirs));
}

static void set_cable(unsigned int rail, bool works)
{
	trace("rail %u %s", rail, works ? "works" : "is cut");
	our_host->nics[rail].silent = their_host->nics[rail].silent = !works;
}

static void move_away(void)
{
	set_cable(0, false);
	exchange(DEPTH + 3);
	AWAIT(layer_is_away(ours) && layer_is_away(theirs));
}

static void move_home(void)
{
	set_cable(0, true);
	AWAIT(layer_is_back_home(ours) && layer_is_back_home(theirs));
}

static void go_to_place(void)
{
	connect_both();
	await_match();
	exchange(3);
	if (place >= AWAY)
		move_away();
	if (place == BACK_HOME)
		move_home();
	exchange(3);
	CHECK(program_qp_state(ours) == IBV_QPS_RTS && !ours->async_events);
}

static bool is_flushed(const struct program_qp *qp)
{
	return qp->sends.completed == qp->sends.posted &&
	       qp->receives.completed == qp->receives.posted;
}

static void await_failure(struct program_qp *qp, enum ibv_wc_status send_status)
{
	AWAIT(program_qp_has_failed(qp) && is_flushed(qp));
	REQUIRE(qp->sends.first_error == send_status, "the first send failed with %d, not %d",
		qp->sends.first_error, send_status);
	CHECK(qp->receives.first_error == IBV_WC_WR_FLUSH_ERR);
	CHECK(program_qp_state(qp) == IBV_QPS_ERR);
}

/* They wait for receives that the peer does not post. */
static void leave_sends_outstanding(void)
{
	theirs->receives_no_more = true;
	ours->to_send = DEPTH + 4;
	AWAIT(!ours->to_send && ours->sends.completed + 4 == ours->sends.posted);
}

static struct ibv_mr *register_memory(struct program_qp *qp, void *start, size_t length)
{
	struct ibv_mr *mr;

	program_enter(qp->program);
	mr = adopt_ibv_reg_mr(qp->program->pd, start, length, ACCESS_ALL);
	CHECK(mr);
	return mr;
}

static void deregister(struct program_qp *qp, struct ibv_mr *mr)
{
	program_enter(qp->program);
	CHECK(!adopt_ibv_dereg_mr(mr));
}

static int post_write(const struct ibv_mr *from, const struct ibv_mr *to, unsigned int flags)
{
	struct ibv_sge sge = { (uintptr_t)from->addr, sizeof(uint64_t), from->lkey };

	return program_qp_post(
		ours, (struct ibv_send_wr){ .sg_list = &sge,
					    .num_sge = 1,
					    .opcode = IBV_WR_RDMA_WRITE,
					    .send_flags = flags,
					    .wr.rdma = { (uintptr_t)to->addr, to->rkey } });
}

/* The second one may use what the fast path has kept of the first. */
static void write_twice(const struct ibv_mr *from, const struct ibv_mr *to)
{
	for (int i = 0; i < 2; i++) {
		*(uint64_t *)from->addr = world.now;
		CHECK(!post_write(from, to, 0));
		AWAIT(ours->sends.completed == ours->sends.posted);
		CHECK(!ours->sends.first_error && !memcmp(from->addr, to->addr, sizeof(uint64_t)));
	}
}

/* Nothing follows that could wake a sleeper who has missed an event. */
static void each_completion_is_noticed_by_itself(void)
{
	go_to_place();
	for (int i = 0; i < 2 * DEPTH; i++) {
		program_qp_send_message(ours);
		exchange(0);
	}
}

static void reuse_a_key(struct program_qp *owner)
{
	uint64_t words[3] = { 0 };
	struct ibv_mr *mrs[2];
	struct ibv_mr **replaced = &mrs[owner == theirs];
	uint32_t key;

	rc_reuses_keys = 1;
	go_to_place();
	mrs[0] = register_memory(ours, &words[0], sizeof(*words));
	mrs[1] = register_memory(theirs, &words[1], sizeof(*words));
	write_twice(mrs[0], mrs[1]);
	key = (*replaced)->rkey;
	deregister(owner, *replaced);
	*replaced = register_memory(owner, &words[2], sizeof(*words));
	CHECK((*replaced)->rkey == key && (*replaced)->lkey == key);
	/* A reused rkey ends the generation, which without rq_psn leaves a WRITE in doubt. */
	if (rc_adapter.initial_rq_psn)
		world_run(QUIET_TIME);
	write_twice(mrs[0], mrs[1]);
	exchange(3);
	deregister(ours, mrs[0]);
	deregister(theirs, mrs[1]);
}

static void a_reused_rkey_names_the_new_region(void)
{
	reuse_a_key(theirs);
}

static void a_reused_lkey_names_the_new_region(void)
{
	reuse_a_key(ours);
}

static void a_reused_lkey_serves_receives(void)
{
	uint32_t key = theirs->mr->lkey;

	rc_reuses_keys = 1;
	go_to_place();
	theirs->receives_no_more = true;
	ours->to_send = DEPTH;
	AWAIT(program_qp_has_delivered(ours));
	deregister(theirs, theirs->mr);
	theirs->mr = register_memory(theirs, &theirs->memory, sizeof(theirs->memory));
	CHECK(theirs->mr->lkey == key);
	theirs->receives_no_more = false;
	program_qp_post_receives(theirs);
	exchange(DEPTH);
}

static void a_write_to_a_region_that_is_gone_is_refused(void)
{
	uint64_t words[2] = { 0 };
	struct ibv_mr *source, *target, gone;

	go_to_place();
	source = register_memory(ours, &words[0], sizeof(*words));
	target = register_memory(theirs, &words[1], sizeof(*words));
	write_twice(source, target);
	gone = *target;
	deregister(theirs, target);
	words[0]++;
	CHECK(!post_write(source, &gone, 0));
	await_failure(ours, IBV_WC_REM_ACCESS_ERR);
	await_failure(theirs, IBV_WC_SUCCESS);
	CHECK(words[0] != words[1]);
	deregister(ours, source);
}

static void a_new_qp_grants_no_more_than_the_program_does(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };
	uint64_t words[2] = { 1, 0 };
	struct ibv_mr *source, *target;

	go_to_place();
	source = register_memory(ours, &words[0], sizeof(*words));
	target = register_memory(theirs, &words[1], sizeof(*words));
	CHECK(!adopt_ibv_modify_qp(theirs->verbs, &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS));
	exchange(3);
	if (place != AWAY)
		move_away();
	CHECK(!post_write(source, target, 0));
	await_failure(ours, IBV_WC_REM_ACCESS_ERR);
	CHECK(!words[1]);
	deregister(ours, source);
	deregister(theirs, target);
}

static void a_daemon_that_comes_late_still_matches(void)
{
	struct host *late = &world.hosts[random_below(2)];

	daemon_kill(late);
	connect_both();
	exchange(3 * DEPTH);
	world_run(QUIET_TIME);
	CHECK(!layer_is_matched(ours) && !layer_is_matched(theirs));
	daemon_start(late);
	await_match();
	move_away();
}

static void an_end_that_comes_late_still_matches(void)
{
	CHECK(program_qp_connect(ours, theirs));
	world_run(4 * QUIET_TIME);
	CHECK(!layer_is_matched(ours));
	CHECK(program_qp_connect(theirs, ours));
	await_match();
	move_away();
}

static void an_error_before_the_match_is_passed_on_unchanged(void)
{
	daemon_kill(their_host);
	connect_both();
	exchange(3);
	set_cable(0, false);
	ours->to_send = 4;
	await_failure(ours, IBV_WC_RETRY_EXC_ERR);
	CHECK(ours->sends.vendor_err == MODEL_VENDOR_TIMEOUT && ours->sends.completed == 7);
	CHECK(ours->async_events == rc_adapter.timeout_raises);

	/* The match that follows must not keep the other end waiting for a recovery. */
	daemon_start(their_host);
	world_run(QUIET_TIME);
	CHECK(!layer_is_matched(ours) && !program_qp_has_failed(theirs));
	theirs->to_send = 1;
	await_failure(theirs, IBV_WC_RETRY_EXC_ERR);
}

static void a_post_that_the_device_refuses_before_the_match_fails_the_qp(void)
{
	daemon_kill(their_host);
	connect_both();
	exchange(3);
	ours->program->shape.idle_max = 20; /* it polls the flushes before the layer has done */
	world_run(20 * MSEC);
	model_qp(ours->verbs)->sends.depth = 1;
	ours->to_send = 2;
	AWAIT(program_qp_has_failed(ours) && is_flushed(ours));
}

static void restarts_harm_nothing(void)
{
	go_to_place();
	for (unsigned int which = 1; which <= 3; which++) {
		for (int i = 0; i < 2; i++)
			if (which >> i & 1)
				daemon_kill(&world.hosts[i]);
		exchange(DEPTH);
		daemon_start(our_host);
		daemon_start(their_host);
		world_run(QUIET_TIME);
		CHECK(qp_is_borrowed(layer_qp(ours)) == (place == ON_OWN_QP));
	}
	(place == AWAY ? move_home : move_away)();
	exchange(3);
}

static void an_outage_within_the_limit_is_ridden_out(void)
{
	give_up_soon();
	go_to_place();
	set_cable(0, false);
	set_cable(1, false);
	ours->to_send = theirs->to_send = 4;
	world_run(GIVE_UP_MS * MSEC / 2);
	CHECK(layer_qp(ours)->recorder->state == RDMAC_RECOVERING);
	CHECK(program_qp_state(ours) == IBV_QPS_RTS);
	set_cable(0, true);
	exchange(3);
	CHECK(!ours->async_events && !theirs->async_events);
}

static void a_longer_outage_ends_the_qp(void)
{
	give_up_soon();
	go_to_place();
	set_cable(0, false);
	set_cable(1, false);
	ours->to_send = 4;
	await_failure(ours, IBV_WC_RETRY_EXC_ERR);
	CHECK(layer_qp(ours)->recorder->ending.reason == REASON_GAVE_UP);
	CHECK(!program_qp_post(ours, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }));
	AWAIT(is_flushed(ours));

	/* As on bare verbs, an end that sends nothing need not notice. */
	program_qp_send_message(theirs);
	AWAIT(program_qp_has_failed(theirs) && is_flushed(theirs));
}

/* Its QP never fails, so only outage.c can end it. */
static void an_idle_qp_is_ended_at_the_limit(void)
{
	const struct rdmac_conn *conn;

	give_up_soon();
	go_to_place();
	world_run(SECOND); /* only a path that the daemons have proven can fall silent */
	conn = layer_qp(ours)->recorder;
	set_cable(0, false);
	set_cable(1, false);
	AWAIT(conn->stalled || conn->state != RDMAC_READY);
	world_run(GIVE_UP_MS * MSEC - SECOND);
	CHECK(conn->state != RDMAC_CLOSED);
	world_run(2 * SECOND);
	CHECK(conn->ending.reason == REASON_GAVE_UP);
}

/* A send needs the peer's daemon to learn an rkey of another device. */
static void a_send_does_not_wait_for_a_daemon_for_ever(void)
{
	uint64_t words[2] = { 1, 0 };
	struct ibv_mr *source, *target;

	give_up_soon();
	go_to_place();
	source = register_memory(ours, &words[0], sizeof(*words));
	target = register_memory(theirs, &words[1], sizeof(*words));
	daemon_kill(&world.hosts[random_below(2)]);
	if (place == AWAY) {
		CHECK(!post_write(source, target, 0));
		world_run(GIVE_UP_MS * MSEC / 2);
		CHECK(!program_qp_has_failed(ours));
		await_failure(ours, IBV_WC_RETRY_EXC_ERR);
	} else {
		write_twice(source, target);
	}
	deregister(ours, source);
	deregister(theirs, target);
}

static void a_server_may_reach_rts_late(void)
{
	theirs->program->shape.stays_in_rtr = true;
	go_to_place();
	CHECK(program_qp_state(theirs) == IBV_QPS_RTR && program_qp_start_sends(theirs));
	exchange(DEPTH);
	(place == AWAY ? move_home : move_away)();
	exchange(3);
}

static void peer_leaves(bool exits)
{
	if (exits)
		program_end(theirs->program, random_below(DEPARTURES));
	else
		program_qp_destroy(theirs);
}

/* As on bare verbs, only a send shows that the peer has gone. */
static void lose_peer_while_idle(bool exits)
{
	go_to_place();
	peer_leaves(exits);
	world_run(QUIET_TIME);
	CHECK(!program_qp_has_failed(ours) && program_qp_state(ours) == IBV_QPS_RTS);
	ours->to_send = 3;
	await_failure(ours, IBV_WC_RETRY_EXC_ERR);
}

static void lose_peer_while_sending(bool exits)
{
	go_to_place();
	leave_sends_outstanding();
	peer_leaves(exits);
	await_failure(ours, IBV_WC_RETRY_EXC_ERR);
	CHECK(ours->sends.succeeded + 4 == ours->sends.posted);
}

static void a_peer_that_exits_is_noticed_by_the_next_send(void)
{
	lose_peer_while_idle(true);
}

static void a_peer_that_destroys_its_qp_is_noticed_by_the_next_send(void)
{
	lose_peer_while_idle(false);
}

static void a_peer_that_exits_fails_outstanding_sends(void)
{
	lose_peer_while_sending(true);
}

static void a_peer_that_destroys_its_qp_fails_outstanding_sends(void)
{
	lose_peer_while_sending(false);
}

static bool we_know_of_the_close(void)
{
	return layer_qp(ours)->recorder->state == RDMAC_CLOSED;
}

/* The QP is still draining. take() fails the test if a completion comes, except on Soft-RoCE. */
static void a_destroyed_qp_leaves_no_completions(void)
{
	go_to_place();
	timer_stop(&programs[0].turn);
	rc_faults.acks_left = 0; /* only the peer's count at its close shows that this one ran */
	program_qp_send_message(ours);
	world_run(10 * MSEC);
	program_take_turn(&programs[1]);
	model_qp(layer_qp(ours)->recorder->current->qp)->sends.stuck = true;
	program_end(&programs[1], DEPARTURE_TIDY);
	CHECK(world_run_until(we_know_of_the_close, QUIET_TIME));
	program_qp_destroy(ours);
	program_take_turn(&programs[0]);
}

static void a_move_to_err_flushes_everything(void)
{
	go_to_place();
	leave_sends_outstanding();
	if (rc_adapter.loses_flushes && place != ON_OWN_QP) /* as the first fault can leave it */
		model_qp(ours->verbs)->sends.stuck = model_qp(ours->verbs)->receives.stuck = true;
	program_qp_move(ours, IBV_QPS_ERR);
	/* Programs post one more request to learn when the queue is empty. */
	CHECK(!program_qp_post(ours, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }));
	await_failure(ours, IBV_WC_WR_FLUSH_ERR);
	CHECK(!program_qp_post(ours, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }));
	if (place != ON_OWN_QP) /* the model's own QP would wait for another move to ERR */
		program_qp_post_receives(ours);
	AWAIT(is_flushed(ours));
	theirs->to_send = 1;
	AWAIT(theirs->sends.first_error == IBV_WC_RETRY_EXC_ERR);
}

static void a_move_to_err_flushes_receives_after_the_peer_has_gone(void)
{
	go_to_place();
	peer_leaves(chance(50));
	world_run(QUIET_TIME);
	program_qp_move(ours, IBV_QPS_ERR);
	await_failure(ours, IBV_WC_SUCCESS);
}

/* The layer has taken the flushes from the CQ, and waits for the error that may follow them. */
static void fail_unseen(void)
{
	const struct rdmac_lease *generation;

	go_to_place();
	leave_sends_outstanding();
	generation = layer_qp(ours)->recorder->current;
	rc_enter_error(model_qp(generation->qp));
	world_run(MSEC);
	program_take_turn(ours->program);
	CHECK(generation->failing && generation->stage == STAGE_READY);
	CHECK(!program_qp_has_failed(ours));
}

static void a_move_to_err_just_after_a_fault_flushes_everything(void)
{
	fail_unseen();
	program_qp_move(ours, IBV_QPS_ERR);
	await_failure(ours, IBV_WC_WR_FLUSH_ERR);
}

static void a_peer_that_leaves_just_after_a_fault_fails_outstanding_sends(void)
{
	fail_unseen();
	peer_leaves(chance(50));
	await_failure(ours, IBV_WC_RETRY_EXC_ERR);
}

static void an_unsupported_request_just_after_a_fault_loses_nothing(void)
{
	fail_unseen();
	CHECK(program_qp_post(ours, (struct ibv_send_wr){ .opcode = IBV_WR_SEND,
							  .send_flags = IBV_SEND_IP_CSUM }) ==
	      EINVAL);
	theirs->receives_no_more = false;
	program_qp_post_receives(theirs);
	exchange(3);
}

static void reset_and_connect_again(void)
{
	ours->to_send = theirs->to_send = 0;
	theirs->receives_no_more = false;
	program_qp_move(ours, IBV_QPS_RESET);
	program_qp_move(theirs, IBV_QPS_RESET);
	CHECK(program_qp_state(ours) == IBV_QPS_RESET);
	set_cable(0, true);
	world_run(20 * MSEC); /* on Soft-RoCE the programs still get the old completions */
	program_qp_open(ours);
	program_qp_open(theirs);
	connect_both();
	exchange(DEPTH + 3);
	await_match();
	move_away();
}

static void a_qp_that_is_reset_is_healed_again(void)
{
	go_to_place();
	leave_sends_outstanding();
	if (chance(50))
		program_qp_move(ours, IBV_QPS_ERR);
	reset_and_connect_again();
}

/* The model ignores this flag, and the layer does not know it. */
static void an_unsupported_request_is_passed_on_or_refused(void)
{
	uint64_t words[2] = { 1, 0 };
	struct ibv_mr *source, *target;

	go_to_place();
	source = register_memory(ours, &words[0], sizeof(*words));
	target = register_memory(theirs, &words[1], sizeof(*words));
	CHECK(!program_qp_post(ours, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ }));
	CHECK(post_write(source, target, IBV_SEND_IP_CSUM) == (place == ON_OWN_QP ? 0 : EINVAL));
	exchange(3 * DEPTH);
	CHECK(words[1] == (place == ON_OWN_QP));
	deregister(ours, source);
	deregister(theirs, target);
	if (place != ON_OWN_QP) {
		(place == AWAY ? move_home : move_away)();
		return;
	}
	CHECK(layer_qp(ours)->obstacle.code == UNSUPPORTED_REQUEST);
	set_cable(0, false);
	ours->to_send = theirs->to_send = 2;
	await_failure(ours, IBV_WC_RETRY_EXC_ERR);
	await_failure(theirs, IBV_WC_RETRY_EXC_ERR);
}

/* The second region fits only if the first has no copy. */
static void copies_give_way_to_the_program(void)
{
	struct ibv_mr *first, *second;

	go_to_place();
	first = register_memory(ours, large[0], LARGE);
	CHECK(rc_memlock[our_host->index].used > 2 * (size_t)LARGE);
	rc_memlock[our_host->index].limit = rc_memlock[our_host->index].used;
	second = register_memory(ours, large[1], LARGE);
	CHECK(rc_memlock[our_host->index].refusals);

	/* With no copies it heals on its own device. */
	set_cable(0, false);
	ours->to_send = 4;
	world_run(2 * SECOND);
	CHECK(!layer_is_away(ours) && !program_qp_has_delivered(ours));
	set_cable(0, true);
	exchange(3);
	CHECK(layer_is_back_home(ours));
	deregister(ours, first);
	deregister(ours, second);
}

static void a_region_with_no_room_for_its_copy_is_registered(void)
{
	struct ibv_mr *source, *target;

	go_to_place();
	target = register_memory(theirs, large[1], LARGE);
	rc_memlock[our_host->index].limit = rc_memlock[our_host->index].used + LARGE;
	source = register_memory(ours, large[0], LARGE);
	CHECK(rc_memlock[our_host->index].refusals);
	set_cable(0, true);
	write_twice(source, target);
	CHECK(!layer_is_away(ours));
	deregister(ours, source);
	deregister(theirs, target);
}

static int take_rings(struct mlx5dv_obj *objects UNUSED, uint64_t kinds UNUSED)
{
	return 0;
}

static void give_to_mlx5dv(struct mlx5dv_obj objects, uint64_t kind)
{
	static const struct preload with_mlx5 = { .real.mlx5dv_init_obj = take_rings };

	preload = &with_mlx5;
	program_enter(ours->program);
	CHECK(!adopt_mlx5dv_init_obj(&objects, kind));
	AWAIT(!layer_is_matched(ours) && !layer_is_matched(theirs));
	CHECK(layer_qp(ours)->obstacle.code == UNSUPPORTED_DIRECT_ACCESS &&
	      !layer_qp(ours)->posts_to);
	exchange(DEPTH + 3);
}

static void a_qp_that_mlx5dv_takes_goes_on_without_the_layer(void)
{
	connect_both();
	await_match();
	give_to_mlx5dv((struct mlx5dv_obj){ .qp.in = ours->verbs }, MLX5DV_OBJ_QP);
}

static void so_does_a_qp_whose_cq_it_takes(void)
{
	connect_both();
	await_match();
	give_to_mlx5dv((struct mlx5dv_obj){ .cq.in = ours->verbs->recv_cq }, MLX5DV_OBJ_CQ);
}

/* Two Soft-RoCE devices of a host share one lock for atomics. Two adapters do not. */
static void on_adapters_an_atomic_waits_for_the_peers_own_device(void)
{
	static uint64_t words[2];
	struct ibv_mr *result = register_memory(ours, &words[0], sizeof(*words));
	struct ibv_mr *counter = register_memory(theirs, &words[1], sizeof(*words));
	struct ibv_sge sge = { (uintptr_t)&words[0], sizeof(*words), result->lkey };

	words[1] = 40;
	for (int i = 0; i < 2; i++) {
		program_qp_move(programs[i].qps, IBV_QPS_RESET);
		programs[i].shape.access = ACCESS_ALL;
		program_qp_open(programs[i].qps);
	}
	connect_both();
	await_match();
	move_away();
	CHECK(!program_qp_post(ours, (struct ibv_send_wr){ .sg_list = &sge,
							   .num_sge = 1,
							   .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
							   .wr.atomic = { (uintptr_t)&words[1], 2,
									  0, counter->rkey } }));
	world_run(QUIET_TIME);
	CHECK(words[1] == (rc_faults.soft_roce ? 42 : 40));
	move_home();
	AWAIT(ours->sends.succeeded == ours->sends.posted);
	CHECK(words[0] == 40 && words[1] == 42);
	deregister(ours, result);
	deregister(theirs, counter);
}

static void (*const in_each_place[])(void) = {
	each_completion_is_noticed_by_itself,
	a_reused_rkey_names_the_new_region,
	a_reused_lkey_names_the_new_region,
	a_reused_lkey_serves_receives,
	a_write_to_a_region_that_is_gone_is_refused,
	a_new_qp_grants_no_more_than_the_program_does,
	restarts_harm_nothing,
	an_outage_within_the_limit_is_ridden_out,
	a_longer_outage_ends_the_qp,
	an_idle_qp_is_ended_at_the_limit,
	a_peer_that_exits_is_noticed_by_the_next_send,
	a_peer_that_destroys_its_qp_is_noticed_by_the_next_send,
	a_peer_that_exits_fails_outstanding_sends,
	a_peer_that_destroys_its_qp_fails_outstanding_sends,
	a_destroyed_qp_leaves_no_completions,
	a_move_to_err_flushes_everything,
	a_move_to_err_flushes_receives_after_the_peer_has_gone,
	a_move_to_err_just_after_a_fault_flushes_everything,
	a_peer_that_leaves_just_after_a_fault_fails_outstanding_sends,
	an_unsupported_request_just_after_a_fault_loses_nothing,
	a_send_does_not_wait_for_a_daemon_for_ever,
	a_server_may_reach_rts_late,
	a_qp_that_is_reset_is_healed_again,
	an_unsupported_request_is_passed_on_or_refused,
	copies_give_way_to_the_program,
	a_region_with_no_room_for_its_copy_is_registered,
};

static void (*const once[])(void) = {
	a_daemon_that_comes_late_still_matches,
	an_end_that_comes_late_still_matches,
	a_qp_that_mlx5dv_takes_goes_on_without_the_layer,
	so_does_a_qp_whose_cq_it_takes,
	on_adapters_an_atomic_waits_for_the_peers_own_device,
	an_error_before_the_match_is_passed_on_unchanged,
	a_post_that_the_device_refuses_before_the_match_fails_the_qp,
};

/* What may interrupt a move. The first three are those of enum departure. */
enum interruption {
	INTERRUPT_BY_ERR = DEPARTURES,
	INTERRUPT_BY_RESET,
	INTERRUPT_BY_OUR_RESTART,
	INTERRUPT_BY_THEIR_RESTART,
	INTERRUPT_BY_MESSAGE,
	INTERRUPTIONS,
};

static struct {
	enum interruption kind;
	unsigned int steps_left;
	uint64_t stages;
} interruption;

static unsigned int stage_of(const struct rdmac_lease *generation)
{
	return generation ? generation->stage + 1 : 0;
}

/* A step of a move is whatever changes this. */
static uint64_t stages(void)
{
	uint64_t all = 0;

	for (int i = 0; i < 2; i++) {
		const struct rdmac_conn *conn = layer_qp(programs[i].qps)->recorder;

		all = all << 16 | conn->managed->replay_queue.paused << 8 |
		      stage_of(conn->current) << 4 | stage_of(conn->candidate);
	}
	return all;
}

static void interrupt_when_due(void)
{
	uint64_t now = stages();

	if (now == interruption.stages)
		return;
	interruption.stages = now;
	if (--interruption.steps_left)
		return;
	world.after_step = check_daemons;
	if (interruption.kind < INTERRUPT_BY_ERR) {
		program_end(ours->program, (enum departure)interruption.kind);
	} else if (interruption.kind == INTERRUPT_BY_MESSAGE) {
		program_qp_send_message(ours);
	} else if (interruption.kind >= INTERRUPT_BY_OUR_RESTART) {
		struct host *host = &world.hosts[interruption.kind - INTERRUPT_BY_OUR_RESTART];

		daemon_kill(host);
		daemon_start(host);
	} else {
		program_qp_move(ours, interruption.kind == INTERRUPT_BY_ERR ? IBV_QPS_ERR
									    : IBV_QPS_RESET);
	}
}

static bool has_moved(void)
{
	bool (*is_there)(const struct program_qp *) =
		place == AWAY ? layer_is_back_home : layer_is_away;

	return is_there(ours) && is_there(theirs);
}

static void check_after_interruption(void)
{
	if (interruption.kind == INTERRUPT_BY_RESET) {
		reset_and_connect_again();
	} else if (interruption.kind >= INTERRUPT_BY_OUR_RESTART) {
		exchange(0); /* nothing more is sent that could wake a sleeper */
		AWAIT(has_moved());
		exchange(3);
	} else {
		theirs->to_send = ENDLESS;
		AWAIT(program_qp_has_failed(theirs) &&
		      theirs->sends.completed == theirs->sends.posted);
		if (interruption.kind == INTERRUPT_BY_ERR)
			AWAIT(ours->sends.completed == ours->sends.posted &&
			      ours->receives.first_error);
	}
}

/* Returns false if the move has fewer steps. */
static bool interrupt_a_move(uint64_t seed, enum interruption kind, unsigned int step)
{
	begin(seed);
	trace("interruption %d at step %u from place %d", kind, step, place);
	go_to_place();
	world_run(SECOND);
	interruption.kind = kind;
	interruption.steps_left = step;
	interruption.stages = stages();
	world.after_step = interrupt_when_due;
	set_cable(0, place == AWAY);
	ours->to_send = theirs->to_send = 4;
	AWAIT(!interruption.steps_left || has_moved());
	if (!interruption.steps_left)
		check_after_interruption();
	end();
	return !interruption.steps_left;
}

static void run_case(uint64_t seed, void (*run_it)(void), size_t number)
{
	begin(seed);
	trace("case %zu in place %d, with the habits of %s", number, place, rc_adapter.name);
	run_it();
	end();
}

static void run(uint64_t seed)
{
	for (size_t i = 0; i < ARRAY_SIZE(once); i++)
		run_case(seed, once[i], ARRAY_SIZE(in_each_place) + i);
	for (place = 0; place < PLACES; place++)
		for (size_t i = 0; i < ARRAY_SIZE(in_each_place); i++)
			run_case(seed, in_each_place[i], i);
	place = seed % PLACES;
	for (enum interruption kind = 0; kind < INTERRUPTIONS; kind++) {
		unsigned int step = 1;

		while (interrupt_a_move(seed, kind, step))
			step++;
		CHECK(step > 8);
	}
}

int main(int argc, char **argv)
{
	programs_prepare();
	run_seeds(argc, argv, run);
	puts("ok - adopted QPs match, move and end as verbs programs expect");
	return 0;
}
