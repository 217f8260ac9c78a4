/*
 * The work of one daemon's core as it opens connections to many peers, idles, loses a rail and
 * gets it back. It prints a line of JSON for each of those phases.
 *
 *	bench-core PEERS CONNECTIONS
 *
 * bench-core-blocks is the same with a count of the core's basic blocks, which slows it down.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/core/model.h"

#define STEP (10 * MSEC)
#define PHASE_LIMIT (60 * SECOND)
#define IDLE (5 * SECOND)
#define OUTAGE (10 * SECOND)
/* Both from the start of the outage. */
#define RETRY_EXCEEDED_AFTER (1 * SECOND)
#define TCP_GIVES_UP_AFTER (3 * SECOND)

static usec_t phase_began;

static void begin_phase(void)
{
	model.totals = (struct totals){ 0 };
	phase_began = model.now;
}

static void end_phase(const char *name)
{
	const struct totals *totals = &model.totals;

	printf("{\"type\": \"%s\", \"simulated_seconds\": %.3f, \"events\": %" PRIu64
	       ", \"blocks\": %" PRIu64 ", \"most_blocks\": %" PRIu64 ", \"nanoseconds\": %" PRIu64
	       ", \"attempts\": %" PRIu64 ", \"successes\": %" PRIu64 ", \"dials\": %" PRIu64
	       ", \"most_handshakes\": %" PRIu64 "}\n",
	       name, (model.now - phase_began) / 1e6, totals->events, totals->blocks,
	       totals->most_blocks, totals->nanoseconds, totals->attempts, totals->successes,
	       totals->dials, totals->most_handshakes);
	fflush(stdout);
	begin_phase();
}

static void run_until_home(unsigned int connections)
{
	while (libraries_ready_on(0) < connections) {
		REQUIRE(model.now - phase_began < PHASE_LIMIT,
			"only %u of %u connections came up on the first rail",
			libraries_ready_on(0), connections);
		run_for(STEP);
	}
}

static void lose_rail(void)
{
	model.silent = true;
	run_for(RETRY_EXCEEDED_AFTER);
	libraries_report_failures();
	run_for(TCP_GIVES_UP_AFTER - RETRY_EXCEEDED_AFTER);
	fabric_time_out_sockets();
	run_for(OUTAGE - TCP_GIVES_UP_AFTER);
	REQUIRE(!libraries_ready_on(0) && libraries_ready_on(1) == libraries_movers(),
		"%u connections stayed on the lost rail, and %u of %u moved", libraries_ready_on(0),
		libraries_ready_on(1), libraries_movers());
	model.silent = false;
}

int main(int argc, char **argv)
{
	unsigned int peers = argc == 3 ? parse_count(argv[1], PEERS_MAX) : 0;
	unsigned int connections = peers ? parse_count(argv[2], CONNECTIONS_MAX) : 0;
	struct settings settings = settings_default();

	if (!connections) {
		fprintf(stderr, "Usage: %s PEERS CONNECTIONS, at most %d and %d\n", argv[0],
			PEERS_MAX, CONNECTIONS_MAX);
		return 2;
	}
	/* Every scale gets the same kinds of event, so that their work can be compared. */
	settings.heartbeat_budget = HEARTBEAT_BUDGET_MAX;
	fabric_start(peers, 2, &settings, &settings);
	libraries_start(connections);
	run_for(START_GRACE);

	begin_phase();
	libraries_connect();
	run_until_home(connections);
	end_phase("open");
	run_for(2 * SECOND); /* the standby paths come up */
	begin_phase();
	run_for(IDLE);
	end_phase("idle");
	lose_rail();
	end_phase("outage");
	run_until_home(connections);
	end_phase("return");
	_Exit(0);
}
