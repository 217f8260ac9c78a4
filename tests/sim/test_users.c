/* Checks two users on each host, with a case for each quota and each resource that they share. */
#include <stdio.h>

#include "daemon/core/connection/handlers.h"
#include "daemon/core/connection/machine.h"
#include "daemon/core/path/ping.h"
#include "lib/client/listener.h"
#include "tests/sim/app.h"

#define ALICE 1000
#define BOB 1001
#define ALICES_PORT 7000
#define BOBS_PORT 7001
#define THERE "10.0.0.2"
/* This is well below any timeout, so a case that had to wait for one fails. */
#define USUAL_TIME (500 * MSEC)

static struct host *const here = &world.hosts[0], *const there = &world.hosts[1];
static struct app *alice, *bob, *alices_server, *bobs_server;

static void restart(struct host *host)
{
	daemon_kill(host);
	daemon_start(host);
}

static struct rdmac_conn *dial_ready(struct app *app, uint16_t port)
{
	struct rdmac_conn *conn = app_dial(app, THERE, port);

	expect_ready(conn, 1);
	return conn;
}

static void expect_healing(struct rdmac_conn *conn)
{
	usec_t began = world.now;

	REQUIRE(!connection_reconnect(connection_find(here->core, &conn->end)), "it is not ready");
	expect_ready(conn, conn->generation + 1);
	REQUIRE(world.now - began < USUAL_TIME, "healing took %ld us", world.now - began);
}

static void expect_alice_is_served(void)
{
	usec_t began = world.now;
	struct rdmac_conn *conn = dial_ready(alice, ALICES_PORT);

	REQUIRE(world.now - began < USUAL_TIME, "connecting took %ld us", world.now - began);
	expect_healing(conn);
}

static void clients_are_limited(void)
{
	struct app *third;

	world.may_refuse = true;
	here->settings.per_user.clients = 2;
	host_configure(here);
	REQUIRE(app_new(0, BOB)->process.client->registered, "a second client was refused");
	third = app_new(0, BOB);
	app_set(third, RDMAC_OPT_TIMEOUT_MS, 500);
	expect_closed(app_dial(third, THERE, BOBS_PORT), -EDQUOT, "[user_quota] clients");
	REQUIRE(app_new(0, ALICE)->process.client->registered, "another user was refused");
}

static void connections_are_limited_at_both_ends(void)
{
	struct rdmac_conn *first = dial_ready(bob, BOBS_PORT);

	here->settings.per_user.connections = 2;
	host_configure(here);
	dial_ready(bob, BOBS_PORT);
	expect_closed(app_dial(bob, THERE, BOBS_PORT), -EDQUOT,
		      "7001: a quota is used up ([user_quota] connections");
	rdmac_conn_free(first);
	dial_ready(bob, BOBS_PORT);

	there->settings.per_user.connections = 2;
	host_configure(there);
	expect_closed(app_dial(alice, THERE, BOBS_PORT), -EDQUOT,
		      "at the peer, a quota is used up ([user_quota] connections");
	expect_alice_is_served();
}

static void listeners_are_limited(void)
{
	here->settings.per_user.listeners = 1;
	host_configure(here);
	REQUIRE(!app_listen(bob, 8000), "the first listener was refused");
	expect_error(app_listen(app_new(0, BOB), 8001), -EDQUOT, "[user_quota] listeners");
	REQUIRE(!app_listen(alice, 8001), "another user was refused");
	rdmac_listener_free(bob->listener);
	REQUIRE(!app_listen(bob, 8002), "a closed listener still counts");
}

static void freed_port_can_be_taken_at_once(void)
{
	REQUIRE(!app_listen(alice, 8000), "the listener was refused");
	expect_error(app_listen(bob, 8000), -EADDRINUSE, "in use");
	process_delay(&alice->process, 20 * MSEC);
	rdmac_listener_free(alice->listener);
	REQUIRE(!app_listen(bob, 8000), "%s", rdmac_last_error());

	process_delay(&bob->process, 2 * SECOND);
	rdmac_listener_free(bob->listener);
	REQUIRE(!app_listen(alice, 8000), "it gave up at once");
	world_run(SECOND);
	REQUIRE(alice->listener->failure.reason == REASON_PORT_IN_USE, "it asks for ever");
}

