/*
 * Runs two programs on plain verbs under the adoption layer, through sim-managed's random faults.
 * A QP may fail only for a reason that the layer admits to. After the faults end, every other QP
 * must carry data and move back, and every request of one that failed must have completed.
 *
 * With BLIND, the library posts every unfinished request again, and that must be noticed.
 */
#include <stdio.h>

#include "tests/sim/faults.h"
#include "tests/sim/program.h"

#ifndef BLIND
#define BLIND 0
#endif

#define RECOVERY_LIMIT (20 * SECOND)

enum covered_event {
	COVERED_MOVED,
	COVERED_MOVED_BACK,
	COVERED_DRAINED,
	COVERED_SLEEPER_MOVED,
	COVERED_MOVED_WITHOUT_PROBE,
	COVERED_MOVED_IN_RTR,
	COVERED_KEY_REUSED_WHILE_AWAY,
	COVERED_MATCHED_LATE,
	COVERED_FAILED_UNMATCHED,
	COVERED_RESTARTED_WHILE_AWAY,
	COVERED_CANNOT_KNOW,
	COVERED_ENDED_WHILE_RECOVERING,
	COVERED_MOVED_WITH_SRQ,
	COVERED_COUNT,
};

/* The two ends of one connection. */
struct qp_pair {
	struct program_qp *ends[2];
	bool was_matched;    /* at both ends, before either had an error */
	bool was_ended;	     /* by a program */
	bool lacked_address; /* at either end, at some time before the match */
	uint64_t marks[2];
};

static unsigned long covered[COVERED_COUNT];
static struct program programs[2];
static struct qp_pair pairs[PROGRAM_QPS], *pairs_end;
static bool may_doubt, began_late, may_give_up;

static struct program_qp *next_end(const struct qp_pair *pair, const struct program_qp *qp)
{
	return qp == pair->ends[0] ? pair->ends[1] : NULL;
}

static bool is_open(const struct qp_pair *pair)
{
	return !pair->was_ended && !program_qp_has_failed(pair->ends[0]) &&
	       !program_qp_has_failed(pair->ends[1]);
}

static bool is_healable(const struct qp_pair *pair)
{
	return is_open(pair) && layer_is_matched(pair->ends[0]) && layer_is_matched(pair->ends[1]);
}

/*
 * A daemon cannot tell which device had an address that it does not see, so it gives the QP the
 * weaker guarantee. It sees the address return only at its next scan.
 */
static bool is_matched_without_address(const struct qp_pair *pair, const struct program_qp *qp)
{
	return qp->verbs && pair->lacked_address && layer_is_matched(qp) &&
	       !layer_qp(qp)->recorder->managed->both_exact;
}

static void watch_matches(void)
{
	check_daemons();
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++) {
		if (!pair->was_matched && is_open(pair)) {
			pair->lacked_address |=
				!programs[0].nic->has_address || !programs[1].nic->has_address;
			may_doubt |= is_matched_without_address(pair, pair->ends[0]) ||
				     is_matched_without_address(pair, pair->ends[1]);
		}
		pair->was_matched = pair->was_matched || is_healable(pair);
	}
}

static void end_something(struct program *program)
{
	struct qp_pair *pair = &pairs[random_below(program->shape.qps)];
	struct program_qp *qp = pair->ends[program - programs];
	const struct rdmac_conn *conn = qp->verbs ? layer_qp(qp)->recorder : NULL;

	covered[COVERED_ENDED_WHILE_RECOVERING] += conn && conn->state == RDMAC_RECOVERING;
	pair->was_ended = true;
	if (chance(30)) {
		for (struct qp_pair *other = pairs; other < pairs_end; other++)
			other->was_ended = true;
		program_end(program, random_below(DEPARTURES));
	} else if (qp->verbs && chance(50)) {
		program_qp_move(qp, IBV_QPS_ERR);
	} else {
		program_qp_destroy(qp);
	}
}

static void disturb_program(void)
{
	struct program *program = &programs[random_below(2)];
	unsigned int kind = random_below(30);

	if (program->has_ended)
		return;
	if (kind < 3 && !program->process.stopped)
		end_something(program);
	else if (kind < 12)
		process_lose_socket(&program->process);
	else
		program->process.stopped = !program->process.stopped && chance(40);
}

/* A program's own device stays: without it, its PD and its CQs are gone. */
static void disturb_device(void)
{
	struct nic *nic = &any_host()->nics[random_below(NICS)];

	if (chance(80) || nic->index == programs->nic->index) {
		toggle_drain(nic);
		return;
	}
	trace("%s: rxe%u %s", nic->host->name, nic->index, nic->has_device ? "goes" : "returns");
	nic->has_device = !nic->has_device;
	nic->device_index += NICS;
	may_doubt |= rc_adapter.forced_removal;
	host_changed(nic->host);
}

