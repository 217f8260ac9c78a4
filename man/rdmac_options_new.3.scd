rdmac_options_new(3)

# NAME

rdmac_options_new, rdmac_options_free, rdmac_options_set,
rdmac_options_set_source, rdmac_options_set_device,
rdmac_options_set_preferred_device, rdmac_options_set_private_data,
rdmac_options_set_domain, rdmac_options_set_group - settings for a connection, listener or group

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_options_new(struct rdmac_options **options);
void rdmac_options_free(struct rdmac_options *options);
int rdmac_options_set(struct rdmac_options *options,
        enum rdmac_option option, int64_t value);
int rdmac_options_set_source(struct rdmac_options *options,
        const char *address);
int rdmac_options_set_device(struct rdmac_options *options,
        const char *device);
int rdmac_options_set_preferred_device(struct rdmac_options *options,
        const char *device);
int rdmac_options_set_private_data(struct rdmac_options *options,
        const void *data, size_t size);
int rdmac_options_set_domain(struct rdmac_options *options,
        struct rdmac_domain *domain);
int rdmac_options_set_group(struct rdmac_options *options,
        struct rdmac_group *group);
```

# DESCRIPTION

*rdmac_options_new*() creates a set of options with the defaults, and
*rdmac_options_free*() frees it. Options are copied when they are used, and NULL
stands for the defaults. Do not change them while another thread uses them.

*rdmac_options_set_source*() takes a numeric address. A dialler connects only
from that address, and a listener gets only the requests that were made to it.
*rdmac_options_set_device*() restricts a connection to one local device, such as
"mlx5_0", even if it is renamed later. The name is the one that
*ibv_get_device_name*(3) gives in this process, or else the device's current
name.

*rdmac_options_set_preferred_device*() makes a local device, named in the same
way, the connection's home. The connection starts there if the device works. If
it may move (*RDMAC_OPT_MOVE*), it fails over to other devices and returns. The
preference counts for more than a rail whose address was dialled. If no path
joins both ends' preferred devices, the dialler's applies. It has no effect if
this host's rdmad, or the dialler's, is version 0.1.0. NULL removes it. Options
that also have a device or *RDMAC_OPT_PLAIN* fail with *-EINVAL* when they are
used.

*rdmac_options_set_private_data*() copies up to *RDMAC_PRIVATE_DATA_MAX* (196)
bytes. They go to the peer with a connect or an accept, and arrive with their
exact size.

*rdmac_options_set_domain*() and *rdmac_options_set_group*() name a domain or a
group, which must still exist when the options are used. A group implies its
domain.

*rdmac_options_set*() sets one of these numbers. The default is in brackets.

*RDMAC_OPT_SEND_DEPTH*, *RDMAC_OPT_RECV_DEPTH* [128]
	The queues' depths. The second is not used with an SRQ.

*RDMAC_OPT_SEND_SGE*, *RDMAC_OPT_RECV_SGE* [1], *RDMAC_OPT_INLINE_SIZE* [0]
	As in *ibv_create_qp*(3). For a group, the second is that of its SRQ.

*RDMAC_OPT_READS* [16]
	Outstanding READs and atomics. The lowest limit of both ends and both
	devices applies.

*RDMAC_OPT_SINGLE_CQ* [0]
	With 1, sends and receives have the same private CQ.

*RDMAC_OPT_TRAFFIC_CLASS* [the daemon's]
	The dialler's value applies in both directions.

*RDMAC_OPT_TIMEOUT_MS* [10000]
	How long a connect, an accept or a listen may take.

*RDMAC_OPT_GIVE_UP_MS* [*RDMAC_FOREVER*]
	A connection that has been down for this long is closed. The time keeps
	running through a redial and through restarts of rdmad. If rdmad is dead,
	stopped or restarted, the library closes the connection up to 0.2 s later.

*RDMAC_OPT_STALL_MS* (100 or more) [*RDMAC_FOREVER*]
	The connection closes with *-ETIMEDOUT* and the reason "no_progress" when
	its peer has been out of reach, or it has had no QP, for this long. A
	managed connection also closes when it has sends outstanding and none has
	completed for this long. The close can be a quarter of the limit late, or
	half of it after a recovery. A stop of this process counts as at most a
	quarter of the limit. The limit does not run during a redial.

	A managed connection tests its peer with keepalives, and needs no daemon for
	that. A raw one goes by *RDMAC_EVENT_STALLED*, and so depends on the
	heartbeats of both daemons.

*RDMAC_OPT_LINGER_MS* [5000]
	How long *rdmac_disconnect*(3) lets posted sends take to complete.

*RDMAC_OPT_REDIAL* [0]
	With 1, a dialler whose peer has exited or rebooted dials again, for as long
	as *RDMAC_OPT_GIVE_UP_MS* allows. The connection gets a new id, and its
	*RDMAC_EVENT_UP* has the flag *RDMAC_EVENT_NEW_PEER*.

	A managed connection first gives every outstanding request its outcome, and
	dials once all have been polled. Posts fail with *-ENOTCONN* until the event
	with that flag has been freed, so forget the old peer's keys before you call
	*rdmac_event_free*(3).

*RDMAC_OPT_BACKLOG* [1024]
	How many requests a listener may have that are neither accepted nor
	rejected.

*RDMAC_OPT_SRQ_DEPTH* [0]
	With more than 0, a group's members share up to that many receives; see
	*rdmac_group_new*(3).

*RDMAC_OPT_ACK_TIMEOUT* (1 to 31), *RDMAC_OPT_RETRY_COUNT* (0 to 6),
*RDMAC_OPT_RNR_RETRY* (0 to 7), *RDMAC_OPT_RNR_TIMER* (0 to 31) [the daemon's]
	As in *ibv_modify_qp*(3).

*RDMAC_OPT_MANAGED* [0]
	With 1, the connection is in managed mode; see *rdmac_post_send*(3). Both ends
	must agree.

*RDMAC_OPT_MOVE* [1 if managed, else 0]
	Whether the connection may change devices at this end.

*RDMAC_OPT_GUARANTEE* [0, the best available]
	The guarantee that a managed connection must have; see
	*rdmac_conn_guarantee*(3).

*RDMAC_OPT_REPEAT_WRITES* [0]
	With 1, a managed WRITE that is in doubt is sent again.

*RDMAC_OPT_LOSE_RESULTS* [0]
	With 1, a managed connection stays open after *RDMAC_WC_RESULT_LOST*.

*RDMAC_OPT_PLAIN* [0]
	With 1, the peer is an ordinary librdmacm program; see *rdmaclient*(7). An
	accept follows its listener. Not with *RDMAC_OPT_MANAGED*.

*RDMAC_OPT_SEND_OPS* [0]
	The *IBV_QP_EX_WITH_\** flags of the requests that a raw connection posts
	with *ibv_wr_post*(3); see *rdmac_acquire*(3). Managed connections ignore it.

*RDMAC_OPT_COMP_VECTOR* [0]
	The completion vector of a group's CQs, or those of a connection that is in
	no group. It is taken modulo each device's count.
	Soft-RoCE and bnxt_re ignore it.

# RETURN VALUE

0 or a negative errno. *-EINVAL*: the value is out of range. *-ENOPROTOOPT*:
this version of the library has no such option.

# SEE ALSO

*rdmaclient*(7), *rdmac_connect*(3), *rdmac_listen*(3), *rdmac_group_new*(3)
