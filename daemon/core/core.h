/*
 * The core makes all of the daemon's decisions, and does no I/O. The adapters in daemon/io call in
 * with what has happened, and then run the timers that are due. The core acts only through
 * common/io.h, so tests/sim can drive the same code on a simulated network.
 *
 * Each folder uses only those before it: common, fairness, path, connection, and this one, which
 * has what concerns the whole host.
 */
#pragma once

#include "daemon/core/common/state.h"

struct core *core_new(void *io, const struct settings *settings, const struct id *boot,
		      const char *node);
/* It closes nothing and tells nobody. QPs go on working, and the state file stays. */
void core_free(struct core *core);

/* Open connections keep their QPs; the new settings apply from their next generation. */
void core_configure(struct core *core, const struct settings *settings);
/*
 * Call once before anything else, and again whenever devices or addresses may have changed. The
 * core uses the inventory's arrays, and writes to them, until the next call has returned.
 */
void core_set_inventory(struct core *core, const struct inventory *inventory);
/* Restores a record of the state file. On failure the caller erases the slot. */
int core_restore(struct core *core, int slot, const struct record *record);
