/* Where messages and news enter this folder, and become events of single connections. */
#pragma once

#include "daemon/core/connection/client.h"
#include "daemon/core/path/upcalls.h"

/* For any message from a library that is about a connection. */
void dispatch_from_library(struct client *client, const struct broker_message *message);

extern const struct path_upcalls dispatch_upcalls;
