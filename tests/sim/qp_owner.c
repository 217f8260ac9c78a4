/* Models what RDMA netlink says of a QP. */
#include "tests/sim/rc.h"

int io_qp_check_owner(struct core *core, const struct identity *process, const struct rail *rail,
		      uint32_t qpn, uint32_t *remote_qpn)
{
	const struct model_qp *qp = model_find_qp(qpn);

	if (!qp || qp->nic->host != host_of(core) || strcmp(qp->nic->device, rail->device) != 0 ||
	    (qp->owner && qp->owner != process->pid))
		return -EPERM;
	*remote_qpn = qp->attr.dest_qp_num;
	return 0;
}
