/*
 * Joins matches into errors and clues, and keeps them as findings.
 *
 * One message often gives several matches, such as a device, a status and a vendor error. Lines do
 * not reliably delimit messages, so the collector joins matches by their distance. They may be far
 * apart within one line, but only a little way into the next line, where a wrapped message would
 * continue.
 */
#pragma once

#include "cli/explain/findings.h"

/* Where a match was. See the fields of the same names in struct match. */
struct position {
	uint64_t offset;
	uint64_t message;
};

struct collector {
	struct findings findings;
	const char *file;

	/* The latest error stays open, because the rest of its message may add details. */
	bool is_open;
	struct log_error open;
	struct position open_end;

	/* These details came before the error that they may belong to. */
	int64_t early_vendor_error;
	struct position early_vendor_at;
	char early_device[DEVICE_MAX];
	enum driver early_driver;
	struct position early_device_at;

	int64_t first_mtu;
	int64_t local_subnet;
	struct position local_subnet_at;
};

void collector_init(struct collector *collector);
/* The name must outlive the findings. */
void collector_start_file(struct collector *collector, const char *file);
void collector_add(struct collector *collector, const struct match *match);
void collector_finish_file(struct collector *collector, uint64_t lines);
