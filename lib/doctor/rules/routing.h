/* Works out which route the kernel would choose, from the policy rules and routes in the facts. */
#pragma once

#include "lib/doctor/facts/facts.h"

/*
 * Returns the route of a packet from an unbound socket with that source address, or NULL if the
 * packet is rejected. Of a multipath route, it returns the hop on the address's own interface.
 */
const struct fact_route *route_find(const struct facts *facts, const struct fact_address *from,
				    const struct address *to);
/* Returns the best route on that interface in any table, roughly as a bound socket would get. */
const struct fact_route *route_find_on(const struct facts *facts, uint32_t interface,
				       const struct address *to);
/* Whether the main table's best default route, in that address's family, is on the interface. */
bool route_is_default_on(const struct facts *facts, uint32_t interface,
			 const struct address *family);
