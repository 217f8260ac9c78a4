/*
 * A probe run holds the results of one host probing another, as `rdmactl doctor HOST` does. Like
 * the facts, it is plain data: ../probe fills it in, and the rules interpret it.
 *
 * A run has a result for each pair of addresses. A pair has two directions. A direction has two
 * probes, one on a directly connected QP and one through the CM, and may have a timed transfer.
 *
 * Member names are JSON keys in the reply to the control request "examine" (probe_run.c).
 */
#pragma once

#include "lib/doctor/facts/serialize.h"

#define PAIRS_MAX 64
#define PROBE_HOST_SIZE 256
#define RISES_MAX 8
#define PROBE_SIZE_FIRST 8
#define TRANSFER_SHORT_SIZE (32 << 10)
#define TRANSFER_LARGE_SIZE (128 << 10)

/*
 * How a probe's QP is connected. These values and those of enum outcome are sent on the wire:
 * append only.
 */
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

/* Whether the other host's daemon took part, and if not, why. */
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
	CONTACT_REFUSED, /* by either daemon, for a cause that it names */
};

/* The result of a probe: WRITEs of growing size over one QP, until one fails. */
struct probe_result {
	enum outcome outcome;
	uint32_t code;
	bool at_receiver; /* it was the receiver that had no route or QP */
	uint32_t mtu;
	uint32_t passed, failed; /* the largest size that was acknowledged, and the one after it */
	uint32_t arrived;	 /* the largest that the receiver got */
	uint32_t round_trip_us;
	struct optional_number traffic_class; /* RoCE only; release 0.1.0 does not tell */
	uint32_t service_level;	  /* with the class; on a VLAN, the priority in the tag */
	enum outcome empty_write; /* a WRITE of no bytes, after all sizes have passed on RoCE */
};

/* The port counters that rose during a transfer. */
struct rises {
	uint32_t rise_count;
	struct fact_counter counters[RISES_MAX];
};

/*
 * A timed stream of large WRITEs. short_us is the fastest of a few short WRITEs, and stands for the
 * rate without loss.
 */
struct transfer {
	uint32_t bytes, us; /* 0 us: not measured */
	uint32_t short_us;
	struct rises sender, receiver;
};

struct direction_result {
	struct probe_result probes[VIA_COUNT];
	struct transfer transfer;
};

/*
 * The results for one pair of addresses. The client sends in directions[0], and the server in [1].
 */
struct pair_result {
	struct address local, remote;
	enum tcp_answer tcp;
	bool counterparts; /* it was planned as a pair that must work */
	bool control;	   /* a pair that failed, probed again in traffic class 0 */
	struct direction_result directions[2];
};

/* Whether an interface of the client is on one link with one of the server: see cabling.h. */
struct link_test {
	uint32_t local, remote; /* the interfaces' indexes */
	struct address address; /* the remote one's link-local address */
	bool answered;
};

struct probe_run {
	char host[PROBE_HOST_SIZE]; /* as the user gave it */
	struct address address;	    /* what that resolved to */
	enum contact contact;
	char problem[320];	     /* for CONTACT_BROKEN and CONTACT_UNKNOWN_HOST */
	struct probe_result cm_ping; /* tried when the peer's daemon sent no facts */
	uint32_t pair_count, pairs_omitted;
	struct pair_result pairs[PAIRS_MAX];
	uint32_t link_test_count;
	struct link_test link_tests[PAIRS_MAX];
};

/* Returns the probe that best tests the network: the direct one, or on InfiniBand the CM's. */
const struct probe_result *direction_probe(const struct direction_result *direction);
bool direction_passes(const struct direction_result *direction);
/* Whether both directions pass. Accepts NULL. */
bool pair_passes(const struct pair_result *result);
/* Whether the smallest WRITE passed in either direction. */
bool pair_carries_anything(const struct pair_result *result);
/* Returns the class, other than 0, in which even the smallest WRITEs were lost. Otherwise 0. */
uint32_t pair_lost_class(const struct pair_result *result);
bool direction_drops_empty_writes(const struct direction_result *direction);
/* Returns the pair's first result or its control, or NULL. Accepts NULL for the run. */
const struct pair_result *probe_run_find(const struct probe_run *run, const struct address *local,
					 const struct address *remote, bool control);
struct peer_addresses probe_run_peer_addresses(const struct probe_run *run);
struct rises port_counter_rises(const struct fact_port *port);
/* Returns the counter that shows packet loss, or NULL. */
const struct fact_counter *rises_find_loss(const struct rises *risen);
/* Whether the counters show that the transfer lost packets. */
bool transfer_lost_packets(const struct transfer *transfer);
/* How many times slower the large WRITEs were than the quickest short one; 0 if unknown. */
double transfer_slowdown(const struct transfer *transfer);

const char *outcome_name(enum outcome outcome);
const char *contact_name(enum contact contact);

/* Includes the peer's facts, which may be NULL. Returns NULL if memory runs out. */
json_object *probe_run_to_json(const struct probe_run *run, const struct facts *peer);
/* Returns 0, or -EINVAL with the reason in `error`. The caller frees *peer, which may be NULL. */
int probe_run_from_json(struct probe_run *run, struct facts **peer, json_object *object,
			struct read_error *error);
