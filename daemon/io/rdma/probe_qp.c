/* The small QP that a path keeps, with a CQ of its own. */
#include <stdlib.h>

#include "daemon/core/path/path.h"
#include "daemon/io/rdma/devices.h"

#define PROBE_DEPTH (HEARTBEATS_POSTED_MAX + 2)

struct probe {
	struct path *owner; /* NULL once the core has let go */
	struct device *device;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct qp_info info, remote;
	bool polling;
};

static void probe_destroy(struct probe *probe)
{
	if (probe->qp)
		ibv_destroy_qp(probe->qp);
	if (probe->cq)
		ibv_destroy_cq(probe->cq);
	probe->device->probes--;
	free(probe);
}

void io_probe_free(struct probe *probe)
{
	if (!probe)
		return;
	probe->owner = NULL;
	if (!probe->polling)
		probe_destroy(probe);
}

static void poll_probe(struct probe *probe)
{
	struct ibv_wc wc;

	probe->polling = true;
	while (probe->owner && ibv_poll_cq(probe->cq, 1, &wc) > 0)
		path_probe_completed(probe->owner, probe, wc.wr_id, wc.status, wc.vendor_err);
	probe->polling = false;
	if (!probe->owner)
		probe_destroy(probe);
}

static void on_completions(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct device *device = owner;
	struct ibv_cq *cq;
	void *probe;

	errno = 0;
	while (!ibv_get_cq_event(device->channel, &cq, &probe)) {
		ibv_req_notify_cq(cq, 0);
		ibv_ack_cq_events(cq, 1);
		poll_probe(probe);
	}
	if (errno == EIO) /* the device was taken away; the next scan closes it */
		event_del(device->completions);
}

static int equip(struct daemon *daemon, struct device *device)
{
	int error = scratch_pd_open(&device->pd, device->context);

	if (!error && !device->channel)
		error = channel_open(device->context, &device->channel);
	if (!error && !device->completions)
		device->completions =
			daemon_watch(daemon, device->channel->fd, on_completions, device);
	return error || device->completions ? error : -ENOMEM;
}

static int make_qp(struct probe *probe, uint8_t port, const struct qp_info *offered)
{
	struct device *device = probe->device;
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = PROBE_DEPTH,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	probe->cq = ibv_create_cq(device->context, PROBE_DEPTH, probe, device->channel, 0);
	if (!probe->cq)
		return verbs_errno();
	ibv_req_notify_cq(probe->cq, 0);
	attr.send_cq = attr.recv_cq = probe->cq;
	probe->qp = ibv_create_qp(device->pd.pd, &attr);
	if (!probe->qp)
		return verbs_errno();
	return qp_initialise(probe->qp, &device->pd, port, false, offered, &probe->info);
}

int io_probe_new(struct core *core, struct path *owner, const struct rail *rail,
		 const struct qp_info *offered, struct qp_info *info, struct probe **out)
{
	struct device *device = devices_find(daemon_of(core), rail->device);
	struct probe *probe;
	int error;

	if (!device)
		return -ENODEV;
	error = equip(daemon_of(core), device);
	if (error)
		return error;
	probe = calloc(1, sizeof(*probe));
	if (!probe)
		return -ENOMEM;
	probe->owner = owner;
	probe->device = device;
	device->probes++;
	error = make_qp(probe, rail->port, offered);
	if (error) {
		probe_destroy(probe);
		return error;
	}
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
	return qp_post_probe(probe->qp, &probe->device->pd, &probe->remote, size, tag);
}
