/* How many of each thing the core holds, for the metrics and for systemd's status line. */
#pragma once

#include "daemon/core/core.h"

#define CENSUS_STATES 6

struct census {
	unsigned int connections[CENSUS_STATES]; /* by census_states[] */
	unsigned int paths[3];			 /* by enum path_state */
	unsigned int clients, listeners, peers, rails_up, rails_down;
};

struct census_text {
	char text[256];
};

/* Every state that status can show. */
extern const char *const census_states[CENSUS_STATES];

struct census census_take(const struct core *core);
/* "Connections: 3 ready, 1 recovering. Peers: 2. Rails: 2 up." */
struct census_text census_describe(const struct census *census);
