/* Timers in a pairing heap. They live inside their objects, so arming one cannot fail. */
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
/* Fires once the event being handled is finished: the way to react without re-entering. */
void timer_kick(struct timer *timer);
void timer_stop(struct timer *timer);
bool timer_running(const struct timer *timer);

/* NEVER when nothing is armed. */
usec_t timers_next(const struct timers *timers);
/* Fires the earliest timer if it is due. */
bool timers_fire_one(struct timers *timers);

/* `first`, doubled for each failure up to `most`, then drawn from the upper half of that. */
usec_t backoff(usec_t first, usec_t most, unsigned int failures);
