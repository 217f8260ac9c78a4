/* A macro for tests that intercept a function with the linker's --wrap option. */
#pragma once

/* Starts the definition of the wrapper for `name`, which can call __real_name(). */
#define WRAP(type, name, ...)                                                                      \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)
