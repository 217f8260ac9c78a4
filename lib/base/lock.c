/* What a thread does when it finds a lock taken or awaited. */
#include "lib/base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

static void futex(struct lock *lock, int operation, unsigned int value)
{
	int saved = errno;

	syscall(SYS_futex, &lock->state, operation, value, NULL);
	errno = saved;
}

/* It cannot know whether others still sleep, so it leaves the lock marked as awaited. */
void lock_sleep_and_take(struct lock *lock)
{
	while (atomic_exchange_explicit(&lock->state, LOCK_AWAITED, memory_order_acquire) !=
	       LOCK_FREE)
		futex(lock, FUTEX_WAIT_PRIVATE, LOCK_AWAITED);
}

void lock_wake_one(struct lock *lock)
{
	futex(lock, FUTEX_WAKE_PRIVATE, 1);
}
