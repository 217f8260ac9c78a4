rdmac_conn_state(3)

# NAME

rdmac_conn_state, rdmac_conn_id, rdmac_conn_peer, rdmac_conn_private_data,
rdmac_conn_set_context, rdmac_conn_context,
rdmac_conn_info - ask about a connection

# SYNOPSIS

```
#include <rdmaclient.h>

enum rdmac_state rdmac_conn_state(struct rdmac_conn *conn);
int rdmac_conn_id(struct rdmac_conn *conn,
        char id[RDMAC_ID_SIZE]);
const char *rdmac_conn_peer(struct rdmac_conn *conn);
int rdmac_conn_private_data(struct rdmac_conn *conn, void *buffer,
        size_t size);
void rdmac_conn_set_context(struct rdmac_conn *conn,
        void *context);
void *rdmac_conn_context(struct rdmac_conn *conn);
int rdmac_conn_info(struct rdmac_conn *conn,
        struct rdmac_conn_info *info, size_t size);
```

# DESCRIPTION

*rdmac_conn_state*() returns *RDMAC_CONNECTING*, *RDMAC_READY*,
*RDMAC_RECOVERING*, *RDMAC_CLOSING* or *RDMAC_CLOSED*. Later versions may add
states.

*rdmac_conn_id*() stores 32 hexadecimal digits and a terminator. The id is the
same at both ends and in *rdmactl*(1).

*rdmac_conn_peer*() returns the host that was dialled, or the address that the
dialler came from.

*rdmac_conn_private_data*() copies what the peer sent with its connect, accept or
reject, and returns its size or a negative errno.

*rdmac_conn_set_context*() stores a pointer in the connection, and
*rdmac_conn_context*() returns it.

*rdmac_conn_info*() fills in _info_, and returns 0 or a negative errno. Pass the
size of the struct: later versions may add members, and a library sets those
that it does not know to 0. *-EINVAL*: the size is less than that of version
0.2.

_state_
	As from *rdmac_conn_state*().

_flags_
	*RDMAC_INFO_STALLED*: the path is silent, and the QP has not failed.
	*RDMAC_INFO_COUNTED*: the connection is managed. Without this flag, the
	members from _sent_bytes_ on are 0.

_device_, _port_num_, _qp_num_, _mtu_
	Of the QP in use. The name is the one that *ibv_get_device_name*(3) gives in
	this process. They are empty or 0 while there is no QP, as are the next three.

_peer_device_, _local_address_, _remote_address_
	As they were when the QP was connected. An address is text of less than
	*RDMAC_ADDRESS_SIZE* bytes. A plain peer's device is not known.

_generation_, _recoveries_, _redials_
	The number of the latest generation; how many followed the first, for any
	reason; and how many of those had *RDMAC_EVENT_NEW_PEER*.

_down_ms_
	The total time in *RDMAC_RECOVERING*.

_sent_bytes_, _received_bytes_
	Of all sends that were posted, including READs and atomics, and of all
	receives that succeeded. A replay is not counted again.

_outstanding_sends_, _outstanding_receives_
	Requests whose completion the library has not seen. Unsignalled sends at the
	end of the queue are left out.

_oldest_send_ms_
	The age of the oldest of those sends. It can be about 1 s too low.

# SEE ALSO

*rdmaclient*(7), *rdmac_connect*(3), *rdmac_next_event*(3)
