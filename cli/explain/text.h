/*
 * Defines clean text, which the cleaner makes of a log and the patterns are matched against.
 *
 * Clean text is UTF-8. Its only ASCII control characters are '\n', which ends a line of the file,
 * and SOFT_BREAK. Both are called breaks. A space is never next to another space or to a break.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Ends a message but not a line of the file: a lone CR, or "\n" inside a JSON string. */
#define SOFT_BREAK '\v'

/* How many bytes before and after the start of a match may be examined. */
#define LOOK_BEHIND 256
#define LOOK_AHEAD 2048

struct span {
	const char *begin;
	const char *end;
};

/* Copies as much as fits, always terminated. */
static inline void span_copy(char *to, size_t size, struct span text)
{
	size_t length = text.end - text.begin;

	length = length < size ? length : size - 1;
	memcpy(to, text.begin, length);
	to[length] = '\0';
}

/* Unlike <ctype.h>, these ignore the locale. */
static inline bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool is_letter(char c)
{
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool is_alnum(char c)
{
	return is_digit(c) || is_letter(c);
}

static inline bool is_break(char c)
{
	return c == '\n' || c == SOFT_BREAK;
}

static inline bool is_blank(char c)
{
	return c == ' ' || is_break(c);
}

static inline char to_lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}
