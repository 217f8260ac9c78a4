/*
 * Reloads the configuration, on SIGHUP or for `rdmactl reload`. Either all of the new settings take
 * effect or none does.
 *
 * The file system and the name service can block, so the files are read in a blocking call. Only
 * one runs at a time, and the requests that arrive meanwhile share the next.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/value.h"
#include "daemon/daemon.h"

struct reload_waiter {
	struct list node; /* remove it to stop waiting */
	/* If there is any error, the settings have not changed. */
	void (*done)(struct reload_waiter *waiter, const struct config_errors *config_errors,
		     const struct config *old, const struct config *new);
};

/* The result always comes from reading the files after this call. The waiter may be NULL. */
void reload_request(struct daemon *daemon, struct reload_waiter *waiter);
/* Whether that setting differs. A key that names a file also changes with the file's contents. */
bool reload_changes(const struct key *key, const struct config *old, const struct config *new);
/* Gives the core the hosts that the settings in force watch. */
void reload_apply_watch(struct daemon *daemon);
void reload_log_config_errors(const struct config_errors *config_errors);
/* Logs the ids of the keys, by which an operator can compare hosts. */
void reload_log_keyring(const struct keyring *keyring);
