/*
 * The daemon's use of the RDMA CM (librdmacm).
 *
 * The daemon owns CM ids, but never their QPs. It gives the CM only a QP number, and reads the QP's
 * attributes back with rdma_init_qp_attr(). The QP's owner, usually an application, applies them.
 *
 * The CM serves two purposes: handshakes with other daemons, and connections with plain peers,
 * which are librdmacm programs that have no daemon. Each has its own event channel, so that a flood
 * of requests from plain peers cannot queue ahead of the handshakes that heal connections. A third
 * channel has the ids that only ask for a path record, to find the peer of an adopted QP.
 *
 *	cm_channel.c    opens the channels, and dispatches their events
 *	cm_port.c       listens on ports
 *	cm_route.c      resolves routes without blocking, or reuses a path record
 *	cm_id.c         the operations on one CM id that both purposes share
 *	cm_handshake.c  io_cm_*(), and the events of handshakes
 *	cm_plain.c      io_plain_*(), and the events of plain connections
 *	cm_query.c      io_port_query(), and its events
 *	cm_guard.c      keeps any of this from breaking Soft-RoCE's CM
 *
 * Functions that return int give 0 or a negative errno.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "daemon/daemon.h"
#include "daemon/io/blocking_call.h"
#include "daemon/io/rdma/cm_guard.h"

#define CM_RESOLVE_TIMEOUT_MS 2000

/* How a channel's events reach the core. They are already acknowledged, so ids may be destroyed. */
struct cm_handlers {
	/* Returns false to reject the request. The channel then frees the id. */
	bool (*on_request)(struct cm_id *cm_id, void *port_owner,
			   const struct rdma_cm_event *event);
	void (*on_event)(struct cm_id *cm_id, const struct rdma_cm_event *event);
};

extern const struct cm_handlers cm_handshake_handlers, cm_plain_handlers, cm_query_handlers;

struct cm_channel {
	struct daemon *daemon;
	const struct cm_handlers *handlers;
	struct rdma_event_channel *events; /* NULL until the host has an RDMA device */
	struct event *readable;
	struct list unbound_ports; /* each scan of the devices tries to bind these */
};

struct cm_port {
	struct list node;
	void *owner;
	/* Unset for every IPv4 and IPv6 address, those of devices that appear later included. */
	struct address address;
	uint16_t number;
	struct rdma_cm_id *ipv4, *ipv6;
	int error; /* logged when it changes */
};

struct cm_routes {
	struct list queries; /* they wait behind all other ids */
	struct blocking_call call;
	struct list waiting, batch; /* of ids; only the thread reads the batch while it runs */
	bool running;
};

struct cm {
	struct cm_channel handshakes, plain, queries;
	struct cm_port daemon_port;
	struct list rail_ports; /* they replace daemon_port once the host has had iWARP */
	bool has_seen_iwarp;
	struct cm_routes routes;
	struct cm_guard guard;
	int open_error; /* logged when it changes */
};

struct cm_id {
	struct cm_channel *channel;
	struct rdma_cm_id *id;
	void *owner;	    /* what the channel serves; events are dropped while it is NULL */
	bool passive;	    /* made by an incoming request */
	bool known_to_peer; /* so destroying the id sends a reject or a disconnect */
	bool established;

	/* For cm_route.c. */
	struct ibv_path_data known_route; /* its flags are 0 if there is none */
	struct list route_node;
	int route_error;
	bool on_thread, abandoned; /* an id that the thread has is freed when that returns */

	/* The rail that a dialler's handshake must use. */
	char device[DEVICE_NAME_SIZE];
	uint32_t device_id;
	uint16_t gid_index;
	/* The port that a query must use. */
	struct address source_gid;
};

/* Listens now, or as soon as the channel is open. Close the port even if this fails. */
int cm_port_open(struct cm_port *port, struct cm_channel *channel, uint16_t number, void *owner);
void cm_port_close(struct cm_port *port);
/* Tries each of the channel's unbound ports. */
void cm_ports_bind(struct cm_channel *channel);
void cm_daemon_port_follow_rails(struct cm *cm, const struct inventory *inventory);
void cm_daemon_port_close(struct cm *cm);

/* ROUTE_RESOLVED or ROUTE_ERROR follows. */
int cm_route_resolve(struct cm_id *cm_id);

/* Turns the return value of a librdmacm call into 0 or a negative errno. */
int cm_result(int returned);
/* Wraps a librdmacm id, which may be made later. Returns NULL if memory is short. */
struct cm_id *cm_id_new(struct cm_channel *channel);
/* Makes an id and starts to resolve `remote`. With `local` unset, the routing table chooses. */
int cm_id_dial(struct cm_channel *channel, void *owner, const struct address *local,
	       const struct address *remote, uint16_t port, uint32_t traffic_class,
	       struct cm_id **cm_id);
/* Sends a dialler's request, or an acceptor's reply. */
int cm_id_offer(struct cm_id *cm_id, struct rdma_conn_param *parameters);
/* Sends a dialler's RTU. */
int cm_id_establish(struct cm_id *cm_id);
/* Reads the ah_attr, both PSNs, the MTU and the remote QP's number from the CM. */
int cm_id_read_setup(struct cm_id *cm_id, struct qp_setup *setup);
/*
 * Handles the events that mean the same on both channels. It resolves the route once the address is
 * resolved, and returns the fault that an error event stands for. Other events give REASON_NONE.
 */
struct fault cm_id_handle_event(struct cm_id *cm_id, const struct rdma_cm_event *event);
