/* Plans the link tests, and reads their results. */
#include "lib/doctor/rules/cabling.h"

#include <string.h>

/* The first link-local GID is made from the MAC address. An address that differs comes later. */
static const struct address *link_local_of(const struct endpoint *end)
{
	const struct address *found = NULL;

	for (const struct fact_gid *gid = end->port->gids;
	     gid < end->port->gids + end->port->gid_count; gid++)
		if (address_is_link_local(&gid->address) &&
		    !strcmp(gid->interface, end->interface->name))
			found = &gid->address;
	return found;
}

static const struct link_test *find_test(const struct probe_run *run, const struct endpoint *ours,
					 const struct endpoint *theirs)
{
	for (const struct link_test *test = run->link_tests;
	     test < run->link_tests + run->link_test_count; test++)
		if (test->local == ours->interface->index &&
		    test->remote == theirs->interface->index)
			return test;
	return NULL;
}

static void add_test(struct probe_run *run, const struct endpoint *ours,
		     const struct endpoint *theirs)
{
	const struct address *address =
		ours->interface && theirs->interface ? link_local_of(theirs) : NULL;

	if (address && run->link_test_count < PAIRS_MAX && !find_test(run, ours, theirs))
		run->link_tests[run->link_test_count++] =
			(struct link_test){ ours->interface->index, theirs->interface->index,
					    .address = *address };
}

size_t cabling_plan_tests(struct probe_run *run, const struct rail_layout *layout)
{
	const struct host_view *hosts = layout->hosts;
	const struct endpoint *failed[PAIRS_MAX][2];
	size_t count = 0, counterparts;

	for (const struct pair_result *pair = run->pairs; pair < run->pairs + run->pair_count;
	     pair++) {
		const struct endpoint *ours = host_view_end_at(&hosts[0], &pair->local);
		const struct endpoint *theirs = host_view_end_at(&hosts[1], &pair->remote);

		if (layout->same_host || !pair->counterparts || pair_carries_anything(pair) ||
		    !ours || !theirs || !endpoints_are_adjacent(ours, theirs))
			continue;
		add_test(run, ours, theirs);
		failed[count][0] = ours;
		failed[count++][1] = theirs;
	}
	counterparts = run->link_test_count;
	for (size_t i = 0; i < count; i++)
		for (size_t k = 0; k < count; k++)
			add_test(run, failed[i][0], failed[k][1]);
	for (size_t i = 0; i < count; i++) {
		for (size_t k = 0; k < hosts[1].end_count; k++)
			add_test(run, failed[i][0], &hosts[1].ends[k]);
		for (size_t k = 0; k < hosts[0].end_count; k++)
			add_test(run, &hosts[0].ends[k], failed[i][1]);
	}
	return counterparts;
}

bool cabling_is_tested(const struct probe_run *run)
{
	for (size_t i = 0; run && i < run->link_test_count; i++)
		if (run->link_tests[i].answered)
			return true;
	return false;
}

static bool has_heard(const struct facts *facts, const struct fact_interface *own,
		      const struct fact_interface *other)
{
	for (const struct fact_neighbour *entry = facts->neighbours;
	     entry < facts->neighbours + facts->neighbour_count; entry++)
		if (entry->interface == own->index && entry->reach == REACH_LEARNT &&
		    facts_same_hardware(entry->hardware, other->hardware))
			return true;
	return false;
}

bool cabling_joins(const struct host_view hosts[2], const struct probe_run *run,
		   const struct endpoint *const ends[2])
{
	const struct link_test *test;

	if (!cabling_is_tested(run))
		return has_heard(hosts[0].facts, ends[0]->interface, ends[1]->interface) ||
		       has_heard(hosts[1].facts, ends[1]->interface, ends[0]->interface);
	test = find_test(run, ends[0], ends[1]);
	return test && test->answered;
}
