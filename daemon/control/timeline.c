/* Implements the two ring buffers, and merges them in the order of the events. */
#include "daemon/control/timeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/control/kinds.h"
#include "lib/base/system.h"

#define OWN_KEPT 2048
#define SHARED_KEPT 2048
#define OWN_SHOWN 16
#define SHARED_SHOWN 48
/* Shared events are shown from this long before the connection's first, as they may explain it. */
#define LEAD_TIME (10 * SECOND)
/* The cause of a path's failure may be found this long after it has closed the connection. */
#define TRAIL_TIME (10 * SECOND)

/* An event of one connection. */
struct own {
	struct event_head head;
	usec_t time;
	struct view view;
};

/* An event of a path, a peer or a rail, which can affect many connections. */
struct shared {
	struct event_head head;
	usec_t time;
	struct id boot; /* of the peer, or zero if it is about this host */
	char *json;
};

struct timeline {
	uint64_t own_count, shared_count;
	/* When the daemon started, or else the time of the newest event that has been dropped. */
	struct timespec complete_since;
	struct own own[OWN_KEPT];
	struct shared shared[SHARED_KEPT];
};

struct timeline *timeline_new(void)
{
	struct timeline *timeline = malloc(sizeof(*timeline));

	if (!timeline)
		return NULL;
	/* This touches every page now, so that a filling ring does not look like a leak. */
	explicit_bzero(timeline, sizeof(*timeline));
	clock_gettime(CLOCK_REALTIME, &timeline->complete_since);
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	for (size_t i = 0; timeline && i < SHARED_KEPT; i++)
		free(timeline->shared[i].json);
	free(timeline);
}

static int64_t microseconds(const struct timespec *date)
{
	return date->tv_sec * SECOND + date->tv_nsec / 1000;
}

/* A slot that was never used has the date 0. */
static void note_dropped(struct timeline *timeline, const struct event_head *head)
{
	if (microseconds(&head->date) > microseconds(&timeline->complete_since))
		timeline->complete_since = head->date;
}

void timeline_add_own(struct timeline *timeline, const struct event_head *head,
		      const struct view *view)
{
	struct own *own = &timeline->own[timeline->own_count++ % OWN_KEPT];

	note_dropped(timeline, &own->head);
	*own = (struct own){ *head, system_now(), *view };
}

void timeline_add_shared(struct timeline *timeline, const struct event_head *head,
			 const struct id *boot, json_object *event)
{
	const char *text = json_render(event, false);
	char *json = text ? strdup(text) : NULL;
	struct shared *shared = &timeline->shared[timeline->shared_count % SHARED_KEPT];

	note_dropped(timeline, json ? &shared->head : head);
	if (!json)
		return;
	free(shared->json);
	*shared = (struct shared){ *head, system_now(), boot ? *boot : (struct id){ { 0 } }, json };
	timeline->shared_count++;
}

/* The newest event has the age 1. Both return NULL if none of that age is kept. */
static const struct own *own_at(const struct timeline *timeline, size_t age)
{
	return age && age <= MIN(timeline->own_count, OWN_KEPT)
		       ? &timeline->own[(timeline->own_count - age) % OWN_KEPT]
		       : NULL;
}

static const struct shared *shared_at(const struct timeline *timeline, size_t age)
{
	return age && age <= MIN(timeline->shared_count, SHARED_KEPT)
		       ? &timeline->shared[(timeline->shared_count - age) % SHARED_KEPT]
		       : NULL;
}

static bool comes_first(const struct own *own, const struct shared *shared)
{
	return own && (!shared || own->head.seq < shared->head.seq);
}

static void add_entry(json_object *list, const struct event_head *head, const char *message)
{
	json_object *entry = json_add_object(list, NULL);

	json_add_time(entry, "time", &head->date);
	json_add_text(entry, "type", event_kinds[head->type].name);
	json_add_fault(entry, "error", &head->fault);
	json_add_text(entry, "message", message);
}

static void add_own(json_object *list, const struct own *own)
{
	const struct fault *fault = &own->head.fault;
	char message[sizeof(struct fault_text) + 32];

	snprintf(message, sizeof(message), "generation %u%s%s", own->view.generation,
		 fault->reason ? ": " : "", fault->reason ? fault_explain(fault).text : "");
	add_entry(list, &own->head, message);
}

static void add_shared(json_object *list, const struct shared *shared)
{
	json_object *event = json_tokener_parse(shared->json);

	add_entry(list, &shared->head,
		  json_object_get_string(json_object_object_get(event, "message")));
	json_object_put(event);
}

/* find_own() and find_shared() fill `found` with the newest event first. */
static size_t find_own(const struct timeline *timeline, const struct view *view,
		       const struct own **found)
{
	const struct own *own;
	size_t count = 0;

	for (size_t age = 1; count < OWN_SHOWN && (own = own_at(timeline, age)); age++)
		if (own->view.uid == view->uid && own->view.end.role == view->end.role &&
		    id_equal(&own->view.end.id, &view->end.id))
			found[count++] = own;
	return count;
}

static bool may_affect(const struct shared *shared, const struct view *view)
{
	if (shared->head.type == NOTICE_WATCH_DOWN || shared->head.type == NOTICE_WATCH_UP)
		return false;
	return !id_is_set(&shared->boot) || id_equal(&shared->boot, &view->binding.boot);
}

static size_t find_shared(const struct timeline *timeline, const struct view *view, usec_t since,
			  const struct shared **found)
{
	usec_t until = view->ending.reason ? view->changed + TRAIL_TIME : NEVER;
	const struct shared *shared;
	size_t count = 0;

	for (size_t age = 1; count < SHARED_SHOWN && (shared = shared_at(timeline, age)); age++)
		if (shared->time >= since && shared->time <= until && may_affect(shared, view))
			found[count++] = shared;
	return count;
}

void timeline_report(json_object *object, const struct timeline *timeline, const struct view *view)
{
	json_object *list = json_add_array(object, "timeline");
	const struct shared *shared[SHARED_SHOWN];
	const struct own *own[OWN_SHOWN];
	size_t owns = find_own(timeline, view, own);
	usec_t since = owns ? own[owns - 1]->time - LEAD_TIME : 0;
	size_t shareds = find_shared(timeline, view, MAX(since, view->created), shared);

	while (owns || shareds) {
		if (!shareds || (owns && comes_first(own[owns - 1], shared[shareds - 1])))
			add_own(list, own[--owns]);
		else
			add_shared(list, shared[--shareds]);
	}
}

json_object *timeline_replay(json_object *first_line, const struct timeline *timeline,
			     const struct core *core, const struct viewer *viewer, int64_t since_us)
{
	size_t own_age = MIN(timeline->own_count, OWN_KEPT);
	size_t shared_age = MIN(timeline->shared_count, SHARED_KEPT);
	json_object *events = json_object_new_array();

	for (;;) {
		const struct shared *shared = shared_at(timeline, shared_age);
		const struct own *own = own_at(timeline, own_age);

		if (comes_first(own, shared)) {
			own_age--;
			if (microseconds(&own->head.date) >= since_us &&
			    viewer_sees(viewer, own->view.uid))
				json_add_rendered(
					events, event_of_connection(core, &own->head, &own->view));
		} else if (shared) {
			shared_age--;
			if (microseconds(&shared->head.date) >= since_us)
				json_add_rendered(events, json_tokener_parse(shared->json));
		} else {
			break;
		}
	}
	json_add_number(first_line, "replayed", events ? json_object_array_length(events) : 0);
	json_add_time(first_line, "complete_since", &timeline->complete_since);
	return events;
}
