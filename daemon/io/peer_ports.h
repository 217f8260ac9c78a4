/*
 * The daemon's reserved TCP ports: the one that it listens on, and those that it dials from.
 *
 * The kernel's NFS client needs reserved ports too, and cannot share one. So the daemon takes only
 * SOURCE_PORTS, and all of its connections share them. It keeps them bound, so that nothing else
 * takes them meanwhile. A port that is in use when the daemon starts is taken once it is free.
 *
 * An accepted connection replies by the main route unless its listener is bound to an interface. So
 * beside the wildcard listeners each rail has one, for what arrives at its address on its
 * interface. That is also the only kind that accepts in a VRF.
 */
#pragma once

#include "daemon/io/listen_socket.h"
#include "lib/protocol/tcp_race.h"

#define SOURCE_PORTS 7

int peer_ports_start(struct daemon *daemon, listen_socket_callback *on_accept);
void peer_ports_stop(struct daemon *daemon);
/* Call it in each turn, before the peers are told of new rails. */
void peer_ports_follow_rails(struct daemon *daemon);

/* The next of the source ports to try, which take turns. It is 0 if the daemon has none. */
uint16_t peer_ports_next_source(struct daemon *daemon);
/* The index of the rail's interface, or 0. */
unsigned int peer_ports_interface_of(const struct rail *rail);
/* The rails, as sources for a dial. */
const struct tcp_source *peer_ports_rails(const struct daemon *daemon, size_t *count);
