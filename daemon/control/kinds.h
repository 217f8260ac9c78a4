/* The name, log priority and journal MESSAGE_ID of each type of event. */
#pragma once

#include "daemon/log/log.h"

/* Indexed by enum notice_type. */
extern const struct log_kind event_kinds[];
extern const size_t event_kind_count;
