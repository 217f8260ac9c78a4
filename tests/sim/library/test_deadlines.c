/* Each of the library's limits holds while its daemon is dead or stopped, or keeps restarting. */
#include <stdio.h>

#include "lib/client/listener.h"
#include "tests/sim/cast.h"
#include "tests/sim/faults.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define PORT 7000
#define THERE "10.0.0.2"
#define LIMIT (3 * SECOND)
/* The library and its daemon end a wait up to 0.2 s apart. */
#define SLACK (250 * MSEC)
#define RESTART_INTERVAL (700 * MSEC)

enum trouble {
	DAEMON_DEAD,
	DAEMON_STOPPED,
	DAEMON_RESTARTS,
	TROUBLE_COUNT,
};

static struct host *const here = &world.hosts[0], *const there = &world.hosts[1];
static struct actor *client, *server;
static enum trouble trouble;

static void drop_rdma(void)
{
	for (int i = 0; i < NICS; i++)
		here->nics[i].drops_rdma = there->nics[i].drops_rdma = true;
}

static void begin_trouble(struct host *host)
{
	if (trouble == DAEMON_STOPPED)
		daemon_pause(host, true);
	else
		daemon_kill(host);
}

static void endure_until(struct host *host, usec_t until)
{
	while (world.now < until) {
		if (trouble == DAEMON_RESTARTS) {
			daemon_kill(host);
			daemon_start(host);
		}
		world_run(MIN(until - world.now, RESTART_INTERVAL));
	}
}

static void expect_close_at(struct host *host, struct rdmac_conn *conn, usec_t due)
{
	endure_until(host, due - SLACK);
	CHECK(conn->state != RDMAC_CLOSED);
	endure_until(host, due + SLACK);
	CHECK(conn->state == RDMAC_CLOSED);
}

static struct rdmac_conn *connect_with(enum rdmac_option limit, bool managed)
{
	struct rdmac_conn *conn;

	actor_set(client, limit, LIMIT / MSEC);
	actor_set(client, RDMAC_OPT_MANAGED, managed);
	actor_set(server, RDMAC_OPT_MANAGED, managed);
	server->accepts = true;
	conn = actor_dial(client, THERE, PORT);
	expect_ready(conn, 1);
	world_run(100 * MSEC);
	return conn;
}

/* Returns when the library found out. */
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
	begin_trouble(host);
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

	actor_set(server, RDMAC_OPT_GIVE_UP_MS, LIMIT / MSEC);
	conn = connect_with(RDMAC_OPT_LINGER_MS, true);
	expect_giving_up(there, server->accepted, conn);
}

static void each_recovery_has_the_whole_limit(void)
{
	struct rdmac_conn *conn = connect_with(RDMAC_OPT_GIVE_UP_MS, false);

	drop_rdma();
	begin_trouble(here);
	endure_until(here, break_qp(conn) + LIMIT / 3);
	faults_heal();
	expect_ready(conn, 2);
	world_run(2 * LIMIT);
	expect_giving_up(here, conn, server->accepted);
}

static void redial_does_not_start_the_limit_again(void)
{
	struct rdmac_conn *conn;
	usec_t down;

	actor_set(client, RDMAC_OPT_REDIAL, 1);
	conn = connect_with(RDMAC_OPT_GIVE_UP_MS, false);
	drop_rdma();
	down = break_qp(conn);
	world_run(LIMIT / 3);
	server->accepts = false;
	process_end(&server->process);
	process_start(&server->process, there);
	world_run(LIMIT / 3);
	CHECK(conn->redialling);
	begin_trouble(here);
	expect_close_at(here, conn, down + LIMIT);
}

static void connect_times_out(void)
{
	usec_t due = world.now + LIMIT;
	struct rdmac_conn *conn;

	actor_set(client, RDMAC_OPT_TIMEOUT_MS, LIMIT / MSEC);
	conn = actor_dial(client, THERE, PORT);
	world_run(100 * MSEC);
	begin_trouble(here);
	expect_close_at(here, conn, due);
}

static void accept_times_out(void)
{
	struct rdmac_request *request;
	struct rdmac_conn *conn;

	actor_dial(client, THERE, PORT);
	world_run(SECOND);
	CHECK(!rdmac_next_request(server->listener, 0, &request));
	drop_rdma();
	begin_trouble(there);
	actor_set(server, RDMAC_OPT_TIMEOUT_MS, LIMIT / MSEC);
	CHECK(!rdmac_accept_start(request, server->options, &conn));
	expect_close_at(there, conn, world.now + LIMIT);
}

static void listen_ends(void)
{
	usec_t due = world.now + LIMIT;

	begin_trouble(here);
	actor_set(client, RDMAC_OPT_TIMEOUT_MS, LIMIT / MSEC);
	CHECK(!actor_listen(client, PORT));
	endure_until(here, due - SLACK);
	CHECK(!client->listener->failure.reason);
	endure_until(here, due + SLACK);
	CHECK(trouble == DAEMON_RESTARTS ? !client->listener->failure.reason
					 : client->listener->failure.reason);
}

static void managed_close_stops_lingering(void)
{
	struct rdmac_conn *conn = connect_with(RDMAC_OPT_LINGER_MS, true);

	drop_rdma();
	begin_trouble(here);
	CHECK(!rdmac_post_send(conn, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND }, NULL));
	CHECK(rdmac_disconnect(conn, 0) == -EINPROGRESS);
	expect_close_at(here, conn, world.now + LIMIT);
	CHECK(conn->ending.reason == REASON_ABORTED);
}

static void raw_close_stops_lingering(void)
{
	struct rdmac_conn *conn;

	actor_set(client, RDMAC_OPT_ACK_TIMEOUT, 22); /* so the QP outlasts the limit */
	conn = connect_with(RDMAC_OPT_LINGER_MS, false);
	drop_rdma();
	begin_trouble(here);
	CHECK(rdmac_disconnect(conn, 0) == -EINPROGRESS);
	expect_close_at(here, conn, world.now + LIMIT);
	CHECK(conn->ending.reason == REASON_ABORTED);
}

static void run(uint64_t seed)
{
	static void (*const scenes[])(void) = {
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

	for (size_t i = 0; i < ARRAY_SIZE(scenes) * TROUBLE_COUNT; i++) {
		cast_begin(seed);
		trouble = i % TROUBLE_COUNT;
		trace("scene %zu, trouble %d", i / TROUBLE_COUNT, trouble);
		daemon_start(here);
		daemon_start(there);
		client = actor_new(0, 1000);
		server = actor_new(1, 1000);
		actor_shorten_queues(client);
		actor_shorten_queues(server);
		CHECK(!actor_listen(server, PORT));
		scenes[i / TROUBLE_COUNT]();
		cast_end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - every limit holds without the daemon, and through its restarts");
	return 0;
}
