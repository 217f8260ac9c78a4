/* The texts about each cause. */
#include "lib/doctor/rules/cause_help.h"

#include <assert.h>

#include "lib/base/util.h"

#define PORTS "/sys/class/infiniband/*/ports/*"

/* explain lists equally likely causes in this order. */
static const struct cause_help table[] = {
	{ CAUSE_WRONG_GID,
	  "the GID index is not the RoCE v2 entry of the address that reaches the peer",
	  "ip route get PEER; ibv_devinfo -v | grep -E 'hca_id|GID\\['",
	  "use the RoCE v2 index that holds the route's src address, on each host" },
	{ CAUSE_WRONG_DEVICE, "the chosen RDMA device is not on the network that reaches the peer",
	  "ip route get PEER; rdma link show",
	  "the route's dev must be the netdev of the device that the program uses" },
	{ CAUSE_MTU_MISMATCH, "the two ends use different path MTUs, or an illegal one",
	  "ibv_devinfo | grep -E 'hca_id|active_mtu'",
	  "both hosts must use the same value, from 256 to 4096" },
	{ CAUSE_PACKET_LOSS, "the network drops packets, usually under load", "rdma statistic show",
	  "sequence, timeout or CNP counters that rise during a transfer" },
	{ CAUSE_PEER_GONE, "the peer's process exited or its host went down",
	  "ssh PEER 'uptime; journalctl -p warning --since -1h'",
	  "a crash, kill or reboot just before this error" },
	{ CAUSE_STALE_CONNECTION, "the peer still holds an old connection with the same QP number",
	  "ssh PEER rdma resource show cm_id",
	  "entries for this host from before its restart; connect again with a new QP" },
	{ CAUSE_NO_GID, "the port has no GID at that index, as is common in containers",
	  "ibv_devinfo -v | grep -E 'hca_id|GID\\['",
	  "run it where the program runs; the index must be listed, with an IP address" },
	{ CAUSE_NO_DEVICE, "the program cannot see or open an RDMA device",
	  "ibv_devices; ls -l /dev/infiniband",
	  "run it where the program runs; it needs a device, and access to uverbs* and rdma_cm" },
	{ CAUSE_ARP_FLUX, "two interfaces share a subnet, and the wrong one answers ARP",
	  "ip -br address; sysctl net.ipv4.conf.all.arp_ignore net.ipv4.conf.all.arp_announce",
	  "on either host, two interfaces in one subnet with arp_ignore = 0" },
	{ CAUSE_MEMLOCK, "the limit on locked memory is too low",
	  "grep 'locked memory' /proc/PID/limits",
	  "a limit below what the program registers; services and containers have their own" },
	{ CAUSE_PCI_ACS_OR_IOMMU,
	  "PCI ACS or the IOMMU keeps the adapter from reaching the memory, often a GPU's",
	  "sudo lspci -vvv | grep ACSCtl; sudo dmesg | grep -E 'DMAR|AMD-Vi'",
	  "SrcValid+ on a bridge between the GPU and the adapter, or IOMMU faults" },
	{ CAUSE_PKEY_MISMATCH, "the two InfiniBand ports are not in the same partition",
	  "grep -v 0x0000 " PORTS "/pkeys/*",
	  "both hosts need the same key, and one of them its top bit (0x8000)" },
	{ CAUSE_RECEIVER_NOT_READY, "the peer had no receive posted when a message arrived",
	  "rdma statistic show",
	  "rnr or out_of_buffer counters that rise; the peer must post receives sooner" },
	{ CAUSE_LINK_DOWN, "a port is down, or InfiniBand has no subnet manager", "rdma link show",
	  "any state but ACTIVE, on either host; INIT means no subnet manager" },
	{ CAUSE_LINK_FLAPPING, "a link went down and came back",
	  "grep . /sys/class/net/*/carrier_changes " PORTS "/counters/link_downed",
	  "counts that keep rising, on either host" },
	{ CAUSE_RDMA_FILTERED, "a firewall or switch drops RoCE (UDP port 4791) while TCP passes",
	  "ping -c 3 PEER; rdma statistic show",
	  "ping works, but one host's RDMA receive counters stay flat while the other sends" },
	{ CAUSE_MTU_BLACKHOLE, "something between the hosts drops large packets",
	  "ping -c 3 -M do -s 4200 PEER",
	  "no replies, while small pings pass (for an active_mtu below 4096, use that size)" },
	{ CAUSE_STALE_NEIGHBOUR, "the neighbour table holds the wrong MAC address for the peer",
	  "ip neighbour show PEER",
	  "an address other than the one that 'ip -br link' shows on the peer" },
	{ CAUSE_NEIGHBOUR_UNREACHABLE,
	  "the peer's address, or the gateway to it, does not answer ARP on this interface",
	  "ping -c 3 -I NETDEV PEER; ip neighbour show dev NETDEV",
	  "FAILED or INCOMPLETE for the peer or the gateway" },
	{ CAUSE_ROCE_VERSION_MISMATCH, "one end speaks RoCE v1 and the other v2",
	  "grep -s . " PORTS "/gid_attrs/types/*",
	  "the indexes in use must have the same type on both hosts" },
	{ CAUSE_CM_STUCK, "the port's connection manager stopped working after a link flap",
	  "rdma resource show qp | grep GSI", "state ERR, on either host" },
	{ CAUSE_TRAFFIC_CLASS_MISMATCH, "the ports send in different traffic classes by default",
	  "rdmactl doctor", "the column CLASS must be the same for every rail, on both hosts" },
	{ CAUSE_NEIGHBOUR_TABLE_FULL, "the neighbour table is too small for the host's peers",
	  "ip -s ntable show | grep -E 'thresh|entries|table_fulls'",
	  "entries near thresh3, or table_fulls above 0" },
	{ CAUSE_TRANSMIT_DROP, "the sending host drops Soft-RoCE's packets before they leave it",
	  "rdma statistic show; tc -s qdisc show dev NETDEV", "send_err rises when the QP fails" },
	{ CAUSE_SLOW_PORT, "a port is slower than its counterparts on other hosts",
	  "grep . " PORTS "/rate /sys/class/infiniband/*/device/current_link_*",
	  "a rate, PCIe speed or PCIe width below that of the other hosts" },
	{ CAUSE_FIRMWARE_MISMATCH, "an adapter's firmware differs from that on other hosts",
	  "grep . /sys/class/infiniband/*/fw_ver",
	  "adapters of one model should have one version" },
	{ CAUSE_NO_LISTENER, "nothing listens on that RDMA address and port",
	  "ssh PEER rdma resource show cm_id", "no entry in state LISTEN for the port" },
	{ CAUSE_FIRST_ERROR_MISSING,
	  "flushes follow an error or a disconnect that is not in this log",
	  "sudo dmesg | rdmactl explain EARLIER_LOG PEER_LOG -",
	  "the first error is earlier, in the kernel's log, or at the peer" },
	{ CAUSE_UNKNOWN,
	  "the evidence does not point to a fault in the network or the host's setup",
	  "sudo dmesg | rdmactl explain PEER_LOG -",
	  "what the other end and the kernel saw at the same moment" },
};

const char causes_page[] = DOC_FOLDER "/troubleshooting.md";

int cause_order(enum cause cause)
{
	int place = 0;

	static_assert(ARRAY_SIZE(table) == CAUSE_COUNT, "each cause needs a row");
	while (table[place].cause != cause)
		place++;
	return place;
}

const struct cause_help *cause_help(enum cause cause)
{
	return &table[cause_order(cause)];
}
