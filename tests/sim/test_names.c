/* Checks that a host name means what the application's own name service says. */
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/client.h"
#include "daemon/core/connection/machine.h"
#include "tests/sim/app.h"
#include "tests/sim/plain.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define UID 1000
#define PORT 7000
#define NAME "service"
#define THERE "10.0.0.2"
#define THIRD "10.0.0.3"
#define NOWHERE "192.0.2.1"
#define NEVER_ANSWERS (3600 * SECOND)

static struct host *const here = &world.hosts[0], *const there = &world.hosts[1],
			  *const third = &world.hosts[2];
static struct app *client, *server;

/* What the client's name service says of every name. */
static struct resolution answer;
static usec_t answer_time;
static unsigned int questions;

static usec_t own_name_service(const char *name UNUSED, struct resolution *result)
{
	questions++;
	*result = answer;
	return answer_time;
}

static void answer_with(const char *first, const char *second)
{
	answer = (struct resolution){ .count = second ? 2 : 1 };
	CHECK(address_parse(&answer.addresses[0], first));
	CHECK(!second || address_parse(&answer.addresses[1], second));
}

static struct app *contained_app(void)
{
	struct app *app = app_new(0, UID);

	app->process.look_up = own_name_service;
	return app;
}

static struct app *server_on(struct host *host)
{
	struct app *app = app_new(host->index, UID);

	CHECK(!app_listen(app, PORT));
	app->accepts = true;
	return app;
}

static struct connection *dialler_of(const struct rdmac_conn *conn)
{
	return connection_find(here->core, &conn->end);
}

static void expect_at(struct rdmac_conn *conn, uint32_t generation, const struct host *host)
{
	expect_ready(conn, generation);
	CHECK(id_equal(&conn->binding.boot, &host->boot));
}

static void name_that_only_the_application_knows(void)
{
	struct rdmac_conn *conn = app_dial(client, NAME, PORT);

	expect_at(conn, 1, there);
	CHECK(!strcmp(rdmac_conn_peer(conn), NAME) && !strcmp(dialler_of(conn)->host, NAME));
}

static void one_name_leads_each_application_to_its_own_host(void)
{
	struct app *outside = app_new(0, UID);
	struct rdmac_conn *inner = app_dial(client, third->name, PORT);
	struct rdmac_conn *outer = app_dial(outside, third->name, PORT);

	expect_at(inner, 1, there);
	expect_at(outer, 1, third);
}

static void name_that_only_the_host_knows_is_unknown(void)
{
	answer = (struct resolution){ .unknown = true };
	expect_closed(app_dial(client, there->name, PORT), -ENXIO, "not known");
	CHECK(strstr(rdmac_last_error(), there->name));
}

static void address_is_not_looked_up(void)
{
	expect_at(app_dial(client, THIRD, PORT), 1, third);
	CHECK(!questions);
}

static void every_address_is_tried(void)
{
	answer_with(NOWHERE, THIRD);
	answer.addresses[answer.count++] = there->nics[0].address;
	daemon_kill(third);
	expect_at(app_dial(client, NAME, PORT), 1, there);
	CHECK(questions == 1);
}

static void errors_of_the_address_are_reported(void)
{
	daemon_kill(there);
	expect_closed(app_dial(client, NAME, PORT), -EHOSTDOWN, NAME);
	answer_with(NOWHERE, NULL);
	app_set(client, RDMAC_OPT_TIMEOUT_MS, 1000);
	expect_closed(app_dial(client, NAME, PORT), -EHOSTUNREACH, NAME);
}

static void failed_lookup_is_repeated(void)
{
	struct rdmac_conn *conn;

	answer = (struct resolution){ .unknown = false };
	conn = app_dial(client, NAME, PORT);
	world_run(SECOND);
	CHECK(questions > 1 && conn->state == RDMAC_CONNECTING);
	answer_with(THERE, NULL);
	expect_at(conn, 1, there);
}

static void timeout_covers_the_lookup(void)
{
	answer_time = 2 * SECOND;
	app_set(client, RDMAC_OPT_TIMEOUT_MS, 1000);
	expect_closed(app_dial(client, NAME, PORT), -ENXIO, "name service is not answering");
	world_run(answer_time);
	CHECK(!here->core->socket_count); /* the late answer starts nothing */
}

static void stuck_lookups_hold_up_nothing_else(void)
{
	struct rdmac_conn *conn = app_dial(client, NAME, PORT);
	char name[32];

	expect_at(conn, 1, there);
	answer_time = NEVER_ANSWERS;
	for (int i = 0; i <= USER_PEER_LOOKUPS_MAX; i++) {
		snprintf(name, sizeof(name), "stuck-%d", i);
		app_dial(client, name, PORT);
	}
	world_run(100 * MSEC);
	CHECK(questions == USER_PEER_LOOKUPS_MAX + 2);
	connection_fail(dialler_of(conn), conn->attempt, FAULT(REASON_INTERRUPTED));
	expect_at(conn, 2, there);
	expect_at(app_dial(client, THIRD, PORT), 1, third);
}

