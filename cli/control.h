/* Talking to the daemon's control socket. Each function complains, and returns an exit status. */
#pragma once

#include <stdio.h>

#include "cli/arguments.h"
#include "cli/output.h"

#define REPLY_TIMEOUT_S 10

/* This one does not complain. */
bool control_daemon_listens(void);

json_object *request_new(const char *command);
/* Takes over the request. */
int control_open(json_object *request, FILE **stream);
/* A timeout of 0 waits for ever. A refusal is a failure. */
int control_read(FILE *stream, int timeout_s, json_object **line);
/* One request, which it takes over, and its reply. */
int control_ask(json_object *request, int timeout_s, json_object **reply);

/* Asks once, prints the reply as JSON or with `print`, and lets `is_fine` decide the status. */
int control_report(json_object *request, const struct arguments *arguments,
		   void (*print)(json_object *reply), bool (*is_fine)(json_object *reply));
