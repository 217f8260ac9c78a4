/* A limit on how often something happens: a burst at once, and then one in each interval. */
#pragma once

#include <stdbool.h>

#include "lib/base/system.h"

struct rate {
	usec_t paid_at; /* when the whole burst will be allowed again */
};

/* Counts one more, unless that is too many. */
static inline bool rate_take(struct rate *rate, unsigned int burst, usec_t interval)
{
	usec_t now = system_now(), paid_at = MAX(rate->paid_at, now) + interval;

	if (paid_at - now > burst * interval)
		return false;
	rate->paid_at = paid_at;
	return true;
}
