/*
 * A host view is a host's facts together with its endpoints ("ends" for short): the combinations of
 * port, address and GID from which it could send RDMA.
 */
#pragma once

#include "lib/doctor/facts/facts.h"
#include "lib/doctor/rules/findings.h"

#define ENDPOINTS_MAX 64

/*
 * An active port with one of its IP addresses. An InfiniBand port is an endpoint even without one.
 */
struct endpoint {
	const struct fact_port *port;
	const struct fact_interface *interface; /* NULL exactly when the address is */
	const struct fact_address *address;
	const struct fact_gid *v1, *v2; /* at least one; InfiniBand's counts as v1 */
	uint32_t mtu;			/* 0 if unknown */
};

struct host_view {
	const struct facts *facts;
	char label[LABEL_SIZE];
	struct endpoint ends[ENDPOINTS_MAX]; /* IPv4 first */
	size_t end_count;
	bool too_many_ends;
	bool probed; /* doctor's probes ran between the two readings of the counters */
};

struct port_name {
	char text[FACTS_NAME_SIZE + IFNAMSIZ + 16];
};

void host_view_init(struct host_view *host, const struct facts *facts);
/* Returns the endpoint with that address, or NULL. */
const struct endpoint *host_view_end_at(const struct host_view *host,
					const struct address *address);
bool host_view_uses_port(const struct host_view *host, const struct fact_port *port);
bool host_view_uses_interface(const struct host_view *host, uint32_t index);
/* Whether the port is up, but has no GID because another member carries its active-backup bond. */
bool host_view_is_backup(const struct host_view *host, const struct fact_port *port);
/* Whether the host has an endpoint on a faster port. */
bool host_view_is_slow(const struct host_view *host, const struct fact_port *port);
/* A front-end NIC is a slow port that carries the host's default route. */
bool host_view_is_front_end(const struct host_view *host, const struct fact_port *port);

/* Whether a program could open the port's device, whatever the state of the link. */
bool port_can_be_opened(const struct fact_port *port);
/* "mlx5_0/1 (eth2)" */
struct port_name port_name(const struct fact_port *port);
/* Returns an address of the port's interface, or of a VLAN, bond or IPoIB interface above it. */
const struct fact_address *port_address(const struct facts *facts, const struct fact_port *port);
/* Returns the GID that programs should use: RoCE v2 if there is one. */
const struct fact_gid *endpoint_gid(const struct endpoint *end);
