/*
 * Resolves host names for the core. It uses getaddrinfo(), so that every name service of the host
 * applies. That can block, so each lookup is a blocking call with a thread of its own.
 */
#include <errno.h>
#include <netdb.h>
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
	struct address addresses[PEER_LOOKUP_ADDRESSES_MAX];
	unsigned int count;
	enum reason reason;
};

static void look_up(struct blocking_call *call)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found = NULL;
	struct lookup *lookup = owner_of(call, struct lookup, call);
	int error = getaddrinfo(lookup->name, NULL, &hints, &found);
	bool temporary = error == EAI_AGAIN || error == EAI_SYSTEM || error == EAI_MEMORY;

	for (struct addrinfo *next = found; next && lookup->count < PEER_LOOKUP_ADDRESSES_MAX;
	     next = next->ai_next)
		lookup->count +=
			address_from_socket(&lookup->addresses[lookup->count], next->ai_addr);
	if (found)
		freeaddrinfo(found);
	lookup->reason = temporary ? REASON_LOOKUP_FAILED : REASON_UNKNOWN_HOST;
}

static void on_done(struct blocking_call *call)
{
	struct lookup *lookup = owner_of(call, struct lookup, call);

	list_remove(&lookup->node);
	if (lookup->peer_lookup)
		peer_lookup_resolved(lookup->peer_lookup, lookup->addresses, lookup->count,
				     lookup->reason);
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
