/*
 * The stub's access to the dynamic loader. The stub defines dlsym() and dlvsym() itself, so it
 * cannot call them by name.
 */
#pragma once

#include <features.h>
#include <stdbool.h>

/* The hooks need a few instructions of assembly. Without them, RTLD_NEXT would break. */
#if defined(__GLIBC__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#define HAVE_LOOKUP_HOOKS
#endif

#define LOADER_ERROR_MAX 512

/* What the program can see of our use of the loader. */
struct loader_state {
	int error_number;
	char error[LOADER_ERROR_MAX]; /* empty if dlerror() had nothing to report */
};

/* These two call no function that a sanitizer intercepts: its runtime uses dlsym() to start. */
bool names_equal(const char *a, const char *b);
/* Returns the dlsym(), or the dlvsym(), that the process would use without the stub. */
void *loader_next_lookup(bool versioned);

/* Calls that dlvsym(), or that dlsym() if `version` is NULL. RTLD_NEXT means after the stub. */
void *loader_look_up(void *handle, const char *name, const char *version);
bool loader_is_main_program(const void *address);

void loader_save(struct loader_state *state);
/* Discards our own errors. An error that was pending is pending again, with a prefix. */
void loader_restore(const struct loader_state *state);
