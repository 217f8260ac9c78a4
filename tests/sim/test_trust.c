/* Checks whom a daemon takes for a peer, and which peer sockets it keeps. */
#include <stdio.h>

#include "daemon/core/path/path.h"
#include "daemon/core/path/ping.h"
#include "tests/sim/app.h"

#define PORT 7000
#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)

static struct host *const ours = &world.hosts[0], *const theirs = &world.hosts[1];
static struct host *const third = &world.hosts[2];
static struct app *client, *server;
static struct rdmac_conn *conn;

static void begin(uint64_t seed, const char *host)
{
	apps_begin(seed);
	daemon_start(ours);
	daemon_start(theirs);
	server = app_new(1, 1000);
	CHECK(!app_listen(server, PORT));
	server->accepts = true;
	client = app_new(0, 1000);
	conn = app_dial(client, host, PORT);
	expect_ready(conn, 1);
	expect_ready(server->accepted, 1);
}

static struct peer *peer_of(const struct host *host, const struct host *other)
{
	return table_find(&host->core->peer_table, &other->boot, sizeof(other->boot));
}

/* The sockets to the other host, or only those that belong to a peer. */
static unsigned int count_sockets(const struct host *host, const struct host *other, bool joined)
{
	unsigned int count = 0;

	list_each(sock, &host->core->sockets, struct peer_socket, node)
		count += nic_at(&sock->remote)->host == other && (sock->peer || !joined);
	return count;
}

static void ping(struct host *host, const char *address)
{
	struct user *user = user_get(host->core, 1001);
	struct ping *started;

	CHECK(!ping_start(user, NULL, address, 3 * SECOND, &started));
	user_put(user);
	world_run(SECOND);
}

static void allow_only(struct host *host, const struct host *other)
{
	host->settings.allowed_count = NICS + 1;
	for (unsigned int i = 0; i <= NICS; i++)
		host->settings.allowed[i] = (struct subnet){ other->nics[i].address, 32 };
	host_configure(host);
	peer_sockets_apply_allow(host->core);
}

static void excluded_host_is_not_dialled(uint64_t seed)
{
	begin(seed, "host-1");
	daemon_start(third);
	allow_only(ours, theirs);
	expect_closed(app_dial(client, "10.0.0.3", PORT), -EACCES,
		      "this host's rdmad does not allow");
	ping(ours, "10.0.2.3");
	CHECK(!peer_of(ours, third) && !peer_of(third, ours));
	ping(ours, "10.0.0.1");
	CHECK(peer_of(ours, ours));
	expect_ready(app_dial(client, "host-1", PORT), 1);
	apps_end();
}

static void reload_closes_excluded_sockets_and_no_qp(uint64_t seed, struct host *strict)
{
	struct host *other = strict == ours ? theirs : ours;

	begin(seed, "host-1");
	allow_only(strict, third);
	CHECK(!count_sockets(strict, other, false));
	world_run(20 * SECOND);
	CHECK(!count_sockets(strict, other, true) && !count_sockets(other, strict, true));
	expect_ready(conn, 1);
	allow_only(strict, other);
	expect_ready(app_dial(client, "host-1", PORT), 1);
	expect_ready(conn, 1);
	apps_end();
}

static void copy_identity(const struct host *victim, bool instance_too)
{
	daemon_start(third);
	third->core->boot = victim->boot;
	if (instance_too)
		third->core->instance = victim->core->instance;
}

static void expect_peer_unchanged(const struct id *instance)
{
	const struct peer *peer = peer_of(ours, theirs);

	CHECK(!count_sockets(ours, third, true));
	CHECK(id_equal(&peer->instance, instance));
	for (unsigned int i = 0; peer_address(peer, i); i++)
		CHECK(nic_at(peer_address(peer, i))->host == theirs);
}

static void copied_boot_id_makes_no_peer(uint64_t seed, bool instance_too, bool daemon_away)
{
	struct id instance;

	begin(seed, "host-1");
	instance = theirs->core->instance;
	copy_identity(theirs, instance_too);
	if (daemon_away)
		daemon_kill(theirs);
	ping(third, "10.0.0.1");
	CHECK(count_sockets(ours, third, false));
	app_dial(client, "10.0.2.3", PORT);
	for (int i = 0; i < 20; i++) {
		expect_peer_unchanged(&instance);
		world_run(SECOND);
	}
	daemon_kill(third);
	daemon_start(theirs);
	expect_ready(app_dial(client, "host-1", PORT), 1);
	expect_ready(conn, 1);
	apps_end();
}

