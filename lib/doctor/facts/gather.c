/* Calls the sources of facts (sources.h) in order, on the real file system. */
#include "lib/doctor/facts/gather.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/doctor/facts/sources.h"

int facts_gather(struct facts **out)
{
	struct facts *facts = calloc(1, sizeof(*facts));

	if (!facts)
		return -ENOMEM;
	gather_host(facts, "");
	gather_devices(facts, "");
	/* Without a device, asking verbs or RDMA netlink would make the kernel load ib_core. */
	if (facts->port_count) {
		gather_verbs(facts);
		gather_gsi(facts);
		gather_traffic_classes(facts);
	}
	gather_network(facts, NULL);
	gather_namespace(facts);
	gather_interface_settings(facts, "");
	gather_counters(facts, "");
	*out = facts;
	return 0;
}

void facts_recount(struct facts *facts, usec_t watched)
{
	gather_counters_again(facts, "", watched);
}

void facts_refresh(struct facts *facts, usec_t watched, const struct peer_addresses *peer)
{
	facts->interface_count = facts->address_count = facts->route_count = 0;
	facts->rule_count = facts->neighbour_count = facts->neighbour_table_count = 0;
	gather_network(facts, peer);
	gather_interface_settings(facts, "");
	facts_recount(facts, watched);
}

void port_recount(struct fact_port *port)
{
	gather_port_counters_again(port, "");
}

void port_init_loss_counters(struct fact_port *port)
{
	gather_port_counters(port, "", true);
}
