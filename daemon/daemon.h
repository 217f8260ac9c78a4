/* The running daemon: the core, the event loop, and the adapters that join the two to the world. */
#pragma once

#include <event2/event.h>

#include "daemon/core/common/io.h"

/* Work that waits for the end of the loop's turn, so that all that the turn says is one write. */
struct deferred_work {
	struct list node;
	void (*run)(struct deferred_work *deferred_work);
};

struct daemon {
	struct config *config; /* in force; a reload overwrites it */
	const struct config_source *config_source;
	bool reload_refused;
	bool restarting; /* set it to start afresh, in the same process */

	struct event_base *base;
	struct core *core;
	struct list deferred_work;
	struct table user_schedulers;
	struct state_file *state_file;
	struct timer hostname_poll;
	struct devices *devices;
	struct cm *cm;
	int call_pipe[2]; /* see blocking_call.h */
	struct event *call_finished;
	struct list lookups; /* the name lookups whose threads are running */
	struct sockets *sockets;
	struct listen_socket *broker;
	struct control *control;
	struct helpers *helpers;
	struct auto_diagnosis *auto_diagnosis;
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

void deferred_work_init(struct deferred_work *deferred_work, void (*run)(struct deferred_work *));
void deferred_work_schedule(struct daemon *daemon, struct deferred_work *deferred_work);
void deferred_work_cancel(struct deferred_work *deferred_work);
void deferred_work_run(struct daemon *daemon);

/*
 * Each adapter stores itself in the daemon, and logs why if it cannot start. The stop functions
 * take one that started only in part, or not at all, and run after the core has been freed.
 */
/* Follows this host's name and machine id. It has nothing to stop. */
int hostname_start(struct daemon *daemon);
int state_file_start(struct daemon *daemon);
void state_file_restore(struct daemon *daemon);
void state_file_stop(struct daemon *daemon);
int devices_start(struct daemon *daemon);
void devices_stop(struct daemon *daemon);
int cm_start(struct daemon *daemon);
/* The CM can be opened only while a device exists, and holds on to removed ones until told. */
void cm_follow_devices(struct daemon *daemon, bool any, bool changed);
void cm_stop(struct daemon *daemon);
int blocking_calls_start(struct daemon *daemon);
void blocking_calls_stop(struct daemon *daemon);
int peer_sockets_start(struct daemon *daemon);
void peer_sockets_stop(struct daemon *daemon);
int broker_start(struct daemon *daemon);
void broker_stop(struct daemon *daemon);
int helpers_start(struct daemon *daemon);
void helpers_stop(struct daemon *daemon);
int auto_diagnosis_start(struct daemon *daemon);
void auto_diagnosis_notice(struct daemon *daemon, const struct notice *notice);
void auto_diagnosis_stop(struct daemon *daemon);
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
