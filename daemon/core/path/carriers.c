/* Keeps two TCP connections to a peer on different ports. See carriers.h. */
#include "daemon/core/path/carriers.h"

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/channel.h"
#include "daemon/core/path/pairs.h"

/* `second` is NULL if no two are apart, and `first` too if there is no socket. */
struct carriers {
	const struct peer_socket *first, *second;
};

static bool share_port(const struct rails *rails, const struct address *a, const struct address *b)
{
	const struct rail *one = rails_find(rails, a), *other = rails_find(rails, b);

	return one && other ? rails_same_port(one, other) : address_equal(a, b);
}

static bool is_apart(const struct peer_socket *sock, const struct address *local,
		     const struct address *remote)
{
	return !share_port(&sock->core->inventory.rails, &sock->local, local) &&
	       !share_port(&sock->peer->rails, &sock->remote, remote);
}

/* The oldest two that are apart. */
static struct carriers find_carriers(const struct peer *peer, bool dialled)
{
	const struct peer_socket *oldest = NULL;

	list_each(sock, &peer->sockets, struct peer_socket, peer_node) {
		if (sock->dialled != dialled)
			continue;
		oldest = oldest ? oldest : sock;
		list_each(other, &peer->sockets, struct peer_socket, peer_node)
			if (other->dialled == dialled && other->serial > sock->serial &&
			    is_apart(sock, &other->local, &other->remote))
				return (struct carriers){ sock, other };
	}
	return (struct carriers){ oldest, NULL };
}

/* The two daemons may not see the same two as the oldest, so the surplus gets a copy too. */
void carriers_send(struct peer *peer, bool dialled, const struct peer_message *message)
{
	bool enough = find_carriers(peer, dialled).second;

	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		if (sock->dialled == dialled || !enough)
			io_peer_send(sock, message);
}

static void close_surplus(struct peer *peer, struct carriers kept)
{
	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		if (sock->dialled && sock != kept.first && sock != kept.second && !sock->path &&
		    !sock->peer_lookup && system_now() - sock->joined > SURPLUS_SOCKET_LIFE)
			peer_socket_close(sock, FAULT(REASON_CLOSED));
}

static bool may_carry(const struct peer *peer, const struct pair *pair,
		      const struct peer_socket *first)
{
	const struct path *path;

	if (!pair->remote || !pair->local->up || !pair->remote->up ||
	    !peer_socket_may_dial(peer->core, &pair->remote->address))
		return false;
	path = path_find(peer, &pair->local->address, &pair->remote->address, true);
	return !(path && path->silence.reason) &&
	       (!first || is_apart(first, &pair->local->address, &pair->remote->address));
}

/* The rails take turns, because TCP may not pass on all of them. */
static void dial_carrier(struct peer *peer, const struct peer_socket *first)
{
	struct channels *channels = &peer->channels;
	struct pair pairs[RAILS_MAX], pair;
	unsigned int count = 0;

	for (unsigned int i = 0; i < peer->core->inventory.rails.count; i++) {
		pairs[count] = pair_of_rail(peer, i);
		count += may_carry(peer, &pairs[count], first);
	}
	if (!count)
		return;
	pair = pairs[channels->dials % count];
	channels->next_dial = system_now() + backoff(CARRIER_BACKOFF_FIRST, CARRIER_BACKOFF_MAX,
						     channels->dials++ / count);
	if (!peer_socket_dial(peer->core, &pair.local->address, &pair.remote->address,
			      PATH_DIAL_TIMEOUT, &peer->contact))
		peer->contact->expected = peer;
}

void carriers_review(struct peer *peer)
{
	bool needed = channels_any_dialled(peer);
	struct carriers kept;

	if (!peer_is_connected(peer) || (!needed && !channels_are_wanted(peer)))
		return;
	kept = find_carriers(peer, true);
	close_surplus(peer, kept);
	if (kept.second)
		peer->channels.dials = peer->channels.next_dial = 0;
	else if (needed && !peer->contact && system_now() >= peer->channels.next_dial)
		dial_carrier(peer, kept.first);
}
