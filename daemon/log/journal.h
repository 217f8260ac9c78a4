/*
 * Sends structured entries to systemd's journal.
 *
 * sd_journal_sendv() blocks while journald is not reading, and recovery must not wait for a full
 * disk. So this sends the journal's native protocol itself: one datagram of NAME=value lines.
 */
#pragma once

#include "daemon/log/log.h"

/* Whether systemd has connected standard error to the journal. */
bool journal_is_ours(void);
/* `fields` may be NULL. A field such as {"error": {"cause": "x"}} becomes RDMAD_ERROR_CAUSE=x. */
int journal_send(const struct log_kind *kind, const char *message, json_object *fields);
