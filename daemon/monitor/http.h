/* GET /metrics, for Prometheus. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/daemon.h"

/* Moves the listener, or closes it for port 0. On failure it stays where the configuration says. */
int http_listen(struct daemon *daemon, const struct endpoint *endpoint);
