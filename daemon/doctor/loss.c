/*
 * Loss that RC repairs shows only in the driver's counters, which are the port's and not a QP's. So
 * every path that carries connections over such a port is called lossy.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/path/cause.h"
#include "daemon/daemon.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/doctor/facts/gather.h"
#include "lib/doctor/rules/examination.h"

#define LOOK_INTERVAL (1 * SECOND)
/* The start or end of an outage gives a single burst. */
#define LOSSY_LOOKS 2
#define CLEAN_LOOKS 5

struct watched {
	struct list node;
	struct fact_port port;
	uint64_t turn; /* when it was last read */
	unsigned int lossy_looks, clean_looks;
	char evidence[256];
};

struct loss {
	struct core *core;
	struct timer look;
	struct list ports;
	uint64_t turn;
};

static void read_port(struct watched *watched)
{
	const struct fact_counter *worst;
	struct rises rises;

	port_recount(&watched->port);
	rises = rises_of(&watched->port);
	worst = rises_show_loss(&rises);
	watched->lossy_looks = worst ? MIN(watched->lossy_looks + 1, LOSSY_LOOKS) : 0;
	watched->clean_looks = worst ? 0 : MIN(watched->clean_looks + 1, CLEAN_LOOKS);
	if (worst)
		snprintf(watched->evidence, sizeof(watched->evidence),
			 "%s rose by %" PRIu64
			 " in a second on %s/%u, which counts all of its traffic",
			 worst->name, worst->rise, watched->port.device, watched->port.number);
}

static struct watched *watch(struct loss *loss, const struct rail *rail)
{
	struct watched *fresh;

	list_each(watched, &loss->ports, struct watched, node) {
		if (watched->port.number != rail->port ||
		    strcmp(watched->port.device, rail->device) != 0)
			continue;
		if (watched->turn != loss->turn)
			read_port(watched);
		watched->turn = loss->turn;
		return watched;
	}
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return NULL;
	TEXT_COPY(fresh->port.device, rail->device);
	fresh->port.number = rail->port;
	fresh->turn = loss->turn;
	port_count_loss(&fresh->port);
	list_init(&fresh->node);
	list_append(&loss->ports, &fresh->node);
	return fresh;
}

static void judge(struct loss *loss, struct path *path)
{
	const struct watched *watched =
		path->state == PATH_UP && (path->lossy || !list_empty(&path->users))
			? watch(loss, &path->rail)
			: NULL;

	if (watched && watched->lossy_looks == LOSSY_LOOKS &&
	    system_now() - path->changed > LOSSY_LOOKS * LOOK_INTERVAL)
		path_set_lossy(path, watched->evidence);
	else if (watched && watched->clean_looks == CLEAN_LOOKS)
		path_set_lossy(path, NULL);
}

static void forget_unused(struct loss *loss)
{
	list_each(watched, &loss->ports, struct watched, node)
		if (watched->turn != loss->turn) {
			list_remove(&watched->node);
			free(watched);
		}
}

static void on_look(void *owner)
{
	struct loss *loss = owner;

	timer_start(&loss->look, LOOK_INTERVAL);
	loss->turn++;
	list_each(peer, &loss->core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			judge(loss, path);
	forget_unused(loss);
}

int loss_start(struct daemon *daemon)
{
	struct loss *loss = calloc(1, sizeof(*loss));

	if (!loss)
		return log_error(-ENOMEM, "cannot watch for loss");
	daemon->loss = loss;
	loss->core = daemon->core;
	list_init(&loss->ports);
	timer_init(&loss->look, &daemon->core->timers, on_look, loss);
	timer_start(&loss->look, LOOK_INTERVAL);
	return 0;
}

void loss_stop(struct daemon *daemon)
{
	if (!daemon->loss)
		return;
	daemon->loss->turn++;
	forget_unused(daemon->loss);
	free(daemon->loss);
}
