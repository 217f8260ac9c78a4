/* Builds each host's facts when they are asked for, and answers the real plans. See fleet.h. */
#include "tests/doctor/fleet.h"

#include <linux/rtnetlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/doctor/probe/order.h"
#include "lib/doctor/rules/plan.h"
#include "tests/unit/support.h"

#define FACTS_TIME (1 * SECOND)
#define HEALTHY_RUN_TIME (7 * SECOND)
#define TRANSFER_BYTES (32 << 20)
#define TRANSFER_US 750

struct side {
	const struct fleet_host *host;
	int rails[FLEET_RAILS]; /* of each port in its facts */
	struct facts facts;
};

struct fleet *fleet_new(size_t hosts, unsigned int rails)
{
	struct fleet *fleet = calloc(1, sizeof(*fleet));
	struct host_list_error error;
	char range[64];

	snprintf(range, sizeof(range), "gpu[0000-%zu]", hosts - 1);
	assert_int_equal(host_list_parse(&fleet->names, range, &error), 0);
	fleet->hosts = calloc(hosts, sizeof(*fleet->hosts));
	fleet->rails = rails;
	return fleet;
}

void fleet_free(struct fleet *fleet)
{
	cluster_free(fleet->cluster);
	host_list_clear(&fleet->names);
	free(fleet->hosts);
	free(fleet);
}

static struct address ipv4(uint32_t number)
{
	struct address address = { { [10] = 0xff, 0xff } };

	for (int i = 0; i < 4; i++)
		address.bytes[12 + i] = number >> (24 - 8 * i);
	return address;
}

static void add_network(const struct fleet *fleet, struct facts *facts, size_t number, int rail,
			const struct fact_interface *own_interface)
{
	uint32_t interface = own_interface->index;
	uint32_t range = 10 << 24 | rail << 16, own = range + 2 * number + 3;
	uint32_t prefix = (uint32_t[]){ 16, 8, 31 }[fleet->layout];

	facts->addresses[facts->address_count++] =
		(struct fact_address){ ipv4(own), prefix, interface };
	if (!own_interface->carrier)
		return;
	facts->routes[facts->route_count++] =
		(struct fact_route){ ipv4(own), .prefix = prefix, .interface = interface,
				     .table = RT_TABLE_MAIN };
	if (fleet->layout == FLEET_ROUTED)
		facts->routes[facts->route_count++] =
			(struct fact_route){ ipv4(range), ipv4(own - 1), 16, interface,
					     .table = RT_TABLE_MAIN };
}

static void add_port(const struct fleet *fleet, struct side *side, size_t number, int rail)
{
	enum defect defect = side->host->ports[rail];
	bool down = defect == DOWN || defect == DOWN_WITHOUT_ADDRESS;
	struct facts *facts = &side->facts;
	struct fact_interface *interface = &facts->interfaces[facts->interface_count++];
	struct fact_port *port = &facts->ports[facts->port_count];

	side->rails[facts->port_count++] = rail;
	*interface = (struct fact_interface){ .index = rail + 2,
					      .mtu = defect == WRONG_MTU ? 1500 : 9000,
					      .up = true,
					      .carrier = !down,
					      .arp = true,
					      .arp_ignore = !side->host->arp_defaults };
	TEXT_APPEND(interface->name, "eth%d", rail);
	*port = (struct fact_port){ .number = 1,
				    .state = down ? STATE_DOWN : STATE_ACTIVE,
				    .active_mtu = defect == WRONG_MTU ? 1024 : 4096,
				    .rate_mbps = defect == LOW_RATE ? 100000 : 400000,
				    .traffic_class = { true, defect == OTHER_CLASS ? 0 : 106 },
				    .pcie_mts = 32000,
				    .pcie_lanes = defect == NARROW_PCIE ? 4 : 16 };
	TEXT_APPEND(port->device, "mlx5_%u", side->host->first_device + rail);
	TEXT_COPY(port->interface, interface->name);
	TEXT_COPY(port->firmware, defect == OTHER_FIRMWARE ? "28.36.1010" : "28.39.2048");
	if (side->host->symbol_error && !rail)
		port->counters[port->counter_count++] =
			(struct fact_counter){ "symbol_error", 1, 1 };
	if (defect == DOWN_WITHOUT_ADDRESS || defect == NO_ADDRESS || rail == (int)fleet->rails)
		return;
	add_network(fleet, facts, number, rail, interface);
	port->gids[port->gid_count++] =
		(struct fact_gid){ defect == OTHER_GID_INDEX ? 5 : 3,
				   facts->addresses[facts->address_count - 1].address, .v2 = true };
	TEXT_COPY(port->gids[0].interface, interface->name);
}

