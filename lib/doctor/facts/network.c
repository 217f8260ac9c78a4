/*
 * Reads interfaces, addresses, routes, policy rules and neighbours from rtnetlink. A host can have
 * more of each than the facts hold. An entry that concerns RDMA then replaces one that does not,
 * and a neighbour entry for the probed peer replaces another's.
 */
#include <linux/fib_rules.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/link/vrf.h>
#include <netlink/route/neighbour.h>
#include <netlink/route/route.h>
#include <netlink/route/rule.h>
#include <stdio.h>
#include <string.h>

#include "lib/doctor/facts/netlink_dump.h"
#include "lib/doctor/facts/sources.h"

struct table_dump {
	struct facts *facts;
	const struct peer_addresses *peer;
	const struct table *table;
	struct nlmsghdr *header;
	uint32_t rdma_interfaces[FACTS_INTERFACES_MAX], rdma_interface_count;
	uint32_t exempt_neighbours[2];		/* of IPv4 and IPv6 */
	bool replaceable[FACTS_NEIGHBOURS_MAX]; /* for each entry of the present table */
	uint32_t replaced;			/* how many have been looked at, from the last */
};

struct table {
	int request;
	unsigned int header_size;
	enum fact_part part;
	const char *name;
	void (*take)(struct table_dump *dump, struct nl_object *object);
};

/* Returns the index at which to store an entry, or -1 if it is left out. */
static int find_room(struct table_dump *dump, uint32_t *count, uint32_t max, bool wanted)
{
	if (*count < max) {
		dump->replaceable[*count] = !wanted;
		return (int)(*count)++;
	}
	facts_note_gap(dump->facts, dump->table->part, "there are more than %u %s", max,
		       dump->table->name);
	while (wanted && dump->replaced < max)
		if (dump->replaceable[max - ++dump->replaced])
			return (int)(max - dump->replaced);
	return -1;
}

static bool has_rdma(struct table_dump *dump, uint32_t interface)
{
	for (size_t i = 0; i < dump->rdma_interface_count; i++)
		if (dump->rdma_interfaces[i] == interface)
			return true;
	return false;
}

/* One interface can have thousands of addresses, of which only the first have GIDs in the facts. */
static bool is_rdma_address(struct table_dump *dump, const struct fact_address *address)
{
	const struct facts *facts = dump->facts;

	if (!has_rdma(dump, address->interface))
		return false;
	for (const struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++) {
		if (port->transport == TRANSPORT_INFINIBAND &&
		    facts_port_serves(port, facts_interface(facts, address->interface)))
			return true;
		for (size_t i = 0; i < port->gid_count; i++)
			if (address_equal(&port->gids[i].address, &address->address))
				return true;
	}
	return false;
}

static bool is_ip(int family)
{
	return family == AF_INET || family == AF_INET6;
}

/* An absent address is the family's wildcard. */
static struct address address_of(int family, struct nl_addr *from)
{
	size_t size = family == AF_INET ? 4 : 16;
	struct address address = { { 0 } };

	if (family == AF_INET)
		address.bytes[10] = address.bytes[11] = 0xff;
	if (from && nl_addr_get_len(from) == size)
		memcpy(address.bytes + 16 - size, nl_addr_get_binary_addr(from), size);
	return address;
}

static uint32_t prefix_of(struct nl_addr *address)
{
	return address ? nl_addr_get_prefixlen(address) : 0;
}

/* nl_addr2str() would guess a family from the length, and print some as IP addresses. */
static void format_hardware(char text[FACTS_HARDWARE_SIZE], struct nl_addr *address)
{
	size_t length = address ? MIN(nl_addr_get_len(address), FACTS_HARDWARE_SIZE / 3) : 0;

	for (size_t i = 0, used = 0; i < length; i++)
		used += snprintf(text + used, FACTS_HARDWARE_SIZE - used, i ? ":%02x" : "%02x",
				 ((const uint8_t *)nl_addr_get_binary_addr(address))[i]);
}

static void take_link(struct table_dump *dump, struct nl_object *object)
{
	struct rtnl_link *link = (struct rtnl_link *)object;
	unsigned int flags = rtnl_link_get_flags(link);
	struct facts *facts = dump->facts;
	struct fact_interface interface;
	int32_t elsewhere;
	bool rdma;
	int place;

	if (!rtnl_link_get_name(link))
		return;
	interface = (struct fact_interface){
		.index = rtnl_link_get_ifindex(link),
		.parent =
			rtnl_link_get_link_netnsid(link, &elsewhere) ? rtnl_link_get_link(link) : 0,
		.master = rtnl_link_get_master(link),
		.mtu = rtnl_link_get_mtu(link),
		.up = flags & IFF_UP,
		.carrier = rtnl_link_get_carrier(link),
		.arp = !(flags & (IFF_NOARP | IFF_LOOPBACK)),
	};
	TEXT_COPY(interface.name, rtnl_link_get_name(link));
	text_make_printable(interface.name);
	format_hardware(interface.hardware, rtnl_link_get_addr(link));
	if (rtnl_link_is_vrf(link))
		rtnl_link_vrf_get_tableid(link, &interface.vrf_table);
	rdma = facts_interface_has_rdma(facts, &interface);
	place = find_room(dump, &facts->interface_count, FACTS_INTERFACES_MAX,
			  rdma || interface.vrf_table);
	if (place < 0)
		return;
	facts->interfaces[place] = interface;
	if (rdma)
		dump->rdma_interfaces[dump->rdma_interface_count++] = interface.index;
}

