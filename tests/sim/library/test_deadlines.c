/*
 * Checks that each of the library's timeouts holds while its daemon is dead, stopped or restarting.
 */
#include <stdio.h>

#include "lib/client/listener.h"
#include "tests/sim/app.h"
#include "tests/sim/faults.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define PORT 7000
#define THERE "10.0.0.2"
#define LIMIT (3 * SECOND)
/* The library and its daemon end a wait up to 0.2 s apart. */
#define SLACK (250 * MSEC)
#define RESTART_INTERVAL (700 * MSEC)

enum daemon_fault {
	DAEMON_DEAD,
	DAEMON_STOPPED,
	DAEMON_RESTARTS,
	DAEMON_FAULT_COUNT,
};

static struct host *const here = &world.hosts[0], *const there = &world.hosts[1];
static struct app *client, *server;
static enum daemon_fault daemon_fault;

static void drop_rdma(void)
{
	for (int i = 0; i < NICS; i++)
		here->nics[i].drops_rdma = there->nics[i].drops_rdma = true;
}

static void begin_daemon_fault(struct host *host)
{
	if (daemon_fault == DAEMON_STOPPED)
		daemon_pause(host, true);
	else
		daemon_kill(host);
}

static void run_with_fault_until(struct host *host, usec_t until)
{
	while (world.now < until) {
		if (daemon_fault == DAEMON_RESTARTS) {
			daemon_kill(host);
			daemon_start(host);
		}
		world_run(MIN(until - world.now, RESTART_INTERVAL));
	}
}

static void expect_close_at(struct host *host, struct rdmac_conn *conn, usec_t due)
{
	run_with_fault_until(host, due - SLACK);
	CHECK(conn->state != RDMAC_CLOSED);
	run_with_fault_until(host, due + SLACK);
	CHECK(conn->state == RDMAC_CLOSED);
}

static struct rdmac_conn *connect_with(enum rdmac_option limit, bool managed)
{
	struct rdmac_conn *conn;

	app_set(client, limit, LIMIT / MSEC);
	app_set(client, RDMAC_OPT_MANAGED, managed);
	app_set(server, RDMAC_OPT_MANAGED, managed);
	server->accepts = true;
	conn = app_dial(client, THERE, PORT);
	expect_ready(conn, 1);
	world_run(100 * MSEC);
	return conn;
}

/* Puts the QP in ERR, and returns the time at which the library noticed. */
static usec_t break_qp(struct rdmac_conn *conn)
{
	usec_t began = world.now;

	rc_enter_error(model_qp(conn->current->qp));
	for (; conn->state == RDMAC_READY; world_run(MSEC))
		CHECK(world.now - began < SECOND);
	return world.now;
}

static void expect_giving_up(struct host *host, struct rdmac_conn *conn, struct rdmac_conn *peer)
{
	drop_rdma();
	begin_daemon_fault(host);
	expect_close_at(host, conn, break_qp(conn) + LIMIT);
	CHECK(conn->ending.reason == REASON_GAVE_UP);
	faults_heal();
	world_run(5 * SECOND);
	CHECK(peer->ending.reason == REASON_GAVE_UP && peer->ending.remote);
}

static void raw_dialler_gives_up(void)
{
	struct rdmac_conn *conn = connect_with(RDMAC_OPT_GIVE_UP_MS, false);

	expect_giving_up(here, conn, server->accepted);
}

static void managed_acceptor_gives_up(void)
{
	struct rdmac_conn *conn;

	app_set(server, RDMAC_OPT_GIVE_UP_MS, LIMIT / MSEC);
	conn = connect_with(RDMAC_OPT_LINGER_MS, true);
	expect_giving_up(there, server->accepted, conn);
}

static void each_recovery_has_the_whole_limit(void)
{
	struct rdmac_conn *conn = connect_with(RDMAC_OPT_GIVE_UP_MS, false);

	drop_rdma();
	begin_daemon_fault(here);
	run_with_fault_until(here, break_qp(conn) + LIMIT / 3);
	faults_heal();
	expect_ready(conn, 2);
	world_run(2 * LIMIT);
	expect_giving_up(here, conn, server->accepted);
}

