/* Implements listing.h. */
#include "daemon/control/listing.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "daemon/core/drain.h"

int listing_begin(struct listing *listing, json_object *reply, struct evbuffer *head,
		  struct evbuffer *tail)
{
	const char *key =
		listing->kind == LISTING_DRAINED ? "\"remaining\":[" : "\"connections\":[";
	const char *text = json_render(reply, false), *cut;

	if (!text)
		return -ENOMEM;
	/* A quote inside a string is escaped, so only a key can match. */
	cut = strstr(text, key);
	assert(cut);
	cut += strlen(key);
	listing->end = listing->kind == LISTING_CLOSED ? closed_end(listing->closed)
						       : listing->core->last_connection_serial + 1;
	if (evbuffer_add(head, text, cut - text) || evbuffer_add(tail, cut, strlen(cut)) ||
	    evbuffer_add(tail, "\n", 1))
		return -ENOMEM;
	return 0;
}

/* Takes ownership of the entry. */
static int add_entry(struct listing *listing, json_object *entry, struct evbuffer *output)
{
	json_object *whole = json_finish(entry);
	const char *text = json_render(whole, false);
	bool failed = !text || (listing->has_entries && evbuffer_add(output, ",", 1)) ||
		      evbuffer_add(output, text, strlen(text));

	json_object_put(whole);
	listing->has_entries = true;
	return failed ? -ENOMEM : 0;
}

/* The ring buffers may have turned since the last slice, so the walk begins again. */
static int add_closed(struct listing *listing, struct evbuffer *output)
{
	struct closed_walk walk = { .closed = listing->closed, .end = listing->end };
	const struct closed_entry *entry;
	unsigned int added = 0;

	while ((entry = closed_next(&walk))) {
		if (entry->order < listing->next || !viewer_sees(&listing->viewer, entry->view.uid))
			continue;
		listing->next = entry->order;
		if (added++ == LISTING_SLICE_ENTRIES)
			return 1;
		if (add_entry(listing, closed_render(entry), output))
			return -ENOMEM;
	}
	return 0;
}

static struct connection *following(const struct core *core, const struct list *node)
{
	return list_item(&core->connections, node->next, offsetof(struct connection, node));
}

/* The core's list is in the order of the serials. It is searched only if the next one has gone. */
static struct connection *find_next(const struct listing *listing)
{
	struct connection *conn = connection_find(listing->core, &listing->next_end);

	if (conn && conn->serial == listing->next)
		return conn;
	conn = following(listing->core, &listing->core->connections);
	while (conn && conn->serial < listing->next)
		conn = following(listing->core, &conn->node);
	return conn;
}

static bool is_listed(const struct listing *listing, const struct connection *conn)
{
	if (listing->kind == LISTING_DRAINED)
		return drain_is_set(listing->core, listing->device) &&
		       drain_blocker_of(conn, listing->device);
	return conn->state != CONN_CLOSED && viewer_sees(&listing->viewer, conn->owner.uid);
}

static json_object *describe(const struct listing *listing, const struct connection *conn)
{
	return listing->kind == LISTING_DRAINED ? report_drain_blocker(conn, listing->device)
						: report_connection(conn);
}

static int add_open(struct listing *listing, struct evbuffer *output)
{
	unsigned int added = 0, visited = 0;

	for (struct connection *conn = find_next(listing); conn && conn->serial < listing->end;
	     conn = following(listing->core, &conn->node)) {
		if (added == LISTING_SLICE_ENTRIES || visited++ == LISTING_SLICE_VISITS) {
			listing->next = conn->serial;
			listing->next_end = conn->end;
			return 1;
		}
		if (!is_listed(listing, conn))
			continue;
		added++;
		if (add_entry(listing, describe(listing, conn), output))
			return -ENOMEM;
	}
	return 0;
}

int listing_add_slice(struct listing *listing, struct evbuffer *output)
{
	json_begin();
	return listing->kind == LISTING_CLOSED ? add_closed(listing, output)
					       : add_open(listing, output);
}