/* The interface of rail 0 becomes the bond, and its port gets a new one. */
static void make_bond(struct side *side, struct fact_port *spare)
{
	struct facts *facts = &side->facts;
	struct fact_interface *other = &facts->interfaces[facts->interface_count - 1];
	struct fact_interface *member = &facts->interfaces[facts->interface_count++];

	other->master = facts->interfaces[0].index;
	*member = *other;
	member->index++;
	TEXT_COPY(member->name, "member");
	TEXT_COPY(facts->ports[0].interface, member->name);
	side->rails[spare - facts->ports] = 0;
	if (side->host->spare == SPARE_AS_BACKUP)
		return;
	spare->gids[spare->gid_count++] = facts->ports[0].gids[0];
	facts->ports[0].gid_count = 0;
}

static void add_spare(const struct fleet *fleet, struct side *side, size_t number)
{
	struct fact_port *spare = &side->facts.ports[side->facts.port_count];

	add_port(fleet, side, number, (int)fleet->rails);
	if (side->host->spare == SPARE_IN_INIT) {
		spare->transport = TRANSPORT_INFINIBAND;
		spare->state = STATE_INIT;
	} else if (side->host->spare != SPARE_WITHOUT_ADDRESS) {
		make_bond(side, spare);
	}
}

static void gather(const struct fleet *fleet, struct side *side, const struct fleet_host *host)
{
	size_t number = (host->same_as ? host->same_as : host) - fleet->hosts;

	side->host = host;
	memset(&side->facts, 0, offsetof(struct facts, ports));
	TEXT_APPEND(side->facts.host, "node%zu.example", number);
	TEXT_APPEND(side->facts.boot_id, "%zx", number);
	for (int rail = 0; rail < (int)fleet->rails; rail++)
		if (host->ports[rail] != MISSING)
			add_port(fleet, side, number, rail);
	if (host->spare)
		add_spare(fleet, side, number);
}

static bool is_lossy(enum defect defect, unsigned int round)
{
	return defect == LOSSY || (defect == LOSSY_AT_TIMES && round != 2) ||
	       (defect == LOSSY_ONCE && round == 1);
}

static void time_transfer(struct transfer *transfer, const enum defect defects[2],
			  unsigned int round)
{
	*transfer = (struct transfer){ TRANSFER_BYTES, TRANSFER_US + random_below(TRANSFER_US / 2),
				       .short_us = 3 };
	for (int side = 0; side < 2; side++) {
		if (defects[side] == LOW_BANDWIDTH || defects[side] == LOW_RATE ||
		    defects[side] == NARROW_PCIE)
			transfer->us = 4 * TRANSFER_US;
		if (is_lossy(defects[side], round))
			transfer->sender =
				(struct rises){ 1, { { "packet_seq_err", .rise = 40 } } };
	}
}

/* `joined` is whether the fabric carries packets between the two ports. */
static void probe(struct direction_result *direction, const struct plan_item *item, bool joined,
		  enum defect sender, enum defect receiver)
{
	bool arrives = joined && receiver != FILTERED, acked = arrives && sender != FILTERED;
	bool hole = sender == BLACK_HOLE || receiver == BLACK_HOLE;
	uint32_t largest = hole && item->mtu > 1024 ? 1024 : 16384;
	struct probe_result *probes = direction->probes;

	probes[VIA_DIRECT] = (struct probe_result){
		acked && largest > 1024 ? OUTCOME_PASSED : OUTCOME_LOST,
		.mtu = item->mtu,
		.passed = acked ? largest : 0,
		.failed = acked ? 2048 : PROBE_SIZE_FIRST,
		.arrived = acked ? largest : arrives * PROBE_SIZE_FIRST,
	};
	probes[VIA_CM] =
		acked ? probes[VIA_DIRECT] : (struct probe_result){ .outcome = OUTCOME_CM_SILENT };
}

/* Returns whether the pair was without a fault. */
static bool answer(const struct fleet *fleet, const struct side sides[2],
		   const struct host_view views[2], const struct plan_item *item,
		   struct pair_result *pair)
{
	const struct fleet_host *a = sides[0].host, *b = sides[1].host;
	enum defect defects[2];
	int rails[2];
	bool joined;

	for (int side = 0; side < 2; side++) {
		rails[side] =
			sides[side].rails[host_view_end_at(&views[side], &item->ends[side])->port -
					  sides[side].facts.ports];
		defects[side] = sides[side].host->ports[rails[side]];
	}
	joined = rails[0] == rails[1] || fleet->layout == FLEET_ONE_SUBNET;
	if (!rails[0] || !rails[1])
		joined &= a->island == b->island && a->cut_from != b && b->cut_from != a;
	*pair = (struct pair_result){ item->ends[0], item->ends[1],
				      joined ? TCP_ACCEPTED : TCP_SILENT,
				      .counterparts = item->counterparts };
	for (int side = 0; side < 2; side++) {
		struct direction_result *direction = &pair->directions[side];

		probe(direction, item, joined, defects[side], defects[!side]);
		if (item->timed && direction_passes(direction))
			time_transfer(&direction->transfer, defects,
				      fleet->cluster->next_round - 1);
		if (fleet->stays_busy && a != fleet->stays_busy && b != fleet->stays_busy &&
		    fleet->cluster->next_round - 1 > CLUSTER_RING_ROUNDS)
			direction->transfer.us /= 3;
	}
	return joined && !defects[0] && !defects[1];
}

