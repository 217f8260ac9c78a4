/*
 * Redacts the facts that the server sends. Its full routes and neighbours would tell one peer who
 * the other peers are.
 */
#pragma once

#include "lib/doctor/facts/facts.h"

/*
 * Keeps the routes and neighbours that concern the client's addresses or the host's own. Removes
 * the environment settings and the parent's pid.
 */
void facts_redact(struct facts *facts, const struct address *client, size_t count);
