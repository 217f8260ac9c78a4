/*
 * The agent's work apart from messages: probes and drains to poll for, errors to pass on, the slow
 * check of QP state, and deadlines. All of it runs under the client's lock.
 */
#pragma once

#include "lib/client/generation.h"

/* Does what is due, and returns when to call again. */
usec_t watch_run(struct rdmac *client);
/* Takes the device's asynchronous events. */
void watch_device(struct rdmac *client, struct device *device);

/* Polls it until its stage is done or the deadline passes. */
void watch_generation(struct rdmac_lease *generation, usec_t deadline);
/* Some completion of it has failed. */
void watch_failure(struct rdmac_lease *generation);
/* Asks the device whether the QP is still in RTS. */
void watch_check(struct rdmac_lease *generation);
/* Arms a timer of client->deadlines for that time, or stops it for NEVER. */
void watch_deadline(struct rdmac *client, struct timer *timer, usec_t deadline);
