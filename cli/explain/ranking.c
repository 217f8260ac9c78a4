/* Holds the rules for errors and for clues, and applies them. */
#include "cli/explain/ranking.h"

#include <errno.h>
#include <stdlib.h>

#define ANY (-2)
#define CANDIDATES_MAX 16
#define RULED_OUT (-1000)

struct weight {
	enum cause cause;
	int score; /* 0 ends a list. */
};

/* The first rule that fits is used. */
static const struct error_rule {
	enum value kind;
	int code;
	int detail; /* The vendor error, reject reason or errno. */
	const char *evidence;
	struct weight candidates[CANDIDATES_MAX];
} error_rules[] = {
	/* clang-format off */
	{ VALUE_STATUS, 12, ANY, NULL,
	  { { CAUSE_WRONG_GID, 70 }, { CAUSE_WRONG_DEVICE, 60 }, { CAUSE_MTU_MISMATCH, 50 },
	    { CAUSE_PACKET_LOSS, 45 }, { CAUSE_PEER_GONE, 40 }, { CAUSE_ARP_FLUX, 25 },
	    { CAUSE_RDMA_FILTERED, 25 }, { CAUSE_PKEY_MISMATCH, 20 }, { CAUSE_MTU_BLACKHOLE, 20 },
	    { CAUSE_LINK_DOWN, 15 }, { CAUSE_LINK_FLAPPING, 15 }, { CAUSE_STALE_NEIGHBOUR, 10 },
	    { CAUSE_ROCE_VERSION_MISMATCH, 10 } } },
	{ VALUE_STATUS, 13, ANY, NULL, { { CAUSE_RECEIVER_NOT_READY, 90 } } },
	{ VALUE_STATUS, 1, ANY, "a receive buffer that is too short also gives this status",
	  { { CAUSE_MTU_MISMATCH, 60 }, { CAUSE_UNKNOWN, 40 } } },
	{ VALUE_STATUS, 9, ANY, "this status also results if the peer's buffer is too short, or its QP forbids the operation",
	  { { CAUSE_MTU_MISMATCH, 60 }, { CAUSE_UNKNOWN, 40 } } },
	{ VALUE_STATUS, 4, 0x51, "on mlx5, this cause gives status 4 with vendor error 0x51",
	  { { CAUSE_PCI_ACS_OR_IOMMU, 80 }, { CAUSE_UNKNOWN, 30 } } },
	{ VALUE_STATUS, 4, ANY, "check the program's lkey, address and length first",
	  { { CAUSE_UNKNOWN, 50 }, { CAUSE_PCI_ACS_OR_IOMMU, 30 } } },
	{ VALUE_STATUS, 10, ANY, "when the peer's process exits, its memory regions are deregistered",
	  { { CAUSE_PEER_GONE, 50 }, { CAUSE_UNKNOWN, 45 }, { CAUSE_MTU_MISMATCH, 30 } } },
	{ VALUE_STATUS, 11, ANY, "the peer's own log has the reason, often status 4",
	  { { CAUSE_UNKNOWN, 50 }, { CAUSE_PCI_ACS_OR_IOMMU, 25 } } },

	{ VALUE_CM_EVENT, CM_REJECTED, 8, NULL, { { CAUSE_NO_LISTENER, 90 }, { CAUSE_PEER_GONE, 20 } } },
	{ VALUE_CM_EVENT, CM_REJECTED, 10, NULL, { { CAUSE_STALE_CONNECTION, 90 } } },
	{ VALUE_CM_EVENT, CM_REJECTED, 12, NULL, { { CAUSE_WRONG_GID, 70 }, { CAUSE_ARP_FLUX, 30 } } },
	{ VALUE_CM_EVENT, CM_REJECTED, 26, NULL, { { CAUSE_MTU_MISMATCH, 90 } } },
	{ VALUE_CM_EVENT, CM_REJECTED, 28, "the peer's program refused, so its log has the reason",
	  { { CAUSE_UNKNOWN, 90 } } },
	{ VALUE_CM_EVENT, CM_REJECTED, ABSENT, NULL,
	  { { CAUSE_NO_LISTENER, 60 }, { CAUSE_UNKNOWN, 30 }, { CAUSE_STALE_CONNECTION, 20 } } },
	{ VALUE_CM_EVENT, CM_ADDR_ERROR, ENODEV, "the route to the peer leaves by an interface with no RDMA device",
	  { { CAUSE_WRONG_DEVICE, 70 }, { CAUSE_NO_DEVICE, 40 }, { CAUSE_NO_GID, 30 } } },
	{ VALUE_CM_EVENT, CM_ADDR_ERROR, ANY, NULL,
	  { { CAUSE_NEIGHBOUR_UNREACHABLE, 70 }, { CAUSE_WRONG_DEVICE, 50 }, { CAUSE_LINK_DOWN, 30 } } },
	{ VALUE_CM_EVENT, CM_ROUTE_ERROR, ANY, NULL,
	  { { CAUSE_LINK_DOWN, 50 }, { CAUSE_PKEY_MISMATCH, 40 }, { CAUSE_WRONG_DEVICE, 30 } } },
	{ VALUE_CM_EVENT, CM_CONNECT_ERROR, ANY, NULL,
	  { { CAUSE_UNKNOWN, 40 }, { CAUSE_PEER_GONE, 30 }, { CAUSE_PACKET_LOSS, 20 } } },
	{ VALUE_CM_EVENT, CM_UNREACHABLE, ANY, NULL,
	  { { CAUSE_RDMA_FILTERED, 60 }, { CAUSE_PEER_GONE, 45 }, { CAUSE_WRONG_DEVICE, 40 },
	    { CAUSE_CM_STUCK, 35 }, { CAUSE_ARP_FLUX, 30 }, { CAUSE_ROCE_VERSION_MISMATCH, 25 },
	    { CAUSE_PKEY_MISMATCH, 20 }, { CAUSE_STALE_NEIGHBOUR, 15 }, { CAUSE_LINK_DOWN, 10 } } },
	{ VALUE_CM_EVENT, CM_DEVICE_REMOVAL, ANY, NULL, { { CAUSE_NO_DEVICE, 90 } } },

	{ VALUE_ASYNC_EVENT, ASYNC_QP_REQUEST_ERROR, ANY, NULL, { { CAUSE_MTU_MISMATCH, 60 }, { CAUSE_UNKNOWN, 40 } } },
	{ VALUE_ASYNC_EVENT, ASYNC_QP_ACCESS_ERROR, ANY, "check the rkey, address and length that the peer was given",
	  { { CAUSE_UNKNOWN, 50 }, { CAUSE_MTU_MISMATCH, 40 }, { CAUSE_PCI_ACS_OR_IOMMU, 20 } } },
	{ VALUE_ASYNC_EVENT, ASYNC_PORT_ERROR, ANY, NULL, { { CAUSE_LINK_DOWN, 60 }, { CAUSE_LINK_FLAPPING, 50 } } },

	{ VALUE_CALL, CALL_FIND_DEVICE, ANY, NULL, { { CAUSE_NO_DEVICE, 90 }, { CAUSE_LINK_DOWN, 10 } } },
	{ VALUE_CALL, CALL_QUERY_GID, ANY, NULL,
	  { { CAUSE_NO_GID, 70 }, { CAUSE_WRONG_GID, 50 }, { CAUSE_LINK_DOWN, 30 } } },
	{ VALUE_CALL, CALL_PORT_STATE, ANY, NULL, { { CAUSE_LINK_DOWN, 90 }, { CAUSE_WRONG_DEVICE, 40 } } },
	{ VALUE_CALL, CALL_REGISTER, ENOMEM, NULL, { { CAUSE_MEMLOCK, 90 } } },
	{ VALUE_CALL, CALL_REGISTER, EPERM, NULL, { { CAUSE_MEMLOCK, 90 } } },
	{ VALUE_CALL, CALL_REGISTER, ABSENT, NULL, { { CAUSE_MEMLOCK, 70 }, { CAUSE_UNKNOWN, 30 } } },
	{ VALUE_CALL, CALL_REGISTER, ANY, "check the address; GPU memory needs dma-buf or a peer-memory module",
	  { { CAUSE_UNKNOWN, 50 }, { CAUSE_MEMLOCK, 10 } } },
	{ VALUE_CALL, CALL_CREATE, ENOMEM, NULL, { { CAUSE_MEMLOCK, 80 }, { CAUSE_UNKNOWN, 20 } } },
	{ VALUE_CALL, CALL_CREATE, EPERM, NULL, { { CAUSE_MEMLOCK, 80 }, { CAUSE_UNKNOWN, 20 } } },
	{ VALUE_CALL, CALL_CREATE, ABSENT, NULL, { { CAUSE_MEMLOCK, 60 }, { CAUSE_UNKNOWN, 40 } } },
	{ VALUE_CALL, CALL_CREATE, ANY, "the device may not offer this type, depth or inline size; compare with ibv_devinfo -v",
	  { { CAUSE_UNKNOWN, 50 }, { CAUSE_WRONG_DEVICE, 20 }, { CAUSE_MEMLOCK, 10 } } },
	{ VALUE_CALL, CALL_FIRMWARE, ANY, "only the vendor can decode a syndrome; check that the firmware suits the driver and has the feature",
	  { { CAUSE_UNKNOWN, 50 } } },
	{ VALUE_CALL, CALL_FIRST_MESSAGE, ANY, NULL,
	  { { CAUSE_WRONG_DEVICE, 65 }, { CAUSE_WRONG_GID, 60 }, { CAUSE_RDMA_FILTERED, 45 },
	    { CAUSE_ARP_FLUX, 35 }, { CAUSE_PEER_GONE, 25 }, { CAUSE_PKEY_MISMATCH, 20 },
	    { CAUSE_MTU_MISMATCH, 15 }, { CAUSE_LINK_DOWN, 10 } } },
	{ VALUE_CALL, CALL_WAIT, ANY, NULL,
	  { { CAUSE_PEER_GONE, 60 }, { CAUSE_PACKET_LOSS, 50 }, { CAUSE_LINK_DOWN, 30 },
	    { CAUSE_LINK_FLAPPING, 25 }, { CAUSE_WRONG_DEVICE, 20 }, { CAUSE_ARP_FLUX, 20 },
	    { CAUSE_MTU_BLACKHOLE, 15 }, { CAUSE_RDMA_FILTERED, 15 } } },
	{ VALUE_CALL, CALL_MODIFY_QP, ETIMEDOUT, "moving to RTR looks up the peer's MAC address, and that timed out",
	  { { CAUSE_NEIGHBOUR_UNREACHABLE, 100 }, { CAUSE_WRONG_DEVICE, 45 }, { CAUSE_WRONG_GID, 40 },
	    { CAUSE_LINK_DOWN, 15 } } },
	{ VALUE_CALL, CALL_MODIFY_QP, ENODATA, "the GID table has no entry at the index given",
	  { { CAUSE_WRONG_GID, 80 }, { CAUSE_NO_GID, 60 }, { CAUSE_LINK_DOWN, 10 } } },
	{ VALUE_CALL, CALL_MODIFY_QP, ENETUNREACH, "there is no route from the local GID to the remote one",
	  { { CAUSE_WRONG_GID, 65 }, { CAUSE_WRONG_DEVICE, 60 }, { CAUSE_LINK_DOWN, 20 } } },
	{ VALUE_CALL, CALL_MODIFY_QP, ENODEV, NULL,
	  { { CAUSE_NO_GID, 60 }, { CAUSE_WRONG_GID, 55 }, { CAUSE_WRONG_DEVICE, 40 }, { CAUSE_LINK_DOWN, 10 } } },
	{ VALUE_CALL, CALL_MODIFY_QP, ANY, NULL,
	  { { CAUSE_WRONG_GID, 60 }, { CAUSE_WRONG_DEVICE, 45 }, { CAUSE_MTU_MISMATCH, 40 },
	    { CAUSE_NEIGHBOUR_UNREACHABLE, 35 }, { CAUSE_NO_GID, 30 }, { CAUSE_PKEY_MISMATCH, 10 },
	    { CAUSE_LINK_DOWN, 10 } } },
	{ VALUE_CALL, CALL_RESOLVE, ETIMEDOUT, NULL,
	  { { CAUSE_NEIGHBOUR_UNREACHABLE, 70 }, { CAUSE_WRONG_DEVICE, 40 }, { CAUSE_LINK_DOWN, 30 } } },
	{ VALUE_CALL, CALL_RESOLVE, ANY, NULL,
	  { { CAUSE_WRONG_DEVICE, 70 }, { CAUSE_NO_DEVICE, 40 }, { CAUSE_NO_GID, 30 },
	    { CAUSE_LINK_DOWN, 20 } } },
	{ VALUE_CALL, CALL_CONNECT, ECONNREFUSED, NULL, { { CAUSE_NO_LISTENER, 80 }, { CAUSE_UNKNOWN, 20 } } },
	{ VALUE_CALL, CALL_CONNECT, ECONNRESET, "NVMe reports a reject, or an unreachable peer, with this errno",
	  { { CAUSE_NO_LISTENER, 60 }, { CAUSE_UNKNOWN, 40 }, { CAUSE_RDMA_FILTERED, 30 }, { CAUSE_PEER_GONE, 25 } } },
	{ VALUE_CALL, CALL_CONNECT, ETIMEDOUT, NULL,
	  { { CAUSE_RDMA_FILTERED, 60 }, { CAUSE_PEER_GONE, 45 }, { CAUSE_CM_STUCK, 35 } } },
	{ VALUE_CALL, CALL_BIND, ENODEV, "the address is not on an interface with an RDMA device",
	  { { CAUSE_WRONG_DEVICE, 70 }, { CAUSE_NO_DEVICE, 50 } } },
	{ VALUE_CALL, CALL_BIND, EADDRNOTAVAIL, NULL, { { CAUSE_WRONG_DEVICE, 70 }, { CAUSE_NO_GID, 30 } } },
	/* clang-format on */
};

