/* The adoption layer's table of objects: against a model, beside other threads, and after a fork.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "lib/adopt/objects.h"
#include "tests/unit/support.h"

#define KEYS 32

/* Keys are addresses in here. Each half of `keys` shares one chain. */
static char space[64 << OBJECT_BUCKET_BITS];
static char *keys[KEYS];
static atomic_bool stop;

static int find_colliding_keys(void **state UNUSED)
{
	for (int half = 0; half < 2; half++) {
		int found = 0;

		for (size_t i = 0; i < sizeof(space) && found < KEYS / 2; i++)
			if (object_bucket(&space[i]) == object_bucket(&space[half]))
				keys[half * KEYS / 2 + found++] = &space[i];
		if (found < KEYS / 2)
			return -1;
	}
	return 0;
}

static int remove_keys(void **state UNUSED)
{
	for (int i = 0; i < KEYS; i++)
		object_remove(keys[i]);
	return 0;
}

static void test_agrees_with_a_model(void **state UNUSED)
{
	void *model[KEYS] = { 0 };

	random_seed(1);
	for (int step = 0; step < 20000; step++) {
		unsigned int i = random_below(KEYS), action = random_below(4);
		void *object = &space[random_below(3)];

		if (action < 2) {
			assert_int_equal(object_add(keys[i], object), 0);
			model[i] = object;
		} else if (action == 2) {
			object_remove(keys[i]);
			model[i] = NULL;
		} else {
			object_remove_if(keys[i], object);
			model[i] = model[i] == object ? NULL : model[i];
		}
		for (i = 0; i < KEYS; i++)
			assert_ptr_equal(object_find(keys[i]), model[i]);
		assert_null(object_find(NULL));
	}
}

static void test_churn_takes_no_more_memory(void **state UNUSED)
{
	size_t before = 0;

	for (size_t i = 0; i < 200000; i++) {
		assert_int_equal(object_add(&space[i + KEYS], space), 0);
		object_remove(&space[i]);
		if (i == 2 * (size_t)KEYS)
			before = mallinfo2().uordblks;
	}
	assert_int_equal(mallinfo2().uordblks, before);
	for (size_t i = 0; i < KEYS; i++)
		object_remove(&space[200000 + i]);
}

/* Moves entries from one chain to the other. It leaves keys[0] and keys[1] alone. */
static void *churn(void *unused)
{
	while (!stop) {
		char *key = keys[2 + random_below(KEYS - 2)];

		if (object_find(key))
			object_remove(key);
		else if (object_add(key, key))
			abort();
	}
	return unused;
}

static void test_lookup_is_right_while_other_keys_change(void **state UNUSED)
{
	unsigned int wrong = 0;
	pthread_t thread;

	random_seed(2);
	assert_int_equal(pthread_create(&thread, NULL, churn, NULL), 0);
	for (int round = 0; round < 100000; round++) {
		/* Adding it again puts it behind the entries that change. */
		wrong += object_add(keys[0], space) != 0;
		for (int i = 0; i < 4; i++)
			wrong += object_find(keys[0]) != space || object_find(keys[1]);
		object_remove(keys[0]);
	}
	stop = true;
	pthread_join(thread, NULL);
	assert_int_equal(wrong, 0);
}

static void test_child_keeps_only_inherited_keys(void **state UNUSED)
{
	for (int i = 0; i < KEYS; i++)
		assert_int_equal((i % 3 ? object_add : object_add_inherited)(keys[i], space), 0);
	objects_after_fork();
	for (int i = 0; i < KEYS; i++)
		assert_ptr_equal(object_find(keys[i]), i % 3 ? NULL : space);
	assert_int_equal(object_add(keys[1], keys[1]), 0);
	assert_ptr_equal(object_find(keys[1]), keys[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_agrees_with_a_model, remove_keys),
		cmocka_unit_test(test_churn_takes_no_more_memory),
		cmocka_unit_test_teardown(test_lookup_is_right_while_other_keys_change,
					  remove_keys),
		cmocka_unit_test_teardown(test_child_keeps_only_inherited_keys, remove_keys),
	};

	return cmocka_run_group_tests(tests, find_colliding_keys, NULL);
}
