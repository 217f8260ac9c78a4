/*
 * The messages of a probe run. As on any peer socket, each follows its 32-bit length.
 *
 *	client				server
 *					the peer protocol's HELLO, or its BYE
 *	GREETING			WELCOME, with a range of versions
 *	ADDRESSES, with the version	FACTS
 *	PLAN
 *	OFFERS, twice, from both: once the QPs exist, and once they can receive
 *	RESULTS, twice, from both: what was acknowledged, and what arrived
 *	for each timed transfer, from both: READY, then TRANSFER
 *	from version 2, a second PLAN and the same steps, to follow up pairs that failed
 *					FACTS again, with the neighbours that the probes have found
 */
#pragma once

#include "lib/doctor/rules/plan.h"
#include "lib/protocol/types.h"

#define DOCTOR_VERSION_MIN 1
#define DOCTOR_VERSION_FOLLOW_UP 2
#define DOCTOR_VERSION_MAX 2
#define MESSAGE_SIZE_MAX 16384

/*
 * These values do not overlap the peer protocol's types. FACTS is followed by JSON, and does not
 * use struct message.
 */
enum message_type {
	MESSAGE_GREETING = 0xd0,
	MESSAGE_WELCOME,
	MESSAGE_ADDRESSES,
	MESSAGE_FACTS,
	MESSAGE_PLAN,
	MESSAGE_OFFERS,
	MESSAGE_RESULTS,
	MESSAGE_READY,
	MESSAGE_TRANSFER,
};

enum test_qp_role {
	TEST_QP_OUT,
	TEST_QP_IN,
	TEST_QP_ROLES,
};

/* What one side tells the other about a pair, so that the other can connect to it and WRITE. */
struct offer {
	enum outcome failure; /* UNTRIED, unless it has no route or no QP */
	uint32_t code;
	uint16_t cm_port;
	uint64_t token; /* the peer's CM request must carry it */
	uint32_t psn;
	uint64_t buffer;
	uint32_t rkey;
	uint32_t qpns[TEST_QP_ROLES]; /* of the directly connected QPs */
};

struct message {
	uint8_t type;
	uint16_t version_min, version_max;
	bool busy;
	struct address origin; /* in a GREETING, as in struct probe_request */
	uint8_t count;
	/* Nonzero if a PLAN or RESULTS goes on with each item's traffic class and empty WRITE. */
	uint32_t extended;
	union {
		struct address addresses[PAIRS_MAX];
		struct plan_item plan[PAIRS_MAX];
		struct offer offers[PAIRS_MAX];
		struct probe_result results[PAIRS_MAX][VIA_COUNT];
		struct transfer transfer; /* `sender` holds the counters of whoever sends this */
	};
};

/* Both return the bytes used, or -EBADMSG. */
int message_encode(const struct message *message, void *buffer, size_t size);
int message_decode(struct message *message, const void *buffer, size_t size);
