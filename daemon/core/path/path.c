/* A path's memory, and the messages and completions that come for it. */
#include "daemon/core/path/path.h"

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/cause.h"
#include "lib/base/system.h"

void path_send(struct path *path, struct peer_message message)
{
	message.end.role = path->dialled ? ROLE_ACCEPTOR : ROLE_DIALLER;
	if (path->sock && path->sock->peer)
		peer_socket_send(path->sock, &message);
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
	path->resting = false;
	path->load = (struct port_load){ 0 };
	path->echo.measuring = path->echo.awaiting_peer = false;
	timer_stop(&path->heartbeat);
	timer_stop(&path->retest);
}

void path_drop_old_probe_qp(void *owner)
{
	struct path *path = owner;

	io_probe_qp_free(path->old_probe_qp);
	path->old_probe_qp = NULL;
	path->doubted = false;
	timer_stop(&path->old_probe_qp_expiry);
}

bool path_is_drained(const struct path *path)
{
	const struct rail *local = rails_find(&path->core->inventory.rails, &path->local);
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);

	return (local && local->drained) || (remote && remote->drained);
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

/* Past the limit of the whole host, each path still has one handshake at a time. */
bool path_has_room(const struct path *path)
{
	return path->handshakes < (path->core->handshakes < HOST_WINDOW ? PATH_WINDOW : 1);
}

static void give_turns(void *owner)
{
	struct path *path = owner;

	path->core->upcalls->path_news(path, NEWS_PATH_HAS_ROOM);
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
	list_init(&path->connections);
	list_init(&path->waiting);
	list_append(&peer->paths, &path->node);
	peer->path_count++;
	timer_init(&path->step, &core->timers, path_on_step, path);
	timer_init(&path->heartbeat, &core->timers, path_on_heartbeat, path);
	timer_init(&path->old_probe_qp_expiry, &core->timers, path_drop_old_probe_qp, path);
	timer_init(&path->retest, &core->timers, path_retest, path);
	timer_init(&path->suspicion, &core->timers, path_on_suspicion, path);
	timer_init(&path->give_turns, &core->timers, give_turns, path);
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
	path_follow_mtu(path);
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
	timer_stop(&path->give_turns);
	timer_stop(&path->suspicion);
	list_remove(&path->node);
	path->core->paths_up -= path->state == PATH_UP;
	path->core->dialled_paths_down -= path->dialled && path->state == PATH_DOWN;
	if (path->peer->standby == path)
		path->peer->standby = NULL;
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
		path_start_suspicion(path);
	if (message->type == PEER_OFFER)
		path_answer_attempt(path, message);
	else if (message->type == PEER_STATE)
		on_state(path, message);
	else if (message->type == PEER_PING || message->type == PEER_PONG)
		path_receive_echo(path, message);
	else if (message->type == PEER_ASK_IDLE || message->type == PEER_IDLE ||
		 message->type == PEER_BUSY)
		path_receive_traffic(path, message);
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
	} else {
		fault = rail_explain_flush(path->core, &path->rail, fault);
	}
	if (probe_qp == path->candidate)
		path_proof_completed(path, tag, fault);
	else if (probe_qp == path->probe_qp)
		path_heartbeat_completed(path, tag, fault);
	else if (probe_qp == path->old_probe_qp && path->doubted)
		path_settle_doubt(path, fault);
}
