rdmac_poll(3)

# NAME

rdmac_poll, rdmac_poll_wait, rdmac_poll_fd, rdmac_wc_status_text - read a managed connection's completions

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_poll(struct rdmac_conn *conn, int count,
        struct ibv_wc *wc);
int rdmac_poll_wait(struct rdmac_conn *conn, int timeout_ms);
int rdmac_poll_fd(struct rdmac_conn *conn);
const char *rdmac_wc_status_text(enum ibv_wc_status status);
```

# DESCRIPTION

*rdmac_poll*() is like *ibv_poll_cq*(3), for a managed connection that is in no
group. Each queue's completions come in order.

*rdmac_poll_wait*() sleeps until there may be new completions, or room in a send
queue that was full. It can also return when there is neither. Poll until no
completion is left before each call. *rdmac_poll_fd*() returns an fd; when it is
readable, call *rdmac_poll_wait*() with a timeout of 0, poll until no completion
is left, and then repeat any post that found the queue full. Only a call with a
timeout of 0 is certain to arm the fd again.

Besides success and the errors that a request itself causes, a completion can
have one of these statuses. *rdmac_wc_status_text*() describes these, and the
statuses of verbs. The last two are not in verbs' enum, so switch on
*RDMAC_WC_STATUS*(_&wc_), which is an int.

*RDMAC_WC_NOT_RUN*
	It did not run. The connection has closed or is redialling, and _vendor_err_
	is the positive errno of *rdmac_event_error*(3). On a raw connection this
	value is verbs' flush, and the request may have run.

*RDMAC_WC_UNKNOWN*
	The same, but it may have run, or run in part.

*RDMAC_WC_RESULT_LOST*
	An atomic ran, and its old value is lost.

# RETURN VALUE

*rdmac_poll*() returns how many completions it stored. Once the connection has
closed and every request has been reported, it returns the reason as a negative
errno, as *rdmac_acquire*(3) does. *RDMAC_EVENT_CLOSED* comes only then.

# SEE ALSO

*rdmaclient*(7), *rdmac_post_send*(3), *rdmac_group_new*(3)
