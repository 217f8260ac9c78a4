/*
 * Fuzzes the peer socket: a daemon at host 2's address sends arbitrary messages to host 1's core.
 */
#include "daemon/core/path/peer.h"
#include "daemon/core/path/peer_socket.h"
#include "tests/fuzz/fixture.h"

static struct peer_socket *intruder;

/* These wrappers drop the core's output to the intruder, and pass the rest to the model. */
void __real_io_peer_send(struct peer_socket *sock, const struct peer_message *message);
void __wrap_io_peer_send(struct peer_socket *sock, const struct peer_message *message);
void __real_io_peer_close(struct peer_socket *sock);
void __wrap_io_peer_close(struct peer_socket *sock);

void __wrap_io_peer_send(struct peer_socket *sock, const struct peer_message *message)
{
	static uint8_t bytes[PEER_MESSAGE_MAX];

	if (sock->io == &intruder)
		ENSURE(peer_message_encode(message, bytes, sizeof(bytes)) > 0);
	else
		__real_io_peer_send(sock, message);
}

void __wrap_io_peer_close(struct peer_socket *sock)
{
	if (sock->io == &intruder)
		intruder = NULL;
	else
		__real_io_peer_close(sock);
}

static void send_message(const uint8_t *bytes, size_t size)
{
	struct host *host = &world.hosts[1];

	if (!intruder) {
		intruder = peer_socket_accept(host->core, &intruder, &host->nics[0].address,
					      &world.hosts[2].nics[0].address);
		ENSURE(intruder);
		peer_socket_greet(intruder, DAEMON_PORT - 1);
	}
	if (size)
		peer_socket_receive(intruder, bytes, MIN(size, PEER_MESSAGE_MAX));
	else
		peer_socket_lost(intruder, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	fixture_begin();
	fixture_run_script(bytes, size, send_message);
	ENSURE(fixture_is_unharmed());
	fixture_end();
	return 0;
}

static void add(struct script *script, struct peer_message *message, int type)
{
	static uint8_t bytes[PEER_MESSAGE_MAX];

	message->type = type;
	script_add(script, bytes, peer_message_encode(message, bytes, sizeof(bytes)));
}

/* Adds a seed for each type of message after each step of a valid handshake. */
static void add_seeds(struct id subject)
{
	static const int steps[] = { PEER_HELLO, PEER_OPEN, PEER_OFFER, PEER_GO };
	const struct address *address = &world.hosts[2].nics[0].address;
	struct rails rails = {
		.serial = 1,
		.count = 1,
		.rail = { { "rxe0", 1, *address, 24, 1024, .up = true } },
	};
	struct peer_message message = {
		.end = { subject, ROLE_ACCEPTOR },
		.attempt = 1,
		.version_min = PEER_VERSION_MIN,
		.version_max = PEER_VERSION_MAX,
		.features = PEER_FEATURE_ADOPTION,
		.boot = { { 2 } },
		.instance = { { 3 } },
		.node = "intruder",
		.rails = &rails,
		.port = FIXTURE_PORT,
		.named = world.hosts[1].nics[0].address,
		.method = METHOD_DIRECT,
		.mtu = 1024,
		.qp = { .qpn = 999, .reads = 1 },
		.gid = *address,
		.claim = { .local = *address,
			   .remote = world.hosts[1].nics[0].address,
			   .qpn = 999,
			   .remote_qpn = 16,
			   .mtu = 1024 },
		.fault = FAULT(REASON_CLOSED),
	};
	struct script script = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		add(&script, &message, steps[i]);
		for (int type = PEER_HELLO; type <= UINT8_MAX; type++) {
			struct script longer = script;

			add(&longer, &message, type);
			if (longer.size > script.size)
				seed_add(longer.bytes, longer.size);
		}
	}
}

void fuzz_seeds(void)
{
	fixture_begin();
	add_seeds((struct id){ { 0 } }); /* the path's own */
	add_seeds((struct id){ { 1 } });
	add_seeds(fixture_connection());
	fixture_end();
}