static void many_connects_share_one_lookup(void)
{
	struct rdmac_conn *last = NULL;

	answer_time = 100 * MSEC;
	for (int i = 0; i < 100; i++)
		last = app_dial(client, NAME, PORT);
	expect_at(last, 1, there);
	CHECK(questions == 1);
}

static void many_applications_share_one_dial(void)
{
	struct app *apps[16];
	struct rdmac_conn *conns[ARRAY_SIZE(apps)];

	for (size_t i = 0; i < ARRAY_SIZE(apps); i++)
		apps[i] = contained_app();
	daemon_pause(there, true);
	for (size_t i = 0; i < ARRAY_SIZE(apps); i++)
		conns[i] = app_dial(apps[i], NAME, PORT);
	world_run(100 * MSEC);
	CHECK(questions == ARRAY_SIZE(apps) && here->core->socket_count == 1);
	daemon_pause(there, false);
	for (size_t i = 0; i < ARRAY_SIZE(apps); i++)
		expect_at(conns[i], 1, there);
}

static void redial_follows_the_name(void)
{
	struct rdmac_conn *conn;

	app_set(client, RDMAC_OPT_REDIAL, 1);
	conn = app_dial(client, NAME, PORT);
	expect_at(conn, 1, there);
	answer_with(NOWHERE, NULL);
	server->accepts = false;
	process_cut_off(&server->process);
	world_run(SECOND);
	CHECK(conn->redialling && questions > 1);
	answer_with(THIRD, NULL);
	expect_at(conn, 2, third);
}

static void restarted_daemon_asks_again(void)
{
	struct rdmac_conn *conn;

	answer_time = 500 * MSEC;
	conn = app_dial(client, NAME, PORT);
	world_run(100 * MSEC);
	daemon_kill(here);
	world_run(SECOND);
	daemon_start(here);
	expect_at(conn, 1, there);
	CHECK(questions == 2);
}

/* A daemon of release 0.1.0 would refuse a library that sent it RESOLVED. */
static void daemon_that_did_not_ask_gets_no_answer(void)
{
	struct rdmac_conn *conn = app_dial(client, NAME, PORT);
	struct rdmac *library = client->process.client;

	expect_at(conn, 1, there);
	daemon_kill(here);
	daemon_start(here);
	world_run(SECOND);
	CHECK(library->registered && !io_client_has_unread_input(dialler_of(conn)->client));
	client_on_resolved(library, NAME, &answer);
	CHECK(!io_client_has_unread_input(dialler_of(conn)->client));
}

static void daemon_resolves_for_a_released_library(void)
{
	list_each(library, &here->core->clients, struct client, node)
		library->features &= ~(uint64_t)BROKER_FEATURE_RESOLVES;
	expect_at(app_dial(client, third->name, PORT), 1, third);
	CHECK(!questions);
}

static void answer_of_another_library_is_ignored(void)
{
	struct broker_message forged = { .type = BROKER_RESOLVED, .host = NAME };
	struct app *other = app_new(0, UID);
	struct rdmac_conn *conn;

	answer_time = SECOND;
	conn = app_dial(client, NAME, PORT);
	world_run(100 * MSEC);
	answer_with(THIRD, NULL);
	forged.resolution = answer;
	daemon_send(other->process.client, &forged);
	expect_at(conn, 1, there);
}

static void plain_connect_uses_the_name_too(void)
{
	struct rdmac_conn *conn;

	plain_peer_begin(&there->nics[0]);
	plain_peer.port = PORT;
	app_set(client, RDMAC_OPT_PLAIN, 1);
	conn = app_dial(client, NAME, PORT);
	expect_ready(conn, 1);
	plain_peer_disconnect();
	expect_ready(conn, 2);
	CHECK(questions == 2);
	plain_peer_end();
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		name_that_only_the_application_knows,
		one_name_leads_each_application_to_its_own_host,
		name_that_only_the_host_knows_is_unknown,
		address_is_not_looked_up,
		every_address_is_tried,
		errors_of_the_address_are_reported,
		failed_lookup_is_repeated,
		timeout_covers_the_lookup,
		stuck_lookups_hold_up_nothing_else,
		many_connects_share_one_lookup,
		many_applications_share_one_dial,
		redial_follows_the_name,
		restarted_daemon_asks_again,
		daemon_that_did_not_ask_gets_no_answer,
		daemon_resolves_for_a_released_library,
		answer_of_another_library_is_ignored,
		plain_connect_uses_the_name_too,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		apps_begin(seed);
		trace("case %zu", i);
		for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
			daemon_start(host);
		client = contained_app();
		server = server_on(there);
		server_on(third);
		answer_with(THERE, NULL);
		answer_time = MSEC;
		questions = 0;
		cases[i]();
		apps_end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - host names are resolved as the application sees them");
	return 0;
}
