/*
 * Joins a helper process to another host's daemon. The helper gets one end of a socket pair, and
 * this daemon copies bytes between the other end and a TCP stream. So the doctor's connections
 * follow the same rules as peer sockets, and a helper needs no reserved port of its own.
 *
 * A helper that wants to dial first writes the address, as a struct address. If the dial fails, it
 * reads a BYE of the peer protocol, with the fault.
 *
 * A relay frees itself when either side has closed and the other has had the rest, and at the
 * latest just after a helper's time is over.
 */
#pragma once

#include "daemon/io/tcp_stream.h"

/*
 * Returns the helper's end, which the caller closes, or a negative errno. Without a stream, the
 * helper will dial. The relay takes the stream, even on failure.
 */
int relay_open(struct daemon *daemon, struct tcp_stream *stream);
void relays_close(struct daemon *daemon);
