/*
 * One host of an all-to-all job. It and each of its peers have eight rails, and dial each other on
 * every rail. The program prints a line of JSON for each phase: opening, idling, traffic with
 * 100 peers on the first rail, and the failover of all connections when that rail falls silent.
 *
 *	bench-cluster PEERS
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/core/connection/connection.h"
#include "tests/bench/core/model.h"

#define STEP (10 * MSEC)
#define PHASE_LIMIT (60 * SECOND)
#define SETTLING (10 * SECOND)
#define IDLE (16 * SECOND)
#define BUSY (16 * SECOND)
#define BUSY_PEERS 100

static usec_t phase_began;

static void begin_phase(void)
{
	model.totals = (struct totals){ 0 };
	phase_began = model.now;
}

/* The limits that the hub has reached, as the members of a JSON array. */
static void print_limits(const struct core *core, unsigned int most_paths)
{
	const struct {
		const char *name;
		bool reached;
	} limits[] = {
		{ "peers", core->peer_count >= PEERS_MAX },
		{ "peer_sockets", model.totals.most_sockets >= PEER_SOCKETS_MAX },
		{ "paths_per_peer", most_paths >= PATHS_PER_PEER_MAX },
		{ "connections", core->connection_count >= core->settings.per_user.connections },
	};
	const char *separator = "";

	for (unsigned int i = 0; i < ARRAY_SIZE(limits); i++)
		if (limits[i].reached) {
			printf("%s\"%s\"", separator, limits[i].name);
			separator = ", ";
		}
}

static void end_phase(const char *name)
{
	const struct core *core = model.nodes->core;
	const struct totals *totals = &model.totals;
	double seconds = (model.now - phase_began) / 1e6;
	unsigned int paths = 0, channels = 0, up = 0, most_paths = 0;
	size_t bytes;

	list_each(peer, &core->peers, struct peer, node) {
		paths += peer->path_count;
		most_paths = MAX(most_paths, peer->path_count);
		list_each(path, &peer->paths, struct path, node) {
			up += path->state == PATH_UP;
			channels += path_has_channel(path);
		}
	}
	bytes = core->peer_count * sizeof(struct peer) + paths * sizeof(struct path) +
		(core->socket_count + channels) * sizeof(struct peer_socket) +
		core->connection_count * sizeof(struct connection);
	printf("{\"type\": \"%s\", \"simulated_seconds\": %.3f, \"connections\": %u, \"paths\": %u, "
	       "\"paths_up\": %u, \"tcp_connections\": %u, \"most_tcp_connections\": %" PRIu64
	       ", \"heartbeats_per_second\": %.0f, \"object_bytes\": %zu, "
	       "\"core_cpu_seconds\": %.3f, \"core_cpu_percent\": %.2f, \"limits_reached\": [",
	       name, seconds, core->connection_count, paths, up, core->socket_count,
	       totals->most_sockets, totals->heartbeats / seconds, bytes, totals->nanoseconds / 1e9,
	       totals->nanoseconds / seconds / 1e7);
	print_limits(core, most_paths);
	puts("]}");
	fflush(stdout);
}

/* Runs until `count` connections are ready, and none is on a silent rail. */
static void run_phase(const char *name, unsigned int count)
{
	bool done = false;

	while (!done && model.now - phase_began < PHASE_LIMIT) {
		run_for(STEP);
		done = libraries_ready() == count && !(model.silent && libraries_ready_on(0));
	}
	end_phase(name);
	REQUIRE(done, "%u of %u connections are ready, %u of them on the first rail",
		libraries_ready(), count, libraries_ready_on(0));
}

int main(int argc, char **argv)
{
	unsigned int peers = argc == 2 ? parse_count(argv[1], PEERS_MAX) : 0;
	unsigned int connections = 2 * RAILS * peers;
	struct settings hub = settings_default(), others = hub;

	if (!peers) {
		fprintf(stderr, "Usage: %s PEERS, at most %d\n", argv[0], PEERS_MAX);
		return 2;
	}
	/* Each peer has only the hub, and treats it as it would among as many peers. */
	others.heartbeat_budget = MAX(hub.heartbeat_budget / peers, 1);
	others.share_tcp_from = peers < hub.share_tcp_from ? hub.share_tcp_from : 0;
	fabric_start(peers, RAILS, &hub, &others);
	model.cpu_clock = true;
	libraries_start(connections);
	run_for(START_GRACE);

	begin_phase();
	libraries_connect_all_to_all();
	run_phase("open", connections);
	run_for(SETTLING);

	begin_phase();
	run_for(IDLE);
	end_phase("idle");

	libraries_set_traffic(0, BUSY_PEERS);
	run_for(STEP);
	begin_phase();
	run_for(BUSY);
	end_phase("busy");

	/* No TCP connection times out meanwhile, so one on the silent rail only swallows messages.
	 */
	begin_phase();
	model.silent = true;
	run_phase("failover", connections);
	_Exit(0);
}
