/* Filters the routes and neighbours in place. */
#include "lib/doctor/probe/redact.h"

static bool leads_to(const struct fact_route *route, const struct address *address)
{
	return address_in_subnet(address, &route->to, route->prefix);
}

static bool is_route_needed(const struct facts *facts, const struct fact_route *route,
			    const struct address *client, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (leads_to(route, &client[i]))
			return true;
	for (size_t i = 0; i < facts->address_count; i++)
		if (leads_to(route, &facts->addresses[i].address))
			return true;
	return false;
}

static bool is_neighbour_needed(const struct facts *facts, const struct address *address,
				const struct address *client, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (address_equal(address, &client[i]))
			return true;
	for (size_t i = 0; i < facts->route_count; i++)
		if (address_equal(address, &facts->routes[i].gateway))
			return true;
	return false;
}

void facts_redact(struct facts *facts, const struct address *client, size_t count)
{
	uint32_t kept = 0;

	for (size_t i = 0; i < facts->route_count; i++)
		if (is_route_needed(facts, &facts->routes[i], client, count))
			facts->routes[kept++] = facts->routes[i];
	facts->route_count = kept;
	kept = 0;
	for (size_t i = 0; i < facts->neighbour_count; i++)
		if (is_neighbour_needed(facts, &facts->neighbours[i].address, client, count))
			facts->neighbours[kept++] = facts->neighbours[i];
	facts->neighbour_count = kept;
	facts->setting_count = facts->parent_pid = 0;
}
