/*
 * Writes a reply that lists connections, a few entries at a time, so that the daemon's one thread
 * goes on with its other work however many there are.
 *
 * The reply is built as usual, but with an empty list. The listing cuts its text there, and fills
 * the list in. Each entry shows its connection as it is at that moment. A connection that exists
 * throughout is listed once, one that goes before its turn is left out, and so is one that is newer
 * than the listing. A listing holds no pointer to a connection.
 */
#pragma once

#include <event2/buffer.h>

#include "daemon/control/closed.h"
#include "daemon/control/report.h"

#define LISTING_SLICE_ENTRIES 8
/* A slice also ends after looking at so many connections, of which it may list none. */
#define LISTING_SLICE_VISITS 256

enum listing_kind {
	LISTING_OPEN,	 /* "connections" */
	LISTING_CLOSED,	 /* "connections" */
	LISTING_DRAINED, /* "remaining": those that are still on a drained device */
};

/* The caller sets the first group of members, and leaves the rest 0. */
struct listing {
	enum listing_kind kind;
	struct core *core;
	const struct closed *closed;
	struct viewer viewer;
	char device[DEVICE_NAME_SIZE];

	uint64_t next, end; /* serials of connections, or the order of closed ones */
	struct end next_end;
	bool has_entries;
};

/* Adds the reply's text up to its list to `head`, and the rest of its line to `tail`. */
int listing_begin(struct listing *listing, json_object *reply, struct evbuffer *head,
		  struct evbuffer *tail);
/* Adds the next entries. Returns 1 if there may be more, 0 at the end, or -ENOMEM. */
int listing_add_slice(struct listing *listing, struct evbuffer *output);
