/* Carries out another daemon's order in a helper process, and sends the answer. See orders.h. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/core/path/peer_socket.h"
#include "daemon/doctor/helper.h"
#include "daemon/doctor/orders.h"
#include "daemon/doctor/probe_settings.h"
#include "daemon/log/log.h"

/* With the reports that their senders have yet to read. */
#define SERVERS_MAX 16

struct order_server {
	struct list node;
	struct tcp_stream *stream;
	struct helper *helper;
	struct event *deadline;
};

static void server_free(struct order_server *server)
{
	helper_cancel(server->helper);
	tcp_stream_close(server->stream);
	daemon_unwatch(server->deadline);
	list_remove(&server->node);
	free(server);
}

static void answer(struct tcp_stream *stream, enum order_status status, const void *report,
		   size_t size)
{
	const uint8_t head[] = { ORDER_ANSWER_TYPE, status };
	uint32_t length = htonl(sizeof(head) + size);

	tcp_stream_write(stream, &length, sizeof(length));
	tcp_stream_write(stream, head, sizeof(head));
	tcp_stream_write(stream, report, size);
}

/* The sender closes the connection when it has the answer. */
static void on_done(void *owner, struct evbuffer *output)
{
	struct order_server *server = owner;
	size_t size = evbuffer_get_length(output);
	const void *report = size <= ORDER_REPORT_MAX ? evbuffer_pullup(output, -1) : NULL;

	server->helper = NULL;
	if (report)
		answer(server->stream, ORDER_DONE, report, size);
	else
		answer(server->stream, ORDER_FAILED, "", 0);
}

static bool discard(void *server UNUSED, struct evbuffer *input)
{
	evbuffer_drain(input, SIZE_MAX);
	return false;
}

static void on_lost(void *server, int error UNUSED)
{
	server_free(server);
}

static void on_refused(void *server, struct fault fault UNUSED)
{
	server_free(server);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *server)
{
	server_free(server);
}

static enum order_status start(struct daemon *daemon, struct order_server *server,
			       const struct address *origin, const struct address *host)
{
	const struct probe_settings_text settings = probe_settings_format(&daemon->core->settings);
	const struct address_text from = address_format(origin), to = address_format(host);
	const struct helper_request request = {
		.job = JOB_ORDER,
		.args = { settings.text, from.text, address_is_set(host) ? to.text : NULL },
		.reserved = true,
		.done = on_done,
		.owner = server,
	};
	const struct timeval life = timeval_of(ORDER_GREETING_TIME + ORDER_ANSWER_TIME);
	size_t servers = 0;
	int error;

	if (address_is_set(host) &&
	    (!order_may_name(host) || !peer_socket_may_dial(daemon->core, host))) {
		log_line("refusing an order from %s to examine %s, which this host does not allow",
			 address_is_set(origin) ? from.text : "this host", to.text);
		return ORDER_NOT_ALLOWED;
	}
	list_each(other, &daemon->order_servers, struct order_server, node)
		servers++;
	server->deadline = evtimer_new(daemon->base, on_deadline, server);
	if (!server->deadline || event_add(server->deadline, &life))
		return ORDER_FAILED;
	error = servers <= SERVERS_MAX ? helper_start(daemon, &request, &server->helper) : -EBUSY;
	if (!error && address_is_set(host) && address_is_set(origin))
		log_line("examining %s for rdmactl doctor --hosts on %s", to.text, from.text);
	return !error ? ORDER_DONE : error == -EBUSY ? ORDER_BUSY : ORDER_FAILED;
}

void order_serve(struct daemon *daemon, struct tcp_stream *stream, const struct address *origin,
		 const struct address *host)
{
	static const struct tcp_stream_ops ops = { .read = discard,
						   .lost = on_lost,
						   .refused = on_refused };
	struct order_server *server = calloc(1, sizeof(*server));
	enum order_status status;

	if (!server) {
		tcp_stream_close(stream);
		return;
	}
	server->stream = stream;
	tcp_stream_set_owner(stream, &ops, server);
	list_init(&server->node);
	list_append(&daemon->order_servers, &server->node);
	status = start(daemon, server, origin, host);
	if (status != ORDER_DONE) {
		answer(stream, status, "", 0);
		server_free(server);
	}
}

void order_servers_close(struct daemon *daemon)
{
	list_each(server, &daemon->order_servers, struct order_server, node)
		server_free(server);
}
