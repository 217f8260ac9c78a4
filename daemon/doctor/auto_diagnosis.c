/* Has doctor probe a path that stays down, one path at a time, and gives the core the cause. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/core/path/cause.h"
#include "daemon/doctor/helper.h"
#include "daemon/log/log.h"
#include "lib/doctor/probe/examine.h"
#include "lib/base/system.h"

#define LOOK_INTERVAL (250 * MSEC)
/* Shorter outages are over before an inquest would be. */
#define OUTAGE_MIN (1 * SECOND)
#define REPEAT_FIRST_INQUEST (10 * SECOND)
#define REPEAT_LAST_INQUEST (300 * SECOND)

struct inquest {
	struct daemon *daemon;
	struct timer look;
	struct helper *helper;
	/* Its subject, which may be freed while it runs. */
	struct id boot;
	struct address local, remote;
	bool dialled;
	usec_t down_since;
};

/* NULL if that outage is over. */
static struct path *subject_of(const struct inquest *inquest)
{
	struct peer *peer =
		table_find(&inquest->daemon->core->peer_table, &inquest->boot, sizeof(struct id));
	struct path *path =
		peer ? path_find(peer, &inquest->local, &inquest->remote, inquest->dialled) : NULL;

	return path && path->state == PATH_DOWN && path->changed == inquest->down_since ? path
											: NULL;
}

static void on_done(void *owner, struct evbuffer *output)
{
	struct inquest *inquest = owner;
	struct path *path = subject_of(inquest);
	char *cause = evbuffer_readln(output, NULL, EVBUFFER_EOL_LF);
	char *evidence = evbuffer_readln(output, NULL, EVBUFFER_EOL_LF);

	inquest->helper = NULL;
	if (path && cause && evidence)
		path_diagnosed(path, cause, evidence);
	free(cause);
	free(evidence);
}

static void begin(struct inquest *inquest, struct path *path)
{
	struct helper_order order = { JOB_INQUEST, .done = on_done, .owner = inquest };
	struct address_text texts[2 + EXAMINE_HOSTS_MAX] = { address_format(&path->local),
							     address_format(&path->remote) };
	const struct peer *peer = path->peer;
	size_t count = 2;

	/* Any address that answers will do, and the faulty rail's may not. */
	if (address_is_set(&peer->named))
		texts[count++] = address_format(&peer->named);
	for (size_t i = 0; i < peer->rails.count && count < ARRAY_SIZE(texts); i++)
		texts[count++] = address_format(&peer->rails.rail[i].address);
	for (size_t i = 0; i < count; i++)
		order.words[i] = texts[i].text;
	path->next_inquest =
		system_now() + backoff(REPEAT_FIRST_INQUEST, REPEAT_LAST_INQUEST, path->inquests++);
	inquest->boot = peer->boot;
	inquest->local = path->local;
	inquest->remote = path->remote;
	inquest->dialled = path->dialled;
	inquest->down_since = path->changed;
	helper_start(inquest->daemon, &order, &inquest->helper);
}

static void on_look(void *owner)
{
	struct inquest *inquest = owner;
	struct path *chosen = NULL;
	usec_t now = system_now();
	bool any_down = false;

	if (inquest->helper && !subject_of(inquest)) {
		helper_cancel(inquest->helper);
		inquest->helper = NULL;
	}
	list_each(peer, &inquest->daemon->core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node) {
			any_down |= path->state == PATH_DOWN;
			if (path_wants_inquest(path) && now - path->changed >= OUTAGE_MIN &&
			    now >= path->next_inquest &&
			    (!chosen || path->inquests < chosen->inquests))
				chosen = path;
		}
	if (chosen && !inquest->helper)
		begin(inquest, chosen);
	if (any_down)
		timer_start(&inquest->look, LOOK_INTERVAL);
}

void inquest_notice(struct daemon *daemon, const struct notice *notice)
{
	struct inquest *inquest = daemon->inquest;

	if (inquest && notice->type == NOTICE_PATH_DOWN && !timer_running(&inquest->look))
		timer_start(&inquest->look, OUTAGE_MIN);
}

int inquest_start(struct daemon *daemon)
{
	daemon->inquest = calloc(1, sizeof(*daemon->inquest));
	if (!daemon->inquest)
		return log_error(-ENOMEM, "cannot start doctor");
	daemon->inquest->daemon = daemon;
	timer_init(&daemon->inquest->look, &daemon->core->timers, on_look, daemon->inquest);
	return 0;
}

void inquest_stop(struct daemon *daemon)
{
	free(daemon->inquest);
}
