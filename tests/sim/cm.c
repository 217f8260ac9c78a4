/* The RDMA CM, and the paths' probe QPs, which are QPs of the verbs model like any other. */
#include <errno.h>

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

struct route {
	struct handshake *owner;
	struct nic *local, *remote;
	struct route *other;
	enum pending pending;
	struct timer timer;
	uint64_t token;
	uint32_t sq_psn, rq_psn;
	uint16_t gid_index;
};

static bool cm_passes(const struct nic *from, const struct nic *to)
{
	return !from->cm_stuck && !to->cm_stuck && rdma_passes(from, to, CM_PACKET_SIZE);
}

static void on_timer(void *owner);

static struct route *route_new(struct handshake *owner, struct nic *local, struct nic *remote)
{
	struct route *route = object_new(sizeof(*route));

	route->owner = owner;
	route->local = local;
	route->remote = remote;
	route->gid_index = local->gid_index;
	system_random(&route->sq_psn, sizeof(route->sq_psn));
	route->sq_psn &= PSN_MASK;
	timer_init(&route->timer, &world.timers, on_timer, route);
	return route;
}

static void deliver_request(struct route *route)
{
	struct host *host = route->remote->host;
	struct handshake *expecting;

	if (!daemon_runs(host) || !cm_passes(route->local, route->remote))
		return;
	expecting = handshake_expecting(host->core, route->token);
	if (!expecting || chance(world.reject)) {
		handshake_fail(route->owner, FAULT_CODE(REASON_CM_REJECTED, REJECT_STALE));
		return;
	}
	route->other = route_new(expecting, route->remote, route->local);
	route->other->other = route;
	route->other->rq_psn = route->sq_psn;
	route->rq_psn = route->other->sq_psn;
	handshake_cm_request(expecting, route->other, route->remote->device);
}

static void on_timer(void *owner)
{
	struct route *route = owner;

	if (!daemon_runs(route->local->host))
		timer_start(&route->timer, PAUSED_POLL);
	else if (route->pending == PENDING_REQUEST)
		deliver_request(route);
	else if (route->pending == PENDING_REPLY)
		handshake_route_event(route->owner, ROUTE_REPLIED);
	else if (nic_works(route->local) && nic_works(route->remote))
		handshake_route_event(route->owner, ROUTE_RESOLVED);
	else
		handshake_fail(route->owner, FAULT_CODE(REASON_NO_ROUTE, ETIMEDOUT));
}

static void expect(struct route *route, enum pending pending)
{
	route->pending = pending;
	timer_start(&route->timer, latency());
}

int io_route_resolve(struct core *core UNUSED, struct handshake *owner, const struct rail *rail,
		     const struct address *remote, uint8_t traffic_class UNUSED,
		     struct route **route)
{
	struct nic *local = nic_at(&rail->address);

	if (!local->has_address || !local->has_device)
		return -EADDRNOTAVAIL;
	if (local->routes_to_refuse) {
		local->routes_to_refuse--;
		return -ENETUNREACH;
	}
	if (runs_short())
		return -ENOMEM;
	*route = route_new(owner, local, nic_at(remote));
	expect(*route, PENDING_RESOLVE);
	return 0;
}

int io_route_vector(struct route *route, struct vector *vector, struct address *gid)
{
	*vector = (struct vector){ .sgid_index = route->gid_index, .port = 1, .is_global = true };
	*gid = route->local->address;
	return 0;
}

int io_cm_connect(struct route *route, const struct qp_info *qp UNUSED, uint64_t token)
{
	route->token = token;
	expect(route, PENDING_REQUEST);
	return 0;
}

int io_cm_setup(struct route *route, struct qp_setup *setup)
{
	struct address gid;

	io_route_vector(route, &setup->vector, &gid);
	setup->vector.dgid = route->remote->address;
	setup->cm_ack_timeout = world.cm_ack_timeout;
	setup->sq_psn = route->sq_psn;
	setup->rq_psn = route->rq_psn;
	return 0;
}

int io_cm_accept(struct route *route, const struct qp_info *qp UNUSED)
{
	if (!route->other)
		return -EINVAL;
	if (cm_passes(route->local, route->remote))
		expect(route->other, PENDING_REPLY);
	return 0;
}

int io_cm_establish(struct route *route)
{
	route->owner = NULL;
	return 0;
}

void io_route_free(struct route *route)
{
	if (!route)
		return;
	if (route->other)
		route->other->other = NULL;
	timer_stop(&route->timer);
	object_free(route);
}

struct probe {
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
	struct probe *probe = owner;
	struct ibv_wc wc;

	if (!daemon_runs(host_of(probe->owner->core))) {
		timer_start(&probe->timer, PAUSED_POLL);
	} else if (ibv_poll_cq(probe->cq, 1, &wc) > 0) {
		if (model_cq(probe->cq)->count)
			timer_kick(&probe->timer);
		path_probe_completed(probe->owner, probe, wc.wr_id, wc.status, wc.vendor_err);
	}
}

int io_probe_new(struct core *core UNUSED, struct path *owner, const struct rail *rail,
		 const struct qp_info *offered, struct qp_info *info, struct probe **out)
{
	struct ibv_qp_init_attr attr = { .cap.max_send_wr = HEARTBEATS_POSTED_MAX + 2,
					 .cap.max_send_sge = 1 };
	struct nic *nic = nic_at(&rail->address);
	struct probe *probe;

	if (!nic->has_device)
		return -ENODEV;
	if (runs_short())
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

int io_probe_activate(struct probe *probe, const struct qp_setup *setup)
{
	probe->remote = setup->remote;
	return qp_activate(probe->qp, &probe->info, setup);
}

int io_probe_post(struct probe *probe, uint32_t size, uint64_t tag)
{
	int error = qp_post_probe(probe->qp, &probe->pd, &probe->remote, size, tag);

	REQUIRE(!error, "a path overfilled its QP");
	return 0;
}

void io_probe_free(struct probe *probe)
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
