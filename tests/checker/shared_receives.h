/*
 * Runs checkers on the managed connections of a group that has an SRQ. The group's buffers belong
 * to this module, which copies each message to its connection's checker. It notices a buffer that
 * completes twice, and one that is written to while it is not posted.
 */
#pragma once

#include "tests/checker/checker.h"

struct shared_receives;

/* Creates a group with `count` receives, and posts them. NULL on failure: see rdmac_last_error().
 */
struct shared_receives *shared_receives_new(struct rdmac *client, unsigned int count,
					    struct rdmac_group **group);
/* Makes the checker post no receives of its own. Call it before checker_attach(). */
void shared_receives_serve(struct shared_receives *shared, struct checker *checker);
/*
 * Call it with each completion, before checker_take(). For a receive, it changes `wc` into one of
 * that checker's. `checker` is NULL if the connection has been freed.
 */
void shared_receives_take(struct shared_receives *shared, struct checker *checker,
			  struct ibv_wc *wc);
/* Posts every buffer that has completed. */
void shared_receives_refill(struct shared_receives *shared);
unsigned int shared_receives_posted(const struct shared_receives *shared);
/* The first, or NULL. */
const char *shared_receives_violation(const struct shared_receives *shared);
