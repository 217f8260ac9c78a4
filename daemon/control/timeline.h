/*
 * Keeps recent events, so that rdmactl show can list what happened around a connection.
 *
 * There are two ring buffers: one for the events of connections, and one for those of paths, peers
 * and rails. A burst of connection events therefore cannot overwrite the event that explains it.
 */
#pragma once

#include <json.h>
#include <time.h>

#include "daemon/core/common/io.h"
#include "daemon/core/connection/connection.h"

struct timeline;

/* Returns NULL if memory runs out. Release the timeline with free(). */
struct timeline *timeline_new(void);
/* `message` is needed unless the notice is about a connection. */
void timeline_add(struct timeline *timeline, const struct notice *notice, const char *message);
/*
 * Adds the events of the connection, of its peer and paths, and of this host's rails, oldest first.
 */
void timeline_report(json_object *object, const struct timeline *timeline,
		     const struct connection *conn);