static void copy_of_our_own_boot_id_is_refused(uint64_t seed)
{
	begin(seed, "host-1");
	copy_identity(ours, true);
	expect_closed(app_dial(client, "10.0.0.3", PORT), -EACCES, "boot id");
	CHECK(!peer_of(ours, ours));
	apps_end();
}

static void peer_is_reached_by_an_address_that_is_new_to_us(uint64_t seed)
{
	unsigned int sockets;

	begin(seed, "10.0.0.2");
	expect_ready(app_dial(client, "10.0.2.2", PORT), 1);
	sockets = count_sockets(ours, theirs, false);
	CHECK(sockets == count_sockets(ours, theirs, true) + 1);
	expect_ready(app_dial(client, "10.0.2.2", PORT), 1);
	CHECK(count_sockets(ours, theirs, false) == sockets);

	/* With every known address silent, the new one is believed. */
	for (unsigned int i = 0; i < NICS; i++)
		theirs->nics[i].drops_tcp = true;
	world_run(12 * SECOND);
	CHECK(count_sockets(ours, theirs, true) == 1 && count_sockets(theirs, ours, true) == 1);
	for (unsigned int i = 0; i < NICS; i++)
		theirs->nics[i].drops_tcp = false;
	expect_ready(conn, 1);
	apps_end();
}

static void racing_lookups_leave_one_socket(uint64_t seed)
{
	struct rdmac_conn *conns[12];
	struct app *users[ARRAY_SIZE(conns)];
	unsigned int left = 0;

	begin(seed, "10.0.0.2");
	daemon_start(third);
	for (size_t i = 0; i < ARRAY_SIZE(conns); i++)
		users[i] = app_new(0, 2000 + i);
	for (size_t i = 0; i < ARRAY_SIZE(conns); i++)
		conns[i] = app_dial(users[i], "10.0.2.3", PORT);
	for (size_t i = 0; i < ARRAY_SIZE(conns); i++)
		expect_closed(conns[i], -ECONNREFUSED, "no application listens");
	list_each(sock, &ours->core->sockets, struct peer_socket, node)
		left += address_equal(&sock->remote, &third->nics[MANAGEMENT].address);
	CHECK(left == 1);
	apps_end();
}

static void unused_sockets_give_way_at_the_limit(uint64_t seed)
{
	unsigned int others;

	begin(seed, "10.0.0.2");
	daemon_start(third);
	ping(ours, "10.0.2.3");
	world_run(2 * SECOND);
	CHECK(count_sockets(ours, third, true) == NICS + 1);
	others = PEER_SOCKETS_MAX - ours->core->socket_count;
	ours->core->socket_count += others;
	expect_ready(app_dial(client, "10.0.2.2", PORT), 1);
	CHECK(count_sockets(ours, third, true) <= NICS);
	expect_ready(conn, 1);
	ours->core->socket_count -= others;
	apps_end();
}

static void an_orders_origin_is_admitted_only_where_it_could_call(uint64_t seed)
{
	const struct address outsider = { { [10] = 0xff, 0xff, 198, 51, 100, 9 } };
	struct peer_socket call = { .local = { { 0 } } };

	begin(seed, "10.0.0.2");
	call.core = ours->core;
	call.local = ours->nics[MANAGEMENT].address;
	call.remote = theirs->nics[MANAGEMENT].address;
	CHECK(!peer_socket_admits_origin(&call, &outsider));
	CHECK(peer_socket_admits_origin(&call, &third->nics[MANAGEMENT].address));
	CHECK(peer_socket_admits_origin(&call, &ours->nics[0].address));
	call.local = ours->nics[0].address;
	CHECK(peer_socket_admits_origin(&call, &outsider));
	allow_only(ours, theirs);
	CHECK(!peer_socket_admits_origin(&call, &third->nics[0].address));
	CHECK(peer_socket_admits_origin(&call, &theirs->nics[1].address));
	apps_end();
}

static void run(uint64_t seed)
{
	excluded_host_is_not_dialled(seed);
	an_orders_origin_is_admitted_only_where_it_could_call(seed);
	reload_closes_excluded_sockets_and_no_qp(seed, ours);
	reload_closes_excluded_sockets_and_no_qp(seed, theirs);
	for (int variant = 0; variant < 4; variant++)
		copied_boot_id_makes_no_peer(seed, variant & 1, variant & 2);
	copy_of_our_own_boot_id_is_refused(seed);
	peer_is_reached_by_an_address_that_is_new_to_us(seed);
	racing_lookups_leave_one_socket(seed);
	unused_sockets_give_way_at_the_limit(seed);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - only allowed hosts become peers, each only as itself");
	return 0;
}
