/*
 * Runs the checker on managed connections under random faults, with each kind of rq_psn reporting.
 * Half of the seeds are shared between the adapters' profiles.
 * After the faults end, every open connection must carry data, move back and close.
 */
#include <stdio.h>
#include <string.h>

#include "lib/client/conn.h"
#include "tests/sim/checker_pair.h"
#include "tests/sim/faults.h"
#include "tests/sim/rc.h"

#define PAIRS 2
#define RECOVERY_LIMIT (20 * SECOND)

enum covered_event {
	COVERED_RECOVERED,
	COVERED_MOVED,
	COVERED_MOVED_BACK,
	COVERED_DRAINED,
	COVERED_DEVICE_RETURNED,
	COVERED_RESULT_LOST,
	COVERED_IN_DOUBT,
	COVERED_PEER_GONE,
	COVERED_CLOSED_WHILE_RECOVERING,
	COVERED_LATE_PACKET_RAN,
	COVERED_COUNT,
};

static unsigned long covered[COVERED_COUNT];
static struct checker_pair pairs[PAIRS];
static struct nic *homes[PAIRS];

#define each_pair(pair) for (struct checker_pair * (pair) = pairs; (pair) < pairs + PAIRS; (pair)++)

static bool is_open(const struct checker_pair *pair)
{
	for (const struct side *side = pair->sides; side < pair->sides + 2; side++)
		if (!side->conn || side->conn->state == RDMAC_CLOSED || side->ended_it)
			return false;
	return true;
}

/* Whether the pair is on the rail that it dialled. One that may not move always is. */
static bool is_home(const struct checker_pair *pair)
{
	return !pair->sides[0].conn->binding.peer_moves ||
	       address_equal(&pair->sides[0].conn->binding.remote, &homes[pair - pairs]->address);
}

static void disturb_application(void)
{
	struct side *side = &pairs[random_below(PAIRS)].sides[random_below(2)];
	unsigned int kind = random_below(30);

	if (side->killed)
		return;
	world.acting = side->process.host;
	if (kind == 0) {
		side_kill(side);
	} else if (kind <= 4) {
		covered[COVERED_CLOSED_WHILE_RECOVERING] +=
			side->conn && side->conn->state == RDMAC_RECOVERING;
		side_close(side, kind > 1);
	} else if (kind <= 12) {
		process_lose_socket(&side->process);
	} else {
		side->process.stopped = !side->process.stopped && chance(40);
	}
}

static void disturb_device(void)
{
	struct nic *nic = &any_host()->nics[random_below(NICS)];

	if (chance(50)) {
		toggle_device(nic);
		/* A device that is removed by force cannot say what it had received. */
		each_pair(pair) pair->may_doubt |= rc_adapter.forced_removal;
		covered[COVERED_DEVICE_RETURNED] += nic->has_device;
	} else {
		toggle_drain(nic);
	}
}

static void disturb(void)
{
	unsigned int kind = random_below(100);

	if (kind < 12) {
		disturb_application();
	} else if (kind < 25) {
		disturb_daemon();
	} else if (kind < 65) {
		disturb_network();
	} else if (kind < 75) {
		disturb_device();
	} else if (kind < 85) {
		disturb_by_operator();
	} else {
		disturb_acks();
	}
	each_pair(pair)
	{
		enum reason reason = pair->sides[0].last_fault.reason;

		covered[COVERED_MOVED] += is_open(pair) && pair_is_ready(pair) && !is_home(pair);
		covered[COVERED_DRAINED] += reason == REASON_DRAINED;
	}
}

static void heal(void)
{
	faults_heal_devices_too();
	each_pair(pair) pair->sides[0].process.stopped = pair->sides[1].process.stopped = false;
}

static uint64_t marks[PAIRS];

static uint64_t progress(const struct checker_pair *pair)
{
	return MIN(checker_totals(pair->sides[0].checker)->messages.arrived -
			   (marks[pair - pairs] >> 32),
		   checker_totals(pair->sides[1].checker)->messages.arrived -
			   (uint32_t)marks[pair - pairs]);
}

static bool all_flow(void)
{
	each_pair(pair) if (is_open(pair) && progress(pair) <= 2 * CHECKER_DEPTH) return false;
	return true;
}

static bool all_are_home(void)
{
	each_pair(pair) if (is_open(pair) && !(pair_is_ready(pair) && is_home(pair))) return false;
	return true;
}

