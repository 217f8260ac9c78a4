/* What an operator can change in the core. core_configure() applies it while the daemon runs. */
#pragma once

#include "lib/base/util.h"
#include "lib/protocol/rail_pairing.h"
#include "lib/protocol/types.h"

#define PREFERRED_MAX 32
#define ALLOWED_MAX 256

/* The class that the CM gives: on RoCE, the default_roce_tos of the dialler's port. */
#define TRAFFIC_CLASS_AUTO (UINT8_MAX + 1)

enum handshake_setting {
	HANDSHAKE_AUTO,
	HANDSHAKE_CM,
	HANDSHAKE_DIRECT,
};

struct subnet {
	struct address address;
	uint8_t prefix;
};

/* The most that one user, or one peer, may hold. A peer has no clients or listeners. */
struct quotas {
	uint32_t clients, connections, listeners, pending_accepts;
	uint64_t output_bytes;
};

struct settings {
	enum handshake_setting handshake;
	bool force_fallback;	 /* never trust a device's rq_psn */
	uint32_t share_tcp_from; /* with this many peers, new paths get channels */

	usec_t dial_timeout; /* for one address of a peer to answer over TCP */
	usec_t step_timeout; /* for one step of a handshake */
	usec_t cm_timeout;   /* for the CM to answer a connection's request */
	usec_t heartbeat_interval;
	uint32_t heartbeats_missed; /* 1 to HEARTBEATS_MISSED_MAX */
	uint32_t heartbeat_budget;  /* a second, past which idle paths get fewer */
	usec_t backoff_first, backoff_max;
	/* How long a path must be steady before connections move back. Each flap doubles it. */
	usec_t hold_down_first, hold_down_max;

	/* For connections that do not set their own. retry_count is at most 6. */
	uint8_t ack_timeout, retry_count;
	uint32_t traffic_class;	     /* or TRAFFIC_CLASS_AUTO */
	uint8_t managed_ack_timeout; /* 0: the CM's own */

	/* Devices, the best first. Others come after them. */
	char preferred[PREFERRED_MAX][DEVICE_NAME_SIZE];
	uint32_t preferred_count;
	struct rail_map rail_map;
	/* Applications here may let several connections' atomics work on one word. */
	bool shared_atomics;
	/* Who may call. With none: anyone on a rail, and elsewhere the interface's own subnet. */
	struct subnet allowed[ALLOWED_MAX];
	uint32_t allowed_count;

	struct quotas per_user, per_peer;
};

struct settings settings_default(void);
