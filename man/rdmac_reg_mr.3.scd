rdmac_reg_mr(3)

# NAME

rdmac_reg_mr, rdmac_reg_mr_iova, rdmac_reg_dmabuf_mr, rdmac_dereg_mr, rdmac_mr_key - register memory for managed connections

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_reg_mr(struct rdmac_domain *domain, void *address,
        size_t length, unsigned int access, struct rdmac_mr **mr);
int rdmac_reg_mr_iova(struct rdmac_domain *domain, void *address,
        size_t length, uint64_t iova, unsigned int access,
        struct rdmac_mr **mr);
int rdmac_reg_dmabuf_mr(struct rdmac_domain *domain, uint64_t offset,
        size_t length, uint64_t iova, int fd, unsigned int access,
        struct rdmac_mr **mr);
void rdmac_dereg_mr(struct rdmac_mr *mr);
uint32_t rdmac_mr_key(const struct rdmac_mr *mr);
```

# DESCRIPTION

*rdmac_reg_mr*() registers memory on every device that has an active port,
including those that get one later, or on one device if all are down. _access_ takes these flags of *ibv_reg_mr*(3):
LOCAL_WRITE, REMOTE_WRITE, REMOTE_READ, REMOTE_ATOMIC, ON_DEMAND, HUGETLB and
RELAXED_ORDERING. A domain holds up to 1048576 registrations, and the memlock
limit counts each once for every device. *rdmac_dereg_mr*() deregisters the
memory. When it returns, no device has that memory registered.

*rdmac_reg_mr_iova*() does the same for memory that work requests, at both ends,
address from _iova_ on. _iova_ and _address_ must be equally far into a page.

*rdmac_reg_dmabuf_mr*() does the same for _length_ bytes of a dma-buf, such as a
GPU's memory, from _offset_ on. _iova_ and _offset_ must be equally far into a
page, and _access_ cannot have ON_DEMAND or HUGETLB. The caller may close _fd_:
the domain keeps one duplicate for each dma-buf, however many parts of it are
registered. That counts against *RLIMIT_NOFILE*. The call needs rdma-core 34.
Soft-RoCE has no dma-bufs, so this call has been tested only on imitated adapters.

The library never reads or writes the memory of these two calls. An inline
request that has the key of a dma-buf, or of memory whose _iova_ is not its
_address_, fails with *-EINVAL*. The mlx5 provider itself copies small messages
to a receive's address, as it does under plain verbs. Set
*MLX5_SCATTER_TO_CQE=0* in the environment before you receive into such memory.

A call fails if the memlock limit is reached, if every device refuses the memory, or
if a device that one of the domain's managed connections is using does. Any
other device that refuses, as one without on-demand paging does, is left out:
the domain's managed connections cannot use it while that memory is registered.

No call here holds up another thread's calls, or a recovery. The library
registers the domain's memory on a new device when a connection first needs it
there. That connection waits for it. *rdmac_dereg_mr*() also waits if its region
is being registered at that moment.

*rdmac_mr_key*() returns the key, which is both the lkey and the rkey, for managed
connections only. It stays valid when a connection changes devices. A domain never
reuses a key. A device may reuse its own, and a peer remembers those that it has
fetched. So, as with plain verbs, a peer's request with a deregistered key can reach
a later region that covers the same addresses. Regions with the same _iova_ do.

A peer with librdmaclient 0.1 can use only the keys of a domain's first 16384
slots. A registration takes one of those if any is free, and each gives 131071
keys in turn. With another key that peer's request fails with
*IBV_WC_REM_ACCESS_ERR*, and the error at this end says why.

# RETURN VALUE

The three calls that register return 0 or a negative errno.

*-ENOSPC*
	The domain holds the most registrations, or has used up its keys.

*-ENOMEM*
	The memlock limit or a device's *max_mr* was reached, or a dma-buf could not be mapped.

*-EOPNOTSUPP*
	A device that is needed does not support dma-bufs, on-demand paging or, as
	with Soft-RoCE, HUGETLB. Linux 6.1 gives *-EINVAL* for on-demand paging.

*-EFAULT*, *-EINVAL*, *-EIO*
	The range is not mapped, an argument is bad, or the firmware refused. If no
	device took the region, these can also be how bnxt_re and Soft-RoCE report
	the limits above.

*-EBADF*, *-EMFILE*
	_fd_ could not be duplicated.

# SEE ALSO

*rdmaclient*(7), *rdmac_post_send*(3), *rdmac_domain_new*(3)
