/* The core model's nodes, and the part of io.h that connects them: TCP, the CM and probe QPs. */
#include <errno.h>
#include <stdio.h>

#include "daemon/core/core.h"
#include "daemon/core/path/path.h"
#include "tests/bench/core/model.h"

#define MTU 4096
#define PREFIX 16

/* Rail R of node N is 10.R.0.1 plus N. */
struct address fabric_address(const struct node *node, unsigned int rail)
{
	unsigned int host = node->index + 1;

	return (struct address){ { [10] = 0xff, 0xff, 10, rail, host >> 8, host & 0xff } };
}

unsigned int fabric_rail_at(const struct address *address)
{
	return address->bytes[13];
}

static struct node *node_at(const struct address *address)
{
	return &model.nodes[(address->bytes[14] << 8 | address->bytes[15]) - 1];
}

static bool passes(unsigned int rail)
{
	return rail || !model.silent;
}

static void give_rails(struct node *node)
{
	struct inventory inventory = { node->ports,
				       node->addresses,
				       node->subnets,
				       .port_count = model.rail_count,
				       .address_count = model.rail_count,
				       .subnet_count = model.rail_count };

	for (unsigned int i = 0; i < model.rail_count; i++) {
		struct address address = fabric_address(node, i);
		struct rail *rail = &inventory.addresses[i].rail;

		*rail = (struct rail){ .port = 1,
				       .address = address,
				       .prefix = PREFIX,
				       .mtu = MTU,
				       .up = true,
				       .stamp = 1,
				       .exact = true };
		snprintf(rail->device, sizeof(rail->device), "dev%u", i);
		inventory.ports[i] = (struct port){ .number = 1, .mtu = MTU, .up = true };
		TEXT_COPY(inventory.ports[i].device, rail->device);
		inventory.subnets[i] = (struct subnet){ address, PREFIX };
	}
	core_set_inventory(node->core, &inventory);
}

void fabric_start(unsigned int peers, unsigned int rails, const struct settings *hub,
		  const struct settings *others)
{
	model.node_count = peers + 1;
	model.rail_count = rails;
	model.nodes = allocate(model.node_count * sizeof(*model.nodes));
	for (unsigned int i = 0; i < model.node_count; i++) {
		struct id boot = { { 1, i >> 8, i & 0xff } };
		struct node *node = &model.nodes[i];
		char name[NODE_NAME_SIZE];

		snprintf(name, sizeof(name), "node-%u", i);
		node_init(node, i, core_new(node, i ? others : hub, &boot, name));
		REQUIRE(node->core, "out of memory");
		give_rails(node);
	}
}

/* ---- TCP ---- */

struct wire {
	struct wire *older, *other;
	struct node *node;
	struct peer_socket *sock; /* NULL once it is closed */
	unsigned int rail;
};

static struct wire *newest_wire;

static struct wire *wire_new(struct node *node, unsigned int rail)
{
	struct wire *wire = allocate(sizeof(*wire));

	*wire = (struct wire){ .older = newest_wire, .node = node, .rail = rail };
	return newest_wire = wire;
}

static void on_connected(void *object, const void *bytes UNUSED, size_t size UNUSED)
{
	struct wire *wire = object;
	struct address local = fabric_address(wire->node, wire->rail);

	if (wire->sock)
		peer_socket_connected(wire->sock, &local);
}

static delivery on_bytes;

static void on_called(void *object, const void *bytes UNUSED, size_t size UNUSED)
{
	struct wire *caller = object, *wire;
	struct address from = fabric_address(caller->node, caller->rail);

	if (!caller->sock)
		return;
	wire = wire_new(node_at(&caller->sock->remote), caller->rail);
	wire->other = caller;
	caller->other = wire;
	wire->sock = peer_socket_accept(wire->node->core, wire, &caller->sock->remote, &from);
	post(caller->node, on_connected, caller, NULL, 0);
	if (wire->sock)
		peer_socket_greet(wire->sock, DAEMON_PORT - 1);
	else
		post(caller->node, on_bytes, caller, NULL, 0);
}

