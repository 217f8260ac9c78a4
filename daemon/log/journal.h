/* Structured entries for systemd's journal. */
#pragma once

#include "daemon/log/log.h"

/* Whether systemd has connected standard error to the journal. */
bool journal_is_ours(void);
/* Of the fields, which may be NULL, {"error": {"cause": "x"}} becomes RDMAD_ERROR_CAUSE=x. */
int journal_send(const struct log_kind *kind, const char *message, json_object *fields);
