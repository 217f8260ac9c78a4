/* Copies bytes between a helper's socket and a TCP stream. See relay.h. */
#include "daemon/doctor/relay.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/core/path/peer_socket.h"
#include "daemon/doctor/helper.h"
#include "daemon/io/stream.h"
#include "lib/doctor/probe/dial.h"

#define RELAY_LIFE ((HELPER_LIFE_S + 1) * SECOND)
/* In each direction. The two sides take turns, and the largest message is a host's facts. */
#define UNSENT_MAX (FACTS_TEXT_MAX + (1 << 20))

struct relay {
	struct daemon *daemon;
	struct list node;
	struct bufferevent *helper;   /* NULL once the helper has closed */
	struct tcp_stream *stream;    /* NULL before the dial, and once it is lost */
	bool awaits_address, relayed; /* the second: the helper has had bytes from the peer */
	struct event *deadline;
};

static void relay_free(struct relay *relay)
{
	if (relay->helper)
		bufferevent_free(relay->helper);
	tcp_stream_close(relay->stream);
	daemon_unwatch(relay->deadline);
	list_remove(&relay->node);
	free(relay);
}

static void free_if_done(void *owner)
{
	struct relay *relay = owner;

	if (relay->helper
		    ? !relay->stream && !relay->awaits_address && !stream_unsent(relay->helper)
		    : !relay->stream || !tcp_stream_unsent(relay->stream))
		relay_free(relay);
}

/* Only a helper that has read nothing yet can be told why. */
static void end_stream(struct relay *relay, struct fault fault)
{
	/* The helper takes a refusal for the other daemon's, and mirrors it back. */
	struct peer_message bye = { .type = PEER_BYE,
				    .fault = fault_is_refusal(&fault) ? fault_mirror(fault)
								      : fault };
	uint8_t frame[PEER_FRAME_MAX];

	if (relay->helper && !relay->relayed)
		bufferevent_write(relay->helper, frame, peer_frame_encode(&bye, frame));
	tcp_stream_close(relay->stream);
	relay->stream = NULL;
	free_if_done(relay);
}

static bool from_peer(void *owner, struct evbuffer *input)
{
	struct relay *relay = owner;

	relay->relayed |= evbuffer_get_length(input) > 0;
	if (!relay->helper)
		evbuffer_drain(input, SIZE_MAX);
	else if (stream_unsent(relay->helper) > UNSENT_MAX ||
		 bufferevent_write_buffer(relay->helper, input))
		relay_free(relay);
	return false;
}

static void on_lost(void *relay, int error)
{
	end_stream(relay, FAULT_CODE(REASON_LINK_LOST, error));
}

static void on_refused(void *relay, struct fault fault)
{
	end_stream(relay, fault);
}

static const struct tcp_stream_ops ops = {
	.read = from_peer, .lost = on_lost, .refused = on_refused, .sent = free_if_done
};

static void dial_peer(struct relay *relay, struct evbuffer *input)
{
	struct tcp_dial dial = { .segment_size = DIAL_SEGMENT_SIZE };
	int error;

	if (evbuffer_get_length(input) < sizeof(dial.remote))
		return;
	evbuffer_remove(input, &dial.remote, sizeof(dial.remote));
	relay->awaits_address = false;
	error = peer_socket_may_dial(relay->daemon->core, &dial.remote)
			? tcp_stream_dial(relay->daemon, &dial, &relay->stream)
			: DIAL_NOT_ALLOWED;
	if (error)
		end_stream(relay, peer_socket_dial_fault(error));
	else
		tcp_stream_set_owner(relay->stream, &ops, relay);
}

static void from_helper(struct bufferevent *helper, void *owner)
{
	struct evbuffer *input = bufferevent_get_input(helper);
	size_t size = evbuffer_get_length(input);
	struct relay *relay = owner;
	const void *bytes;

	if (relay->awaits_address) {
		dial_peer(relay, input);
		return;
	}
	bytes = evbuffer_pullup(input, -1);
	if (relay->stream && (!bytes || tcp_stream_unsent(relay->stream) > UNSENT_MAX))
		tcp_stream_overflow(relay->stream);
	else if (relay->stream)
		tcp_stream_write(relay->stream, bytes, size);
	evbuffer_drain(input, size);
}

static void on_helper_written(struct bufferevent *helper UNUSED, void *relay)
{
	free_if_done(relay);
}

static void on_helper_event(struct bufferevent *helper, short what, void *owner)
{
	struct relay *relay = owner;

	/* A helper that has closed may have left its last message to be read. */
	if (what & BEV_EVENT_WRITING)
		return;
	bufferevent_free(helper);
	relay->helper = NULL;
	free_if_done(relay);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *relay)
{
	relay_free(relay);
}

static int open_pair(struct relay *relay)
{
	struct timeval life = timeval_of(RELAY_LIFE);
	struct event_base *base = relay->daemon->base;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return -errno;
	relay->helper = bufferevent_socket_new(base, ends[0], BEV_OPT_CLOSE_ON_FREE);
	relay->deadline = evtimer_new(base, on_deadline, relay);
	if (relay->helper && relay->deadline && !event_add(relay->deadline, &life) &&
	    !bufferevent_enable(relay->helper, EV_READ)) {
		bufferevent_setcb(relay->helper, from_helper, on_helper_written, on_helper_event,
				  relay);
		return ends[1];
	}
	if (!relay->helper)
		close(ends[0]);
	close(ends[1]);
	return -ENOMEM;
}

int relay_open(struct daemon *daemon, struct tcp_stream *stream)
{
	struct relay *relay = malloc(sizeof(*relay));
	int fd;

	if (!relay) {
		tcp_stream_close(stream);
		return -ENOMEM;
	}
	*relay = (struct relay){
		.daemon = daemon, .stream = stream, .awaits_address = !stream, .relayed = stream
	};
	list_init(&relay->node);
	list_append(&daemon->relays, &relay->node);
	if (stream)
		tcp_stream_set_owner(stream, &ops, relay);
	fd = open_pair(relay);
	if (fd < 0)
		relay_free(relay);
	return fd;
}

void relays_close(struct daemon *daemon)
{
	list_each(relay, &daemon->relays, struct relay, node)
		relay_free(relay);
}
