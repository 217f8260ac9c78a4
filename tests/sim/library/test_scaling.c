/*
 * Checks that the library's work grows no faster than its number of connections. Work is counted as
 * steps along lists, for some connections and for four times as many.
 */
#include <stdio.h>

#include "lib/client/watch.h"
#include "tests/sim/app.h"
#include "tests/sim/library/wrap.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define PORT 7000
#define FEW 64
#define MANY (4 * FEW)
/* Linear work grows 4 times, and quadratic work up to 16. */
#define GROWTH_MAX 5

static struct host *const here = &world.hosts[0];
static struct app *client, *server;
static struct rdmac_conn *conns[MANY];
static struct rdmac_domain *domains[MANY];
static struct rdmac_group *groups[MANY];
static unsigned long steps;
static bool counting;

WRAP(void *, list_item, const struct list *head, const struct list *node, size_t offset)
{
	steps += counting;
	return __real_list_item(head, node, offset);
}

WRAP(usec_t, watch_run, struct rdmac *library)
{
	usec_t next;

	counting = world.acting == here;
	next = __real_watch_run(library);
	counting = false;
	return next;
}

static void connect_many(int count, bool managed, bool apart)
{
	app_set(client, RDMAC_OPT_MANAGED, managed);
	app_set(server, RDMAC_OPT_MANAGED, managed);
	for (int i = 0; i < count; i++) {
		if (apart) {
			CHECK(!rdmac_domain_new(client->process.client, &domains[i]));
			rdmac_options_set_group(client->options, NULL);
			rdmac_options_set_domain(client->options, domains[i]);
			CHECK(!rdmac_group_new(client->process.client, client->options,
					       &groups[i]));
			rdmac_options_set_group(client->options, groups[i]);
		}
		conns[i] = app_dial(client, "10.0.0.2", PORT);
	}
	for (int i = 0; i < count; i++)
		expect_ready(conns[i], 1);
	steps = 0;
}

static void remove_device(void)
{
	daemon_kill(here); /* so that the library finds out by itself */
	here->nics[0].has_device = false;
	world_run(SECOND);
	CHECK(list_empty(&client->process.client->devices));
	here->nics[0].has_device = true;
}

static void removing_a_device(int count)
{
	connect_many(count, false, false);
	remove_device();
}

static void removing_a_device_of_many_domains_and_groups(int count)
{
	connect_many(count, true, true);
	remove_device();
}

static void timing_out_one_by_one(int count)
{
	daemon_kill(here);
	for (int i = 0; i < count; i++) {
		app_set(client, RDMAC_OPT_TIMEOUT_MS, 1 + i);
		conns[i] = app_dial(client, "10.0.0.2", PORT);
	}
	steps = 0;
	expect_closed(conns[count - 1], -EHOSTDOWN, "rdmad");
}

static void polling_closed_connections_one_by_one(int count)
{
	struct rdmac_event *event;
	struct ibv_wc wc;

	connect_many(count, true, false);
	for (int i = 0; i < count; i++) {
		CHECK(!rdmac_post_recv(conns[i], &(struct ibv_recv_wr){ 0 }, NULL));
		CHECK(!rdmac_abort(conns[i]));
	}
	world_run(SECOND);
	while (!rdmac_next_event(client->process.client, 0, &event))
		rdmac_event_free(event);
	steps = 0;
	for (int i = 0; i < count; i++) {
		CHECK(rdmac_poll(conns[i], 1, &wc) == 1);
		world_run(MSEC);
		CHECK(!rdmac_conn_next_event(conns[i], 0, &event));
		CHECK(rdmac_event_type(event) == RDMAC_EVENT_CLOSED);
		rdmac_event_free(event);
	}
}

static void freeing_groups_and_domains(int count)
{
	connect_many(count, false, true);
	counting = true;
	for (int i = 0; i < count; i++) {
		rdmac_conn_free(conns[i]);
		CHECK(!rdmac_group_free(groups[i]) && !rdmac_domain_free(domains[i]));
	}
	counting = false;
}

static unsigned long steps_of(void (*test_case)(int), int count, uint64_t seed)
{
	unsigned long counted;

	apps_begin(seed);
	daemon_start(here);
	daemon_start(&world.hosts[1]);
	client = app_new(0, 1000);
	server = app_new(1, 1000);
	app_shorten_queues(client);
	app_shorten_queues(server);
	CHECK(!app_listen(server, PORT));
	server->accepts = true;
	test_case(count);
	counted = count + steps; /* some cases walk no list at all */
	apps_end();
	return counted;
}

static void run(uint64_t seed)
{
	static void (*const cases[])(int) = {
		removing_a_device,	    removing_a_device_of_many_domains_and_groups,
		timing_out_one_by_one,	    polling_closed_connections_one_by_one,
		freeing_groups_and_domains,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		unsigned long few = steps_of(cases[i], FEW, seed);
		unsigned long many = steps_of(cases[i], MANY, seed);

		printf("# case %zu: %lu steps, then %lu\n", i, few, many);
		REQUIRE(many <= GROWTH_MAX * few, "case %zu is not linear", i);
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the library's work is linear in its connections");
	return 0;
}
