/*
 * An order asks another host's daemon for its facts, or to examine a third host. It is how
 * `rdmactl doctor --hosts` reaches a cluster. Each order has a TCP connection of its own, which is
 * admitted and framed as any peer socket is.
 *
 *	ordering daemon			examining daemon
 *					the peer protocol's HELLO, or its BYE
 *	ORDER, with an address or none
 *					ANSWER, with a status and then the report as JSON
 *
 * A daemon that predates orders sends BYE in place of the ANSWER. A report has only facts and the
 * results of probes. The rules run in rdmactl, so no other host can word a finding or a command.
 */
#pragma once

#include "lib/doctor/probe/probe.h"

/* These are the first byte of a message, and overlap no other type on a peer socket. */
#define ORDER_TYPE 0xe0
#define ORDER_ANSWER_TYPE 0xe1

#define ORDER_SIZE (1 + sizeof(struct address))
#define ORDER_REPORT_MAX (4 << 20)
/* For one control connection. */
#define ORDERS_MAX 1024
/* The time for the other daemon's HELLO, in which a SYN is sent three times; and for the rest. */
#define ORDER_GREETING_TIME (4 * SECOND)
#define ORDER_ANSWER_TIME (PROBE_RUN_TIME_MAX + 3 * SECOND)

/* The second byte of an ANSWER. These values are sent on the wire: append only. */
enum order_status {
	ORDER_DONE,
	ORDER_FAILED,
	ORDER_BUSY,
	ORDER_NOT_ALLOWED, /* the host to examine */
};

/* The caller frees the facts. An order with no address gives an empty run and no peer. */
struct order_report {
	struct facts *own, *peer;
	struct probe_run run;
};

/* Whether the address means the same single host to every daemon. */
bool order_may_name(const struct address *address);
/* Returns false if the message is not an order. */
bool order_decode(struct address *host, const uint8_t *bytes, size_t size);

/* Returns NULL if memory runs out. */
json_object *order_report_to_json(const struct order_report *report);
/* Returns 0, or -EINVAL with the reason in `error`, and then there is nothing to free. */
int order_report_parse(struct order_report *report, const char *text, struct read_error *error);
