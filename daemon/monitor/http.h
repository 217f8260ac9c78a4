/*
 * Serves GET /metrics for Prometheus, with libevent's HTTP server.
 *
 * That server limits neither the number of its clients nor the time that a slow one takes. So each
 * client's bufferevent is created and held here: only the newest HTTP_CLIENTS_MAX are served, each
 * for at most CLIENT_TIME_MAX.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/daemon.h"

/*
 * Moves the listening socket, or closes it for port 0. On failure, it returns to the configured
 * endpoint.
 */
int http_listen(struct daemon *daemon, const struct endpoint *endpoint);