static void redial_does_not_start_the_limit_again(void)
{
	struct rdmac_conn *conn;
	usec_t down;

	app_set(client, RDMAC_OPT_REDIAL, 1);
	conn = connect_with(RDMAC_OPT_GIVE_UP_MS, false);
	drop_rdma();
	down = break_qp(conn);
	world_run(LIMIT / 3);
	server->accepts = false;
	process_end(&server->process);
	process_start(&server->process, there);
	world_run(LIMIT / 3);
	CHECK(conn->redialling);
	begin_daemon_fault(here);
	expect_close_at(here, conn, down + LIMIT);
}

static void connect_times_out(void)
{
	usec_t due = world.now + LIMIT;
	struct rdmac_conn *conn;

	app_set(client, RDMAC_OPT_TIMEOUT_MS, LIMIT / MSEC);
	conn = app_dial(client, THERE, PORT);
	world_run(100 * MSEC);
	begin_daemon_fault(here);
	expect_close_at(here, conn, due);
}

static void accept_times_out(void)
{
	struct rdmac_request *request;
	struct rdmac_conn *conn;

	app_dial(client, THERE, PORT);
	world_run(SECOND);
	CHECK(!rdmac_next_request(server->listener, 0, &request));
	drop_rdma();
	begin_daemon_fault(there);
	app_set(server, RDMAC_OPT_TIMEOUT_MS, LIMIT / MSEC);
	CHECK(!rdmac_accept_start(request, server->options, &conn));
	expect_close_at(there, conn, world.now + LIMIT);
}

static void listen_ends(void)
{
	usec_t due = world.now + LIMIT;

	begin_daemon_fault(here);
	app_set(client, RDMAC_OPT_TIMEOUT_MS, LIMIT / MSEC);
	CHECK(!app_listen(client, PORT));
	run_with_fault_until(here, due - SLACK);
	CHECK(!client->listener->failure.reason);
	run_with_fault_until(here, due + SLACK);
	CHECK(daemon_fault == DAEMON_RESTARTS ? !client->listener->failure.reason
					      : client->listener->failure.reason);
}

static void managed_close_stops_lingering(void)
{
	struct rdmac_conn *conn = connect_with(RDMAC_OPT_LINGER_MS, true);

	drop_rdma();
	begin_daemon_fault(here);
	CHECK(!rdmac_post_send(conn, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND }, NULL));
	CHECK(rdmac_disconnect(conn, 0) == -EINPROGRESS);
	expect_close_at(here, conn, world.now + LIMIT);
	CHECK(conn->ending.reason == REASON_ABORTED);
}

static void raw_close_stops_lingering(void)
{
	struct rdmac_conn *conn;

	app_set(client, RDMAC_OPT_ACK_TIMEOUT, 22); /* so the QP outlasts the limit */
	conn = connect_with(RDMAC_OPT_LINGER_MS, false);
	drop_rdma();
	begin_daemon_fault(here);
	CHECK(rdmac_disconnect(conn, 0) == -EINPROGRESS);
	expect_close_at(here, conn, world.now + LIMIT);
	CHECK(conn->ending.reason == REASON_ABORTED);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		raw_dialler_gives_up,
		managed_acceptor_gives_up,
		each_recovery_has_the_whole_limit,
		redial_does_not_start_the_limit_again,
		connect_times_out,
		accept_times_out,
		listen_ends,
		managed_close_stops_lingering,
		raw_close_stops_lingering,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases) * DAEMON_FAULT_COUNT; i++) {
		apps_begin(seed);
		daemon_fault = i % DAEMON_FAULT_COUNT;
		trace("case %zu, daemon fault %d", i / DAEMON_FAULT_COUNT, daemon_fault);
		daemon_start(here);
		daemon_start(there);
		client = app_new(0, 1000);
		server = app_new(1, 1000);
		app_shorten_queues(client);
		app_shorten_queues(server);
		CHECK(!app_listen(server, PORT));
		cases[i / DAEMON_FAULT_COUNT]();
		apps_end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - every limit holds without the daemon, and through its restarts");
	return 0;
}
