/*
 * Naming the cause of a fault whose reason does not give one. RETRY_EXC says only that nothing
 * answered, and the connection's path often knows why.
 *
 * A QP fails within a second, and the automatic diagnosis takes a few. So a path first has a
 * suspected cause, from what its own redialling shows. The diagnosis confirms, replaces or
 * withdraws it.
 */
#pragma once

#include "daemon/core/path/path.h"

/* The fault, with the path's cause if that can account for it. `path` may be NULL. */
struct fault path_explain(const struct path *path, struct fault fault);

/* The peer has answered a handshake over the path's own socket. */
void path_start_suspicion(struct path *path);
void path_on_suspicion(void *owner);
/* With `all`, the path is up again. Without, TCP has failed too, which ends only a suspicion. */
void path_forget_cause(struct path *path, bool all);

/* Whether doctor's probes could say more about why it is down. */
bool path_wants_auto_diagnosis(const struct path *path);
/* From the adapters. `cause` may be CAUSE_UNKNOWN. */
void path_diagnosed(struct path *path, enum cause cause, const char *evidence);
/* NULL evidence: the loss has ended. */
void path_set_lossy(struct path *path, const char *evidence);
