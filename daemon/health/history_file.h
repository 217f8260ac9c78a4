/*
 * The text of ports.json, which keeps the history of the ports across restarts and reboots.
 *
 * The file names its machine, so that a host which was cloned from another's disk does not expect
 * that host's ports. It also names the boot, because link-downs are timed on the monotonic clock.
 */
#pragma once

#include "daemon/health/history.h"

/* Returns text to free, or NULL if memory runs out. */
char *history_format(const struct port_history *history, const struct id *machine,
		     const struct id *boot);
/* Returns false if the text is damaged. The history is then empty, as it is for another machine. */
bool history_parse(struct port_history *history, const char *text, const struct id *machine,
		   const struct id *boot);
