/*
 * A client is one rdmac_open(): the session with the daemon, and the owner of every other object in
 * the library. This file keeps the session's state and routes the daemon's messages. The socket
 * itself belongs to the agent.
 *
 * The locks are taken in this order:
 * - The client's `lock` guards everything that the others do not.
 * - A group's lock guards its CQs, its backlog and the replay queues of its managed connections.
 *   Posting and polling never need the client's lock while a connection is open.
 * - A managed connection's fast path has a lock of its own: see managed/fast_path.h.
 * - `attention_lock` guards two lists, through which the data path hands work to the agent.
 *
 * Two kinds of verbs call can take seconds, and are made with no lock held: registering or
 * deregistering the application's memory, and the move to RTR, which may wait for ARP.
 */
#pragma once

#include <rdmaclient.h>

#include "lib/base/list.h"
#include "lib/base/table.h"
#include "lib/base/timer.h"
#include "lib/client/wait.h"
#include "lib/protocol/broker.h"

struct rdmac {
	pthread_mutex_t lock;
	/* Signalled when the session, a listener, the event queue or a registration changes. */
	pthread_cond_t changed;
	struct agent *agent;
	const struct adopter *adopter; /* NULL in librdmaclient */
	struct resolver *resolver;     /* NULL until a name is looked up */
	pthread_t worker;
	pthread_cond_t worker_woken;
	bool worker_started, worker_stopped;
	struct list key_jobs; /* key tables that the worker is filling or emptying */
	bool forked;	      /* this is a forked child's copy, which must not be used */
	/* Identifies this client to the daemon, across restarts of the daemon. */
	uint64_t token;
	bool registered;	   /* the daemon has answered HELLO with WELCOME */
	struct fault daemon_fault; /* why it has not, if that is known */
	uint64_t daemon_features;
	struct excluded_devices excluded; /* as the daemon's WELCOME listed them */
	bool asked_to_resolve;		  /* this daemon has sent RESOLVE, so it knows RESOLVED */
	bool reports_traffic;		  /* the daemon has asked for BROKER_IDLE and BROKER_BUSY */

	struct list conns, listeners, generations, groups, domains, devices;
	struct table conn_table, listener_table;
	unsigned int connecting; /* connects and accepts that wait for their first QP */
	struct rdmac_domain *default_domain;

	struct list events, events_taken;
	struct notifier event_notifier;

	/*
	 * Work for the agent. `attention` holds generations that are failing or blocked. `closing`
	 * holds connections whose deferred RDMAC_EVENT_CLOSED can now be queued.
	 */
	pthread_mutex_t attention_lock;
	struct list attention, closing;

	/* For watch.c: the generations whose CQs the agent polls, and those that are ready. */
	struct list watched, in_service;
	/* Those in service that need managed_confirm_sends(). */
	struct list confirming;
	struct list sampled;	 /* see managed/stats.h */
	struct timers deadlines; /* of connections and listeners */
	unsigned int polled;	 /* how many generations the last round polled */
	usec_t newest_watch, next_poll, next_check, next_deadline, next_device_scan;
};

/* As rdmac_open_start(), but with `needs_daemon` it fails if no daemon is running. */
int client_new(struct rdmac **client, const struct adopter *adopter, bool needs_daemon);
/* Takes the client's lock, unless client_check() fails. */
int client_enter(struct rdmac *client);
/* Releases the client's lock, and returns `result`. */
int client_leave(struct rdmac *client, int result);
/* Fails for a NULL handle, and in a forked child. */
int client_check(const struct rdmac *client);
/*
 * Drops the message if there is no daemon. The next daemon is told the whole state when the client
 * registers with it.
 */
void daemon_send(struct rdmac *client, const struct broker_message *message);
/* Whether the daemon's configuration excludes the device. */
bool client_excludes(const struct rdmac *client, uint32_t device_id);
/* The fault to report when a deadline passes with no answer from the daemon. */
struct fault client_daemon_fault(const struct rdmac *client);

/* These work on the two lists that attention_lock guards, and may be called with any other lock. */
void attention_add(struct rdmac *client, struct list *list, struct list *node);
void attention_remove(struct rdmac *client, struct list *node);
/* Removes the first node, and returns the object that has it at `offset`. NULL if there is none. */
void *attention_take(struct rdmac *client, struct list *list, size_t offset);

/* The agent calls these, with the client's lock held. */
void client_on_connect(struct rdmac *client);
void client_on_disconnect(struct rdmac *client);
void client_on_resolved(struct rdmac *client, const char *name, const struct resolution *result);
/* Returns false if the socket should be closed. */
bool client_on_message(struct rdmac *client, const void *bytes, size_t size);
