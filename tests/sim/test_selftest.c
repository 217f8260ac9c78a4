/* Checks that each part of the self-test catches the device that it is there for. */
#include <stdio.h>

#include "lib/verbs/selftest.h"
#include "tests/sim/rc.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)

static struct loopback_port port;

static void set_device(enum psn_mode psn_mode, long packets)
{
	rc_faults = (struct rc_faults){ .psn_mode = psn_mode,
					.packets_left = packets,
					.acks_left = -1 };
}

static enum verdict daemons_verdict(void)
{
	return selftest_rq_psn(port.pd, &port.self, world_run);
}

static void only_that_kind_catches(enum psn_mode psn_mode, unsigned int kind)
{
	set_device(psn_mode, -1);
	CHECK(selftest_rq_psn_after(&port, SELFTEST_ALL & ~kind) == VERDICT_EXACT);
	CHECK(selftest_rq_psn_after(&port, kind) == VERDICT_INEXACT);
	CHECK(daemons_verdict() == VERDICT_INEXACT);
}

/* The stream stops within one of its WRITEs, and not at the last packet of that. */
static struct loaded_cut cut_under_load(enum psn_mode psn_mode)
{
	set_device(psn_mode, -1);
	CHECK(daemons_verdict() == VERDICT_EXACT);
	set_device(psn_mode, 16L * random_below(100) + 1 + random_below(14));
	return selftest_cut_under_load(&port);
}

static void check_devices(void)
{
	struct loaded_cut cut = cut_under_load(PSN_EXACT);

	CHECK(cut.verdict == VERDICT_EXACT && cut.mid_stream && cut.in_order);
	cut = cut_under_load(PSN_WHOLE_REQUESTS);
	CHECK(cut.verdict == VERDICT_INEXACT && cut.mid_stream && cut.in_order);
	cut = cut_under_load(PSN_OUT_OF_ORDER);
	CHECK(cut.verdict == VERDICT_INEXACT && !cut.in_order);
	set_device(PSN_EXACT, -1);
	cut = selftest_cut_under_load(&port);
	CHECK(cut.verdict == VERDICT_EXACT && !cut.mid_stream);

	only_that_kind_catches(PSN_READ_AS_ONE, SELFTEST_READ);
	only_that_kind_catches(PSN_WITHOUT_ATOMICS, SELFTEST_ATOMIC);
	only_that_kind_catches(PSN_WITH_REFUSALS, SELFTEST_REFUSED_SEND);

	set_device(PSN_EXACT, 0);
	CHECK(daemons_verdict() == VERDICT_NONE &&
	      selftest_cut_under_load(&port).verdict == VERDICT_NONE);
}

static void run(uint64_t seed)
{
	struct nic *nic = world.hosts->nics;
	struct scratch_pd pd = { 0 };
	struct ibv_context *context;

	world_begin(seed);
	context = model_open(nic);
	CHECK(!scratch_pd_open(&pd, context));
	port = (struct loopback_port){
		&pd, { .dgid = nic->address, .sgid_index = nic->gid_index }, world_run, SECOND
	};
	check_devices();
	scratch_pd_close(&pd);
	ibv_close_device(context);
	world_end();
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the self-test catches each wrong rq_psn");
	return 0;
}
