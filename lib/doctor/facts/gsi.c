/*
 * Reads the state of each port's GSI QP from RDMA netlink. The CM cannot work if that QP is in ERR.
 */
#include <netlink/attr.h>
#include <rdma/rdma_netlink.h>
#include <string.h>

#include "lib/doctor/facts/netlink_dump.h"
#include "lib/doctor/facts/sources.h"

/* The kernel's enum ib_qp_type and enum ib_qp_state. */
#define TYPE_GSI 1
#define STATE_ERR 6
/*
 * Listing is slow, because the kernel queries each QP. GSI QPs are created first, so they are
 * listed first.
 */
#define QPS_MAX 256

struct scan {
	struct facts *facts;
	size_t device_count, qp_count, missing;
	const struct device *current;
	struct device {
		uint32_t index;
		char name[FACTS_NAME_SIZE];
	} devices[FACTS_PORTS_MAX];
};

static struct nlattr *attribute_of(struct nl_msg *message, int type)
{
	return nlmsg_find_attr(nlmsg_hdr(message), 0, type);
}

static int on_device(struct nl_msg *message, void *context)
{
	struct nlattr *index = attribute_of(message, RDMA_NLDEV_ATTR_DEV_INDEX);
	struct nlattr *name = attribute_of(message, RDMA_NLDEV_ATTR_DEV_NAME);
	struct scan *scan = context;
	struct device *device = &scan->devices[scan->device_count];
	bool listed = false;

	if (!index || !name)
		return NL_OK;
	for (size_t i = 0; i < scan->facts->port_count; i++)
		listed |= !nla_strcmp(name, scan->facts->ports[i].device);
	if (!listed)
		return NL_OK;
	device->index = nla_get_u32(index);
	nla_strlcpy(device->name, name, sizeof(device->name));
	return ++scan->device_count < FACTS_PORTS_MAX ? NL_OK : NL_STOP;
}

static bool is_wanted(const struct scan *scan, const struct fact_port *port)
{
	return port->transport != TRANSPORT_OTHER && port->gsi == GSI_UNSEEN &&
	       !strcmp(port->device, scan->current->name);
}

static void take_qp(struct scan *scan, struct nlattr *qp)
{
	struct nlattr *type = nla_find(nla_data(qp), nla_len(qp), RDMA_NLDEV_ATTR_RES_TYPE);
	struct nlattr *state = nla_find(nla_data(qp), nla_len(qp), RDMA_NLDEV_ATTR_RES_STATE);
	struct nlattr *number = nla_find(nla_data(qp), nla_len(qp), RDMA_NLDEV_ATTR_PORT_INDEX);

	if (!type || !state || !number || nla_get_u8(type) != TYPE_GSI)
		return;
	for (size_t i = 0; i < scan->facts->port_count; i++) {
		struct fact_port *port = &scan->facts->ports[i];

		if (!is_wanted(scan, port) || port->number != nla_get_u32(number))
			continue;
		port->gsi = nla_get_u8(state) == STATE_ERR ? GSI_FAILED : GSI_FINE;
		scan->missing--;
	}
}

static int on_qps(struct nl_msg *message, void *context)
{
	struct nlattr *table = attribute_of(message, RDMA_NLDEV_ATTR_RES_QP);
	struct scan *scan = context;
	int left = table ? nla_len(table) : 0;

	for (struct nlattr *qp = table ? nla_data(table) : NULL; qp && nla_ok(qp, left);
	     qp = nla_next(qp, &left)) {
		take_qp(scan, qp);
		scan->qp_count++;
	}
	return scan->missing && scan->qp_count < QPS_MAX ? NL_OK : NL_STOP;
}

static struct nl_msg *request_new(int command)
{
	return nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), NLM_F_DUMP);
}

static int scan_device(struct scan *scan, const struct device *device)
{
	struct nl_msg *request = request_new(RDMA_NLDEV_CMD_RES_QP_GET);

	scan->current = device;
	scan->qp_count = scan->missing = 0;
	for (size_t i = 0; i < scan->facts->port_count; i++)
		scan->missing += is_wanted(scan, &scan->facts->ports[i]);
	if (request && nla_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, device->index)) {
		nlmsg_free(request);
		request = NULL;
	}
	return netlink_dump(NETLINK_RDMA, request, on_qps, scan);
}

void gather_gsi(struct facts *facts)
{
	struct scan scan = { .facts = facts };
	int status = netlink_dump(NETLINK_RDMA, request_new(RDMA_NLDEV_CMD_GET), on_device, &scan);

	for (size_t i = 0; !status && i < scan.device_count; i++)
		status = scan_device(&scan, &scan.devices[i]);
	if (status)
		facts_note_gap(facts, PART_GSI, "RDMA netlink: %s", nl_geterror(status));
	for (const struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++)
		if (port->transport != TRANSPORT_OTHER && port->state == STATE_ACTIVE &&
		    port->gsi == GSI_UNSEEN)
			facts_note_gap(facts, PART_GSI, "the kernel lists no GSI QP for %s",
				       port->device);
}
