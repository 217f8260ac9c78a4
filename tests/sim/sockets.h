/*
 * Models the broker socket and the processes that use it.
 *
 * A broker socket or a peer socket is a pair of mailboxes. A mailbox delivers its messages in
 * order, after a random delay, once the receiver is able to run.
 */
#pragma once

#include "lib/protocol/resolution.h"
#include "tests/sim/world.h"

/* How often something that is waiting for a stopped process, or a dead cable, tries again. */
#define PAUSED_POLL (40 * MSEC)

struct mailbox {
	struct list messages;
	struct timer timer;
	usec_t last_due;
	bool (*can_receive)(struct mailbox *mailbox);
	/* A size of 0 is the end of the stream. This may close the mailbox. */
	void (*receive)(struct mailbox *mailbox, const void *bytes, size_t size);
};

void mailbox_open(struct mailbox *mailbox, bool (*can_receive)(struct mailbox *),
		  void (*receive)(struct mailbox *, const void *, size_t));
void mailbox_post(struct mailbox *mailbox, const void *bytes, size_t size);
/* Posts with an extra delay, so that later messages may overtake this one. */
void mailbox_post_late(struct mailbox *mailbox, const void *bytes, size_t size, usec_t delay);
void mailbox_close(struct mailbox *mailbox);

/* A process that uses the library. agent.c runs the library's side of it. */
struct process {
	struct host *host;
	uint32_t pid, uid; /* the uid may be changed before the world next runs */
	bool stopped;
	struct rdmac *client;
	/* Its own name service, which returns the time taken. If NULL, it has its host's. */
	usec_t (*look_up)(const char *name, struct resolution *result);
	/* Called before any of its code runs, if it has global state to put in place. */
	void (*on_enter)(struct process *process);
};

/* Makes it the process that runs. */
void process_enter(struct process *process);
/* Starts a process with no library yet. The next client that is opened is its own. */
void process_begin(struct process *process, struct host *host);

/* Starts a process and opens its library, without waiting for a daemon. */
void process_start(struct process *process, struct host *host);
int process_try_start(struct process *process, struct host *host);
/* Closes the process's socket, as its death would. The caller then frees what it holds. */
void process_cut_off(struct process *process);
void process_end(struct process *process);
/* The daemon drops its socket, as it does to a library that has fallen too far behind. */
void process_lose_socket(struct process *process);
/* The daemon reads nothing from the process for that long. */
void process_delay(struct process *process, usec_t delay);
/* Wakes its agent if the adoption layer's fd is readable, as ppoll() would. */
void process_check_fd(struct process *process);
/* Wakes the host's libraries, because a context has an asynchronous event waiting. */
void agents_wake(struct host *host);
