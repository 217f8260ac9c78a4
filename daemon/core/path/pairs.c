/* Keeps a peer's pairing of rails, and answers from it. */
#include "daemon/core/path/pairs.h"

#include "daemon/core/common/rails.h"

#define RAILS_BESIDE_FRONT_END_MIN 2

static const struct rails *our_rails(const struct peer *peer)
{
	return &peer->core->inventory.rails;
}

static uint64_t remote_bit(const struct peer *peer, const struct rail *remote)
{
	return 1ULL << (remote - peer->rails.rail);
}

void pairs_update(struct peer *peer)
{
	const struct rails *ours = our_rails(peer);

	if (!peer_is_self(peer)) {
		rails_pair(ours, &peer->rails, &peer->core->settings.rail_map, &peer->pairing);
		return;
	}
	for (unsigned int i = 0; i < ours->count; i++) {
		const struct rail *same = rails_find(&peer->rails, &ours->rail[i].address);

		peer->pairing.counterpart[i] =
			(int8_t)(same ? same - peer->rails.rail : NO_COUNTERPART);
		peer->pairing.opposite[i] = same ? remote_bit(peer, same) : 0;
	}
}

struct pair pair_of_rail(const struct peer *peer, unsigned int index)
{
	/* The pairing is not made until the peer's rails are known. */
	bool paired = peer->rails.count && peer->pairing.counterpart[index] != NO_COUNTERPART;

	return (struct pair){ &our_rails(peer)->rail[index],
			      paired ? &peer->rails.rail[peer->pairing.counterpart[index]] : NULL };
}

bool pair_is_opposite(const struct peer *peer, const struct pair *pair)
{
	return peer->pairing.opposite[pair->local - our_rails(peer)->rail] &
	       remote_bit(peer, pair->remote);
}

bool pair_is_near(const struct peer *peer, const struct pair *pair)
{
	if (peer_is_self(peer))
		return address_equal(&pair->local->address, &pair->remote->address);
	return rails_adjacent(pair->local, pair->remote);
}

bool pair_is_matched(const struct peer *peer, const struct pair *pair)
{
	return pair_is_opposite(peer, pair) &&
	       (pair_of_rail(peer, pair->local - our_rails(peer)->rail).remote == pair->remote ||
		pair_is_near(peer, pair));
}

uint32_t pair_speed(const struct pair *pair)
{
	uint32_t local = pair->local->speed, remote = pair->remote->speed;

	return local && remote ? MIN(local, remote) : MAX(local, remote);
}

/* A released peer sends no speed, so that of our counterpart stands in for it. */
static uint32_t speed_towards(const struct peer *peer, const struct rail *remote)
{
	for (unsigned int i = 0; i < our_rails(peer)->count; i++) {
		struct pair pair = { &our_rails(peer)->rail[i], remote };

		if (pair_is_opposite(peer, &pair))
			return pair_speed(&pair);
	}
	return remote->speed;
}

/* How many of the peer's other ports have a counterpart, and reach that speed with it. */
static unsigned int other_ports_reaching(const struct peer *peer, const struct rail *remote,
					 uint64_t speed)
{
	uint64_t seen = 0;
	unsigned int count = 0;

	for (unsigned int i = 0; i < our_rails(peer)->count; i++) {
		struct pair pair = pair_of_rail(peer, i);

		if (!pair.remote || (seen & remote_bit(peer, pair.remote)) ||
		    rails_same_port(pair.remote, remote) || pair_speed(&pair) < speed)
			continue;
		seen |= peer->pairing.opposite[i];
		count++;
	}
	return count;
}

bool pairs_rail_is_named(const struct peer *peer, const char *host, const struct address *named)
{
	const struct rail *rail = rails_find(&peer->rails, named);
	struct address address;
	uint32_t speed;

	if (!rail || peer_has_name(peer, host))
		return false;
	if (address_parse(&address, host))
		return true;
	speed = speed_towards(peer, rail);
	return !speed || !other_ports_reaching(peer, rail, speed + 1ULL);
}

void pairs_note_name(struct peer *peer, const char *host, const struct address *named)
{
	if (peer_has_name(peer, host))
		peer->host_name_address = *named;
}

const struct rail *pairs_front_end(const struct peer *peer, const char *host,
				   const struct address *named)
{
	const struct rail *rail =
		rails_find(&peer->rails, host[0] ? named : &peer->host_name_address);

	if (!rail || (host[0] && !peer_has_name(peer, host)))
		return NULL;
	return other_ports_reaching(peer, rail, speed_towards(peer, rail)) >=
			       RAILS_BESIDE_FRONT_END_MIN
		       ? rail
		       : NULL;
}
