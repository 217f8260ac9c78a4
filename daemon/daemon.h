/*
 * The running daemon: the core, the event loop, and the adapters between them.
 *
 * The core (daemon/core) makes every decision and does no I/O. An adapter joins it to one part of
 * the system, such as the RDMA CM, a socket or the state file. It implements some of the io_*()
 * functions that the core calls, and reports what happens by calling the core. All of this runs on
 * one thread, in the libevent loop of main.c. One pass through that loop is called a turn.
 */
#pragma once

#include <event2/event.h>

#include "daemon/core/common/io.h"
#include "daemon/core/core.h"

/* Work that runs at the end of the turn, so that the messages of one turn share one write. */
struct deferred_work {
	struct list node;
	void (*run)(struct deferred_work *work);
};

struct daemon {
	struct config *config; /* the settings in force; a reload overwrites them */
	const struct config_source *config_source;
	bool reload_refused;
	bool restarting; /* set it to make the daemon execute itself again */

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
	struct peer_ports *peer_ports;
	struct tcp_streams *tcp_streams;
	struct listen_socket *broker;
	struct control *control;
	struct helpers *helpers;
	struct list relays;	   /* see doctor/relay.h */
	struct list order_servers; /* see doctor/orders.h */
	struct auto_diagnosis *auto_diagnosis;
	struct loss *loss;
	struct health *health;
	struct send_counters *send_counters;
	struct metrics *metrics;
	struct http *http;
	struct reload *reload;
	struct service *service;
};

struct daemon *daemon_of(const struct core *core);
struct timeval timeval_of(usec_t time);
/* Calls `callback` whenever `fd` is readable. Returns NULL on failure. */
struct event *daemon_watch(struct daemon *daemon, int fd, event_callback_fn callback, void *owner);
/* Frees any libevent event. Accepts NULL. */
void daemon_unwatch(struct event *event);

void deferred_work_init(struct deferred_work *work, void (*run)(struct deferred_work *));
/* Work that is already scheduled still runs only once. */
void deferred_work_schedule(struct daemon *daemon, struct deferred_work *work);
void deferred_work_cancel(struct deferred_work *work);
void deferred_work_run(struct daemon *daemon);

/*
 * The adapters. A start function stores the adapter's state in the daemon, and logs the reason if
 * it fails. A stop function also accepts an adapter that started only in part, or not at all.
 */
/* Polls this host's name and machine id. It needs no stop function. */
int hostname_start(struct daemon *daemon);
int state_file_start(struct daemon *daemon);
void state_file_restore(struct daemon *daemon);
void state_file_stop(struct daemon *daemon);
int devices_start(struct daemon *daemon);
void devices_stop(struct daemon *daemon);
int cm_start(struct daemon *daemon);
/*
 * Call it after each scan of the devices. The CM can be opened only while there is a device
 * (`any`), and must be told to release a removed one (`changed`).
 */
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
/* It needs the first scan of the devices. Stop it before the core is freed. */
int health_start(struct daemon *daemon);
void health_stop(struct daemon *daemon);
int send_counters_start(struct daemon *daemon);
void send_counters_stop(struct daemon *daemon);
int metrics_start(struct daemon *daemon);
void metrics_stop(struct daemon *daemon);
int http_start(struct daemon *daemon);
void http_stop(struct daemon *daemon);
int reload_start(struct daemon *daemon);
void reload_stop(struct daemon *daemon);
int service_start(struct daemon *daemon);
void service_stop(struct daemon *daemon);
int control_start(struct daemon *daemon);
/* Call it before the core is freed, because control sessions hold pings of the core. */
void control_stop(struct daemon *daemon);
