/* Reads the IPoIB entries of the kernel's neighbour tables. That needs no privilege. */
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/io/rdma/port_scan.h"
#include "lib/doctor/facts/netlink_dump.h"

struct neighbours {
	struct address *addresses;
	unsigned int count, most;
};

/* The kernel gives a link address only for an entry that is valid. NOARP ones are multicast. */
static int on_neighbour(struct nl_msg *message, void *context)
{
	struct nlmsghdr *header = nlmsg_hdr(message);
	const struct ndmsg *entry = nlmsg_data(header);
	struct nlattr *link = nlmsg_find_attr(header, sizeof(*entry), NDA_LLADDR);
	struct nlattr *ip = nlmsg_find_attr(header, sizeof(*entry), NDA_DST);
	struct address address = { { [10] = 0xff, 0xff } };
	struct neighbours *found = context;
	int size = entry->ndm_family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);

	if (!link || !ip || nla_len(link) != IPOIB_ADDRESS_SIZE || nla_len(ip) != size ||
	    (entry->ndm_state & NUD_NOARP))
		return NL_OK;
	memcpy(address.bytes + sizeof(address.bytes) - size, nla_data(ip), size);
	found->addresses[found->count++] = address;
	return found->count < found->most ? NL_OK : NL_STOP;
}

unsigned int io_ipoib_neighbours(struct core *core UNUSED, struct address *addresses,
				 unsigned int most)
{
	struct neighbours found = { addresses, 0, most };

	netlink_dump(NETLINK_ROUTE, route_dump_request(RTM_GETNEIGH, sizeof(struct ndmsg)),
		     on_neighbour, &found);
	return found.count;
}
