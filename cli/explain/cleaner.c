/*
 * Input is gathered into blocks, without its NULs. The last ESCAPE_MAX bytes of a block wait for
 * the next, so an escape sequence is always seen whole and needs no state. A NUL ends the block
 * and stops every look ahead.
 */
#include "cli/explain/cleaner.h"

#include <string.h>
#include <sys/param.h>

#include "cli/explain/codes.h"

#define ESC '\x1b'
#define SEQUENCE_MAX 48
#define ESCAPE_MAX 64

/* How JSON, C, rsyslog, cat -v and web pages write the characters that matter here. */
static const struct {
	const char *text;
	char meaning; /* NUL stands for nothing. */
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

/* out[-1] is always the latest clean byte. */
static char *put_special(char *out, char c)
{
	if (c == '\n' || c == '\r') {
		if (c == '\r' && is_break(out[-1]))
			return out;
		if (out[-1] == ' ' || out[-1] == SOFT_BREAK)
			out--;
		*out++ = c == '\n' ? '\n' : SOFT_BREAK;
	} else if ((unsigned char)c <= ' ' || c == 0x7f) {
		if (c && !is_blank(out[-1]))
			*out++ = ' ';
	} else if (c != '>' || !is_break(out[-1])) {
		*out++ = c;
	}
	return out;
}

/* How many of the next LANES bytes can be copied as they are. */
static size_t plain_length(const char *in, bool after_blank)
{
	lanes c = lanes_load(in);
	uint32_t spaces = lanes_to_bits(c == ' ');
	uint32_t special = lanes_to_bits((c < ' ') | (c == 0x7f) | (c == '>') | (c == '\\') |
					 (c == '#') | (c == '^') | (c == 0xc2) | (c == 0xef));

	return __builtin_ctz(special | (spaces & (spaces << 1 | after_blank)) | 1U << LANES);
}

static void clean_block(struct cleaner *cleaner, size_t keep)
{
	const char *in = cleaner->in, *end = in + cleaner->held, *stop = end - keep;
	char *out = cleaner->out, *first = cleaner->has_last ? out : out + 1;
	bool after_blank = is_blank(cleaner->last);

	cleaner->in[cleaner->held] = '\0';
	*out++ = cleaner->last;
	while (in < stop) {
		size_t plain = plain_length(in, after_blank);
		char c;

		memcpy(out, in, LANES);
		if (plain == LANES) {
			after_blank = in[LANES - 1] == ' ';
			in += LANES;
			out += LANES;
			continue;
		}
		in += plain;
		out += plain;
		if (in >= stop)
			break;
		c = unescape(&in);
		if (c == ESC)
			in = skip_sequence(in);
		else
			out = put_special(out, c);
		after_blank = is_blank(out[-1]);
	}
	if (out > first) {
		cleaner->next.write(cleaner->next.context, first, out - 1 - first);
		cleaner->last = out[-1];
		cleaner->has_last = true;
	}
	cleaner->held = end - in;
	memmove(cleaner->in, in, cleaner->held);
}

static size_t copy_without_nuls(char *to, const char *from, size_t size)
{
	size_t kept = 0;

	if (!memchr(from, '\0', size)) {
		memcpy(to, from, size);
		return size;
	}
	for (size_t i = 0; i < size; i++) {
		to[kept] = from[i];
		kept += from[i] != '\0';
	}
	return kept;
}

void cleaner_start(struct cleaner *cleaner, struct sink next)
{
	cleaner->next = next;
	cleaner->last = '\n';
	cleaner->has_last = false;
	cleaner->held = 0;
}

void cleaner_write(struct cleaner *cleaner, const char *bytes, size_t size)
{
	while (size) {
		size_t taken = MIN(size, CLEANER_BLOCK - cleaner->held);

		cleaner->held += copy_without_nuls(cleaner->in + cleaner->held, bytes, taken);
		bytes += taken;
		size -= taken;
		if (cleaner->held > CLEANER_BLOCK / 2)
			clean_block(cleaner, ESCAPE_MAX);
	}
}

void cleaner_finish(struct cleaner *cleaner)
{
	clean_block(cleaner, 0);
	if (cleaner->has_last)
		cleaner->next.write(cleaner->next.context, &cleaner->last, 1);
}