static const struct clue_rule {
	enum clue clue;
	const char *evidence;
	struct weight changes[CANDIDATES_MAX];
} clue_rules[] = {
	/* clang-format off */
	{ CLUE_ROCE, NULL, { { CAUSE_PKEY_MISMATCH, RULED_OUT } } },
	{ CLUE_INFINIBAND, "the link is InfiniBand",
	  { { CAUSE_PKEY_MISMATCH, 15 }, { CAUSE_WRONG_GID, -55 }, { CAUSE_PACKET_LOSS, -15 },
	    { CAUSE_NO_GID, RULED_OUT }, { CAUSE_ARP_FLUX, RULED_OUT }, { CAUSE_RDMA_FILTERED, RULED_OUT },
	    { CAUSE_STALE_NEIGHBOUR, RULED_OUT }, { CAUSE_ROCE_VERSION_MISMATCH, RULED_OUT },
	    { CAUSE_MTU_BLACKHOLE, RULED_OUT } } },
	{ CLUE_LINK_LOCAL_GID, "a GID in use is link-local (fe80::), and cannot cross a router",
	  { { CAUSE_WRONG_GID, 65 } } },
	{ CLUE_EMPTY_GID, "the local GID is empty",
	  { { CAUSE_WRONG_GID, 60 }, { CAUSE_NO_GID, 60 } } },
	{ CLUE_ZERO_GID, "the GID that perftest found is all zeros",
	  { { CAUSE_NO_GID, 100 }, { CAUSE_WRONG_GID, 40 } } },
	{ CLUE_GID_CHANGED, "the GID table changed, which can move an address to another index",
	  { { CAUSE_WRONG_GID, 50 } } },
	{ CLUE_SUBNETS_DIFFER, "the two GIDs are in different /24 networks, so these may be different rails",
	  { { CAUSE_WRONG_DEVICE, 30 } } },
	{ CLUE_ILLEGAL_MTU, "the MTU is not 256, 512, 1024, 2048 or 4096",
	  { { CAUSE_MTU_MISMATCH, 100 } } },
	{ CLUE_MTUS_DIFFER, "this MTU differs from another in the logs", { { CAUSE_MTU_MISMATCH, 60 } } },
	{ CLUE_PORT_DOWN, "a port went down",
	  { { CAUSE_LINK_DOWN, 80 }, { CAUSE_LINK_FLAPPING, 60 }, { CAUSE_CM_STUCK, 20 } } },
	{ CLUE_LISTED_DOWN, "the port is listed as not active",
	  { { CAUSE_LINK_DOWN, 100 } } },
	{ CLUE_PORT_BACK, "a port came back up",
	  { { CAUSE_LINK_FLAPPING, 30 }, { CAUSE_CM_STUCK, 30 }, { CAUSE_LINK_DOWN, -30 } } },
	{ CLUE_PEER_DIED, "a process died or disconnected", { { CAUSE_PEER_GONE, 70 } } },
	{ CLUE_LOW_MEMLOCK, "the log mentions the limit on locked memory", { { CAUSE_MEMLOCK, 60 } } },
	{ CLUE_IOMMU_FAULT, "the IOMMU reported a fault", { { CAUSE_PCI_ACS_OR_IOMMU, 70 } } },
	{ CLUE_GPU_MEMORY, "GPUDirect RDMA is in use", { { CAUSE_PCI_ACS_OR_IOMMU, 25 } } },
	{ CLUE_NO_DEVICE, "a device or its driver was not found", { { CAUSE_NO_DEVICE, 50 } } },
	{ CLUE_NOTHING_COMPLETED, "no request had completed, so the path may never have worked",
	  { { CAUSE_WRONG_GID, 10 }, { CAUSE_WRONG_DEVICE, 10 }, { CAUSE_RDMA_FILTERED, 20 },
	    { CAUSE_PACKET_LOSS, -25 }, { CAUSE_PEER_GONE, -20 } } },
	{ CLUE_SOME_COMPLETED, "earlier requests had completed, so the path did work",
	  { { CAUSE_PACKET_LOSS, 40 }, { CAUSE_PEER_GONE, 40 }, { CAUSE_LINK_FLAPPING, 40 },
	    { CAUSE_WRONG_GID, -55 }, { CAUSE_WRONG_DEVICE, -55 }, { CAUSE_MTU_MISMATCH, -20 },
	    { CAUSE_ROCE_VERSION_MISMATCH, RULED_OUT }, { CAUSE_PKEY_MISMATCH, RULED_OUT } } },
	/* clang-format on */
};

