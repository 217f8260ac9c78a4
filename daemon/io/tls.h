/*
 * Authenticates and encrypts a TCP connection between two daemons, with TLS 1.3 and the shared key
 * as its external pre-shared key (RFC 8446, with ephemeral Diffie-Hellman and no certificates).
 * This file only moves bytes between buffers.
 *
 * Each end first sends one frame in the clear. It is a BYE that says that a key is required, which
 * is all that a daemon without one sees, and the ids of the sender's keys follow. The dialler then
 * begins TLS with its first key that the other end has. That frame only chooses a key or explains
 * a failure: an end that has a key file passes on nothing that did not come through TLS.
 *
 * The PSK identity names both addresses. Every host has the same key, so otherwise an outsider
 * could hand the connection to another host, or back to its dialler (RFC 9257).
 */
#pragma once

#include <event2/buffer.h>

#include "daemon/config/config.h"

struct tls;
struct tls_context;

/* The keyring is read whenever a connection needs it. Returns NULL on failure. */
struct tls_context *tls_context_new(const struct keyring *keyring);
void tls_context_free(struct tls_context *context);

/* Adds the first frame to `wire`, which is where all later output goes. NULL without memory. */
struct tls *tls_new(struct tls_context *context, bool dialled, const struct address *local,
		    const struct address *remote, struct evbuffer *wire);
void tls_free(struct tls *tls);

/* Moves what it can of `received` to `plain`. After a fault, the connection must be closed. */
struct fault tls_receive(struct tls *tls, struct evbuffer *received, struct evbuffer *plain);
/* Takes all of `plain` if the other end is authenticated, or else none. Returns 0 or -ENOMEM. */
int tls_send(struct tls *tls, struct evbuffer *plain);
/* Whether it uses a key that is no longer in the keyring. */
bool tls_is_revoked(const struct tls *tls);
