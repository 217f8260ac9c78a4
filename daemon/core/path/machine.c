/*
 * The state machine of a path.
 *
 *	PATH_CONNECTING --> PATH_UP <--> PATH_DOWN
 *	       '----------------------------^
 *
 * The dialler's `step` timer drives it: each step checks the rails, dials the socket if there is
 * none, and starts an attempt. A path that is up stays up during a retest, with its old probe QP.
 *
 * A path that is down need not be silent. If only its socket was lost, RDMA may well pass, so its
 * connections are neither stalled nor moved. `silence` records the difference.
 */
#include <assert.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/cause.h"
#include "daemon/core/path/channel.h"
#include "daemon/core/path/ping.h"
#include "daemon/core/path/watch.h"

static void enter(struct path *path, enum path_state state)
{
	static const bool allowed[PATH_STATE_COUNT][PATH_STATE_COUNT] = {
		[PATH_CONNECTING] = { [PATH_UP] = true, [PATH_DOWN] = true },
		[PATH_UP] = { [PATH_DOWN] = true },
		[PATH_DOWN] = { [PATH_UP] = true },
	};

	assert(allowed[path->state][state]);
	assert((state == PATH_UP) == (path->probe_qp != NULL));
	path->core->paths_up += (state == PATH_UP) - (path->state == PATH_UP);
	if (path->dialled)
		path->core->dialled_paths_down += (state == PATH_DOWN) - (path->state == PATH_DOWN);
	path->state = state;
	path->changed = system_now();
	timer_kick(&path->peer->review);
}

/* The peer may notice the loss of the socket later, and must not take that time for silence. */
static void keep_old_probe_qp(struct path *path, const struct fault *fault)
{
	path_drop_old_probe_qp(path);
	path->old_probe_qp = path->probe_qp;
	path->probe_qp = NULL;
	timer_start(&path->old_probe_qp_expiry, OLD_PROBE_QP_LIFE);
	/* TCP has given up between two rare heartbeats, so the cable may be dead. */
	if (path->resting && fault->reason == REASON_HOST_UNREACHABLE)
		path->doubted = !io_probe_post(path->old_probe_qp, PROBE_SMALL_SIZE, TAG_HEARTBEAT);
}

static usec_t redial_delay(const struct path *path)
{
	/* Housekeeping counts a standby, and a path that connections would return to, as used. */
	bool wanted = path->pings || !list_empty(&path->connections) || watch_has_turn(path) ||
		      system_now() - path->last_used < 2 * HOUSEKEEPING_INTERVAL;

	if (path->watched && !wanted)
		return watch_redial_delay(path);
	return backoff(path->core->settings.backoff_first,
		       wanted ? PATH_BACKOFF_MAX : UNUSED_PATH_BACKOFF_MAX, path->failures_in_row);
}

static void report_over(struct path *path, uint32_t attempt, struct fault fault)
{
	path_send(path,
		  (struct peer_message){ .type = PEER_STATE, .attempt = attempt, .fault = fault });
}

static usec_t hold_down(const struct path *path)
{
	const struct settings *settings = &path->core->settings;
	unsigned int doublings = MIN(MAX(path->flaps, 1) - 1, 20);

	return MIN(settings->hold_down_first << doublings, settings->hold_down_max);
}

bool path_is_steady(const struct path *path)
{
	return path->state == PATH_UP && system_now() - path->changed >= hold_down(path);
}

static usec_t loss_hold_down(const struct path *path)
{
	unsigned int doublings = MIN(MAX(path->times_avoided, 1) - 1, 20);

	return MIN(LOSS_HOLD_DOWN_FIRST << doublings, path->core->settings.hold_down_max);
}

void path_review_loss(struct path *path)
{
	usec_t now = system_now(), clean_for = now - path->last_lossy;
	bool keeps_losing = path->lossy && now - path->lossy_since >= LOSS_PATIENCE;
	bool avoided = keeps_losing || (path->avoided && clean_for < loss_hold_down(path));

	if (avoided && !path->avoided)
		path->times_avoided = clean_for > loss_hold_down(path) + FLAP_MEMORY
					      ? 1
					      : path->times_avoided + 1;
	if (keeps_losing)
		path->last_lossy = now;
	if (avoided != path->avoided)
		timer_kick(&path->peer->review);
	path->avoided = avoided;
}