static int64_t detail_of(const int64_t values[VALUE_COUNT])
{
	if (values[VALUE_STATUS] != ABSENT)
		return values[VALUE_VENDOR_ERROR];
	if (values[VALUE_CM_EVENT] == CM_REJECTED)
		return values[VALUE_REJECT_REASON];
	return values[VALUE_ERRNO];
}

static void add_evidence(struct ranked_cause *cause, const char *text, struct location location)
{
	if (text && cause->evidence_count < EVIDENCE_MAX)
		cause->evidence[cause->evidence_count++] = (struct evidence){ text, location };
}

static struct ranked_cause *add_cause(struct ranking *ranking, enum cause id, int score)
{
	ranking->causes[ranking->count] = (struct ranked_cause){ .id = id, .score = score };
	return &ranking->causes[ranking->count++];
}

static void add_candidates(struct ranking *ranking, const struct log_error *error)
{
	const int64_t *values = error->capture.values;

	for (size_t i = 0; i < ARRAY_SIZE(error_rules); i++) {
		const struct error_rule *rule = &error_rules[i];

		if (values[rule->kind] != rule->code ||
		    (rule->detail != ANY && rule->detail != detail_of(values)))
			continue;
		for (size_t j = 0; j < CANDIDATES_MAX && rule->candidates[j].score; j++)
			add_cause(ranking, rule->candidates[j].cause, rule->candidates[j].score);
		add_evidence(&ranking->causes[0], rule->evidence, (struct location){ 0 });
		return;
	}
}

