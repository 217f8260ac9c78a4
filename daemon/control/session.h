/*
 * The control socket: JSON lines. A session asks one thing at a time, or subscribes to the events.
 * Nothing here ever waits for a reader.
 */
#pragma once

#include "daemon/control/report.h"
#include "daemon/control/timeline.h"
#include "daemon/daemon.h"
#include "daemon/io/user_scheduler.h"
#include "daemon/reload.h"

struct control {
	struct daemon *daemon;
	struct listen_socket *listen_socket;
	struct list sessions;
	struct timeline *timeline;
	uint64_t seq; /* of the latest event */
};

struct session {
	struct control *control;
	struct list node;
	struct bufferevent *stream;
	struct event *review;
	struct viewer viewer;
	struct task task;
	struct ping *ping;
	struct helper *examiner;
	struct reload_waiter reload;
	bool input_ended, closing, subscribed;
	size_t unsent_max;
	uint64_t missed, last_missed;
};

/* session.c. These three take over the object. */
void session_send(struct session *session, json_object *line);
/* False, with a refusal sent, if memory ran out while it was being made. */
bool session_answer(struct session *session, json_object *answer);
void session_reply(struct session *session, json_object *reply);
void session_refuse(struct session *session, const char *code, const char *format, ...)
	PRINTF_LIKE(3, 4);
/* Looks for more to do, once the current event has been handled. */
void session_review(struct session *session);

/* requests.c */
void session_handle(struct session *session, const char *line, size_t length);

/* events.c */
void session_subscribe(struct session *session, bool snapshot);
/* Its output has drained: it is told what it missed, and gets events again. */
void session_catch_up(struct session *session);
