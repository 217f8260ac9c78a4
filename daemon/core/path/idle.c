/*
 * Fewer heartbeats on idle paths, on a host whose paths would exceed its budget of heartbeats.
 *
 * Such a path rests: after each answered heartbeat it waits for its share of the budget. An
 * unanswered one is followed by others at the full rate, as on any path.
 *
 * A dialled path rests only if its connections are idle at both ends, and each end is taken for
 * busy until it has said otherwise. The end that wants to rest sends ASK_IDLE. The other answers
 * IDLE if that is so, and then owes it a BUSY. So nothing is sent while a path stays idle, and a
 * host within its budget neither asks its peers nor its libraries. The same holds for the
 * acceptor's mirror, unless it has a channel: then it leaves the full rate to the dialler.
 *
 * A busy path fails early only while another answers in time (heartbeat.c), so it keeps one other
 * path from resting, as its witness.
 */
#include "daemon/core/path/path.h"

static void beat_now(struct path *path)
{
	if (path->resting && !path->beats_missed)
		timer_kick(&path->heartbeat);
}

static void keep_witness(const struct path *path)
{
	struct path *witness = NULL;

	if (!path->dialled)
		return;
	list_each(other, &path->peer->paths, struct path, node) {
		if (other == path || !other->dialled || other->state != PATH_UP)
			continue;
		witness = other;
		if (!rails_same_port(&other->rail, &path->rail))
			break;
	}
	if (!witness)
		return;
	witness->witness_until = system_now() + 2 * IDLE_CHECK_INTERVAL;
	beat_now(witness);
}

static bool is_idle_at_both_ends(struct path *path)
{
	if (!path->core->upcalls->connections_are_idle(path))
		return false;
	if (!path->peer_idle && (path->sock->features & PEER_FEATURE_IDLE_PATHS))
		path_send(path, (struct peer_message){ .type = PEER_ASK_IDLE });
	return path->peer_idle;
}

usec_t paths_rest_interval(const struct core *core)
{
	usec_t interval = core->paths_up * SECOND / core->settings.heartbeat_budget;

	return interval > core->settings.heartbeat_interval ? interval : 0;
}

/* Over a channel, the dialler's report of silence arrives even if the rail is dead. */
static bool needs_full_rate(struct path *path)
{
	return !list_empty(&path->connections) && (path->dialled || !path_has_channel(path)) &&
	       !is_idle_at_both_ends(path);
}

void path_consider_resting(struct path *path)
{
	usec_t interval = paths_rest_interval(path->core);
	usec_t now = system_now();

	path->resting = false;
	if (!interval || now < path->busy_until)
		return;
	if (needs_full_rate(path)) {
		path->busy_until = now + IDLE_CHECK_INTERVAL;
		keep_witness(path);
	} else if (now >= path->witness_until) {
		path->resting = true;
		path->beats_in_time = 0;
		timer_start(&path->heartbeat, interval);
	}
}

static void wake(struct path *path)
{
	if (path->resting)
		keep_witness(path);
	beat_now(path);
}

void path_note_traffic(struct path *path)
{
	if (path->said_idle)
		path_send(path, (struct peer_message){ .type = PEER_BUSY });
	path->said_idle = false;
	path->peer->standby_until = 0;
	wake(path);
}

void paths_doubt_idleness(struct peer *peer)
{
	list_each(path, &peer->paths, struct path, node) {
		if (path->peer_idle)
			beat_now(path);
		path->peer_idle = false;
	}
}

void paths_end_rest(struct peer *peer)
{
	list_each(path, &peer->paths, struct path, node)
		beat_now(path);
}

/* On a channel, an IDLE can arrive by one carrier after a later BUSY has come by another. */
static bool is_outdated(struct path *path, const struct peer_message *message)
{
	if (message->type == PEER_ASK_IDLE || !message->channel.id)
		return false;
	path->traffic_sequence = MAX(path->traffic_sequence, message->channel.sequence);
	return message->channel.sequence < path->traffic_sequence;
}

void path_receive_traffic(struct path *path, const struct peer_message *message)
{
	if (is_outdated(path, message))
		return;
	if (message->type == PEER_IDLE) {
		path->peer_idle = true;
	} else if (message->type == PEER_BUSY) {
		path->peer_idle = false;
		wake(path);
	} else if (path->core->upcalls->connections_are_idle(path)) {
		path->said_idle = true;
		path_send(path, (struct peer_message){ .type = PEER_IDLE });
	}
}
