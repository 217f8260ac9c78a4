/* The candidates, and their scores as a home, as the path for now, and as a standby. */
#include "daemon/core/path/choice.h"

#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/path/path.h"

#define CRITERIA_MAX 21

/* The most important criterion comes first, and higher is better. */
struct score {
	uint32_t criteria[CRITERIA_MAX];
};

/* Walks over the pairs that are allowed. */
struct candidates {
	const struct peer *peer;
	struct path_request request;
	bool near_only;
	unsigned int index;
	struct pair pair;

	/* What the criteria need to know, beside the pair. */
	bool rail_is_named, is_free, has_local_atomics, spreads;
	const struct rail *front_end;
	unsigned int matched_down, crossing_down; /* of the paths that we dialled */
	uint64_t avoided;			  /* a bit for each of our rails */
	struct pair home, main;
};

static bool device_fits(const char *wanted, const struct rail *rail)
{
	return !wanted[0] || !strcmp(wanted, rail->device);
}

static bool is_named(const struct candidates *c)
{
	return address_equal(&c->pair.remote->address, &c->request.binding->named);
}

static bool is_routed(const struct candidates *c)
{
	return address_equal(&c->pair.local->address, &c->request.binding->routed);
}

/* The addresses between which a program connected its own QP. */
static bool is_programs_pair(const struct candidates *c)
{
	return c->request.binding->mode == MODE_ADOPTED && is_named(c) && is_routed(c);
}

static bool is_matched(const struct candidates *c)
{
	return pair_is_matched(c->peer, &c->pair) || is_programs_pair(c) ||
	       (is_named(c) && pair_is_opposite(c->peer, &c->pair));
}

