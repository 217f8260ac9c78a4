/*
 * All of the core's I/O. The adapters in daemon/io implement it, and so does the simulation. None
 * of these functions calls back into the core: results come later, from the event loop. Those that
 * return int give 0 or a negative errno.
 */
#pragma once

#include "daemon/core/common/route.h"
#include "daemon/core/common/state.h"
#include "lib/protocol/broker.h"

struct client;
struct connection;
struct handshake;
struct peer_socket;
struct listener;
struct path;
struct peer;
struct ping;
struct plain_offer;
struct peer_lookup;
struct port_query;
struct user;

/* Defined by the adapters. */
struct lookup;
struct plain_id;
struct plain_port;
struct probe_qp;
struct cm_id;

/* peer_socket_connected() or _lost() follows. An unset local address lets the kernel choose. */
int io_peer_dial(struct peer_socket *sock);
void io_peer_send(struct peer_socket *sock, const struct peer_message *message);
void io_peer_close(struct peer_socket *sock);

void io_client_send(struct client *client, const struct broker_message *message);
void io_client_close(struct client *client);
/* Whether a message from it, or its hanging up, waits to be read. */
bool io_client_has_unread_input(const struct client *client);
/* Whether that process still has that instance of the library open. */
bool io_client_alive(struct core *core, const struct identity *identity);

/* peer_lookup_resolved() follows, unless it is cancelled. */
int io_lookup_start(struct core *core, struct peer_lookup *peer_lookup, const char *name,
		    struct lookup **lookup);
void io_lookup_cancel(struct lookup *lookup);

/* Makes a CM id, and resolves its address and route. handshake_cm_event() reports its progress. */
int io_cm_resolve(struct core *core, struct handshake *owner, const struct rail *rail,
		  const struct address *remote, uint32_t traffic_class, struct cm_id **cm_id);
/*
 * Right after io_cm_resolve(): the id takes this record, and looks up no route. The flow label
 * replaces the record's, unless it is NULL.
 */
void io_cm_reuse_path_record(struct cm_id *cm_id, const struct path_record *record,
			     const uint32_t *flow_label);
/* Copies the resolved route's record. Returns false if there is none. */
bool io_cm_path_record(struct cm_id *cm_id, struct path_record *record);
/* For the direct handshake: the resolved route's ah_attr, and the GID that it starts from. */
int io_cm_ah_attr(struct cm_id *cm_id, struct ah_attr *ah_attr, struct address *gid);
int io_cm_connect(struct cm_id *cm_id, const struct qp_info *qp, uint64_t token);
/*
 * Fills in the ah_attr and both PSNs, once the peer's request or reply has come. On InfiniBand it
 * lowers the MTU to the path record's, which is the same at both ends.
 */
int io_cm_setup(struct cm_id *cm_id, struct qp_setup *setup);
int io_cm_accept(struct cm_id *cm_id, const struct qp_info *qp);
/* Tells the CM that both QPs are up. The CM id reports nothing more after this. */
int io_cm_establish(struct cm_id *cm_id);
void io_cm_free(struct cm_id *cm_id);

/* The CM id of a plain connection, to its port. plain_on_event() reports its progress. */
int io_plain_resolve(struct connection *owner, const struct address *local,
		     const struct address *remote, uint32_t traffic_class, struct plain_id **id);
int io_plain_connect(struct plain_id *id, const struct plain_offer *offer);
int io_plain_accept(struct plain_id *id, const struct plain_offer *offer);
void io_plain_reject(struct plain_id *id, const struct private_data *data);
/* The ah_attr, both PSNs, the MTU and the remote QP's number, from the request or the reply. */
int io_plain_setup(struct plain_id *id, struct qp_setup *setup);
/* A dialler's QP is up. */
int io_plain_establish(struct plain_id *id);
/* The peer sees a reject or a disconnect. Accepts NULL. */
void io_plain_free(struct plain_id *id);
/* Binds a port of the CM, once there is a device. plain_on_request() reports its requests. */
int io_plain_listen(struct listener *owner, struct plain_port **port);
void io_plain_unlisten(struct plain_port *port);

