/* Dials a daemon, sends it an order, and waits for the answer. See orders.h. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/path/peer_socket.h"
#include "daemon/doctor/orders.h"
#include "lib/doctor/probe/dial.h"

#define ANSWER_HEAD_SIZE 2
/* Of the reports that are arriving for one control connection, or wait to be read from it. */
#define REPORT_BYTES_MAX ((size_t)256 << 20)

struct order {
	struct order_sender *sender;
	struct list node;
	int64_t tag;
	struct tcp_stream *stream;
	struct timer deadline;
	bool connected, greeted;
	size_t reserved;
};

static void order_free(struct order *order)
{
	order->sender->count--;
	order->sender->report_bytes -= order->reserved;
	tcp_stream_close(order->stream);
	timer_stop(&order->deadline);
	list_remove(&order->node);
	free(order);
}

/* Returns false, so that the stream reads no more. */
static bool finish(struct order *order, enum contact contact, const char *text)
{
	order->sender->done(order->sender, order->tag, contact, text);
	order_free(order);
	return false;
}

static void on_refused(void *order, struct fault fault)
{
	finish(order, CONTACT_REFUSED, fault_describe(&fault).text);
}

static void on_lost(void *owner, int error)
{
	struct order *order = owner;

	if (order->connected)
		finish(order, CONTACT_BROKEN, error ? strerror(error) : "it closed the connection");
	else if (error == ECONNREFUSED)
		finish(order, CONTACT_NO_DAEMON, "");
	else
		finish(order, CONTACT_UNANSWERED, strerror(error));
}

static void on_deadline(void *owner)
{
	struct order *order = owner;

	if (order->connected)
		finish(order, CONTACT_BROKEN, "it accepted TCP but did not answer in time");
	else
		on_lost(order, ETIMEDOUT);
}

static void on_connected(void *owner, const struct address *local UNUSED)
{
	struct order *order = owner;

	order->connected = true;
}

static bool take_peer_message(struct order *order, const uint8_t *bytes, size_t size)
{
	struct peer_message message;
	struct rails rails;
	bool valid = peer_message_decode(&message, &rails, bytes, size) >= 0;

	if (valid && message.type == PEER_HELLO && !order->greeted) {
		order->greeted = true;
		timer_start(&order->deadline, ORDER_ANSWER_TIME);
		return true;
	}
	if (!valid || message.type != PEER_BYE)
		return finish(order, CONTACT_BROKEN, "it sent a malformed message");
	if (order->greeted && message.fault.reason == REASON_PROTOCOL)
		return finish(order, CONTACT_INCOMPATIBLE, "");
	if (message.fault.reason == REASON_NOT_ALLOWED && !message.fault.code)
		return finish(order, CONTACT_NOT_ALLOWED, "");
	message.fault = fault_mirror(message.fault);
	return finish(order, fault_is_refusal(&message.fault) ? CONTACT_REFUSED : CONTACT_BROKEN,
		      fault_describe(&message.fault).text);
}

static bool take_answer(struct order *order, enum order_status status, char *report)
{
	switch (status) {
	case ORDER_DONE:
		text_make_printable(report);
		return finish(order, CONTACT_MADE, report);
	case ORDER_BUSY:
		return finish(order, CONTACT_BUSY, "");
	case ORDER_NOT_ALLOWED:
		return finish(order, CONTACT_REFUSED,
			      "its [access] allow excludes the host to examine");
	default:
		return finish(order, CONTACT_BROKEN, "its helper process failed");
	}
}

static bool reserve(struct order *order, size_t size)
{
	struct order_sender *sender = order->sender;

	sender->report_bytes += size - order->reserved;
	order->reserved = size;
	return sender->report_bytes + sender->backlog(sender) <= REPORT_BYTES_MAX;
}

static bool read_frame(void *owner, struct evbuffer *input)
{
	struct order *order = owner;
	uint8_t *bytes;
	uint32_t size;
	bool more;

	if (evbuffer_copyout(input, &size, sizeof(size)) != sizeof(size))
		return false;
	size = ntohl(size);
	if (size < ANSWER_HEAD_SIZE || size > ANSWER_HEAD_SIZE + ORDER_REPORT_MAX)
		return finish(order, CONTACT_BROKEN, "its message is empty or too large");
	if (!reserve(order, size))
		return finish(order, CONTACT_BROKEN, "too many reports wait to be read here");
	if (evbuffer_get_length(input) < sizeof(size) + size)
		return false;
	bytes = calloc(1, size + 1);
	if (!bytes)
		return finish(order, CONTACT_BROKEN, "this host's rdmad is out of memory");
	evbuffer_drain(input, sizeof(size));
	evbuffer_remove(input, bytes, size);
	more = bytes[0] == ORDER_ANSWER_TYPE
		       ? take_answer(order, bytes[1], (char *)bytes + ANSWER_HEAD_SIZE)
		       : take_peer_message(order, bytes, size);
	free(bytes);
	return more;
}

static void dial(struct order *order, const struct address *examiner, const struct address *host)
{
	static const struct tcp_stream_ops ops = { .connected = on_connected,
						   .read = read_frame,
						   .lost = on_lost,
						   .refused = on_refused };
	const struct tcp_dial to = { .remote = *examiner, .segment_size = DIAL_SEGMENT_SIZE };
	static const uint8_t head[] = { 0, 0, 0, ORDER_SIZE, ORDER_TYPE };
	int error = tcp_stream_dial(order->sender->daemon, &to, &order->stream);

	if (error) {
		finish(order,
		       peer_socket_dial_fault(error).reason == REASON_SYSTEM ? CONTACT_BROKEN
									     : CONTACT_UNANSWERED,
		       strerror(-error));
		return;
	}
	tcp_stream_set_owner(order->stream, &ops, order);
	tcp_stream_write(order->stream, head, sizeof(head));
	tcp_stream_write(order->stream, host, sizeof(*host));
	timer_start(&order->deadline, ORDER_GREETING_TIME);
}

void order_send(struct order_sender *sender, int64_t tag, const struct address *examiner,
		const struct address *host)
{
	struct core *core = sender->daemon->core;
	struct order *order = malloc(sizeof(*order));

	if (!order) {
		sender->done(sender, tag, CONTACT_BROKEN, "this host's rdmad is out of memory");
		return;
	}
	*order = (struct order){ .sender = sender, .tag = tag };
	list_init(&order->node);
	list_append(&sender->orders, &order->node);
	sender->count++;
	timer_init(&order->deadline, &core->timers, on_deadline, order);
	if (peer_socket_may_dial(core, examiner) &&
	    (!address_is_set(host) || peer_socket_may_dial(core, host)))
		dial(order, examiner, host);
	else
		on_refused(order, FAULT_REFUSAL(REFUSAL_ADDRESS));
}

void orders_cancel(struct order_sender *sender)
{
	list_each(order, &sender->orders, struct order, node)
		order_free(order);
}
