/*
 * Defines the calls of calls.h, and loads the layer at the first ibv_open_device().
 *
 *   program -> stub_NAME -> the layer -> real_NAME -> a later preload -> libibverbs or librdmacm
 *
 * stub_NAME skips the layer if there is none, or if this thread is already inside a real verbs
 * call.
 */
#include "lib/preload/stub.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "lib/preload/loader.h"

#define LAYER_FILE "librdmad-adopt.so"
#define EXPORTED __attribute__((visibility("default")))

#define BIT(call) ((uint64_t)1 << (call))
#define STARTING BIT(CALL_COUNT)
#define SKIPS_LAYER ((BIT(VERBS_CALL_COUNT) - 1) | STARTING)
_Static_assert(CALL_COUNT < 64, "each call needs a bit of `running`");

/* A bit for each real call that this thread is inside. This model needs no call into ld.so. */
static __thread uint64_t running __attribute__((tls_model("initial-exec")));

static const struct calls *_Atomic layer;
static __typeof__(rdmad_adopt_start) *_Atomic layer_start;

static void restore_running(void *before)
{
	running = *(uint64_t *)before;
}

/* What a call returns if the program's library does not have it. */
#define UNSUPPORTED(result) (errno = EOPNOTSUPP, _Generic((result)0, int : -1, default : NULL))

/* A thread may be cancelled in a call that blocks, and then use verbs in its cleanup handlers. */
#define DEFINE_REAL(result, name, parameters, arguments)                                           \
	static result real_##name parameters                                                       \
	{                                                                                          \
		__typeof__(name) *volatile next = real_next(CALL_##name);                          \
		uint64_t before = running;                                                         \
		__typeof__(result) volatile value;                                                 \
                                                                                                   \
		if (!next)                                                                         \
			return UNSUPPORTED(result);                                                \
		pthread_cleanup_push(restore_running, &before);                                    \
		running |= BIT(CALL_##name);                                                       \
		value = next arguments;                                                            \
		pthread_cleanup_pop(true);                                                         \
		return value;                                                                      \
	}
VERBS_CALLS(DEFINE_REAL)
CM_CALLS(DEFINE_REAL)
MLX5_CALLS(DEFINE_REAL)

#define DEFINE_VOID_REAL(result, name, parameters, arguments)                                      \
	static void real_##name parameters                                                         \
	{                                                                                          \
		__typeof__(name) *volatile next = real_next(CALL_##name);                          \
		uint64_t before = running;                                                         \
                                                                                                   \
		if (!next)                                                                         \
			return;                                                                    \
		pthread_cleanup_push(restore_running, &before);                                    \
		running |= BIT(CALL_##name);                                                       \
		next arguments;                                                                    \
		pthread_cleanup_pop(true);                                                         \
	}
CM_VOID_CALLS(DEFINE_VOID_REAL)

#define REAL_MEMBER(result, name, parameters, arguments) .name = real_##name,
static const struct preload preload = {
	.real = { ALL_CALLS(REAL_MEMBER) },
	.find_cm_call = real_find_cm_call,
};

static void *load_layer(void)
{
	char path[PATH_MAX];
	const char *slash;
	void *handle;
	Dl_info stub;

	if (!dladdr(&preload, &stub) || !(slash = strrchr(stub.dli_fname, '/')))
		return NULL;
	if (snprintf(path, sizeof(path), "%.*s/" LAYER_FILE, (int)(slash - stub.dli_fname),
		     stub.dli_fname) >= (int)sizeof(path))
		return NULL;
	handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	return handle ? loader_look_up(handle, "rdmad_adopt_start", NULL) : NULL;
}

static void call_layer_start(void)
{
	if (layer_start)
		layer = layer_start(&preload);
}

static void start_layer(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static _Atomic bool tried;
	struct loader_state state;
	int cancel_state;
	void *start;

	if (tried)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	loader_save(&state);
	running |= STARTING;
	/*
	 * The layer links libibverbs.so.1, which must not become a second copy in the process. It
	 * is loaded outside pthread_once(), where a thread that holds the loader's lock may be
	 * waiting.
	 */
	start = real_verbs_have_soname() ? load_layer() : NULL;
	if (start)
		layer_start = start;
	pthread_once(&once, call_layer_start);
	tried = true;
	running &= ~STARTING;
	loader_restore(&state);
	pthread_setcancelstate(cancel_state, NULL);
}

static const struct calls *calls_for(enum call call)
{
	if (running & SKIPS_LAYER)
		return &preload.real;
	if (call == CALL_ibv_open_device)
		start_layer();
	return layer ? layer : &preload.real;
}

/*
 * A later preload that asks dlsym() for the library's function is given ours. When it calls that,
 * the call is already running, and must go to the library and not to that preload again.
 */
#define FUNCTION_FOR(name)                                                                         \
	(running & BIT(CALL_##name) ? (__typeof__(name) *)real_in_library(CALL_##name)             \
				    : calls_for(CALL_##name)->name)

#define EXPORT_STUB(result, name, parameters, arguments)                                           \
	EXPORTED __typeof__(name)(name) __attribute__((alias("stub_" #name)));

#define DEFINE_STUB(result, name, parameters, arguments)                                           \
	static result stub_##name parameters                                                       \
	{                                                                                          \
		__typeof__(name) *function = FUNCTION_FOR(name);                                   \
                                                                                                   \
		return function ? function arguments : UNSUPPORTED(result);                        \
	}

#define DEFINE_VOID_STUB(result, name, parameters, arguments)                                      \
	static void stub_##name parameters                                                         \
	{                                                                                          \
		__typeof__(name) *function = FUNCTION_FOR(name);                                   \
                                                                                                   \
		if (function)                                                                      \
			function arguments;                                                        \
	}

VERBS_CALLS(DEFINE_STUB)
CM_CALLS(DEFINE_STUB)
MLX5_CALLS(DEFINE_STUB)
CM_VOID_CALLS(DEFINE_VOID_STUB)
ALL_CALLS(EXPORT_STUB)

#define STUB_ADDRESS(result, name, parameters, arguments) stub_##name,

void *stub_function(enum call call)
{
	static void *const functions[] = { ALL_CALLS(STUB_ADDRESS) };

	return functions[call];
}

/*
 * A shared ASan runtime ends the program if any library is loaded before it, in case that library
 * replaces malloc(). The stub does not.
 */
EXPORTED const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
