/*
 * The rule on the size of the neighbour tables. A host needs an entry for each peer on each rail
 * that is not routed. Above gc_thresh2 the kernel evicts entries that have not been used for 5 s,
 * and at gc_thresh3 it refuses new ones.
 */
#include <inttypes.h>
#include <stdio.h>

#include "lib/doctor/rules/rules.h"

/* A large subnet says little about the number of peers, so it counts as one of this many bits. */
#define HOST_BITS_MAX 11
#define ENTRIES_MAX (1 << 22)

/* How many neighbours the IPv4 subnets of the RDMA interfaces have room for. */
static uint32_t room_in_subnets(const struct host_view *host)
{
	uint32_t room = 0;

	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++)
		if (end->address && address_is_ipv4(&end->address->address) &&
		    end->address->prefix < 31)
			room += (1U << MIN(32 - end->address->prefix, HOST_BITS_MAX)) - 3;
	return room;
}

static void suggest_limits(struct finding *finding, const struct fact_neighbour_table *table,
			   uint32_t need)
{
	const char *family = table->ipv6 ? "ipv6" : "ipv4";
	uint32_t size = 2048;

	while (size < MIN(need, ENTRIES_MAX))
		size *= 2;
	finding_set_command(
		finding,
		"sysctl -w net.%s.neigh.default.gc_thresh1=%u net.%s.neigh.default.gc_thresh2=%u "
		"net.%s.neigh.default.gc_thresh3=%u",
		family, MAX(size, table->gc_thresh1), family, MAX(2 * size, table->gc_thresh2),
		family, MAX(4 * size, table->gc_thresh3));
}

static void check_table(const struct host_view *host, const struct fact_neighbour_table *table,
			struct findings *findings)
{
	uint32_t room = table->ipv6 ? 0 : room_in_subnets(host);
	bool evicting = table->entries >= table->gc_thresh2;
	bool full = table->entries >= table->gc_thresh3 - table->gc_thresh3 / 10 ||
		    (evicting && table->table_fulls);
	char overflows[64] = "", subnets[96] = "";
	struct finding finding;

	if (!full && !evicting && !table->table_fulls && room <= table->gc_thresh3)
		return;
	if (table->table_fulls)
		snprintf(overflows, sizeof(overflows),
			 "; it has refused %" PRIu64 " since the boot", table->table_fulls);
	if (room > table->gc_thresh3)
		snprintf(subnets, sizeof(subnets),
			 "; the RDMA interfaces' subnets have room for %u neighbours or more",
			 room);
	finding = finding_new(
		CAUSE_NEIGHBOUR_TABLE_FULL, full ? SEVERITY_WARNING : SEVERITY_INFO, host->label,
		"the %s neighbour table has %u entries, evicts them above %u and holds at "
		"most %u%s%s",
		table->ipv6 ? "IPv6" : "IPv4", table->entries, table->gc_thresh2, table->gc_thresh3,
		overflows, subnets);
	suggest_limits(&finding, table, MAX(room, table->entries));
	findings_add(
		findings, finding,
		"gc_thresh1 should exceed the number of peers times the number of rails. Set the "
		"limits on the host, not in a container, and keep them in /etc/sysctl.d.");
}

void check_neighbour_tables(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;

	for (const struct fact_neighbour_table *table = facts->neighbour_tables;
	     table < facts->neighbour_tables + facts->neighbour_table_count; table++)
		for (const struct endpoint *end = host->ends; end < host->ends + host->end_count;
		     end++)
			if (end->address &&
			    address_is_ipv4(&end->address->address) != table->ipv6) {
				check_table(host, table, findings);
				break;
			}
}
