/*
 * All that paths and peers say to the connections above them. This folder never looks inside a
 * connection: it holds lists of them, and connection/dispatch.c walks those lists.
 */
#pragma once

#include "daemon/core/common/state.h"

struct path;
struct peer;
struct peer_socket;

enum path_news {
	NEWS_PATH_UP,	    /* or it is still up, with a smaller MTU */
	NEWS_PATH_DOWN,	    /* its handshakes cannot finish, or it has fallen silent */
	NEWS_PATH_HAS_ROOM, /* connections in its `waiting` list may be able to start */
};

enum peer_news {
	NEWS_PATHS_CHANGED,   /* a connection may have a better path now */
	NEWS_TIME_TO_MOVE,    /* time has passed, or a planned move has ended */
	NEWS_RAILS_CHANGED,   /* at either host, so a move that failed is worth another try */
	NEWS_MESSAGES_LOST,   /* a socket had closed, and now there is one again */
	NEWS_CONTACT_CHANGED, /* `is_out_of_contact` has changed */
};

struct path_upcalls {
	void (*path_news)(struct path *path, enum path_news news);
	/* The path's fault has a new cause. If `fault` has a reason, it may explain earlier errors.
	 */
	void (*path_cause)(struct path *path, struct fault fault, bool proven);
	void (*peer_news)(struct peer *peer, enum peer_news news);
	/* A message that names a connection. */
	void (*peer_message)(struct peer_socket *sock, const struct peer_message *message);
	/* Any daemon's hello, before it is acted on. */
	void (*peer_hello)(struct core *core, const struct address *from,
			   const struct peer_message *hello);
	/* The peer's rails are about to be replaced by these. */
	void (*peer_rails)(struct peer *peer, const struct rails *rails);
	bool (*has_movable_connection)(const struct path *path);
	/* Whether none of its connections needs the full rate of heartbeats at this end. */
	bool (*connections_are_idle)(const struct path *path);
};
