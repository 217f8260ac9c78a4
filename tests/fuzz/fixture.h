/*
 * The fixture for fuzzing the core's sockets, built on the simulation.
 *
 * An application on host 0 has a working connection to one on host 1. An intruder sends the
 * fuzzer's input to a daemon, and whatever it sends must leave that connection unharmed.
 *
 * An input is a script. Each message has a byte that selects a pause, a 16-bit size, and the bytes.
 * An empty message closes the intruder's socket.
 */
#pragma once

#include "tests/fuzz/fuzz.h"
#include "tests/sim/world.h"

#define FIXTURE_PORT 7000

struct script {
	uint8_t bytes[4096];
	size_t size;
};

/* Delivers one message to the daemon, connecting first if necessary. */
typedef void intruder_send(const uint8_t *bytes, size_t size);

void fixture_begin(void);
/* The working connection's id, which is the same after every fixture_begin(). */
struct id fixture_connection(void);
void fixture_run_script(const uint8_t *bytes, size_t size, intruder_send *send_message);
bool fixture_is_unharmed(void);
void fixture_end(void);

/* Appends a message. A negative size, from an encoder that failed, appends nothing. */
void script_add(struct script *script, const void *bytes, int size);
