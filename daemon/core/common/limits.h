/* The core's fixed waits and sizes. docs/architecture.md lists the ones that users can meet. */
#pragma once

#include "lib/base/util.h"

#define CLIENTS_MAX 4096
#define CONNECTIONS_MAX 262144
#define PEER_SOCKETS_MAX 8192
#define PEERS_MAX 4096
#define PATHS_PER_PEER_MAX 256
#define PINGS_MAX 64
#define PING_PATHS_MAX 32
#define PEER_LOOKUP_ADDRESSES_MAX 8
#define BACKLOG_MAX 65536
#define PRIVILEGED_PORTS 1024

/* What one user can take of the above, whatever the quotas. */
#define USER_PINGS_MAX 16
#define USER_PEER_LOOKUPS_MAX 256 /* at a time; the rest wait */
#define USER_PLAIN_DIALS_MAX 128  /* the same */
#define USER_RECALLED_PEERS_MAX (PEERS_MAX / 4)
#define RECALLED_PATHS_MAX (PATHS_PER_PEER_MAX / 2)
/* However low a quota is set. See quota.c. */
#define USER_CALLERS_MIN 64
#define USER_REMEMBERED_MIN (CONNECTIONS_MAX / 2)
#define PEER_REMEMBERED_MIN (CONNECTIONS_MAX / 4)
#define PEER_QUOTA_PARTS 16
#define QUOTA_NOTICE_INTERVAL (1 * SECOND)

/*
 * Handshakes under way on one path, of which one user gets half. With fewer, each host idles while
 * the other works; and the CM drops requests when thousands arrive at once.
 */
#define PATH_WINDOW 256
/* On all paths together. Past it, each path has one. */
#define HOST_WINDOW 512
/* A user's waiting handshakes start once it is down to so many, or after this delay. */
#define VACANCY_LEVEL (PATH_WINDOW * 3 / 8)
#define VACANCY_DELAY (100 * MSEC)
/* A first attempt starts beside its OPEN while the path and its user have fewer under way. */
#define EARLY_WINDOW 4
/* OPEN, STATE and CLOSE from one user to one peer: a burst, then 4,000 a second. */
#define CREDIT_MAX 1024
#define CREDIT_REFILL 100
#define CREDIT_REFILL_INTERVAL (25 * MSEC)

/* Connections to one peer that are between two paths by our own choice. */
#define MOVES_AT_ONCE 32
#define DRAINS_MAX 64

/* An early attempt waits this long for the accept, and is over before the OPEN is repeated. */
#define EARLY_OFFER_LIFE (200 * MSEC)

/* Dials to tell one peer of this host's new name. */
#define RENAME_DIALS_MAX 32

#define HELLO_TIMEOUT (5 * SECOND)
/* A fresh SYN each second finds a restored cable sooner than TCP's own backoff does. */
#define PATH_DIAL_TIMEOUT (1 * SECOND)
/* A refusal is believed only after this long: the daemon there may be restarting. */
#define REFUSAL_GRACE (1 * SECOND)
/* After a start, libraries get this long to return before an id or a port is called unknown. */
#define START_GRACE (1 * SECOND)

/* A request lost at the very end of an outage holds the path down for this long, and a backoff. */
#define PATH_CM_TIMEOUT (1 * SECOND)
/* For a path that has the direct handshake to fall back on. */
#define CM_TIMEOUT_WITH_FALLBACK (500 * MSEC)
#define PATH_PROBE_TIMEOUT (1 * SECOND)

/* A plain peer may be slow to accept, and the CM repeats a lost request every few seconds. */
#define PLAIN_TIMEOUT (20 * SECOND)
/* By now a plain dialler's CM is about to give up, and may do so without a word. */
#define PLAIN_PENDING_MAX (60 * SECOND)

/* Longer than the peer's TCP takes to notice that a link is lost. */
#define OLD_PROBE_QP_LIFE (5 * SECOND)

#define HEARTBEATS_MISSED_MAX 1000
#define HEARTBEATS_POSTED_MAX 6

#define PEER_LOOKUP_BACKOFF_FIRST (200 * MSEC)
#define PATH_BACKOFF_MAX (400 * MSEC)
#define UNUSED_PATH_BACKOFF_MAX (2 * SECOND)
/* A generation that fails sooner than this is replaced only after a backoff. */
#define GENERATION_STEADY (1 * SECOND)
#define RETEST_FIRST (2 * SECOND)
#define RETEST_MAX (60 * SECOND)

/* For the peer to finish what a move could leave in doubt. */
#define PAUSE_TIMEOUT (500 * MSEC)
/* Then for our own end. The two together are shorter than a library's pause. */
#define PAUSE_EXTENSION (400 * MSEC)
#define MOVE_TIMEOUT (1 * SECOND)
/* After a pause that timed out. Each try holds the connection's sends back for a second. */
#define MOVE_RETRY_DELAY (5 * SECOND)
/* An urgent or requested move backs off from this up to that. */
#define MOVE_RETRY_FIRST (100 * MSEC)
/* After so many attempts on the new path, a planned move is undone, and not tried for so long. */
#define MOVE_ATTEMPTS 3
#define FAILED_MOVE_DELAY (300 * SECOND)
/* A path that lasts this much longer than its hold-down has stopped flapping. */
#define FLAP_MEMORY (60 * SECOND)

#define REPEAT_FIRST (500 * MSEC)
#define REPEAT_MAX (2 * SECOND)
/* An acceptor that has had no offer asks this often whether its dialler is still there. */
#define OFFER_TIMEOUT (5 * SECOND)
#define CLOSE_EXPIRY (60 * SECOND)
/* An acceptor remembers a closed id, so that a late OPEN is not taken for a new one. */
#define CLOSED_ID_LIFE (10 * SECOND)
#define IDLE_LINGER (30 * SECOND)
#define HOUSEKEEPING_INTERVAL (500 * MSEC)
#define LIVENESS_INTERVAL (200 * MSEC)

/* RETRY_EXC comes after (retry count + 1) x 4.096 us x 2^timeout: 0.47 s. */
#define PATH_ACK_TIMEOUT 14
/* The CM's for Soft-RoCE on Linux 6.12, for a path that has never connected through the CM. */
#define ASSUMED_CM_ACK_TIMEOUT 17
#define DEFAULT_RETRY_COUNT 6
#define DEFAULT_RNR_RETRY 7  /* for ever: a slow receiver is not a fault */
#define DEFAULT_RNR_TIMER 14 /* 1.28 ms */