static void fill_and_overflow(unsigned int quota, const char *key)
{
	host_configure(there);
	for (unsigned int i = 0; i < quota; i++)
		app_dial(bob, THERE, BOBS_PORT);
	world_run(2 * SECOND);
	REQUIRE(there->core->connection_count == quota, "the quota was not reached");
	expect_closed(app_dial(bob, THERE, BOBS_PORT), -EDQUOT, key);
	expect_alice_is_served();
}

static void pending_accepts_are_limited(void)
{
	bobs_server->accepts = false;
	there->settings.per_user.pending_accepts = 3;
	fill_and_overflow(3, "[user_quota] pending_accepts");
	bobs_server->accepts = true;
	world_run(USUAL_TIME);
	dial_ready(bob, BOBS_PORT);
}

static void a_peers_pending_accepts_are_limited(void)
{
	bobs_server->accepts = false;
	there->settings.per_peer.pending_accepts = PEER_QUOTA_PARTS;
	fill_and_overflow(PEER_QUOTA_PARTS, "[peer_quota] pending_accepts");
}

static void a_peers_connections_are_limited(void)
{
	there->settings.per_peer.connections = PEER_QUOTA_PARTS;
	fill_and_overflow(PEER_QUOTA_PARTS, "[peer_quota] connections");
	expect_closed(app_dial(alice, THERE, ALICES_PORT), -EDQUOT, "[peer_quota] connections");
	dial_ready(app_new(2, BOB), BOBS_PORT);
}

static void a_lower_quota_takes_nothing_away_at_a_restart(void)
{
	struct app *second = app_new(0, BOB);
	struct rdmac_conn *conns[] = { dial_ready(bob, BOBS_PORT), dial_ready(second, BOBS_PORT) };

	here->settings.per_user.connections = here->settings.per_user.clients = 1;
	there->settings.per_user.connections = there->settings.per_peer.connections = 1;
	world_run(USUAL_TIME);
	restart(here);
	restart(there);
	world_run(2 * SECOND);
	expect_healing(conns[0]);
	expect_healing(conns[1]);
	expect_closed(app_dial(bob, THERE, BOBS_PORT), -EDQUOT, "[user_quota] connections");
}

/* Makes Bob's library claim Alice's connection, and checks that the daemon refuses. */
static void try_to_take(const struct rdmac_conn *hers)
{
	struct rdmac_conn *his;

	REQUIRE(!conn_new(bob->process.client, &hers->end, NULL, &his), "out of memory");
	his->binding = hers->binding;
	his->accepted = true;
	REQUIRE(!conn_start(his, false, &his), "out of memory");
	for (int type = BROKER_CLOSE; type < BROKER_AWAKE; type++)
		conn_send(his, (struct broker_message){ .type = type,
							.attempt = hers->attempt,
							.fault = FAULT(REASON_ABORTED) });
	expect_closed(his, -EACCES, "not allowed");
	world_run(USUAL_TIME);
	rdmac_conn_free(his);
}

static void connections_and_ports_are_kept_for_their_owner(void)
{
	struct rdmac_conn *hers = dial_ready(alice, ALICES_PORT);

	REQUIRE(!app_listen(alice, 8000), "the listener was refused");
	try_to_take(hers);
	alice->process.stopped = true;
	restart(here);
	world_run(2 * START_GRACE);
	REQUIRE(connection_find(here->core, &hers->end)->state == CONN_UNCLAIMED,
		"the owner has spoken");
	try_to_take(hers);
	expect_error(app_listen(bob, 8000), -EADDRINUSE, "in use");
	alice->process.stopped = false;
	world_run(USUAL_TIME);
	expect_ready(hers, 1);
	expect_healing(hers);
}

static void server_that_drops_root_keeps_its_connection_and_port(void)
{
	struct app *server = app_new(1, 0);
	struct rdmac_conn *conn;

	REQUIRE(!app_listen(server, 700), "%s", rdmac_last_error());
	server->process.uid = ALICE;
	server->accepts = true;
	conn = dial_ready(alice, 700);
	expect_ready(server->accepted, 1);
	for (int i = 0; i < 3; i++) {
		if (i % 2)
			process_lose_socket(&server->process);
		else
			restart(there);
		world_run(3 * SECOND);
		expect_ready(server->accepted, 1 + i);
		expect_healing(conn);
		expect_ready(server->accepted, 2 + i);
	}
	dial_ready(bob, 700);
}

