/* Describes each host's endpoints as rails, and has rails_pair() pair them. */
#include "lib/doctor/rules/rail_layout.h"

#include <string.h>

#define NO_END (-1)

_Static_assert(ENDPOINTS_MAX <= 64, "a set of endpoints is one word");

struct host_rails {
	struct rails rails;
	int ends[RAILS_MAX]; /* the index of each rail's endpoint */
};

static void add_rail(struct host_rails *host, const struct fact_port *port,
		     const struct fact_address *address, int end)
{
	struct rail *rail = &host->rails.rail[host->rails.count];

	if (host->rails.count == RAILS_MAX)
		return;
	*rail = (struct rail){
		.port = port->number,
		.address = address->address,
		.prefix = address->prefix,
		.infiniband = port->transport == TRANSPORT_INFINIBAND,
		.speed = port->rate_mbps,
	};
	TEXT_COPY(rail->device, port->device);
	host->ends[host->rails.count++] = end;
}

static void list_rails(struct host_rails *list, const struct host_view *host)
{
	const struct facts *facts = host->facts;

	list->rails.count = 0;
	for (size_t i = 0; i < host->end_count; i++)
		if (host->ends[i].address)
			add_rail(list, host->ends[i].port, host->ends[i].address, (int)i);
	for (const struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++) {
		const struct fact_address *address =
			port->transport == TRANSPORT_OTHER || host_view_uses_port(host, port)
				? NULL
				: port_address(facts, port);

		if (address && !host_view_uses_interface(host, address->interface))
			add_rail(list, port, address, NO_END);
	}
}

static uint64_t ends_on(const struct host_view *host, const struct fact_port *port)
{
	uint64_t ends = 0;

	for (size_t i = 0; i < host->end_count; i++)
		if (host->ends[i].port == port)
			ends |= END_BIT(i);
	return ends;
}

static void pair_ports(struct rail_layout *layout)
{
	const struct host_view *hosts = layout->hosts;

	memset(layout->opposite, 0, sizeof(layout->opposite));
	memset(layout->paired, 0, sizeof(layout->paired));
	for (size_t a = 0; a < hosts[0].end_count; a++) {
		uint64_t ours = ends_on(&hosts[0], hosts[0].ends[a].port), theirs = 0;

		for (size_t b = 0; b < hosts[1].end_count; b++)
			if (layout->counterparts[a] & END_BIT(b))
				theirs |= ends_on(&hosts[1], hosts[1].ends[b].port);
		for (size_t i = 0; i < hosts[0].end_count; i++)
			if (ours & END_BIT(i))
				layout->opposite[i] |= theirs;
		layout->paired[0] |= theirs ? ours : 0;
		layout->paired[1] |= theirs;
	}
}

void rail_layout_init(struct rail_layout *layout, const struct host_view hosts[2],
		      const struct rail_map *map)
{
	struct host_rails ours, theirs;
	struct rail_pairing pairing;

	*layout = (struct rail_layout){
		.hosts = hosts,
		.same_host = facts_are_one_host(hosts[0].facts, hosts[1].facts),
	};
	list_rails(&ours, &hosts[0]);
	list_rails(&theirs, &hosts[1]);
	rails_pair(&ours.rails, &theirs.rails, map, &pairing);
	for (size_t i = 0; i < ours.rails.count; i++) {
		int8_t other = pairing.counterpart[i];

		if (other != NO_COUNTERPART && ours.ends[i] != NO_END &&
		    theirs.ends[other] != NO_END)
			layout->counterparts[ours.ends[i]] = END_BIT(theirs.ends[other]);
	}
	pair_ports(layout);
}

void rail_layout_adopt(struct rail_layout *layout, const struct pair_result *pairs, size_t count)
{
	const struct host_view *hosts = layout->hosts;
	uint64_t adopted[ENDPOINTS_MAX] = { 0 }, taken = 0;

	for (const struct pair_result *pair = pairs; pair < pairs + count; pair++) {
		const struct endpoint *ours = host_view_end_at(&hosts[0], &pair->local);
		const struct endpoint *theirs = host_view_end_at(&hosts[1], &pair->remote);

		if (!pair->counterparts || !ours || !theirs)
			continue;
		adopted[ours - hosts[0].ends] |= END_BIT(theirs - hosts[1].ends);
		taken |= END_BIT(theirs - hosts[1].ends);
	}
	for (size_t a = 0; a < hosts[0].end_count; a++)
		layout->counterparts[a] =
			adopted[a] ? adopted[a] : layout->counterparts[a] & ~taken;
	pair_ports(layout);
}
