/*
 * Clean text: what the cleaner makes of a log, and all that the patterns see. Its only control
 * characters are '\n', which ends a line of the file, and SOFT_BREAK. Spaces come singly and
 * never next to a break. Bytes above 0x7f pass through unchecked.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Ends a message but not a line of the file: a lone CR, or "\n" inside a JSON string. */
#define SOFT_BREAK '\v'

/* How far before and after the start of a match anything may look. */
#define LOOK_BEHIND 256
#define LOOK_AHEAD 2048

struct span {
	const char *begin;
	const char *end;
};

/* Receives a stream in pieces of any size. */
struct sink {
	void (*write)(void *context, const char *bytes, size_t size);
	void *context;
};

/* Unlike <ctype.h>, these ignore the locale. */
static inline bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool is_alnum(char c)
{
	return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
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

/* Returns -1 for anything but a hex digit. */
static inline int hex_value(char c)
{
	if (is_digit(c))
		return c - '0';
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/*
 * Matches words, in any case, at the start of the text, and returns their end or NULL. A space or
 * an underscore also matches any blank, and a line may be cut in the middle of a word. This is
 * inline because most of the time goes here, nearly always to fail at the first byte.
 */
static inline const char *match_words(const char *words, size_t length, struct span text)
{
	const char *at = text.begin;

	for (size_t i = 0; i < length && words[i]; i++, at++) {
		char want = words[i];

		if (at == text.end)
			return NULL;
		if (*at == want || to_lower(*at) == to_lower(want) ||
		    (is_blank(*at) && (want == ' ' || want == '_')))
			continue;
		if (*at != '\n' || i == 0 || ++at == text.end || to_lower(*at) != to_lower(want))
			return NULL;
	}
	return at;
}
