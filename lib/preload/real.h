/*
 * Finds the functions that the stub stands in front of. Nothing is looked up before it is needed,
 * because the program may load libibverbs late. A library that has been found stays loaded, even
 * if the program closes it. These functions preserve errno and a pending dlerror().
 */
#pragma once

#include <stdbool.h>

#include "lib/preload/calls.h"

#define CALL_NUMBER(result, name, parameters, arguments) CALL_##name,
#define CALL_ONE(result, name, parameters, arguments) +1 /* NOLINT(bugprone-macro-parentheses) */

enum call {
	ALL_CALLS(CALL_NUMBER) CALL_COUNT
};

enum {
	VERBS_CALL_COUNT = VERBS_CALLS(CALL_ONE)
};

/* Returns CALL_COUNT for any other name. Calls nothing in libc. */
enum call call_named(const char *name);

/* Returns the definition in libibverbs or librdmacm, or NULL. */
void *real_in_library(enum call call);
/* Returns the definition in a later preloaded library if there is one, or else the above. */
void *real_next(enum call call);
/* Like real_next(), for any function of librdmacm. */
void *real_find_cm_call(const char *name);
/* Whether the program's verbs are in libibverbs.so.1, and not in a renamed or static copy. */
bool real_verbs_have_soname(void);
