/* Background threads, which must not take the signals of the program that they run in. */
#pragma once

#include <pthread.h>

/* Starts a thread with every signal blocked. Returns 0 or a negative errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
