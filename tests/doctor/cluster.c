/* Builds the facts in memory. The fabric decides by the ports alone, and knows nothing of pairing.
 */
#include "tests/doctor/cluster.h"

#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

#define TABLE_FIRST 100

PRINTF_LIKE(1, 2) static struct address ip(const char *format, ...)
{
	struct address address;
	va_list arguments;
	char text[64];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	assert_true(address_parse(&address, text));
	return address;
}

static struct fact_interface *add_interface(struct tree *tree, const char *prefix, int number)
{
	struct fact_interface *interface = &tree->facts.interfaces[tree->facts.interface_count++];

	*interface = (struct fact_interface){ .index = tree->facts.interface_count,
					      .mtu = 9000,
					      .up = true,
					      .carrier = true,
					      .arp = true,
					      .arp_ignore = 1 };
	snprintf(interface->name, sizeof(interface->name), "%s%d", prefix, number % 100);
	snprintf(interface->hardware, sizeof(interface->hardware), "02:00:00:00:%02x:%02x",
		 tree->number, interface->index);
	return interface;
}

static void add_route(struct facts *facts, struct fact_route route)
{
	facts->routes[facts->route_count++] = route;
}

static void add_address(struct facts *facts, struct fact_port *port,
			const struct fact_interface *interface, struct address address,
			uint32_t prefix, uint32_t table)
{
	struct fact_gid *gid = &port->gids[port->gid_count++];

	facts->addresses[facts->address_count++] =
		(struct fact_address){ address, prefix, interface->index };
	add_route(facts, (struct fact_route){ .to = address,
					      .prefix = prefix,
					      .interface = interface->index,
					      .table = table });
	*gid = (struct fact_gid){ .index = 1 + 2 * port->gid_count,
				  .address = address,
				  .v2 = true };
	TEXT_COPY(gid->interface, interface->name);
}

static struct fact_port *add_port(struct facts *facts, const struct fact_interface *interface,
				  uint32_t gbps)
{
	struct fact_port *port = &facts->ports[facts->port_count];

	*port = (struct fact_port){ .number = 1,
				    .state = STATE_ACTIVE,
				    .active_mtu = 4096,
				    .rate_mbps = 1000 * gbps,
				    .traffic_class = { true, 0 } };
	snprintf(port->device, sizeof(port->device), "mlx5_%u", facts->port_count++);
	TEXT_COPY(port->interface, interface->name);
	return port;
}

static void make_infiniband(struct tree *tree, struct fact_port *port,
			    struct fact_interface *interface, int rail)
{
	port->transport = TRANSPORT_INFINIBAND;
	port->traffic_class = (struct optional_number){ 0 };
	port->interface[0] = '\0';
	port->gid_count = port->pkey_count = 1;
	port->gids[0] = (struct fact_gid){ .address = ip("fe80::2:0:%d:%d", tree->number, rail) };
	port->pkeys[0].key = 0xffff;
	snprintf(interface->hardware, sizeof(interface->hardware),
		 "00:00:10:49:fe:80:00:00:00:00:00:00:00:02:00:00:00:%02x:00:%02x",
		 (uint8_t)tree->number, (uint8_t)rail);
}

static void add_gateway_route(struct tree *tree, const struct layout *layout, int rail,
			      const struct fact_address *own)
{
	struct facts *facts = &tree->facts;
	struct fact_route route = {
		.to = ip("10.%d.0.0", layout->routing == OWN_RAIL ? rail : 0),
		.prefix = layout->routing == OWN_RAIL ? 16 : 8,
		.gateway = layout->addressing == SLASH_31 ? ip("10.%d.%d.0", rail, tree->number)
							  : ip("10.%d.0.254", rail),
		.interface = own->interface,
		.table = layout->routing >= BY_INTERFACE ? TABLE_FIRST + rail : RT_TABLE_MAIN,
		.metric = layout->routing == BY_METRIC ? 100 + rail : 0,
	};

	if (layout->addressing == ONE_SUBNET) {
		route.gateway = (struct address){ { 0 } };
		route.prefix = 16;
	}
	add_route(facts, route);
	if (layout->routing == BY_SOURCE)
		facts->rules[facts->rule_count++] =
			(struct fact_rule){ own->address, ip("0.0.0.0"), 32, 0, route.table };
}

static void add_rail(struct tree *tree, const struct layout *layout, int rail)
{
	struct fact_interface *interface =
		add_interface(tree, layout->stacking == ON_BOND ? "bond" : "eth", rail);
	struct facts *facts = &tree->facts;
	struct fact_port *port = add_port(facts, interface, 400);
	uint32_t table = layout->routing == BY_VRF ? TABLE_FIRST + rail : RT_TABLE_MAIN;

	for (int i = 0; layout->stacking == ON_BOND && i < 2; i++)
		add_interface(tree, "eth", 2 * rail + i)->master = interface->index;
	if (layout->stacking == ON_VLAN) {
		uint32_t trunk = interface->index;

		interface = add_interface(tree, "vlan", rail);
		interface->parent = trunk;
	}
	if (layout->routing == BY_VRF) {
		struct fact_interface *vrf = add_interface(tree, "vrf", rail);

		vrf->vrf_table = table;
		interface->master = vrf->index;
		interface->arp_ignore = 0;
		facts_note_vrfs(facts);
	}
	if (layout->addressing == SUBNET_EACH)
		add_address(facts, port, interface, ip("10.%d.0.%d", rail, tree->number), 24,
			    table);
	else if (layout->addressing == ONE_SUBNET)
		add_address(facts, port, interface, ip("10.0.%d.%d", tree->number, rail + 1), 16,
			    table);
	else
		add_address(facts, port, interface, ip("10.%d.%d.1", rail, tree->number), 31,
			    table);
	if (layout->routing != NO_ROUTES)
		add_gateway_route(tree, layout, rail, &facts->addresses[facts->address_count - 1]);
	if (layout->dual_stack)
		add_address(facts, port, interface, ip("fd00::%d:%d", tree->number, rail), 64,
			    table);
	if (layout->stacking == ON_INFINIBAND)
		make_infiniband(tree, port, interface, rail);
}

