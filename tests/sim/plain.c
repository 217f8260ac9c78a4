/* Implements the core's io_plain_*() calls, and the librdmacm program of plain.h. */
#include "tests/sim/plain.h"

#include "daemon/core/connection/listener.h"
#include "tests/sim/rc.h"
#include "tests/sim/sockets.h"

#define CM_PACKET_SIZE 256
#define CM_REPEAT (4 * SECOND)
#define MTU 512

struct plain_port {
	struct listener *owner;
};

struct plain_id {
	struct connection *owner;
	struct nic *local, *remote;
	struct mailbox events;
	struct timer request;
	struct private_data data;
	uint32_t qpn, remote_qpn;
	uint16_t gid_index;
};

struct plain_peer plain_peer;

static bool cm_passes(const struct nic *nic)
{
	return rdma_passes(nic, plain_peer.nic, CM_PACKET_SIZE) &&
	       rdma_passes(plain_peer.nic, nic, CM_PACKET_SIZE);
}

static bool can_receive(struct mailbox *mailbox)
{
	return daemon_runs(owner_of(mailbox, struct plain_id, events)->local->host);
}

static void receive(struct mailbox *mailbox, const void *bytes, size_t size UNUSED)
{
	plain_on_event(owner_of(mailbox, struct plain_id, events)->owner, bytes);
}

static struct plain_event event_for(const struct plain_id *id, enum plain_event_type type)
{
	struct plain_event event = { .type = type,
				     .local = id->local->address,
				     .remote = id->remote->address,
				     .data = plain_peer.says,
				     .peer_serves = 1,
				     .peer_issues = 1 };

	TEXT_COPY(event.device, id->local->device);
	return event;
}

static void post(struct plain_id *id, enum plain_event_type type, struct fault fault)
{
	struct plain_event event = event_for(id, type);

	event.fault = fault;
	mailbox_post(&id->events, &event, sizeof(event));
}

void plain_peer_disconnect(void)
{
	if (plain_peer.id && cm_passes(plain_peer.id->local))
		post(plain_peer.id, PLAIN_EVENT_FAILED, FAULT_REMOTE(REASON_DISCONNECTED));
	if (plain_peer.qp)
		ibv_destroy_qp(plain_peer.qp);
	plain_peer.id = NULL;
	plain_peer.qp = NULL;
}

static void plain_peer_prepare(struct plain_id *id)
{
	struct ibv_qp_init_attr attr = { .send_cq = plain_peer.cq, .recv_cq = plain_peer.cq };

	plain_peer_disconnect();
	world.in_model = true;
	plain_peer.qp = ibv_create_qp(plain_peer.pd.pd, &attr);
	world.in_model = false;
	qp_initialise(plain_peer.qp, &plain_peer.pd, 1, false, &(struct qp_info){ 0 },
		      &plain_peer.info);
	plain_peer.id = id;
	id->remote_qpn = plain_peer.info.qpn;
}

static struct qp_setup setup_towards(const struct nic *nic, uint32_t qpn, uint16_t gid_index)
{
	return (struct qp_setup){ .ah_attr = { .dgid = nic->address, .sgid_index = gid_index },
				  .remote.qpn = qpn,
				  .mtu = MTU };
}

static void plain_peer_activate(const struct plain_id *id)
{
	struct qp_setup setup = setup_towards(id->local, id->qpn, plain_peer.nic->gid_index);

	plain_peer.heard = id->data;
	qp_activate(plain_peer.qp, &plain_peer.info, &setup);
}

static void on_request(void *owner)
{
	struct plain_id *id = owner;

	if (!cm_passes(id->local)) {
		timer_start(&id->request, CM_REPEAT);
	} else if (id->remote != plain_peer.nic || id->owner->port != plain_peer.port) {
		post(id, PLAIN_EVENT_FAILED, FAULT_REMOTE(REASON_NO_LISTENER));
	} else if (plain_peer.rejects) {
		post(id, PLAIN_EVENT_FAILED, FAULT_REMOTE(REASON_REJECTED));
	} else {
		plain_peer_prepare(id);
		plain_peer_activate(id);
		post(id, PLAIN_EVENT_REPLIED, FAULT(REASON_NONE));
	}
}

static struct plain_id *id_new(struct nic *local, struct nic *remote)
{
	struct plain_id *id = object_new(sizeof(*id));

