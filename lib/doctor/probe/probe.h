/*
 * One host examines another: they exchange facts over TCP port 918, then probe each pair of rails
 * in step. Both calls block, for EXAMINE_TIME_MAX at most once the name is resolved, so the daemon
 * runs them in a process of their own. They leave nothing open.
 */
#pragma once

#include <sys/types.h>

#include "lib/doctor/rules/probe_run.h"

#define PROBE_RUN_TIME_MAX (13 * SECOND)
#define PROBE_HOSTS_MAX 8

struct probe_request {
	const char *hosts[PROBE_HOSTS_MAX]; /* names or addresses, all of one host */
	size_t host_count;
	/* If they are set, only this pair is probed, with no timed transfer and no knock. */
	struct address local, remote;
};

/* Fills in a zeroed examination, whatever goes wrong. The caller frees *peer, which may be NULL. */
void doctor_client_run(const struct probe_request *request, const struct facts *own,
		       struct probe_run *run, struct facts **peer);

/* Whether this message, the first from an admitted caller, asks for an examination. */
bool doctor_is_greeting(const void *message, size_t size);
/* On the socket on which that greeting came. Declining does not block. */
void doctor_server_run(int fd);
void doctor_server_refuse(int fd);
