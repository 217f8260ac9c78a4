/*
 * A simulated application that uses raw mode through the public API.
 *
 * It listens, dials and exchanges numbered messages at random. It checks every event and completion
 * against a history of what really happened to that connection.
 */
#pragma once

#include <rdmaclient.h>

#include "tests/sim/sockets.h"

#define APPS 4
#define SLOTS 6
#define DEPTH 4
#define HISTORIES_MAX 128

/* What really happened to one connection. Arrays are indexed by role. */
struct history {
	bool was_up[2];
	bool may_end; /* somebody closed it, or a process or a limit ran out */
	uint32_t pids[2];
	unsigned int deaths[2];
	uint32_t last_sent[2], last_received[2];
};

struct message {
	uint32_t history, sequence;
};

struct slot {
	struct raw_app *app;
	struct rdmac_conn *conn;
	struct history *history;
	int role;
	bool closing, closed, redials, got_message;
	enum rdmac_event_type last_event;
	enum ibv_wc_status reported; /* our first error while the generation was ready */
	uint32_t reported_generation;
	struct rdmac_lease *lease;
	unsigned int sends, receives; /* outstanding on that lease */
	uint32_t checked_generation, checked_qpn;
	uint32_t working_generation; /* seen ready at both ends at once */
};

struct raw_app {
	struct process process;
	struct rdmac_listener *listener;
	struct rdmac_group *group;
	unsigned int index;
	bool has_srq, reports;
	struct slot slots[SLOTS];
	struct timer turn;
	struct ibv_mr *mrs[NICS];
	unsigned int srq_posted[NICS];
	struct message inbox[1024];
	unsigned int next_inbox;
};

extern struct raw_app apps[APPS];
extern struct history histories[HISTORIES_MAX];
extern unsigned int history_count;
/* If set, only faults of daemons and applications are injected. */
extern bool network_is_sound;

void raw_app_start(struct raw_app *app);
void raw_app_kill(struct raw_app *app);
void raw_app_dial(struct raw_app *app);
void raw_app_close_one(struct raw_app *app);
