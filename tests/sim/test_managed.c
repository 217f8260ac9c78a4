/* Managed connections under random faults, on devices of every habit. */
#include <stdio.h>
#include <string.h>

#include "daemon/core/drain.h"
#include "lib/client/conn.h"
#include "tests/sim/couple.h"
#include "tests/sim/faults.h"
#include "tests/sim/rc.h"

#define COUPLES 2
#define RECOVERY_LIMIT (20 * SECOND)
/* The longest hold-down that a seed's few flaps can earn. */
#define HOME_LIMIT (80 * SECOND)

enum tale {
	TALE_RECOVERED,
	TALE_MOVED,
	TALE_MOVED_BACK,
	TALE_DRAINED,
	TALE_DEVICE_RETURNED,
	TALE_RESULT_LOST,
	TALE_IN_DOUBT,
	TALE_PEER_GONE,
	TALE_CLOSED_WHILE_RECOVERING,
	TALE_LATE_PACKET_RAN,
	TALE_COUNT,
};

static unsigned long tales[TALE_COUNT];
static struct couple couples[COUPLES];
static struct nic *homes[COUPLES];

#define each_couple(couple)                                                                        \
	for (struct couple * (couple) = couples; (couple) < couples + COUPLES; (couple)++)

static bool is_open(const struct couple *couple)
{
	for (const struct side *side = couple->sides; side < couple->sides + 2; side++)
		if (!side->conn || side->conn->state == RDMAC_CLOSED || side->ended_it)
			return false;
	return true;
}

/* One that may not move is at home wherever it first connected. */
static bool is_home(const struct couple *couple)
{
	return !couple->sides[0].conn->binding.peer_moves ||
	       address_equal(&couple->sides[0].conn->binding.remote,
			     &homes[couple - couples]->address);
}

static void disturb_application(void)
{
	struct side *side = &couples[roll(COUPLES)].sides[roll(2)];
	unsigned int kind = roll(30);

	if (side->killed)
		return;
	world.acting = side->process.host;
	if (kind == 0) {
		side_kill(side);
	} else if (kind <= 4) {
		tales[TALE_CLOSED_WHILE_RECOVERING] +=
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
	struct nic *nic = &any_host()->nics[roll(NICS)];
	struct core *core = nic->host->core;
	char name[8];

	snprintf(name, sizeof(name), "rxe%u", nic->index);
	if (chance(50)) {
		trace("%s: %s %s", nic->host->name, name,
		      nic->has_device ? "is removed" : "returns");
		nic->has_device = !nic->has_device;
		nic->device_index += NICS;
		tales[TALE_DEVICE_RETURNED] += nic->has_device;
		host_changed(nic->host);
	} else if (daemon_runs(nic->host)) {
		(drain_is_set(core, name) ? drain_undo : drain_begin)(core, name);
	}
}

static void disturb(void)
{
	unsigned int kind = roll(100);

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
		/* It ends by itself with the next of these, so it often hits a resume. */
		rc_faults.acks_left = rc_faults.acks_left >= 0 ? -1 : (long)roll(20);
		trace("acknowledgements left: %ld", rc_faults.acks_left);
	}
	each_couple(couple)
	{
		enum reason reason = couple->sides[0].last_fault.reason;

		tales[TALE_MOVED] += is_open(couple) && couple_is_ready(couple) && !is_home(couple);
		tales[TALE_DRAINED] += reason == REASON_DRAINED;
	}
}

static void heal(void)
{
	rc_faults.acks_left = -1;
	rc_reordering.percent = 0;
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		for (int i = 0; i < NICS; i++)
			host->nics[i].has_device = true;
	faults_heal();
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		while (host->core->drain_count) {
			struct drain drain = host->core->drains[0];

			drain_undo(host->core, drain.device);
		}
	each_couple(couple) couple->sides[0].process.stopped = couple->sides[1].process.stopped =
		false;
}

static uint64_t marks[COUPLES];

static uint64_t progress(const struct couple *couple)
{
	return MIN(checker_tally(couple->sides[0].checker)->messages.arrived -
			   (marks[couple - couples] >> 32),
		   checker_tally(couple->sides[1].checker)->messages.arrived -
			   (uint32_t)marks[couple - couples]);
}

static bool all_flow(void)
{
	each_couple(couple) if (is_open(couple) &&
				progress(couple) <= 2 * CHECKER_DEPTH) return false;
	return true;
}

