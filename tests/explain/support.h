/* Helps the tests of explain to scan text in memory, and to sum up a report in one line. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli/explain/report.h"
#include "cli/explain/scanner.h"

#define SUMMARY_MAX 256
#define FILES_MAX 1000

/* With a seed other than 0, the bytes are fed in pieces of random sizes. */
enum content scan_bytes(struct report *report, const char *bytes, size_t size, uint64_t seed);
void scan_text(struct report *report, const char *text);
/* The files are named 0.log, 1.log and so on. */
void scan_files(struct report *report, const char *const *texts, size_t count);
#define SCAN_FILES(report, ...)                                                                    \
	scan_files(report, (const char *const[]){ __VA_ARGS__ },                                   \
		   ARRAY_SIZE(((const char *const[]){ __VA_ARGS__ })))

/* Returns a line such as "status=12 vendor_err=129 flushes=1", "cm_event=8" or "nothing". */
const char *summarise(const struct report *report, char summary[SUMMARY_MAX]);

/* Returns the report as text or JSON. The caller frees it. */
char *render(const struct report *report, bool json);

uint32_t random_below(uint64_t *seed, uint32_t limit);
