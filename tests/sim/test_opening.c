/*
 * Checks the optimisations of a first connect, such as the early offer: that each one saves work,
 * and that none breaks a guarantee.
 */
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/machine.h"
#include "tests/sim/app.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define UID 1000
#define PORT 7000
#define THERE "10.0.0.2"
/* Time for an offer to be made and to arrive, but not to expire. */
#define MOMENT (EARLY_OFFER_LIFE / 2)

static struct host *const here = &world.hosts[0], *const there = &world.hosts[1];
static struct app *client, *server;

static struct connection *dialler_of(const struct rdmac_conn *conn)
{
	return connection_find(here->core, &conn->end);
}

static struct connection *acceptor_of(const struct rdmac_conn *conn)
{
	struct end end = end_opposite(conn->end);

	return connection_find(there->core, &end);
}

static bool has_no_qp(const struct app *app)
{
	return list_empty(&app->process.client->generations);
}

static struct rdmac_conn *dial_until_offered(void)
{
	struct rdmac_conn *conn = app_dial(client, THERE, PORT);

	world_run(MOMENT);
	CHECK(conn->candidate && acceptor_of(conn)->early_offer && has_no_qp(server));
	return conn;
}

static bool first_attempt_is_made(void)
{
	return server->accepted && connection_find(there->core, &server->accepted->end)->handshake;
}

static void expect_no_attempt_error_from(struct rdmac_conn *conn)
{
	server->accepts = true;
	for (usec_t began = world.now; !first_attempt_is_made(); world_run(10))
		CHECK(world.now - began < SECOND);
	CHECK(acceptor_of(conn)->attempt == 2 && !acceptor_of(conn)->attempt_error.reason);
	expect_ready(conn, 1);
}

static void early_offer_is_the_one_that_connects(void)
{
	struct rdmac_conn *conn;
	char reply[3];

	CHECK(!rdmac_options_set_private_data(server->options, "hi", sizeof(reply)));
	conn = dial_until_offered();
	server->accepts = true;
	expect_ready(conn, 1);
	CHECK(conn->attempt == 1);
	CHECK(rdmac_conn_private_data(conn, reply, sizeof(reply)) == 3 && !strcmp(reply, "hi"));
}

static void slow_accept_holds_no_qp_and_no_window_slot(void)
{
	struct rdmac_conn *conn = dial_until_offered();

	world_run(SECOND);
	CHECK(has_no_qp(client) && !here->core->handshakes && !acceptor_of(conn)->early_offer);
	CHECK(connection_obstacle(dialler_of(conn)).reason == REASON_NOT_ACCEPTED);
	server->accepts = true;
	expect_ready(conn, 1);
}

static void short_timeout_blames_the_accept(void)
{
	app_set(client, RDMAC_OPT_TIMEOUT_MS, EARLY_OFFER_LIFE / MSEC);
	expect_closed(app_dial(client, THERE, PORT), -ETIMEDOUT, "accept");
}

static void offer_behind_a_full_backlog_closes_nothing(void)
{
	struct rdmac_conn *second;

	app_set(server, RDMAC_OPT_BACKLOG, 1);
	CHECK(!app_listen(server, PORT + 1));
	app_dial(client, THERE, PORT + 1);
	world_run(MOMENT);
	second = app_dial(client, THERE, PORT + 1);
	world_run(MOMENT);
	CHECK(second->candidate && !acceptor_of(second));
	server->accepts = true;
	expect_ready(second, 1);
}

static void dropped_offer_costs_no_timeout(void)
{
	struct rdmac_conn *conn = dial_until_offered();
	struct connection *acceptor = acceptor_of(conn);

	free(acceptor->early_offer);
	acceptor->early_offer = NULL;
	server->accepts = true;
	expect_ready(conn, 1);
	CHECK(conn->attempt == 1);
}

static void accept_on_another_device_gets_another_offer(void)
{
	struct rdmac_conn *conn;

	CHECK(!rdmac_options_set_device(server->options, "rxe1"));
	app_set(client, RDMAC_OPT_MOVE, 1);
	conn = dial_until_offered();
	expect_no_attempt_error_from(conn);
	CHECK(!strcmp(conn->binding.peer_device, "rxe1"));
}

