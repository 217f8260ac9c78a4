/*
 * An open library. One lock guards it and everything it owns, except the data path of a group,
 * which has its own and is taken second. Nothing here does socket I/O: that is the agent's.
 *
 * Two kinds of verbs call can take seconds, and are made with no lock: those that register or
 * deregister the application's memory, and the move to RTR, which may wait for a neighbour.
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
	pthread_cond_t changed;
	struct agent *agent;
	pthread_t worker;
	pthread_cond_t worker_woken;
	bool worker_started, worker_stopped;
	struct list key_jobs; /* key tables that the worker is filling or emptying */
	bool forked;	      /* this is a child's copy */
	uint64_t token;
	bool registered;	   /* the daemon has said welcome */
	struct fault daemon_fault; /* or why it has not */

	struct list conns, listeners, generations, groups, domains, devices;
	struct table conn_table, listener_table;
	unsigned int connecting; /* connects and accepts that await their first generation */
	struct rdmac_domain *default_domain;

	struct list events, events_taken;
	struct notifier event_notifier;

	/* Generations and closed connections that a group wants the agent to look at. */
	pthread_mutex_t attention_lock; /* it is taken last */
	struct list attention, closing;

	/* For watch.c. */
	struct list watched, in_service;
	struct timers deadlines; /* of connections and listeners */
	unsigned int polled;	 /* in the last round */
	usec_t newest_watch, next_poll, next_check, next_deadline, next_device_scan;
};

/* Takes the lock, unless the handle cannot be used. */
int client_enter(struct rdmac *client);
/* Lets the lock go and passes the result through. */
int client_leave(struct rdmac *client, int result);
int client_check(const struct rdmac *client);
/* Does nothing without a daemon: the next one is told everything that matters. */
void daemon_send(struct rdmac *client, const struct broker_message *message);
/* Why the daemon has not answered in time. */
struct fault client_daemon_fault(const struct rdmac *client);

/* These work on the two lists that attention_lock guards, and may be called with any other lock. */
void attention_add(struct rdmac *client, struct list *list, struct list *node);
void attention_remove(struct rdmac *client, struct list *node);
/* Removes the first node, and returns the object that has it at `offset`. NULL if there is none. */
void *attention_take(struct rdmac *client, struct list *list, size_t offset);

/* From the agent, with the lock held. */
void client_on_connect(struct rdmac *client);
void client_on_disconnect(struct rdmac *client);
/* False if the socket should be closed. */
bool client_on_message(struct rdmac *client, const void *bytes, size_t size);
