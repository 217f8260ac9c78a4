/* Reads logs, given as bytes in pieces of any size, into findings. It does no I/O. */
#pragma once

#include "cli/explain/findings.h"

struct scanner;

int scanner_new(struct scanner **out);
void scanner_free(struct scanner *scanner);

/* Each start needs its finish. The name must outlive the scanner. */
void scanner_start_file(struct scanner *scanner, const char *name);
void scanner_write(struct scanner *scanner, const char *bytes, size_t size);
void scanner_finish_file(struct scanner *scanner);

/* Covers the files that were finished. */
const struct findings *scanner_findings(const struct scanner *scanner);
