/*
 * Policy rules are tried in order. Within a table the longest prefix wins, then the lowest metric,
 * then the first route.
 */
#include "lib/doctor/rules/routing.h"

#include <linux/rtnetlink.h>

static bool is_better(const struct fact_route *route, const struct fact_route *best)
{
	return !best || route->prefix > best->prefix ||
	       (route->prefix == best->prefix && route->metric < best->metric);
}

/* Connected routes can tie as well, but the kernel then always takes the first. */
static bool is_sibling_hop(const struct fact_route *route, const struct fact_route *best)
{
	return route->prefix == best->prefix && route->metric == best->metric &&
	       address_is_set(&route->gateway) && address_is_set(&best->gateway);
}

static const struct fact_route *find_in(const struct facts *facts, uint32_t table,
					uint32_t preferred, const struct address *to)
{
	const struct fact_route *best = NULL;

	for (const struct fact_route *route = facts->routes;
	     route < facts->routes + facts->route_count; route++)
		if (route->table == table && address_in_subnet(to, &route->to, route->prefix) &&
		    (is_better(route, best) ||
		     (route->interface == preferred && is_sibling_hop(route, best))))
			best = route;
	return best;
}

const struct fact_route *route_find(const struct facts *facts, const struct fact_address *from,
				    const struct address *to)
{
	const struct fact_route *route = NULL;
	uint32_t vrf_table = facts_vrf_table(facts, from->interface);
	bool has_rules = false;

	/* A socket must be bound to the VRF to use its addresses. */
	if (vrf_table) {
		route = find_in(facts, vrf_table, from->interface, to);
		return route && route->interface ? route : NULL;
	}
	for (const struct fact_rule *rule = facts->rules;
	     rule < facts->rules + facts->rule_count && (!route || route->throws); rule++) {
		has_rules |= address_is_ipv4(&rule->to) == address_is_ipv4(to);
		if (!address_in_subnet(&from->address, &rule->from, rule->from_prefix) ||
		    !address_in_subnet(to, &rule->to, rule->to_prefix))
			continue;
		if (!rule->table)
			return NULL;
		route = find_in(facts, rule->table, from->interface, to);
	}
	if (!has_rules)
		route = find_in(facts, RT_TABLE_MAIN, from->interface, to);
	return route && route->interface ? route : NULL;
}

const struct fact_route *route_find_on(const struct facts *facts, uint32_t interface,
				       const struct address *to)
{
	const struct fact_route *best = NULL;

	for (const struct fact_route *route = facts->routes;
	     route < facts->routes + facts->route_count; route++)
		if (route->interface == interface &&
		    address_in_subnet(to, &route->to, route->prefix) && is_better(route, best))
			best = route;
	return best;
}

bool route_is_default_on(const struct facts *facts, uint32_t interface,
			 const struct address *family)
{
	const struct fact_route *best = NULL;

	for (const struct fact_route *route = facts->routes;
	     route < facts->routes + facts->route_count; route++)
		if (route->table == RT_TABLE_MAIN && !route->prefix &&
		    address_is_ipv4(&route->to) == address_is_ipv4(family) &&
		    is_better(route, best))
			best = route;
	return best && best->interface == interface;
}
