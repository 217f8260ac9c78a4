/* Follows a ping's paths until each has a result, or until the deadline. */
#include "daemon/core/path/ping.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/path/choice.h"

void ping_free(struct ping *ping)
{
	if (!ping)
		return;
	for (unsigned int i = 0; i < ping->path_count; i++)
		ping->paths[i].path->pings--;
	if (ping->peer)
		ping->peer->pings--;
	peer_lookup_leave(&ping->waiter);
	timer_stop(&ping->deadline);
	timer_stop(&ping->review);
	list_remove(&ping->node);
	ping->core->ping_count--;
	ping->user->pings--;
	user_put(ping->user);
	free(ping);
}

static void finish(struct ping *ping, struct fault fault)
{
	ping->fault = fault;
	io_ping_done(ping);
	ping_free(ping);
}

static void finish_path(struct ping_path *entry, struct fault fault)
{
	entry->finished = true;
	entry->fault = fault;
	if (entry->started) {
		entry->out = entry->path->echo.out;
		entry->back = entry->path->echo.back;
	}
}

static void review_path(struct ping_path *entry)
{
	struct path *path = entry->path;
	bool under_way = path->echo.measuring || path->echo.awaiting_peer;

	if (path->failures != entry->failures && path->state != PATH_UP) {
		finish_path(entry, path->fault);
	} else if (entry->started && path->echo.back.large_us) {
		finish_path(entry, FAULT(REASON_NONE));
	} else if (path->state == PATH_UP && !(entry->started && under_way)) {
		entry->started = true;
		path_start_echo(path);
	}
}

static void on_review(void *owner)
{
	struct ping *ping = owner;
	bool finished = ping->peer;

	for (unsigned int i = 0; i < ping->path_count; i++) {
		if (!ping->paths[i].finished)
			review_path(&ping->paths[i]);
		finished &= ping->paths[i].finished;
	}
	if (finished)
		finish(ping, ping->path_count ? FAULT(REASON_NONE) : choice_obstacle(ping->peer));
}

void pings_review(struct core *core)
{
	list_each(ping, &core->pings, struct ping, node)
		timer_kick(&ping->review);
}

static void on_deadline(void *owner)
{
	struct ping *ping = owner;

	for (unsigned int i = 0; i < ping->path_count; i++) {
		struct ping_path *entry = &ping->paths[i];

		if (!entry->finished)
			finish_path(entry, entry->started ? FAULT_REMOTE(REASON_DAEMON_SILENT)
							  : path_obstacle(entry->path));
	}
	finish(ping,
	       ping->peer ? FAULT(REASON_NONE) : peer_lookup_obstacle(ping->waiter.peer_lookup));
}

static void on_found(struct waiter *waiter, struct peer_socket *sock)
{
	struct ping *ping = owner_of(waiter, struct ping, waiter);
	struct pair pairs[PING_PATHS_MAX];
	unsigned int count = choose_all(sock, pairs, PING_PATHS_MAX);

	ping->peer = sock->peer;
	ping->peer->pings++;
	for (unsigned int i = 0; i < count; i++) {
		struct path *path = path_get(ping->peer, &pairs[i].local->address,
					     &pairs[i].remote->address, true);

		if (!path)
			continue;
		path->pings++;
		path_hurry(path);
		ping->paths[ping->path_count++] =
			(struct ping_path){ .path = path, .failures = path->failures };
	}
	if (count && !ping->path_count)
		finish(ping, ping->peer->path_count < PATHS_PER_PEER_MAX ? FAULT_NO_MEMORY
									 : FAULT(REASON_LIMIT));
	else
		timer_kick(&ping->review);
}

static void on_refused(struct waiter *waiter, struct fault fault)
{
	finish(owner_of(waiter, struct ping, waiter), fault);
}

int ping_start(struct user *user, void *io, const char *host, usec_t timeout, struct ping **out)
{
	struct core *core = user->core;
	struct ping *ping;

	if (core->ping_count >= PINGS_MAX || user->pings >= USER_PINGS_MAX)
		return -EBUSY;
	ping = calloc(1, sizeof(*ping));
	if (!ping)
		return -ENOMEM;
	ping->core = core;
	ping->user = user_hold(user);
	user->pings++;
	ping->io = io;
	TEXT_COPY(ping->host, host);
	ping->waiter = (struct waiter){ .found = on_found, .refused = on_refused };
	list_init(&ping->node);
	list_append(&core->pings, &ping->node);
	core->ping_count++;
	timer_init(&ping->deadline, &core->timers, on_deadline, ping);
	timer_init(&ping->review, &core->timers, on_review, ping);
	if (peer_lookup_join(user, host, &ping->waiter)) {
		ping_free(ping);
		return -ENOMEM;
	}
	timer_start(&ping->deadline, timeout);
	*out = ping;
	return 0;
}
