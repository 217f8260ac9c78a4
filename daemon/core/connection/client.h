/* One open library in one process, as its connections see it. registration.h describes its life. */
#pragma once

#include "daemon/core/fairness/user.h"
#include "lib/protocol/broker.h"

#define PROCESS_NAME_SIZE 17

struct client {
	struct core *core;
	void *io; /* NULL while it has no socket */
	struct list node, connections, listeners;
	struct list device_aliases; /* see renames.c */
	struct identity identity;
	struct user *user;
	uint64_t features; /* from the hello */
	bool said_hello, synced;
	bool unrecorded;      /* it stands for a library of which only the token is known */
	bool maybe_foreign;   /* the kernel could not say which network namespace it is in */
	bool slow;	      /* it missed a deadline, and has said nothing since */
	bool reports_traffic; /* it has been sent WATCH_TRAFFIC */
	struct timer timer;
	/* Its name when it connected, for the time after it has exited. */
	char process[PROCESS_NAME_SIZE];

	/* See blocking.c. */
	struct timer nudge;
	unsigned int nudges_unanswered;
	bool frozen;
};

void client_send(struct client *client, const struct broker_message *message);
/* Whether it is worth starting a handshake with it. */
bool client_is_answering(const struct client *client);
void client_mark_slow(struct client *client);
