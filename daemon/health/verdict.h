/*
 * Decides whether this node is fit for a job. It does no I/O, and it looks only at local ports, so
 * no peer's fault can change the answer.
 *
 * The ports that count are those that [health] names, or else those that have a record and that
 * [devices] does not leave out. Each is compared with the configured speed, or else with its best.
 */
#pragma once

#include "daemon/health/history.h"
#include "lib/json/builder.h"

struct health_facts {
	const struct config *config;
	const struct port_history *history;
	const struct port_sample *samples;
	unsigned int sample_count;
	usec_t now;
};

/* The last entry of [health] ports that matches, or NULL. */
const struct expected_port *verdict_find_expected(const struct config *config, const char *device,
						  unsigned int number);
/* Returns whether the node is fit. `reply` gets the keys of docs/health.md, unless it is NULL. */
bool verdict_give(const struct health_facts *facts, json_object *reply);
