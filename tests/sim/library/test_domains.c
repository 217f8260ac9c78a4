/* Checks which domain an accepted connection is in, and what else it inherits from its listener. */
#include <stdio.h>

#include "tests/sim/app.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define PORT 7000

static struct app *client, *server;
static struct rdmac_domain *isolated, *other, *default_domain;
static struct rdmac_options *options; /* of the accept */
static struct rdmac_request *request;

static void take_request(void)
{
	CHECK(!app_listen(server, PORT));
	app_dial(client, "10.0.0.2", PORT);
	world_run(SECOND);
	CHECK(!rdmac_next_request(server->listener, 0, &request));
}

static void take_isolated_request(void)
{
	rdmac_options_set_domain(server->options, isolated);
	take_request();
}

static struct rdmac_conn *expect_accept_in(struct rdmac_domain *domain,
					   const struct rdmac_options *given)
{
	struct rdmac_lease *lease;
	struct rdmac_conn *conn;
	struct ibv_pd *pd;

	CHECK(!rdmac_accept_start(request, given, &conn));
	expect_ready(conn, 1);
	CHECK(!rdmac_acquire(conn, 0, &lease));
	world.acting = server->process.host;
	CHECK(!rdmac_domain_pd(domain, rdmac_lease_device(lease), &pd));
	CHECK(rdmac_lease_pd(lease) == pd);
	rdmac_release(lease);
	return conn;
}

static struct rdmac_group *group_in(struct rdmac_domain *domain)
{
	struct rdmac_options *wanted;
	struct rdmac_group *group;

	CHECK(!rdmac_options_new(&wanted));
	rdmac_options_set_domain(wanted, domain);
	CHECK(!rdmac_group_new(server->process.client, wanted, &group));
	rdmac_options_free(wanted);
	return group;
}

static void null_options_are_the_listeners(void)
{
	app_set(server, RDMAC_OPT_SEND_DEPTH, 7);
	take_isolated_request();
	CHECK(expect_accept_in(isolated, NULL)->options.value[RDMAC_OPT_SEND_DEPTH] == 7);
}

static void other_options_keep_only_the_domain(void)
{
	app_set(server, RDMAC_OPT_SEND_DEPTH, 7);
	take_isolated_request();
	rdmac_options_set_private_data(options, "hi", 2);
	CHECK(expect_accept_in(isolated, options)->options.value[RDMAC_OPT_SEND_DEPTH] == 128);
}

static void domain_outlasts_the_listener(void)
{
	take_isolated_request();
	rdmac_listener_free(server->listener);
	CHECK(rdmac_domain_free(isolated) == -EBUSY);
	expect_accept_in(isolated, options);
}

static void domain_of_the_listeners_group_is_kept(void)
{
	rdmac_options_set_group(server->options, group_in(isolated));
	take_request();
	CHECK(!expect_accept_in(isolated, options)->options.group);
}

static void accept_may_name_another_domain(void)
{
	take_isolated_request();
	rdmac_options_set_domain(options, other);
	expect_accept_in(other, options);
}

static void accept_may_name_a_group_in_another_domain(void)
{
	take_isolated_request();
	rdmac_options_set_group(options, group_in(other));
	expect_accept_in(other, options);
}

static void group_that_names_no_domain_cannot_end_the_isolation(void)
{
	struct rdmac_conn *conn;

	take_isolated_request();
	rdmac_options_set_group(options, group_in(NULL));
	expect_error(rdmac_accept_start(request, options, &conn), -EINVAL, "default domain");
	rdmac_options_set_domain(options, default_domain);
	expect_accept_in(default_domain, options);
}

static void group_that_names_no_domain_serves_a_listener_in_the_default_domain(void)
{
	take_request();
	rdmac_options_set_group(options, group_in(NULL));
	expect_accept_in(default_domain, options);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		null_options_are_the_listeners,
		other_options_keep_only_the_domain,
		domain_outlasts_the_listener,
		domain_of_the_listeners_group_is_kept,
		accept_may_name_another_domain,
		accept_may_name_a_group_in_another_domain,
		group_that_names_no_domain_cannot_end_the_isolation,
		group_that_names_no_domain_serves_a_listener_in_the_default_domain,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		apps_begin(seed);
		trace("case %zu", i);
		daemon_start(&world.hosts[0]);
		daemon_start(&world.hosts[1]);
		client = app_new(0, 1000);
		server = app_new(1, 1000);
		default_domain = rdmac_default_domain(server->process.client);
		CHECK(!rdmac_domain_new(server->process.client, &isolated));
		CHECK(!rdmac_domain_new(server->process.client, &other));
		CHECK(!rdmac_options_new(&options));
		rdmac_options_set(options, RDMAC_OPT_RECV_DEPTH, 4); /* the model's CQs are small */
		cases[i]();
		rdmac_options_free(options);
		apps_end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - an accept leaves its listener's domain only for one that it names");
	return 0;
}
