/*
 * Checks managed mode's replay exhaustively. One burst of requests goes each way, and the
 * connection is cut after every possible number of packets and of ACKs.
 *
 * The seed chooses the burst and how the device reports rq_psn, and whether it has an adapter's
 * habits. Built with BLIND, the library posts every unfinished request again, and the checker must
 * notice the duplicates.
 */
#include <stdio.h>
#include <string.h>

#include "lib/client/conn.h"
#include "tests/sim/checker_pair.h"
#include "tests/sim/faults.h"
#include "tests/sim/rc.h"

#ifndef BLIND
#define BLIND 0
#endif

#define BURST 8
#define LIMIT (10 * SECOND)

/* What else happens at the cut. */
enum variant {
	VARIANT_NONE,
	VARIANT_MTU,
	VARIANT_CLOSE,
	VARIANT_SECOND_CUT,
	VARIANT_COUNT,
};

static struct checker_pair pair;
static unsigned long cuts, resumed, doubted, duplicates, wrapped;

static bool is_ready(void)
{
	return pair_is_ready(&pair);
}

static bool is_down(void)
{
	return !is_ready();
}

static bool is_closed(void)
{
	return pair_is_closed(&pair);
}

static bool is_ready_or_closed(void)
{
	return is_ready() || is_closed();
}

static void set_mtu(uint16_t mtu)
{
	for (int i = 0; i < 2; i++) {
		world.hosts[i].nics[0].mtu = mtu;
		host_changed(&world.hosts[i]);
	}
}

/* Twelve seeds give each adapter two variants, with the rq_psn that its driver reports. */
static const struct adapter *adapter_for(uint64_t seed, enum psn_mode psn_mode)
{
	if (psn_mode == PSN_EXACT)
		return &adapters[seed / 3 % 2 == seed / 12 % 2 ? ADAPTER_BNXT_RE : ADAPTER_MLX5];
	return psn_mode == PSN_INITIAL && seed / 3 % 2 ? &adapters[ADAPTER_IRDMA] : NULL;
}

static void connect_pair(uint64_t seed)
{
	enum psn_mode psn_mode = seed % 3;
	struct workload workload = { .repeats_writes = psn_mode == PSN_LAGGING,
				     .loses_results = true,
				     .stays = true,
				     .atomics_percent = 12,
				     .idle_max = 30 * MSEC };

	world_begin(seed);
	world.psn_near_wrap = true;
	rc_use_adapter(adapter_for(seed, psn_mode));
	devices_run_selftest(psn_mode);
	set_mtu(512);
	daemon_start(&world.hosts[0]);
	daemon_start(&world.hosts[1]);
	pair_start(&pair, &world.hosts[0], &world.hosts[1], "10.0.0.2", 7000, &workload);
	pair.may_doubt = psn_mode != PSN_EXACT;
	pair.expects_violations = BLIND;
	REQUIRE(world_run_until(is_ready, LIMIT), "it did not connect");
	REQUIRE(rdmac_conn_guarantee(pair.sides[0].conn) ==
			(psn_mode == PSN_EXACT ? RDMAC_GUARANTEE_EXACT : RDMAC_GUARANTEE_MESSAGES),
		"the self-test misjudged the device");
}

static void force_reconnect(void)
{
	if (is_ready())
		reconnect_abruptly(&world.hosts[random_below(2)]);
	world_run_until(is_down, SECOND);
}

/* Returns whether the budget was used up, so that the burst really was cut. */
static bool cut_once(uint64_t seed, long packets, long acks)
{
	enum variant variant = seed / 3 % VARIANT_COUNT;
	const struct model_qp *qp;
	bool was_cut;

	connect_pair(seed);
	qp = model_qp(pair.sides[0].conn->current->qp);
	rc_faults.packets_left = packets;
	rc_faults.acks_left = acks;
	pair.sides[0].to_post = pair.sides[1].to_post = BURST;
	world_run(80 * MSEC);
	was_cut = !rc_faults.packets_left;
	wrapped += qp->attr.rq_psn < qp->first_rq_psn;

	if (variant == VARIANT_MTU)
		set_mtu(seed % 2 ? 256 : 1024);
	if (variant == VARIANT_CLOSE)
		side_close(&pair.sides[0], true);
	rc_faults.packets_left = rc_faults.acks_left = 0;
	force_reconnect();
	rc_faults.packets_left = -1;
	/* Allow enough ACKs for the probes, and up to two more. */
	rc_faults.acks_left = variant == VARIANT_SECOND_CUT ? 4 + (long)random_below(3) : -1;
	if (variant == VARIANT_SECOND_CUT) {
		world_run(200 * MSEC);
		force_reconnect();
		rc_faults.acks_left = -1;
	}
	REQUIRE(world_run_until(is_ready_or_closed, LIMIT), "it did not recover");
	world_run(100 * MSEC);
	side_close(&pair.sides[0], true);
	REQUIRE(world_run_until(is_closed, LIMIT), "it did not close");

	cuts++;
	resumed += pair.sides[0].recoveries;
	doubted += !strcmp(pair.sides[0].ending, "in_doubt");
	duplicates += pair_violation(&pair) && strstr(pair_violation(&pair), "duplicate");
	pair_verify(&pair);
	world_end();
	return was_cut;
}

static void run(uint64_t seed)
{
	bool more = true;

	for (long packets = 0; more; packets++) {
		more = false;
		for (long acks = 0; acks <= MIN(packets, 2 * BURST + 4); acks += 1 + acks / 4) {
			trace("cut after %ld packets and %ld acknowledgements", packets, acks);
			more |= cut_once(seed, packets, acks);
		}
	}
}

int main(int argc, char **argv)
{
	bool all_kinds = run_seeds(argc, argv, run) >= 3 * VARIANT_COUNT;

	printf("# %lu cuts: %lu resumed, %lu in doubt, %lu past a PSN wrap, %lu with duplicates\n",
	       cuts, resumed, doubted, wrapped, duplicates);
	REQUIRE(resumed && (!all_kinds || (doubted && wrapped)), "the cuts tested too little");
	REQUIRE(!BLIND || duplicates, "a blind replay went unnoticed");
	puts(BLIND ? "ok - the checker reports a blind replay's duplicates"
		   : "ok - a cut at any packet loses and repeats nothing");
	return 0;
}
