/*
 * Automatic diagnosis. When a path that is in use stays down, a helper process (helper.h) probes it
 * as doctor would, and the cause that it finds goes to the core through path_diagnosed(). One path
 * is diagnosed at a time, and each is repeated with backoff.
 */
#include <errno.h>
#include <stdlib.h>

#include "daemon/core/path/cause.h"
#include "daemon/doctor/helper.h"
#include "daemon/doctor/probe_settings.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"
#include "lib/doctor/probe/probe.h"

#define CHECK_INTERVAL (250 * MSEC)
/* A shorter outage would be over before its diagnosis. */
#define OUTAGE_MIN (1 * SECOND)
#define DIAGNOSIS_REPEAT_FIRST (10 * SECOND)
#define DIAGNOSIS_REPEAT_LAST (300 * SECOND)

struct auto_diagnosis {
	struct daemon *daemon;
	struct timer check;
	struct helper *helper;
	/* These identify the path under diagnosis, which may be freed while the helper runs. */
	struct id boot;
	struct address local, remote;
	bool dialled;
	usec_t down_since;
};

/* Returns the path under diagnosis, or NULL if that outage is over. */
static struct path *diagnosed_path(const struct auto_diagnosis *self)
{
	struct peer *peer =
		table_find(&self->daemon->core->peer_table, &self->boot, sizeof(struct id));
	struct path *path =
		peer ? path_find(peer, &self->local, &self->remote, self->dialled) : NULL;

	return path && path->state == PATH_DOWN && path->changed == self->down_since ? path : NULL;
}

static void on_done(void *owner, struct evbuffer *output)
{
	struct auto_diagnosis *self = owner;
	struct path *path = diagnosed_path(self);
	char *id = evbuffer_readln(output, NULL, EVBUFFER_EOL_LF);
	char *evidence = evbuffer_readln(output, NULL, EVBUFFER_EOL_LF);

	self->helper = NULL;
	if (path && id && evidence)
		path_diagnosed(path, MAX(cause_find(id), CAUSE_UNKNOWN), evidence);
	free(id);
	free(evidence);
}

static void begin(struct auto_diagnosis *self, struct path *path)
{
	struct helper_request request = { JOB_AUTO_DIAGNOSIS, .done = on_done, .owner = self };
	const struct probe_settings_text settings = probe_settings_format(&path->core->settings);
	struct address_text texts[HELPER_ARGS_MAX - 1] = { address_format(&path->local),
							   address_format(&path->remote) };
	const struct peer *peer = path->peer;
	size_t count = 2;

	/*
	 * The helper gets several of the peer's addresses, because the broken rail's may not
	 * answer.
	 */
	if (address_is_set(&peer->named))
		texts[count++] = address_format(&peer->named);
	for (size_t i = 0; i < peer->rails.count && count < ARRAY_SIZE(texts); i++)
		texts[count++] = address_format(&peer->rails.rail[i].address);
	request.args[0] = settings.text;
	for (size_t i = 0; i < count; i++)
		request.args[1 + i] = texts[i].text;
	path->next_auto_diagnosis =
		system_now() +
		backoff(DIAGNOSIS_REPEAT_FIRST, DIAGNOSIS_REPEAT_LAST, path->auto_diagnoses++);
	self->boot = peer->boot;
	self->local = path->local;
	self->remote = path->remote;
	self->dialled = path->dialled;
	self->down_since = path->changed;
	helper_start(self->daemon, &request, &self->helper);
}

static void on_check(void *owner)
{
	struct auto_diagnosis *self = owner;
	struct path *chosen = NULL;
	usec_t now = system_now();
	bool any_down = false;

	if (self->helper && !diagnosed_path(self)) {
		helper_cancel(self->helper);
		self->helper = NULL;
	}
	list_each(peer, &self->daemon->core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node) {
			any_down |= path->state == PATH_DOWN;
			if (path_wants_auto_diagnosis(path) && now - path->changed >= OUTAGE_MIN &&
			    now >= path->next_auto_diagnosis &&
			    (!chosen || path_diagnosis_precedes(path, chosen)))
				chosen = path;
		}
	if (chosen && !self->helper)
		begin(self, chosen);
	if (any_down)
		timer_start(&self->check, CHECK_INTERVAL);
}

void auto_diagnosis_notice(struct daemon *daemon, const struct notice *notice)
{
	struct auto_diagnosis *self = daemon->auto_diagnosis;

	if (self && notice->type == NOTICE_PATH_DOWN && !timer_running(&self->check))
		timer_start(&self->check, OUTAGE_MIN);
}

int auto_diagnosis_start(struct daemon *daemon)
{
	daemon->auto_diagnosis = calloc(1, sizeof(*daemon->auto_diagnosis));
	if (!daemon->auto_diagnosis)
		return log_error(-ENOMEM, "cannot start automatic diagnosis");
	daemon->auto_diagnosis->daemon = daemon;
	timer_init(&daemon->auto_diagnosis->check, &daemon->core->timers, on_check,
		   daemon->auto_diagnosis);
	return 0;
}

void auto_diagnosis_stop(struct daemon *daemon)
{
	free(daemon->auto_diagnosis);
}
