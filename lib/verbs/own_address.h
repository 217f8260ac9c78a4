/* The address by which a port reaches itself, for the self-test's loopback QPs. */
#pragma once

#include "lib/verbs/qp.h"

int port_own_address(struct ibv_context *context, uint8_t port, uint8_t gid_index,
		     struct ah_attr *self);
