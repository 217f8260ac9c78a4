/*
 * Asks RDMA netlink which process a QP belongs to. That needs no privilege.
 *
 * The kernel names the thread that created a resource, not its process, and names none once that
 * thread has exited. The QP's PD then decides, and after that the PD's context.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <netlink/attr.h>
#include <rdma/rdma_netlink.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/io/process.h"
#include "lib/doctor/facts/netlink_dump.h"

struct kind {
	int command, id_attribute;
};

/* Each but the first is the parent of the one before it. */
static const struct kind kinds[] = {
	{ RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_LQPN },
	{ RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PDN },
	{ RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTXN },
};

struct resource {
	const struct kind *kind;
	uint32_t thread, parent, remote_qpn;
	bool has_parent, is_rc;
};

static bool read_u32(struct nl_msg *message, int type, uint32_t *value)
{
	struct nlattr *attribute = nlmsg_find_attr(nlmsg_hdr(message), 0, type);

	if (attribute)
		*value = nla_get_u32(attribute);
	return attribute;
}

static int on_resource(struct nl_msg *message, void *context)
{
	struct nlattr *type = nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_RES_TYPE);
	struct resource *resource = context;
	const struct kind *parent = resource->kind + 1;

	read_u32(message, RDMA_NLDEV_ATTR_RES_PID, &resource->thread);
	resource->has_parent = parent < kinds + ARRAY_SIZE(kinds) &&
			       read_u32(message, parent->id_attribute, &resource->parent);
	resource->is_rc = type && nla_get_u8(type) == IBV_QPT_RC &&
			  read_u32(message, RDMA_NLDEV_ATTR_RES_RQPN, &resource->remote_qpn);
	return NL_STOP;
}

/* The kernel wants a port for a QP, and refuses one for the others. */
static struct nl_msg *request_new(const struct rail *rail, const struct kind *kind, uint32_t id)
{
	struct nl_msg *request =
		nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, kind->command), 0);

	if (request &&
	    (nla_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, stamp_device_id(rail->stamp) - 1) ||
	     nla_put_u32(request, kind->id_attribute, id) ||
	     (kind == kinds && nla_put_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX, rail->port)))) {
		nlmsg_free(request);
		return NULL;
	}
	return request;
}

static int query(const struct rail *rail, const struct kind *kind, uint32_t id,
		 struct resource *resource)
{
	*resource = (struct resource){ .kind = kind };
	switch (-netlink_dump(NETLINK_RDMA, request_new(rail, kind, id), on_resource, resource)) {
	case NLE_SUCCESS:
		return 0;
	case NLE_OBJ_NOTFOUND:
	case NLE_AGAIN: /* the QP is on another port */
	case NLE_INVAL: /* the device has gone, or the kernel does not list contexts */
		return -EPERM;
	case NLE_NOMEM:
		return -ENOMEM;
	default:
		return -EIO;
	}
}

int io_qp_check_owner(struct core *core UNUSED, const struct identity *process,
		      const struct rail *rail, uint32_t qpn, uint32_t *remote_qpn)
{
	struct resource qp, creator;
	int error = query(rail, kinds, qpn, &qp);

	creator = qp;
	while (!error && !creator.thread && creator.has_parent)
		error = query(rail, creator.kind + 1, creator.parent, &creator);
	if (error)
		return error;
	if (!qp.is_rc || !process_has_thread(process->pid, creator.thread))
		return -EPERM;
	*remote_qpn = qp.remote_qpn;
	return 0;
}
