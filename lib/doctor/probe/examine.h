/*
 * One host examines another: they exchange facts over TCP port 918, then probe each pair of rails
 * in step. Both calls block, for EXAMINE_TIME_MAX at most once the name is resolved, so the daemon
 * runs them in a process of their own. They leave nothing open.
 */
#pragma once

#include <sys/types.h>

#include "lib/doctor/rules/examination.h"

#define EXAMINE_TIME_MAX (13 * SECOND)
#define EXAMINE_HOSTS_MAX 8

struct examine_request {
	const char *hosts[EXAMINE_HOSTS_MAX]; /* names or addresses, all of one host */
	size_t host_count;
	/* If they are set, only this pair is probed, with no timed transfer and no knock. */
	struct address local, remote;
};

/* Fills in a zeroed examination, whatever goes wrong. The caller frees *peer, which may be NULL. */
void examine_ask(const struct examine_request *request, const struct facts *own,
		 struct examination *examination, struct facts **peer);

/* Whether this message, the first from an admitted caller, asks for an examination. */
bool examine_is_greeting(const void *message, size_t size);
/* On the socket on which that greeting came. Declining does not block. */
void examine_answer(int fd);
void examine_decline(int fd);
