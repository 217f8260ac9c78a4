/* What happened when one host probed another: plain data with no judgement, like the facts. */
#pragma once

#include "lib/doctor/facts/serialize.h"

#define PAIRS_MAX 64
#define PROBE_HOST_SIZE 256
#define RISES_MAX 8
#define PROBE_SIZE_FIRST 8
#define TRANSFER_SHORT_SIZE (32 << 10)
#define TRANSFER_LARGE_SIZE (128 << 10)

/* The numbers of these enums travel between daemons: add at the end only. */
enum probe_via {
	VIA_DIRECT,
	VIA_CM,
	VIA_COUNT,
};

enum outcome {
	OUTCOME_UNTRIED,
	OUTCOME_PASSED,
	OUTCOME_NO_ROUTE, /* code: an errno */
	OUTCOME_NO_QP,	  /* code: an errno */
	OUTCOME_CM_SILENT,
	OUTCOME_CM_REJECTED, /* code: the CM's reject reason */
	OUTCOME_LOST,	     /* a WRITE was never acknowledged */
	OUTCOME_FAILED,	     /* code: a completion's status */
	OUTCOME_COUNT,
};

enum tcp_answer {
	TCP_SILENT,
	TCP_REFUSED,
	TCP_ACCEPTED,
};

enum contact {
	CONTACT_MADE,
	CONTACT_UNKNOWN_HOST,
	CONTACT_UNANSWERED,
	CONTACT_NO_DAEMON,
	CONTACT_UNPRIVILEGED,
	CONTACT_NOT_ALLOWED,
	CONTACT_INCOMPATIBLE,
	CONTACT_BUSY,
	CONTACT_BROKEN,
};

/* WRITEs of growing size over one QP, until one fails. */
struct probe_result {
	enum outcome outcome;
	uint32_t code;
	bool at_receiver; /* it was the receiver that had no route or QP */
	uint32_t mtu;
	uint32_t passed, failed; /* the largest size that was acknowledged, and the one after it */
	uint32_t arrived;	 /* the largest that the receiver got */
	uint32_t round_trip_us;
};

/* A port's counters of loss that rose during a transfer. */
struct rises {
	uint32_t rise_count;
	struct fact_counter counters[RISES_MAX];
};

/* A stream of large WRITEs, and the quickest of a few short ones as the pace without loss. */
struct transfer {
	uint32_t bytes, us; /* 0 us: not measured */
	uint32_t short_us;
	struct rises sender, receiver;
};

/* One direction. */
struct direction_result {
	struct probe_result probes[VIA_COUNT];
	struct transfer transfer;
};

/* One pair of rails. Side 0 is the host that asked, and sends in ways[0]. */
struct pair_result {
	struct address local, remote;
	enum tcp_answer tcp;
	struct direction_result directions[2];
};

struct probe_run {
	char host[PROBE_HOST_SIZE]; /* as it was named */
	struct address address;	    /* where it was found */
	enum contact contact;
	char problem[320];	     /* with a broken contact, or an unknown host */
	struct probe_result cm_ping; /* without contact: a CM request, which any kernel answers */
	uint32_t pair_count, pairs_omitted;
	struct pair_result pairs[PAIRS_MAX];
};

/* The probe that tests the network alone: the direct one, but on InfiniBand the CM's. */
const struct probe_result *direction_probe(const struct direction_result *direction);
bool direction_passes(const struct direction_result *direction);
struct rises port_counter_rises(const struct fact_port *port);
/* The counter that shows that packets were lost, or NULL. */
const struct fact_counter *rises_find_loss(const struct rises *risen);
/* Whether the counters show that the transfer lost packets. */
bool transfer_lost_packets(const struct transfer *transfer);
/* How many times slower the large WRITEs were than the quickest short one; 0 if unknown. */
double transfer_slowdown(const struct transfer *transfer);

const char *outcome_name(enum outcome outcome);
const char *contact_name(enum contact contact);

/* With the peer's facts, which may be NULL. Returns NULL without memory. */
json_object *probe_run_to_json(const struct probe_run *run, const struct facts *peer);
/* Returns 0, or -EINVAL with a sentence. The caller frees *peer, which may be NULL. */
int probe_run_from_json(struct probe_run *run, struct facts **peer, json_object *object,
			struct read_error *error);
