/*
 * The control socket, which rdmactl uses. docs/control.md describes its protocol of JSON lines.
 *
 * A session is one client's connection. It either makes requests, one at a time, or subscribes to
 * the events. session.c reads requests and writes replies, requests.c has a handler for each
 * command, and events.c feeds the subscribers. The daemon never blocks on a client: it reads a
 * request only after the previous reply has been written, and drops events for a subscriber that
 * falls behind. A list of connections is written in slices, each when the last has left.
 */
#pragma once

#include "daemon/control/listing.h"
#include "daemon/control/timeline.h"
#include "daemon/daemon.h"
#include "daemon/doctor/orders.h"
#include "daemon/io/user_scheduler.h"
#include "daemon/reload.h"

struct control {
	struct daemon *daemon;
	struct listen_socket *listen_socket;
	struct list sessions;
	struct timeline *timeline;
	struct closed *closed;
	uint64_t seq; /* of the latest event */
};

struct session {
	struct control *control;
	struct list node;
	struct bufferevent *stream;
	struct event *review;
	struct viewer viewer;
	struct task task;
	/* The request in progress, if it is one that takes time. */
	struct ping *ping;
	struct helper *examiner;
	struct reload_waiter reload;
	struct listing listing;
	/* While that is written: the end of its reply, and the lines that are to follow. */
	struct evbuffer *held;
	struct order_sender orders; /* these run while further requests are read */
	bool input_ended, closing, subscribed;
	size_t unsent_max;	      /* a subscriber with more unread bytes misses events */
	uint64_t missed, last_missed; /* the number of dropped events, and the last one's seq */
};

/* session.c. These four functions take ownership of the object. */
void session_send(struct session *session, json_object *line);
/* Returns false, and sends a refusal instead, if memory ran out while the answer was built. */
bool session_answer(struct session *session, json_object *answer);
/* The same for an answer with an empty list, which is filled in as listing.h describes. */
bool session_answer_with_listing(struct session *session, json_object *answer,
				 enum listing_kind kind, const char *device);
void session_reply(struct session *session, json_object *reply);
void session_refuse(struct session *session, const char *code, const char *format, ...)
	PRINTF_LIKE(3, 4);
size_t session_unsent(const struct session *session);
/* Schedules a look at the session's input and output, after the current event is handled. */
void session_review(struct session *session);

/* requests.c */
void session_handle(struct session *session, const char *line, size_t length);

/* events.c */
/* Unless `since_us` is negative, the stream begins with the kept events from that Unix time on. */
void session_subscribe(struct session *session, bool snapshot, int64_t since_us);
/* Called when a subscriber has read everything. Reports any gap, and resumes its events. */
void session_catch_up(struct session *session);
