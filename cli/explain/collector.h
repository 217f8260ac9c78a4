/*
 * Joins matches into errors and clues, and keeps them as findings.
 *
 * One message often gives several matches, such as a device, a status and a vendor error. Lines do
 * not reliably delimit messages, so the collector joins matches by their distance. They may be far
 * apart within one line, but only a little way into the next line, where a wrapped message would
 * continue. A block, such as Open MPI prints, extends to its closing line of dashes.
 */
#pragma once

#include "cli/explain/addresses.h"
#include "cli/explain/clues.h"

/* Where a match was. See the fields of the same names in struct match. */
struct position {
	uint64_t offset;
	uint64_t message;
};

/* A number that may belong to an error that has not been seen yet. */
struct loose_value {
	int64_t value; /* Or ABSENT. */
	struct position at;
};

/* The lines after a heading that names a device, as in ibstat's output or a run of perftest. */
struct section {
	char device[DEVICE_MAX];
	struct run run;
	uint64_t end; /* An offset. */
};

/* What the collector knows only while it reads one file. */
struct file_state {
	const char *name;

	/* The latest error stays open, because the rest of its message may add details. */
	bool is_open;
	struct log_error open;
	struct position open_end;
	uint64_t block_end;    /* An offset, or 0 if the open error is not a block. */
	int64_t leading_errno; /* It came before the open error, and counts if none follows. */

	struct loose_value vendor_error, error_number, local_subnet;
	char early_device[DEVICE_MAX];
	struct position early_device_at;

	struct section section;
	uint64_t runs;
	uint64_t next_suspect; /* The first message that has not been counted as a suspect. */
};

/* Start with all zeros. */
struct collector {
	struct findings findings;
	struct clues clues;
	struct addresses addresses;
	struct file_state file;
};

/* Compiles the patterns that all collectors use, once. Returns 0 or -ENOMEM. */
int collector_prepare(void);

/* The name must outlive the findings. */
void collector_start_file(struct collector *collector, const char *file);
void collector_add(struct collector *collector, const struct match *match);
void collector_finish_file(struct collector *collector, uint64_t lines);
