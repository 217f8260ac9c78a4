/*
 * A path that is up: heartbeats, and the timed WRITEs of rdmactl ping. The peer's adapter
 * acknowledges them, so a slow or stopped daemon there does not look like a dead cable.
 */
#include "daemon/core/common/io.h"
#include "daemon/core/path/ping.h"
#include "daemon/core/path/watch.h"
#include "lib/base/system.h"

#define EARLY_BEATS_MIN 2

static bool post(struct path *path, uint32_t size, enum probe_tag tag)
{
	int error = io_probe_post(path->probe_qp, size, tag);

	if (error)
		path_fail(path, FAULT_CODE(REASON_QP_FAILED, -error));
	return !error;
}

/*
 * A path fails after a third of the usual missed heartbeats if its connections could move. Another
 * path must have answered in time all the while, which shows that neither host has paused. A path
 * that has lately been slow gets the full count, unless the traffic that made it slow has stopped.
 */
static bool may_fail_early(const struct path *path, unsigned int missed, unsigned int quiet_beats)
{
	unsigned int enough = MAX(path->core->settings.heartbeats_missed / 3, EARLY_BEATS_MIN);

	if (!path->dialled || missed < enough)
		return false;
	if (system_now() < path->slow_until && quiet_beats < enough)
		return false;
	list_each(other, &path->peer->paths, struct path, node)
		if (other->dialled && other->state == PATH_UP && other->beats_in_time >= enough)
			return path->core->upcalls->has_movable_connection(path);
	return false;
}

/*
 * Silence is counted in beats, not in time, so that a pause of this daemon is not taken for it.
 * Waiting for RETRY_EXC alone would be slow on adapters with a floor under their ACK timeout.
 */
void path_on_heartbeat(void *owner)
{
	uint32_t size = PROBE_SMALL_SIZE; /* some virtual fabrics drop empty packets */
	struct path *path = owner;
	unsigned int quiet_beats = path_sample_load(path) ? path->load.quiet_beats : 0;

	path->beats_in_time = path->beats_missed || path->resting
				      ? 0
				      : MIN(path->beats_in_time + 1, HEARTBEATS_MISSED_MAX);
	if (path->beats_missed >= path->core->settings.heartbeats_missed ||
	    may_fail_early(path, path->beats_missed, quiet_beats)) {
		path_fail(path, FAULT(REASON_PATH_SILENT));
		return;
	}
	if (path->beats_missed == 1)
		paths_end_rest(path->peer);
	path->beats_missed++;
	timer_start(&path->heartbeat, path->core->settings.heartbeat_interval);
	if (path->beats_posted >= HEARTBEATS_POSTED_MAX)
		return;
	path->beat_time = system_now();
	path->beats_posted++;
	if (watch_wants_large_heartbeat(path)) {
		path->large_beat_time = path->beat_time;
		size = PROBE_PACKETS * path->mtu;
	}
	post(path, size, TAG_HEARTBEAT);
}

/* The heartbeat that has just left is in `beats_missed` already, and is not late yet. */
void path_on_load(struct path *path)
{
	if (path->beats_missed &&
	    may_fail_early(path, path->beats_missed - 1, path->load.quiet_beats))
		path_fail(path, FAULT(REASON_PATH_SILENT));
}

bool path_misses_heartbeats(const struct path *path)
{
	return path->beats_missed > EARLY_BEATS_MIN;
}

static uint32_t since(usec_t then)
{
	return MIN(MAX(system_now() - then, 1), UINT32_MAX);
}

static void measure(struct path *path, uint32_t size, enum probe_tag tag)
{
	path->echo.measuring = true;
	path->echo.posted = system_now();
	post(path, size, tag);
}

static void send_pong(struct path *path)
{
	path_send(path, (struct peer_message){ .type = PEER_PONG,
					       .token = path->echo.token,
					       .times = path->echo.out });
}

/* One direction at a time, so that neither is timed while the other is using the path. */
static void finish_measuring(struct path *path)
{
	path->echo.measuring = false;
	if (!path->dialled) {
		send_pong(path);
		return;
	}
	path->echo.awaiting_peer = true;
	path_send(path, (struct peer_message){ .type = PEER_PING, .token = path->echo.token });
}

void path_heartbeat_completed(struct path *path, uint64_t tag, struct fault fault)
{
	if (fault.reason) {
		fault.reason =
			tag == TAG_ECHO_LARGE ? REASON_LARGE_PROBE_FAILED : REASON_PATH_SILENT;
		path_fail(path, fault);
		return;
	}
	if (path->beats_missed > 1)
		path->slow_until = system_now() + SLOWNESS_MEMORY;
	path->beats_missed = 0;
	if (tag == TAG_HEARTBEAT && !--path->beats_posted) {
		uint32_t sample = since(path->beat_time);

		if (path->beat_time != path->large_beat_time)
			path->round_trip_us = path->round_trip_us
						      ? (7ULL * path->round_trip_us + sample) / 8
						      : sample;
		path_consider_resting(path);
	} else if (tag == TAG_ECHO_SMALL) {
		path->echo.out.small_us = since(path->echo.posted);
		measure(path, PROBE_PACKETS * path->mtu, TAG_ECHO_LARGE);
	} else if (tag == TAG_ECHO_LARGE) {
		path->echo.out.large_us = since(path->echo.posted);
		finish_measuring(path);
	}
}

void path_start_echo(struct path *path)
{
	if (path->echo.measuring)
		return;
	path->echo = (struct echo){ .token = core_token(path->core) };
	measure(path, PROBE_SMALL_SIZE, TAG_ECHO_SMALL);
}

void path_receive_echo(struct path *path, const struct peer_message *message)
{
	struct echo *echo = &path->echo;

	if (message->type == PEER_PING && !path->dialled && path->state == PATH_UP) {
		path_start_echo(path);
		echo->token = message->token;
	} else if (message->type == PEER_PONG && echo->awaiting_peer &&
		   message->token == echo->token) {
		echo->awaiting_peer = false;
		echo->back = message->times;
		pings_review(path->core);
	}
}
