/*
 * Counts the core's connections, paths, peers and rails, for the metrics and systemd's status line.
 */
#pragma once

#include "daemon/core/core.h"

#define COUNTS_STATES 8

struct counts {
	unsigned int connections[COUNTS_STATES]; /* by counts_states[] */
	unsigned int modes[MODE_COUNT];		 /* of the same connections */
	unsigned int paths[3];			 /* by enum path_state */
	unsigned int clients, listeners, peers, rails_up, rails_down;
	uint64_t outstanding_sends;
	uint32_t oldest_send_ms;
};

struct counts_text {
	char text[256];
};

/* The connection states that rdmactl status can show. */
extern const char *const counts_states[COUNTS_STATES];

struct counts counts_take(const struct core *core);
/* "Connections: 3 ready, 1 recovering. Peers: 2. Rails: 2 up." */
struct counts_text counts_describe(const struct counts *counts);
