/* Reports a transfer on standard error: a progress line if that is a terminal, and a summary. */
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
/* Updates the line. It also consumes the connection's events, and prints a line for each fault. */
void progress_show(struct progress *progress, struct rdmac_conn *conn);
/* Clears the line. */
void progress_end(struct progress *progress);
void progress_summarise(struct progress *progress, struct rdmac_conn *conn, bool json,
			bool complete, bool checked);
