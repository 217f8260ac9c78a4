rdmac_event_type(3)

# NAME

rdmac_event_type, rdmac_event_conn, rdmac_event_generation, rdmac_event_flags,
rdmac_event_status, rdmac_event_vendor_err, rdmac_event_error,
rdmac_event_reason, rdmac_event_cause, rdmac_event_text - ask about an event

# SYNOPSIS

```
#include <rdmaclient.h>

enum rdmac_event_type rdmac_event_type(const struct rdmac_event *event);
struct rdmac_conn *rdmac_event_conn(const struct rdmac_event *event);
uint32_t rdmac_event_generation(const struct rdmac_event *event);
unsigned int rdmac_event_flags(const struct rdmac_event *event);
enum ibv_wc_status rdmac_event_status(const struct rdmac_event *event);
uint32_t rdmac_event_vendor_err(const struct rdmac_event *event);
int rdmac_event_error(const struct rdmac_event *event);
const char *rdmac_event_reason(const struct rdmac_event *event);
const char *rdmac_event_cause(const struct rdmac_event *event);
const char *rdmac_event_text(const struct rdmac_event *event);
```

# DESCRIPTION

*rdmac_event_type*() returns one of these. Ignore types that you do not know.

*RDMAC_EVENT_UP*
	A generation is ready.

*RDMAC_EVENT_DOWN*
	It failed, and recovery has begun.

*RDMAC_EVENT_STALLED*, *RDMAC_EVENT_RESUMED*
	The path has stopped answering the daemon's heartbeats, or answers again.
	The QP has not failed.

*RDMAC_EVENT_DEVICE_GONE*
	Raw mode: the device is being removed. The removal waits until the
	application deregisters its memory on it.

*RDMAC_EVENT_CLOSED*
	The connection's last event.

*rdmac_event_flags*() returns a set of these.

*RDMAC_EVENT_REMOTE*
	The error was seen, or the close made, at the other end.

*RDMAC_EVENT_NEW_PEER*
	*RDMAC_OPT_REDIAL* reached another process, or a plain peer was dialled again.
	A managed connection takes posts again once this event has been freed.

*RDMAC_EVENT_NEW_PD*
	A raw connection has a new PD: register its memory again.

*RDMAC_EVENT_MISSED*
	Older events of this connection were dropped unread.

*rdmac_event_conn*() returns the connection, or NULL once that has been freed, and
*rdmac_event_generation*() the generation that the event is about.

*rdmac_event_status*() and *rdmac_event_vendor_err*() are those of the first failed
completion, never of a flush. The status is *IBV_WC_SUCCESS* if the fault was
not a completion. *rdmac_event_error*() is 0 or a negative errno. A planned
replacement of the QP, which is a reconnect, a drain or a move back, gives
*-ECANCELED*.

*rdmac_event_reason*() and *rdmac_event_cause*() return fixed ids: what
happened, such as "completion", and why, such as "link_down" or "unknown".
*rdmac_event_text*() returns a description for people to read, which is valid
until the event is freed.

# SEE ALSO

*rdmaclient*(7), *rdmac_next_event*(3)
