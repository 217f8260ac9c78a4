/* Models the RDMA CM and the paths' probe QPs for the core. Probe QPs use the verbs model. */
#include <errno.h>

#include "daemon/core/connection/port_lookup.h"
#include "daemon/core/path/path.h"
#include "lib/verbs/qp.h"
#include "tests/sim/rc.h"
#include "tests/sim/sockets.h"

#define CM_PACKET_SIZE 256
#define REJECT_STALE 10

enum pending {
	PENDING_RESOLVE,
	PENDING_REQUEST,
	PENDING_REPLY,
};

struct cm_id {
	struct handshake *owner;
	struct port_query *query; /* instead of an owner */
	struct nic *local, *remote;
	struct cm_id *other;
	enum pending pending;
	struct timer timer;
	uint64_t token;
	uint32_t sq_psn, rq_psn;
	uint16_t gid_index;
	uint8_t traffic_class;
	bool reuses_record;
};

/* Only Soft-RoCE's CM gets stuck. */
static bool cm_passes(const struct nic *from, const struct nic *to)
{
	return (from->lid || (!from->cm_stuck && !to->cm_stuck)) &&
	       rdma_passes(from, to, CM_PACKET_SIZE);
}

static void on_timer(void *owner);

static struct cm_id *cm_id_new(struct handshake *owner, struct nic *local, struct nic *remote)
{
	struct cm_id *cm_id = object_new(sizeof(*cm_id));

	cm_id->owner = owner;
	cm_id->local = local;
	cm_id->remote = remote;
	cm_id->gid_index = local->gid_index;
	system_random(&cm_id->sq_psn, sizeof(cm_id->sq_psn));
	cm_id->sq_psn &= PSN_MASK;
	timer_init(&cm_id->timer, &world.timers, on_timer, cm_id);
	return cm_id;
}

static void deliver_request(struct cm_id *cm_id)
{
	struct host *host = cm_id->remote->host;
	struct handshake *expecting;

	if (!daemon_runs(host) || !cm_passes(cm_id->local, cm_id->remote))
		return;
	expecting = handshake_expecting(host->core, cm_id->token);
	if (!expecting || chance(world.reject)) {
		handshake_fail(cm_id->owner, FAULT_CODE(REASON_CM_REJECTED, REJECT_STALE));
		return;
	}
	cm_id->other = cm_id_new(expecting, cm_id->remote, cm_id->local);
	cm_id->other->other = cm_id;
	cm_id->other->traffic_class = cm_id->traffic_class;
	cm_id->other->rq_psn = cm_id->sq_psn;
	cm_id->rq_psn = cm_id->other->sq_psn;
	handshake_cm_request(expecting, cm_id->other, cm_id->remote->device,
			     &cm_id->local->address);
}

static void answer_query(const struct cm_id *cm_id)
{
	const struct nic *from = cm_id->local,
			 *to = cm_id->remote->arp_answered_by ?: cm_id->remote;
	struct remote_port port = { nic_gid(to), to->lid, to->needs_grh };
	bool has_path = from->up && to->up && !to->silent &&
			(to->index == from->index || cm_id->remote->arp_answered_by) &&
			pkeys_share_partition(from->ipoib_pkey, to->ipoib_pkey);

	port_query_done(cm_id->query, has_path ? &port : NULL);
}

static void on_timer(void *owner)
{
	struct cm_id *cm_id = owner;

	if (!daemon_runs(cm_id->local->host))
		timer_start(&cm_id->timer, PAUSED_POLL);
	else if (cm_id->query)
		answer_query(cm_id);
	else if (cm_id->pending == PENDING_REQUEST)
		deliver_request(cm_id);
	else if (cm_id->pending == PENDING_REPLY)
		handshake_cm_event(cm_id->owner, CM_EVENT_REPLIED);
	else if (nic_works(cm_id->local) && nic_works(cm_id->remote))
		handshake_cm_event(cm_id->owner, CM_EVENT_RESOLVED);
	else
		handshake_fail(cm_id->owner, FAULT_CODE(REASON_NO_ROUTE, ETIMEDOUT));
}

static void expect(struct cm_id *cm_id, enum pending pending)
{
	cm_id->pending = pending;
	timer_start(&cm_id->timer, latency());
}

int io_cm_resolve(struct core *core UNUSED, struct handshake *owner, const struct rail *rail,
		  const struct address *remote, uint32_t traffic_class, struct cm_id **cm_id)
{
	struct nic *local = nic_at(&rail->address);

	if (!local->has_address || !local->has_device)
		return -EADDRNOTAVAIL;
	if (local->resolves_to_refuse) {
		local->resolves_to_refuse--;
		return -ENETUNREACH;
	}
	if (allocation_fails())
		return -ENOMEM;
	*cm_id = cm_id_new(owner, local, nic_at(remote));
	(*cm_id)->traffic_class =
		traffic_class == TRAFFIC_CLASS_AUTO ? local->default_roce_tos : traffic_class;
	expect(*cm_id, PENDING_RESOLVE);
	return 0;
}

int io_port_query(struct core *core, struct port_query *owner, const struct rail *rail,
		  const struct address *remote, struct cm_id **cm_id)
{
	int error = io_cm_resolve(core, NULL, rail, remote, TRAFFIC_CLASS_AUTO, cm_id);

	nic_at(&rail->address)->port_queries++;
	if (!error)
		(*cm_id)->query = owner;
	return error;
}