static bool is_of_rail(const struct fault *fault)
{
	return fault->reason == REASON_LINK_DOWN || fault->reason == REASON_ADDRESS_REMOVED ||
	       fault->reason == REASON_DEVICE_REMOVED;
}

/* Only a rail, or a WRITE on a proven QP, shows that RDMA does not pass. */
static bool shows_silence(const struct path *path, const struct fault *fault)
{
	bool unanswered =
		fault->reason == REASON_PATH_SILENT || fault->reason == REASON_LARGE_PROBE_FAILED;

	return is_of_rail(fault) || ((path->state == PATH_UP || path->doubted) && unanswered);
}

static void count_flap(struct path *path)
{
	if (system_now() - path->changed > hold_down(path) + FLAP_MEMORY)
		path->flaps = 0;
	path->flaps++;
}

static void stop_probing(struct path *path, struct fault fault)
{
	if (path->probe_qp)
		report_over(path, path->live_attempt, fault);
	if (path->handshake)
		report_over(path, path->attempt, fault);
	path_end_attempt(path);
	path_drop_probe_qp(path);
	if (is_of_rail(&fault))
		path_drop_old_probe_qp(path);
	path_reset_fallbacks(path, path->mtu);
}

void path_fail(struct path *path, struct fault fault)
{
	/* Some reasons give the cause, as when the peer's link is down. */
	bool new_cause = !fault_is_of_path(&fault) && fault.reason != path->fault.reason;
	bool falls_silent = !path->silence.reason && shows_silence(path, &fault);

	fault = path_note_failure(path, fault);
	stop_probing(path, fault);
	path->fault = fault;
	path->lossy = false;
	path->failures++;
	if (path->dialled)
		timer_start(&path->step, redial_delay(path));
	path->failures_in_row++;
	if (falls_silent)
		path->silence = fault;
	path->outages += falls_silent;
	pings_review(path->core);

	if (path->state == PATH_UP && falls_silent)
		count_flap(path);
	if (path->state != PATH_DOWN) {
		enter(path, PATH_DOWN);
		path_notice(path, NOTICE_PATH_DOWN, fault);
	} else if (falls_silent) {
		timer_kick(&path->peer->review);
	}
	/* An acceptor's connections can have handshakes while its own view of the path is down. */
	if (falls_silent || path->handshakes)
		path->core->upcalls->path_news(path, NEWS_PATH_DOWN);
	if (new_cause)
		path->core->upcalls->path_cause(path, fault, false);
}

void path_socket_lost(struct path *path, struct fault fault)
{
	path_forget_cause(path, false);
	path->said_idle = path->peer_idle = false;
	if (!path->dialled)
		path->attempt = path->live_attempt = 0;
	/* The dialler has retired the path, which is no fault. */
	if (!path->dialled && fault.reason == REASON_CLOSED && list_empty(&path->connections)) {
		path_free(path);
		return;
	}
	if (fault.reason == REASON_CLOSED)
		fault = FAULT(REASON_LINK_LOST);
	/* With slow heartbeats, TCP is the first to give up on a dead cable. */
	if (fault.reason == REASON_HOST_UNREACHABLE && path_misses_heartbeats(path))
		fault = FAULT(REASON_PATH_SILENT);
	else if (path->probe_qp && (fault.reason != REASON_LINK_LOST || fault.code))
		keep_old_probe_qp(path, &fault); /* unless the peer closed the socket itself */
	path_fail(path, fault);
}

void path_settle_doubt(struct path *path, struct fault fault)
{
	if (fault.reason) {
		fault.reason = REASON_PATH_SILENT;
		path_fail(path, fault);
	}
	path->doubted = false;
}

static void adopt_candidate(struct path *path)
{
	const struct handshake *hs = path->handshake;

	path_drop_probe_qp(path);
	path_drop_old_probe_qp(path);
	path->probe_qp = path->candidate;
	path->candidate = NULL;
	path->live_attempt = path->attempt;
	path->route = handshake_route(hs);
	path->class_seen = system_now();
	if (hs->setup.cm_ack_timeout)
		path->cm_ack_timeout = hs->setup.cm_ack_timeout;
	path->peer_wants_cm = path->ece_differs = false;
	path->mtu = hs->plan.mtu;
	path->method = hs->plan.method;
	path_end_attempt(path);
}