static bool all_are_closed(void)
{
	each_pair(pair) if (!pair_is_closed(pair)) return false;
	return true;
}

static void check_removed_devices_were_closed(const struct side *side)
{
	if (!side->killed)
		list_each(device, &side->process.client->devices, struct device, node)
			REQUIRE(model_device_lives(device->context),
				"a removed device is still open");
}

static void recover_and_close(uint64_t seed)
{
	heal();
	each_pair(pair) marks[pair - pairs] =
		checker_totals(pair->sides[0].checker)->messages.arrived << 32 |
		checker_totals(pair->sides[1].checker)->messages.arrived;
	world_run(600 * MSEC);
	REQUIRE(world_run_until(all_flow, RECOVERY_LIMIT), "an open connection carries nothing");
	if (seed % 4 == 0)
		REQUIRE(faults_await_failbacks(all_are_home), "a connection never moved back");
	each_pair(pair)
	{
		check_removed_devices_were_closed(&pair->sides[0]);
		check_removed_devices_were_closed(&pair->sides[1]);
		side_close(&pair->sides[pair->sides[1].conn && chance(50)], true);
	}
	REQUIRE(world_run_until(all_are_closed, RECOVERY_LIMIT), "a close never finished");
}

static void start_pair(struct checker_pair *pair, bool distrusted)
{
	struct host *dialler = any_host(), *acceptor = any_host();
	struct workload workload = {
		.forces_fallback = chance(25),
		.repeats_writes = chance(50),
		.loses_results = chance(85),
		.stays = chance(15),
		.atomics_percent = chance(50) ? random_below(15) : 0,
		.idle_max = chance(50) ? 40 * MSEC : 300 * MSEC,
	};
	struct nic *home = &acceptor->nics[random_below(NICS)];

	homes[pair - pairs] = home;
	pair_start(pair, dialler, acceptor, address_format(&home->address).text,
		   7000 + (pair - pairs), &workload);
	pair->may_doubt |= distrusted;
	pair->sides[0].to_post = pair->sides[1].to_post = -1;
}

static void note_ending(const struct side *side)
{
	const char *ending = side->ending ? side->ending : "";

	covered[COVERED_RECOVERED] += side->recoveries;
	covered[COVERED_MOVED_BACK] += side->last_fault.reason == REASON_MOVED_BACK;
	covered[COVERED_RESULT_LOST] += checker_totals(side->checker)->results_lost;
	covered[COVERED_IN_DOUBT] += !strcmp(ending, "in_doubt");
	covered[COVERED_PEER_GONE] += !strcmp(ending, "exited");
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
	psn_mode = chance(70) ? PSN_EXACT : PSN_INITIAL + random_below(2);
	devices_run_selftest(psn_mode);
	faults_begin();
	rc_faults.soft_roce = chance(80) && profile >= ADAPTER_COUNT;
	rc_faults.psn_mode = psn_mode;
	rc_reordering.percent = seed % 3 ? 0 : 1 + random_below(10);
	/* A device that passed its self-test and goes stale later must not be believed either. */
	if (psn_mode == PSN_EXACT && chance(10))
		rc_faults.psn_mode = PSN_INITIAL;
	world.after_step = check_daemons;
	each_pair(pair)
		start_pair(pair, rc_faults.psn_mode != PSN_EXACT || rc_adapter.initial_rq_psn);
	world_run(random_below(chance(10) ? 20 * MSEC : 500 * MSEC));

	for (unsigned int faults = 3 + random_below(20); faults; faults--) {
		disturb();
		world_run(random_below(chance(50)   ? 30 * MSEC
				       : chance(90) ? 800 * MSEC
						    : 4 * SECOND));
	}
	recover_and_close(seed);
	each_pair(pair)
	{
		note_ending(&pair->sides[0]);
		note_ending(&pair->sides[1]);
		pair_verify(pair);
	}
	if (seed % 32 == 1)
		check_daemons_empty();
	world_end();
}

int main(int argc, char **argv)
{
	bool many = run_seeds(argc, argv, run) >= 500;

	covered[COVERED_LATE_PACKET_RAN] = rc_reordering.late_packets_run;
	for (int i = 0; i < COVERED_COUNT; i++) {
		printf("# covered_event %d: %lu\n", i, covered[i]);
		REQUIRE(covered[i] || !many, "no seed reached covered_event %d", i);
	}
	puts("ok - managed connections lose and repeat nothing");
	return 0;
}
