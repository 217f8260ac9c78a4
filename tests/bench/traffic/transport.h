/*
 * All that differs between bench-bare and bench-managed. bare.c does it with librdmacm and verbs,
 * and managed.c with librdmaclient. Whatever fails here ends the process with a message.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#define MESSAGE_MAX (4 << 20)
/* The depth of each queue. A connection has its own CQ, unless it is SERVICE_GROUPED. */
#define DEPTH 128
/* An echo up to this size is inline, as in ib_send_lat. */
#define ECHO_INLINE 64
#define GROUPED_DEPTH 4
#define GROUPED_MAX 16384

enum service {
	SERVICE_NONE,	 /* the server only keeps it open, and is the target of its WRITEs */
	SERVICE_GROUPED, /* the same, with short queues and a shared CQ */
	SERVICE_SINK,
	SERVICE_ECHO,
};

/* The private data of an accept: where WRITEs go. Big-endian. */
struct grant {
	uint64_t address;
	uint32_t key;
};

struct pipe; /* one connection */

struct news {
	enum {
		NEWS_ACCEPTED,
		NEWS_UP,
		NEWS_DOWN,
		NEWS_CLOSED
	} type;
	struct pipe *pipe;
	enum service service; /* with NEWS_ACCEPTED */
	const char *why;      /* with NEWS_CLOSED; valid until the next news */
};

struct event_counts {
	unsigned int downs, stalls;
};

/* Every message is sent from `address` and lands in it. With `spin`, pipe_take() never sleeps. */
void transport_open(void *address, bool spin);
uint32_t transport_lkey(void);
void transport_listen(uint16_t port);
/* Waits for the next connection event. Every request is accepted. */
struct news transport_next(void);

/* NEWS_UP or NEWS_CLOSED follows. */
struct pipe *pipe_dial(const char *host, uint16_t port, enum service service);
void pipe_free(struct pipe *pipe);
void pipe_set_context(struct pipe *pipe, void *context);
void *pipe_context(struct pipe *pipe);
struct grant pipe_grant(struct pipe *pipe);
/* Counts events since the pipe came up. The caller must not have used transport_next() since. */
struct event_counts pipe_event_counts(struct pipe *pipe);

/* False if the connection is over. */
bool pipe_post_send(struct pipe *pipe, struct ibv_send_wr *wr);
bool pipe_post_recv(struct pipe *pipe, struct ibv_recv_wr *wr);
/* Waits for successful completions, and returns how many. 0: the connection is over. */
int pipe_take(struct pipe *pipe, int most, struct ibv_wc *wc);
