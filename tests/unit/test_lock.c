/* Tests that the data path's lock excludes other threads, and wakes every one that sleeps on it. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "lib/base/lock.h"
#include "tests/unit/support.h"

#define THREADS 4
#define ROUNDS 2000

static struct lock lock;
static unsigned int total, errnos_changed;

/* The yield lets the others find the lock taken, even on one CPU. */
static void *count(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		unsigned int before;

		errno = EDOM;
		lock_take(&lock);
		errnos_changed += errno != EDOM;
		before = total;
		if (i % 16 == 0)
			sched_yield();
		total = before + 1;
		lock_release(&lock);
	}
	return unused;
}

static void test_no_update_and_no_sleeper_is_lost(void **state)
{
	pthread_t threads[THREADS];

	(void)state;
	lock_take(&lock);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, count, NULL), 0);
	while (lock.state != LOCK_AWAITED)
		sched_yield();
	assert_int_equal(total, 0);
	lock_release(&lock);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(total, THREADS * ROUNDS);
	assert_int_equal(errnos_changed, 0);
	assert_int_equal(lock.state, LOCK_FREE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_no_update_and_no_sleeper_is_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
