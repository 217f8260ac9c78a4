/*
 * Tests the timer heap by comparing it with a simple array under random operations, on a fake
 * clock.
 */
#include "lib/base/system.h"
#include "lib/base/timer.h"
#include "tests/unit/support.h"

#define TIMERS 48
#define SEEDS 40
#define STEPS 2000

static struct model {
	struct timer timer;
	usec_t due;
	unsigned int order; /* its place in the order of arming; 0 if not armed */
} models[TIMERS];

static struct timers timers;
static unsigned int armed, fired;
static usec_t clock_now;

usec_t system_now(void)
{
	return clock_now;
}

void system_random(void *buffer, size_t size)
{
	random_bytes(buffer, size);
}

static struct model *earliest(void)
{
	struct model *best = NULL;

	for (struct model *m = models; m < models + TIMERS; m++)
		if (m->order && (!best || m->due < best->due ||
				 (m->due == best->due && m->order < best->order)))
			best = m;
	return best;
}

/* There are few distinct delays, so that many timers are due at the same moment. */
static void start_or_stop_one(void)
{
	struct model *model = &models[random_below(TIMERS)];
	usec_t delay = random_below(30);

	if (random_below(4)) {
		timer_start(&model->timer, delay);
		model->due = clock_now + delay;
		model->order = ++armed;
	} else {
		timer_stop(&model->timer);
		model->order = 0;
	}
}

static void on_fire(void *owner)
{
	struct model *model = owner;

	assert_ptr_equal(model, earliest());
	assert_true(model->due <= clock_now && !timer_running(&model->timer));
	model->order = 0;
	fired++;
	if (random_below(2))
		start_or_stop_one();
}

static void step(void)
{
	const struct model *next = earliest();
	bool due = next && next->due <= clock_now;

	assert_int_equal(timers_next(&timers), next ? next->due : NEVER);
	if (random_below(2))
		start_or_stop_one();
	else
		assert_int_equal(timers_fire_one(&timers), due);
	clock_now += !random_below(3);
	for (const struct model *m = models; m < models + TIMERS; m++)
		assert_int_equal(timer_running(&m->timer), m->order != 0);
}

static void test_timers_fire_by_time_and_then_in_the_order_of_arming(void **state UNUSED)
{
	for (unsigned int seed = 1; seed <= SEEDS; seed++) {
		random_seed(seed);
		timers = (struct timers){ 0 };
		fired = 0;
		for (struct model *m = models; m < models + TIMERS; m++) {
			m->order = 0;
			timer_init(&m->timer, &timers, on_fire, m);
		}
		for (int i = 0; i < STEPS; i++)
			step();
		assert_true(fired > STEPS / 10);
	}
}

static void test_backoff_doubles_to_its_limit_with_jitter_in_the_upper_half(void **state UNUSED)
{
	static const struct {
		unsigned int failures;
		usec_t most;
	} cases[] = { { 0, 20 }, { 1, 40 }, { 4, 320 }, { 5, 400 }, { 64, 400 }, { -1U, 400 } };

	random_seed(1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		usec_t lowest = NEVER, highest = 0;

		for (int draw = 0; draw < 5000; draw++) {
			usec_t delay = backoff(20, 400, cases[i].failures);

			lowest = MIN(lowest, delay);
			highest = MAX(highest, delay);
		}
		assert_int_equal(lowest, cases[i].most / 2);
		assert_int_equal(highest, cases[i].most);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_timers_fire_by_time_and_then_in_the_order_of_arming),
		cmocka_unit_test(test_backoff_doubles_to_its_limit_with_jitter_in_the_upper_half),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
