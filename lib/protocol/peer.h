/*
 * The peer protocol, between two daemons. On the peer socket, which is TCP, each message follows
 * its 32-bit length. Each side begins with HELLO. Daemons of different releases must understand
 * each other, so a message can only gain fields at its end.
 *
 * A message can be lost when its socket closes, and can arrive late or twice through another
 * socket. Receivers must tolerate all three.
 */
#pragma once

#include "lib/protocol/types.h"

#define DAEMON_PORT 918
#define PEER_VERSION_MIN 1
#define PEER_VERSION_MAX 1
/* Feature bits, sent in HELLO. This one: PAUSE is answered for raw connections too. */
#define PEER_FEATURE_RAW_QUIET 1U
/* HELLO ends with the machine id. */
#define PEER_FEATURE_MACHINE_ID 2U
/* HELLO has the details of each rail after that. */
#define PEER_FEATURE_RAIL_DETAILS 0x10U
/* A TCP connection that arrives on a rail is answered by that rail's interface. */
#define PEER_FEATURE_RAIL_LISTENERS 0x100U
/* ASK_IDLE is understood. */
#define PEER_FEATURE_IDLE_PATHS 0x1000U
/* Paths may have channels instead of TCP connections. */
#define PEER_FEATURE_CHANNELS 0x2000U
/* The sender has many peers, and asks for that. It is not among PEER_FEATURES. */
#define PEER_FEATURE_WANTS_CHANNELS 0x4000U
/* ACCEPTED and STATE say how the sender's end uses atomics. */
#define PEER_FEATURE_ATOMICS 0x8000U
/* MATCH, MATCHED, UNMATCHED and KEY are understood. */
#define PEER_FEATURE_ADOPTION 0x10000U
/* An OFFER may have any offer_form. */
#define PEER_FEATURE_OVERLAP 0x20000U
#define PEER_FEATURES                                                                              \
	(PEER_FEATURE_RAW_QUIET | PEER_FEATURE_MACHINE_ID | PEER_FEATURE_RAIL_DETAILS |            \
	 PEER_FEATURE_RAIL_LISTENERS | PEER_FEATURE_IDLE_PATHS | PEER_FEATURE_CHANNELS |           \
	 PEER_FEATURE_ATOMICS | PEER_FEATURE_ADOPTION | PEER_FEATURE_OVERLAP)
#define PEER_MESSAGE_MAX 16384
#define PEER_FRAME_MAX (sizeof(uint32_t) + PEER_MESSAGE_MAX)
#define RAILS_MAX 64
#define INTERFACE_NAME_SIZE 16

/* These values are sent on the wire: only append. */
enum peer_message_type {
	PEER_HELLO = 1,
	PEER_BYE,
	PEER_RAILS,
	/* About a connection. */
	PEER_OPEN,
	PEER_ACCEPTED,
	PEER_REFUSED,
	PEER_CLOSE,
	PEER_CLOSE_ACK,
	/* About a connection or, with an id of zero, about the probe QP of this socket's path. */
	PEER_STATE,	/* every attempt up to this one is over at the sender */
	PEER_STATE_ACK, /* the same, in answer */
	PEER_OFFER,
	PEER_ANSWER,
	PEER_GO,     /* the sender's QP can receive: probe it */
	PEER_PROVEN, /* the acceptor's probe passed */
	PEER_COMMIT,
	/* About this socket's path. */
	PEER_PING,
	PEER_PONG,
	/* About a connection whose live QPs are to be replaced. */
	PEER_PAUSE,
	PEER_QUIET,
	/* About the traffic on this socket's path. */
	PEER_ASK_IDLE, /* it gets no answer while there is some */
	PEER_IDLE,     /* there is none at the sender, and BUSY will say when there is */
	PEER_BUSY,
	/* On the wire only: a channel_header follows, and then the message that has it. */
	PEER_CHANNEL,
	/* The sender closed its channels when it had no socket, before this one joined. */
	PEER_CHANNELS_LOST,
	/* About a QP that a program has connected by itself. The id is that of the MATCH's sender.
	 */
	PEER_MATCH,	/* the sender has this QP, and seeks its other end */
	PEER_MATCHED,	/* the acceptor has taken the dialler's id */
	PEER_UNMATCHED, /* any other answer to MATCH */
	/* About an adopted connection: from one library to the other. */
	PEER_KEY,
};

/* What one end's library knows of its atomics. These values are sent on the wire. */
enum atomics_use {
	ATOMICS_UNSEEN, /* the connection is raw, or the library or its daemon is older */
	ATOMICS_UNUSED,
	ATOMICS_USED,
	ATOMICS_HELD, /* one waits for the present generation to be replaced */
};