static void stopped_applications_cannot_fill_the_window(void)
{
	struct rdmac_conn *hers = dial_ready(alice, ALICES_PORT), *last = NULL;
	const struct path *path = connection_find(here->core, &hers->end)->path;

	for (int i = 0; i < 3 * PATH_WINDOW; i++)
		last = app_dial(bob, THERE, BOBS_PORT);
	bob->process.stopped = true;
	world_run(2 * SECOND);
	REQUIRE(path->handshakes == PATH_WINDOW / 2, "%u handshakes are stuck", path->handshakes);
	expect_healing(hers);
	expect_alice_is_served();
	bob->process.stopped = false;
	expect_ready(last, 1);
}

static void silent_hosts_cannot_use_up_the_peer_sockets(void)
{
	struct rdmac_conn *last;
	char address[32];

	app_set(bob, RDMAC_OPT_TIMEOUT_MS, 3000);
	for (int i = 0; i < USER_PEER_LOOKUPS_MAX + 50; i++) {
		snprintf(address, sizeof(address), "10.%d.0.3", i % 256);
		if (i >= 256)
			snprintf(address, sizeof(address), "10.0.0.%d", i - 200);
		app_dial(bob, address, BOBS_PORT);
	}
	app_set(bob, RDMAC_OPT_TIMEOUT_MS, 10000);
	last = app_dial(bob, THERE, BOBS_PORT);
	world.hosts[2].powered = false;
	daemon_kill(&world.hosts[2]);
	world_run(USUAL_TIME);
	REQUIRE(here->core->socket_count <= USER_PEER_LOOKUPS_MAX &&
			last->state == RDMAC_CONNECTING,
		"%u peer sockets are being dialled", here->core->socket_count);
	expect_alice_is_served();
	expect_ready(last, 1);
}

static void messages_to_a_peer_are_paced(void)
{
	struct rdmac_conn *his = dial_ready(bob, BOBS_PORT);
	const struct user_peer_limit *limit = connection_find(here->core, &his->end)->limit;

	/* Each of these would make the daemon tell the peer again. */
	for (int i = 0; i < 2 * CREDIT_MAX; i++)
		exchange_sync(connection_find(here->core, &his->end));
	REQUIRE(!limit->credit && !list_empty(&limit->awaiting_credit), "they were all sent");
	rdmac_abort(his);
	expect_alice_is_served();
	expect_closed(bobs_server->accepted, -ECONNABORTED, "the peer aborted");
}

static void pings_are_limited(void)
{
	struct user *users[] = { user_get(here->core, BOB), user_get(here->core, ALICE) };
	struct ping *ping;

	for (int i = 0; i < USER_PINGS_MAX; i++)
		REQUIRE(!ping_start(users[0], NULL, THERE, SECOND, &ping), "a ping was refused");
	REQUIRE(ping_start(users[0], NULL, THERE, SECOND, &ping) == -EBUSY, "there is no limit");
	REQUIRE(!ping_start(users[1], NULL, THERE, SECOND, &ping), "another user was refused");
	user_put(users[0]);
	user_put(users[1]);
}

static struct app *start_server(uint32_t uid, uint16_t port)
{
	struct app *server = app_new(1, uid);

	REQUIRE(!app_listen(server, port), "%s", rdmac_last_error());
	server->accepts = true;
	return server;
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		clients_are_limited,
		connections_are_limited_at_both_ends,
		listeners_are_limited,
		freed_port_can_be_taken_at_once,
		pending_accepts_are_limited,
		a_peers_pending_accepts_are_limited,
		a_peers_connections_are_limited,
		a_lower_quota_takes_nothing_away_at_a_restart,
		connections_and_ports_are_kept_for_their_owner,
		server_that_drops_root_keeps_its_connection_and_port,
		stopped_applications_cannot_fill_the_window,
		silent_hosts_cannot_use_up_the_peer_sockets,
		messages_to_a_peer_are_paced,
		pings_are_limited,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		apps_begin(seed);
		trace("case %zu", i);
		for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
			daemon_start(host);
		alice = app_new(0, ALICE);
		bob = app_new(0, BOB);
		alices_server = start_server(ALICE, ALICES_PORT);
		bobs_server = start_server(BOB, BOBS_PORT);
		cases[i]();
		apps_end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - users stay within their quotas, and do not disturb each other");
	return 0;
}
