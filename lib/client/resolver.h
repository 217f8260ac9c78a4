/*
 * Looks host names up for the daemon, so that a name means what it means to the application, which
 * may have an /etc/hosts and a resolv.conf of its own. The daemon decides when: it sends RESOLVE
 * once for all the connections that wait for a name, and again before each new round of dials.
 *
 * A lookup can block, and cannot be interrupted. So lookups run on detached threads, which last
 * only while there are names to look up, and never touch the client. If the client closes first,
 * the last of them frees the resolver. The simulation replaces resolver.c.
 */
#pragma once

#include "lib/client/client.h"

/* The agent calls these two, with the client's lock held. */

/* Unless this fails, the answer comes through resolver_collect(). It is shared by equal names. */
int resolver_ask(struct rdmac *client, const char *name);
/* Passes each finished lookup to client_on_resolved(). */
void resolver_collect(struct rdmac *client);

/* Abandons every lookup without waiting. The agent's thread has ended, but the agent exists. */
void resolver_stop(struct rdmac *client);
