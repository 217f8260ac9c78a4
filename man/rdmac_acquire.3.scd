rdmac_acquire(3)

# NAME

rdmac_acquire, rdmac_release, rdmac_lease_qp, rdmac_lease_send_cq,
rdmac_lease_recv_cq, rdmac_lease_pd, rdmac_lease_device, rdmac_lease_generation,
rdmac_lease_mtu - hold a raw connection's QP

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_acquire(struct rdmac_conn *conn, int timeout_ms,
        struct rdmac_lease **lease);
void rdmac_release(struct rdmac_lease *lease);
struct ibv_qp *rdmac_lease_qp(struct rdmac_lease *lease);
struct ibv_cq *rdmac_lease_send_cq(struct rdmac_lease *lease);
struct ibv_cq *rdmac_lease_recv_cq(struct rdmac_lease *lease);
struct ibv_pd *rdmac_lease_pd(struct rdmac_lease *lease);
const char *rdmac_lease_device(struct rdmac_lease *lease);
uint32_t rdmac_lease_generation(struct rdmac_lease *lease);
uint32_t rdmac_lease_mtu(struct rdmac_lease *lease);
```

# DESCRIPTION

*rdmac_acquire*() waits until the connection has a working QP, and takes a lease
on it. Hold the lease for as long as you have work posted, or completions to
read on private CQs. The QP and CQs stay valid until *rdmac_release*() has
released the last lease. When the generation ends, the QP is in ERR and its work
is flushed.

*rdmac_lease_qp*(), *rdmac_lease_send_cq*() and *rdmac_lease_recv_cq*() return the
verbs objects. Never modify or destroy them. The CQs are NULL for a connection
in a group.

To post with *ibv_wr_post*(3), set *RDMAC_OPT_SEND_OPS* to the
*IBV_QP_EX_WITH_\** flags of your requests, and call *ibv_qp_to_qp_ex*() on the QP
of each new lease. It returns NULL if that device's provider refuses the flags,
as irdma does with all of them. The connection then still works, with
*ibv_post_send*(3). bnxt_re accepts any flags, but implements only SENDs, WRITEs,
READs and atomics. On Soft-RoCE, *ibv_wr_set_inline_data*() needs *IBV_SEND_INLINE*
in _wr_flags_. Before rdma-core 64, *ibv_wr_set_inline_data_list*() sends no data
there, and still succeeds.

*rdmac_lease_pd*() returns the PD to register memory in. It is the same for
every generation, so registrations stay valid, unless *RDMAC_EVENT_UP* has the
flag *RDMAC_EVENT_NEW_PD*. The PD of a removed device is freed once no lease is
held and no memory is registered in it. *rdmac_lease_device*() names the device
as *ibv_get_device_name*(3) does in this process, which a rename does not
change.

*rdmac_lease_generation*() is 1 for the first QP, and higher for each later one.
*rdmac_lease_mtu*() is the QP's path MTU in bytes.

# RETURN VALUE

*rdmac_acquire*() returns 0 or a negative errno. Once the connection has closed,
that is the reason: *-ESHUTDOWN* after a graceful close by either end,
*-ECONNRESET* when the peer is gone, and so on.

# SEE ALSO

*rdmaclient*(7), *rdmac_lease_wait*(3), *rdmac_next_event*(3)
