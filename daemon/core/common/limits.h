/* The core's fixed waits and sizes. docs/limits.md lists the ones that users can meet. */
#pragma once

#include "lib/base/util.h"

#define CLIENTS_MAX 4096
#define CONNECTIONS_MAX 262144
/* Without channels, 1,000 peers with eight rails can need a path and a lookup on each, both ways.
 */
#define PEER_SOCKETS_MAX 32768
/* The sockets to one peer that lookups may leave open for later ones. */
#define PEER_SPARE_SOCKETS_MAX 8
#define PEERS_MAX 4096
#define PATHS_PER_PEER_MAX 256
/* With this many paths to a peer down that cross rails, no other such path is tried. */
#define CROSSING_PATHS_DOWN_MAX 8
/* With this many counterparts unreachable, the address that the peer answered at is tried next. */
#define RAILS_DOWN_BEFORE_NAMED 3
#define PINGS_MAX 64
#define PING_PATHS_MAX 32
#define BACKLOG_MAX 65536
#define PRIVILEGED_PORTS 1024

/* One user may have only so many of these, whatever the quotas are. */
#define USER_PINGS_MAX 16
#define USER_PEER_LOOKUPS_MAX 256   /* at a time; the rest wait */
#define USER_PLAIN_DIALS_MAX 128    /* the same */
#define USER_MATCH_QUEUES_KEPT 1024 /* with more, one that no QP uses is not kept */
#define USER_RESTORED_PEERS_MAX (PEERS_MAX / 4)
#define RESTORED_PATHS_MAX (PATHS_PER_PEER_MAX / 2)
/* A quota that is set lower than these still allows them. quota.c gives the reasons. */
#define USER_CALLERS_MIN 64
#define USER_OPEN_AND_CLOSED_MIN (CONNECTIONS_MAX / 2)
#define PEER_OPEN_AND_CLOSED_MIN (CONNECTIONS_MAX / 4)
#define PEER_QUOTA_PARTS 16
#define QUOTA_NOTICE_INTERVAL (1 * SECOND)

/*
 * The handshakes that may be under way on one path. One user gets half of them. With fewer, each
 * host would idle while the other works. With thousands, the CM would drop requests.
 */
#define PATH_WINDOW 256
/* The same for all paths together. Past this number, each path has one at a time. */
#define HOST_WINDOW 512
/* A user's waiting handshakes start when it has only so many under way, or after this delay. */
#define RESUME_THRESHOLD (PATH_WINDOW * 3 / 8)
#define RESUME_DELAY (100 * MSEC)
/* A first attempt starts beside its OPEN while the path and its user have fewer under way. */
#define EARLY_WINDOW 4
/* A handshake is overlapped while its path has fewer under way. */
#define OVERLAP_WINDOW 4
/* One user may send one peer a burst of OPEN, STATE and CLOSE, and then 4,000 a second. */
#define CREDIT_MAX 1024
#define CREDIT_REFILL 100
#define CREDIT_REFILL_INTERVAL (25 * MSEC)
/* One user may send one address a burst of MATCH, and then 4,000 a second. */
#define MATCH_BURST 1024
#define MATCH_INTERVAL (SECOND / 4000)
/* Finding the address of an InfiniBand port. The last two are for each local port and partition. */
#define IPOIB_NEIGHBOURS_MAX 32768
#define PORT_CANDIDATES_MAX 8192
#define PORT_QUERIES_MAX 16 /* at a time */
/* Every host of a job may search at once, and they all ask one subnet administrator. */
#define PORT_QUERY_BURST 32
#define PORT_QUERY_INTERVAL (100 * MSEC)
/* The same for one user's KEY to one peer, and again for those from it. */
#define KEY_BURST 4096
#define KEY_INTERVAL (SECOND / 10000)

/* The planned moves that may be under way to one peer. */
#define MOVES_AT_ONCE 32
#define DRAINS_MAX 64

