/*
 * One-shot timers, kept in a pairing heap. Each timer is embedded in its object, so starting one
 * cannot fail. Nothing fires by itself: the owner's loop sleeps until timers_next(), and then calls
 * timers_fire_one().
 */
#pragma once

#include <stdbool.h>

#include "lib/base/util.h"

struct timer {
	struct timers *timers;
	void (*fire)(void *owner);
	void *owner;
	usec_t due;
	uint64_t order; /* equal times fire in the order of arming; 0 when not armed */
	struct timer *child, *sibling, *before;
};

struct timers {
	struct timer *root;
	uint64_t armed;
};

void timer_init(struct timer *timer, struct timers *timers, void (*fire)(void *), void *owner);
void timer_start(struct timer *timer, usec_t delay);
/* Fires as soon as the current event has been handled. Use it to react without re-entering. */
void timer_kick(struct timer *timer);
void timer_stop(struct timer *timer);
bool timer_running(const struct timer *timer);

/* Returns when the earliest timer is due, or NEVER if none is running. */
usec_t timers_next(const struct timers *timers);
/* Fires the earliest timer if it is due, and returns whether it did. */
bool timers_fire_one(struct timers *timers);

/*
 * Exponential backoff with jitter. It doubles `first` for each failure, up to `most`, and returns a
 * random time between half of that and all of it.
 */
usec_t backoff(usec_t first, usec_t most, unsigned int failures);