static bool all_are_home(void)
{
	each_couple(couple) if (is_open(couple) &&
				!(couple_is_ready(couple) && is_home(couple))) return false;
	return true;
}

static bool all_are_closed(void)
{
	each_couple(couple) if (!couple_is_closed(couple)) return false;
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
	each_couple(couple) marks[couple - couples] =
		checker_tally(couple->sides[0].checker)->messages.arrived << 32 |
		checker_tally(couple->sides[1].checker)->messages.arrived;
	world_run(600 * MSEC);
	REQUIRE(world_run_until(all_flow, RECOVERY_LIMIT), "an open connection carries nothing");
	if (seed % 4 == 0)
		REQUIRE(world_run_until(all_are_home, HOME_LIMIT), "a connection never moved back");
	each_couple(couple)
	{
		check_removed_devices_were_closed(&couple->sides[0]);
		check_removed_devices_were_closed(&couple->sides[1]);
		side_close(&couple->sides[couple->sides[1].conn && chance(50)], true);
	}
	REQUIRE(world_run_until(all_are_closed, RECOVERY_LIMIT), "a close never finished");
}

static void start_couple(struct couple *couple, bool distrusted)
{
	struct host *dialler = any_host(), *acceptor = any_host();
	struct habits habits = {
		.forces_fallback = chance(25),
		.repeats_writes = chance(50),
		.loses_results = chance(85),
		.stays = chance(15),
		.atomics_percent = chance(50) ? roll(15) : 0,
		.think = chance(50) ? 40 * MSEC : 300 * MSEC,
	};
	struct nic *home = &acceptor->nics[roll(NICS)];

	homes[couple - couples] = home;
	couple_start(couple, dialler, acceptor, address_format(&home->address).text,
		     7000 + (couple - couples), &habits);
	couple->may_doubt |= distrusted;
	couple->sides[0].to_post = couple->sides[1].to_post = -1;
}

static void note_ending(const struct side *side)
{
	const char *ending = side->ending ? side->ending : "";

	tales[TALE_RECOVERED] += side->recoveries;
	tales[TALE_MOVED_BACK] += side->last_fault.reason == REASON_MOVED_BACK;
	tales[TALE_RESULT_LOST] += checker_tally(side->checker)->results_lost;
	tales[TALE_IN_DOUBT] += !strcmp(ending, "in_doubt");
	tales[TALE_PEER_GONE] += !strcmp(ending, "exited");
}

static void run(uint64_t seed)
{
	enum psn_habit habit;

	world_begin(seed);
	world.psn_near_wrap = chance(30);
	habit = chance(70) ? PSN_EXACT : PSN_INITIAL + roll(2);
	devices_test_themselves(habit);
	faults_begin();
	rc_faults.soft_roce = chance(40);
	rc_faults.psn_habit = habit;
	rc_reordering.percent = seed % 3 ? 0 : 1 + roll(10);
	/* A device that passed its self-test and goes stale later must not be believed either. */
	if (habit == PSN_EXACT && chance(10))
		rc_faults.psn_habit = PSN_INITIAL;
	world.after_step = check_daemons;
	each_couple(couple) start_couple(couple, rc_faults.psn_habit != PSN_EXACT);
	world_run(roll(chance(10) ? 20 * MSEC : 500 * MSEC));

	for (unsigned int faults = 3 + roll(20); faults; faults--) {
		disturb();
		world_run(roll(chance(50) ? 30 * MSEC : chance(90) ? 800 * MSEC : 4 * SECOND));
	}
	recover_and_close(seed);
	each_couple(couple)
	{
		note_ending(&couple->sides[0]);
		note_ending(&couple->sides[1]);
		couple_judge(couple);
	}
	if (seed % 32 == 1)
		check_daemons_empty();
	world_end();
}

int main(int argc, char **argv)
{
	bool many = run_seeds(argc, argv, run) >= 500;

	tales[TALE_LATE_PACKET_RAN] = rc_reordering.late_packets_run;
	for (int i = 0; i < TALE_COUNT; i++) {
		printf("# tale %d: %lu\n", i, tales[i]);
		REQUIRE(tales[i] || !many, "no seed got to tell tale %d", i);
	}
	puts("ok - managed connections lose and repeat nothing");
	return 0;
}
