#include "daemon/core/path/path.h"

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/path/cause.h"
#include "daemon/core/path/ping.h"
#include "lib/base/system.h"

void path_send(struct path *path, struct peer_message message)
{
	message.end.role = path->dialled ? ROLE_ACCEPTOR : ROLE_DIALLER;
	if (path->sock && path->sock->peer)
		io_peer_send(path->sock, &message);
}

void path_notice(struct path *path, int type, struct fault fault)
{
	io_notice(path->core, &(struct notice){ .type = type, .path = path, .fault = fault });
}

void path_drop_probe_qp(struct path *path)
{
	io_probe_qp_free(path->probe_qp);
	path->probe_qp = NULL;
	path->beats_missed = path->beats_posted = path->beats_in_time = 0;
	path->echo.measuring = path->echo.awaiting_peer = false;
	timer_stop(&path->heartbeat);
	timer_stop(&path->retest);
}

void path_drop_old_probe_qp(void *owner)
{
	struct path *path = owner;

	io_probe_qp_free(path->old_probe_qp);
	path->old_probe_qp = NULL;
	timer_stop(&path->old_probe_qp_expiry);
}

/* The peer may notice the loss of the link later, and must not take that time for silence. */
static void keep_old_probe(struct path *path)
{
	path_drop_old_probe_qp(path);
	path->old_probe_qp = path->probe_qp;
	path->probe_qp = NULL;
	timer_start(&path->old_probe_qp_expiry, OLD_PROBE_QP_LIFE);
}

static usec_t redial_delay(const struct path *path)
{
	/* Housekeeping counts a standby, and a path that connections would return to, as used. */
	bool wanted = path->holds || !list_empty(&path->users) ||
		      system_now() - path->last_used < 2 * HOUSEKEEPING_INTERVAL;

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

bool path_is_drained(const struct path *path)
{
	const struct rail *local = rails_find(&path->core->inventory.rails, &path->local);
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);

	return (local && local->drained) || (remote && remote->drained);
}

static bool is_of_rail(const struct fault *fault)
{
	return fault->reason == REASON_LINK_DOWN || fault->reason == REASON_ADDRESS_REMOVED ||
	       fault->reason == REASON_DEVICE_REMOVED;
}

/* Only a rail or a WRITE on a proven QP can show it. TCP and the daemons fail on their own. */
static bool shows_silence(const struct path *path, const struct fault *fault)
{
	bool unanswered =
		fault->reason == REASON_PATH_SILENT || fault->reason == REASON_LARGE_PROBE_FAILED;

	return is_of_rail(fault) || (path->state == PATH_UP && unanswered);
}

static void count_flap(struct path *path)
{
	if (system_now() - path->changed > hold_down(path) + FLAP_MEMORY)
		path->flaps = 0;
	path->flaps++;
}

void path_fail(struct path *path, struct fault fault)
{
	enum path_state was = path->state;
	/* A reason that gives the cause, such as the peer's link being down. */
	bool news = !fault_is_of_path(&fault) && fault.reason != path->fault.reason;
	bool falls_silent = !path->silence.reason && shows_silence(path, &fault);

	fault = path_explain(path, fault);
	if (path->probe_qp)
		report_over(path, path->live_attempt, fault);
	if (path->handshake)
		report_over(path, path->attempt, fault);
	path_end_attempt(path);
	path_drop_probe_qp(path);
	if (is_of_rail(&fault))
		path_drop_old_probe_qp(path);
	path_reset_fallbacks(path, path->mtu);

	path->state = PATH_DOWN;
	path->fault = fault;
	path->lossy = false;
	path->failures++;
	if (path->dialled)
		timer_start(&path->step, redial_delay(path));
	path->failures_in_row++;
	if (falls_silent)
		path->silence = fault;
	if (falls_silent && was == PATH_UP)
		count_flap(path);
	pings_review(path->core);
	if (was != PATH_DOWN) {
		path->changed = system_now();
		path_notice(path, NOTICE_PATH_DOWN, fault);
	}
	if (was != PATH_DOWN || falls_silent)
		timer_kick(&path->peer->review);
	/* An acceptor's connections can shake hands while its own view of the path is down. */
	if (falls_silent || path->window)
		list_each(conn, &path->users, struct connection, path_node)
			connection_path_down(conn);
	if (news)
		list_each(conn, &path->users, struct connection, path_node) {
			connection_learn_cause(conn, &fault);
			connection_renew_stall(conn);
		}
}

