/*
 * A view is a copy of what is shown of a connection. It points to nothing of the core's, so the
 * history can keep it after the connection has been freed. The JSON of live connections and of
 * their events is built from views too, so that the past and the present read alike.
 */
#pragma once

#include <json.h>

#include "daemon/core/connection/connection.h"

enum ending_outcome {
	ENDING_BY_APPLICATION, /* an application closed it, or exited */
	ENDING_CONNECT_FAILED, /* it was never ready */
	ENDING_FATAL,
	ENDING_OUTCOMES,
};

struct view {
	struct end end;
	const char *state, *path_state;
	enum mode mode;
	bool has_qp, unmatched, plain, moves, redialling;
	char host[HOST_NAME_SIZE];
	uint16_t port;
	struct binding binding;
	uint32_t generation, qpn, sq_psn, recoveries;
	uint64_t flushes;

	uint32_t pid, uid;
	char process[PROCESS_NAME_SIZE];

	struct queue_stats stats; /* with the age as it was when the view was taken */
	usec_t created, changed, outage;
	struct fault last_error, last_failure, ending;
	enum ending_outcome outcome; /* if it has an ending */
};

struct view view_take(const struct connection *conn);
/* The connection object of docs/control.md. */
json_object *view_render(const struct view *view, const struct fault *obstacle);
/* Adds the keys that a connection has in common with its events. */
void view_add_identity(json_object *object, const struct view *view);

/* The age of the oldest outstanding send, or 0. */
uint32_t view_oldest_send_ms(const struct connection *conn);
/* Of a connection that has closed. */
enum ending_outcome ending_outcome_of(const struct connection *conn);
/* Its ending, or the failure after which an application ended it. */
struct fault ending_error_of(const struct connection *conn);
const char *ending_outcome_name(enum ending_outcome outcome);