static void take_address(struct table_dump *dump, struct nl_object *object)
{
	struct rtnl_addr *entry = (struct rtnl_addr *)object;
	int family = rtnl_addr_get_family(entry), place;
	struct facts *facts = dump->facts;
	const struct fact_address fact = {
		.address = address_of(family, rtnl_addr_get_local(entry)),
		.prefix = rtnl_addr_get_prefixlen(entry),
		.interface = rtnl_addr_get_ifindex(entry),
	};

	if (!is_ip(family) || address_is_link_local(&fact.address) ||
	    address_is_loopback(&fact.address) || (rtnl_addr_get_flags(entry) & IFA_F_TENTATIVE))
		return;
	place = find_room(dump, &facts->address_count, FACTS_ADDRESSES_MAX,
			  is_rdma_address(dump, &fact));
	if (place >= 0)
		facts->addresses[place] = fact;
}

static void take_route(struct table_dump *dump, struct nl_object *object)
{
	struct rtnl_route *route = (struct rtnl_route *)object;
	int family = rtnl_route_get_family(route), type = rtnl_route_get_type(route);
	int hops = type == RTN_UNICAST ? rtnl_route_get_nnexthops(route) : 0;
	struct facts *facts = dump->facts;
	struct fact_route fact = {
		.to = address_of(family, rtnl_route_get_dst(route)),
		.prefix = prefix_of(rtnl_route_get_dst(route)),
		.table = rtnl_route_get_table(route),
		.metric = rtnl_route_get_priority(route),
		.throws = type == RTN_THROW,
	};

	if (!is_ip(family) || fact.table == RT_TABLE_LOCAL || rtnl_route_get_tos(route) ||
	    (rtnl_route_get_flags(route) & RTM_F_CLONED) || address_is_link_local(&fact.to))
		return;
	if (type == RTN_UNICAST && !hops)
		facts_note_gap(facts, PART_ROUTES, "a route uses a next-hop object");
	for (int i = 0; i < MAX(hops, 1); i++) {
		struct rtnl_nexthop *hop = hops ? rtnl_route_nexthop_n(route, i) : NULL;
		struct nl_addr *gateway = hop ? rtnl_route_nh_get_gateway(hop) : NULL;
		int place;

		if (hop && !gateway) /* an IPv4 route can have an IPv6 gateway */
			gateway = rtnl_route_nh_get_via(hop);
		fact.interface = hop ? rtnl_route_nh_get_ifindex(hop) : 0;
		fact.gateway =
			address_of(gateway ? nl_addr_get_family(gateway) : AF_INET6, gateway);
		place = find_room(dump, &facts->route_count, FACTS_ROUTES_MAX,
				  has_rdma(dump, fact.interface));
		if (place >= 0)
			facts->routes[place] = fact;
	}
}

/*
 * The facts cannot express these selectors. libnl hides some of them, so the raw message is read.
 */
static bool has_unsupported_selector(struct nlmsghdr *header)
{
	static const int selectors[] = { FRA_GOTO, FRA_UID_RANGE, FRA_IP_PROTO, FRA_SPORT_RANGE,
					 FRA_DPORT_RANGE };
	const struct fib_rule_hdr *rule = nlmsg_data(header);
	struct nlattr *suppress = nlmsg_find_attr(header, sizeof(*rule), FRA_SUPPRESS_PREFIXLEN);

	for (size_t i = 0; i < ARRAY_SIZE(selectors); i++)
		if (nlmsg_find_attr(header, sizeof(*rule), selectors[i]))
			return true;
	return (rule->flags & FIB_RULE_INVERT) || (suppress && nla_get_u32(suppress) != UINT32_MAX);
}

