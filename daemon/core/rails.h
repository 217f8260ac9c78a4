/* Questions about lists of rails: which can carry a connection, and who may open a link. */
#pragma once

#include "daemon/core/core.h"

const struct rail *rails_find(const struct rails *rails, const struct address *address);
bool rails_equal(const struct rails *a, const struct rails *b);

bool rails_same_port(const struct rail *a, const struct rail *b);
/* The same address family and link layer. */
bool rails_compatible(const struct rail *a, const struct rail *b);
bool rails_adjacent(const struct rail *local, const struct rail *remote);

/* Why QPs made on that rail, when it had that stamp, cannot work now. No reason if they can. */
struct fault inventory_check(const struct inventory *inventory, const struct address *address,
			     const char *device, uint64_t stamp);
/* Why this host has no rail. */
struct fault inventory_lack(const struct inventory *inventory);
bool inventory_admits(const struct inventory *inventory, const struct settings *settings,
		      const struct address *local, const struct address *remote,
		      uint16_t remote_port);