static void apply(const struct clue_rule *rule, struct location location,
		  struct ranked_cause *cause)
{
	for (size_t i = 0; i < CANDIDATES_MAX && rule->changes[i].score; i++) {
		if (rule->changes[i].cause != cause->id)
			continue;
		cause->score += rule->changes[i].score;
		if (rule->changes[i].score > 0)
			add_evidence(cause, rule->evidence, location);
	}
}

static int more_likely_first(const void *left, const void *right)
{
	const struct ranked_cause *a = left, *b = right;

	return a->score != b->score ? b->score - a->score : cause_order(a->id) - cause_order(b->id);
}

void rank_causes(const struct findings *findings, struct ranking *ranking)
{
	const struct log_error *first = findings->error_count ? &findings->errors[0] : NULL;

	ranking->count = 0;
	if (first ? first->capture.values[VALUE_STATUS] == STATUS_FLUSH : findings->flushes > 0) {
		add_cause(ranking, CAUSE_FIRST_ERROR_MISSING, 1);
		return;
	}
	if (!first && !findings->suspect_count)
		return;

	if (first)
		add_candidates(ranking, first);
	else if (findings->clues[CLUE_NO_DEVICE].line)
		add_cause(ranking, CAUSE_NO_DEVICE, 1);
	for (size_t i = 0; i < ARRAY_SIZE(clue_rules); i++) {
		const struct clue_rule *rule = &clue_rules[i];

		if (!findings->clues[rule->clue].line)
			continue;
		for (size_t j = 0; j < ranking->count; j++)
			apply(rule, findings->clues[rule->clue], &ranking->causes[j]);
	}
	qsort(ranking->causes, ranking->count, sizeof(ranking->causes[0]), more_likely_first);
	while (ranking->count && ranking->causes[ranking->count - 1].score <= 0)
		ranking->count--;
	if (ranking->count == 0 && first)
		add_cause(ranking, CAUSE_UNKNOWN, 1);
}