/* It has the default route, with or without RDMA. */
static void add_front_end(struct tree *tree, bool rdma)
{
	struct fact_interface *interface = add_interface(tree, "front", 0);
	struct facts *facts = &tree->facts;

	add_address(facts, add_port(facts, interface, 100), interface,
		    ip("172.16.0.%d", tree->number), 24, RT_TABLE_MAIN);
	add_route(facts, (struct fact_route){ .to = ip("0.0.0.0"),
					      .gateway = ip("172.16.0.254"),
					      .interface = interface->index,
					      .table = RT_TABLE_MAIN });
	facts->port_count -= !rdma;
	facts->rules[facts->rule_count++] =
		(struct fact_rule){ ip("0.0.0.0"), ip("0.0.0.0"), 0, 0, RT_TABLE_MAIN };
}

void cluster_build(struct bench *bench, const struct layout *layout, bool front_end)
{
	for (struct tree *tree = bench->trees; tree < bench->trees + 2; tree++) {
		memset(&tree->facts, 0, sizeof(tree->facts));
		snprintf(tree->facts.host, sizeof(tree->facts.host), "node-%d", tree->number);
		tree->facts.memlock = FACTS_NUMBER_MAX;
		for (int rail = 0; rail < RAILS; rail++)
			add_rail(tree, layout, rail);
		add_front_end(tree, front_end);
	}
	memset(&bench->run, 0, sizeof(bench->run));
}

static bool carries(const struct fabric *fabric, int ours, int theirs)
{
	int cable = theirs;

	for (int i = 0; i < 2; i++)
		if (theirs == fabric->swapped[i])
			cable = fabric->swapped[!i];
	if (theirs == fabric->dead_port ||
	    (ours == fabric->broken_crossing[0] && theirs == fabric->broken_crossing[1]))
		return false;
	return ours == cable || (fabric->joined && ours != FRONT_END && cable != FRONT_END);
}

static void answer(const struct fabric *fabric, const struct host_view hosts[2],
		   const struct plan_item *item, struct pair_result *pair)
{
	const struct fact_port *ports[] = { host_view_end_at(&hosts[0], &item->ends[0])->port,
					    host_view_end_at(&hosts[1], &item->ends[1])->port };
	bool passes = carries(fabric, (int)(ports[0] - hosts[0].facts->ports),
			      (int)(ports[1] - hosts[1].facts->ports));
	struct optional_number classes[2];

	*pair = (struct pair_result){ item->ends[0], item->ends[1],
				      passes ? TCP_ACCEPTED : TCP_SILENT,
				      .counterparts = item->counterparts,
				      .control = item->control };
	for (int side = 0; side < 2; side++) {
		classes[side] = item->traffic_class.known ? item->traffic_class
							  : ports[side]->traffic_class;
		passes &= !fabric->dropped_class || classes[side].value != fabric->dropped_class;
	}
	for (int side = 0; side < 2; side++) {
		struct probe_result *probes = pair->directions[side].probes;

		probes[VIA_CM] =
			(struct probe_result){ passes ? OUTCOME_PASSED : OUTCOME_CM_SILENT,
					       .mtu = item->mtu, .passed = passes ? 16384 : 0,
					       .traffic_class = classes[side] };
		if (ports[side]->transport != TRANSPORT_ROCE)
			continue;
		probes[VIA_DIRECT] = probes[VIA_CM];
		if (passes)
			probes[VIA_CM].empty_write =
				fabric->drops_empty_writes ? OUTCOME_LOST : OUTCOME_PASSED;
		else
			probes[VIA_DIRECT].outcome = OUTCOME_LOST;
	}
}

const struct finding *cluster_probe(struct bench *bench, const struct fabric *fabric,
				    const struct rail_map *map)
{
	struct probe_run *run = &bench->run;
	struct plan plan = { .count = 0 };
	struct rail_layout layout;
	struct host_view hosts[2];

	memset(run, 0, sizeof(*run));
	TEXT_COPY(run->host, "node-2");
	run->address = ip("172.16.0.2");
	for (int side = 0; side < 2; side++)
		host_view_init(&hosts[side], &bench->trees[side].facts);
	rail_layout_init(&layout, hosts, map);
	for (int round = 0; round < 2; round++) {
		if (round)
			plan_follow_up(&plan, &layout, run, true);
		else
			plan_first(&plan, &layout);
		assert_int_equal(plan.omitted, 0);
		assert_in_range(run->pair_count + plan.count, 0, PAIRS_MAX);
		for (size_t i = 0; i < plan.count; i++)
			answer(fabric, hosts, &plan.items[i], &run->pairs[run->pair_count++]);
	}
	return bench_diagnose(bench, 2);
}
