/*
 * The daemon's two parts in an order (lib/doctor/probe/order.h): sending one for an administrator,
 * and carrying one out for another daemon. The daemon passes reports on, and never parses them.
 *
 * An order crosses three hosts, and each applies its own `allow`. The sender must allow both of the
 * others. The examiner must allow the sender and the host to examine. That host must allow the
 * examiner, and the sender too, whose address the examiner passes on. It judges that address as if
 * the sender had called, also without `allow`. So an order gives the sender nothing that the daemon
 * would refuse its own `rdmactl doctor HOST`. A firewall, though, sees only the examiner.
 */
#pragma once

#include "daemon/io/tcp_stream.h"
#include "lib/doctor/probe/order.h"

/* The orders that one control connection has in progress. */
struct order_sender {
	struct daemon *daemon;
	struct list orders;
	size_t count, report_bytes;
	/* With CONTACT_MADE the text is the report, and otherwise the problem. It is printable. */
	void (*done)(struct order_sender *sender, int64_t tag, enum contact contact,
		     const char *text);
	/* How many bytes of earlier reports the owner still holds. */
	size_t (*backlog)(struct order_sender *sender);
};

/* order_sender.c. An unset `host` asks only for facts. It may call `done` before it returns. */
void order_send(struct order_sender *sender, int64_t tag, const struct address *examiner,
		const struct address *host);
/* Ends every order without calling `done`. The examiners then stop too. */
void orders_cancel(struct order_sender *sender);

/* order_server.c. It takes the stream. `origin` is unset if this host sent the order itself. */
void order_serve(struct daemon *daemon, struct tcp_stream *stream, const struct address *origin,
		 const struct address *host);
void order_servers_close(struct daemon *daemon);

/* order_job.c: what the helper process does. It prints the report. */
bool order_job_run(struct probe_request *request, const char *host);
