/*
 * sysfs names a RoCE port's interfaces even if they are in another network namespace. A container's
 * own eth0 would then be taken for the host's. RDMA netlink names a port's interface only to a
 * caller in the same namespace, which tells them apart.
 */
#include <netlink/attr.h>
#include <rdma/rdma_netlink.h>
#include <string.h>

#include "lib/doctor/facts/netlink_dump.h"
#include "lib/doctor/facts/sources.h"

static bool is_here(const struct facts *facts, const struct fact_gid *gid)
{
	const struct fact_interface *interface = facts_interface_named(facts, gid->interface);

	for (size_t i = 0; interface && i < facts->address_count; i++)
		if (facts->addresses[i].interface == interface->index &&
		    address_equal(&facts->addresses[i].address, &gid->address))
			return true;
	return false;
}

void port_forget_other_namespaces(struct fact_port *port, const struct facts *facts)
{
	uint32_t kept = 0;

	port->interface[0] = '\0';
	for (size_t i = 0; i < port->gid_count; i++)
		if (is_here(facts, &port->gids[i]))
			port->gids[kept++] = port->gids[i];
	port->gid_count = kept;
}

static bool has_interface_elsewhere(uint32_t device, uint32_t port)
{
	char name[IFNAMSIZ];

	return !rdma_port_interface(device, port, name) && !name[0];
}

static int on_device(struct nl_msg *message, void *context)
{
	struct nlattr *index = nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_DEV_INDEX);
	struct nlattr *name = nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_DEV_NAME);
	struct facts *facts = context;

	for (struct fact_port *port = facts->ports;
	     index && name && port < facts->ports + facts->port_count; port++)
		if (port->transport == TRANSPORT_ROCE && !nla_strcmp(name, port->device) &&
		    has_interface_elsewhere(nla_get_u32(index), port->number))
			port_forget_other_namespaces(port, facts);
	return NL_OK;
}

void gather_namespace(struct facts *facts)
{
	if (facts->port_count && !facts_gap(facts, PART_INTERFACES))
		netlink_dump(NETLINK_RDMA,
			     nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
						NLM_F_DUMP),
			     on_device, facts);
}
