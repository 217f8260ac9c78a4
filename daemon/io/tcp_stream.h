/*
 * The bytes of one TCP connection to another host's daemon. Its owner is a peer socket, or a relay
 * to the doctor's helper process. What is written in one turn of the loop is sent together.
 *
 * With a key file, the owner's bytes go through TLS (tls.h), and wait until that has authenticated
 * the other end.
 *
 * Only the kernel's keepalive and user timeout decide that a connection is dead. So a peer whose
 * daemon is stopped or slow keeps its connections, as long as its host answers.
 */
#pragma once

#include <event2/buffer.h>

#include "daemon/daemon.h"
#include "lib/protocol/tcp_dial.h"

struct tcp_stream;

/* Each may close the stream. */
struct tcp_stream_ops {
	/* Optional. */
	void (*connected)(void *owner, const struct address *local);
	/* Takes one message from the input. Returns whether to call it again. */
	bool (*read)(void *owner, struct evbuffer *input);
	/* It must close the stream. `error` is a positive errno, or 0 if the other end closed. */
	void (*lost)(void *owner, int error);
	/* The same, when authentication has failed. */
	void (*refused)(void *owner, struct fault fault);
	/* Optional: all that was written has gone to the kernel. */
	void (*sent)(void *owner);
};

int tcp_streams_start(struct daemon *daemon);
/* Call it after every stream is closed. */
void tcp_streams_stop(struct daemon *daemon);
/* After a reload: each stream that lacks a current key is lost, with EKEYREVOKED. */
void tcp_streams_apply_keyring(struct daemon *daemon);

/*
 * Without a local address, it tries each of the best routes (tcp_race.h). Returns 0 or a negative
 * errno. Give the stream an owner before the turn ends.
 */
int tcp_stream_dial(struct daemon *daemon, const struct tcp_dial *dial, struct tcp_stream **stream);
/* Takes the fd, even on failure, and sets `local`. Returns NULL without memory. */
struct tcp_stream *tcp_stream_accept(struct daemon *daemon, int fd, const struct address *remote,
				     struct address *local);
/*
 * An accepted stream must be admitted or closed in the same turn. If it is closed, what was written
 * is sent in the clear, so that a caller can be turned away at no cost.
 */
void tcp_stream_admit(struct tcp_stream *stream);
void tcp_stream_set_owner(struct tcp_stream *stream, const struct tcp_stream_ops *ops, void *owner);
/* Sends what it can of the rest without blocking. Accepts NULL. */
void tcp_stream_close(struct tcp_stream *stream);

/* If memory runs out, the stream is lost with ENOBUFS at the end of the turn. */
void tcp_stream_write(struct tcp_stream *stream, const void *bytes, size_t size);
/* Writes nothing more, and loses the stream in the same way. */
void tcp_stream_overflow(struct tcp_stream *stream);
bool tcp_stream_has_failed(const struct tcp_stream *stream);
size_t tcp_stream_unsent(const struct tcp_stream *stream);
