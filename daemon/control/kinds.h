/* The name, log priority and journal MESSAGE_ID of each type of event. */
#pragma once

#include "daemon/log/log.h"

/* Indexed by enum notice_type. */
extern const struct log_kind event_kinds[];
/* A planned move is logged as this, so that it is not among the warnings. */
extern const struct log_kind event_kind_of_move;
extern const size_t event_kind_count;
