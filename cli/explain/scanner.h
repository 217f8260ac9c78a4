/*
 * Reads logs into findings. It does no I/O, and its memory does not grow with the input.
 *
 * The bytes of a file pass through four stages:
 *
 *   ICU          decodes them: as a byte order mark says, or else as UTF-8
 *   cleaner      removes colour codes, quoting and escaping
 *   matcher      finds the messages that formats.c describes
 *   collector    joins the matches into errors and clues
 *
 * Invalid bytes become '?', so the ASCII in Latin-1 and similar encodings is read. NULs are
 * dropped, so the ASCII in UTF-16 without a byte order mark is read too.
 */
#pragma once

#include "cli/explain/findings.h"

/* The first piece of a file must hold its whole byte order mark, which takes up to this much. */
#define SCANNER_FIRST_PIECE_MIN 5

/* What a file turned out to be. */
enum content {
	CONTENT_TEXT,
	CONTENT_BINARY,		    /* It may hide errors, for example if it is compressed. */
	CONTENT_BINARY_WITH_ERRORS, /* The same, but errors or flushes were legible in it. */
};

struct scanner;

/* Returns 0 or a negative errno. */
int scanner_new(struct scanner **out);
void scanner_free(struct scanner *scanner);

/* Every file that is started must be finished. The name must outlive the scanner. */
void scanner_start_file(struct scanner *scanner, const char *name);
/* Apart from the first, pieces may have any size. */
void scanner_write(struct scanner *scanner, const char *bytes, size_t size);
enum content scanner_finish_file(struct scanner *scanner);

/* The findings cover the files that were finished. */
const struct findings *scanner_findings(const struct scanner *scanner);
