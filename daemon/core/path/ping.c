#include "daemon/core/path/ping.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/path/choice.h"

void ping_free(struct ping *ping)
{
	if (!ping)
		return;
	for (unsigned int i = 0; i < ping->leg_count; i++)
		ping->legs[i].path->holds--;
	if (ping->peer)
		ping->peer->holds--;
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

static void finish_leg(struct leg *leg, struct fault fault)
{
	leg->finished = true;
	leg->fault = fault;
	if (leg->started) {
		leg->out = leg->path->echo.out;
		leg->back = leg->path->echo.back;
	}
}

static void review_leg(struct leg *leg)
{
	struct path *path = leg->path;
	bool under_way = path->echo.measuring || path->echo.awaiting_peer;

	if (path->failures != leg->failures && path->state != PATH_UP) {
		finish_leg(leg, path->fault);
	} else if (leg->started && path->echo.back.large_us) {
		finish_leg(leg, FAULT(REASON_NONE));
	} else if (path->state == PATH_UP && !(leg->started && under_way)) {
		leg->started = true;
		path_start_echo(path);
	}
}

static void on_review(void *owner)
{
	struct ping *ping = owner;
	bool finished = ping->peer;

	for (unsigned int i = 0; i < ping->leg_count; i++) {
		if (!ping->legs[i].finished)
			review_leg(&ping->legs[i]);
		finished &= ping->legs[i].finished;
	}
	if (finished)
		finish(ping, ping->leg_count ? FAULT(REASON_NONE) : choice_obstacle(ping->peer));
}

void pings_review(struct core *core)
{
	list_each(ping, &core->pings, struct ping, node)
		timer_kick(&ping->review);
}

static void on_deadline(void *owner)
{
	struct ping *ping = owner;

	for (unsigned int i = 0; i < ping->leg_count; i++) {
		struct leg *leg = &ping->legs[i];

		if (!leg->finished)
			finish_leg(leg, leg->started ? FAULT_REMOTE(REASON_DAEMON_SILENT)
						     : path_obstacle(leg->path));
	}
	finish(ping,
	       ping->peer ? FAULT(REASON_NONE) : peer_lookup_obstacle(ping->waiter.peer_lookup));
}

static void on_found(struct waiter *waiter, struct peer_socket *sock)
{
	struct ping *ping = owner_of(waiter, struct ping, waiter);
	struct pair pairs[PING_PATHS_MAX];
	unsigned int count = choose_all(sock->peer, pairs, PING_PATHS_MAX);

	ping->peer = sock->peer;
	ping->peer->holds++;
	for (unsigned int i = 0; i < count; i++) {
		struct path *path = path_get(ping->peer, &pairs[i].local->address,
					     &pairs[i].remote->address, true);

		if (!path)
			continue;
		path->holds++;
		path_hurry(path);
		ping->legs[ping->leg_count++] =
			(struct leg){ .path = path, .failures = path->failures };
	}
	if (count && !ping->leg_count)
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
