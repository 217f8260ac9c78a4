rdmac_next_event(3)

# NAME

rdmac_next_event, rdmac_conn_next_event, rdmac_event_fd, rdmac_event_free - read what happened to connections

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_next_event(struct rdmac *client, int timeout_ms,
        struct rdmac_event **event);
int rdmac_conn_next_event(struct rdmac_conn *conn, int timeout_ms,
        struct rdmac_event **event);
int rdmac_event_fd(struct rdmac *client);
void rdmac_event_free(struct rdmac_event *event);
```

# DESCRIPTION

*rdmac_next_event*() waits for an event of any of the client's connections, and
*rdmac_conn_next_event*() for an event of one. Each event is returned once, and
is freed with *rdmac_event_free*().

Reading events is optional: only a connection's newest 16 are kept. But a managed
connection with *RDMAC_OPT_REDIAL* needs them: see *rdmac_options_new*(3).

*rdmac_event_fd*() returns an fd that is readable while *rdmac_next_event*() would
not wait.

# RETURN VALUE

A negative errno on failure.

# SEE ALSO

*rdmaclient*(7), *rdmac_event_type*(3)
