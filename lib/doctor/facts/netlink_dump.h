/*
 * Runs a netlink dump and passes each message to a callback, which can stop it. libnl's caches are
 * not used, because they would load all of a router's million routes into memory.
 */
#pragma once

#include <net/if.h>
#include <netlink/msg.h>

#define DUMP_MESSAGES_MAX 65536

/* Returns NL_OK or NL_STOP. */
typedef int dump_reader(struct nl_msg *message, void *context);

/* Frees the request. A NULL request counts as out of memory. Returns 0 or a libnl error. */
int netlink_dump(int protocol, struct nl_msg *request, dump_reader *reader, void *context);
/* A request for an rtnetlink table, in every address family. Returns NULL if memory runs out. */
struct nl_msg *route_dump_request(int type, size_t header_size);
/* A request of RDMA netlink about one port, by its device's index. NULL if memory runs out. */
struct nl_msg *rdma_port_request(int command, uint32_t device, uint32_t port);
/*
 * Gets the name of a RoCE port's own interface. It is empty unless that is in the caller's network
 * namespace. Returns 0 or a libnl error.
 */
int rdma_port_interface(uint32_t device, uint32_t port, char name[IFNAMSIZ]);
