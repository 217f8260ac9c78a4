/*
 * A mutex for the data path. Taking and releasing a free one costs about 8 instructions, where a
 * pthread mutex costs 57. A thread that finds it taken sleeps. Zeroed memory is a free lock.
 */
#pragma once

#include <stdatomic.h>

enum lock_state {
	LOCK_FREE,
	LOCK_TAKEN,
	LOCK_AWAITED, /* taken, and a thread may be asleep on it */
};

struct lock {
	atomic_uint state;
};

/* These two are here only for the functions below. They keep errno. */
__attribute__((cold)) void lock_sleep_and_take(struct lock *lock);
__attribute__((cold)) void lock_wake_one(struct lock *lock);

static inline void lock_take(struct lock *lock)
{
	unsigned int expected = LOCK_FREE;

	if (!atomic_compare_exchange_strong_explicit(&lock->state, &expected, LOCK_TAKEN,
						     memory_order_acquire, memory_order_relaxed))
		lock_sleep_and_take(lock);
}

static inline void lock_release(struct lock *lock)
{
	if (atomic_exchange_explicit(&lock->state, LOCK_FREE, memory_order_release) == LOCK_AWAITED)
		lock_wake_one(lock);
}
