/*
 * The causes of RDMA failures, shared by the daemon, the library, doctor and explain. Each has an
 * id, such as "mtu_mismatch". The ids are released: they appear in JSON, in metrics and in
 * rdmac_event_cause(), and are the anchors of docs/troubleshooting.md.
 *
 * The longer texts about each cause are in lib/doctor/rules/cause_help.c, so that the library does
 * not carry them.
 */
#pragma once

enum cause {
	/*
	 * The causes that the daemon can find for a broken path. Their values are sent on the wire
	 * and kept in the state file, so a new one goes at the end of this group.
	 */
	CAUSE_UNKNOWN,
	CAUSE_RDMA_FILTERED,
	CAUSE_MTU_MISMATCH,
	CAUSE_MTU_BLACKHOLE,
	CAUSE_PACKET_LOSS,
	CAUSE_CM_STUCK,
	CAUSE_ARP_FLUX,
	CAUSE_STALE_NEIGHBOUR,
	CAUSE_NEIGHBOUR_UNREACHABLE,
	CAUSE_WRONG_DEVICE,
	CAUSE_NO_GID,
	CAUSE_NO_DEVICE,
	CAUSE_LINK_DOWN,
	CAUSE_ROCE_VERSION_MISMATCH,
	CAUSE_PKEY_MISMATCH,
	CAUSE_MEMLOCK,
	CAUSE_TRANSMIT_DROP,
	CAUSE_PATH_COUNT,
	/* The values of these never leave the process. */
	CAUSE_WRONG_GID = CAUSE_PATH_COUNT,
	CAUSE_PEER_GONE,
	CAUSE_STALE_CONNECTION,
	CAUSE_PCI_ACS_OR_IOMMU,
	CAUSE_RECEIVER_NOT_READY,
	CAUSE_LINK_FLAPPING,
	CAUSE_NO_LISTENER,
	CAUSE_FIRST_ERROR_MISSING,
	CAUSE_TRAFFIC_CLASS_MISMATCH,
	CAUSE_NEIGHBOUR_TABLE_FULL,
	CAUSE_SLOW_PORT,
	CAUSE_FIRMWARE_MISMATCH,
	CAUSE_COUNT,
};

const char *cause_id(enum cause cause);
/* Returns the enum cause that has this id, in either case, or -ENOENT. */
int cause_find(const char *id);

/* Returns the cause if it may be stored in a struct fault, and otherwise CAUSE_UNKNOWN. */
static inline enum cause cause_for_path(enum cause cause)
{
	return cause < CAUSE_PATH_COUNT ? cause : CAUSE_UNKNOWN;
}
