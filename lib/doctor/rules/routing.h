/* The kernel's choice of route, worked out from saved rules and tables. */
#pragma once

#include "lib/doctor/facts/facts.h"

/*
 * The route of a packet from a local address that is bound to no interface, or NULL if it is
 * rejected. Among the hops of a multipath route, the one on the address's own interface is given.
 */
const struct fact_route *route_find(const struct facts *facts, const struct fact_address *from,
				    const struct address *to);
/* The best route on that interface, in any table: roughly what a bound program gets. */
const struct fact_route *route_find_on(const struct facts *facts, uint32_t interface,
				       const struct address *to);
