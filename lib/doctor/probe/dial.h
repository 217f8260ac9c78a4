/* TCP connections to port 918. Even a refusal shows that TCP passes between two addresses. */
#pragma once

#include "lib/doctor/rules/probe_run.h"

struct dial {
	int fd; /* -1 once the answer is known */
	enum tcp_answer answer;
};

/* From any user's port. `from` may be NULL. */
struct dial dial_start(const struct address *from, const struct address *to);
/* Waits for every answer, or with `any` for one that accepts. Closes them all. At most TRIALS_MAX.
 */
void dials_finish(struct dial *dials, size_t count, bool any, usec_t deadline);

/* From a port below 1024, as a daemon must. Returns a connected socket or a negative errno. */
int dial_privileged(const struct address *to, usec_t deadline);
