/* A line on standard error, if that is a terminal, that says how a transfer is going. */
#pragma once

#include <rdmaclient.h>
#include <stdbool.h>

#include "lib/base/util.h"

struct progress {
	bool visible, on_screen;
	uint64_t bytes, bytes_shown;
	unsigned int recoveries;
	usec_t started, shown;
};

struct progress progress_begin(bool wanted);
/* It also takes the connection's events, and gives each fault a line of its own. */
void progress_show(struct progress *progress, struct rdmac_conn *conn);
/* Clears the line. */
void progress_end(struct progress *progress);
void progress_summarise(struct progress *progress, struct rdmac_conn *conn, bool json,
			bool complete, bool checked);
