/*
 * Chooses the interface for a TCP connection that has no source address yet.
 *
 * An unbound socket sees only the main routing table, and only the first of several equal routes.
 * So it cannot reach a rail that is in a VRF, or one whose route is the same as another rail's.
 */
#pragma once

#include "lib/protocol/address.h"

#define TCP_ROUTE_CHOICES_MAX 64

/*
 * Of the interfaces, returns one that has the most specific route to the address, or 0 if an
 * unbound socket's route is as specific. `failures` counts the earlier dials that had no answer.
 * Equal routes then take turns, and every second turn is the first choice's.
 */
unsigned int tcp_route_choose(const struct address *remote, const unsigned int *interfaces,
			      size_t count, unsigned int failures);
