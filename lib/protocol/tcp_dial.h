/*
 * Opens a TCP connection to another host's daemon, for the daemon and for the doctor. A daemon
 * trusts only a source port below 1024, because an ordinary user cannot bind one.
 */
#pragma once

#include "lib/protocol/address.h"

/* Sun RPC's range of reserved ports, which firewalls are told to let through. */
#define RESERVED_PORT_FIRST 665
#define RESERVED_PORTS (IPPORT_RESERVED - RESERVED_PORT_FIRST)

struct tcp_dial {
	struct address local; /* if it is unset, the kernel chooses */
	struct address remote;
	int segment_size;	/* TCP_MAXSEG, or 0 for the default */
	unsigned int interface; /* the index of the one to leave by, or 0 for the main route's */
};

/*
 * Returns a non-blocking socket whose connect is in progress, or a negative errno. That is
 * -EADDRINUSE if another source port may do. With a port of 0, the kernel chooses one.
 */
int tcp_dial_from(const struct tcp_dial *dial, uint16_t source_port);
/* How the connect has ended, once its socket is writable: 0 or a negative errno. */
int tcp_dial_result(int fd);
/* The reserved ports other than DAEMON_PORT, in the order to try them. 0 follows the last. */
uint16_t tcp_source_port(unsigned int index);
/*
 * Makes the socket use only that interface, and the routes of its VRF. Call it before bind().
 * Returns 0 or a negative errno, which is -EPERM without CAP_NET_RAW before Linux 5.7.
 */
int tcp_bind_interface(int fd, unsigned int interface);