void path_socket_lost(struct path *path, struct fault fault)
{
	path_forget_cause(path, false);
	if (!path->dialled)
		path->attempt = path->live_attempt = 0;
	/* The dialler had no more use for it. That is no news. */
	if (!path->dialled && fault.reason == REASON_CLOSED && list_empty(&path->users)) {
		path_free(path);
		return;
	}
	if (fault.reason == REASON_CLOSED)
		fault = FAULT(REASON_LINK_LOST);
	/* With slow heartbeats, TCP is the first to give up on a dead cable. */
	if (fault.reason == REASON_HOST_UNREACHABLE && path_misses_heartbeats(path))
		fault = FAULT(REASON_PATH_SILENT);
	else if (path->probe_qp && (fault.reason != REASON_LINK_LOST || fault.code))
		keep_old_probe(path); /* unless the peer closed the link itself */
	path_fail(path, fault);
}

struct fault path_obstacle(const struct path *path)
{
	if (path->fault.reason)
		return path->fault;
	if (path->handshake)
		return handshake_obstacle(path->handshake);
	return path->sock && !path->sock->peer ? peer_socket_obstacle(path->sock)
					       : FAULT(REASON_HANDSHAKE_TIMEOUT);
}

void path_hurry(struct path *path)
{
	if (timer_running(&path->step) && path->step.due > system_now() + PATH_BACKOFF_MAX)
		timer_kick(&path->step);
}

void path_retest(struct path *path)
{
	if (path->state != PATH_UP || path->retesting || !path->dialled)
		return;
	path_reset_fallbacks(path, 0);
	path->retesting = true;
	timer_kick(&path->step);
}

static void on_retest(void *path)
{
	path_retest(path);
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
	/* What was last heard of an unlinked peer's rails is no reason not to dial them. */
	if (fault.reason || !peer_is_connected(path->peer))
		return fault;
	if (!remote)
		return FAULT_REMOTE(REASON_ADDRESS_REMOVED);
	return remote->up ? FAULT(REASON_NONE) : FAULT_REMOTE(REASON_LINK_DOWN);
}

static void follow_mtu(struct path *path)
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