static void next_daemon_numbers_past_the_early_attempt(void)
{
	struct rdmac_conn *conn = dial_until_offered();
	usec_t began = world.now;

	daemon_kill(here);
	daemon_start(here);
	server->accepts = true;
	expect_ready(conn, 1);
	CHECK(conn->attempt == 2 && world.now - began < here->settings.step_timeout);
}

static void many_connects_make_few_qps_before_their_accepts(void)
{
	for (int i = 0; i < 5 * EARLY_WINDOW; i++)
		app_dial(client, THERE, PORT);
	world_run(MOMENT);
	CHECK(here->core->handshakes == EARLY_WINDOW);
}

static void expired_offer_is_no_attempt_error(void)
{
	struct rdmac_conn *conn = dial_until_offered();

	world_run(SECOND);
	expect_no_attempt_error_from(conn);
}

static void library_that_has_used_every_attempt_is_refused(void)
{
	struct rdmac_conn *conn = app_dial(client, THERE, PORT);

	world_run(SECOND);
	conn->attempt = UINT32_MAX;
	daemon_kill(here);
	daemon_start(here);
	server->accepts = true;
	expect_closed(conn, -EPROTO, "");
	CHECK(!here->core->handshakes);
}

/*
 * Fills the handshake window with CM handshakes, and returns a connection that waits behind them.
 */
static struct rdmac_conn *queue_many_connects(void)
{
	struct rdmac_conn *last = NULL;

	app_set(client, RDMAC_OPT_TRAFFIC_CLASS, 32);
	server->accepts = true;
	for (int i = 0; i < PATH_WINDOW + EARLY_WINDOW; i++)
		last = app_dial(client, THERE, PORT);
	client->process.stopped = true;
	world_run(SECOND);
	CHECK(here->core->handshakes == PATH_WINDOW / 2 && !dialler_of(last)->handshake);
	client->process.stopped = false;
	return last;
}

static void refill_outlives_handshakes_that_fail_as_they_start(void)
{
	struct rdmac_conn *last = queue_many_connects();

	here->nics[0].resolves_to_refuse = 3;
	expect_ready(last, 1);
	CHECK(!here->nics[0].resolves_to_refuse);
}

static void refill_keeps_to_the_window_of_the_host(void)
{
	struct rdmac_conn *last = queue_many_connects();

	here->core->handshakes += HOST_WINDOW;
	while (!dialler_of(last)->attempt)
		world_run(10);
	CHECK(dialler_of(last)->path->handshakes == 1);
	expect_ready(last, 1);
	here->core->handshakes -= HOST_WINDOW;
}

static void accept_ends_when_its_dialler_has_vanished(void)
{
	struct rdmac_conn *conn = app_dial(client, THERE, PORT);

	world_run(SECOND);
	world.lose = 100;
	connection_free(dialler_of(conn));
	app_set(server, RDMAC_OPT_TIMEOUT_MS, RDMAC_FOREVER);
	server->accepts = true;
	world_run(SECOND);
	world.lose = 0;
	CHECK(server->accepted->state == RDMAC_CONNECTING);
	world_run(OFFER_TIMEOUT);
	CHECK(server->accepted->ending.reason == REASON_FORGOTTEN);
	memset(here->state_file, 0, sizeof(here->state_file));
}

static void accept_without_a_dialler_ends_after_its_library_registers_again(void)
{
	struct rdmac_conn *conn = app_dial(client, THERE, PORT);

	world_run(SECOND);
	client->process.stopped = true;
	app_set(server, RDMAC_OPT_TIMEOUT_MS, RDMAC_FOREVER);
	server->accepts = true;
	world_run(MOMENT);
	process_lose_socket(&server->process);
	world_run(SECOND);
	connection_free(dialler_of(conn));
	world_run(OFFER_TIMEOUT);
	CHECK(server->accepted->ending.reason == REASON_FORGOTTEN);
	memset(here->state_file, 0, sizeof(here->state_file));
}

/* The server's daemon dies with the request unanswered, and so never hears of the accept. */
static struct rdmac_conn *accept_without_daemon(struct rdmac_conn **accepted)
{
	struct rdmac_request *request;
	struct rdmac_conn *conn;

