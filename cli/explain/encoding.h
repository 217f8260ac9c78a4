/* Turns a stream that starts with a UTF-16 or UTF-32 byte order mark into UTF-8. */
#pragma once

#include <iconv.h>

#include "cli/explain/text.h"

#define ENCODING_BLOCK 16384

struct encoding {
	struct sink next;
	enum {
		ENCODING_UNDECIDED,
		ENCODING_BYTES,
		ENCODING_WIDE
	} state;
	iconv_t converter;
	size_t unit;
	size_t held;
	char block[ENCODING_BLOCK];
};

void encoding_start(struct encoding *encoding, struct sink next);
void encoding_write(struct encoding *encoding, const char *bytes, size_t size);
/* Passes on what is held and frees the converter. */
void encoding_finish(struct encoding *encoding);
