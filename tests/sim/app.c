/* Implements the scripted applications of app.h. One timer accepts requests for all of them. */
#include "tests/sim/app.h"

#include <string.h>

#include "tests/sim/faults.h"
#include "tests/sim/rc.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())
#define WAIT_LIMIT (5 * SECOND)

static struct app apps[APPS_MAX];
static unsigned int app_count;
static struct timer turn;

static void take_turn(void *owner UNUSED)
{
	struct rdmac_request *request;

	timer_start(&turn, 10 * MSEC);
	for (struct app *app = apps; app < apps + app_count; app++) {
		world.acting = app->process.host;
		while (app->accepts && !rdmac_next_request(app->listener, 0, &request))
			rdmac_accept_start(request, app->options, &app->accepted);
	}
}

void apps_begin(uint64_t seed)
{
	world_begin(seed);
	rc_faults = (struct rc_faults){ .packets_left = -1, .acks_left = -1 };
	app_count = 0;
	timer_init(&turn, &world.timers, take_turn, NULL);
	timer_kick(&turn);
}

void apps_end(void)
{
	timer_stop(&turn);
	for (struct app *app = apps; app < apps + app_count; app++) {
		world.acting = app->process.host;
		process_end(&app->process);
		rdmac_options_free(app->options);
	}
	faults_heal();
	check_daemons_empty();
	world_end();
}

void host_configure(struct host *host)
{
	daemon_start(host);
	core_configure(host->core, &host->settings);
}

struct app *app_new(unsigned int host, uint32_t uid)
{
	struct app *app = &apps[app_count++];

	REQUIRE(app_count <= APPS_MAX, "there are too many applications");
	*app = (struct app){ 0 };
	process_start(&app->process, &world.hosts[host]);
	app->process.uid = uid;
	MUST(rdmac_options_new(&app->options));
	world_run(100 * MSEC);
	return app;
}

void app_set(struct app *app, enum rdmac_option option, int64_t value)
{
	MUST(rdmac_options_set(app->options, option, value));
}

void app_shorten_queues(struct app *app)
{
	app_set(app, RDMAC_OPT_SEND_DEPTH, 4);
	app_set(app, RDMAC_OPT_RECV_DEPTH, 4);
}

int app_listen(struct app *app, uint16_t port)
{
	struct rdmac_request *request;
	int error;

	MUST(rdmac_listen_start(app->process.client, port, app->options, &app->listener));
	world_run(100 * MSEC);
	error = rdmac_next_request(app->listener, 0, &request);
	return error == -EAGAIN ? 0 : error;
}

struct rdmac_conn *app_dial(struct app *app, const char *host, uint16_t port)
{
	struct rdmac_conn *conn;

	world.acting = app->process.host;
	MUST(rdmac_connect_start(app->process.client, host, port, app->options, &conn));
	return conn;
}

void expect_ready(struct rdmac_conn *conn, uint32_t generation)
{
	usec_t until = world.now + WAIT_LIMIT;

	while (conn->state != RDMAC_READY || conn->generation != generation) {
		REQUIRE(world.now < until && conn->state != RDMAC_CLOSED,
			"generation %u is not ready: %s", generation,
			fault_describe(&conn->ending).text);
		world_run(MSEC);
	}
}

void expect_error(int result, int error, const char *words)
{
	REQUIRE(result == error && strstr(rdmac_last_error(), words),
		"expected %d and \"%s\", got %d: %s", error, words, result, rdmac_last_error());
}

void expect_closed(struct rdmac_conn *conn, int error, const char *words)
{
	usec_t until = world.now + WAIT_LIMIT;
	struct rdmac_lease *lease;

	while (conn->state != RDMAC_CLOSED && world.now < until)
		world_run(MSEC);
	expect_error(rdmac_acquire(conn, 0, &lease), error, words);
}
