/* Implements the cleaner. A NUL after the block in cleaner->in stops every look ahead. */
#include "cli/explain/cleaner.h"

#include <string.h>

#include "lib/base/util.h"

#define SEQUENCE_MAX 48
#define ESCAPE_MAX 64

/* How JSON, C, rsyslog, cat -v and web pages write the characters that matter here. */
static const struct {
	const char *text;
	char meaning; /* NUL means that the text is dropped. */
} escapes[] = {
	{ "\\n", '\r' },    { "\\r", '\r' },	 { "\\t", ' ' },      { "\\\"", '"' },
	{ "\\\\", '\\' },   { "\\/", '/' },	 { "\\u001b", ESC },  { "\\u001B", ESC },
	{ "\\x1b", ESC },   { "\\033", ESC },	 { "\\u003c", '<' },  { "\\u003e", '>' },
	{ "\\u003d", '=' }, { "\\u0027", '\'' }, { "#012", '\r' },    { "#011", ' ' },
	{ "#033", ESC },    { "^[", ESC },	 { "\xc2\xa0", ' ' }, { "\xef\xbb\xbf", '\0' },
};

static char unescape(const char **in)
{
	const char *at = *in;

	if ((unsigned char)*at > ' ' && *at != '>') {
		for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
			const char *text = escapes[i].text;

			if (text[0] == at[0] && text[1] == at[1] &&
			    strncmp(at, text, strlen(text)) == 0) {
				*in += strlen(text);
				return escapes[i].meaning;
			}
		}
	}
	return *(*in)++;
}

/* Skips what follows ESC in a colour or cursor sequence, or in tput's "ESC ( B". */
static const char *skip_sequence(const char *in)
{
	size_t i = 1;

	if (in[0] == '(' && in[1] == 'B')
		return in + 2;
	if (in[0] != '[')
		return in;
	while (i < SEQUENCE_MAX && in[i] >= ' ' && in[i] <= '?')
		i++;
	return in[i] >= '@' && in[i] <= '~' ? in + i + 1 : in;
}

/* Appends c to the clean text, or merges it with out[-1]. Returns the new end. */
static char *put_special(char *out, char c)
{
	if (c == '\n' || c == '\r') {
		if (c == '\r' && is_break(out[-1]))
			return out;
		if (out[-1] == ' ' || out[-1] == SOFT_BREAK)
			out--;
		*out++ = c == '\n' ? '\n' : SOFT_BREAK;
	} else if (c == ' ') {
		if (!is_blank(out[-1]))
			*out++ = ' ';
	} else if (c && (c != '>' || !is_break(out[-1]))) {
		*out++ = c;
	}
	return out;
}

/* The bytes that may need a change: the controls, '>', and those that start an escape. */
static const char special[] = "\n\r\x1b>\\#^\xc2\xef";

static void clean_block(struct cleaner *cleaner, size_t keep)
{
	const char *in = cleaner->in, *end = in + cleaner->held, *stop = end - keep;
	char clean[CLEANER_BLOCK + 1], *out = clean, *first = cleaner->has_last ? out : out + 1;
	const char *two_spaces = NULL, *next_special = NULL;

	cleaner->in[cleaner->held] = '\0';
	*out++ = cleaner->last;
	while (in < stop) {
		size_t plain = 0;
		char c;

		if (!two_spaces || two_spaces < in)
			two_spaces = strstr(in, "  ") ?: end;
		if (!next_special || next_special < in)
			next_special = in + strcspn(in, special);
		if (*in != ' ')
			plain = MIN(next_special - in, two_spaces - in);
		memcpy(out, in, plain);
		in += plain;
		out += plain;
		if (in >= stop)
			break;
		c = unescape(&in);
		if (c == ESC)
			in = skip_sequence(in);
		else
			out = put_special(out, c);
	}
	if (out > first) {
		matcher_write(cleaner->matcher, first, out - 1 - first);
		cleaner->last = out[-1];
		cleaner->has_last = true;
	}
	cleaner->held = end - in;
	memmove(cleaner->in, in, cleaner->held);
}

void cleaner_start(struct cleaner *cleaner, struct matcher *matcher)
{
	cleaner->matcher = matcher;
	cleaner->last = '\n';
	cleaner->has_last = false;
	cleaner->held = 0;
}

void cleaner_write(struct cleaner *cleaner, const char *text, size_t size)
{
	while (size) {
		size_t taken = MIN(size, CLEANER_BLOCK - cleaner->held);

		memcpy(cleaner->in + cleaner->held, text, taken);
		cleaner->held += taken;
		text += taken;
		size -= taken;
		if (cleaner->held > CLEANER_BLOCK / 2)
			clean_block(cleaner, ESCAPE_MAX);
	}
}

void cleaner_finish(struct cleaner *cleaner)
{
	clean_block(cleaner, 0);
	if (cleaner->has_last)
		matcher_write(cleaner->matcher, &cleaner->last, 1);
}
