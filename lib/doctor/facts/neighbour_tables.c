/*
 * Reads the size and the limits of the kernel's neighbour tables. rtnetlink shows them in every
 * network namespace, and procfs only in the first.
 */
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>

#include "lib/doctor/facts/netlink_dump.h"
#include "lib/doctor/facts/sources.h"

/* Copies as much of the attribute as fits. Returns false if it is missing. */
static bool copy_attribute(void *to, int size, struct nlmsghdr *header, int type)
{
	return nla_memcpy(to, nlmsg_find_attr(header, sizeof(struct ndtmsg), type), size) > 0;
}

/* Each table's own message is followed by one for each interface, which has no limits. */
static int on_table(struct nl_msg *message, void *context)
{
	struct nlmsghdr *header = nlmsg_hdr(message);
	int family = ((const struct ndtmsg *)nlmsg_data(header))->ndtm_family;
	struct fact_neighbour_table table = { .ipv6 = family == AF_INET6 };
	struct ndt_config config = { 0 };
	struct ndt_stats stats = { 0 };
	struct facts *facts = context;

	if ((family != AF_INET && family != AF_INET6) ||
	    !copy_attribute(&table.gc_thresh3, sizeof(uint32_t), header, NDTA_THRESH3))
		return NL_OK;
	copy_attribute(&table.gc_thresh1, sizeof(uint32_t), header, NDTA_THRESH1);
	copy_attribute(&table.gc_thresh2, sizeof(uint32_t), header, NDTA_THRESH2);
	copy_attribute(&config, sizeof(config), header, NDTA_CONFIG);
	copy_attribute(&stats, sizeof(stats), header, NDTA_STATS);
	table.entries = config.ndtc_entries;
	table.table_fulls = stats.ndts_table_fulls;
	facts->neighbour_tables[facts->neighbour_table_count++] = table;
	return facts->neighbour_table_count < ARRAY_SIZE(facts->neighbour_tables) ? NL_OK : NL_STOP;
}

void gather_neighbour_tables(struct facts *facts, const uint32_t exempt[2])
{
	int status = netlink_dump(NETLINK_ROUTE,
				  route_dump_request(RTM_GETNEIGHTBL, sizeof(struct ndtmsg)),
				  on_table, facts);

	if (status)
		facts_note_gap(facts, PART_NEIGHBOURS, "the tables' limits: %s",
			       nl_geterror(status));
	for (size_t i = 0; i < facts->neighbour_table_count; i++) {
		struct fact_neighbour_table *table = &facts->neighbour_tables[i];

		table->entries -= MIN(table->entries, exempt[table->ipv6]);
	}
}
