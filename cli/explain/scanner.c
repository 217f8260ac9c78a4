/* The pipeline: encoding, cleaner, matcher, collector. All its memory is allocated at the start. */
#include "cli/explain/scanner.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/explain/cleaner.h"
#include "cli/explain/collector.h"
#include "cli/explain/encoding.h"

struct scanner {
	struct encoding encoding;
	struct cleaner cleaner;
	struct matcher *matcher;
	struct collector collector;
};

static void to_cleaner(void *cleaner, const char *bytes, size_t size)
{
	cleaner_write(cleaner, bytes, size);
}

static void to_matcher(void *matcher, const char *text, size_t size)
{
	matcher_write(matcher, text, size);
}

static void to_collector(void *collector, const struct match *match)
{
	collector_add(collector, match);
}

int scanner_new(struct scanner **out)
{
	struct scanner *scanner = calloc(1, sizeof(*scanner));
	int r;

	if (!scanner)
		return -ENOMEM;
	collector_init(&scanner->collector);
	r = matcher_new(&scanner->matcher, to_collector, &scanner->collector);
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
	encoding_start(&scanner->encoding, (struct sink){ to_cleaner, &scanner->cleaner });
	cleaner_start(&scanner->cleaner, (struct sink){ to_matcher, scanner->matcher });
	collector_start_file(&scanner->collector, name);
}

void scanner_write(struct scanner *scanner, const char *bytes, size_t size)
{
	encoding_write(&scanner->encoding, bytes, size);
}

void scanner_finish_file(struct scanner *scanner)
{
	encoding_finish(&scanner->encoding);
	cleaner_finish(&scanner->cleaner);
	collector_finish_file(&scanner->collector, matcher_finish(scanner->matcher));
}

const struct findings *scanner_findings(const struct scanner *scanner)
{
	return &scanner->collector.findings;
}
