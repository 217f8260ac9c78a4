/* Applications for scripted scenes. Each says at once what it expects. */
#pragma once

#include "lib/client/conn.h"
#include "tests/sim/sockets.h"

#define APPS_MAX 48

struct app {
	struct process process;
	struct rdmac_options *options;
	struct rdmac_listener *listener; /* the latest */
	bool accepts;			 /* every request, as it comes */
	struct rdmac_conn *accepted;	 /* the latest */
};

/* The world, with no daemon running yet. */
void apps_begin(uint64_t seed);
/* Ends every actor, and checks that the daemons that run come to hold nothing. */
void apps_end(void);
/* Puts the host's settings in force. */
void host_configure(struct host *host);

struct app *app_new(unsigned int host, uint32_t uid);
void app_set(struct app *app, enum rdmac_option option, int64_t value);
/* The model's CQs are too small for a group or a managed connection of the default depths. */
void app_shorten_queues(struct app *app);
/* Returns, after the daemon's answer, 0 or why it is not listening. */
int app_listen(struct app *app, uint16_t port);
struct rdmac_conn *app_dial(struct app *app, const char *host, uint16_t port);

/* Both run the world for up to 5 s. */
void expect_ready(struct rdmac_conn *conn, uint32_t generation);
void expect_closed(struct rdmac_conn *conn, int error, const char *words);
/* Of the last call. */
void expect_error(int result, int error, const char *words);