/* The standing watch leaves half of the peers to connections. */
#define WATCHED_HOSTS_MAX (PEERS_MAX / 2)
#define WATCH_LOOKUP_SPACING (20 * MSEC)
#define WATCH_LOOKUPS_MAX 128
#define WATCH_RESOLVING_MAX 16 /* of those; each takes a thread */
#define WATCH_LOOKUP_BACKOFF_FIRST (1 * SECOND)
#define WATCH_LOOKUP_BACKOFF_MAX (60 * SECOND)
/* A watched host is down only after this long, so that a restart of its daemon does not count. */
#define WATCH_GRACE (5 * SECOND)
/* Watched paths that are down share one attempt for so many heartbeats of the budget. */
#define WATCH_ATTEMPT_COST 10
/* For each watched host. The window is longer than a diagnosis takes. */
#define WATCH_DIAGNOSIS_SPACING (10 * SECOND)
#define WATCH_DIAGNOSIS_WINDOW (40 * SECOND)
#define WATCH_LARGE_HEARTBEAT_INTERVAL (10 * SECOND)
#define WATCH_SMALL_HEARTBEATS_MIN 10 /* for each large one */

/* An early attempt waits this long for the accept, and is over before the OPEN is repeated. */
#define EARLY_OFFER_LIFE (200 * MSEC)

/* How often one peer is dialled to tell it this host's new name. */
#define RENAME_DIALS_MAX 32

/* A socket that is not needed as a carrier is kept this long, while the peer may be using it. */
#define SURPLUS_SOCKET_LIFE (2 * SECOND)
#define CARRIER_BACKOFF_FIRST (250 * MSEC)
#define CARRIER_BACKOFF_MAX (30 * SECOND)

#define HELLO_TIMEOUT (5 * SECOND)
/* See peer_claim.h. The delay is longer than TCP takes to give up on a silent host. */
#define CLAIM_DELAY (5 * SECOND)
#define CLAIM_REVIEW_INTERVAL (250 * MSEC)
/* A fresh SYN each second finds a restored cable sooner than TCP's own backoff does. */
#define PATH_DIAL_TIMEOUT (1 * SECOND)
/* A refusal is believed only after this long: the daemon there may be restarting. */
#define REFUSAL_GRACE (1 * SECOND)
/* After a start, libraries get this long to return before an id or a port is called unknown. */
#define START_GRACE (1 * SECOND)

/* A CM request that is lost as an outage ends keeps the path down for this long. */
#define PATH_CM_TIMEOUT (1 * SECOND)
/* The same for a path that can fall back on the direct handshake. */
#define CM_TIMEOUT_WITH_FALLBACK (500 * MSEC)
#define PATH_PROBE_TIMEOUT (1 * SECOND)
/* From the probe. It is shorter than the acceptor waits for COMMIT, or for a silent socket. */
#define PATH_COMMIT_TIMEOUT (2 * SECOND)
/* A first connect asks the CM for the default traffic class if the last answer is older. */
#define DEFAULT_CLASS_LIFE (5 * SECOND)

/* A plain peer may be slow to accept, and the CM repeats a lost request every few seconds. */
#define PLAIN_TIMEOUT (20 * SECOND)
/* By now a plain dialler's CM is about to give up, and may send nothing when it does. */
#define PLAIN_PENDING_MAX (60 * SECOND)

/* This is longer than the peer's TCP takes to notice that a socket is lost. */
#define OLD_PROBE_QP_LIFE (5 * SECOND)

#define HEARTBEATS_MISSED_MAX 1000
#define HEARTBEATS_POSTED_MAX 6
#define HEARTBEAT_BUDGET_MAX 100000000
/* A path counts as slow for this long after a heartbeat that was answered late. */
#define SLOWNESS_MEMORY (10 * SECOND)
/* A port is busy at so many packets a second, and quiet again at this fraction of its peak. */
#define PORT_BUSY_RATE 1000
#define PORT_QUIET_DIVISOR 8
#define PORT_READING_LIFE (20 * MSEC)
/* A path that was found to carry traffic is not looked at again for this long. */
#define IDLE_CHECK_INTERVAL (1 * SECOND)
/* Unless a path or a connection changes first. */
#define STANDBY_CHOICE_LIFE (8 * SECOND)

#define PEER_LOOKUP_BACKOFF_FIRST (200 * MSEC)
#define PATH_BACKOFF_MAX (400 * MSEC)
#define UNUSED_PATH_BACKOFF_MAX (2 * SECOND)
/* A generation that fails sooner than this is replaced only after a backoff. */
#define GENERATION_STEADY (1 * SECOND)
#define RETEST_FIRST (2 * SECOND)
#define RETEST_MAX (60 * SECOND)

