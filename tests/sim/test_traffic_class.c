/* Checks which traffic class QPs take, and when a connection reuses its path's route. */
#include <stdio.h>

#include "daemon/core/path/path.h"
#include "tests/sim/app.h"
#include "tests/sim/rc.h"

#define PORT 7000
#define LOSSLESS 106

static struct host *const here = &world.hosts[0], *const there = &world.hosts[1];
static struct app *client, *server;

static void set_default(uint8_t traffic_class)
{
	for (int i = 0; i < NICS; i++)
		here->nics[i].default_roce_tos = traffic_class;
}

static unsigned int class_of(struct rdmac_conn *conn)
{
	return model_qp(conn->current->qp)->attr.ah_attr.grh.traffic_class;
}

static void expect_connect(unsigned int wanted)
{
	struct rdmac_conn *conn = app_dial(client, "10.0.0.2", PORT);

	expect_ready(conn, 1);
	expect_ready(server->accepted, 1);
	REQUIRE(class_of(conn) == wanted && class_of(server->accepted) == wanted,
		"the classes are %u and %u, not %u", class_of(conn), class_of(server->accepted),
		wanted);
}

static void expect_paths(unsigned int wanted)
{
	unsigned int count = 0;

	world_run(SECOND);
	for (struct host *host = here; host <= there; host++)
		list_each(peer, &host->core->peers, struct peer, node)
			list_each(path, &peer->paths, struct path, node) {
				REQUIRE(path->state == PATH_UP && !path->flaps &&
						path->route.ah_attr.traffic_class == wanted,
					"a path is down, or has class %u",
					path->route.ah_attr.traffic_class);
				count++;
			}
	REQUIRE(count == 4, "there are %u ends of paths", count);
}

static void diallers_default_applies_both_ways(void)
{
	there->nics[0].default_roce_tos = 32;
	expect_connect(LOSSLESS);
	expect_paths(LOSSLESS);
}

static void application_may_ask_for_zero(void)
{
	app_set(client, RDMAC_OPT_TRAFFIC_CLASS, 0);
	there->nics[0].default_roce_tos = LOSSLESS;
	expect_connect(0);
	expect_paths(LOSSLESS);
}

static void reload_changes_the_paths_class(void)
{
	expect_connect(LOSSLESS);
	expect_paths(LOSSLESS);
	here->settings.traffic_class = 0;
	host_configure(here);
	expect_connect(0);
	expect_paths(0);
}

static void changed_default_is_followed(void)
{
	expect_connect(LOSSLESS);
	expect_paths(LOSSLESS);
	set_default(32);
	world_run(DEFAULT_CLASS_LIFE);
	expect_connect(32);
	expect_paths(32);
}

static void connections_reuse_the_paths_route(void)
{
	unsigned int lookups;

	expect_connect(LOSSLESS);
	expect_paths(LOSSLESS);
	lookups = here->nics[0].route_lookups;
	for (int i = 0; i < 5; i++)
		expect_connect(LOSSLESS);
	REQUIRE(lookups && here->nics[0].route_lookups == lookups, "a route was looked up again");
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		diallers_default_applies_both_ways, application_may_ask_for_zero,
		reload_changes_the_paths_class,	    changed_default_is_followed,
		connections_reuse_the_paths_route,
	};
	static const uint8_t handshakes[] = { HANDSHAKE_AUTO, HANDSHAKE_CM, HANDSHAKE_DIRECT };

	for (size_t i = 0; i < ARRAY_SIZE(cases) * ARRAY_SIZE(handshakes); i++) {
		apps_begin(seed);
		trace("case %zu", i);
		set_default(LOSSLESS);
		here->settings.handshake = handshakes[i % ARRAY_SIZE(handshakes)];
		host_configure(here);
		host_configure(there);
		client = app_new(0, 1000);
		server = app_new(1, 1000);
		for (int end = 0; end < 2; end++) {
			app_shorten_queues(end ? client : server);
			app_set(end ? client : server, RDMAC_OPT_MANAGED, 1);
		}
		REQUIRE(!app_listen(server, PORT), "cannot listen");
		server->accepts = true;
		cases[i / ARRAY_SIZE(handshakes)]();
		apps_end();
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - QPs take the class that the CM would give, unless one is set");
	return 0;
}
