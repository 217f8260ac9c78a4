/* Keeps two TCP connections to a peer on different ports. See carriers.h. */
#include "daemon/core/path/carriers.h"

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/channel.h"
#include "daemon/core/path/pairs.h"

/* `second` is NULL if no two are apart, and `first` too if no socket qualifies. */
struct carriers {
	const struct peer_socket *first, *second;
};

static bool are_apart(const struct pair *a, const struct pair *b)
{
	return !rails_same_port(a->local, b->local) && !rails_same_port(a->remote, b->remote);
}

static struct pair pair_of_socket(const struct peer_socket *sock)
{
	return (struct pair){ rails_find(&sock->core->inventory.rails, &sock->local),
			      rails_find(&sock->peer->rails, &sock->remote) };
}

static bool is_apart(const struct peer_socket *sock, struct pair other)
{
	struct pair own = pair_of_socket(sock);

	return are_apart(&own, &other);
}

/*
 * A socket that crosses rails may leave no two ports for a second. One from an address that is no
 * rail may be only a claim at the peer (peer_claim.h), which ignores what it carries.
 */
static bool qualifies(const struct peer_socket *sock, bool dialled)
{
	struct pair pair = pair_of_socket(sock);

	return sock->dialled == dialled && pair.local && pair.remote &&
	       pair_is_opposite(sock->peer, &pair);
}

/* The oldest two that are apart. */
static struct carriers find_carriers(const struct peer *peer, bool dialled)
{
	const struct peer_socket *oldest = NULL;

	list_each(sock, &peer->sockets, struct peer_socket, peer_node) {
		if (!qualifies(sock, dialled))
			continue;
		oldest = oldest ? oldest : sock;
		list_each(other, &peer->sockets, struct peer_socket, peer_node)
			if (other->serial > sock->serial && qualifies(other, dialled) &&
			    is_apart(sock, pair_of_socket(other)))
				return (struct carriers){ sock, other };
	}
	return (struct carriers){ oldest, NULL };
}

bool carriers_are_ready(const struct peer *peer)
{
	struct pair first = { 0 };

	if (!find_carriers(peer, true).first)
		return false;
	for (unsigned int i = 0; i < peer->core->inventory.rails.count; i++) {
		struct pair pair = pair_of_rail(peer, i);

		if (!first.remote)
			first = pair;
		else if (pair.remote && are_apart(&first, &pair))
			return true;
	}
	return false;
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
			peer_socket_retire(sock);
}

static bool may_carry(const struct peer *peer, const struct pair *pair,
		      const struct peer_socket *first)
{
	const struct path *path;

	if (!pair->remote || !pair->local->up || !pair->remote->up ||
	    !peer_socket_may_dial(peer->core, &pair->remote->address))
		return false;
	path = path_find(peer, &pair->local->address, &pair->remote->address, true);
	return !(path && path->silence.reason) && (!first || is_apart(first, *pair));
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
	if (kept.second) {
		close_surplus(peer, kept);
		peer->channels.dials = peer->channels.next_dial = 0;
	} else if (needed && !peer->contact && system_now() >= peer->channels.next_dial) {
		dial_carrier(peer, kept.first);
	}
}
