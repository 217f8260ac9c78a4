/* Each type of event: its name, and how it is logged. */
#pragma once

#include "daemon/log/log.h"

/* By enum notice_type. */
extern const struct log_kind event_kinds[];
extern const size_t event_kind_count;