/* Most of disturb_network()'s faults miss the one rail that is in use. */
static void cut_home(void)
{
	struct nic *nic = programs[random_below(2)].nic;

	trace("%s: NIC %u is cut", nic->host->name, nic->index);
	if (chance(50))
		nic->silent = true;
	else
		nic->up = false;
	host_changed(nic->host);
}

static void note_place(const struct program_qp *qp)
{
	const struct shape *shape = &qp->program->shape;
	enum reason reason = layer_qp(qp)->recorder->last_error.reason;

	covered[COVERED_MOVED_BACK] += layer_is_back_home(qp) && reason == REASON_MOVED_BACK;
	if (!layer_is_away(qp))
		return;
	covered[COVERED_MOVED]++;
	covered[COVERED_DRAINED] += reason == REASON_DRAINED;
	covered[COVERED_MOVED_WITH_SRQ] += shape->srq_receives && shape->qps > 1;
	covered[COVERED_SLEEPER_MOVED] += shape->sleeps;
	covered[COVERED_MOVED_WITHOUT_PROBE] += !shape->access;
	covered[COVERED_MOVED_IN_RTR] += shape->stays_in_rtr;
	covered[COVERED_KEY_REUSED_WHILE_AWAY] += rc_reuses_keys && reason == REASON_REQUESTED;
	covered[COVERED_MATCHED_LATE] += began_late;
	covered[COVERED_RESTARTED_WHILE_AWAY] += !qp->program->process.host->core;
}

static void disturb(void)
{
	unsigned int kind = random_below(100);

	if (kind < 10)
		disturb_program();
	else if (kind < 25)
		disturb_daemon();
	else if (kind < 35)
		cut_home();
	else if (kind < 65)
		disturb_network();
	else if (kind < 75)
		disturb_device();
	else if (kind < 85)
		disturb_by_operator();
	else
		disturb_acks();
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++)
		if (is_healable(pair))
			for (struct program_qp *qp = pair->ends[0]; qp; qp = next_end(pair, qp))
				note_place(qp);
}

/* irdma would do the same to the program alone. */
static bool device_loses_flushes(const struct program_qp *qp)
{
	const struct model_qp *model = model_qp(qp->verbs);

	return layer_qp(qp)->recording == RECORDING_GIVEN_BACK &&
	       (model->sends.stuck || model->receives.stuck);
}

static bool has_settled(const struct program_qp *qp)
{
	return !qp->verbs || !qp->sends.first_error || !program_qp_awaits_send(qp) ||
	       device_loses_flushes(qp);
}

static bool all_flow_or_fail(void)
{
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++)
		for (int i = 0; i < 2; i++) {
			const struct program_qp *qp = pair->ends[i];

			if (!has_settled(qp) ||
			    (qp->may_send && !program_qp_has_failed(qp) &&
			     qp->sends.completed <= pair->marks[i] + 3 * (uint64_t)DEPTH))
				return false;
		}
	return true;
}

/* Faults may have cost its SRQ every receive, and an unmatched QP prevents getting them back. */
static bool srq_may_be_empty(const struct program *program)
{
	const struct adopted_srq *srq;
	bool has_unmatched = false;

	if (program->has_ended || !program->shape.srq_receives)
		return false;
	for (const struct program_qp *qp = program->qps; qp < program->qps + program->shape.qps;
	     qp++)
		has_unmatched |= qp->verbs && !program_qp_has_failed(qp) && !layer_is_matched(qp);
	srq = layer_srq(program);
	return has_unmatched && srq->direct && srq->log.count && srq->home->had_fault &&
	       srq->home->maybe_lost >= srq->log.count;
}

static bool await_flow_or_failure(void)
{
	if (world_run_until(all_flow_or_fail, RECOVERY_LIMIT))
		return true;
	may_give_up = srq_may_be_empty(&programs[0]) || srq_may_be_empty(&programs[1]);
	return may_give_up && world_run_until(all_flow_or_fail, GIVE_UP_DEFAULT_MS * MSEC);
}

static bool all_are_home(void)
{
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++)
		if (is_healable(pair))
			for (struct program_qp *qp = pair->ends[0]; qp; qp = next_end(pair, qp))
				if (!qp_is_borrowed(layer_qp(qp)) && !layer_is_back_home(qp))
					return false;
	return true;
}

