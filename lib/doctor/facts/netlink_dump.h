/*
 * One netlink dump, taken message by message. libnl's caches would hold a router's million routes
 * before we could look at one; here the reader stops when it has enough.
 */
#pragma once

#include <netlink/msg.h>

#define DUMP_MESSAGES_MAX 65536

/* Returns NL_OK or NL_STOP. */
typedef int dump_reader(struct nl_msg *message, void *context);

/* Frees the request, which may be NULL for lack of memory. Returns 0 or a libnl error. */
int netlink_dump(int protocol, struct nl_msg *request, dump_reader *reader, void *context);
