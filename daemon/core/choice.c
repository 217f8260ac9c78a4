#include "daemon/core/choice.h"

#include <string.h>

#include "daemon/core/path.h"
#include "daemon/core/rails.h"

static const struct terms any_terms;
static const struct binding any_binding;

/* Walks over the pairs that are allowed. */
struct candidates {
	const struct peer *peer;
	const struct terms *terms;
	const struct binding *binding;
	bool near_only;
	unsigned int index;
	struct pair pair;
};

static bool device_fits(const char *wanted, const struct rail *rail)
{
	return !wanted[0] || !strcmp(wanted, rail->device);
}

static bool is_near(const struct peer *peer, const struct pair *pair)
{
	if (peer_is_self(peer))
		return address_equal(&pair->local->address, &pair->remote->address);
	return rails_adjacent(pair->local, pair->remote);
}

static bool is_allowed(const struct candidates *c)
{
	const struct rail *local = c->pair.local, *remote = c->pair.remote;
	const struct address *source = &c->terms->source, *last = &c->binding->remote;

	return rails_compatible(local, remote) && device_fits(c->terms->device, local) &&
	       device_fits(c->binding->device, local) &&
	       device_fits(c->binding->peer_device, remote) &&
	       (!address_is_set(source) || address_equal(source, &local->address)) &&
	       (!address_is_set(last) ||
		address_is_ipv4(last) == address_is_ipv4(&remote->address)) &&
	       (!c->near_only || is_near(c->peer, &c->pair));
}

static bool candidates_next(struct candidates *c)
{
	const struct rails *ours = &c->peer->core->inventory.rails, *theirs = &c->peer->rails;

	while (c->index < (unsigned int)ours->count * theirs->count) {
		c->pair.local = &ours->rail[c->index / theirs->count];
		c->pair.remote = &theirs->rail[c->index % theirs->count];
		c->index++;
		if (is_allowed(c))
			return true;
	}
	return false;
}

/* Rails in different subnets are tried only when none share one, as on a routed fabric. */
static struct candidates candidates_of(const struct peer *peer, const struct terms *terms,
				       const struct binding *binding)
{
	struct candidates c = { peer, terms, binding, .near_only = true };

	c.near_only = candidates_next(&c);
	c.index = 0;
	return c;
}

/* PREFERRED_MAX for the operator's first choice, down to 0 for a device that is not listed. */
static unsigned int preference(const struct settings *settings, const struct rail *rail)
{
	for (unsigned int i = 0; i < settings->preferred_count; i++)
		if (!strcmp(settings->preferred[i], rail->device))
			return PREFERRED_MAX - i;
	return 0;
}

static uint64_t score(const struct candidates *c)
{
	const struct rail *local = c->pair.local, *remote = c->pair.remote;
	const struct path *path = path_find(c->peer, &local->address, &remote->address, true);
	const unsigned int merits[] = {
		/* The most important first. */
		local->up && remote->up,
		!path || path->state != PATH_DOWN,
		address_equal(&remote->address, &c->binding->remote),
		preference(&c->peer->core->settings, local),
		address_equal(&local->address, &c->binding->local),
		address_is_ipv4(&remote->address) == address_is_ipv4(&c->binding->named),
		path && !list_empty(&path->users),
		path && path->state == PATH_UP,
	};
	uint64_t total = 1;

	for (size_t i = 0; i < ARRAY_SIZE(merits); i++)
		total = (PREFERRED_MAX + 1) * total + merits[i];
	return total;
}

static struct path *path_of(struct peer *peer, const struct pair *pair)
{
	return pair->local ? path_get(peer, &pair->local->address, &pair->remote->address, true)
			   : NULL;
}

struct path *choose_path(struct peer *peer, const struct terms *terms,
			 const struct binding *binding)
{
	struct candidates c = candidates_of(peer, terms, binding);
	struct pair best = { 0 };
	uint64_t best_score = 0;

	while (candidates_next(&c)) {
		uint64_t points = score(&c);

		if (points > best_score) {
			best = c.pair;
			best_score = points;
		}
	}
	return path_of(peer, &best);
}

static bool shares_port(const struct path *path, const struct pair *pair)
{
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);

	return rails_same_port(&path->rail, pair->local) ||
	       (remote && rails_same_port(remote, pair->remote));
}

struct path *choose_standby(struct peer *peer)
{
	struct candidates c = { peer, &any_terms, &any_binding, .near_only = true };

	if (peer_is_self(peer) || peer->rebooted)
		return NULL;
	while (candidates_next(&c)) {
		bool used = false, shared = false;

		list_each(path, &peer->paths, struct path, node) {
			if (!path->dialled || list_empty(&path->users))
				continue;
			used = true;
			shared |= shares_port(path, &c.pair);
		}
		if (!used)
			return NULL;
		if (!shared && c.pair.local->up && c.pair.remote->up)
			return path_of(peer, &c.pair);
	}
	return NULL;
}

unsigned int choose_all(const struct peer *peer, struct pair *pairs, unsigned int most)
{
	struct candidates c = candidates_of(peer, &any_terms, &any_binding);
	unsigned int count = 0;

	while (count < most && candidates_next(&c))
		pairs[count++] = c.pair;
	return count;
}

struct fault choice_obstacle(const struct peer *peer)
{
	if (!peer->core->inventory.rails.count)
		return inventory_lack(&peer->core->inventory);
	if (!id_is_set(&peer->instance))
		return FAULT(REASON_HOST_UNREACHABLE);
	return peer->rails.count ? FAULT(REASON_NO_PATH) : FAULT_REMOTE(REASON_NO_DEVICE);
}
