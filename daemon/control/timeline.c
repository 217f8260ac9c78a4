/* Implements the two ring buffers, and merges them in order for one connection. */
#include "daemon/control/timeline.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/control/json_values.h"
#include "daemon/control/kinds.h"
#include "lib/base/system.h"

#define OWN_KEPT 2048
#define SHARED_KEPT 256
#define OWN_SHOWN 16
#define SHARED_SHOWN 48
/* Shared events are shown from this long before the connection's first, as they may explain it. */
#define LEAD_TIME (10 * SECOND)

struct stamp {
	uint64_t order;
	usec_t time;
	struct timespec date;
	enum notice_type type;
	struct fault fault;
};

/* An event of one connection. */
struct own {
	struct stamp stamp;
	struct end end;
	uint32_t uid, generation;
};

/* An event of a path, a peer or a rail, which can affect many connections. */
struct shared {
	struct stamp stamp;
	struct id boot; /* of the peer, or zero if it is about this host */
	char message[512];
};

struct timeline {
	uint64_t own_count, shared_count;
	struct own own[OWN_KEPT];
	struct shared shared[SHARED_KEPT];
};

struct timeline *timeline_new(void)
{
	return calloc(1, sizeof(struct timeline));
}

void timeline_add(struct timeline *timeline, const struct notice *notice, const char *message)
{
	const struct connection *conn = notice->connection;
	const struct peer *peer = notice->path ? notice->path->peer : notice->peer;
	struct stamp stamp = { .order = timeline->own_count + timeline->shared_count,
			       .time = system_now(),
			       .type = notice->type,
			       .fault = notice->fault };
	struct shared *shared;

	clock_gettime(CLOCK_REALTIME, &stamp.date);
	if (conn) {
		timeline->own[timeline->own_count++ % OWN_KEPT] =
			(struct own){ stamp, conn->end, conn->owner.uid, conn->generation };
		return;
	}
	shared = &timeline->shared[timeline->shared_count++ % SHARED_KEPT];
	shared->stamp = stamp;
	shared->boot = peer ? peer->boot : (struct id){ { 0 } };
	TEXT_COPY(shared->message, message);
}

static void add_entry(json_object *list, const struct stamp *stamp, const char *message)
{
	json_object *entry = json_add_object(list, NULL);

	json_add_time(entry, "time", &stamp->date);
	json_add_text(entry, "type", event_kinds[stamp->type].name);
	json_add_fault(entry, "error", &stamp->fault);
	json_add_text(entry, "message", message);
}

static void add_own(json_object *list, const struct own *own)
{
	const struct fault *fault = &own->stamp.fault;
	char message[sizeof(struct fault_text) + 32];

	snprintf(message, sizeof(message), "generation %u%s%s", own->generation,
		 fault->reason ? ": " : "", fault->reason ? fault_explain(fault).text : "");
	add_entry(list, &own->stamp, message);
}

/* find_own() and find_shared() fill `found` with the newest event first. */
static size_t find_own(const struct timeline *timeline, const struct connection *conn,
		       const struct own **found)
{
	size_t count = 0;

	for (size_t age = 1; age <= MIN(timeline->own_count, OWN_KEPT) && count < OWN_SHOWN;
	     age++) {
		const struct own *own = &timeline->own[(timeline->own_count - age) % OWN_KEPT];

		if (own->uid == conn->owner.uid && own->end.role == conn->end.role &&
		    id_equal(&own->end.id, &conn->end.id))
			found[count++] = own;
	}
	return count;
}

static size_t find_shared(const struct timeline *timeline, const struct id *boot, usec_t since,
			  const struct shared **found)
{
	size_t count = 0;

	for (size_t age = 1;
	     age <= MIN(timeline->shared_count, SHARED_KEPT) && count < SHARED_SHOWN; age++) {
		const struct shared *shared =
			&timeline->shared[(timeline->shared_count - age) % SHARED_KEPT];

		if (shared->stamp.time >= since &&
		    (!id_is_set(&shared->boot) || id_equal(&shared->boot, boot)))
			found[count++] = shared;
	}
	return count;
}

void timeline_report(json_object *object, const struct timeline *timeline,
		     const struct connection *conn)
{
	json_object *list = json_add_array(object, "timeline");
	const struct shared *shared[SHARED_SHOWN];
	const struct own *own[OWN_SHOWN];
	size_t owns = find_own(timeline, conn, own);
	usec_t since = owns ? own[owns - 1]->stamp.time - LEAD_TIME : 0;
	size_t shareds =
		find_shared(timeline, &conn->binding.boot, MAX(since, conn->created), shared);

	while (owns || shareds) {
		if (owns &&
		    (!shareds || own[owns - 1]->stamp.order < shared[shareds - 1]->stamp.order)) {
			add_own(list, own[--owns]);
		} else {
			shareds--;
			add_entry(list, &shared[shareds]->stamp, shared[shareds]->message);
		}
	}
}
