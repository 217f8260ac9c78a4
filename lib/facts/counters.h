/* The counters that are worth gathering, and what each driver's name for one means. */
#pragma once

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
