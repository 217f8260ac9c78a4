/* Has doctor probe a path that stays down, one path at a time, and gives the core the cause. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/core/path/cause.h"
#include "daemon/doctor/helper.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/doctor/probe/examine.h"

#define LOOK_INTERVAL (250 * MSEC)
/* Shorter outages are over before an inquest would be. */
#define OUTAGE_MIN (1 * SECOND)
#define REPEAT_FIRST_AUTO_DIAGNOSIS (10 * SECOND)
#define REPEAT_LAST_AUTO_DIAGNOSIS (300 * SECOND)

struct auto_diagnosis {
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
static struct path *subject_of(const struct auto_diagnosis *auto_diagnosis)
{
	struct peer *peer = table_find(&auto_diagnosis->daemon->core->peer_table,
				       &auto_diagnosis->boot, sizeof(struct id));
	struct path *path = peer ? path_find(peer, &auto_diagnosis->local, &auto_diagnosis->remote,
					     auto_diagnosis->dialled)
				 : NULL;

	return path && path->state == PATH_DOWN && path->changed == auto_diagnosis->down_since
		       ? path
		       : NULL;
}

static void on_done(void *owner, struct evbuffer *output)
{
	struct auto_diagnosis *auto_diagnosis = owner;
	struct path *path = subject_of(auto_diagnosis);
	char *id = evbuffer_readln(output, NULL, EVBUFFER_EOL_LF);
	char *evidence = evbuffer_readln(output, NULL, EVBUFFER_EOL_LF);

	auto_diagnosis->helper = NULL;
	if (path && id && evidence)
		path_diagnosed(path, MAX(cause_find(id), CAUSE_UNKNOWN), evidence);
	free(id);
	free(evidence);
}

static void begin(struct auto_diagnosis *auto_diagnosis, struct path *path)
{
	struct helper_order order = { JOB_AUTO_DIAGNOSIS, .done = on_done,
				      .owner = auto_diagnosis };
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
	path->next_auto_diagnosis =
		system_now() + backoff(REPEAT_FIRST_AUTO_DIAGNOSIS, REPEAT_LAST_AUTO_DIAGNOSIS,
				       path->auto_diagnoses++);
	auto_diagnosis->boot = peer->boot;
	auto_diagnosis->local = path->local;
	auto_diagnosis->remote = path->remote;
	auto_diagnosis->dialled = path->dialled;
	auto_diagnosis->down_since = path->changed;
	helper_start(auto_diagnosis->daemon, &order, &auto_diagnosis->helper);
}

static void on_look(void *owner)
{
	struct auto_diagnosis *auto_diagnosis = owner;
	struct path *chosen = NULL;
	usec_t now = system_now();
	bool any_down = false;

	if (auto_diagnosis->helper && !subject_of(auto_diagnosis)) {
		helper_cancel(auto_diagnosis->helper);
		auto_diagnosis->helper = NULL;
	}
	list_each(peer, &auto_diagnosis->daemon->core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node) {
			any_down |= path->state == PATH_DOWN;
			if (path_wants_auto_diagnosis(path) && now - path->changed >= OUTAGE_MIN &&
			    now >= path->next_auto_diagnosis &&
			    (!chosen || path->auto_diagnoses < chosen->auto_diagnoses))
				chosen = path;
		}
	if (chosen && !auto_diagnosis->helper)
		begin(auto_diagnosis, chosen);
	if (any_down)
		timer_start(&auto_diagnosis->look, LOOK_INTERVAL);
}

void auto_diagnosis_notice(struct daemon *daemon, const struct notice *notice)
{
	struct auto_diagnosis *auto_diagnosis = daemon->auto_diagnosis;

	if (auto_diagnosis && notice->type == NOTICE_PATH_DOWN &&
	    !timer_running(&auto_diagnosis->look))
		timer_start(&auto_diagnosis->look, OUTAGE_MIN);
}

int auto_diagnosis_start(struct daemon *daemon)
{
	daemon->auto_diagnosis = calloc(1, sizeof(*daemon->auto_diagnosis));
	if (!daemon->auto_diagnosis)
		return log_error(-ENOMEM, "cannot start doctor");
	daemon->auto_diagnosis->daemon = daemon;
	timer_init(&daemon->auto_diagnosis->look, &daemon->core->timers, on_look,
		   daemon->auto_diagnosis);
	return 0;
}

void auto_diagnosis_stop(struct daemon *daemon)
{
	free(daemon->auto_diagnosis);
}
