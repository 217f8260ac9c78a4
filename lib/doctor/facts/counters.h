/* The counters that are worth gathering, and what each driver's name for one means. */
#pragma once

#include <stdint.h>

enum counter_kind {
	COUNTER_TIMEOUT,
	COUNTER_SEQUENCE,
	COUNTER_DAMAGE,
	COUNTER_NOT_READY,
	COUNTER_CONGESTION,
	COUNTER_LINK_DOWN,
	COUNTER_UNKNOWN,
};

enum counter_kind counter_kind_of(const char *name);
/* How many of a port's sequence errors are left for loss to explain, after that many RNR NAKs. */
uint64_t sequence_errors_of_loss(uint64_t errors, uint64_t not_ready);
