/*
 * How libraries come and go.
 *
 * A library says hello, describes each of its listeners and connections, and says SYNCED. It does
 * the same after a restart of the daemon, or whenever it has lost its socket. Meanwhile the daemon
 * keeps a client without a socket for it, which holds its ports and connections. That client ends
 * only when the process has died or has closed the library.
 */
#pragma once

#include "daemon/core/connection/client.h"

/* Finds or makes the client that a record of the state file names. */
struct client *client_expect(struct core *core, const struct identity *identity);
/*
 * For a state file that lacks records: that library is open, and may hold any connection. Until it
 * has registered or closed, no peer is told that an id is unknown.
 */
int client_expect_unrecorded(struct core *core, uint64_t token);
/* Its connections must be gone already. Its listeners stay in the state file. */
void client_free(struct client *client);

/* From the adapter. The identity's token comes later, with the hello. */
struct client *client_accept(struct core *core, void *io, const struct identity *identity);
void client_receive(struct client *client, const void *bytes, size_t size);
/* Its socket has closed, or it has read too little for too long. */
void client_lost(struct client *client);
