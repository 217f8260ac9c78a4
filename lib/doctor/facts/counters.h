/*
 * The port counters that doctor reads. Each driver has its own names, which are mapped to a few
 * kinds here.
 */
#pragma once

#include <stdint.h>

/* Soft-RoCE's count of the packets that the host dropped on their way out. */
#define SEND_ERRORS_COUNTER "send_err"
/* Its counts of retransmissions: after an RNR NAK, and after a timeout or a sequence NAK. */
#define RNR_NAKS_COUNTER "rcvd_rnr_err"
#define RETRIES_COUNTER "completer_retry_err"

enum counter_kind {
	COUNTER_TIMEOUT,
	COUNTER_SEQUENCE,
	COUNTER_DAMAGE,
	COUNTER_NOT_READY,
	COUNTER_CONGESTION,
	COUNTER_LINK_DOWN,
	COUNTER_NOT_SENT,
	COUNTER_UNKNOWN,
};

enum counter_kind counter_kind_of(const char *name);
/*
 * Returns how many sequence errors remain after discounting those that `not_ready` RNR NAKs
 * explain.
 */
uint64_t sequence_errors_of_loss(uint64_t errors, uint64_t not_ready);
