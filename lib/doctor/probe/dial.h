/*
 * TCP connections to the other daemon's port, both for the session and as a test. Even a refusal
 * shows that TCP passes between two addresses.
 */
#pragma once

#include "lib/doctor/rules/probe_run.h"

/* Segments are small, so that the facts get through a path that drops large packets. */
#define DIAL_SEGMENT_SIZE 536

struct dial {
	int fd; /* -1 once the answer is known */
	enum tcp_answer answer;
	struct tcp_race *race; /* if it has no source address; `fd` is then the race's */
};

/* Starts a connect from an unprivileged port. It leaves by the interface of `from`, which may be
 * NULL. */
struct dial dial_start(const struct address *from, const struct address *to);
/* The same, to a link-local address on that interface. */
struct dial dial_start_on_link(unsigned int interface, const struct address *to);
/*
 * Waits for every answer or, with `any`, until one connect is accepted. Then it closes all of the
 * sockets. `count` is at most PAIRS_MAX.
 */
void dials_finish(struct dial *dials, size_t count, bool any, usec_t deadline);

/*
 * Connects from a port below 1024, as the other daemon requires. Returns the socket or a negative
 * errno.
 */
int dial_privileged(const struct address *to, usec_t deadline);
/* For the daemon's helper process: dial_privileged() will have the daemon dial, through this fd. */
void dial_through_relay(int fd);
