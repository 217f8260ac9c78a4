/* Fuzzes the broker socket: a second user on host 0 sends arbitrary messages to the real core. */
#include "daemon/core/registration.h"
#include "tests/fuzz/fixture.h"

static const struct identity identity = { .uid = 2000, .pid = 1 };
static struct client *intruder;

/* These wrappers drop the core's output to the intruder, and pass the rest to the model. */
void __real_io_client_send(struct client *client, const struct broker_message *message);
void __wrap_io_client_send(struct client *client, const struct broker_message *message);
void __real_io_client_close(struct client *client);
void __wrap_io_client_close(struct client *client);
void __real_io_late_ending(const struct client *client, const struct broker_message *message);
void __wrap_io_late_ending(const struct client *client, const struct broker_message *message);

/* The model checks that an ENDING is one that the real library would send. */
void __wrap_io_late_ending(const struct client *client, const struct broker_message *message)
{
	if (client->io != &intruder)
		__real_io_late_ending(client, message);
}

void __wrap_io_client_send(struct client *client, const struct broker_message *message)
{
	uint8_t bytes[BROKER_MESSAGE_MAX];

	if (client->io == &intruder)
		ENSURE(broker_encode(message, bytes, sizeof(bytes)) > 0);
	else
		__real_io_client_send(client, message);
}

void __wrap_io_client_close(struct client *client)
{
	if (client->io == &intruder)
		intruder = NULL;
	else
		__real_io_client_close(client);
}

static void send_message(const uint8_t *bytes, size_t size)
{
	if (!intruder)
		intruder = client_accept(world.hosts[0].core, &intruder, &identity);
	ENSURE(intruder);
	if (size)
		client_receive(intruder, bytes, MIN(size, BROKER_MESSAGE_MAX));
	else
		client_lost(intruder);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	fixture_begin();
	fixture_run_script(bytes, size, send_message);
	ENSURE(fixture_is_unharmed());
	fixture_end();
	return 0;
}

static void add(struct script *script, struct broker_message *message, int type)
{
	uint8_t bytes[BROKER_MESSAGE_MAX];

	message->type = type;
	script_add(script, bytes, broker_encode(message, bytes, sizeof(bytes)));
}

/* Adds a seed for each type of message after each step of a valid connect or announcement. */
static void add_seeds(struct id subject, bool plain, enum mode mode)
{
	const int steps[] = { BROKER_SYNCED,
			      mode == MODE_ADOPTED ? BROKER_ADOPT : BROKER_CONNECTION,
			      BROKER_PREPARED, BROKER_ACTIVATED };
	struct broker_message message = {
		.end = { subject, ROLE_DIALLER },
		.version_min = BROKER_VERSION_MIN,
		.version_max = BROKER_VERSION_MAX,
		.token = 1,
		.port = FIXTURE_PORT,
		.backlog = 4,
		.host = "10.0.0.2",
		.params = { .timeout_ms = 3000, .mode = mode, .plain = plain },
		/* The model lets any process claim the first QP, so the search for its other end
		   runs. */
		.claim = { .local = world.hosts[0].nics[0].address,
			   .remote = world.hosts[1].nics[0].address,
			   .qpn = 16,
			   .remote_qpn = 17,
			   .mtu = 1024 },
		.device = "rxe0",
		.device_port = 1,
		.qp = { .qpn = 999, .reads = 1 },
	};
	struct script script = { 0 };

	add(&script, &message, BROKER_HELLO);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		add(&script, &message, steps[i]);
		message.attempt = steps[i] != BROKER_SYNCED;
		for (int type = BROKER_HELLO; type < BROKER_WELCOME; type++) {
			struct broker_message next = message;
			struct script longer = script;

			next.fault =
				FAULT(type == BROKER_CLOSE ? REASON_CLOSED : REASON_COMPLETION);
			add(&longer, &next, type);
			if (longer.size > script.size)
				seed_add(longer.bytes, longer.size);
		}
	}
}

void fuzz_seeds(void)
{
	fixture_begin();
	add_seeds((struct id){ { 1 } }, false, MODE_RAW);
	add_seeds((struct id){ { 1 } }, true, MODE_RAW);
	add_seeds((struct id){ { 1 } }, false, MODE_ADOPTED);
	add_seeds(fixture_connection(), false, MODE_RAW);
	fixture_end();
}
