/* Checks that a busy path is given time for its late heartbeats, and that a dead one is not. */
#include <stdio.h>

#include "tests/sim/endpoints.h"

/* In packets a millisecond. */
#define COPY 1000
#define TRICKLE 1
/* The longest that an idle path takes to be left, and one that gets its full count. */
#define EARLY (340 * MSEC)
#define FULL_COUNT (750 * MSEC)

static struct nic *const port = &world.hosts[0].nics[0];

/* The counter shows new packets only this often. */
static usec_t counter_period;

static void carry(unsigned int rate, usec_t time)
{
	for (usec_t until = world.now + time; world.now < until; world_run(MSEC))
		if (world.now % counter_period < MSEC)
			port->packets += rate * (counter_period / MSEC);
}

/* The heartbeats of the first rails get no answer for that long, while the port carries this. */
static void delay_heartbeats(unsigned int rails, unsigned int rate, usec_t time)
{
	for (unsigned int i = 0; i < rails; i++)
		world.hosts[1].nics[i].drops_rdma = true;
	carry(rate, time);
	for (unsigned int i = 0; i < rails; i++)
		world.hosts[1].nics[i].drops_rdma = false;
}

static bool has_left(void)
{
	return ours->conn->state != RDMAC_READY || ours->conn->stalled ||
	       ours->conn->generation > 1;
}

static void become_slow_with_counter(unsigned int rate, usec_t period)
{
	counter_period = period;
	MUST(dial());
	carry(rate, SECOND + random_below(100 * MSEC));
	delay_heartbeats(NICS, rate, EARLY);
	carry(rate, SECOND);
	CHECK(!has_left());
}

static void become_slow(unsigned int rate)
{
	become_slow_with_counter(rate, MSEC);
}

static void busy_path_is_left_early_when_its_traffic_stops(void)
{
	become_slow(COPY);
	delay_heartbeats(1, TRICKLE, EARLY);
	CHECK(has_left());
}

static void busy_path_outlasts_late_heartbeats_at_any_rate(void)
{
	become_slow(COPY);
	for (int i = 0; i < 30; i++) {
		unsigned int rate = COPY / 6 + random_below(COPY * 5 / 6);

		delay_heartbeats(1, rate, random_below(EARLY));
		carry(rate, 100 * MSEC + random_below(SECOND));
		CHECK(!has_left());
	}
}

/* bnxt_re has adapters that update it once a second, and a `lifespan` in sysfs can do the same. */
static void cached_counter_is_no_silence(void)
{
	become_slow_with_counter(COPY, SECOND);
	for (int i = 0; i < 10; i++) {
		delay_heartbeats(1, COPY, EARLY);
		carry(COPY, 100 * MSEC + random_below(2 * SECOND));
		CHECK(!has_left());
	}
}

static void port_that_pfc_has_paused_keeps_its_time(void)
{
	become_slow(COPY);
	for (usec_t time = 0; time < EARLY; time += 10 * MSEC) {
		port->packets_received++; /* a pause stops only what the port sends */
		delay_heartbeats(1, 0, 10 * MSEC);
	}
	carry(COPY, SECOND);
	CHECK(!has_left());
}

static void copy_that_has_ended_leaves_the_full_count(void)
{
	become_slow(COPY);
	carry(TRICKLE, SECOND);
	delay_heartbeats(1, TRICKLE, EARLY);
	carry(TRICKLE, SECOND);
	CHECK(!has_left());
}

static void copy_that_has_resumed_is_watched_again(void)
{
	become_slow(COPY);
	carry(TRICKLE, SECOND);
	carry(COPY, 200 * MSEC);
	delay_heartbeats(1, TRICKLE, EARLY);
	CHECK(has_left());
}

static void short_gap_in_the_traffic_is_no_silence(void)
{
	become_slow(COPY);
	delay_heartbeats(1, COPY, 150 * MSEC);
	delay_heartbeats(1, TRICKLE, 170 * MSEC);
	carry(COPY, SECOND);
	CHECK(!has_left());
}

static void pause_of_the_whole_peer_is_no_silence(void)
{
	become_slow(COPY);
	delay_heartbeats(NICS, TRICKLE, EARLY);
	carry(COPY, SECOND);
	CHECK(!has_left());
}

static void other_peers_traffic_leaves_the_full_count(void)
{
	become_slow(COPY);
	delay_heartbeats(1, COPY / 2, EARLY);
	CHECK(!has_left());
	delay_heartbeats(1, COPY / 2, FULL_COUNT - EARLY);
	CHECK(has_left());
}

static void path_that_is_slow_without_traffic_keeps_its_time(void)
{
	become_slow(COPY);
	delay_heartbeats(NICS, TRICKLE, EARLY);
	carry(TRICKLE, SECOND);
	delay_heartbeats(1, TRICKLE, EARLY);
	carry(TRICKLE, SECOND);
	CHECK(!has_left());
}

static void few_packets_are_no_load(void)
{
	become_slow(0);
	port->packets += 60;
	carry(0, 100 * MSEC);
	for (usec_t time = 0; time < EARLY; time += 68 * MSEC) {
		port->packets++;
		delay_heartbeats(1, 0, 68 * MSEC);
	}
	CHECK(!has_left());
}

static void counter_that_is_reset_is_no_evidence(void)
{
	become_slow(COPY);
	port->packets = 0;
	delay_heartbeats(1, TRICKLE, EARLY);
	CHECK(!has_left());
}

static void hung_reading_delays_nothing_and_is_not_repeated(void)
{
	become_slow(COPY);
	port->reading_time = 60 * SECOND;
	port->packet_readings = 0;
	delay_heartbeats(1, TRICKLE, EARLY);
	CHECK(!has_left());
	delay_heartbeats(1, TRICKLE, FULL_COUNT - EARLY);
	CHECK(has_left() && port->packet_readings == 1);
}

static void slow_readings_are_no_silence(void)
{
	become_slow(COPY);
	for (int i = 0; i < 30; i++) {
		port->reading_time = random_below(2) ? random_below(SECOND) : 0;
		delay_heartbeats(1, COPY, random_below(EARLY));
		carry(COPY, 100 * MSEC + random_below(SECOND));
		CHECK(!has_left());
	}
}

static void counters_are_read_only_while_a_path_is_slow(void)
{
	become_slow(COPY);
	CHECK(port->packet_readings);
	carry(COPY, SLOWNESS_MEMORY);
	port->packet_readings = 0;
	carry(COPY, 2 * SECOND);
	CHECK(!port->packet_readings);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		busy_path_is_left_early_when_its_traffic_stops,
		busy_path_outlasts_late_heartbeats_at_any_rate,
		cached_counter_is_no_silence,
		port_that_pfc_has_paused_keeps_its_time,
		copy_that_has_ended_leaves_the_full_count,
		copy_that_has_resumed_is_watched_again,
		short_gap_in_the_traffic_is_no_silence,
		pause_of_the_whole_peer_is_no_silence,
		other_peers_traffic_leaves_the_full_count,
		path_that_is_slow_without_traffic_keeps_its_time,
		few_packets_are_no_load,
		counter_that_is_reset_is_no_evidence,
		hung_reading_delays_nothing_and_is_not_repeated,
		slow_readings_are_no_silence,
		counters_are_read_only_while_a_path_is_slow,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	printf("ok 1 - busy paths and dead ones\n");
	return 0;
}
