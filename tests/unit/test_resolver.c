/* Tests the library's resolver with real threads, and a name service that the test holds up. */
#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/client/agent.h"
#include "lib/client/resolver.h"
#include "tests/unit/support.h"

#define THREADS_MAX 32
#define QUERIES_MAX 4096

#define AWAIT(condition)                                                                           \
	for (int tries = 0; resolver_collect(&client), !(condition); usleep(1000))                 \
	assert_true(++tries < 20000)

static struct rdmac client;
static sem_t gate;
static atomic_int begun, ended, wakes_after_stop;
static _Atomic usec_t now;
static atomic_bool stopped;
static int answers, failures;

usec_t system_now(void)
{
	return now;
}

struct resolution resolution_look_up(const char *name)
{
	begun++;
	if (strstr(name, "slow"))
		sem_wait(&gate);
	ended++;
	return (struct resolution){ .count = 1 };
}

void agent_wake(struct agent *agent)
{
	wakes_after_stop += agent && stopped;
}

void client_on_resolved(struct rdmac *to UNUSED, const char *name UNUSED,
			const struct resolution *result)
{
	answers += result->count;
	failures += !result->count && !result->unknown;
}

static int begin(void **state UNUSED)
{
	client.agent = (struct agent *)&client;
	begun = ended = answers = failures = 0;
	stopped = false;
	return 0;
}

static void ask_slow_names(int count)
{
	char name[32];

	for (int i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "slow-%d", i);
		assert_int_equal(resolver_ask(&client, name), 0);
	}
}

static void let_pass(int count)
{
	while (count--)
		sem_post(&gate);
}

static void slow_name_is_shared_and_delays_no_other(void **state UNUSED)
{
	for (int i = 0; i < 1000; i++)
		ask_slow_names(1);
	assert_int_equal(resolver_ask(&client, "quick"), 0);
	AWAIT(answers == 1);
	let_pass(1);
	AWAIT(answers == 2);
	assert_int_equal(begun, 2);

	assert_int_equal(resolver_ask(&client, "quick"), 0);
	AWAIT(answers == 3);
	resolver_stop(&client);
}

static void names_wait_for_a_thread(void **state UNUSED)
{
	ask_slow_names(1000);
	AWAIT(begun == THREADS_MAX);
	let_pass(1000);
	AWAIT(answers == 1000);
	resolver_stop(&client);
}

static void queue_is_limited_in_size_and_time(void **state UNUSED)
{
	ask_slow_names(QUERIES_MAX);
	assert_int_equal(resolver_ask(&client, "one-more"), -EBUSY);
	AWAIT(begun == THREADS_MAX);
	now += SECOND;
	let_pass(THREADS_MAX);
	AWAIT(answers == THREADS_MAX && failures == QUERIES_MAX - THREADS_MAX);
	resolver_stop(&client);
}

static void stop_waits_for_no_lookup(void **state UNUSED)
{
	ask_slow_names(2 * THREADS_MAX);
	AWAIT(begun == THREADS_MAX);
	resolver_stop(&client);
	stopped = true;
	let_pass(THREADS_MAX);
	AWAIT(ended == THREADS_MAX);
	usleep(50000); /* time for a thread to do what it must not */
	assert_int_equal(begun, THREADS_MAX);
	assert_int_equal(wakes_after_stop, 0);
}

static time_t patience;

/* Moves the end of a fork's wait, so that a slow machine cannot reach it. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = syscall(SYS_clock_gettime, clock, time);

	time->tv_sec += clock == CLOCK_REALTIME ? patience : 0;
	return result;
}

static void end_lookup_soon(void)
{
	patience = 20;
	let_pass(1);
}

/* Handlers run in the reverse order of their registration, so the lookup ends as the fork waits. */
static void fork_waits_for_a_short_lookup_and_not_for_a_stuck_one(void **state UNUSED)
{
	int status;

	for (int stuck = 1; stuck >= 0; stuck--) {
		pid_t child;

		ask_slow_names(1);
		AWAIT(begun == 1);
		if (!stuck)
			pthread_atfork(end_lookup_soon, NULL, NULL);
		child = fork();
		if (!child)
			_exit(begun - ended);
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_int_equal(WEXITSTATUS(status), stuck);
	}
	resolver_stop(&client);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(slow_name_is_shared_and_delays_no_other, begin),
		cmocka_unit_test_setup(names_wait_for_a_thread, begin),
		cmocka_unit_test_setup(queue_is_limited_in_size_and_time, begin),
		cmocka_unit_test_setup(stop_waits_for_no_lookup, begin),
		cmocka_unit_test_setup(fork_waits_for_a_short_lookup_and_not_for_a_stuck_one,
				       begin),
	};

	sem_init(&gate, 0, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
