/*
 * Devices that an operator has taken out of use. Their rails are marked as drained, and connections
 * that may move then leave them. The state file keeps the list across a restart.
 */
#pragma once

#include "daemon/core/connection/connection.h"

/* -ENODEV if there is no such device; -ENOSPC at the limit. */
int drain_begin(struct core *core, const char *device);
/* -ENODEV if it is neither drained nor present. */
int drain_undo(struct core *core, const char *device);
int drain_restore(struct core *core, int slot, const struct binding *saved);
/* A drain follows its device to a new name, and passes to a device that takes a missing one's. */
void drains_follow_devices(struct core *core, const struct inventory *scan);
bool drain_is_set(const struct core *core, const char *device);

enum drain_blocker {
	DRAIN_BLOCKER_NONE,	 /* it is not on the device */
	DRAIN_BLOCKER_TIME,	 /* it is about to move */
	DRAIN_BLOCKER_STAYS,	 /* one of its applications keeps it to its device */
	DRAIN_BLOCKER_NO_PATH,	 /* no other path works */
	DRAIN_BLOCKER_NO_OWNER,	 /* its application is not answering */
	DRAIN_BLOCKER_UNMATCHED, /* it is a program's own QP, and cannot be replaced */
};

/* What keeps a connection on that device. */
enum drain_blocker drain_blocker_of(const struct connection *conn, const char *device);