	app_set(client, RDMAC_OPT_TIMEOUT_MS, RDMAC_FOREVER);
	conn = app_dial(client, THERE, PORT);
	world_run(SECOND);
	CHECK(!rdmac_next_request(server->listener, 0, &request));
	daemon_kill(there);
	world_run(MOMENT);
	CHECK(!rdmac_accept_start(request, server->options, accepted));
	return conn;
}

static void expect_no_second_request(struct rdmac_conn *conn)
{
	struct rdmac_request *request;

	daemon_start(there);
	world_run(5 * SECOND);
	CHECK(rdmac_next_request(server->listener, 0, &request) == -EAGAIN);
	CHECK(conn->state == RDMAC_CLOSED && conn->ending.remote);
}

static void accept_aborted_without_daemon_is_not_offered_again(void)
{
	struct rdmac_conn *accepted, *conn = accept_without_daemon(&accepted);

	CHECK(!rdmac_abort(accepted));
	expect_no_second_request(conn);
	CHECK(conn->ending.reason == REASON_ABORTED);
}

static void accept_timed_out_without_daemon_is_not_offered_again(void)
{
	struct rdmac_conn *accepted, *conn;

	app_set(server, RDMAC_OPT_TIMEOUT_MS, 500);
	conn = accept_without_daemon(&accepted);
	expect_closed(accepted, -EHOSTDOWN, "rdmad");
	rdmac_conn_free(accepted);
	expect_no_second_request(conn);
}

static void aborted_accept_is_remembered_through_a_second_restart(void)
{
	struct rdmac_conn *accepted, *conn = accept_without_daemon(&accepted);

	CHECK(!rdmac_abort(accepted));
	daemon_kill(here);
	daemon_start(there);
	world_run(SECOND);
	CHECK(!accepted->entry.owner && conn->state == RDMAC_CONNECTING);
	daemon_kill(there);
	daemon_start(here);
	expect_no_second_request(conn);
}

static void small_probe_goes_only_after_a_sign_of_trouble(void)
{
	struct rdmac_conn *conn = app_dial(client, THERE, PORT);
	struct fault timeout = { .reason = REASON_COMPLETION, .status = IBV_WC_RETRY_EXC_ERR };

	server->accepts = true;
	expect_ready(conn, 1);
	CHECK(conn->current->wc_summary.succeeded[OWN_PROBE_LARGE]);
	CHECK(!conn->current->wc_summary.returned[OWN_PROBE_SMALL]);

	there->nics[0].largest = MTU_MIN;
	connection_fail(dialler_of(conn), conn->attempt, timeout);
	expect_ready(conn, 2);
	CHECK(conn->binding.mtu == MTU_MIN);
	CHECK(!strcmp(fault_cause_id(&dialler_of(conn)->last_error), "mtu_blackhole"));
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		early_offer_is_the_one_that_connects,
		slow_accept_holds_no_qp_and_no_window_slot,
		short_timeout_blames_the_accept,
		offer_behind_a_full_backlog_closes_nothing,
		dropped_offer_costs_no_timeout,
		accept_on_another_device_gets_another_offer,
		next_daemon_numbers_past_the_early_attempt,
		many_connects_make_few_qps_before_their_accepts,
		expired_offer_is_no_attempt_error,
		library_that_has_used_every_attempt_is_refused,
		refill_outlives_handshakes_that_fail_as_they_start,
		refill_keeps_to_the_window_of_the_host,
		accept_ends_when_its_dialler_has_vanished,
		accept_without_a_dialler_ends_after_its_library_registers_again,
		accept_aborted_without_daemon_is_not_offered_again,
		accept_timed_out_without_daemon_is_not_offered_again,
		aborted_accept_is_remembered_through_a_second_restart,
		small_probe_goes_only_after_a_sign_of_trouble,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		apps_begin(seed);
		trace("case %zu", i);
		daemon_start(here);
		daemon_start(there);
		client = app_new(0, UID);
		server = app_new(1, UID);
		CHECK(!app_listen(server, PORT));
		/* This leaves the path up. */
		expect_closed(app_dial(client, THERE, 1), -ECONNREFUSED, "listen");
		cases[i]();
		apps_end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a first connect uses its optimisations, and keeps the guarantees");
	return 0;
}
