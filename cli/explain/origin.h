/*
 * Reads who wrote a message, when, and about which peer. These come from the logger's prefix, which
 * is the same for all of a program's messages, so they are not part of the table of formats.
 *
 * Only times of day count. The kernel's seconds since boot cannot be compared between hosts.
 */
#pragma once

#include "cli/explain/fields.h"

#define HOST_MAX 65

struct timestamp {
	char text[40]; /* As the log has it. It is empty if the log has none. */
	bool has_year, has_fraction;
	usec_t since_epoch; /* Valid only with a year. */
	usec_t in_year;	    /* Since 1 January in local time, counted as in a leap year. */
};

/* A string is empty where the log does not say. */
struct origin {
	struct timestamp time;
	char host[HOST_MAX];
	char peer[HOST_MAX]; /* A name or an address. */
	char peer_device[DEVICE_MAX];
};

/* Compiles the expressions, once. Returns 0 or -ENOMEM. Only one thread may use this file. */
int origin_init(void);

/* `rest` is what follows the message in its line of the file, such as the rest of a JSON record. */
void origin_read(struct origin *origin, struct span message, struct span rest);

static inline bool timestamp_is_known(const struct timestamp *time)
{
	return time->text[0];
}

/* Returns how long after `from` `to` is, or 0 if either is not known. */
usec_t timestamp_elapsed(const struct timestamp *from, const struct timestamp *to);

/* A short name equals its full name. An empty name equals nothing. */
bool is_same_host(const char *a, const char *b);
