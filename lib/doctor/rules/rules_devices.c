/* Rules that check that the host has an RDMA device, and that a program can open it. */
#include <string.h>

#include "lib/doctor/rules/rules.h"

#define PASS_IN                                                                                    \
	"Pass /dev/infiniband into the container (docker run --device /dev/infiniband), or turn "  \
	"off the service's PrivateDevices= and DevicePolicy=."

static const struct {
	const char *network, *rdma;
} drivers[] = {
	{ "mlx5_core", "mlx5_ib" }, { "mlx4_core", "mlx4_ib" }, { "bnxt_en", "bnxt_re" },
	{ "ice", "irdma" },	    { "qede", "qedr" },
};

static bool report_idle_adapter(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;

	for (size_t i = 0; i < facts->interface_count; i++)
		for (size_t d = 0; d < ARRAY_SIZE(drivers); d++) {
			struct finding finding;

			if (strcmp(facts->interfaces[i].driver, drivers[d].network) != 0)
				continue;
			finding =
				finding_new(CAUSE_NO_DEVICE, SEVERITY_ERROR, host->label,
					    "there is no RDMA device, although %s is a %s adapter",
					    facts->interfaces[i].name, drivers[d].network);
			finding_set_command(&finding, "modprobe %s", drivers[d].rdma);
			findings_add(
				findings, finding,
				"Load the adapter's RDMA driver. If it is loaded, enable RDMA in "
				"the adapter's firmware.");
			return true;
		}
	return false;
}

static void report_no_device(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;
	struct finding finding = finding_new(CAUSE_NO_DEVICE, SEVERITY_ERROR, host->label,
					     "there is no RDMA device in /sys/class/infiniband");

	for (size_t i = 0; !finding.command[0] && i < facts->address_count; i++) {
		const struct fact_interface *interface =
			facts_interface(facts, facts->addresses[i].interface);

		if (interface && interface->up && interface->arp && interface->driver[0])
			finding_set_command(
				&finding,
				"modprobe rdma_rxe && rdma link add rxe0 type rxe netdev %s",
				interface->name);
	}
	findings_add(findings, finding,
		     "With an RDMA adapter, load its driver; in a container, give it the device. "
		     "Without one, Soft-RoCE runs on any Ethernet interface.");
}

static void check_node(const struct host_view *host, enum severity severity, enum fact_node access,
		       const char *node, const char *module, struct findings *findings)
{
	struct finding finding;

	switch (access) {
	case NODE_USABLE:
		break;
	case NODE_NO_MODULE:
		finding = finding_new(CAUSE_NO_DEVICE, severity, host->label,
				      "the module %s, which programs need, is not loaded", module);
		finding_set_command(&finding, "modprobe %s", module);
		findings_add(findings, finding, "Installing rdma-core loads it at boot.");
		break;
	case NODE_DENIED:
		finding = finding_new(CAUSE_NO_DEVICE, severity, host->label,
				      "uid %u may not open /dev/infiniband/%s", host->facts->uid,
				      node);
		finding_set_command(&finding, "chmod a+rw /dev/infiniband/%s", node);
		findings_add(findings, finding,
			     "The node is normally open to all users. If it was closed on purpose, "
			     "add the user to its group instead.");
		break;
	default:
		findings_add(
			findings,
			finding_new(CAUSE_NO_DEVICE, severity, host->label,
				    "the kernel has the device, but /dev/infiniband/%s %s", node,
				    access == NODE_MISSING ? "is missing" : "cannot be opened"),
			PASS_IN);
	}
}

static void check_port_opens(const struct host_view *host, const struct fact_port *port,
			     bool others_open, struct findings *findings)
{
	/* A container is often given one device of many, and sysfs shows it all of them. */
	bool withheld = port->node_access == NODE_MISSING || port->node_access == NODE_FORBIDDEN;
	enum severity severity = others_open ? SEVERITY_WARNING : SEVERITY_ERROR;

	if (others_open && (withheld || port->transport == TRANSPORT_OTHER))
		severity = SEVERITY_INFO;
	if (port->transport == TRANSPORT_OTHER)
		findings_add(findings,
			     finding_new(CAUSE_NO_DEVICE, severity, host->label,
					 "%s is iWARP or another transport that rdmad does not use",
					 port->device),
			     "Use a RoCE or InfiniBand device, or switch this one to RoCE.");
	else if (port->node_access != NODE_USABLE)
		check_node(host, severity, port->node_access, port->node, "ib_uverbs", findings);
	else if (port->verbs == VERBS_NO_PROVIDER)
		findings_add(findings,
			     finding_new(CAUSE_NO_DEVICE, severity, host->label,
					 "the kernel has %s, but libibverbs has no provider for it",
					 port->device),
			     "Install the providers: ibverbs-providers on Debian and Ubuntu.");
	else if (port->verbs == VERBS_FAIL)
		findings_add(findings,
			     finding_new(CAUSE_NO_DEVICE, severity, host->label,
					 "libibverbs cannot open or query %s", port->device),
			     "Look for the driver's errors in dmesg, and check that the provider "
			     "and the kernel's driver come from the same stack.");
}

void check_devices(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;
	bool any_open = false;

	if (!facts->port_count && !report_idle_adapter(host, findings))
		report_no_device(host, findings);
	for (size_t i = 0; i < facts->port_count; i++)
		any_open |= port_can_be_opened(&facts->ports[i]);
	for (size_t i = 0; i < facts->port_count; i++)
		check_port_opens(host, &facts->ports[i], any_open, findings);
	if (any_open)
		check_node(host, SEVERITY_ERROR, facts->cm_access, "rdma_cm", "rdma_ucm", findings);
}
