/*
 * The agent's work other than messages. It polls for the completions of probes and drain markers,
 * passes on errors that the data path has seen, handles asynchronous events, and enforces
 * deadlines. It also queries a few QPs at a time, to find failures that the application never
 * reports. All of it runs under the client's lock.
 */
#pragma once

#include "lib/client/generation.h"

/*
 * A QP on an SRQ is taken to have no more completions this long after its flush. Linux 6.1's rxe
 * never raises LAST_WQE_REACHED, and an adopted program may never read it.
 */
#define LAST_WQE_GRACE (100 * MSEC)

/* Does what is due, and returns when to call again. */
usec_t watch_run(struct rdmac *client);
/* Takes the device's asynchronous events. */
void watch_device(struct rdmac *client, struct device *device);

/* Has the agent poll the generation until its stage is done or the deadline passes. */
void watch_generation(struct rdmac_lease *generation, usec_t deadline);
/*
 * A completion has failed. This ends the generation once its first real error is known, or a short
 * time later if only flushes appear.
 */
void watch_failure(struct rdmac_lease *generation);
/* Asks the device whether the QP is still in RTS. */
void watch_check(struct rdmac_lease *generation);
/*
 * From now on, tells the daemon which managed connections are idle. The daemon takes them all for
 * busy at first. The data path does nothing for this: the agent reads the send ring's tail.
 */
void watch_traffic(struct rdmac *client);
/* Arms a timer of client->deadlines for that time, or stops it for NEVER. */
void watch_deadline(struct rdmac *client, struct timer *timer, usec_t deadline);
