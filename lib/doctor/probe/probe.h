/*
 * The entry points of a probe run between two hosts. The client (client.c) connects to the other
 * daemon on TCP port 918, gets that host's facts from the server (server.c), and plans which pairs
 * of addresses to probe. Both sides then run the same steps (sequence.c). message.h shows the
 * protocol.
 *
 * The probes use QPs of their own, not the daemon's, so that they meet the faults that other
 * programs would meet.
 *
 * Both calls block, for at most PROBE_RUN_TIME_MAX after the name is resolved, so the daemon runs
 * them in a helper process. They release everything that they create.
 */
#pragma once

#include <sys/types.h>

#include "lib/doctor/rules/probe_run.h"
#include "lib/protocol/rail_pairing.h"

#define PROBE_RUN_TIME_MAX (13 * SECOND)
#define PROBE_HOSTS_MAX 8

struct probe_request {
	const char *hosts[PROBE_HOSTS_MAX]; /* names or addresses, all of one host */
	size_t host_count;
	/* If these are set, only this pair is probed, with no timed transfer and no CM ping. */
	struct address local, remote;
	/* For both directions. If it is unknown, each port sends in the class that the CM gives it.
	 */
	struct optional_number traffic_class;
	struct rail_map map;
	struct address origin; /* of the order (order.h), if another host sent one */
	bool no_cm_ping;
};

/* `run` must be zeroed. Failures are recorded in it. The caller frees *peer, which may be NULL. */
void doctor_client_run(const struct probe_request *request, const struct facts *own,
		       struct probe_run *run, struct facts **peer);

/* Whether the first message on an accepted peer socket asks for a probe run. */
bool doctor_is_greeting(const void *message, size_t size);
/* Returns the host that ordered that run, or an unset address. */
struct address doctor_greeting_origin(const void *message, size_t size);
/* These take the socket on which that greeting came. Refusing does not block. */
void doctor_server_run(int fd);
void doctor_server_refuse(int fd);
