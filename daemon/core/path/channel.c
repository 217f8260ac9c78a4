/* Opens and closes channels, and numbers their messages. See channel.h. */
#include "daemon/core/path/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/carriers.h"

/* More messages than a daemon can send. */
#define SEQUENCES_PER_USEC 16

/* The other daemon may remember the numbers of an earlier object for this peer. */
void channels_begin(struct peer *peer)
{
	peer->channels.last_sent = (uint64_t)system_now() * SEQUENCES_PER_USEC;
}

static uint64_t features_of(const struct peer *peer)
{
	uint64_t features = 0;

	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		features |= sock->features;
	return features;
}

bool channels_are_wanted(const struct peer *peer)
{
	uint64_t features = features_of(peer);

	return (features & PEER_FEATURE_CHANNELS) && !peer_is_self(peer) &&
	       ((features & PEER_FEATURE_WANTS_CHANNELS) ||
		peer->core->peer_count >= peer->core->settings.share_tcp_from);
}

bool channels_any_dialled(const struct peer *peer)
{
	list_each(path, &peer->paths, struct path, node)
		if (path->dialled && path_has_channel(path))
			return true;
	return false;
}

static struct peer_socket describe(struct peer *peer, uint64_t id, bool dialled,
				   const struct address *local, const struct address *remote)
{
	return (struct peer_socket){ .core = peer->core,
				     .peer = peer,
				     .channel = id,
				     .dialled = dialled,
				     .connected = true,
				     .local = *local,
				     .remote = *remote };
}

static struct peer_socket *channel_new(const struct peer_socket *description)
{
	struct peer_socket *channel = malloc(sizeof(*channel));

	if (!channel)
		return NULL;
	*channel = *description;
	channel->features = features_of(channel->peer);
	channel->serial = ++channel->core->last_socket_serial;
	return channel;
}

/* If it cannot, the path dials a TCP connection, and reports any refusal from that. */
void channel_open_if_wanted(struct path *path)
{
	struct peer_socket description, *channel;

	if (path_has_channel(path) || path->state == PATH_UP || (path->sock && !path->sock->peer) ||
	    !channels_are_wanted(path->peer) || !carriers_are_ready(path->peer) ||
	    !peer_socket_may_dial(path->core, &path->remote))
		return;
	description =
		describe(path->peer, core_token(path->core), true, &path->local, &path->remote);
	channel = description.channel ? channel_new(&description) : NULL;
	if (!channel)
		return;
	if (path->sock)
		path->sock->path = NULL;
	path->sock = channel;
	path->said_idle = path->peer_idle = false;
	channel->path = path;
	timer_kick(&path->peer->channels.review);
}

void channel_send(struct peer_socket *channel, const struct peer_message *message)
{
	struct peer_message copy = *message;

	channel->carried_connections |= id_is_set(&message->end.id);
	copy.channel = (struct channel_header){ .id = channel->channel,
						.sequence = ++channel->peer->channels.last_sent,
						.from_dialler = channel->dialled,
						.local = channel->local,
						.remote = channel->remote };
	carriers_send(channel->peer, channel->dialled, &copy);
}

static void say_bye(struct peer_socket *channel, struct fault fault)
{
	channel_send(channel, &(struct peer_message){ .type = PEER_BYE, .fault = fault });
}

void channel_free(struct peer_socket *channel, struct fault fault)
{
	say_bye(channel, fault);
	if (channel->path)
		channel->path->sock = NULL;
	free(channel);
}

/* Returns the bit as it was. */
static bool mark_received(struct channels *channels, uint64_t sequence, bool received)
{
	uint64_t *word = &channels->received[sequence % SEQUENCE_WINDOW / 64];
	uint64_t bit = 1ULL << sequence % 64, old = *word & bit;

	*word = received ? *word | bit : *word & ~bit;
	return old;
}

/* One that is older than the window may be no copy, so it is treated as lost. */
static bool is_first_copy(struct peer *peer, uint64_t sequence)
{
	struct channels *channels = &peer->channels;

	if (sequence <= channels->last_received) {
		if (channels->last_received - sequence < SEQUENCE_WINDOW)
			return !mark_received(channels, sequence, true);
		peer->resync = true;
		return false;
	}
	if (sequence - channels->last_received >= SEQUENCE_WINDOW)
		memset(channels->received, 0, sizeof(channels->received));
	else
		while (++channels->last_received < sequence)
			mark_received(channels, channels->last_received, false);
	channels->last_received = sequence;
	mark_received(channels, sequence, true);
	return true;
}

/* Its addresses must be those that a TCP connection for the path could have had. */
static struct peer_socket *accept_channel(struct peer_socket *description)
{
	struct peer_socket *channel;

	if (!rails_find(&description->peer->rails, &description->remote)) {
		say_bye(description, FAULT_REMOTE(REASON_ADDRESS_REMOVED));
		return NULL;
	}
	if (!peer_socket_is_allowed(description) || peer_socket_is_local(description)) {
		say_bye(description, FAULT(REASON_NOT_ALLOWED));
		return NULL;
	}
	channel = channel_new(description);
	if (channel && path_of_socket(channel))
		return channel;
	free(channel);
	say_bye(description, FAULT(REASON_LINK_LOST));
	return NULL;
}

void channel_receive(struct peer_socket *carrier, const struct peer_message *message)
{
	const struct channel_header *header = &message->channel;
	struct peer_socket description = describe(carrier->peer, header->id, !header->from_dialler,
						  &header->remote, &header->local);
	struct peer_socket *channel = NULL;
	struct path *path;

	if (!is_first_copy(carrier->peer, header->sequence))
		return;
	path = path_find(carrier->peer, &description.local, &description.remote,
			 description.dialled);
	if (path && path->sock && path->sock->channel == header->id)
		channel = path->sock;
	else if (header->from_dialler && message->type == PEER_OFFER &&
		 !id_is_set(&message->end.id))
		channel = accept_channel(&description);
	else if (message->type != PEER_BYE)
		say_bye(&description, FAULT(REASON_LINK_LOST));
	if (!channel)
		return;
	channel->carried_connections |= id_is_set(&message->end.id);
	peer_socket_dispatch(channel, message);
}

/* Returns whether there was any. */
static bool close_up_to(struct peer *peer, uint64_t serial, struct fault fault)
{
	bool any = false;

	list_each(path, &peer->paths, struct path, node) {
		if (!path_has_channel(path) || path->sock->serial > serial)
			continue;
		any = true;
		peer_socket_close(path->sock, fault);
	}
	return any;
}

void channels_lose_carriers(struct peer *peer, struct fault fault)
{
	peer->channels.cut_serial = peer->core->last_socket_serial;
	peer->channels.cut_fault = fault;
	timer_kick(&peer->channels.review);
}

void channels_close_cut(struct peer *peer)
{
	struct channels *channels = &peer->channels;

	channels->peer_is_unaware |= close_up_to(peer, channels->cut_serial, channels->cut_fault);
}

void channels_forget_daemon(struct peer *peer)
{
	channels_close_cut(peer);
	peer->channels.peer_is_unaware = false;
	peer->channels.last_received = 0;
}

void channels_report_loss(struct peer_socket *carrier)
{
	if (carrier->peer->channels.peer_is_unaware)
		io_peer_send(carrier, &(struct peer_message){ .type = PEER_CHANNELS_LOST });
	carrier->peer->channels.peer_is_unaware = false;
}

void channels_close_older(struct peer_socket *carrier)
{
	close_up_to(carrier->peer, carrier->serial, FAULT_CODE(REASON_LINK_LOST, ECONNRESET));
}
