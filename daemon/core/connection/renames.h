/*
 * Following devices that are renamed.
 *
 * The core compares devices by name, because a device that is removed and added again must count as
 * the same one, and only its name says so. Every name in the core is the kernel's current one. The
 * device id, which a rename leaves alone, keeps that true: when a scan finds an id under a new
 * name, every stored name is rewritten, and a name from a library or the state file is corrected on
 * its way in. A peer sends no ids, so its renames are recognised by the addresses of its rails.
 */
#pragma once

#include "daemon/core/connection/connection.h"

/* Rewrites the core's names to those of a new scan. Returns whether any device was renamed. */
bool renames_apply(struct core *core, const struct inventory *scan);
/* Gives a binding that was stored earlier the current name of its device. */
void renames_correct_binding(const struct core *core, struct binding *binding);

/* For a CONNECTION from the library. */
void renames_import(struct client *client, struct broker_message *message);
/* For a PREPARE or a COMMIT to the library. */
void renames_export(struct client *client, struct broker_message *message);
void renames_forget_client(struct client *client);

/* Call before the peer's rails are replaced by these. */
void renames_follow_peer(struct peer *peer, const struct rails *rails);
/* The path for a dialler's next attempt: `chosen`, unless the peer's device name is in doubt. */
struct path *renames_review_path(struct connection *conn, struct path *chosen);
