/*
 * Models the peer sockets between daemons, and name resolution.
 *
 * Unlike real TCP, these sockets can lose, repeat and reorder messages. As with TCP_USER_TIMEOUT, a
 * sender gives up on a receiver whose window stays shut.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "daemon/core/path/peer_lookup.h"
#include "tests/sim/sockets.h"

#define KEEPALIVE (1 * SECOND)
#define KEEPALIVES_MISSED_MAX 3
/* Small, so that the few connections of a random seed can fill it. */
#define WINDOW 512

struct wire {
	struct peer_socket *sock;
	struct host *host;
	struct nic *local, *remote;
	struct wire *other;
	struct mailbox mailbox;
	struct timer timer; /* connecting, and then keepalives */
	bool connected, reset;
	unsigned int missed;
	size_t unread; /* bytes that came while its daemon was stopped */
};

static bool is_open_both_ways(const struct wire *wire)
{
	return tcp_passes(wire->local, wire->remote) && tcp_passes(wire->remote, wire->local);
}

static bool can_receive(struct mailbox *mailbox)
{
	struct wire *wire = owner_of(mailbox, struct wire, mailbox);

	return daemon_runs(wire->host) && tcp_passes(wire->remote, wire->local);
}

static void receive(struct mailbox *mailbox, const void *bytes, size_t size)
{
	struct wire *wire = owner_of(mailbox, struct wire, mailbox);

	wire->unread = 0;
	if (size)
		peer_socket_receive(wire->sock, bytes, size);
	else
		peer_socket_lost(wire->sock, 0);
}

static void on_timer(void *owner);

static struct wire *wire_new(struct nic *local, struct nic *remote)
{
	struct wire *wire = object_new(sizeof(*wire));

	wire->host = local->host;
	wire->local = local;
	wire->remote = remote;
	mailbox_open(&wire->mailbox, can_receive, receive);
	timer_init(&wire->timer, &world.timers, on_timer, wire);
	return wire;
}

static void establish(struct wire *wire)
{
	struct wire *other = wire_new(wire->remote, wire->local);

	wire->other = other;
	other->other = wire;
	wire->connected = other->connected = true;
	timer_start(&other->timer, KEEPALIVE);
	other->sock = peer_socket_accept(other->host->core, other, &other->local->address,
					 &other->remote->address);
	if (!other->sock) {
		REQUIRE(world.allocation_failed, "too many peer sockets");
		io_peer_close(&(struct peer_socket){ .io = other });
	}
	peer_socket_connected(wire->sock, &wire->local->address);
	if (wire->other)
		peer_socket_greet(wire->other->sock, DAEMON_PORT - 1);
}

static void on_timer(void *owner)
{
	struct wire *wire = owner;
	bool open = is_open_both_ways(wire);
	bool window_shut = wire->other && wire->other->unread > WINDOW;

	timer_start(&wire->timer, KEEPALIVE);
	wire->missed = open && !window_shut ? 0 : wire->missed + 1;
	if (!daemon_runs(wire->host))
		return;
	if (wire->connected && wire->missed >= KEEPALIVES_MISSED_MAX)
		peer_socket_lost(wire->sock, ETIMEDOUT);
	else if (wire->connected && open && wire->reset)
		peer_socket_lost(wire->sock, ECONNRESET);
	else if (!wire->connected && open &&
		 (!wire->remote->host->core || wire->remote->refuses_tcp))
		peer_socket_lost(wire->sock, ECONNREFUSED);
	else if (!wire->connected && open && daemon_runs(wire->remote->host))
		establish(wire);
}

int io_peer_dial(struct peer_socket *sock)
{
	struct nic *remote = nic_at(&sock->remote), *local = nic_at(&sock->local);
	struct wire *wire;

	if (!local && remote)
		local = &host_of(sock->core)->nics[remote->index];
	if (!local || !nic_works(local))
		return -ENETUNREACH;
	wire = wire_new(local, remote);
	wire->sock = sock;
	sock->io = wire;
	timer_start(&wire->timer, latency());
	return 0;
}

void io_peer_send(struct peer_socket *sock, const struct peer_message *message)
{
	static uint8_t bytes[PEER_MESSAGE_MAX];
	struct wire *wire = sock->io;
	struct peer_message sent = *message;
	int size;
	/*
	 * HELLO, BYE and RAILS manage the socket itself, so they always arrive once and in order.
	 */
	bool may_disturb = message->type > PEER_RAILS;

	if (world.never_overlaps)
		sent.features &= ~(uint64_t)PEER_FEATURE_OVERLAP;
	size = peer_message_encode(&sent, bytes, sizeof(bytes));
	REQUIRE(size > 0, "a peer message of type %u cannot be encoded", message->type);
	if (world.verbose)
		trace("%s: peer socket on NIC %u -> %s: type %u %.8s attempt %u %s",
		      wire->host->name, wire->local->index, address_format(&sock->remote).text,
		      message->type, id_format(&message->end.id).text, message->attempt,
		      fault_reason_id(&message->fault));
	if (!wire->other || (may_disturb && chance(world.lose)))
		return;
	if (wire->other->host->stopped)
		wire->other->unread += size;
	if (may_disturb && chance(world.delay))
		mailbox_post_late(&wire->other->mailbox, bytes, size, random_below(3 * SECOND));
	else
		mailbox_post(&wire->other->mailbox, bytes, size);
	if (may_disturb && chance(world.repeat))
		mailbox_post_late(&wire->other->mailbox, bytes, size, random_below(3 * SECOND));
}

void io_peer_close(struct peer_socket *sock)
{
	struct wire *wire = sock->io;

	if (wire->other) {
		if (tcp_passes(wire->local, wire->remote))
			mailbox_post(&wire->other->mailbox, NULL, 0);
		wire->other->reset = true;
		wire->other->other = NULL;
	}
	mailbox_close(&wire->mailbox);
	timer_stop(&wire->timer);
	object_free(wire);
}

struct lookup {
	struct peer_lookup *peer_lookup;
	struct timer timer;
};

void io_lookup_cancel(struct lookup *lookup)
{
	timer_stop(&lookup->timer);
	object_free(lookup);
}

/* A name resolves to an unused address, followed by the host's management address. */
static void on_looked_up(void *owner)
{
	struct lookup *lookup = owner;
	struct peer_lookup *peer_lookup = lookup->peer_lookup;
	struct address found[2] = { { { [10] = 0xff, 0xff, 192, 0, 2, 1 } } };
	unsigned int count = 0;

	if (!daemon_runs(host_of(peer_lookup->core))) {
		timer_start(&lookup->timer, PAUSED_POLL);
		return;
	}
	for (const struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		if (!strcmp(host->name, peer_lookup->key.host)) {
			found[1] = host->nics[MANAGEMENT].address;
			count = 2;
		}
	io_lookup_cancel(lookup);
	peer_lookup_resolved(peer_lookup, found, count, REASON_UNKNOWN_HOST);
}

int io_lookup_start(struct core *core UNUSED, struct peer_lookup *peer_lookup,
		    const char *name UNUSED, struct lookup **out)
{
	struct lookup *lookup = object_new(sizeof(*lookup));

	lookup->peer_lookup = peer_lookup;
	timer_init(&lookup->timer, &world.timers, on_looked_up, lookup);
	timer_start(&lookup->timer, latency());
	*out = lookup;
	return 0;
}
