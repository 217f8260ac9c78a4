/* The recent events, kept so that rdmactl show can lay out what happened around a connection. */
#pragma once

#include <json.h>
#include <time.h>

#include "daemon/core/common/io.h"
#include "daemon/core/connection/connection.h"

struct timeline;

/* Free it with free(). NULL without memory. */
struct timeline *timeline_new(void);
/* `message` is needed unless the notice is about a connection. */
void timeline_add(struct timeline *timeline, const struct notice *notice, const char *message);
/* The connection's own events, its peer's and paths', and those of the host's rails, in order. */
void timeline_report(json_object *object, const struct timeline *timeline,
		     const struct connection *conn);
