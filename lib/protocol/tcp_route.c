/* Asks the kernel for each interface's route to an address. See tcp_route.h. */
#include "lib/protocol/tcp_route.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <stdlib.h>

#define NO_ROUTE (-1)

struct route {
	int prefix;
	unsigned int interface;
};

static bool send_query(struct nl_sock *netlink, const struct address *remote,
		       unsigned int interface)
{
	bool ipv4 = address_is_ipv4(remote);
	int size = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct rtmsg header = { .rtm_family = ipv4 ? AF_INET : AF_INET6,
				.rtm_dst_len = size * 8,
				.rtm_flags = RTM_F_FIB_MATCH };
	struct nl_msg *query = nlmsg_alloc_simple(RTM_GETROUTE, 0);
	bool sent = query && !nlmsg_append(query, &header, sizeof(header), NLMSG_ALIGNTO) &&
		    !nla_put(query, RTA_DST, size, remote->bytes + sizeof(remote->bytes) - size) &&
		    (!interface || !nla_put_u32(query, RTA_OIF, interface)) &&
		    nl_send_auto(netlink, query) >= 0;

	nlmsg_free(query);
	return sent;
}

/* The kernel has answered by the time that the query is sent, so this does not wait. */
static struct route find_route(struct nl_sock *netlink, const struct address *remote,
			       unsigned int interface)
{
	struct route route = { NO_ROUTE, 0 };
	struct nlmsghdr *reply = NULL;
	struct sockaddr_nl from;
	int size = send_query(netlink, remote, interface)
			   ? nl_recv(netlink, &from, (unsigned char **)&reply, NULL)
			   : 0;

	if (reply && nlmsg_ok(reply, size) && reply->nlmsg_type == RTM_NEWROUTE) {
		struct nlattr *leaves_by = nlmsg_find_attr(reply, sizeof(struct rtmsg), RTA_OIF);

		route.prefix = ((struct rtmsg *)nlmsg_data(reply))->rtm_dst_len;
		route.interface = leaves_by ? nla_get_u32(leaves_by) : 0;
	}
	free(reply);
	return route;
}

/* Lists the choices that have the longest prefix, of which the first may be 0. */
static size_t list_best(struct nl_sock *netlink, const struct address *remote,
			const unsigned int *interfaces, size_t count, unsigned int *best)
{
	struct route unbound = find_route(netlink, remote, 0);
	int prefix = unbound.prefix;
	size_t found = 1;

	for (size_t i = 0; i < count; i++) {
		struct route route = find_route(netlink, remote, interfaces[i]);

		if (route.prefix > prefix) {
			prefix = route.prefix;
			found = 0;
		} else if (route.prefix < prefix || prefix == NO_ROUTE ||
			   interfaces[i] == unbound.interface) {
			continue;
		}
		if (found < TCP_ROUTE_CHOICES_MAX)
			best[found++] = interfaces[i];
	}
	return found;
}

unsigned int tcp_route_choose(const struct address *remote, const unsigned int *interfaces,
			      size_t count, unsigned int failures)
{
	struct nl_sock *netlink = count && !address_is_loopback(remote) ? nl_socket_alloc() : NULL;
	unsigned int best[TCP_ROUTE_CHOICES_MAX] = { 0 };
	size_t found = 1;

	if (netlink && !nl_connect(netlink, NETLINK_ROUTE) && !nl_socket_set_nonblocking(netlink)) {
		nl_socket_disable_auto_ack(netlink);
		found = list_best(netlink, remote, interfaces, count, best);
	}
	nl_socket_free(netlink);
	return found > 1 && failures % 2 ? best[1 + failures / 2 % (found - 1)] : best[0];
}
