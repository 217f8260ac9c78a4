rdmac_group_new(3)

# NAME

rdmac_group_new, rdmac_group_free, rdmac_group_srq, rdmac_group_post_recv,
rdmac_group_poll, rdmac_group_wait, rdmac_group_wake, rdmac_group_fd - share CQs
and an SRQ among connections

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_group_new(struct rdmac *client,
        const struct rdmac_options *options,
        struct rdmac_group **group);
int rdmac_group_free(struct rdmac_group *group);
int rdmac_group_srq(struct rdmac_group *group, const char *device,
        struct ibv_srq **srq);
int rdmac_group_post_recv(struct rdmac_group *group,
        struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int rdmac_group_poll(struct rdmac_group *group, int count,
        struct ibv_wc *wc, struct rdmac_conn **conns);
int rdmac_group_wait(struct rdmac_group *group, int timeout_ms);
int rdmac_group_wake(struct rdmac_group *group);
int rdmac_group_fd(struct rdmac_group *group);
```

# DESCRIPTION

*rdmac_group_new*() creates a completion group, whose CQs the library sizes for
the connections that join it through *rdmac_options_set_group*(3). Of the
options, the domain, *RDMAC_OPT_SRQ_DEPTH*, *RDMAC_OPT_RECV_SGE* and
*RDMAC_OPT_COMP_VECTOR* apply. *rdmac_group_free*() frees it. An SRQ is made
only when a device is first used, so a size that it refuses shows then, as
*-ERANGE* from a connect or an accept.

With *RDMAC_OPT_SRQ_DEPTH*, the members share their receives. Raw and managed
members each have their own.

*rdmac_group_srq*() stores the SRQ of the raw members on a device. Post to it with
*ibv_post_srq_recv*(3). Its receives survive faults. The device cannot be
removed until the group is freed.

*rdmac_group_post_recv*() posts receives for the managed members, whatever their
devices, with keys from *rdmac_mr_key*(3). Those members refuse
*rdmac_post_recv*(3). Unless _bad_wr_ is NULL, it gets the first receive that was
not taken. Each connection's messages complete once and in order, but the
receives are used in no fixed order. Neither a fault nor a close flushes them:
each stays posted until it completes, or the group is freed. A receive whose key
is not registered completes with *IBV_WC_LOC_PROT_ERR* and no connection. One
that is too short, or outside its region, fails and closes the connection whose
message reached it. A receive that has failed is no longer posted. As in verbs,
tell a failed completion's kind by its _wr_id_, and not by its _opcode_.

Keep a receive's memory registered until it completes, or the group is freed. A
device may already have the receive, and cannot give it back. If you deregister
the memory sooner, the message that reaches it closes its connection, or mlx5
still copies it there.

A sender must be prepared to wait for a receive, even if one is posted. The
library keeps an eighth of them in reserve for members that change devices. If
members have no receive for half a second while another device has some, it
reconnects the members on that device to get them back. Keep at least one
receive posted for each device in use.

*rdmac_group_poll*() is like *ibv_poll_cq*(3). Failed completions need no
*rdmac_lease_report*(3). Unless _conns_ is NULL, it gets the connection of each
completion, or NULL for one that has been freed. *RDMAC_EVENT_CLOSED* comes only
after a connection's successful completions have been polled, and for a managed
one after all its outcomes.

The pointers in _conns_ hold no reference, so free a member only in the thread
that polls, or under a lock that it holds while it uses them. A completion can
reach that thread as soon as a connect or an accept has been started, and so
before another thread has called *rdmac_conn_set_context*(3).

*rdmac_group_wait*() sleeps until there may be new completions. It can also
return when there are none. Poll until the group is empty before each call.
*rdmac_group_fd*() returns an fd; when it is readable, call *rdmac_group_wait*()
with a timeout of 0, and then poll until the group is empty. Only a call with a
timeout of 0 is certain to arm the fd again.

*rdmac_group_wake*() makes *rdmac_group_wait*() return 0 in another thread. If no
thread is waiting, the next wait returns at once, and the fd is readable until
then. Polling does not undo a wake. Several wakes before one wait count as one,
and if several threads wait, only one is certain to return. Do not call it from
a signal handler.

# RETURN VALUE

A negative errno on failure. *rdmac_group_poll*() returns how many completions it
stored.

*-EBUSY*
	A connection, lease or listener still uses the group.

*-EINVAL*
	The group has no SRQ, or a receive has more SGEs than *RDMAC_OPT_RECV_SGE*.

*-ENOMEM*
	The group already has *RDMAC_OPT_SRQ_DEPTH* receives.

# SEE ALSO

*rdmaclient*(7), *rdmac_lease_wait*(3), *rdmac_options_new*(3)
