/*
 * Opens a TCP connection to another host's daemon, for the daemon and for the doctor. A daemon
 * trusts only a source port below 1024, because an ordinary user cannot bind one.
 *
 * Both functions return a non-blocking socket whose connect is in progress, or a negative errno.
 */
#pragma once

#include "lib/protocol/address.h"

struct tcp_dial {
	struct address local; /* if it is unset, the kernel chooses */
	struct address remote;
	int segment_size; /* TCP_MAXSEG, or 0 for the default */
};

/* With a source port of 0, the kernel chooses an unprivileged one. */
int tcp_dial_from(const struct tcp_dial *dial, uint16_t source_port);
/*
 * Tries each privileged source port once, and gives -EADDRINUSE if none is free. `cursor` is the
 * position of the search, which it advances. Any value is a valid start.
 */
int tcp_dial_privileged(const struct tcp_dial *dial, unsigned int *cursor);