static bool cannot_know(const struct program_qp *qp)
{
	enum reason reason = layer_qp(qp)->recorder->ending.reason;

	return (reason == REASON_IN_DOUBT && may_doubt && qp->checker) ||
	       (reason == REASON_RESULT_LOST && qp->program->shape.plan.atomics_percent);
}

static bool gave_up_on_srq(const struct program_qp *qp)
{
	return may_give_up && layer_qp(qp)->recorder->ending.reason == REASON_GAVE_UP;
}

static void check_ending(const struct qp_pair *pair)
{
	if (pair->was_ended)
		return;
	if (is_open(pair)) {
		for (struct program_qp *qp = pair->ends[0]; qp; qp = next_end(pair, qp))
			REQUIRE(!pair->was_matched || !qp->async_events,
				"a program saw an event for a QP that was healed");
	} else if (pair->was_matched) {
		REQUIRE(cannot_know(pair->ends[0]) || cannot_know(pair->ends[1]) ||
				gave_up_on_srq(pair->ends[0]) || gave_up_on_srq(pair->ends[1]),
			"a QP failed for no good reason: %s",
			fault_describe(&layer_qp(pair->ends[0])->recorder->ending).text);
		covered[COVERED_CANNOT_KNOW]++;
	} else {
		covered[COVERED_FAILED_UNMATCHED]++;
	}
}

static bool all_are_flushed(void)
{
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++)
		for (struct program_qp *qp = pair->ends[0]; qp; qp = next_end(pair, qp))
			if (qp->verbs && qp->receives.completed < qp->receives.posted &&
			    !device_loses_flushes(qp))
				return false;
	return true;
}

static void verify_count(const char *what, const struct checker_count *told,
			 const struct checker_count *seen)
{
	REQUIRE(seen->arrived >= told->done && seen->arrived <= told->done + told->unknown,
		"%llu %s succeeded and %llu failed, but %llu ran", (unsigned long long)told->done,
		what, (unsigned long long)told->unknown, (unsigned long long)seen->arrived);
}

static void verify_direction(const struct program_qp *from, const struct program_qp *to)
{
	const struct checker_totals *told, *seen;

	if (!from->checker) {
		REQUIRE(to->receives.succeeded >= from->sends.succeeded, "a message was lost");
		return;
	}
	told = checker_totals(from->checker);
	seen = checker_totals(to->checker);
	REQUIRE(!told->violation[0], "%s", told->violation);
	verify_count("messages", &told->messages, &seen->messages);
	verify_count("WRITEs", &told->writes, &seen->writes);
	verify_count("atomics", &told->atomics, &seen->atomics);
}

/* The second move flushes the receives that a program posted in ERR, as on Soft-RoCE. */
static void flush_and_verify(void)
{
	for (int round = 0; round < 2; round++) {
		for (struct qp_pair *pair = pairs; pair < pairs_end; pair++)
			for (struct program_qp *qp = pair->ends[0]; qp; qp = next_end(pair, qp))
				if (qp->verbs)
					program_qp_move(qp, IBV_QPS_ERR);
		world_run(SECOND);
	}
	REQUIRE(world_run_until(all_are_flushed, RECOVERY_LIMIT), "a receive was never flushed");
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++) {
		if (!pair->ends[0]->verbs || !pair->ends[1]->verbs ||
		    device_loses_flushes(pair->ends[0]) || device_loses_flushes(pair->ends[1]))
			continue;
		for (int i = 0; i < 2; i++)
			if (pair->ends[i]->checker)
				checker_conclude(pair->ends[i]->checker);
		verify_direction(pair->ends[0], pair->ends[1]);
		verify_direction(pair->ends[1], pair->ends[0]);
	}
}

static void recover(uint64_t seed)
{
	faults_heal_devices_too();
	programs[0].process.stopped = programs[1].process.stopped = false;
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++)
		for (int i = 0; i < 2; i++)
			pair->marks[i] = pair->ends[i]->sends.completed;
	REQUIRE(await_flow_or_failure(), "a QP hangs");
	if (seed % 4 == 0)
		REQUIRE(faults_await_failbacks(all_are_home), "a QP never moved back");
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++) {
		check_ending(pair);
		if (is_healable(pair))
			note_place(pair->ends[0]);
	}
}