/* The peer has this long to finish the requests that a move could leave in doubt. */
#define PAUSE_TIMEOUT (500 * MSEC)
/* Our own library then has this much longer. The sum is shorter than a library's pause. */
#define PAUSE_EXTENSION (400 * MSEC)
/* If the extension's timer fires more than this late, the peer's library may be sending again. */
#define PAUSE_LATENESS (50 * MSEC)
/* A move that is still reconnecting after this no longer counts towards MOVES_AT_ONCE. */
#define MOVE_TIMEOUT (1 * SECOND)
/* A planned move with no answer waits this long, because each try holds sends back for 1 s. */
#define MOVE_RETRY_DELAY (5 * SECOND)
/* An urgent or requested move backs off from this up to MOVE_RETRY_DELAY. */
#define MOVE_RETRY_FIRST (100 * MSEC)
/* After so many attempts on the new path, a planned move is undone, and not tried for so long. */
#define MOVE_ATTEMPTS 3
#define FAILED_MOVE_DELAY (300 * SECOND)
/* A path that lasts this much longer than its hold-down has stopped flapping. */
#define FLAP_MEMORY (60 * SECOND)

/* Connections leave a path that has been lossy for this long. */
#define LOSS_PATIENCE (3 * SECOND)
/* An idle path looks clean, so they return only after this. It doubles as a hold-down does. */
#define LOSS_HOLD_DOWN_FIRST (30 * SECOND)

/* The backoff between repeats of an OPEN, a STATE or a CLOSE. */
#define REPEAT_FIRST (500 * MSEC)
#define REPEAT_MAX (2 * SECOND)
/* A MATCH that has no answer backs off further. */
#define MATCH_REPEAT_MAX (30 * SECOND)
/* A QP that the peer did not know is asked for once more, to learn if it has an obstacle there. */
#define MATCH_RECHECK_DELAY (2 * SECOND)
/* The backoff between lookups of an adopted QP's remote address, while they find no daemon. */
#define MATCH_LOOKUP_BACKOFF_FIRST (1 * SECOND)
#define MATCH_LOOKUP_BACKOFF_MAX (600 * SECOND)
/* While an InfiniBand port is sought, the candidates are listed at least this often. */
#define PORT_ROUND_MAX (10 * SECOND)
/* How long a path record serves a QP that it fits, and how long it rules out one that it does not.
 */
#define PORT_ANSWER_BELIEVED (30 * SECOND)
#define PORT_ANSWER_KEPT (600 * SECOND)
/* A rail that goes down this soon after an unmatched QP's error is taken for its cause. */
#define UNMATCHED_CAUSE_DELAY (2 * SECOND)
/* An acceptor that has had no offer asks this often whether its dialler is still there. */
#define OFFER_TIMEOUT (5 * SECOND)
#define CLOSE_EXPIRY (60 * SECOND)
/* An acceptor remembers a closed id, so that a late OPEN is not taken for a new one. */
#define CLOSED_ID_LIFE (10 * SECOND)
#define IDLE_LINGER (30 * SECOND)
#define HOUSEKEEPING_INTERVAL (500 * MSEC)
/* On a host with resting paths, peers do their housekeeping together, and save wake-ups. */
#define HOUSEKEEPING_TICK (50 * MSEC)
#define LIVENESS_INTERVAL (200 * MSEC)
/* A library is asked this often whether it runs. After so many silent intervals it is frozen. */
#define NUDGE_INTERVAL (2 * SECOND)
#define FROZEN_AFTER_INTERVALS 2
/* A library samples once a second, and counts a send's age from the sample that finds it. */
#define SEND_AGE_ERROR (2 * SECOND)
/*
 * The longest time between a QP's retransmissions is taken to be two ACK timeouts plus this. It
 * must exceed the longest wait after an RNR NAK, which is 0.66 s.
 */
#define RETRANSMISSION_GAP (2 * SECOND)

/* RETRY_EXC comes after (retry count + 1) x 4.096 us x 2^timeout: 0.47 s. */
#define PATH_ACK_TIMEOUT 14
/* For a path that has never used the CM. It is the CM's value for Soft-RoCE on Linux 6.12. */
#define ASSUMED_CM_ACK_TIMEOUT 17
#define DEFAULT_RETRY_COUNT 6
#define DEFAULT_RNR_RETRY 7  /* for ever: a slow receiver is not a fault */
#define DEFAULT_RNR_TIMER 14 /* 1.28 ms */
