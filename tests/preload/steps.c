/*
 * Runs the steps that its arguments name. It is built as a program and as a plugin, each with and
 * without LINKED, which links the fake libraries. A SYMBOL is NAME or NAME@VERSION.
 *
 *   open=FILE    dlopen() with RTLD_LOCAL; later lookups use this handle
 *   close        dlclose() it
 *   default, next, global
 *                later lookups use RTLD_DEFAULT, RTLD_NEXT or dlopen(NULL)
 *   find=SYMBOL  print the file that a lookup finds it in, and dlerror()
 *   use=SYMBOL   look it up and call it
 *   plugin=FILE  load that plugin with RTLD_LOCAL, and let it run the remaining steps
 *   fail         cause an error for dlerror()
 *   dlerror      print dlerror()
 *
 * Only with LINKED:
 *
 *   call=NAME    call it as the linker bound it
 *   race         call ibv_open_device() in THREADS threads at once
 *   cancel       cancel a thread in ibv_get_async_event(), whose handler calls ibv_destroy_qp()
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "tests/preload/trace.h"

#define THREADS 8
#define UNTOUCHED_ERRNO EDOM

void run_steps(char **steps);

static void *handle;

static void *require(void *pointer)
{
	if (!pointer) {
		fprintf(stderr, "a step failed: %s\n", dlerror());
		exit(EXIT_FAILURE);
	}
	return pointer;
}

/* No call has more than six parameters, and each is passed in a register. */
static void call(void *function, bool returns)
{
	int result;

	errno = UNTOUCHED_ERRNO;
	result = ((int (*)(long, long, long, long, long, long))function)(1, 2, 3, 4, 5, 6);
	printf("result %d errno %d\n", returns ? result : FAKE_RESULT, errno);
}

static void *look_up(char *symbol)
{
	const char *name = strsep(&symbol, "@");
	void *volatile found = symbol ? dlvsym(handle, name, symbol) : dlsym(handle, name);

	return found;
}

static void find(char *symbol)
{
	const char *error;
	int error_number;
	Dl_info info;
	void *found;

	errno = UNTOUCHED_ERRNO;
	found = look_up(symbol);
	error_number = errno;
	error = dlerror();
	printf("found %s errno %d error %s\n",
	       found && dladdr(found, &info) ? basename(info.dli_fname) : "nothing", error_number,
	       error ? error : "none");
}

#ifdef LINKED

static void *linked(const char *wanted)
{
#define MATCH(result, name, parameters, arguments)                                                 \
	if (!strcmp(wanted, #name))                                                                \
		return name;
	ALL_CALLS(MATCH)
	return NULL;
}

static bool has_result(const char *wanted)
{
#define IS_NOT(result, name, parameters, arguments) strcmp(wanted, #name) != 0 &&
	return CM_VOID_CALLS(IS_NOT) true;
}

static void *open_device(void *barrier)
{
	pthread_barrier_wait(barrier);
	return ibv_open_device(NULL);
}

static void race(void)
{
	pthread_t threads[THREADS];
	pthread_barrier_t barrier;

	pthread_barrier_init(&barrier, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, open_device, &barrier);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void destroy_qp(void *qp)
{
	ibv_destroy_qp(qp);
}

static void *wait_for_event(void *barrier)
{
	/* The request is pending from here on. The first cancellation point is in the library. */
	pthread_barrier_wait(barrier);
	pthread_cleanup_push(destroy_qp, NULL);
	ibv_get_async_event(NULL, NULL);
	pthread_cleanup_pop(0);
	return NULL;
}

static void cancel(void)
{
	pthread_barrier_t barrier;
	pthread_t thread;

	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, wait_for_event, &barrier);
	pthread_cancel(thread);
	pthread_barrier_wait(&barrier);
	pthread_join(thread, NULL);
}

#endif

static void run_step(const char *step, char *value)
{
	if (!strcmp(step, "open"))
		handle = require(dlopen(value, RTLD_NOW | RTLD_LOCAL));
	else if (!strcmp(step, "close"))
		dlclose(require(handle));
	else if (!strcmp(step, "default"))
		handle = RTLD_DEFAULT;
	else if (!strcmp(step, "next"))
		handle = RTLD_NEXT;
	else if (!strcmp(step, "global"))
		handle = dlopen(NULL, RTLD_NOW);
	else if (!strcmp(step, "find"))
		find(require(value));
	else if (!strcmp(step, "use"))
		call(require(look_up(require(value))), true);
	else if (!strcmp(step, "fail"))
		(void)dlsym(RTLD_DEFAULT, "missing_in_program");
	else if (!strcmp(step, "dlerror"))
		printf("dlerror %s\n", dlerror() ?: "none");
#ifdef LINKED
	else if (!strcmp(step, "call"))
		call(require(linked(require(value))), has_result(value));
	else if (!strcmp(step, "race"))
		race();
	else if (!strcmp(step, "cancel"))
		cancel();
#endif
	else
		require(NULL);
}

void run_steps(char **steps)
{
	for (; *steps; steps++) {
		char *value = *steps;
		const char *step = strsep(&value, "=");

		if (!strcmp(step, "plugin")) {
			void *plugin = require(dlopen(value, RTLD_NOW | RTLD_LOCAL));

			((__typeof__(run_steps) *)require(dlsym(plugin, __func__)))(steps + 1);
			return;
		}
		run_step(step, value);
	}
}

int main(int argc, char **argv)
{
	(void)argc;
	run_steps(argv + 1);
	return EXIT_SUCCESS;
}
