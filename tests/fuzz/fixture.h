/*
 * A simulated world in which an application on host 0 has a working connection to one on host 1,
 * and an intruder who talks to a daemon. Whatever it says, that connection must be left alone.
 *
 * An input is a script: for each message a pause, a 16-bit size and the bytes. A message of no
 * bytes hangs up.
 */
#pragma once

#include "tests/fuzz/fuzz.h"
#include "tests/sim/world.h"

#define FIXTURE_PORT 7000

struct script {
	uint8_t bytes[4096];
	size_t size;
};

/* Hands one message to the daemon, calling first if need be. */
typedef void intruder_send(const uint8_t *bytes, size_t size);

void fixture_begin(void);
/* The same after every fixture_begin(). */
struct id fixture_connection(void);
void fixture_run_script(const uint8_t *bytes, size_t size, intruder_send *send_message);
bool fixture_is_unharmed(void);
void fixture_end(void);

/* A negative size, from an encoder that refused, adds nothing. */
void script_add(struct script *script, const void *bytes, int size);
