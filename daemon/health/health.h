/*
 * Keeps the history of this host's ports up to date, so that rdmactl health is answered from
 * memory.
 *
 * The history is saved as ports.json in systemd's StateDirectory, because an adapter often goes
 * missing at a reboot. A disk can block, so the file is written by a thread while the daemon runs.
 * The state file is not involved, and a daemon of release 0.1.0 never opens this file.
 */
#pragma once

#include "daemon/daemon.h"
#include "lib/json/builder.h"

/* Call it after each scan of the devices. */
void health_observe(struct daemon *daemon);
/* Call it for each PORT_ERR event. */
void health_port_went_down(struct daemon *daemon, const char *device, unsigned int number);
/* Forgets the history, so that the ports are expected to stay as they are now. */
void health_reset(struct daemon *daemon);
/* See verdict_give(). */
bool health_report(const struct daemon *daemon, json_object *reply);
