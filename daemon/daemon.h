/* The running daemon: the core, the event loop, and the adapters that join the two to the world. */
#pragma once

#include <event2/event.h>

#include "daemon/core/io.h"

/* Work that waits for the end of the loop's turn, so that all that the turn says is one write. */
struct chore {
	struct list node;
	void (*run)(struct chore *chore);
};

struct daemon {
	struct config *config; /* in force; a reload overwrites it */
	const struct config_source *config_source;
	bool reload_refused;
	bool restarting; /* set it to start afresh, in the same process */

	struct event_base *base;
	struct core *core;
	struct list chores;
	struct table shares;
	struct ledger *ledger;
	struct timer hostname_poll;
	struct devices *devices;
	struct cm *cm;
	struct cm_plain *cm_plain;
	struct resolver *resolver;
	struct links *links;
	struct door *broker;
	struct control *control;
	struct helpers *helpers;
	struct inquest *inquest;
	struct loss *loss;
	struct metrics *metrics;
	struct http *http;
	struct reload *reload;
	struct service *service;
};

struct daemon *daemon_of(const struct core *core);
struct timeval timeval_of(usec_t time);
/* event_new() and event_add() in one. NULL on failure. */
struct event *daemon_watch(struct daemon *daemon, int fd, event_callback_fn callback, void *owner);
/* Accepts NULL. */
void daemon_unwatch(struct event *event);

void chore_init(struct chore *chore, void (*run)(struct chore *));
void chore_schedule(struct daemon *daemon, struct chore *chore);
void chore_cancel(struct chore *chore);
void chores_run(struct daemon *daemon);

/*
 * Each adapter stores itself in the daemon, and logs why if it cannot start. The stop functions
 * take one that started only in part, or not at all, and run after the core has been freed.
 */
/* Follows this host's name and machine id. It has nothing to stop. */
int hostname_start(struct daemon *daemon);
int ledger_start(struct daemon *daemon);
void ledger_restore(struct daemon *daemon);
void ledger_stop(struct daemon *daemon);
int devices_start(struct daemon *daemon);
void devices_stop(struct daemon *daemon);
int cm_start(struct daemon *daemon);
/* The CM can be opened only while a device exists, and holds on to removed ones until told. */
void cm_follow_devices(struct daemon *daemon, bool any, bool changed);
void cm_stop(struct daemon *daemon);
int cm_plain_start(struct daemon *daemon);
void cm_plain_stop(struct daemon *daemon);
int resolver_start(struct daemon *daemon);
void resolver_stop(struct daemon *daemon);
int links_start(struct daemon *daemon);
void links_stop(struct daemon *daemon);
int broker_start(struct daemon *daemon);
void broker_stop(struct daemon *daemon);
int helpers_start(struct daemon *daemon);
void helpers_stop(struct daemon *daemon);
int inquest_start(struct daemon *daemon);
void inquest_notice(struct daemon *daemon, const struct notice *notice);
void inquest_stop(struct daemon *daemon);
int loss_start(struct daemon *daemon);
void loss_stop(struct daemon *daemon);
int metrics_start(struct daemon *daemon);
void metrics_stop(struct daemon *daemon);
int http_start(struct daemon *daemon);
void http_stop(struct daemon *daemon);
int reload_start(struct daemon *daemon);
void reload_stop(struct daemon *daemon);
int service_start(struct daemon *daemon);
void service_stop(struct daemon *daemon);
int control_start(struct daemon *daemon);
/* This one runs before the core is freed: its sessions hold pings. */
void control_stop(struct daemon *daemon);
