/*
 * For LD_PRELOAD: each SIGUSR2 prints the bytes that malloc has handed out. Unlike the resident
 * size, that does not move with fragmentation, so a leak of a few bytes a reconnect shows.
 */
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

static sigset_t wanted;

static void *report(void *unused)
{
	for (int number; !sigwait(&wanted, &number);) {
		struct mallinfo2 heap = mallinfo2();

		fprintf(stderr, "heap: %zu\n", heap.uordblks + heap.hblkhd);
	}
	return unused;
}

__attribute__((constructor)) static void start(void)
{
	pthread_t thread;

	/* khugepaged would raise the resident size at any moment, by filling a huge page. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR2);
	pthread_sigmask(SIG_BLOCK, &wanted, NULL);
	pthread_create(&thread, NULL, report, NULL);
}