/* How the two ends order their work: see handshake.h. These values are sent on the wire. */
enum offer_form {
	OFFER_IN_TURN,
	OFFER_OVERLAPPED,
	OFFER_WITHOUT_QP, /* an overlapped one follows, when the dialler has its QP */
};

/* A device and port with one IP address. */
struct rail {
	char device[DEVICE_NAME_SIZE];
	uint8_t port;
	struct address address;
	uint8_t prefix;
	uint16_t mtu;
	bool infiniband, up, drained;
	/* These two follow the whole list, and rdmad 0.1.0 sends neither. */
	uint32_t speed; /* of its port, in Mb/s; 0 if unknown */
	/* Using this device beside the host's others cannot split atomics that share a word. */
	bool spreadable;
	/*
	 * The fields from here on are not sent. The stamp changes whenever QPs that were created on
	 * this rail earlier can no longer work.
	 */
	uint64_t stamp;
	uint16_t gid_index;
	bool exact; /* its device passed the self-test of rq_psn */
	char interface[INTERFACE_NAME_SIZE];
	/* On InfiniBand: its port's, and the partition of its IPoIB interface. */
	struct address gid;
	uint16_t lid, pkey;
	uint8_t lmc;
};

struct rails {
	uint32_t serial; /* a list replaces only one with an older serial */
	uint8_t count;
	struct rail rail[RAILS_MAX];
};

/* The round-trip times of one small and one full-size WRITE. 0 means that it did not complete. */
struct echo_times {
	uint32_t small_us, large_us;
	struct fault fault;
};

/* Which path's channel a message belongs to. The addresses are as the sender sees them. */
struct channel_header {
	uint64_t id;	   /* chosen by the dialler; 0 for a message of the socket itself */
	uint64_t sequence; /* over all the sender's channels to this peer */
	bool from_dialler;
	struct address local, remote;
};

/* A decoded message. Each type sends only the fields that peer.c lists for it. */
struct peer_message {
	struct channel_header channel;
	uint8_t type;
	struct end end; /* the receiver's end of the connection */
	uint32_t attempt;

	uint16_t version_min, version_max;
	uint64_t features;
	struct id boot, instance;
	struct id machine; /* the same after a reboot; zero if unknown */
	char node[NODE_NAME_SIZE];
	struct rails *rails;
	uint32_t rail_features; /* in RAILS: the feature bits that say what follows the list */

	uint32_t pause_number; /* QUIET repeats that of its PAUSE; 0 from rdmad 0.1.0 */

	uint16_t port;
	uint8_t mode;
	/* In OPEN and MATCH: the address that the sender reached the receiver at. */
	struct address named;
	struct address routed; /* in MATCH: the sender's rail */
	char device[DEVICE_NAME_SIZE];
	struct private_data data;
	bool moves;
	bool exact;	  /* the sender's device can resume by PSN */
	uint32_t atomics; /* enum atomics_use */
	struct rx_state rx_state;

	bool early;    /* an OFFER that has not waited for ACCEPTED */
	uint32_t form; /* enum offer_form */
	uint8_t method, traffic_class;
	uint16_t mtu;
	struct qp_info qp;
	struct address gid;
	uint32_t psn, generation;
	uint32_t holds_atomics; /* in COMMIT, as in the broker's */
	uint32_t risks_receive; /* in QUIET, likewise */
	/* In STATE and STATE_ACK: if it is not 0, the sender's application does not answer. */
	uint32_t frozen;
	char preferred[DEVICE_NAME_SIZE]; /* in those and ACCEPTED: that application's device */
	uint64_t token;

	struct qp_claim claim; /* as the sender of MATCH sees it */
	struct key_query key;

	struct fault fault; /* as the sender sees it */
	struct echo_times times;
};

/* Both return the bytes used, or -EBADMSG. Decoded rails are put in `rails`. */
int peer_message_encode(const struct peer_message *message, void *buffer, size_t size);
int peer_message_decode(struct peer_message *message, struct rails *rails, const void *buffer,
			size_t size);
/* As peer_message_encode(), with the message's length before it. */
int peer_frame_encode(const struct peer_message *message, uint8_t frame[PEER_FRAME_MAX]);

/*
 * The private data of a CM request: a magic number, then the token from ANSWER, which identifies
 * the attempt that waits for the request.
 */
#define CM_TOKEN_SIZE 12
void cm_token_encode(uint64_t token, uint8_t buffer[CM_TOKEN_SIZE]);
int cm_token_decode(uint64_t *token, const void *buffer, size_t size);
