/* The table of cause ids. */
#include "lib/protocol/cause.h"

#include <assert.h>
#include <errno.h>
#include <strings.h>

static const char *const ids[CAUSE_COUNT] = {
	[CAUSE_UNKNOWN] = "unknown",
	[CAUSE_RDMA_FILTERED] = "rdma_filtered",
	[CAUSE_MTU_MISMATCH] = "mtu_mismatch",
	[CAUSE_MTU_BLACKHOLE] = "mtu_blackhole",
	[CAUSE_PACKET_LOSS] = "packet_loss",
	[CAUSE_CM_STUCK] = "cm_stuck",
	[CAUSE_ARP_FLUX] = "arp_flux",
	[CAUSE_STALE_NEIGHBOUR] = "stale_neighbour",
	[CAUSE_NEIGHBOUR_UNREACHABLE] = "neighbour_unreachable",
	[CAUSE_WRONG_DEVICE] = "wrong_device",
	[CAUSE_NO_GID] = "no_gid",
	[CAUSE_NO_DEVICE] = "no_device",
	[CAUSE_LINK_DOWN] = "link_down",
	[CAUSE_ROCE_VERSION_MISMATCH] = "roce_version_mismatch",
	[CAUSE_PKEY_MISMATCH] = "pkey_mismatch",
	[CAUSE_MEMLOCK] = "memlock",
	[CAUSE_TRANSMIT_DROP] = "transmit_drop",
	[CAUSE_WRONG_GID] = "wrong_gid",
	[CAUSE_PEER_GONE] = "peer_gone",
	[CAUSE_STALE_CONNECTION] = "stale_connection",
	[CAUSE_PCI_ACS_OR_IOMMU] = "pci_acs_or_iommu",
	[CAUSE_RECEIVER_NOT_READY] = "receiver_not_ready",
	[CAUSE_LINK_FLAPPING] = "link_flapping",
	[CAUSE_NO_LISTENER] = "no_listener",
	[CAUSE_FIRST_ERROR_MISSING] = "first_error_missing",
	[CAUSE_TRAFFIC_CLASS_MISMATCH] = "traffic_class_mismatch",
	[CAUSE_NEIGHBOUR_TABLE_FULL] = "neighbour_table_full",
	[CAUSE_SLOW_PORT] = "slow_port",
	[CAUSE_FIRMWARE_MISMATCH] = "firmware_mismatch",
};

const char *cause_id(enum cause cause)
{
	assert(cause < CAUSE_COUNT);
	return ids[cause];
}

int cause_find(const char *id)
{
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		if (strcasecmp(ids[cause], id) == 0)
			return cause;
	return -ENOENT;
}
