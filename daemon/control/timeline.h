/*
 * Keeps recent events, for rdmactl events --since and for the timeline in rdmactl show.
 *
 * There are two ring buffers: one for the events of connections, and one for those of paths, peers
 * and rails. A burst of connection events therefore cannot overwrite the event that explains it.
 */
#pragma once

#include "daemon/control/event_json.h"
#include "daemon/control/report.h"

struct timeline;

/* Returns NULL if memory runs out. */
struct timeline *timeline_new(void);
void timeline_free(struct timeline *timeline);

void timeline_add_own(struct timeline *timeline, const struct event_head *head,
		      const struct view *view);
/* `boot` is the peer's, or NULL if the event is about this host. */
void timeline_add_shared(struct timeline *timeline, const struct event_head *head,
			 const struct id *boot, json_object *event);

/*
 * Adds the events of the connection, of its peer and paths, and of this host's rails, oldest first.
 */
void timeline_report(json_object *object, const struct timeline *timeline, const struct view *view);
/*
 * Returns an array of the events from that Unix time on, oldest first. Adds to `first_line` how
 * many they are, and from when on no event is missing.
 */
json_object *timeline_replay(json_object *first_line, const struct timeline *timeline,
			     const struct core *core, const struct viewer *viewer,
			     int64_t since_us);
