/* Neighbours and routes would tell one peer who the others are. */
#pragma once

#include "lib/doctor/facts/facts.h"

/* Keeps only those that concern the asker's addresses, or the host's own. */
void facts_redact(struct facts *facts, const struct address *client, size_t count);
