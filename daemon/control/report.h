/*
 * Describes the core's state as JSON, for replies and events. It only reads the core.
 * docs/control.md describes every key, and a released key is never removed.
 */
#pragma once

#include "daemon/control/json_values.h"
#include "daemon/core/common/io.h"
#include "daemon/io/process.h"

/* The user who asks. Users see their own connections and listeners, and administrators see all. */
struct viewer {
	uint32_t uid;
	bool admin;
};

bool viewer_sees(const struct viewer *viewer, uint32_t uid);

/* Each of these adds its keys to `object`. */
void report_daemon(json_object *object, const struct core *core);
void report_listeners(json_object *object, const struct core *core, const struct viewer *viewer);
void report_devices(json_object *object, const struct core *core);
void report_peers(json_object *object, const struct core *core);
void report_ping(json_object *object, const struct ping *ping);
void report_path_ends(json_object *object, const struct path *path);

json_object *report_connection(const struct connection *conn);
/* An entry of a drain's `remaining`. The connection must have a blocker on that device. */
json_object *report_drain_blocker(const struct connection *conn, const char *device);
const char *report_state(const struct connection *conn);
/* `state` is an enum path_state. */
const char *report_path_state(unsigned int state);
bool report_shows_peer(const struct peer *peer);
struct process_name report_process_name(uint32_t pid);
const char *report_mode(enum mode mode);
const char *report_method(enum method method);
