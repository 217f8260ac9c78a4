/* Decodes a file with ICU, feeds the cleaner, and tells text from binary. */
#include "cli/explain/scanner.h"

#include <errno.h>
#include <stdlib.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>

#include "cli/explain/cleaner.h"
#include "cli/explain/collector.h"

#define DECODE_BLOCK 4096
/* A byte decodes to at most two UTF-16 units, and ICU may hold a few bytes of the last block. */
#define UNITS_MAX (2 * DECODE_BLOCK + 16)
#define HEADER_LENGTH 16
#define SHORT_FILE 256
#define ASCII_RUN 16
#define REPLACEMENT_CHARACTER 0xfffd

struct file_counts {
	uint64_t units; /* UTF-16 units, which are nearly the same as characters. */
	uint64_t nuls;
	uint64_t invalid;
	uint64_t controls; /* Control and private-use characters that logs do not normally hold. */
	uint64_t errors;   /* Matches of errors, including flushes. */
	bool has_early_control, has_binary_header;
};

struct scanner {
	UConverter *converter;
	UErrorCode status;
	UChar units[UNITS_MAX];
	struct file_counts counts;
	struct cleaner cleaner;
	struct matcher *matcher;
	struct collector collector;
};

static void on_match(void *context, const struct match *match)
{
	struct scanner *scanner = context;

	scanner->counts.errors += match->format->role < ROLE_DETAIL;
	collector_add(&scanner->collector, match);
}

int scanner_new(struct scanner **out)
{
	struct scanner *scanner = calloc(1, sizeof(*scanner));
	int r;

	if (!scanner)
		return -ENOMEM;
	r = collector_prepare() ?: matcher_new(&scanner->matcher, on_match, scanner);
	if (r < 0) {
		free(scanner);
		return r;
	}
	*out = scanner;
	return 0;
}

void scanner_free(struct scanner *scanner)
{
	if (scanner)
		matcher_free(scanner->matcher);
	free(scanner);
}

void scanner_start_file(struct scanner *scanner, const char *name)
{
	scanner->status = U_ZERO_ERROR;
	scanner->counts = (struct file_counts){ 0 };
	cleaner_start(&scanner->cleaner, scanner->matcher);
	collector_start_file(&scanner->collector, name);
}

static void count_character(struct file_counts *counts, UChar32 c, bool is_in_header)
{
	/* Terminals use ESC, and BEL to SI (7 to 15). */
	bool is_control = (U_GET_GC_MASK(c) & (U_GC_CC_MASK | U_GC_CO_MASK)) && c != 0 &&
			  c != ESC && (c < 7 || c > 15);

	/* UTF-16 without a byte order mark has NULs too, but its first one follows ASCII. */
	if (is_in_header && c == 0 && counts->invalid && !counts->nuls)
		counts->has_binary_header = true;
	counts->nuls += c == 0;
	counts->invalid += c == REPLACEMENT_CHARACTER;
	counts->controls += is_control;
	if (!is_in_header)
		return;
	/* One control alone is not a header: a journal in json-seq starts with RS. */
	counts->has_early_control |= is_control && c < ' ';
	if (counts->has_early_control && counts->controls + counts->invalid + counts->nuls > 1)
		counts->has_binary_header = true;
}

/* Most of a log is such runs. The compiler vectorises this, since the length is fixed. */
static bool copy_ascii_run(char *restrict to, const UChar *restrict from)
{
	uint16_t others = 0;

	for (size_t i = 0; i < ASCII_RUN; i++) {
		others |= ((from[i] < ' ') & (from[i] != '\n')) | (from[i] > '~');
		to[i] = (char)from[i];
	}
	return !others;
}

/* Counts the characters, and passes them to the cleaner as UTF-8, with spaces for most controls. */
static void clean(struct scanner *scanner, const UChar *units, size_t count)
{
	struct file_counts *counts = &scanner->counts;
	char text[U8_MAX_LENGTH * UNITS_MAX];
	size_t size = 0;

	for (size_t i = 0; i < count;) {
		UChar32 c;

		if (i % ASCII_RUN == 0 && count - i >= ASCII_RUN &&
		    copy_ascii_run(text + size, units + i)) {
			size += ASCII_RUN;
			i += ASCII_RUN;
			continue;
		}
		U16_NEXT_OR_FFFD(units, i, count, c);
		count_character(counts, c, counts->units + i <= HEADER_LENGTH);
		if (c == REPLACEMENT_CHARACTER) {
			text[size++] = '?';
		} else if ((c >= ' ' && c != 0x7f) || c == '\n' || c == '\r' || c == ESC) {
			U8_APPEND_UNSAFE(text, size,
					 c); /* a block, not a statement, before ICU 65 */
		} else if (c) {
			text[size++] = ' ';
		}
	}
	counts->units += count;
	cleaner_write(&scanner->cleaner, text, size);
}

static void decode(struct scanner *scanner, const char *bytes, size_t size, bool is_last)
{
	UChar *units = scanner->units, *out = units;

	ucnv_toUnicode(scanner->converter, &out, units + UNITS_MAX, &bytes, bytes + size, NULL,
		       is_last, &scanner->status);
	clean(scanner, units, out - units);
}

void scanner_write(struct scanner *scanner, const char *bytes, size_t size)
{
	UErrorCode *status = &scanner->status;

	if (!scanner->converter)
		scanner->converter =
			ucnv_open(ucnv_detectUnicodeSignature(bytes, size, NULL, status), status);
	for (size_t done = 0; done < size; done += DECODE_BLOCK)
		decode(scanner, bytes + done, MIN(size - done, DECODE_BLOCK), false);
}

/*
 * In compressed or random data, about 9% of the characters are unusual controls and 43% are
 * invalid. A log may have many of one kind, as a terminal capture or a log in KOI8-R does, but not
 * of both. A short file may lack one kind by chance, so it must have few of either.
 * An archive may store its text as it is, and then only its header gives it away.
 */
static bool is_text(const struct file_counts *counts)
{
	uint64_t characters = counts->units - counts->nuls;
	bool few_controls = counts->controls * 100 <= characters;

	if (characters == 0)
		return counts->nuls == 0;
	if (counts->has_binary_header)
		return false;
	if (characters < SHORT_FILE)
		return few_controls && counts->invalid * 3 <= characters;
	return few_controls || (counts->invalid == 0 && counts->controls * 10 <= characters);
}

enum content scanner_finish_file(struct scanner *scanner)
{
	if (scanner->converter)
		decode(scanner, "", 0, true);
	ucnv_close(scanner->converter);
	scanner->converter = NULL;
	cleaner_finish(&scanner->cleaner);
	collector_finish_file(&scanner->collector, matcher_finish(scanner->matcher));
	if (U_SUCCESS(scanner->status) && is_text(&scanner->counts))
		return CONTENT_TEXT;
	return scanner->counts.errors ? CONTENT_BINARY_WITH_ERRORS : CONTENT_BINARY;
}

const struct findings *scanner_findings(const struct scanner *scanner)
{
	return &scanner->collector.findings;
}