void path_attempt_succeeded(struct path *path)
{
	bool was_up = path->state == PATH_UP, reduced;
	enum method old_method = path->method;
	uint16_t old_mtu = path->mtu;

	adopt_candidate(path);
	path->fault = path->silence = FAULT(REASON_NONE);
	path_forget_cause(path, true);
	path->retesting = false;
	path->failures_in_row = 0;
	if (!was_up) {
		enter(path, PATH_UP);
		path->retests = 0;
	}
	path_schedule_retest(path);
	timer_kick(&path->heartbeat);
	timer_kick(&path->give_turns);
	pings_review(path->core);

	reduced = path->mtu < path->full_mtu;
	if (!was_up || path->method != old_method)
		path_notice(path, was_up ? NOTICE_PATH_HANDSHAKE : NOTICE_PATH_UP,
			    FAULT(REASON_NONE));
	if (path->mtu != old_mtu && (old_mtu || reduced))
		path_notice(path, NOTICE_PATH_MTU,
			    FAULT(reduced ? REASON_LARGE_PROBE_FAILED : REASON_NONE));
	if (!was_up || path->mtu < old_mtu)
		path->core->upcalls->path_news(path, NEWS_PATH_UP);
}

void path_attempt_failed(struct path *path, struct fault fault)
{
	/* After these, the dialler may have another handshake or MTU to try. */
	bool may_fall_back =
		handshake_blames_cm(&fault) || fault.reason == REASON_LARGE_PROBE_FAILED;

	if (path->state == PATH_UP) {
		path->retesting = false;
		path_schedule_retest(path);
	} else if (path->dialled || !may_fall_back) {
		path_fail(path, fault);
	}
}

void path_retest(void *owner)
{
	struct path *path = owner;

	if (path->state != PATH_UP || path->retesting || !path->dialled)
		return;
	path_reset_fallbacks(path, 0);
	path->retesting = true;
	timer_kick(&path->step);
}

static struct fault check_rails(struct path *path)
{
	const struct inventory *ours = &path->core->inventory;
	const struct rail *local = rails_find(&ours->rails, &path->local);
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);
	struct fault fault =
		inventory_check(ours, &path->local, path->rail.device, path->rail.stamp);

	if (local)
		path->rail = *local;
	/* Without a socket to the peer, what is known of its rails may be out of date. */
	if (fault.reason || !peer_is_connected(path->peer))
		return fault;
	if (!remote)
		return FAULT_REMOTE(REASON_ADDRESS_REMOVED);
	return remote->up ? FAULT(REASON_NONE) : FAULT_REMOTE(REASON_LINK_DOWN);
}

void path_follow_mtu(struct path *path)
{
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);
	uint16_t full = remote ? MIN(path->rail.mtu, remote->mtu) : path->rail.mtu;

	if (full == path->full_mtu)
		return;
	path->full_mtu = full;
	if ((path->state == PATH_UP && path->mtu > full) ||
	    (path->handshake && path->handshake->plan.mtu > full))
		path_fail(path, FAULT(REASON_MTU_REDUCED));
	if (path->state == PATH_UP) {
		path_retest(path);
	} else {
		path->mtu = 0; /* what it carried under other MTUs is no guide */
		path_reset_fallbacks(path, 0);
	}
}

void path_on_step(void *owner)
{
	struct path *path = owner;
	struct fault fault = check_rails(path);
	struct peer_socket *sock;
	int error;

	if (fault.reason) {
		/* Left open, the socket would be in TCP's backoff when the rail returns. */
		if (path->sock)
			peer_socket_close(path->sock, fault);
		else
			path_fail(path, fault);
		return;
	}
	path_follow_mtu(path);
	if (!path->dialled || path->handshake || (path->state == PATH_UP && !path->retesting))
		return;
	channel_open_if_wanted(path);
	if (path->sock) {
		if (path->sock->peer)
			path_dial_attempt(path);
		return;
	}
	error = peer_socket_dial(path->core, &path->local, &path->remote, PATH_DIAL_TIMEOUT, &sock);
	if (error) {
		path_fail(path, peer_socket_dial_fault(error));
		return;
	}
	path->sock = sock;
	sock->path = path;
	sock->expected = path->peer;
}