static void take_rule(struct table_dump *dump, struct nl_object *object)
{
	struct rtnl_rule *rule = (struct rtnl_rule *)object;
	int family = rtnl_rule_get_family(rule), action = rtnl_rule_get_action(rule);
	const char *arrival = rtnl_rule_get_iif(rule);
	struct facts *facts = dump->facts;

	if (!is_ip(family))
		return;
	if (nlmsg_find_attr(dump->header, sizeof(struct fib_rule_hdr), FRA_L3MDEV)) {
		facts_note_vrfs(facts);
		return;
	}
	if (has_unsupported_selector(dump->header))
		facts_note_gap(facts, PART_ROUTES,
			       "policy rule %u depends on more than addresses and marks",
			       rtnl_rule_get_prio(rule));
	if (rtnl_rule_get_mark(rule) || rtnl_rule_get_dsfield(rule) || rtnl_rule_get_oif(rule) ||
	    (arrival && strcmp(arrival, "lo") != 0) || action == FR_ACT_NOP ||
	    find_room(dump, &facts->rule_count, FACTS_RULES_MAX, false) < 0)
		return;
	facts->rules[facts->rule_count - 1] = (struct fact_rule){
		.from = address_of(family, rtnl_rule_get_src(rule)),
		.from_prefix = prefix_of(rtnl_rule_get_src(rule)),
		.to = address_of(family, rtnl_rule_get_dst(rule)),
		.to_prefix = prefix_of(rtnl_rule_get_dst(rule)),
		.table = action == FR_ACT_TO_TBL ? rtnl_rule_get_table(rule) : 0,
	};
}

static bool is_peers(const struct peer_addresses *peer, const struct address *address)
{
	for (size_t i = 0; peer && i < peer->count; i++)
		if (address_equal(&peer->addresses[i], address))
			return true;
	return false;
}

static void take_neighbour(struct table_dump *dump, struct nl_object *object)
{
	struct rtnl_neigh *entry = (struct rtnl_neigh *)object;
	int family = rtnl_neigh_get_family(entry), state = rtnl_neigh_get_state(entry), place;
	struct facts *facts = dump->facts;
	struct fact_neighbour neighbour = {
		.address = address_of(family, rtnl_neigh_get_dst(entry)),
		.interface = rtnl_neigh_get_ifindex(entry),
		.reach = state & NUD_PERMANENT ? REACH_PERMANENT : REACH_LEARNT,
	};

	if (!is_ip(family))
		return;
	dump->exempt_neighbours[family == AF_INET6] +=
		(state & NUD_PERMANENT) || (rtnl_neigh_get_flags(entry) & NTF_EXT_LEARNED);
	if (state == NUD_NONE || (state & (NUD_INCOMPLETE | NUD_NOARP)) ||
	    !has_rdma(dump, neighbour.interface))
		return;
	if (state & NUD_FAILED)
		neighbour.reach = REACH_FAILED;
	format_hardware(neighbour.hardware, rtnl_neigh_get_lladdr(entry));
	place = find_room(dump, &facts->neighbour_count, FACTS_NEIGHBOURS_MAX,
			  is_peers(dump->peer, &neighbour.address));
	if (place >= 0)
		facts->neighbours[place] = neighbour;
}

static void on_object(struct nl_object *object, void *context)
{
	struct table_dump *dump = context;

	dump->table->take(dump, object);
}

static int on_message(struct nl_msg *message, void *context)
{
	struct table_dump *dump = context;
	int status;

	dump->header = nlmsg_hdr(message);
	status = nl_msg_parse(message, on_object, dump);
	if (status < 0)
		facts_note_gap(dump->facts, dump->table->part, "one of the %s: %s",
			       dump->table->name, nl_geterror(status));
	return NL_OK;
}

void gather_network(struct facts *facts, const struct peer_addresses *peer)
{
	static const struct table tables[] = {
		{ RTM_GETLINK, sizeof(struct ifinfomsg), PART_INTERFACES, "interfaces", take_link },
		{ RTM_GETADDR, sizeof(struct ifaddrmsg), PART_INTERFACES, "addresses",
		  take_address },
		{ RTM_GETROUTE, sizeof(struct rtmsg), PART_ROUTES, "routes", take_route },
		{ RTM_GETRULE, sizeof(struct fib_rule_hdr), PART_ROUTES, "policy rules",
		  take_rule },
		{ RTM_GETNEIGH, sizeof(struct ndmsg), PART_NEIGHBOURS, "neighbours",
		  take_neighbour },
	};
	struct table_dump dump = { .facts = facts, .peer = peer };

	for (const struct table *table = tables; table < tables + ARRAY_SIZE(tables); table++) {
		struct nl_msg *request = route_dump_request(table->request, table->header_size);
		int status;

		dump.table = table;
		dump.replaced = 0;
		status = netlink_dump(NETLINK_ROUTE, request, on_message, &dump);
		/* A kernel without policy routing has no rules, and uses the main table. */
		if (status && !(table->request == RTM_GETRULE && status == -NLE_OPNOTSUPP))
			facts_note_gap(facts, table->part, "%s: %s", table->name,
				       nl_geterror(status));
	}
	gather_neighbour_tables(facts, dump.exempt_neighbours);
}