static void start_programs(void)
{
	unsigned int rail = random_below(NICS), qps = 1 + chance(40);
	struct checker_plan plan = { .largest = chance(60) ? 1200 : 0,
				     .suits_soft_roce = rc_faults.soft_roce };
	usec_t idle_max = chance(50) ? 60 * MSEC : 300 * MSEC;

	plan.atomics_percent = plan.largest && chance(20) ? 1 + random_below(10) : 0;
	plan.keeps_loan_key = chance(30);
	pairs_end = pairs + qps;
	rc_reuses_keys = chance(30) << rail;
	for (int i = 0; i < 2; i++) {
		struct shape shape = shape_at_random();

		shape.qps = qps;
		shape.plan = plan;
		shape.idle_max = idle_max;
		shape.stays_in_rtr = i && chance(20);
		shape.srq_receives = !plan.largest && chance(60) ? 3 + random_below(DEPTH - 2) : 0;
		if (plan.atomics_percent)
			shape.access = ACCESS_ALL;
		else if (!plan.largest && chance(70))
			shape.access = 0;
		program_start(&programs[i], &world.hosts[i && chance(90)].nics[rail], &shape);
	}
	for (struct qp_pair *pair = pairs; pair < pairs_end; pair++)
		*pair = (struct qp_pair){ .ends = { &programs[0].qps[pair - pairs],
						    &programs[1].qps[pair - pairs] } };
}

/* A late end connects while the other is already sending. A late daemon starts after both. */
static void connect_programs(void)
{
	struct host *late = chance(20) ? programs[random_below(2)].process.host : NULL;
	int first = random_below(2);

	began_late = late;
	if (late)
		daemon_kill(late);
	for (int i = first; i < first + 2; i++) {
		for (struct qp_pair *pair = pairs; pair < pairs_end; pair++) {
			REQUIRE(program_qp_connect(pair->ends[i % 2], pair->ends[!(i % 2)]),
				"a QP cannot connect");
			pair->ends[i % 2]->to_send = ENDLESS;
		}
		world_run(random_below(chance(80) ? MSEC : 600 * MSEC));
	}
	if (late)
		daemon_start(late);
	world_run(chance(10) ? random_below(20 * MSEC) : 500 * MSEC);
}

static void run(uint64_t seed)
{
	/* Reordering goes by seed % 3, and moving back by seed % 4. Each profile gets all cases. */
	unsigned int profile = seed / 12 % (2 * (unsigned int)ADAPTER_COUNT);
	enum psn_mode psn_mode;

	world_begin(seed);
	world.never_overlaps = seed % 5 % 2;
	rc_use_adapter(profile < ADAPTER_COUNT ? &adapters[profile] : NULL);
	trace("the devices have the habits of %s", rc_adapter.name);
	world.psn_near_wrap = chance(30);
	psn_mode = chance(85) ? PSN_EXACT : PSN_INITIAL + random_below(2);
	devices_run_selftest(psn_mode);
	if (seed % 5 >= 3)
		world_use_infiniband(seed % 3);
	world.programs_use_grh = seed % 5 == 4;
	faults_begin();
	rc_faults.soft_roce = chance(80) && profile >= ADAPTER_COUNT;
	rc_faults.psn_mode = psn_mode;
	rc_reordering.percent = seed % 3 ? 0 : 1 + random_below(10);
	may_give_up = false;
	may_doubt = psn_mode != PSN_EXACT || rc_adapter.initial_rq_psn;
	start_programs();
	world.after_step = watch_matches;
	connect_programs();
	for (unsigned int faults = 3 + random_below(20); faults; faults--) {
		disturb();
		world_run(random_below(chance(50)   ? 30 * MSEC
				       : chance(90) ? 800 * MSEC
						    : 4 * SECOND));
	}
	recover(seed);
	world.after_step = check_daemons;
	flush_and_verify();
	for (int i = 0; i < 2; i++)
		program_end(&programs[i], random_below(DEPARTURES));
	if (seed % 32 == 1)
		check_daemons_empty();
	world_end();
}

static void pass_if_blind(const char *violation)
{
	if (!BLIND)
		return;
	printf("ok - a blind replay is noticed in seed %llu: %s\n", (unsigned long long)world.seed,
	       violation);
	fflush(stdout);
	_Exit(0);
}

int main(int argc, char **argv)
{
	bool many;

	programs_prepare();
	on_violation = pass_if_blind;
	many = run_seeds(argc, argv, run) >= 500;
	REQUIRE(!BLIND, "a blind replay went unnoticed");
	for (int i = 0; i < COVERED_COUNT; i++) {
		printf("# covered_event %d: %lu\n", i, covered[i]);
		REQUIRE(covered[i] || !many, "no seed reached covered_event %d", i);
	}
	puts("ok - adopted QPs lose and repeat nothing");
	return 0;
}
