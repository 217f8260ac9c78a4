/*
 * Logs why a daemon and another could not authenticate. The end that was dialled has no other way
 * to say so. A dialler tries again and again, so the same news is logged once a minute.
 */
#pragma once

#include "lib/protocol/address.h"
#include "lib/protocol/fault.h"

/* It ignores a fault that is not a refusal. */
void refusal_log(const struct address *remote, struct fault fault);