int io_peer_dial(struct peer_socket *sock)
{
	struct wire *wire = wire_new(sock->core->io, fabric_rail_at(&sock->remote));

	wire->sock = sock;
	sock->io = wire;
	model.totals.dials += wire->node == model.nodes;
	if (passes(wire->rail))
		post(node_at(&sock->remote), on_called, wire, NULL, 0);
	return 0;
}

static void on_bytes(void *object, const void *bytes, size_t size)
{
	struct wire *wire = object;

	if (wire->sock && size)
		peer_socket_receive(wire->sock, bytes, size);
	else if (wire->sock)
		peer_socket_lost(wire->sock, 0);
}

static void transmit(const struct wire *wire, const void *bytes, size_t size)
{
	if (wire->other && passes(wire->rail))
		post(wire->other->node, on_bytes, wire->other, bytes, size);
}

void io_peer_send(struct peer_socket *sock, const struct peer_message *message)
{
	static uint8_t bytes[PEER_MESSAGE_MAX];
	int size = peer_message_encode(message, bytes, sizeof(bytes));

	REQUIRE(size > 0, "a peer message of type %u cannot be encoded", message->type);
	transmit(sock->io, bytes, size);
}

void io_peer_close(struct peer_socket *sock)
{
	struct wire *wire = sock->io;

	transmit(wire, NULL, 0);
	wire->sock = NULL;
}

static void on_timed_out(void *object, const void *bytes UNUSED, size_t size UNUSED)
{
	struct wire *wire = object;

	if (wire->sock)
		peer_socket_lost(wire->sock, ETIMEDOUT);
}

void fabric_time_out_sockets(void)
{
	for (struct wire *wire = newest_wire; wire; wire = wire->older)
		if (wire->sock && wire->other && !passes(wire->rail))
			post(wire->node, on_timed_out, wire, NULL, 0);
}

/* ---- The CM ---- */

struct cm_id {
	struct handshake *owner; /* NULL once it is established or freed */
	struct node *local, *remote;
	struct cm_id *caller;
	unsigned int rail;
	uint64_t token;
};

static uint64_t hub_handshakes;

static struct cm_id *route_new(struct handshake *owner, struct node *remote, unsigned int rail)
{
	struct cm_id *cm_id = allocate(sizeof(*cm_id));

	*cm_id = (struct cm_id){ owner, owner->core->io, remote, .rail = rail };
	hub_handshakes += cm_id->local == model.nodes;
	model.totals.most_handshakes = MAX(model.totals.most_handshakes, hub_handshakes);
	return cm_id;
}

static void on_cm_event(void *object, const void *event, size_t size UNUSED)
{
	struct cm_id *cm_id = object;

	if (cm_id->owner)
		handshake_cm_event(cm_id->owner, *(const uint8_t *)event);
}

int io_cm_resolve(struct core *core UNUSED, struct handshake *owner, const struct rail *rail UNUSED,
		  const struct address *remote, uint32_t traffic_class UNUSED, struct cm_id **cm_id)
{
	*cm_id = route_new(owner, node_at(remote), fabric_rail_at(remote));
	post((*cm_id)->local, on_cm_event, *cm_id, &(uint8_t){ CM_EVENT_RESOLVED }, 1);
	return 0;
}

void io_cm_reuse_path_record(struct cm_id *cm_id UNUSED, const struct path_record *record UNUSED,
			     const uint32_t *flow_label UNUSED)
{
}

bool io_cm_path_record(struct cm_id *cm_id UNUSED, struct path_record *record UNUSED)
{
	return true;
}

int io_cm_ah_attr(struct cm_id *cm_id, struct ah_attr *ah_attr, struct address *gid)
{
	*ah_attr = (struct ah_attr){ .port = 1, .is_global = true };
	*gid = fabric_address(cm_id->local, cm_id->rail);
	return 0;
}

