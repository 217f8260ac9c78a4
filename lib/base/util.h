/* Macros, time units and string helpers for the library, the daemon and rdmactl. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

/* Unlike those of <sys/param.h>, these evaluate each argument once: one often reads the clock. */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(<, a, b, __COUNTER__)
#define MAX(a, b) PICK(>, a, b, __COUNTER__)
#define PICK(wins, a, b, unique) PICK_AS(wins, a, b, unique)
#define PICK_AS(wins, a, b, unique)                                                                \
	({                                                                                         \
		__typeof__((a) + (b)) first##unique = (a), second##unique = (b);                   \
		first##unique wins second##unique ? first##unique : second##unique;                \
	})

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define UNUSED __attribute__((unused))

/* Microseconds on a monotonic clock. */
typedef int64_t usec_t;
#define MSEC ((usec_t)1000)
#define SECOND (1000 * MSEC)
#define NEVER INT64_MAX

/* Copies as much as fits, always terminated. */
void text_copy(char *to, size_t size, const char *from);
#define TEXT_COPY(array, from) text_copy(array, sizeof(array), from)
/* Appends as much of the formatted text as fits. */
void text_append(char *to, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);
#define TEXT_APPEND(array, ...) text_append(array, sizeof(array), __VA_ARGS__)

/* Replaces each byte that is not printable ASCII with '?', so untrusted text is safe to show. */
void text_make_printable(char *text);