static void on_step(void *owner)
{
	struct path *path = owner;
	struct fault fault = check_rails(path);
	struct peer_socket *sock;
	int error;

	if (fault.reason) {
		/* Left open, the link would sit in TCP's backoff when the rail returns. */
		if (path->sock)
			peer_socket_close(path->sock, fault);
		else
			path_fail(path, fault);
		return;
	}
	follow_mtu(path);
	if (!path->dialled || path->handshake || (path->state == PATH_UP && !path->retesting))
		return;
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

/* Each path may always have one, and the end of that starts the next. */
bool path_has_room(const struct path *path)
{
	return path->window < (path->core->window < HOST_WINDOW ? PATH_WINDOW : 1);
}

static void on_pump(void *owner)
{
	struct path *path = owner;
	struct connection *conn;

	while (path->state == PATH_UP && path_has_room(path) &&
	       (conn = list_pop(&path->waiting, struct connection, waiting_node)))
		connection_take_turn(conn);
}

struct path *path_find(const struct peer *peer, const struct address *local,
		       const struct address *remote, bool dialled)
{
	list_each(path, &peer->paths, struct path, node)
		if (path->dialled == dialled && address_equal(&path->local, local) &&
		    address_equal(&path->remote, remote))
			return path;
	return NULL;
}

struct path *path_get(struct peer *peer, const struct address *local, const struct address *remote,
		      bool dialled)
{
	struct core *core = peer->core;
	const struct rail *rail = rails_find(&core->inventory.rails, local);
	struct path *path = path_find(peer, local, remote, dialled);

	if (path || peer->path_count >= PATHS_PER_PEER_MAX)
		return path;
	path = calloc(1, sizeof(*path));
	if (!path)
		return NULL;
	path->core = core;
	path->peer = peer;
	path->local = *local;
	path->remote = *remote;
	path->dialled = dialled;
	if (rail)
		path->rail = *rail;
	path->changed = path->last_used = system_now();
	list_init(&path->node);
	list_init(&path->users);
	list_init(&path->waiting);
	list_append(&peer->paths, &path->node);
	peer->path_count++;
	timer_init(&path->step, &core->timers, on_step, path);
	timer_init(&path->heartbeat, &core->timers, path_on_heartbeat, path);
	timer_init(&path->old_probe_qp_expiry, &core->timers, path_drop_old_probe_qp, path);
	timer_init(&path->retest, &core->timers, on_retest, path);
	timer_init(&path->suspicion, &core->timers, path_on_suspicion, path);
	timer_init(&path->pump, &core->timers, on_pump, path);
	timer_kick(&path->step);
	return path;
}

struct path *path_of_socket(struct peer_socket *sock)
{
	const struct rail *rail = rails_find(&sock->core->inventory.rails, &sock->local);
	struct path *path;

	if (sock->dialled || !rail || !rail->up)
		return NULL;
	if (sock->path)
		return sock->path;
	path = path_get(sock->peer, &sock->local, &sock->remote, false);
	if (!path)
		return NULL;
	if (path->sock)
		peer_socket_close(path->sock, FAULT(REASON_LINK_LOST));
	path->rail = *rail;
	path->sock = sock;
	sock->path = path;
	follow_mtu(path);
	return path;
}

void path_free(struct path *path)
{
	path_end_attempt(path);
	path_drop_probe_qp(path);
	path_drop_old_probe_qp(path);
	if (path->sock)
		peer_socket_free(path->sock);
	timer_stop(&path->step);
	timer_stop(&path->pump);
	timer_stop(&path->suspicion);
	list_remove(&path->node);
	path->peer->path_count--;
	free(path);
}

void path_retire(struct path *path)
{
	path_send(path, (struct peer_message){ .type = PEER_BYE, .fault = FAULT(REASON_CLOSED) });
	path->peer->resync |= path->sock && path->sock->peer;
	path_free(path);
}

static void on_state(struct path *path, const struct peer_message *message)
{
	struct fault fault = fault_mirror(message->fault);

	if (!fault.reason)
		return;
	if (path->handshake && message->attempt == path->attempt)
		handshake_fail(path->handshake, fault);
	else if (path->probe_qp && message->attempt == path->live_attempt)
		path_fail(path, fault);
}

void path_receive(struct peer_socket *sock, const struct peer_message *message)
{
	struct path *path = message->type == PEER_OFFER ? path_of_socket(sock) : sock->path;

	if (!path)
		return;
	if (message->type == PEER_OFFER || message->type == PEER_ANSWER)
		path_heard_peer(path);
	if (message->type == PEER_OFFER)
		path_answer_attempt(path, message);
	else if (message->type == PEER_STATE)
		on_state(path, message);
	else if (message->type == PEER_PING || message->type == PEER_PONG)
		path_receive_echo(path, message);
	else
		handshake_receive(path->handshake, sock, message);
}

void path_probe_completed(struct path *path, struct probe_qp *probe_qp, uint64_t tag,
			  uint8_t status, uint32_t vendor_err)
{
	struct fault fault = FAULT(status ? REASON_COMPLETION : REASON_NONE);

	/* A flush says that the WRITE failed, but not why. */
	if (status != IBV_WC_WR_FLUSH_ERR) {
		fault.status = status;
		fault.vendor_err = vendor_err;
	}
	if (probe_qp == path->candidate)
		path_proof_completed(path, tag, fault);
	else if (probe_qp == path->probe_qp)
		path_watch_completed(path, tag, fault);
}