static bool is_allowed(const struct candidates *c)
{
	const struct rail *local = c->pair.local, *remote = c->pair.remote;
	const struct conn_params *params = c->request.params;
	const struct binding *binding = c->request.binding;

	return rails_compatible(local, remote) && device_fits(params->device, local) &&
	       (params->moves || device_fits(binding->device, local)) &&
	       (binding->peer_moves || device_fits(binding->peer_device, remote)) &&
	       (!address_is_set(&params->source) ||
		address_equal(&params->source, &local->address)) &&
	       (!address_is_set(&binding->remote) || (params->moves && binding->peer_moves) ||
		address_is_ipv4(&binding->remote) == address_is_ipv4(&remote->address)) &&
	       (!c->near_only || pair_is_near(c->peer, &c->pair) || is_matched(c) ||
		(is_named(c) && is_routed(c)));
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

/* Either rail is NULL if it is gone. */
static struct pair pair_of_path(const struct path *path)
{
	return (struct pair){ rails_find(&path->core->inventory.rails, &path->local),
			      rails_find(&path->peer->rails, &path->remote) };
}

static bool is_up(const struct pair *pair)
{
	return pair->local->up && pair->remote->up;
}

static void count_failed_path(struct candidates *c, const struct path *path)
{
	struct pair pair = pair_of_path(path);

	if (!pair.local || !pair.remote || !is_up(&pair))
		return;
	if (pair_is_matched(c->peer, &pair))
		c->matched_down++;
	else
		c->crossing_down++;
}

/* Loss is seen in a port's counters, so it speaks against the port's other addresses too. */
static void avoid_port(struct candidates *c, const struct path *path)
{
	const struct rails *ours = &c->peer->core->inventory.rails;

	for (unsigned int i = 0; i < ours->count; i++)
		if (rails_same_port(&ours->rail[i], &path->rail))
			c->avoided |= 1ULL << i;
}

static bool splits_no_atomics(const struct rails *rails)
{
	for (unsigned int i = 0; i < rails->count; i++)
		if (!rails->rail[i].spreadable)
			return false;
	return true;
}

/* Unless they are counterparts, rails in different subnets are tried only when none share one. */
static struct candidates candidates_of(const struct peer *peer, struct path_request request)
{
	struct candidates c = { peer, request, .near_only = false }, search = c;

	while (!c.near_only && candidates_next(&search))
		c.near_only = pair_is_near(peer, &search.pair);
	c.rail_is_named = pairs_rail_is_named(peer, request.host, &request.binding->named);
	c.front_end = pairs_front_end(peer, request.host, &request.binding->named);
	c.is_free = !c.rail_is_named && request.binding->mode != MODE_ADOPTED &&
		    request.params->moves && request.binding->peer_moves &&
		    !request.params->preferred[0] && !request.peer_preferred[0];
	c.has_local_atomics = !splits_no_atomics(&peer->core->inventory.rails) ||
			      !splits_no_atomics(&peer->rails);
	c.spreads = c.is_free && (request.no_atomics || !c.has_local_atomics);
	list_each(path, &peer->paths, struct path, node) {
		if (path->dialled && path->state == PATH_DOWN)
			count_failed_path(&c, path);
		if (path->avoided && c.is_free)
			avoid_port(&c, path);
	}
	return c;
}

/* PREFERRED_MAX for the operator's first choice, down to 0 for a device that is not listed. */
static unsigned int preference(const struct candidates *c)
{
	const struct settings *settings = &c->peer->core->settings;

	for (unsigned int i = 0; i < settings->preferred_count; i++)
		if (!strcmp(settings->preferred[i], c->pair.local->device))
			return PREFERRED_MAX - i;
	return 0;
}

bool choice_may_move(const struct conn_params *params, const struct binding *binding)
{
	return params->moves || binding->peer_moves;
}

static bool is_drained(const struct pair *pair)
{
	return pair->local->drained || pair->remote->drained;
}

static bool is_front_end(const struct candidates *c)
{
	return c->front_end && rails_same_port(c->front_end, c->pair.remote);
}

static bool is_avoided(const struct candidates *c)
{
	return c->avoided >> (c->pair.local - c->peer->core->inventory.rails.rail) & 1;
}

static bool in_named_family(const struct candidates *c)
{
	return address_is_ipv4(&c->pair.remote->address) ==
	       address_is_ipv4(&c->request.binding->named);
}

/*
 * Rendezvous hashing: each connection ranks the ports in an order of its own. The order survives a
 * restart, and a port that comes or goes moves no connection between the others.
 */
static uint32_t spread_rank(const struct candidates *c)
{
	const struct rail *local = c->pair.local;
	uint64_t value;

	if (!c->spreads)
		return 0;
	memcpy(&value, c->request.id->bytes, sizeof(value));
	value += ((uint64_t)stamp_device_id(local->stamp) << 8 | local->port) * 0x9e3779b97f4a7c15;
	/* The finaliser of SplitMix64. */
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value >> 32;
}

static const struct path *known_path(const struct candidates *c)
{
	return path_find(c->peer, &c->pair.local->address, &c->pair.remote->address, true);
}

static bool may_work(const struct candidates *c, const struct path *path)
{
	if (path)
		return path->state != PATH_DOWN;
	return c->crossing_down < CROSSING_PATHS_DOWN_MAX || is_matched(c);
}

/* A preference counts for a pair across rails only within a subnet, and until its path has failed.
 */
static bool meets_preference(const struct candidates *c, const char *preferred,
			     const struct rail *rail)
{
	return preferred[0] && !strcmp(preferred, rail->device) &&
	       (is_matched(c) || (pair_is_near(c->peer, &c->pair) && may_work(c, known_path(c))));
}

static bool meets_our_preference(const struct candidates *c)
{
	return meets_preference(c, c->request.params->preferred, c->pair.local);
}

static bool meets_peers_preference(const struct candidates *c)
{
	return meets_preference(c, c->request.peer_preferred, c->pair.remote);
}

/* Such a pair may never work, so no recovery waits for it. The connection moves there later. */
static bool crosses_rails_for_a_preference(const struct candidates *c)
{
	return (meets_our_preference(c) || meets_peers_preference(c)) && !is_matched(c);
}

static struct score score_as_home(const struct candidates *c)
{
	return (struct score){ {
		is_up(&c->pair),
		!is_drained(&c->pair),
		is_programs_pair(c),
		meets_our_preference(c),
		meets_peers_preference(c),
		c->rail_is_named && is_named(c),
		is_matched(c),
		preference(c),
		pair_speed(&c->pair),
		!is_front_end(c),
		!c->spreads && is_named(c),
		pair_is_near(c->peer, &c->pair),
		spread_rank(c),
		is_routed(c),
		in_named_family(c),
	} };
}

static struct score score_for_now(const struct candidates *c)
{
	const struct rail *local = c->pair.local, *remote = c->pair.remote;
	const struct path *path = known_path(c);
	bool same_remote = address_equal(&remote->address, &c->request.binding->remote);
	bool same_local = address_equal(&local->address, &c->request.binding->local);
	bool home = local == c->home.local && remote == c->home.remote;
	bool works = path && path->state == PATH_UP;
	bool had_qp = c->request.binding->mtu;
	bool doubtful = had_qp && !works && crosses_rails_for_a_preference(c);

	return (struct score){ {
		is_up(&c->pair),
		may_work(c, path),
		!is_drained(&c->pair),
		!doubtful,
		home && !is_drained(&c->pair) && !is_avoided(c) &&
			(!path || !path->flaps || path_is_steady(path) ||
			 (same_remote && same_local)),
		c->home.local && works,
		!is_avoided(c),
		/* Later, only the home acts on a preference, and so its hold-down applies. */
		!had_qp && meets_our_preference(c),
		!had_qp && meets_peers_preference(c),
		is_matched(c),
		same_remote,
		/* The rails may not reach this peer at all, and TCP has shown that this does. */
		c->matched_down >= RAILS_DOWN_BEFORE_NAMED && is_named(c),
		preference(c),
		pair_speed(&c->pair),
		!is_front_end(c),
		pair_is_near(c->peer, &c->pair),
		spread_rank(c),
		!c->rail_is_named && is_named(c),
		same_local,
		in_named_family(c),
		/* If the connection may not move, a tie goes to the common rail instead. */
		c->home.local && path && !list_empty(&path->connections),
	} };
}

static bool can_stand_by(const struct candidates *c)
{
	return is_up(&c->pair) && !is_drained(&c->pair) &&
	       !rails_same_port(c->main.local, c->pair.local) &&
	       !(c->main.remote && rails_same_port(c->main.remote, c->pair.remote));
}

/*
 * A better pair is tried even while the present standby works, because that one stays up for
 * IDLE_LINGER. Among equals, a path that is in use anyway serves.
 */
static struct score score_as_standby(const struct candidates *c)
{
	const struct path *path = known_path(c);

	return (struct score){ {
		can_stand_by(c),
		may_work(c, path),
		!is_avoided(c),
		is_matched(c),
		preference(c),
		pair_speed(&c->pair),
		!is_front_end(c),
		path && path->state == PATH_UP,
		path && !list_empty(&path->connections),
		pair_is_near(c->peer, &c->pair),
		address_is_ipv4(&c->pair.remote->address) == address_is_ipv4(&c->peer->named),
	} };
}

static int compare_scores(const struct score *a, const struct score *b)
{
	for (unsigned int i = 0; i < CRITERIA_MAX; i++)
		if (a->criteria[i] != b->criteria[i])
			return a->criteria[i] > b->criteria[i] ? 1 : -1;
	return 0;
}

/* Ties go to the lowest addresses: the order of the rails changes when a device returns. */
static bool comes_before(const struct pair *a, const struct pair *b)
{
	int order = memcmp(&a->remote->address, &b->remote->address, sizeof(struct address));

	if (!order)
		order = memcmp(&a->local->address, &b->local->address, sizeof(struct address));
	return order < 0;
}

static struct pair best_of(struct candidates c, struct score (*score)(const struct candidates *c))
{
	struct pair best = { 0 };
	struct score best_score = { 0 };

	while (candidates_next(&c)) {
		struct score points = score(&c);
		int order = compare_scores(&points, &best_score);

		if (!best.local || order > 0 || (!order && comes_before(&c.pair, &best))) {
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

struct path *choose_home(struct peer *peer, struct path_request request)
{
	return path_of(peer, best_of(candidates_of(peer, request), score_as_home));
}

static struct pair best_for_now(struct candidates c)
{
	if (choice_may_move(c.request.params, c.request.binding))
		c.home = best_of(c, score_as_home);
	return best_of(c, score_for_now);
}

struct path *choose_path(struct peer *peer, struct path_request request)
{
	return path_of(peer, best_for_now(candidates_of(peer, request)));
}

/* A rail that is down or drained counts too, because it may return and be the common rail. */
static bool has_equal_rail(const struct peer *peer, const struct pair *taken)
{
	for (unsigned int i = 0; i < peer->core->inventory.rails.count; i++) {
		struct pair other = pair_of_rail(peer, i);
		uint32_t speed = other.remote ? pair_speed(&other) : 0;

		if (other.remote && !rails_same_port(other.local, taken->local) &&
		    (!speed || speed == pair_speed(taken)))
			return true;
	}
	return false;
}

bool choice_may_split_atomics(const struct path *path, struct path_request request)
{
	struct candidates c = candidates_of(path->peer, request);
	struct pair taken = pair_of_path(path), common;

	if (!c.is_free || !c.has_local_atomics || !taken.local || !taken.remote)
		return false;
	if (c.spreads)
		return has_equal_rail(path->peer, &taken);
	common = best_for_now(c);
	return common.local && !(rails_same_port(common.local, taken.local) &&
				 rails_same_port(common.remote, taken.remote));
}

bool choice_avoids(const struct path *path, struct path_request request)
{
	struct candidates c = candidates_of(path->peer, request);

	c.pair = pair_of_path(path);
	return c.pair.local && is_avoided(&c);
}

/* That of a connection which may go anywhere. */
static struct path_request any_request(const struct binding *binding)
{
	static const struct conn_params params = { .moves = true };
	static const struct id id;

	return (struct path_request){ &params, binding, "", &id, false, "" };
}

/*
 * The fastest path in use, of those that are up if any is. It and a path on other ports cannot both
 * fail with one port, so one standby covers all the paths in use.
 */
static const struct path *main_path(const struct peer *peer)
{
	const struct path *best = NULL;
	struct score best_score = { 0 };

	list_each(path, &peer->paths, struct path, node) {
		struct score points = { { path->state == PATH_UP, path->rail.speed } };

		if (!path->dialled || list_empty(&path->connections))
			continue;
		if (!best || compare_scores(&points, &best_score) > 0) {
			best = path;
			best_score = points;
		}
	}
	return best;
}

struct path *choose_standby(struct peer *peer)
{
	static const struct binding binding = { .peer_moves = true };
	const struct path *in_use = main_path(peer);
	struct candidates c;

	if (!in_use || peer_is_self(peer) || peer->rebooted)
		return NULL;
	c = candidates_of(peer, any_request(&binding));
	c.main = (struct pair){ &in_use->rail, rails_find(&peer->rails, &in_use->remote) };
	c.pair = best_of(c, score_as_standby);
	return c.pair.local && can_stand_by(&c) ? path_of(peer, c.pair) : NULL;
}

static struct score score_as_way_to_named(const struct candidates *c)
{
	return (struct score){ { is_named(c), is_matched(c), is_up(&c->pair), is_routed(c) } };
}

unsigned int choose_all(const struct peer_socket *sock, struct pair *pairs, unsigned int most)
{
	const struct peer *peer = sock->peer;
	struct binding binding = { .named = sock->remote,
				   .routed = sock->local,
				   .peer_moves = true };
	struct candidates c = candidates_of(peer, any_request(&binding));
	unsigned int count = 0;
	bool has_named = false;

	for (unsigned int i = 0; count < most && i < peer->core->inventory.rails.count; i++) {
		c.pair = pair_of_rail(peer, i);
		if (!c.pair.remote)
			continue;
		pairs[count++] = c.pair;
		has_named |= is_named(&c);
	}
	c.pair = best_of(c, score_as_way_to_named);
	if (!has_named && c.pair.local && is_named(&c)) {
		count = MIN(count + 1, most);
		pairs[count - 1] = c.pair;
	}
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
