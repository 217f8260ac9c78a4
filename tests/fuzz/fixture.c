/* Implements the socket fuzzers' fixture of fixture.h. */
#include "tests/fuzz/fixture.h"

#include <rdmaclient.h>
#include <string.h>

#include "lib/client/conn.h"
#include "tests/sim/rc.h"
#include "tests/sim/sockets.h"

#define HEADER_SIZE 3
#define MESSAGES_MAX 64
/* This limits simulated time, because simulating heartbeats slows the fuzzer down. */
#define SCRIPT_TIME_MAX (12 * SECOND)
#define SEED_PAUSE 2

static const usec_t pauses[8] = {
	0, MSEC, 80 * MSEC, 80 * MSEC, 80 * MSEC, 300 * MSEC, 1100 * MSEC, 5 * SECOND,
};

static struct process dialler, acceptor;
static struct rdmac_listener *listener;
static struct rdmac_conn *working;

/* Accepts every request. The handles are freed when the process ends. */
static void accept_all(void)
{
	struct rdmac_request *request;
	struct rdmac_conn *conn;

	world.acting = acceptor.host;
	while (!rdmac_next_request(listener, 0, &request))
		rdmac_accept_start(request, NULL, &conn);
}

bool fixture_is_unharmed(void)
{
	return working->state == RDMAC_READY && working->generation == 1;
}

void fixture_begin(void)
{
	world_begin(1);
	rc_faults = (struct rc_faults){ .packets_left = -1, .acks_left = -1 };
	daemon_start(&world.hosts[0]);
	daemon_start(&world.hosts[1]);
	process_start(&acceptor, &world.hosts[1]);
	ENSURE(!rdmac_listen_start(acceptor.client, FIXTURE_PORT, NULL, &listener));
	process_start(&dialler, &world.hosts[0]);
	ENSURE(!rdmac_connect_start(dialler.client, "10.0.0.2", FIXTURE_PORT, NULL, &working));
	world.after_step = accept_all;
	ENSURE(world_run_until(fixture_is_unharmed, 5 * SECOND));
}

struct id fixture_connection(void)
{
	return working->end.id;
}

void fixture_run_script(const uint8_t *bytes, size_t size, intruder_send *send_message)
{
	usec_t end = world.now + SCRIPT_TIME_MAX;

	for (int i = 0; i < MESSAGES_MAX && size >= HEADER_SIZE && world.now < end; i++) {
		size_t length = MIN((size_t)(bytes[1] << 8 | bytes[2]), size - HEADER_SIZE);
		/* A copy of the exact size, so that reading past its end is caught. */
		uint8_t *message = malloc(length ? length : 1);

		ENSURE(message);
		world_run(pauses[bytes[0] % ARRAY_SIZE(pauses)]);
		send_message(memcpy(message, bytes + HEADER_SIZE, length), length);
		free(message);
		bytes += HEADER_SIZE + length;
		size -= HEADER_SIZE + length;
	}
	world_run(pauses[SEED_PAUSE]);
}

void fixture_end(void)
{
	world.after_step = NULL;
	world.acting = dialler.host;
	process_end(&dialler);
	world.acting = acceptor.host;
	process_end(&acceptor);
	world_end();
}

void script_add(struct script *script, const void *bytes, int size)
{
	uint8_t *place = script->bytes + script->size;

	if (size < 0)
		return;
	ENSURE(script->size + HEADER_SIZE + size <= sizeof(script->bytes));
	memcpy(place, (uint8_t[]){ SEED_PAUSE, size >> 8, size }, HEADER_SIZE);
	memcpy(place + HEADER_SIZE, bytes, size);
	script->size += HEADER_SIZE + size;
}
