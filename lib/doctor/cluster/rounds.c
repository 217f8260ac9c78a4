/*
 * Chooses the pairs of each round.
 *
 * The first two rounds join the hosts into a ring, so each has two partners, and a fabric that is
 * split in two fails somewhere. The ring alternates between the two halves of the list, because
 * neighbours in a list often share a switch.
 *
 * The later rounds take only the hosts with a port in doubt. Each gets the new partner whose ports
 * on those rails have the best record. A single failure that nothing explains is repeated.
 */
#include <errno.h>
#include <stdlib.h>

#include "lib/doctor/cluster/judge.h"

/* Each set has a bit for each rail, and this one for the host as a whole. */
#define WHOLE_BIT (UINT64_C(1) << CLUSTER_PORTS_MAX)

struct candidate {
	struct cluster_host *host;
	uint64_t in_doubt;
	uint64_t able, passed, clean; /* each is a part of the one before */
	struct cluster_host *repeat_with;
	bool taken;
};

struct planner {
	struct candidate *candidates;
	size_t count;
	struct cluster_order *orders;
	int order_count;
};

bool cluster_host_takes_part(const struct cluster_host *host)
{
	return !host->same_as &&
	       (host->contact == CONTACT_MADE || host->contact == CONTACT_INCOMPATIBLE);
}

static bool can_examine(const struct cluster_host *examiner, const struct cluster_host *host)
{
	return examiner->contact == CONTACT_MADE && !host->only_examines;
}

static bool can_pair(const struct candidate *a, const struct candidate *b)
{
	return a != b && !a->taken && !b->taken &&
	       (can_examine(a->host, b->host) || can_examine(b->host, a->host));
}

static void pair(struct planner *planner, struct candidate *a, struct candidate *b)
{
	if (!can_pair(a, b))
		return;
	a->taken = b->taken = true;
	planner->orders[planner->order_count++] =
		can_examine(a->host, b->host) ? (struct cluster_order){ a->host, b->host }
					      : (struct cluster_order){ b->host, a->host };
}

static struct candidate *on_ring(const struct planner *planner, size_t place)
{
	place %= planner->count;
	return &planner->candidates[place / 2 + place % 2 * ((planner->count + 1) / 2)];
}

static void plan_ring(struct planner *planner, size_t first)
{
	for (size_t place = first; place < planner->count + first - 1; place += 2)
		pair(planner, on_ring(planner, place), on_ring(planner, place + 1));
}

bool port_was_tested_again(const struct cluster_port *port)
{
	return port->link_count && port->links[port->link_count - 1]->round > CLUSTER_RING_ROUNDS;
}

static bool has_counterparts(const struct cluster *cluster, const struct cluster_port *port)
{
	return port == &port->host->whole ||
	       (port->usable && cluster->rails[port->verdict.rail].usable >= 2);
}

static void weigh_port(const struct cluster *cluster, struct candidate *candidate,
		       const struct cluster_port *port)
{
	const struct port_verdict *verdict = &port->verdict;
	bool whole = port == &port->host->whole, doubt;
	const struct cluster_link *failed = NULL;
	size_t open = 0;
	uint64_t bit;

	if ((!whole && verdict->rail == NO_RAIL) || !has_counterparts(cluster, port))
		return;
	bit = whole ? WHOLE_BIT : UINT64_C(1) << verdict->rail;
	for (size_t i = 0; i < port->link_count; i++)
		if (port->links[i]->fault && !port->links[i]->explained &&
		    link_latest(port->links[i])->fault) {
			failed = port->links[i];
			open++;
		}
	if (verdict->guilty || verdict->broken) {
		doubt = verdict->convicted && !port_was_tested_again(port);
	} else {
		doubt = open || verdict->slow || !verdict->passes ||
			(whole && port->link_count < CLUSTER_RING_ROUNDS);
		candidate->able |= bit;
		candidate->passed |= verdict->passes ? bit : 0;
		candidate->clean |= verdict->passes && !open && !verdict->slow ? bit : 0;
	}
	candidate->in_doubt |= doubt ? bit : 0;
	if (open == 1 && port_was_tested_again(port))
		candidate->repeat_with = link_other_end(failed, port)->host;
}

static bool have_met(const struct cluster_host *a, const struct cluster_host *b)
{
	for (size_t i = 0; i < a->whole.link_count; i++)
		if (link_other_end(a->whole.links[i], &a->whole) == &b->whole)
			return true;
	return false;
}

/* The search starts at the suspect, because its neighbours in the list are the nearest hosts. */
static void find_partner(struct planner *planner, struct candidate *suspect, bool may_have_met)
{
	const uint64_t doubt = suspect->in_doubt;
	size_t start = suspect - planner->candidates;
	struct candidate *best = suspect;
	int most = 0;

	for (size_t i = 1; i < planner->count && most < 3 * __builtin_popcountll(doubt); i++) {
		struct candidate *other = &planner->candidates[(start + i) % planner->count];
		int score = __builtin_popcountll(doubt & other->able) +
			    __builtin_popcountll(doubt & other->passed) +
			    __builtin_popcountll(doubt & other->clean);

		if (score > most && other->able & WHOLE_BIT && can_pair(suspect, other) &&
		    (may_have_met || !have_met(suspect->host, other->host))) {
			best = other;
			most = score;
		}
	}
	pair(planner, suspect, best);
}

static void plan_retests(const struct cluster *cluster, struct planner *planner)
{
	struct candidate *first = planner->candidates, *end = first + planner->count;

	for (struct candidate *each = first; each < end; each++)
		host_each_part(port, each->host)
			weigh_port(cluster, each, port);
	for (struct candidate *each = first; each < end; each++)
		for (struct candidate *other = first; each->repeat_with && other < end; other++)
			if (other->host == each->repeat_with && other->repeat_with == each->host)
				pair(planner, each, other);
	for (int may_have_met = 0; may_have_met < 2; may_have_met++)
		for (struct candidate *each = first; each < end; each++)
			if (each->in_doubt && !each->taken)
				find_partner(planner, each, may_have_met);
}

int cluster_plan_round(struct cluster *cluster, struct cluster_order *orders)
{
	struct planner planner = { .orders = orders };
	unsigned int round = cluster->next_round;

	if (round > CLUSTER_ROUNDS_MAX)
		return 0;
	planner.candidates = calloc(cluster->host_count, sizeof(*planner.candidates));
	if (!planner.candidates)
		return -ENOMEM;
	/* Daemons that take no orders come last, so that the ring puts them between the others. */
	for (int old = 0; old < 2; old++)
		cluster_each_host(host, cluster)
			if (cluster_host_takes_part(host) && old == (host->contact != CONTACT_MADE))
				planner.candidates[planner.count++].host = host;
	if (!round)
		cluster_each_host(host, cluster)
			orders[planner.order_count++] = (struct cluster_order){ host, NULL };
	else if (round <= CLUSTER_RING_ROUNDS && planner.count)
		plan_ring(&planner, round - 1);
	/* The ring can be empty too, if most daemons take no orders. */
	if (!planner.order_count)
		plan_retests(cluster, &planner);
	free(planner.candidates);
	cluster->next_round += planner.order_count > 0;
	return planner.order_count;
}
