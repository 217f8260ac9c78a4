/*
 * The client side of the daemon's control socket (docs/control.md). The functions that return an
 * int print their own error message, and return an exit status.
 */
#pragma once

#include <stdio.h>

#include "cli/arguments.h"
#include "cli/output.h"

#define REPLY_TIMEOUT_S 10

/* Prints nothing. */
bool control_daemon_listens(void);

json_object *request_new(const char *command);
/* Connects, sends the request and frees it. Read the replies from `stream`. */
int control_open(json_object *request, FILE **stream);
/* Sends a further request, and frees it. */
void control_send(FILE *stream, json_object *request);
/* Reads one line. A timeout of 0 waits for ever. A refusal by the daemon counts as a failure. */
int control_read(FILE *stream, int timeout_s, json_object **line);
/* Sends the request, frees it, and reads its reply. */
int control_ask(json_object *request, int timeout_s, json_object **reply);
/*
 * Like control_ask(), but it prints nothing, returns a negative errno, and takes a refusal for a
 * reply. -EAGAIN means that the timeout, which includes connecting, has passed.
 */
int control_try(json_object *request, usec_t timeout, json_object **reply);

/* Prints the reply as JSON or with `print`, frees it, and lets `is_fine` decide the status. */
int control_print(json_object *reply, const struct arguments *arguments,
		  void (*print)(json_object *reply), bool (*is_fine)(json_object *reply));
/* Asks once, and gives the reply to control_print(). */
int control_report(json_object *request, const struct arguments *arguments,
		   void (*print)(json_object *reply), bool (*is_fine)(json_object *reply));
