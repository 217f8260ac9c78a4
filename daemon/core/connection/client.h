/*
 * One open library in one process. A client without a socket is one that we expect back: the
 * ledger named it, or its socket closed while it lived. Its places are kept until it is dead.
 */
#pragma once

#include "daemon/core/fairness/user.h"
#include "lib/protocol/broker.h"

struct client {
	struct core *core;
	void *io; /* NULL while it has no socket */
	struct list node, connections, listeners;
	struct list device_aliases; /* see renames.c */
	struct identity identity;
	struct user *user;
	uint64_t features; /* from the hello */
	bool greeted, synced;
	bool unrecorded;    /* it stands for a library of which only the token is known */
	bool maybe_foreign; /* the kernel could not say which network namespace it is in */
	bool slow;	    /* it missed a deadline, and has said nothing since */
	struct timer timer;
};

/* Finds or makes the client that a ledger record names. */
struct client *client_expect(struct core *core, const struct identity *identity);
/*
 * For a ledger that lacks records: that library is open, and may hold any connection. Until it has
 * registered or closed, no peer is told that an id is unknown.
 */
int client_expect_unrecorded(struct core *core, uint64_t token);
/* Its connections must be gone already. Its listeners stay in the ledger. */
void client_free(struct client *client);

void client_send(struct client *client, const struct broker_message *message);
/* Whether it is worth starting a handshake with it. */
bool client_is_answering(const struct client *client);
void client_mark_slow(struct client *client);

/* From the adapter. The identity's token comes later, with the hello. */
struct client *client_accept(struct core *core, void *io, const struct identity *identity);
void client_receive(struct client *client, const void *bytes, size_t size);
/* Its socket closed, or it read too little for too long. */
void client_lost(struct client *client);
