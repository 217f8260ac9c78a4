/* Builds the JSON and the sentence of each event, whether it is new or comes from the timeline. */
#pragma once

#include <json.h>
#include <time.h>

#include "daemon/control/view.h"
#include "daemon/core/common/io.h"

/* What every event has. */
struct event_head {
	enum notice_type type;
	uint64_t seq;
	struct timespec date;
	struct fault fault;
};

struct event_text {
	char text[1280];
};

/* A line of the stream with only the common keys. `view` is NULL unless it is of a connection. */
json_object *event_line(const struct core *core, const char *type, const struct event_head *head,
			const struct view *view);

json_object *event_of_connection(const struct core *core, const struct event_head *head,
				 const struct view *view);
struct event_text event_describe_connection(const struct event_head *head, const struct view *view);

/* These two are for a notice that is not about a connection. */
json_object *event_of_notice(const struct core *core, const struct event_head *head,
			     const struct notice *notice);
struct event_text event_describe_notice(const struct notice *notice);
