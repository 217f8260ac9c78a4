/* Asks the kernel for each interface's route to an address. See tcp_route.h. */
#include "lib/protocol/tcp_route.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <stdlib.h>

#include "lib/base/util.h"

#define NO_ROUTE (-1)

struct route {
	int prefix;
	unsigned int interface;
};

static bool send_query(struct nl_sock *netlink, const struct address *remote,
		       const struct tcp_source *source)
{
	bool ipv4 = address_is_ipv4(remote);
	bool has_address = address_is_set(&source->address);
	int size = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct rtmsg header = { .rtm_family = ipv4 ? AF_INET : AF_INET6,
				.rtm_dst_len = size * 8,
				.rtm_src_len = has_address ? size * 8 : 0,
				.rtm_flags = RTM_F_FIB_MATCH };
	struct nl_msg *query = nlmsg_alloc_simple(RTM_GETROUTE, 0);
	bool sent =
		query && !nlmsg_append(query, &header, sizeof(header), NLMSG_ALIGNTO) &&
		!nla_put(query, RTA_DST, size, remote->bytes + sizeof(remote->bytes) - size) &&
		(!has_address || !nla_put(query, RTA_SRC, size,
					  source->address.bytes + sizeof(remote->bytes) - size)) &&
		(!source->interface || !nla_put_u32(query, RTA_OIF, source->interface)) &&
		nl_send_auto(netlink, query) >= 0;

	nlmsg_free(query);
	return sent;
}

/* The kernel has answered by the time that the query is sent, so this does not wait. */
static struct route find_route(struct nl_sock *netlink, const struct address *remote,
			       struct tcp_source source)
{
	struct route route = { NO_ROUTE, 0 };
	struct nlmsghdr *reply = NULL;
	struct sockaddr_nl from;
	int size = send_query(netlink, remote, &source)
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

/* The address is bound only if a rule for it gives a better route. Otherwise the kernel chooses. */
static int best_prefix(struct nl_sock *netlink, const struct address *remote,
		       struct tcp_source *source)
{
	struct tcp_source bare = { source->interface, { { 0 } } };
	int without = find_route(netlink, remote, bare).prefix;
	int with = address_is_ipv4(&source->address) == address_is_ipv4(remote)
			   ? find_route(netlink, remote, *source).prefix
			   : NO_ROUTE;

	if (with <= without)
		*source = bare;
	return MAX(with, without);
}

static bool has_interface(const struct tcp_source *sources, size_t count, unsigned int interface)
{
	for (size_t i = 0; i < count; i++)
		if (sources[i].interface == interface)
			return true;
	return false;
}

static size_t list_best(struct nl_sock *netlink, const struct address *remote,
			const struct tcp_source *own, size_t count, struct tcp_source *best)
{
	struct route unbound = find_route(netlink, remote, best[0]);
	int longest = unbound.prefix;
	size_t found = 1;

	for (size_t i = 0; i < count; i++) {
		struct tcp_source source = own[i];
		int prefix = best_prefix(netlink, remote, &source);

		if (prefix > longest) {
			longest = prefix;
			found = 0;
		} else if (prefix < longest || prefix == NO_ROUTE ||
			   (longest == unbound.prefix && source.interface == unbound.interface) ||
			   has_interface(best, found, source.interface)) {
			continue;
		}
		if (found < TCP_SOURCES_MAX)
			best[found++] = source;
	}
	return found;
}

size_t tcp_route_sources(const struct address *remote, const struct tcp_source *own, size_t count,
			 struct tcp_source best[TCP_SOURCES_MAX])
{
	struct nl_sock *netlink = count && !address_is_loopback(remote) ? nl_socket_alloc() : NULL;
	size_t found = 1;

	best[0] = (struct tcp_source){ 0 };
	if (netlink && !nl_connect(netlink, NETLINK_ROUTE) && !nl_socket_set_nonblocking(netlink)) {
		nl_socket_disable_auto_ack(netlink);
		found = list_best(netlink, remote, own, count, best);
	}
	nl_socket_free(netlink);
	return found;
}