	id->local = local;
	id->remote = remote;
	id->gid_index = local->gid_index;
	mailbox_open(&id->events, can_receive, receive);
	timer_init(&id->request, &world.timers, on_request, id);
	return id;
}

void io_plain_free(struct plain_id *id)
{
	if (!id)
		return;
	if (plain_peer.id == id) {
		plain_peer.id = NULL;
		plain_peer_disconnect();
	}
	mailbox_close(&id->events);
	timer_stop(&id->request);
	object_free(id);
}

int io_plain_resolve(struct connection *owner, const struct address *local,
		     const struct address *remote, uint32_t traffic_class UNUSED,
		     struct plain_id **id)
{
	struct nic *to = nic_at(remote), *from = nic_at(local);

	if (!from && to)
		from = &host_of(owner->core)->nics[to->index];
	if (allocation_fails())
		return -ENOMEM;
	if (!to || !nic_works(from) || !from->has_device)
		return -ENETUNREACH;
	*id = id_new(from, to);
	(*id)->owner = owner;
	post(*id, PLAIN_EVENT_RESOLVED, FAULT(REASON_NONE));
	return 0;
}

static void take_offer(struct plain_id *id, const struct plain_offer *offer)
{
	id->qpn = offer->qp->qpn;
	id->data = *offer->data;
}

int io_plain_connect(struct plain_id *id, const struct plain_offer *offer)
{
	REQUIRE(offer->data->size <= PLAIN_CONNECT_DATA_MAX, "the private data does not fit");
	take_offer(id, offer);
	timer_start(&id->request, latency());
	return 0;
}

int io_plain_accept(struct plain_id *id, const struct plain_offer *offer)
{
	REQUIRE(offer->issues <= 1, "more READs were promised than the peer serves");
	take_offer(id, offer);
	if (plain_peer.id == id && cm_passes(id->local)) {
		plain_peer_activate(id);
		post(id, PLAIN_EVENT_ESTABLISHED, FAULT(REASON_NONE));
	}
	return 0;
}

void io_plain_reject(struct plain_id *id UNUSED, const struct private_data *data)
{
	plain_peer.heard = *data;
	plain_peer.was_rejected = true;
}

int io_plain_setup(struct plain_id *id, struct qp_setup *setup)
{
	struct qp_setup read = setup_towards(id->remote, id->remote_qpn, id->gid_index);

	setup->ah_attr = read.ah_attr;
	setup->remote = read.remote;
	setup->mtu = read.mtu;
	return 0;
}

int io_plain_establish(struct plain_id *id UNUSED)
{
	return 0;
}

int io_plain_listen(struct listener *owner, struct plain_port **port)
{
	if (allocation_fails())
		return -ENOMEM;
	*port = object_new(sizeof(**port));
	(*port)->owner = owner;
	return 0;
}

void io_plain_unlisten(struct plain_port *port)
{
	object_free(port);
}

void plain_peer_dial(struct nic *to, uint16_t port)
{
	struct listener *listener =
		daemon_runs(to->host) && cm_passes(to)
			? listener_find(to->host->core, (struct port_key){ port, true })
			: NULL;
	struct plain_event event;
	struct plain_id *id;

	plain_peer.was_rejected = true;
	if (!listener || !listener->cm_port)
		return;
	id = id_new(to, plain_peer.nic);
	plain_peer_prepare(id);
	event = event_for(id, PLAIN_EVENT_REQUESTED);
	id->owner = plain_on_request(listener->cm_port->owner, id, &event);
	plain_peer.was_rejected = !id->owner;
	if (!id->owner)
		io_plain_free(id);
}

void plain_peer_begin(struct nic *nic)
{
	plain_peer = (struct plain_peer){ .nic = nic, .context = model_open(nic) };
	world.in_model = true;
	REQUIRE(!scratch_pd_open(&plain_peer.pd, plain_peer.context), "out of memory");
	plain_peer.cq = ibv_create_cq(plain_peer.context, 1, NULL, NULL, 0);
	world.in_model = false;
}

void plain_peer_end(void)
{
	plain_peer_disconnect();
	ibv_destroy_cq(plain_peer.cq);
	scratch_pd_close(&plain_peer.pd);
	ibv_close_device(plain_peer.context);
}