static usec_t examine(const struct fleet *fleet, const struct side sides[2], struct probe_run *run)
{
	struct plan plan = { .count = 0 };
	struct rail_layout layout;
	struct host_view views[2];
	bool healthy = true;

	for (int side = 0; side < 2; side++)
		host_view_init(&views[side], &sides[side].facts);
	rail_layout_init(&layout, views, NULL);
	plan_first(&plan, &layout);
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < plan.count; i++)
			healthy &= answer(fleet, sides, views, &plan.items[i],
					  &run->pairs[run->pair_count++]);
		plan_follow_up(&plan, &layout, run, true);
	}
	return healthy ? HEALTHY_RUN_TIME : PROBE_RUN_TIME_MAX;
}

static enum contact contact_with(const struct fleet *fleet, const struct fleet_host *host)
{
	return host->dies_in_round && fleet->cluster->next_round > host->dies_in_round
		       ? CONTACT_UNANSWERED
		       : host->contact;
}

static void record(struct fleet *fleet, const struct cluster_order *order,
		   const struct order_report *report, enum contact contact)
{
	static struct order_report parsed;
	json_object *document = fleet->through_json ? order_report_to_json(report) : NULL;
	struct read_error error;

	if (document) {
		if (order_report_parse(&parsed, json_render(document, false), &error))
			fail_msg("%s", error.text);
		report = &parsed;
	}
	assert_int_equal(cluster_record(fleet->cluster, order,
					&(struct cluster_result){ contact, "", report->own,
								  report->peer, &report->run }),
			 0);
	if (document) {
		json_object_put(document);
		free(parsed.own);
		free(parsed.peer);
	}
}

/* Returns how long the order took. */
static usec_t carry_out(struct fleet *fleet, const struct cluster_order *order)
{
	static struct order_report report;
	static struct side sides[2];
	const struct fleet_host *examiner = &fleet->hosts[order->examiner - fleet->cluster->hosts];
	enum contact contact = contact_with(fleet, examiner);
	usec_t took = contact == CONTACT_UNANSWERED ? ORDER_GREETING_TIME : FACTS_TIME;

	gather(fleet, &sides[0], examiner);
	report = (struct order_report){ .own = &sides[0].facts };
	if (order->host) {
		assert_int_equal(examiner->contact, CONTACT_MADE);
		gather(fleet, &sides[1], &fleet->hosts[order->host - fleet->cluster->hosts]);
	}
	if (order->host && contact_with(fleet, sides[1].host) == CONTACT_UNANSWERED) {
		report.run.contact = CONTACT_UNANSWERED;
		took = ORDER_GREETING_TIME;
	} else if (order->host && contact == CONTACT_MADE) {
		report.peer = &sides[1].facts;
		took += examine(fleet, sides, &report.run);
	}
	record(fleet, order, &report, contact);
	return took;
}

/* A round takes as long as its slowest order, for each ORDERS_MAX that it has. */
static void run_round(struct fleet *fleet, const struct cluster_order *orders, int count)
{
	bool *busy = calloc(fleet->names.count, sizeof(*busy));
	usec_t slowest = 0;

	for (int i = 0; i < count; i++) {
		const struct cluster_host *pair[] = { orders[i].examiner, orders[i].host };

		for (int side = 0; side < 2 && pair[side]; side++) {
			assert_false(busy[pair[side] - fleet->cluster->hosts]);
			busy[pair[side] - fleet->cluster->hosts] = true;
		}
		slowest = MAX(slowest, carry_out(fleet, &orders[i]));
	}
	fleet->elapsed += slowest * howmany(count, ORDERS_MAX);
	assert_int_equal(cluster_judge(fleet->cluster), 0);
	free(busy);
}

const char *fleet_examine(struct fleet *fleet)
{
	static char faults[8192];
	struct cluster_order *orders = calloc(fleet->names.count, sizeof(*orders));
	const struct findings *findings;
	int count;

	cluster_free(fleet->cluster);
	fleet->cluster = cluster_new(fleet->names.names, fleet->names.count);
	for (size_t i = 0; i < fleet->names.count; i++)
		fleet->cluster->hosts[i].only_examines = fleet->hosts[i].is_loopback;
	fleet->elapsed = 0;
	while ((count = cluster_plan_round(fleet->cluster, orders)) > 0)
		run_round(fleet, orders, count);
	free(orders);
	assert_int_equal(count, 0);
	findings = &fleet->cluster->findings;
	faults[0] = '\0';
	for (size_t i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->list[i];

		assert_non_null(finding->advice);
		if (finding->severity != SEVERITY_INFO)
			TEXT_APPEND(faults, "%s%s %s %s", i ? "; " : "", finding->host,
				    finding->device[0] ? finding->device : "-",
				    cause_id(finding->cause));
	}
	return faults;
}
