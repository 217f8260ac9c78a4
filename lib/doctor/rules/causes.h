/*
 * The reasons why RDMA connections fail. The ids are an interface: they appear in JSON and are
 * the anchors of docs/troubleshooting.md. Among equally likely causes, the earlier one is listed
 * first.
 */
#pragma once

enum cause_id {
	CAUSE_WRONG_GID,
	CAUSE_WRONG_DEVICE,
	CAUSE_MTU_MISMATCH,
	CAUSE_PACKET_LOSS,
	CAUSE_PEER_GONE,
	CAUSE_STALE_CONNECTION,
	CAUSE_NO_GID,
	CAUSE_NO_DEVICE,
	CAUSE_ARP_FLUX,
	CAUSE_MEMLOCK,
	CAUSE_PCI_ACS_OR_IOMMU,
	CAUSE_PKEY_MISMATCH,
	CAUSE_RECEIVER_NOT_READY,
	CAUSE_LINK_DOWN,
	CAUSE_LINK_FLAPPING,
	CAUSE_RDMA_FILTERED,
	CAUSE_MTU_BLACKHOLE,
	CAUSE_STALE_NEIGHBOUR,
	CAUSE_NEIGHBOUR_UNREACHABLE,
	CAUSE_ROCE_VERSION_MISMATCH,
	CAUSE_CM_STUCK,
	CAUSE_NO_LISTENER,
	CAUSE_FIRST_ERROR_MISSING,
	CAUSE_UNKNOWN,
	CAUSE_COUNT,
};

struct cause {
	const char *id;
	const char *meaning;
	const char *run;      /* A shell command that changes nothing. Capitals are placeholders. */
	const char *look_for; /* What in its output confirms the cause. */
};

/* Where that page is installed. */
extern const char causes_page[];

const struct cause *cause_get(enum cause_id id);

/* Returns an enum cause_id, or -ENOENT. */
int cause_find(const char *id);
