/*
 * Naming the cause of a fault whose reason does not give one. RETRY_EXC says only that nothing
 * answered, and the connection's path often knows why.
 *
 * A QP fails within a second, and the automatic diagnosis takes a few. So a path first has a
 * suspected cause, from what its own redialling shows. The diagnosis confirms, replaces or
 * withdraws it. Connections that can move have left the path by then. It is diagnosed all the
 * same, and the result goes to the errors with which they left.
 */
#pragma once

#include "daemon/core/path/path.h"

/* The fault, with the path's cause if that can account for it. `path` may be NULL. */
struct fault path_explain(const struct path *path, struct fault fault);

/* A QP on that local rail, which may be NULL, gave only flushes. Adds the cause, if one shows. */
struct fault rail_explain_flush(struct core *core, const struct rail *rail, struct fault fault);
/* The path has failed, or has failed again. Returns the fault with its cause. */
struct fault path_note_failure(struct path *path, struct fault fault);

/* The peer has answered a handshake over the path's own socket. */
void path_start_suspicion(struct path *path);
void path_on_suspicion(void *owner);
/* With `all`, the path is up again. Without, TCP has failed too, which ends only a suspicion. */
void path_forget_cause(struct path *path, bool all);

/* Whether a QP that failed on the path at that time did so in its present outage. */
bool path_outage_covers(const struct path *path, usec_t failure);
/* Whether doctor's probes could say more about why it is down. */
bool path_wants_auto_diagnosis(const struct path *path);
/* One bad port takes down many watched paths, and a user's must not wait for them. */
bool path_diagnosis_precedes(const struct path *path, const struct path *other);
/* From the adapters. `cause` may be CAUSE_UNKNOWN. */
void path_diagnosed(struct path *path, enum cause cause, const char *evidence);
/* NULL evidence: the loss has ended. */
void path_set_lossy(struct path *path, const char *evidence);