static void on_request(void *object, const void *bytes UNUSED, size_t size UNUSED)
{
	struct cm_id *caller = object, *cm_id;
	struct core *core = caller->remote->core;
	struct handshake *expecting = handshake_expecting(core, caller->token);

	if (!expecting)
		return;
	cm_id = route_new(expecting, caller->local, caller->rail);
	cm_id->caller = caller;
	handshake_cm_request(expecting, cm_id, core->inventory.rails.rail[cm_id->rail].device,
			     &caller->local->core->inventory.rails.rail[caller->rail].address);
}

int io_cm_connect(struct cm_id *cm_id, const struct qp_info *qp UNUSED, uint64_t token)
{
	cm_id->token = token;
	if (passes(cm_id->rail))
		post(cm_id->remote, on_request, cm_id, NULL, 0);
	return 0;
}

int io_cm_setup(struct cm_id *cm_id, struct qp_setup *setup)
{
	return io_cm_ah_attr(cm_id, &setup->ah_attr, &(struct address){ 0 });
}

int io_cm_accept(struct cm_id *cm_id, const struct qp_info *qp UNUSED)
{
	if (passes(cm_id->rail))
		post(cm_id->remote, on_cm_event, cm_id->caller, &(uint8_t){ CM_EVENT_REPLIED }, 1);
	return 0;
}

void io_cm_free(struct cm_id *cm_id)
{
	if (!cm_id || !cm_id->owner)
		return;
	cm_id->owner = NULL;
	hub_handshakes -= cm_id->local == model.nodes;
}

int io_cm_establish(struct cm_id *cm_id)
{
	io_cm_free(cm_id);
	return 0;
}

/* ---- The paths' QPs. On a silent rail nothing completes. ---- */

struct probe_qp {
	struct path *owner; /* NULL once it is freed */
	unsigned int rail;
};

int io_probe_qp_new(struct core *core UNUSED, struct path *owner, const struct rail *rail,
		    const struct qp_info *offered UNUSED, struct qp_info *info,
		    struct probe_qp **probe)
{
	*probe = allocate(sizeof(**probe));
	**probe = (struct probe_qp){ owner, fabric_rail_at(&rail->address) };
	*info = (struct qp_info){ .qpn = 1, .reads = 1 };
	return 0;
}

int io_probe_qp_activate(struct probe_qp *probe UNUSED, const struct qp_setup *setup UNUSED)
{
	return 0;
}

static void on_completion(void *object, const void *tag, size_t size UNUSED)
{
	struct probe_qp *probe = object;

	if (probe->owner)
		path_probe_completed(probe->owner, probe, *(const uint64_t *)tag, 0, 0);
}

int io_probe_post(struct probe_qp *probe, uint32_t size UNUSED, uint64_t tag)
{
	model.totals.heartbeats += tag == TAG_HEARTBEAT && probe->owner->core->io == model.nodes;
	if (passes(probe->rail))
		post(probe->owner->core->io, on_completion, probe, &tag, sizeof(tag));
	return 0;
}

void io_probe_qp_free(struct probe_qp *probe)
{
	if (probe)
		probe->owner = NULL;
}

/* ---- Stubs for name lookups, the state file, pings and notices ---- */

int io_lookup_start(struct core *core UNUSED, struct peer_lookup *peer_lookup UNUSED,
		    const char *name, struct lookup **lookup UNUSED)
{
	die("%s is not an address", name);
}

void io_lookup_cancel(struct lookup *lookup UNUSED)
{
}

void io_state_file_write(struct core *core UNUSED, int *slot, const struct record *record UNUSED)
{
	*slot = 0;
}

void io_state_file_erase(struct core *core UNUSED, int *slot)
{
	*slot = NO_SLOT;
}

void io_late_stats(const struct client *client UNUSED, const struct broker_message *message UNUSED)
{
}

void io_late_ending(const struct client *client UNUSED, const struct broker_message *message UNUSED)
{
}

void io_ping_done(struct ping *ping UNUSED)
{
}

void io_notice(struct core *core UNUSED, const struct notice *notice UNUSED)
{
}
