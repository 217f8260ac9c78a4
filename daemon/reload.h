/* Reading the configuration again, and putting all of it or none of it in force. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/daemon.h"

struct reload_waiter {
	struct list node; /* remove it to stop waiting */
	/* With any mistake, nothing has changed. */
	void (*done)(struct reload_waiter *waiter, const struct config_errors *config_errors,
		     const struct config *old, const struct config *new);
};

/* The files are read after this call, never before. The waiter may be NULL. */
void reload_request(struct daemon *daemon, struct reload_waiter *waiter);
void reload_log_config_errors(const struct config_errors *config_errors);
