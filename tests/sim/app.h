/*
 * Applications for scripted test cases, on any host and under any user.
 *
 * A case creates as many as it needs, and drives them through the library's non-blocking calls. The
 * expect_*() functions let time pass, and fail the test if the expected state does not come.
 */
#pragma once

#include "lib/client/conn.h"
#include "tests/sim/sockets.h"

#define APPS_MAX 48

struct app {
	struct process process;
	struct rdmac_options *options;
	struct rdmac_listener *listener; /* the latest */
	bool accepts;			 /* whether it accepts every request at once */
	struct rdmac_conn *accepted;	 /* the latest */
};

/* Starts a new world, with no daemon running yet. */
void apps_begin(uint64_t seed);
/* Ends every application, and checks that the daemons then release all that they hold. */
void apps_end(void);
/* Applies host->settings to the host's daemon, which is started if it is not running. */
void host_configure(struct host *host);

struct app *app_new(unsigned int host, uint32_t uid);
void app_set(struct app *app, enum rdmac_option option, int64_t value);
/* The model's CQs are too small for a group or a managed connection of the default depths. */
void app_shorten_queues(struct app *app);
/* Waits for the daemon's answer. Returns 0, or the error that prevents listening. */
int app_listen(struct app *app, uint16_t port);
struct rdmac_conn *app_dial(struct app *app, const char *host, uint16_t port);

/* Both run the world for up to 5 s. */
void expect_ready(struct rdmac_conn *conn, uint32_t generation);
void expect_closed(struct rdmac_conn *conn, int error, const char *words);
/* Checks a call's result, and that rdmac_last_error() contains `words`. */
void expect_error(int result, int error, const char *words);
