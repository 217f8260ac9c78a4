#include "tests/sim/cast.h"

#include <string.h>

#include "tests/sim/faults.h"
#include "tests/sim/rc.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())
#define PATIENCE (5 * SECOND)

static struct actor actors[ACTORS_MAX];
static unsigned int actor_count;
static struct timer turn;

static void take_turn(void *owner UNUSED)
{
	struct rdmac_request *request;

	timer_start(&turn, 10 * MSEC);
	for (struct actor *actor = actors; actor < actors + actor_count; actor++) {
		world.acting = actor->process.host;
		while (actor->accepts && !rdmac_next_request(actor->listener, 0, &request))
			rdmac_accept_start(request, actor->options, &actor->accepted);
	}
}

void cast_begin(uint64_t seed)
{
	world_begin(seed);
	rc_faults = (struct rc_faults){ .packets_left = -1, .acks_left = -1 };
	actor_count = 0;
	timer_init(&turn, &world.timers, take_turn, NULL);
	timer_kick(&turn);
}

void cast_end(void)
{
	timer_stop(&turn);
	for (struct actor *actor = actors; actor < actors + actor_count; actor++) {
		world.acting = actor->process.host;
		process_end(&actor->process);
		rdmac_options_free(actor->options);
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

struct actor *actor_new(unsigned int host, uint32_t uid)
{
	struct actor *actor = &actors[actor_count++];

	REQUIRE(actor_count <= ACTORS_MAX, "there are too many actors");
	*actor = (struct actor){ 0 };
	process_start(&actor->process, &world.hosts[host]);
	actor->process.uid = uid;
	MUST(rdmac_options_new(&actor->options));
	world_run(100 * MSEC);
	return actor;
}

void actor_set(struct actor *actor, enum rdmac_option option, int64_t value)
{
	MUST(rdmac_options_set(actor->options, option, value));
}

void actor_shorten_queues(struct actor *actor)
{
	actor_set(actor, RDMAC_OPT_SEND_DEPTH, 4);
	actor_set(actor, RDMAC_OPT_RECV_DEPTH, 4);
}

int actor_listen(struct actor *actor, uint16_t port)
{
	struct rdmac_request *request;
	int error;

	MUST(rdmac_listen_start(actor->process.client, port, actor->options, &actor->listener));
	world_run(100 * MSEC);
	error = rdmac_next_request(actor->listener, 0, &request);
	return error == -EAGAIN ? 0 : error;
}

struct rdmac_conn *actor_dial(struct actor *actor, const char *host, uint16_t port)
{
	struct rdmac_conn *conn;

	world.acting = actor->process.host;
	MUST(rdmac_connect_start(actor->process.client, host, port, actor->options, &conn));
	return conn;
}

void expect_ready(struct rdmac_conn *conn, uint32_t generation)
{
	usec_t until = world.now + PATIENCE;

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
	usec_t until = world.now + PATIENCE;
	struct rdmac_lease *lease;

	while (conn->state != RDMAC_CLOSED && world.now < until)
		world_run(MSEC);
	expect_error(rdmac_acquire(conn, 0, &lease), error, words);
}