/* A path's own QP. path_probe_completed() reports each posted WRITE, in order. */
int io_probe_qp_new(struct core *core, struct path *owner, const struct rail *rail,
		    const struct qp_info *offered, struct qp_info *info,
		    struct probe_qp **probe_qp);
int io_probe_qp_activate(struct probe_qp *probe_qp, const struct qp_setup *setup);
int io_probe_post(struct probe_qp *probe_qp, uint32_t size, uint64_t tag);
void io_probe_qp_free(struct probe_qp *probe_qp);

/*
 * Asks the kernel about an RC QP on that rail's device and port. Returns -EPERM unless there is one
 * with that number, and it belongs to that process.
 */
int io_qp_check_owner(struct core *core, const struct identity *process, const struct rail *rail,
		      uint32_t qpn, uint32_t *remote_qpn);

/* Lists the kernel's neighbours on all IPoIB interfaces, or as many as it could read. */
unsigned int io_ipoib_neighbours(struct core *core, struct address *addresses, unsigned int most);
/* Asks for a path record. port_query_done() follows, unless io_cm_free() comes first. */
int io_port_query(struct core *core, struct port_query *owner, const struct rail *rail,
		  const struct address *remote, struct cm_id **cm_id);

/* Whether a QP of the rail's port has retransmitted in that time. Only Soft-RoCE counts. */
bool io_port_retransmits(struct core *core, const struct rail *rail, usec_t within);
/* Whether this host has just dropped a packet that the rail's port was sending. */
bool io_port_drops_sends(struct core *core, const struct rail *rail);
/* Asks the kernel, so the answer can be newer than the inventory. It is false if that fails. */
bool io_link_is_down(const struct rail *rail);

/*
 * Starts to read the packet counters of the rail's port. Unless this fails, the result goes to
 * paths_take_port_reading(), with 0 packets if there are no counters. `reader` is below RAILS_MAX,
 * and has one reading under way at most.
 */
int io_port_read_packets(struct core *core, unsigned int reader, const struct rail *rail);

/* Both update the slot, which is NO_SLOT for a record that is not in the state file. */
#define NO_SLOT (-1)
void io_state_file_write(struct core *core, int *slot, const struct record *record);
void io_state_file_erase(struct core *core, int *slot);

/* A library's last STATS, for a connection that the daemon had closed before the library knew. */
void io_late_stats(const struct client *client, const struct broker_message *message);
/* A library's ENDING, which corrects the record of such a connection. */
void io_late_ending(const struct client *client, const struct broker_message *message);

/* The ping is freed when this returns. */
void io_ping_done(struct ping *ping);

enum notice_type {
	NOTICE_CONNECTION_UP,
	NOTICE_CONNECTION_DOWN,
	NOTICE_CONNECTION_CLOSED,
	NOTICE_CONNECTION_STALLED,
	NOTICE_CONNECTION_RESUMED,
	NOTICE_CONNECTION_RESTORED,
	NOTICE_PATH_UP,
	NOTICE_PATH_DOWN,
	NOTICE_PATH_MTU,
	NOTICE_PATH_HANDSHAKE,
	NOTICE_PEER_RESTARTED,
	NOTICE_PEER_REBOOTED,
	NOTICE_RAIL_UP,
	NOTICE_RAIL_DOWN,
	NOTICE_DEVICE_DRAINED,
	NOTICE_DEVICE_UNDRAINED,
	NOTICE_PATH_CAUSE,
	NOTICE_PATH_LOSSY,
	NOTICE_PATH_CLEAN,
	NOTICE_QUOTA_REACHED,
	NOTICE_WATCH_DOWN,
	NOTICE_WATCH_UP,
	NOTICE_CONNECTION_BLOCKED,
	NOTICE_CONNECTION_UNBLOCKED,
};

/* An entry for the event stream and the log. It names one object, or a user and a peer. */
struct notice {
	enum notice_type type;
	const struct connection *connection;
	const struct path *path;
	const struct peer *peer;
	const struct rail *rail;
	const char *device;
	const char *host; /* of the standing watch */
	const struct user *user;
	struct fault fault;
	const char *evidence; /* for the fault's cause; it may be NULL */
};

void io_notice(struct core *core, const struct notice *notice);
