/* Look-ups in the facts. */
#include "lib/doctor/facts/facts.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* An IPoIB address starts with four bytes of flags and QP number, which are not the port's. */
#define IPOIB_GID_OFFSET 12

const struct fact_interface *facts_interface(const struct facts *facts, uint32_t index)
{
	for (size_t i = 0; index && i < facts->interface_count; i++)
		if (facts->interfaces[i].index == index)
			return &facts->interfaces[i];
	return NULL;
}

const struct fact_interface *facts_interface_named(const struct facts *facts, const char *name)
{
	for (size_t i = 0; name[0] && i < facts->interface_count; i++)
		if (!strcmp(facts->interfaces[i].name, name))
			return &facts->interfaces[i];
	return NULL;
}

const struct fact_gap *facts_gap(const struct facts *facts, enum fact_part part)
{
	for (size_t i = 0; i < facts->gap_count; i++)
		if (facts->gaps[i].part == part && !facts->gaps[i].only_vrfs)
			return &facts->gaps[i];
	return NULL;
}

/* An IPoIB hardware address ends in the port's GUID, as the port's first GID does. */
static bool is_ipoib_of(const struct fact_port *port, const struct fact_interface *interface)
{
	const uint8_t *guid = port->gids[0].address.bytes + 8;
	char text[24];

	if (!port->gid_count || strlen(interface->hardware) != FACTS_HARDWARE_SIZE - 1)
		return false;
	snprintf(text, sizeof(text), "%02x:%02x:%02x:%02x:%02x:%02x:%02x:%02x", guid[0], guid[1],
		 guid[2], guid[3], guid[4], guid[5], guid[6], guid[7]);
	return !strcmp(interface->hardware + FACTS_HARDWARE_SIZE - sizeof(text), text);
}

bool facts_port_serves(const struct fact_port *port, const struct fact_interface *interface)
{
	if (port->transport == TRANSPORT_INFINIBAND)
		return is_ipoib_of(port, interface);
	for (size_t i = 0; i < port->gid_count; i++)
		if (!strcmp(port->gids[i].interface, interface->name))
			return true;
	return !strcmp(port->interface, interface->name);
}

bool facts_port_is_addressed(const struct fact_port *port)
{
	for (size_t i = 0; i < port->gid_count; i++)
		if (port->transport == TRANSPORT_INFINIBAND ||
		    !address_is_link_local(&port->gids[i].address))
			return true;
	return false;
}

bool facts_interface_has_rdma(const struct facts *facts, const struct fact_interface *interface)
{
	for (size_t i = 0; interface && i < facts->port_count; i++)
		if (facts_port_serves(&facts->ports[i], interface))
			return true;
	return false;
}

uint32_t facts_vrf_table(const struct facts *facts, uint32_t interface)
{
	const struct fact_interface *own = facts_interface(facts, interface);
	const struct fact_interface *master = own ? facts_interface(facts, own->master) : NULL;

	return master ? master->vrf_table : own ? own->vrf_table : 0;
}

/* Each part has one entry at most. */
static struct fact_gap *entry_for(struct facts *facts, enum fact_part part)
{
	size_t i = 0;

	while (i < facts->gap_count && facts->gaps[i].part != part)
		i++;
	facts->gap_count = MAX(facts->gap_count, i + 1);
	return &facts->gaps[i];
}

void facts_note_vrfs(struct facts *facts)
{
	if (!facts_gap(facts, PART_ROUTES))
		*entry_for(facts, PART_ROUTES) =
			(struct fact_gap){ PART_ROUTES, "the host has VRFs", .only_vrfs = true };
}

void facts_note_gap(struct facts *facts, enum fact_part part, const char *format, ...)
{
	struct fact_gap *gap;
	va_list arguments;

	if (facts_gap(facts, part))
		return;
	gap = entry_for(facts, part);
	*gap = (struct fact_gap){ .part = part };
	va_start(arguments, format);
	vsnprintf(gap->reason, sizeof(gap->reason), format, arguments);
	va_end(arguments);
	text_make_printable(gap->reason);
}

bool facts_same_hardware(const char *a, const char *b)
{
	bool ipoib = strlen(a) == FACTS_HARDWARE_SIZE - 1 && strlen(b) == FACTS_HARDWARE_SIZE - 1;
	size_t skip = ipoib ? IPOIB_GID_OFFSET : 0;

	return !strcasecmp(a + skip, b + skip);
}

/* Containers share a boot id, and can share a name, but not their addresses as well. */
bool facts_are_one_host(const struct facts *a, const struct facts *b)
{
	return !strcmp(a->boot_id, b->boot_id) && !strcmp(a->host, b->host) &&
	       address_equal(&a->addresses[0].address, &b->addresses[0].address);
}
