/*
 * The protocol between two daemons, over TCP: a 32-bit length, then one message. Each side opens
 * with HELLO. Every message may be lost with its link, or arrive late or twice over another.
 */
#pragma once

#include "lib/protocol/types.h"

#define LINK_PORT 918
#define LINK_VERSION_MIN 1
#define LINK_VERSION_MAX 1
/* The bits of a hello's features. This one: PAUSE is answered for raw connections too. */
#define LINK_FEATURE_RAW_QUIET 1U
/* The hello ends with the machine id. */
#define LINK_FEATURE_MACHINE_ID 2U
#define LINK_FEATURES (LINK_FEATURE_RAW_QUIET | LINK_FEATURE_MACHINE_ID)
#define LINK_MESSAGE_MAX 16384
#define RAILS_MAX 64
#define INTERFACE_NAME_SIZE 16

enum link_type {
	LINK_HELLO = 1,
	LINK_BYE,
	LINK_RAILS,
	/* About a connection. */
	LINK_OPEN,
	LINK_ACCEPTED,
	LINK_REFUSED,
	LINK_CLOSE,
	LINK_CLOSE_ACK,
	/* About a connection or, with an id of zero, about the link's own path. */
	LINK_STATE,	/* every attempt up to this one is over at my end */
	LINK_STATE_ACK, /* the same, in answer */
	LINK_OFFER,
	LINK_ANSWER,
	LINK_GO,     /* the dialler's QP can receive: probe it */
	LINK_PROVEN, /* the acceptor's probe passed */
	LINK_COMMIT,
	/* About the link's own path. */
	LINK_PING,
	LINK_PONG,
	/* About a connection whose live QPs are to be replaced. */
	LINK_PAUSE,
	LINK_QUIET,
};

/* A device and port with one IP address. */
struct rail {
	char device[DEVICE_NAME_SIZE];
	uint8_t port;
	struct address address;
	uint8_t prefix;
	uint16_t mtu;
	bool infiniband, up, drained;
	/* Not sent. The stamp changes when QPs made on this rail earlier can no longer work. */
	uint64_t stamp;
	uint16_t gid_index;
	bool exact; /* its device passed the self-test of rq_psn */
	char interface[INTERFACE_NAME_SIZE];
};

struct rails {
	uint32_t serial; /* a list replaces only an older one */
	uint8_t count;
	struct rail rail[RAILS_MAX];
};

/* The round trips of one small and one full-size WRITE. Zero: it did not complete. */
struct echo_times {
	uint32_t small_us, large_us;
	struct fault fault;
};

/* Each type carries only the fields that link.c lists for it. */
struct link_message {
	uint8_t type;
	struct end end; /* the receiver's */
	uint32_t attempt;

	uint16_t version_min, version_max;
	uint64_t features;
	struct id boot, instance;
	struct id machine; /* the same after a reboot; zero if unknown */
	char node[NODE_NAME_SIZE];
	struct rails *rails;

	uint32_t pause_number; /* QUIET repeats that of its PAUSE; 0 from rdmad 0.1.0 */

	uint16_t port;
	uint8_t mode;
	struct address named;
	char device[DEVICE_NAME_SIZE];
	struct private_data data;
	bool moves;
	struct account account;

	bool early; /* an OFFER that has not waited for ACCEPTED */
	uint8_t method, traffic_class;
	uint16_t mtu;
	struct qp_info qp;
	struct address gid;
	uint32_t psn, generation;
	uint64_t token;

	struct fault fault; /* as the sender sees it */
	struct echo_times times;
};

/* Both return the bytes used, or -EBADMSG. Decoded rails are put in `rails`. */
int link_encode(const struct link_message *message, void *buffer, size_t size);
int link_decode(struct link_message *message, struct rails *rails, const void *buffer, size_t size);

/* The private data of a CM request: the token from ANSWER, which names the waiting attempt. */
#define CM_TOKEN_SIZE 12
void cm_token_encode(uint64_t token, uint8_t buffer[CM_TOKEN_SIZE]);
int cm_token_decode(uint64_t *token, const void *buffer, size_t size);
