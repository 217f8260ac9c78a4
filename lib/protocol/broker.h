/*
 * The broker protocol, between the library and its daemon. Messages travel over a Unix SEQPACKET
 * socket, framed as outbox.h describes. A library and a daemon of different releases must
 * understand each other, so a message can only gain fields at its end.
 *
 * The library sends HELLO, and the daemon answers WELCOME. The library then registers each of its
 * listeners and connections, and sends SYNCED. It does the same whenever it has lost the socket, so
 * a restart of the daemon needs no messages of its own.
 */
#pragma once

#include "lib/base/outbox.h"
#include "lib/protocol/resolution.h"
#include "lib/protocol/types.h"

#define BROKER_VERSION_MIN 1
#define BROKER_VERSION_MAX 1
/* Feature bits, sent in HELLO and WELCOME. This one: PAUSE is answered for raw connections too. */
#define BROKER_FEATURE_RAW_QUIET 1U
/* The library answers RESOLVE. */
#define BROKER_FEATURE_RESOLVES 2U
/* WATCH_TRAFFIC is understood. */
#define BROKER_FEATURE_TRAFFIC 0x10U
/* A library holds atomics back when COMMIT says so, and a daemon understands ATOMICS. */
#define BROKER_FEATURE_ATOMICS 0x20U
/* WELCOME ends with the excluded devices. */
#define BROKER_FEATURE_EXCLUDED 0x40U
/* ADOPT, KEY and REPLACE are understood. */
#define BROKER_FEATURE_ADOPTION 0x80U
/* STATS is understood. */
#define BROKER_FEATURE_STATS 0x1000U
/* ENDING is understood. */
#define BROKER_FEATURE_ENDING 0x2000U
#define BROKER_FEATURES                                                                            \
	(BROKER_FEATURE_RAW_QUIET | BROKER_FEATURE_RESOLVES | BROKER_FEATURE_TRAFFIC |             \
	 BROKER_FEATURE_ATOMICS | BROKER_FEATURE_EXCLUDED | BROKER_FEATURE_ADOPTION |              \
	 BROKER_FEATURE_STATS | BROKER_FEATURE_ENDING)
#define BROKER_MESSAGE_MAX 2048
#define EXCLUDED_DEVICES_MAX 64
/*
 * After this, the library posts a held atomic on the rail that its connection has. The limit is
 * shorter than the default linger, so that a graceful close does not time out first.
 */
#define ATOMICS_HOLD_LIMIT (3 * SECOND)

/* These values are sent on the wire: only append, at the end of either half. */
enum broker_type {
	/* From the library. */
	BROKER_HELLO = 1,
	BROKER_SYNCED,
	BROKER_LISTEN,
	BROKER_UNLISTEN,
	BROKER_CONNECTION, /* all that the library knows of one: to connect, accept or resume it */
	BROKER_CLOSE,
	BROKER_PREPARED,
	BROKER_ACTIVATED,
	BROKER_PROBED,
	BROKER_FAULT, /* an attempt failed, or the QP that it created did */
	BROKER_AWAKE, /* answers NUDGE */
	BROKER_QUIET, /* replacing the QP now would leave no request in doubt */
	BROKER_RESOLVED,
	BROKER_IDLE,	/* a managed connection has sent nothing for a while */
	BROKER_BUSY,	/* it has begun to send again */
	BROKER_ATOMICS, /* it uses them, and holds one back on this attempt's QP unless that is 0 */
	BROKER_ADOPT, /* describes a program's own QP that has no match, or says what has changed */
	BROKER_KEY,   /* for the peer's library */
	BROKER_REPLACE, /* asks for a new QP, as rdmactl reconnect does */
	BROKER_STATS,	/* a replay queue's numbers have changed */
	BROKER_ENDING,	/* after CLOSED: data was lost or is in doubt, which CLOSED did not say */
	/* From the daemon. */
	BROKER_WELCOME = 64,
	BROKER_BYE,
	BROKER_LISTENING,
	BROKER_REQUEST, /* an incoming connection request */
	BROKER_ACCEPTED,
	BROKER_PREPARE,	 /* end the current QP and create one; PREPARED or FAULT answers */
	BROKER_ACTIVATE, /* move the QP to RTS; ACTIVATED or FAULT answers */
	BROKER_PROBE,	 /* send the probe; PROBED or FAULT answers */
	BROKER_COMMIT,	 /* both probes passed: hand the QP over */
	BROKER_DOWN,	 /* every attempt up to this one is over */
	BROKER_STALL,	 /* the path has gone silent, or answers again */
	BROKER_CLOSED,
	BROKER_NUDGE,	      /* checks that the process is running; AWAKE answers */
	BROKER_PAUSE,	      /* hold new sends back for a move; QUIET answers */
	BROKER_RESOLVE,	      /* look a host name up; RESOLVED answers */
	BROKER_WATCH_TRAFFIC, /* send IDLE and BUSY for as long as this socket lasts */
	BROKER_MATCHED,	      /* both ends are adopted; CONNECTION, under the new id, answers */
	BROKER_PEER_KEY,      /* the KEY that the peer's library sent */
	BROKER_CONTACT,	      /* for an adopted QP: whether the peer's daemon can be reached */
};

