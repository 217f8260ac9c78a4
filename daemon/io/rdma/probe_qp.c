/*
 * A path's probe QP: the small RC QP on which the daemon sends probes and heartbeats, which are
 * RDMA WRITEs to the peer's scratch buffer. Each has its own CQ. All the probe QPs of a device
 * share one PD and one completion channel.
 */
#include <stdlib.h>

#include "daemon/core/path/path.h"
#include "daemon/io/rdma/devices.h"

#define PROBE_DEPTH (HEARTBEATS_POSTED_MAX + 2)

struct probe_qp {
	struct path *owner; /* NULL after io_probe_qp_free() */
	struct device *device;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct qp_info info, remote;
	bool polling; /* the core is handling a completion, so destroying must wait */
};

static void probe_qp_destroy(struct probe_qp *probe_qp)
{
	/* The CQ can have an event until it is destroyed. */
	if (probe_qp->cq)
		probe_qp->cq->cq_context = NULL;
	destroyer_add(probe_qp->device->destroyer, destroy_qp, probe_qp->qp);
	destroyer_add(probe_qp->device->destroyer, destroy_cq, probe_qp->cq);
	probe_qp->device->probe_qp_count--;
	free(probe_qp);
}

void io_probe_qp_free(struct probe_qp *probe_qp)
{
	if (!probe_qp)
		return;
	probe_qp->owner = NULL;
	if (!probe_qp->polling)
		probe_qp_destroy(probe_qp);
}

static void poll_probe_qp(struct probe_qp *probe_qp)
{
	struct ibv_wc wc;

	probe_qp->polling = true;
	while (probe_qp->owner && ibv_poll_cq(probe_qp->cq, 1, &wc) > 0)
		path_probe_completed(probe_qp->owner, probe_qp, wc.wr_id, wc.status, wc.vendor_err);
	probe_qp->polling = false;
	if (!probe_qp->owner)
		probe_qp_destroy(probe_qp);
}

static void on_completions(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct device *device = owner;
	struct ibv_cq *cq;
	void *probe_qp;

	errno = 0;
	while (!ibv_get_cq_event(device->channel, &cq, &probe_qp)) {
		if (probe_qp)
			ibv_req_notify_cq(cq, 0);
		ibv_ack_cq_events(cq, 1);
		if (probe_qp)
			poll_probe_qp(probe_qp);
	}
	if (errno == EIO) /* the device was removed; the next scan closes it */
		event_del(device->completions);
}

static int prepare_device(struct daemon *daemon, struct device *device)
{
	int error = scratch_pd_open(&device->pd, device->context);

	if (!error && !device->channel)
		error = channel_open(device->context, &device->channel);
	if (!error && !device->completions)
		device->completions =
			daemon_watch(daemon, device->channel->fd, on_completions, device);
	return error || device->completions ? error : -ENOMEM;
}

static int create_qp(struct probe_qp *probe_qp, uint8_t port, const struct qp_info *offered)
{
	struct device *device = probe_qp->device;
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = PROBE_DEPTH,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	probe_qp->cq = ibv_create_cq(device->context, PROBE_DEPTH, probe_qp, device->channel, 0);
	if (!probe_qp->cq)
		return verbs_errno();
	ibv_req_notify_cq(probe_qp->cq, 0);
	attr.send_cq = attr.recv_cq = probe_qp->cq;
	probe_qp->qp = ibv_create_qp(device->pd.pd, &attr);
	if (!probe_qp->qp)
		return verbs_errno();
	return qp_initialise(probe_qp->qp, &device->pd, port, false, offered, &probe_qp->info);
}

int io_probe_qp_new(struct core *core, struct path *owner, const struct rail *rail,
		    const struct qp_info *offered, struct qp_info *info, struct probe_qp **out)
{
	struct device *device = devices_find(daemon_of(core), rail->device);
	struct probe_qp *probe_qp;
	int error;

	if (!device)
		return -ENODEV;
	error = prepare_device(daemon_of(core), device);
	if (error)
		return error;
	probe_qp = calloc(1, sizeof(*probe_qp));
	if (!probe_qp)
		return -ENOMEM;
	probe_qp->owner = owner;
	probe_qp->device = device;
	device->probe_qp_count++;
	error = create_qp(probe_qp, rail->port, offered);
	if (error) {
		probe_qp_destroy(probe_qp);
		return error;
	}
	*info = probe_qp->info;
	*out = probe_qp;
	return 0;
}

int io_probe_qp_activate(struct probe_qp *probe_qp, const struct qp_setup *setup)
{
	probe_qp->remote = setup->remote;
	return qp_activate(probe_qp->qp, &probe_qp->info, setup);
}

int io_probe_post(struct probe_qp *probe_qp, uint32_t size, uint64_t tag)
{
	return qp_post_probe(probe_qp->qp, &probe_qp->device->pd, &probe_qp->remote, size, tag);
}
