/*
 * iconv does the converting. Without a byte order mark nothing is guessed: the bytes pass through,
 * and since the cleaner drops NULs, the ASCII in wide text is read all the same.
 */
#include "cli/explain/encoding.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "cli/explain/codes.h"

#define MARK_MAX 4

static const struct {
	const char *bytes;
	size_t size;
	const char *charset;
} marks[] = {
	{ "\xff\xfe\0\0", 4, "UTF-32LE" },
	{ "\0\0\xfe\xff", 4, "UTF-32BE" },
	{ "\xff\xfe", 2, "UTF-16LE" },
	{ "\xfe\xff", 2, "UTF-16BE" },
};

void encoding_start(struct encoding *encoding, struct sink next)
{
	encoding->next = next;
	encoding->state = ENCODING_UNDECIDED;
	encoding->held = 0;
}

static void decide(struct encoding *encoding)
{
	encoding->state = ENCODING_BYTES;
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		if (encoding->held < marks[i].size ||
		    memcmp(encoding->block, marks[i].bytes, marks[i].size) != 0)
			continue;
		encoding->converter = iconv_open("UTF-8", marks[i].charset);
		encoding->unit = marks[i].size;
		if (encoding->converter != (iconv_t)-1)
			encoding->state = ENCODING_WIDE;
		return;
	}
}

static void convert(struct encoding *encoding)
{
	char *in = encoding->block;
	bool incomplete = false;

	while (encoding->held >= encoding->unit && !incomplete) {
		char converted[ENCODING_BLOCK], *out = converted;
		size_t room = sizeof(converted);

		if (iconv(encoding->converter, &in, &encoding->held, &out, &room) == (size_t)-1) {
			incomplete = errno == EINVAL;
			if (errno == EILSEQ) {
				in += encoding->unit;
				encoding->held -= encoding->unit;
			}
		}
		encoding->next.write(encoding->next.context, converted, out - converted);
	}
	memmove(encoding->block, in, encoding->held);
}

static void pass_on(struct encoding *encoding)
{
	if (encoding->state == ENCODING_UNDECIDED)
		decide(encoding);
	if (encoding->state == ENCODING_WIDE) {
		convert(encoding);
		return;
	}
	encoding->next.write(encoding->next.context, encoding->block, encoding->held);
	encoding->held = 0;
}

void encoding_write(struct encoding *encoding, const char *bytes, size_t size)
{
	while (size && encoding->state != ENCODING_BYTES) {
		size_t taken = MIN(size, sizeof(encoding->block) - encoding->held);

		memcpy(encoding->block + encoding->held, bytes, taken);
		encoding->held += taken;
		bytes += taken;
		size -= taken;
		if (encoding->held >= MARK_MAX)
			pass_on(encoding);
	}
	if (size)
		encoding->next.write(encoding->next.context, bytes, size);
}

void encoding_finish(struct encoding *encoding)
{
	pass_on(encoding);
	if (encoding->state == ENCODING_WIDE)
		iconv_close(encoding->converter);
	encoding->state = ENCODING_BYTES;
}