/* The model's record has only a traffic class. */
void io_cm_reuse_path_record(struct cm_id *cm_id, const struct path_record *record,
			     const uint32_t *flow_label UNUSED)
{
	cm_id->traffic_class = record->bytes[0];
	cm_id->reuses_record = true;
}

bool io_cm_path_record(struct cm_id *cm_id, struct path_record *record)
{
	cm_id->local->route_lookups += !cm_id->reuses_record;
	record->bytes[0] = cm_id->traffic_class;
	return true;
}

int io_cm_ah_attr(struct cm_id *cm_id, struct ah_attr *ah_attr, struct address *gid)
{
	*ah_attr = (struct ah_attr){ .sgid_index = cm_id->gid_index,
				     .traffic_class = cm_id->traffic_class,
				     .port = 1,
				     .is_global = true };
	*gid = cm_id->local->address;
	return 0;
}

int io_cm_connect(struct cm_id *cm_id, const struct qp_info *qp UNUSED, uint64_t token)
{
	cm_id->token = token;
	expect(cm_id, PENDING_REQUEST);
	return 0;
}

int io_cm_setup(struct cm_id *cm_id, struct qp_setup *setup)
{
	struct address gid;

	io_cm_ah_attr(cm_id, &setup->ah_attr, &gid);
	setup->ah_attr.dgid = nic_gid(cm_id->remote);
	setup->ah_attr.dlid = cm_id->remote->lid;
	setup->ah_attr.is_global = !cm_id->remote->lid;
	setup->cm_ack_timeout = world.cm_ack_timeout;
	setup->sq_psn = cm_id->sq_psn;
	setup->rq_psn = cm_id->rq_psn;
	return 0;
}

int io_cm_accept(struct cm_id *cm_id, const struct qp_info *qp UNUSED)
{
	if (!cm_id->other)
		return -EINVAL;
	if (cm_passes(cm_id->local, cm_id->remote))
		expect(cm_id->other, PENDING_REPLY);
	return 0;
}

int io_cm_establish(struct cm_id *cm_id)
{
	cm_id->owner = NULL;
	return 0;
}

void io_cm_free(struct cm_id *cm_id)
{
	if (!cm_id)
		return;
	if (cm_id->other)
		cm_id->other->other = NULL;
	timer_stop(&cm_id->timer);
	object_free(cm_id);
}

struct probe_qp {
	struct path *owner;
	struct ibv_context *context;
	struct scratch_pd pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct qp_info info, remote;
	struct timer timer;
};

static void on_completion(void *owner)
{
	struct probe_qp *probe = owner;
	struct ibv_wc wc;

	if (!daemon_runs(host_of(probe->owner->core))) {
		timer_start(&probe->timer, PAUSED_POLL);
	} else if (ibv_poll_cq(probe->cq, 1, &wc) > 0) {
		if (model_cq(probe->cq)->count)
			timer_kick(&probe->timer);
		path_probe_completed(probe->owner, probe, wc.wr_id, wc.status, wc.vendor_err);
	}
}

int io_probe_qp_new(struct core *core UNUSED, struct path *owner, const struct rail *rail,
		    const struct qp_info *offered, struct qp_info *info, struct probe_qp **out)
{
	struct ibv_qp_init_attr attr = { .cap.max_send_wr = HEARTBEATS_POSTED_MAX + 2,
					 .cap.max_send_sge = 1 };
	struct nic *nic = nic_at(&rail->address);
	struct probe_qp *probe;

	if (!nic->has_device)
		return -ENODEV;
	if (allocation_fails())
		return -ENOMEM;
	probe = object_new(sizeof(*probe));
	probe->owner = owner;
	probe->context = model_open(nic);
	timer_init(&probe->timer, &world.timers, on_completion, probe);
	world.in_model = true;
	REQUIRE(!scratch_pd_open(&probe->pd, probe->context), "out of memory");
	probe->cq = ibv_create_cq(probe->context, attr.cap.max_send_wr, NULL, NULL, 0);
	model_cq(probe->cq)->watcher = &probe->timer;
	attr.send_cq = attr.recv_cq = probe->cq;
	probe->qp = ibv_create_qp(probe->pd.pd, &attr);
	world.in_model = false;
	qp_initialise(probe->qp, &probe->pd, 1, false, offered, &probe->info);
	*info = probe->info;
	*out = probe;
	return 0;
}

int io_probe_qp_activate(struct probe_qp *probe, const struct qp_setup *setup)
{
	probe->remote = setup->remote;
	return qp_activate(probe->qp, &probe->info, setup);
}

int io_probe_post(struct probe_qp *probe, uint32_t size, uint64_t tag)
{
	int error = qp_post_probe(probe->qp, &probe->pd, &probe->remote, size, tag);

	REQUIRE(!error, "a path overfilled its QP");
	return 0;
}

void io_probe_qp_free(struct probe_qp *probe)
{
	if (!probe)
		return;
	ibv_destroy_qp(probe->qp);
	ibv_destroy_cq(probe->cq);
	scratch_pd_close(&probe->pd);
	ibv_close_device(probe->context);
	timer_stop(&probe->timer);
	object_free(probe);
}
