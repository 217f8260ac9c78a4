/* Decides whether a hello is from the peer that it names. See peer_claim.h. */
#include "daemon/core/path/peer_claim.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/path/peer.h"
#include "daemon/core/path/peer_lookup.h"

struct peer_claim {
	struct peer_message hello;
	struct rails rails;
	usec_t made, peer_last_answered;
	bool missed_path_message;
};

static struct peer *peer_named_by(const struct core *core, const struct peer_message *hello)
{
	return table_find(&core->peer_table, &hello->boot, sizeof(hello->boot));
}

static bool is_known_at(const struct peer *peer, const struct address *address)
{
	const struct address *known;

	for (unsigned int i = 0; (known = peer_address(peer, i)); i++)
		if (address_equal(known, address))
			return true;
	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		if (address_equal(&sock->remote, address))
			return true;
	return false;
}

bool peer_claim_is_proven(const struct peer_socket *sock, const struct peer_message *hello)
{
	const struct peer *peer = peer_named_by(sock->core, hello);

	if (id_equal(&hello->boot, &sock->core->boot))
		return peer_socket_is_local(sock);
	return !peer || peer == sock->expected || is_known_at(peer, &sock->remote) ||
	       (!peer_is_connected(peer) && list_empty(&peer->connections));
}

int peer_claim_hold(struct peer_socket *sock, const struct peer_message *hello)
{
	struct peer_claim *claim = malloc(sizeof(*claim));

	if (!claim)
		return -ENOMEM;
	*claim = (struct peer_claim){ *hello, *hello->rails, system_now(), system_now(), false };
	claim->hello.rails = &claim->rails;
	sock->claim = claim;
	list_append(&sock->core->claims, &sock->peer_node);
	timer_kick(&sock->deadline);
	return 0;
}

struct peer *peer_claim_leads_to(const struct peer_socket *sock)
{
	struct peer *peer = sock->claim ? peer_named_by(sock->core, &sock->claim->hello) : NULL;

	if (peer && peer_is_connected(peer) && !peer_is_self(peer) &&
	    id_equal(&peer->instance, &sock->claim->hello.instance))
		return peer;
	return sock->peer;
}

static bool grant(struct peer_socket *sock)
{
	struct peer_claim *claim = sock->claim;
	bool open;

	sock->claim = NULL;
	list_remove(&sock->peer_node);
	open = peer_socket_join(sock, &claim->hello);
	if (open) {
		sock->peer->resync = true;
		timer_kick(&sock->peer->housekeeping);
	}
	/* A path's attempt is not repeated, and a new socket is quicker than its timeout. */
	if (open && claim->missed_path_message) {
		peer_socket_close(sock, FAULT(REASON_LINK_LOST));
		open = false;
	}
	free(claim);
	return open;
}

bool peer_claim_review(struct peer_socket *sock)
{
	struct peer_claim *claim = sock->claim;
	const struct peer *peer = peer_named_by(sock->core, &claim->hello);
	bool is_ours = id_equal(&claim->hello.boot, &sock->core->boot);
	bool connected = peer && peer_is_connected(peer);
	usec_t now = system_now();

	if (connected)
		claim->peer_last_answered = now;
	if (peer_claim_is_proven(sock, &claim->hello) ||
	    (!is_ours && now - claim->peer_last_answered >= CLAIM_DELAY))
		return grant(sock);
	/* By now, TCP has closed any socket to a daemon that this one has replaced. */
	if (is_ours ||
	    (connected && !peer_claim_leads_to(sock) && now - claim->made >= CLAIM_DELAY)) {
		peer_socket_refuse(sock, FAULT_REFUSAL(REFUSAL_BOOT_ID));
		return false;
	}
	if (sock->dialled && !sock->peer_lookup && now - claim->made > IDLE_LINGER) {
		peer_socket_free(sock);
		return false;
	}
	if (sock->peer_lookup && peer_claim_leads_to(sock))
		timer_kick(&sock->peer_lookup->step);
	timer_start(&sock->deadline, CLAIM_REVIEW_INTERVAL);
	return true;
}

void peer_claim_ignore(struct peer_socket *sock, const struct peer_message *message)
{
	if (message->type == PEER_RAILS)
		sock->claim->rails = *message->rails;
	else if (!id_is_set(&message->end.id))
		sock->claim->missed_path_message = true;
}

void peer_claims_postpone(const struct peer *peer)
{
	list_each(sock, &peer->core->claims, struct peer_socket, peer_node)
		if (id_equal(&sock->claim->hello.boot, &peer->boot))
			sock->claim->peer_last_answered = system_now();
}
