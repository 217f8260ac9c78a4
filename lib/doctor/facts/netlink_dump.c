/* Each dump has its own socket, so a dump that is stopped early leaves no messages to drain. */
#include "lib/doctor/facts/netlink_dump.h"

#include <netlink/attr.h>
#include <netlink/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/time.h>

struct dump {
	dump_reader *reader;
	void *context;
	size_t count;
};

static int on_message(struct nl_msg *message, void *context)
{
	struct dump *dump = context;

	return ++dump->count > DUMP_MESSAGES_MAX ? -NLE_RANGE
						 : dump->reader(message, dump->context);
}

int netlink_dump(int protocol, struct nl_msg *request, dump_reader *reader, void *context)
{
	static const struct timeval timeout = { .tv_sec = 1 };
	struct dump dump = { .reader = reader, .context = context };
	struct nl_sock *socket = nl_socket_alloc();
	int status = socket && request ? nl_connect(socket, protocol) : -NLE_NOMEM;

	if (status >= 0 && setsockopt(nl_socket_get_fd(socket), SOL_SOCKET, SO_RCVTIMEO, &timeout,
				      sizeof(timeout)))
		status = -NLE_BAD_SOCK;
	if (status >= 0)
		status = nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, on_message, &dump);
	if (status >= 0) {
		nl_socket_disable_auto_ack(socket);
		status = nl_send_auto(socket, request);
	}
	if (status >= 0)
		status = nl_recvmsgs_default(socket);
	nlmsg_free(request);
	nl_socket_free(socket);
	return status < 0 ? status : 0;
}

struct nl_msg *route_dump_request(int type, size_t header_size)
{
	struct nl_msg *request = nlmsg_alloc_simple(type, NLM_F_DUMP);

	/* A new message's header is all zeros, which asks for every address family. */
	if (request && !nlmsg_reserve(request, header_size, NLMSG_ALIGNTO)) {
		nlmsg_free(request);
		return NULL;
	}
	return request;
}

struct nl_msg *rdma_port_request(int command, uint32_t device, uint32_t port)
{
	struct nl_msg *request = nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), 0);

	if (request && (nla_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, device) ||
			nla_put_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX, port))) {
		nlmsg_free(request);
		return NULL;
	}
	return request;
}

static int on_port(struct nl_msg *message, void *name)
{
	struct nlattr *found = nlmsg_find_attr(nlmsg_hdr(message), 0, RDMA_NLDEV_ATTR_NDEV_NAME);

	if (found)
		nla_strlcpy(name, found, IFNAMSIZ);
	return NL_STOP;
}

int rdma_port_interface(uint32_t device, uint32_t port, char name[IFNAMSIZ])
{
	name[0] = '\0';
	return netlink_dump(NETLINK_RDMA, rdma_port_request(RDMA_NLDEV_CMD_PORT_GET, device, port),
			    on_port, name);
}