/* Sent on the wire in place of a QP attribute that the daemon is to choose. */
#define PARAM_DEFAULT 0xff

/* The application's options that the daemon acts on. */
struct conn_params {
	uint32_t timeout_ms; /* until the first QP is ready; 0 is no limit */
	uint32_t give_up_ms; /* for each recovery; 0 is no limit */
	uint8_t mode, traffic_class;
	uint8_t ack_timeout, retry_count, rnr_retry, rnr_timer; /* or PARAM_DEFAULT */
	/* The application has set traffic_class. */
	bool own_traffic_class;
	bool moves;	 /* it may change devices at this end */
	bool persistent; /* wait for a listener and a daemon to appear */
	bool plain;	 /* the other end has no daemon */
	struct address source;
	char device[DEVICE_NAME_SIZE];
	char preferred[DEVICE_NAME_SIZE]; /* sent only at the end of CONNECTION */
};

/* The ids of devices that the configuration leaves no address. */
struct excluded_devices {
	uint8_t count;
	uint32_t ids[EXCLUDED_DEVICES_MAX];
};

/* What the library has counted in a connection's replay queue. */
struct queue_stats {
	uint64_t sent_bytes, received_bytes;
	uint32_t sends, receives; /* that are outstanding */
	uint32_t oldest_ms;	  /* the age of the oldest of those sends */
	bool stuck;		  /* no send has completed for much longer than one should take */
	bool counted;		  /* false if the requests do not pass through a replay queue */
	/* They are stuck, and their Soft-RoCE QP has outlived its retries without sending. */
	bool hung;
	uint32_t ack_timeout_ms; /* of that QP */
};

/* A decoded message. Each type sends only the fields that broker.c lists for it. */
struct broker_message {
	uint8_t type;
	struct end end; /* a listener is named by the id alone */
	uint32_t attempt;

	uint16_t version_min, version_max;
	uint64_t features, token;
	struct excluded_devices excluded;

	struct id listener;
	uint16_t port;
	uint32_t backlog;
	char host[HOST_NAME_SIZE];
	struct resolution resolution;
	struct conn_params params;
	struct binding binding;
	struct private_data data;
	struct rx_state rx_state;
	/* `exact`, in PREPARE and MATCHED: the device passed the self-test of rq_psn. */
	bool accepted, ready, stalled, exact;
	/*
	 * In PREPARE: `setup` is included, so activate the QP too. In PREPARED: the library is
	 * doing so, and ACTIVATED or FAULT follows.
	 */
	bool at_once;
	/*
	 * In LISTENING: the port is in use, but its holder has unread messages that may release it.
	 */
	bool unsure;
	/* In PROBE: send a small WRITE first, to tell an MTU problem from a dead path. */
	bool small_too;
	/* In COMMIT: if it is not 0, this generation's atomics wait for a move. */
	uint32_t holds_atomics;
	/* In QUIET: if it is not 0, replacing the QP may cost its SRQ a receive for good. */
	uint32_t risks_receive;
	/* In CONTACT: the peer's daemon cannot be reached, so the QP cannot be replaced. */
	bool out_of_contact;

	char device[DEVICE_NAME_SIZE];
	/* Of `device` in PREPARE and ADOPT, or params.device in CONNECTION; 0 if unknown. */
	uint32_t device_id;
	uint32_t preferred_id; /* the same for params.preferred */
	uint8_t device_port;
	struct qp_info qp;
	struct qp_setup setup;
	uint32_t generation, qpn, sq_psn, flushes;
	struct fault fault;

	struct qp_claim claim;
	/* In ADOPT: why the QP cannot be healed. It has no reason if it can. */
	struct fault obstacle;
	struct id matched; /* the id that both ends use from now on */
	struct key_query key;
	struct queue_stats stats;
};

/* Both return the bytes used, or -EBADMSG. */
int broker_encode(const struct broker_message *message, void *buffer, size_t size);
int broker_decode(struct broker_message *message, const void *buffer, size_t size);

/* Encodes the message and adds it to the outbox. */
int broker_queue(struct outbox *outbox, const struct broker_message *message);

/* Whether an ending says that data was lost or is in doubt. Only these are sent in ENDING. */
static inline bool ending_concerns_data(const struct fault *ending)
{
	return ending->reason == REASON_DATA_LOST || ending->reason == REASON_IN_DOUBT ||
	       ending->reason == REASON_RESULT_LOST;
}
