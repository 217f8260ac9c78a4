/* Deciding which requests of an ended generation ran at the peer. It touches nothing but them. */
#pragma once

#include "lib/client/managed/request.h"
#include "lib/protocol/types.h"

/* The requests that a generation was given and did not complete: `first` up to `end`. */
struct open_sends {
	struct send_request *ring;
	uint32_t mask, first, end;
	uint64_t messages_known; /* to have been received */
	uint32_t psn_done, psn_next;
	unsigned int mtu_shift;
};

/* What the application has said it can live with. */
struct replay_policy {
	bool repeated_writes, lost_results;
};

/*
 * Marks each request as decided, as touched, or not at all. `peer` is NULL if its account of that
 * generation cannot be had. Returns why the rest must not be sent again, or REASON_NONE.
 */
enum reason reconcile(const struct open_sends *work, const struct rx_state *peer,
		      struct replay_policy policy);
