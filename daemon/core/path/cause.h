/*
 * Putting a cause to a fault whose reason does not give one. "Retry exceeded" says only that nobody
 * answered; the connection's path often knows why.
 */
#pragma once

#include "daemon/core/connection/connection.h"

/* The fault, with the path's cause if that can account for it. `path` may be NULL. */
struct fault path_explain(const struct path *path, struct fault fault);
/* What is learnt during an outage also goes to the error that began it. */
void connection_learn_cause(struct connection *conn, const struct fault *later);

/* The peer has answered a handshake over the path's own TCP link. */
void path_heard_peer(struct path *path);
void path_on_suspicion(void *owner);
/* It is up again or, unless `all`, TCP has failed too. */
void path_forget_cause(struct path *path, bool all);

/* Whether doctor's probes could say more about why it is down. */
bool path_wants_auto_diagnosis(const struct path *path);
/* From the adapters. `cause` may be CAUSE_UNKNOWN. */
void path_diagnosed(struct path *path, enum cause cause, const char *evidence);
/* NULL evidence: the loss has ended. */
void path_set_lossy(struct path *path, const char *evidence);
