/* The candidates, and their scores as a home, as the path for now, and as a standby. */
#include "daemon/core/path/choice.h"

#include <assert.h>
#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/path/path.h"

static const struct conn_params any_conn_params;
static const struct binding any_binding;

/* Walks over the pairs that are allowed. */
struct candidates {
	const struct peer *peer;
	const struct conn_params *params;
	const struct binding *binding;
	bool near_only;
	unsigned int index;
	struct pair pair, home;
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
	const struct address *source = &c->params->source, *last = &c->binding->remote;

	return rails_compatible(local, remote) && device_fits(c->params->device, local) &&
	       (c->params->moves || device_fits(c->binding->device, local)) &&
	       (c->binding->peer_moves || device_fits(c->binding->peer_device, remote)) &&
	       (!address_is_set(source) || address_equal(source, &local->address)) &&
	       (!address_is_set(last) || (c->params->moves && c->binding->peer_moves) ||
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
static struct candidates candidates_of(const struct peer *peer, const struct conn_params *params,
				       const struct binding *binding)
{
	struct candidates c = { peer, params, binding, .near_only = true };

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

bool choice_may_move(const struct conn_params *params, const struct binding *binding)
{
	return params->moves || binding->peer_moves;
}

/* The most important criterion comes first. None is above PREFERRED_MAX. */
static uint64_t weigh(const unsigned int *criteria, size_t count)
{
	uint64_t total = 1;

	for (size_t i = 0; i < count; i++) {
		assert(criteria[i] <= PREFERRED_MAX && total < UINT64_MAX / (PREFERRED_MAX + 1));
		total = (PREFERRED_MAX + 1) * total + criteria[i];
	}
	return total;
}

static bool is_up(const struct pair *pair)
{
	return pair->local->up && pair->remote->up;
}

static bool is_drained(const struct pair *pair)
{
	return pair->local->drained || pair->remote->drained;
}

static bool in_named_family(const struct candidates *c)
{
	return address_is_ipv4(&c->pair.remote->address) == address_is_ipv4(&c->binding->named);
}

static const struct path *known_path(const struct candidates *c)
{
	return path_find(c->peer, &c->pair.local->address, &c->pair.remote->address, true);
}

static uint64_t score_as_home(const struct candidates *c)
{
	const unsigned int criteria[] = {
		is_up(&c->pair),
		!is_drained(&c->pair),
		address_equal(&c->pair.remote->address, &c->binding->named),
		preference(&c->peer->core->settings, c->pair.local),
		address_equal(&c->pair.local->address, &c->binding->routed),
		in_named_family(c),
	};

	return weigh(criteria, ARRAY_SIZE(criteria));
}

static uint64_t score_for_now(const struct candidates *c)
{
	const struct rail *local = c->pair.local, *remote = c->pair.remote;
	const struct path *path = known_path(c);
	bool same_remote = address_equal(&remote->address, &c->binding->remote);
	bool same_local = address_equal(&local->address, &c->binding->local);
	bool home = local == c->home.local && remote == c->home.remote;
	bool works = path && path->state == PATH_UP;
	const unsigned int criteria[] = {
		is_up(&c->pair),
		!path || path->state != PATH_DOWN,
		!is_drained(&c->pair),
		home && !is_drained(&c->pair) &&
			(!path || !path->flaps || path_is_steady(path) ||
			 (same_remote && same_local)),
		c->home.local && works,
		same_remote,
		preference(&c->peer->core->settings, local),
		same_local,
		in_named_family(c),
		path && !list_empty(&path->connections),
		works,
	};

	return weigh(criteria, ARRAY_SIZE(criteria));
}

/* Ties go to the lowest addresses: the order of the rails changes when a device returns. */
static bool comes_before(const struct pair *a, const struct pair *b)
{
	int order = memcmp(&a->remote->address, &b->remote->address, sizeof(struct address));

	if (!order)
		order = memcmp(&a->local->address, &b->local->address, sizeof(struct address));
	return order < 0;
}

static struct pair best_of(struct candidates c, uint64_t (*score)(const struct candidates *c))
{
	struct pair best = { 0 };
	uint64_t best_score = 0;

	while (candidates_next(&c)) {
		uint64_t points = score(&c);

		if (!best.local || points > best_score ||
		    (points == best_score && comes_before(&c.pair, &best))) {
			best = c.pair;
			best_score = points;
		}
	}
	return best;
}

static struct path *path_of(struct peer *peer, struct pair pair)
{
	return pair.local ? path_get(peer, &pair.local->address, &pair.remote->address, true)
			  : NULL;
}

struct path *choose_home(struct peer *peer, const struct conn_params *params,
			 const struct binding *binding)
{
	return path_of(peer, best_of(candidates_of(peer, params, binding), score_as_home));
}

struct path *choose_path(struct peer *peer, const struct conn_params *params,
			 const struct binding *binding)
{
	struct candidates c = candidates_of(peer, params, binding);

	if (choice_may_move(params, binding))
		c.home = best_of(c, score_as_home);
	return path_of(peer, best_of(c, score_for_now));
}

static bool shares_port(const struct path *path, const struct pair *pair)
{
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);

	return rails_same_port(&path->rail, pair->local) ||
	       (remote && rails_same_port(remote, pair->remote));
}

/* 0 if it cannot be the standby. A path that is down is chosen only if there is no other. */
static uint64_t score_as_standby(const struct candidates *c)
{
	const struct path *own = known_path(c);
	const unsigned int criteria[] = {
		own && own->state == PATH_UP,
		!own || own->state != PATH_DOWN,
		preference(&c->peer->core->settings, c->pair.local),
		address_is_ipv4(&c->pair.remote->address) == address_is_ipv4(&c->peer->named),
	};
	bool used = false;

	list_each(path, &c->peer->paths, struct path, node) {
		if (!path->dialled || list_empty(&path->connections))
			continue;
		if (shares_port(path, &c->pair))
			return 0;
		used = true;
	}
	return used && is_up(&c->pair) && !is_drained(&c->pair)
		       ? weigh(criteria, ARRAY_SIZE(criteria))
		       : 0;
}

struct path *choose_standby(struct peer *peer)
{
	struct candidates c = { peer, &any_conn_params, &any_binding, .near_only = true };

	if (peer_is_self(peer) || peer->rebooted)
		return NULL;
	c.pair = best_of(c, score_as_standby);
	return c.pair.local && score_as_standby(&c) ? path_of(peer, c.pair) : NULL;
}

unsigned int choose_all(const struct peer *peer, struct pair *pairs, unsigned int most)
{
	struct candidates c = candidates_of(peer, &any_conn_params, &any_binding);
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
