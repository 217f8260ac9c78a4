/*
 * Resolves the host names that no library resolves: those of pings, and of libraries of release
 * 0.1.0. That can block, so each lookup is a blocking call with a thread of its own.
 */
#include <errno.h>
#include <stdlib.h>

#include "daemon/core/path/peer_lookup.h"
#include "daemon/io/blocking_call.h"

#define LOOKUPS_MAX 128
/* A cancelled lookup counts against both limits until its thread ends. */
#define USER_LOOKUPS_MAX 32

struct lookup {
	struct peer_lookup *peer_lookup; /* NULL once cancelled; the thread never reads it */
	struct blocking_call call;
	struct list node;
	uint32_t uid;
	char name[HOST_NAME_SIZE];
	struct resolution result;
};

static void look_up(struct blocking_call *call)
{
	struct lookup *lookup = owner_of(call, struct lookup, call);

	lookup->result = resolution_look_up(lookup->name);
}

static void on_done(struct blocking_call *call)
{
	struct lookup *lookup = owner_of(call, struct lookup, call);

	list_remove(&lookup->node);
	if (lookup->peer_lookup)
		peer_lookup_take_resolution(lookup->peer_lookup, &lookup->result);
	free(lookup);
}

static bool has_room(const struct daemon *daemon, uint32_t uid)
{
	unsigned int all = 0, own = 0;

	list_each(lookup, &daemon->lookups, struct lookup, node) {
		all++;
		own += lookup->uid == uid;
	}
	return all < LOOKUPS_MAX && own < USER_LOOKUPS_MAX;
}

int io_lookup_start(struct core *core, struct peer_lookup *peer_lookup, const char *name,
		    struct lookup **out)
{
	struct daemon *daemon = daemon_of(core);
	struct lookup *lookup;
	int error;

	if (!has_room(daemon, peer_lookup->user->uid))
		return -EBUSY;
	lookup = calloc(1, sizeof(*lookup));
	if (!lookup)
		return -ENOMEM;
	lookup->peer_lookup = peer_lookup;
	lookup->call = (struct blocking_call){ .run = look_up, .done = on_done };
	TEXT_COPY(lookup->name, name);
	error = blocking_call_start(daemon, &lookup->call);
	if (error) {
		free(lookup);
		return error;
	}
	lookup->uid = peer_lookup->user->uid;
	list_init(&lookup->node);
	list_append(&daemon->lookups, &lookup->node);
	*out = lookup;
	return 0;
}

void io_lookup_cancel(struct lookup *lookup)
{
	lookup->peer_lookup = NULL;
}
