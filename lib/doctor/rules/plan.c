/*
 * Nine rails make 81 pairs in each address family, which is more than a run holds. Counterparts
 * come first, and as much room again is kept for following them up. Then comes a sample across
 * rails, one for each two ports. Each port's next rail comes first, because any division of the
 * rails into groups cuts that ring.
 */
#include "lib/doctor/rules/plan.h"

/* Each pair takes four QPs at each host, and all pairs are probed at once. */
#define CROSSINGS_MAX 16

struct planner {
	struct plan *plan;
	const struct rail_layout *layout;
	size_t room;
	const struct endpoint *ends[PAIRS_MAX][2]; /* of each item */
};

static struct planner planner_of(struct plan *plan, const struct rail_layout *layout, size_t room)
{
	plan->count = plan->omitted = 0;
	return (struct planner){ plan, layout, .room = room };
}

/* Whether an item has the same two ports, or with `exactly`, the same two endpoints. */
static bool has_item(const struct planner *planner, const struct pairing *pairing, bool exactly)
{
	for (size_t i = 0; i < planner->plan->count; i++) {
		const struct endpoint *const *ends = planner->ends[i];

		if (exactly ? ends[0] == pairing->ends[0] && ends[1] == pairing->ends[1]
			    : ends[0]->port == pairing->ends[0]->port &&
				      ends[1]->port == pairing->ends[1]->port)
			return true;
	}
	return false;
}

/* Returns NULL if the pair cannot be probed, or there is no room. */
static struct plan_item *add(struct planner *planner, const struct pairing *pairing)
{
	struct plan *plan = planner->plan;
	struct plan_item *item = &plan->items[plan->count];

	if (!pairing->ends[0]->address || !pairing->ends[1]->address ||
	    !mtu_is_valid(pairing_mtu(pairing)))
		return NULL;
	if (plan->count >= planner->room) {
		plan->omitted += !pairing->cross_rail;
		return NULL;
	}
	*item = (struct plan_item){ .mtu = pairing_mtu(pairing),
				    .traffic_class = plan->traffic_class,
				    .counterparts = !pairing->cross_rail };
	for (int side = 0; side < 2; side++) {
		item->ends[side] = pairing->ends[side]->address->address;
		planner->ends[plan->count][side] = pairing->ends[side];
	}
	plan->count++;
	return item;
}

/* Without `repeats`, it adds the first pair of each two ports, which is the one that is timed. */
static void add_counterparts(struct planner *planner, bool repeats)
{
	const struct host_view *hosts = planner->layout->hosts;
	struct pairing pairing;

	for (size_t a = 0; a < hosts[0].end_count; a++)
		for (size_t b = 0; b < hosts[1].end_count; b++) {
			struct plan_item *item;

			if (!pairing_init(&pairing, planner->layout, a, b, NULL) ||
			    pairing.cross_rail || has_item(planner, &pairing, repeats))
				continue;
			item = add(planner, &pairing);
			if (item)
				item->timed = !repeats;
		}
}

/* A front-end NIC is not probed against the rails. */
static bool are_alike(const struct pairing *pairing)
{
	const struct fact_port *ours = pairing->ends[0]->port, *theirs = pairing->ends[1]->port;

	return ours->rate_mbps == theirs->rate_mbps ||
	       host_view_is_slow(pairing->hosts[0], ours) ==
		       host_view_is_slow(pairing->hosts[1], theirs);
}

/* `ends` has a set of endpoints for each host. Pairs that the run has already are left out. */
static void add_crossings(struct planner *planner, const uint64_t ends[2],
			  const struct probe_run *run)
{
	const struct host_view *hosts = planner->layout->hosts;
	size_t ring = MAX(hosts[0].facts->port_count, hosts[1].facts->port_count);
	struct pairing pairing;

	for (size_t step = 1; step <= ring; step++)
		for (size_t a = 0; a < hosts[0].end_count; a++)
			for (size_t b = 0; b < hosts[1].end_count; b++) {
				size_t ours = hosts[0].ends[a].port - hosts[0].facts->ports;
				size_t theirs = hosts[1].ends[b].port - hosts[1].facts->ports;

				if ((ours + step) % ring == theirs && (ends[0] & END_BIT(a)) &&
				    (ends[1] & END_BIT(b)) &&
				    pairing_init(&pairing, planner->layout, a, b, run) &&
				    pairing.cross_rail && !pairing.result && are_alike(&pairing) &&
				    !has_item(planner, &pairing, false))
					add(planner, &pairing);
			}
}

void plan_first(struct plan *plan, const struct rail_layout *layout)
{
	struct planner planner = planner_of(plan, layout, PAIRS_MAX);

	add_counterparts(&planner, false);
	plan->omitted = 0; /* the second pass counts them all */
	add_counterparts(&planner, true);
	planner.room = MIN(PAIRS_MAX - plan->count, plan->count + CROSSINGS_MAX);
	add_crossings(&planner, (uint64_t[2]){ UINT64_MAX, UINT64_MAX }, NULL);
}

static bool pair_addresses(struct pairing *pairing, const struct rail_layout *layout,
			   const struct pair_result *pair)
{
	const struct host_view *hosts = layout->hosts;
	const struct endpoint *ours = host_view_end_at(&hosts[0], &pair->local);
	const struct endpoint *theirs = host_view_end_at(&hosts[1], &pair->remote);

	return ours && theirs &&
	       pairing_init(pairing, layout, ours - hosts[0].ends, theirs - hosts[1].ends, NULL);
}

void plan_one_pair(struct plan *plan, struct rail_layout *layout, const struct address *local,
		   const struct address *remote)
{
	const struct pair_result pair = { *local, *remote, .counterparts = true };
	struct planner planner = planner_of(plan, layout, 1);
	struct pairing pairing;

	rail_layout_adopt(layout, &pair, 1);
	if (pair_addresses(&pairing, layout, &pair))
		add(&planner, &pairing);
}

void plan_follow_up(struct plan *plan, const struct rail_layout *layout,
		    const struct probe_run *run, bool search)
{
	struct planner planner = planner_of(plan, layout, PAIRS_MAX - run->pair_count);
	const struct host_view *hosts = layout->hosts;
	uint64_t silent[2] = { 0 };
	struct pairing pairing;

	for (const struct pair_result *pair = run->pairs; pair < run->pairs + run->pair_count;
	     pair++) {
		struct plan_item *item = pair->counterparts && pair_lost_class(pair) &&
							 pair_addresses(&pairing, layout, pair)
						 ? add(&planner, &pairing)
						 : NULL;

		if (item) {
			item->control = true;
			item->traffic_class = (struct optional_number){ true, 0 };
		}
	}
	for (int side = 0; search && side < 2; side++)
		for (size_t i = 0; i < hosts[side].end_count; i++)
			if (!layout_port_passes(layout, run, side, hosts[side].ends[i].port))
				silent[side] |= END_BIT(i);
	add_crossings(&planner, silent, run);
}
