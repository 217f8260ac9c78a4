/* The simulation's clock, random numbers, scheduler, leak checks and command line. */
#include "tests/sim/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define STEPS_AT_ONE_TIME_MAX 100000

struct world world;
unsigned long coverage[SAW_COUNT];

/* The sanitizers call the first two. The third exists only if they are linked in. */
void __asan_on_error(void);
void __ubsan_on_report(void);
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static void print_seed(void)
{
	printf("not ok - seed %" PRIu64 " fails; run it alone with --seed %" PRIu64 " --verbose\n",
	       world.seed, world.seed);
	fflush(stdout);
}

void __asan_on_error(void)
{
	print_seed();
}

void __ubsan_on_report(void)
{
	print_seed();
}

static void print_line(const char *format, va_list arguments)
{
	printf("# %9.4f ", world.now / 1e6);
	vprintf(format, arguments);
	putchar('\n');
}

void trace(const char *format, ...)
{
	va_list arguments;

	if (!world.verbose)
		return;
	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
}

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
	print_seed();
	_Exit(1);
}

/* SplitMix64. */
static uint64_t next_random(void)
{
	uint64_t value = world.random_state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

unsigned int random_below(unsigned int bound)
{
	return bound ? next_random() % bound : 0;
}

bool chance(unsigned int percent)
{
	return percent && random_below(100) < percent;
}

/* Most delays are short. A few are long enough for a fault to hit the middle of a handshake. */
usec_t latency(void)
{
	return chance(10) ? 1 + random_below(20 * MSEC) : 1 + random_below(300);
}

usec_t system_now(void)
{
	return world.now;
}

void system_random(void *buffer, size_t size)
{
	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t value = next_random();

		/* A handshake draws eight bytes, and takes its first PSN from the lowest three. */
		if (world.psn_near_wrap && size == sizeof(value))
			value = (value | PSN_MASK) - random_below(24);
		memcpy((char *)buffer + done, &value, MIN(sizeof(value), size - done));
	}
}

int system_nonblocking(int fd UNUSED)
{
	return 0;
}

bool allocation_fails(void)
{
	if (world.in_model)
		return false;
	if (world.allocations_left && !--world.allocations_left) {
		trace("an allocation fails");
		world.allocation_failed = true;
		world.short_until = world.now + world.shortage;
	} else if (world.now >= world.short_until) {
		return false;
	}
	errno = ENOMEM;
	return true;
}

void *object_new(size_t size)
{
	bool was_in_model = world.in_model;
	void *object;

	world.in_model = true;
	object = calloc(1, size);
	world.in_model = was_in_model;
	REQUIRE(object, "out of memory");
	world.objects++;
	return object;
}

void object_free(void *object)
{
	world.objects -= object != NULL;
	free(object);
}

static bool step(usec_t until)
{
	struct timers *earliest = &world.timers;
	usec_t due = timers_next(earliest);

	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++) {
		usec_t next = daemon_runs(host) ? timers_next(&host->core->timers) : NEVER;

		if (MAX(next, host->timers_held_until) < due) {
			due = MAX(next, host->timers_held_until);
			earliest = &host->core->timers;
		}
	}
	world.now = MAX(world.now, MIN(due, until));
	if (due > until)
		return false;
	timers_fire_one(earliest);
	if (world.after_step)
		world.after_step();
	return true;
}

void world_run(usec_t duration)
{
	usec_t until = world.now + duration, last = world.now;
	unsigned int steps = 0;

	while (step(until)) {
		steps = world.now == last ? steps + 1 : 0;
		last = world.now;
		REQUIRE(steps < STEPS_AT_ONE_TIME_MAX, "something spins without time passing");
	}
}

bool world_run_until(bool (*done)(void), usec_t limit)
{
	usec_t until = world.now + limit;

	while (!done() && world.now < until)
		world_run(MIN(limit / 200 + 1, 50 * MSEC));
	return done();
}

void world_begin(uint64_t seed)
{
	bool verbose = world.verbose;

	memset(&world, 0, sizeof(world));
	world.seed = world.random_state = seed;
	world.verbose = verbose;
	world.now = SECOND;
	world.cm_ack_timeout = 17;
	for (unsigned int i = 0; i < HOSTS; i++) {
		world.hosts[i].index = i;
		world.hosts[i].settings = settings_default();
		host_power_on(&world.hosts[i]);
	}
}

void world_end(void)
{
	world.after_step = NULL;
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		daemon_kill(host);
	world_run(10 * SECOND);
	REQUIRE(!world.objects, "%ld QPs, CQs, CM ids, sockets or the like were leaked",
		world.objects);
	REQUIRE(timers_next(&world.timers) == NEVER, "a timer was leaked");
}

static size_t heap_in_use(void)
{
	return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes()
						       : 0;
}

uint64_t run_seeds(int argc, char **argv, void (*run)(uint64_t seed))
{
	uint64_t first = 1, count = 100;

	for (int i = 1; i < argc; i++) {
		uint64_t value = i + 1 < argc ? strtoull(argv[i + 1], NULL, 10) : 0;

		if (!strcmp(argv[i], "--verbose")) {
			world.verbose = true;
		} else if (!strcmp(argv[i], "--seed") && value) {
			first = value;
			count = 1;
			i++;
		} else if (!strcmp(argv[i], "--count") && value) {
			count = value;
			i++;
		} else {
			fprintf(stderr, "Usage: %s [--seed FIRST] [--count N] [--verbose]\n",
				argv[0]);
			exit(2);
		}
	}
	printf("1..1\n");
	for (uint64_t seed = first; seed < first + count; seed++) {
		size_t before = heap_in_use();

		run(seed);
		REQUIRE(heap_in_use() == before, "%zd bytes were leaked", heap_in_use() - before);
	}
	printf("# seeds %" PRIu64 " to %" PRIu64 " passed\n", first, first + count - 1);
	return count;
}
