#include "lib/doctor/probe/probe_context.h"

#include <stdlib.h>

#include "lib/base/system.h"

#define HOP_LIMIT 64

void track_fail(struct track *track, enum outcome failure, int error)
{
	if (track->ours.failure)
		return;
	track->ours.failure = failure;
	track->ours.code = abs(error);
}

bool track_is_usable(const struct track *track)
{
	return !track->ours.failure && !track->theirs.failure;
}

static void track_init(struct track *track, struct rig *rig, const struct plan_item *item, int side)
{
	track->rig = rig;
	track->local = item->ends[side];
	track->remote = item->ends[!side];
	track->mtu = item->mtu;
	for (int i = 0; i < LANE_ROLES * WAY_COUNT; i++)
		track->lanes[i / WAY_COUNT][i % WAY_COUNT].track = track;
	track->own = patient_end_at(&rig->host, &track->local);
	system_random(&track->ours.token, sizeof(track->ours.token));
	system_random(&track->ours.psn, sizeof(track->ours.psn));
	track->ours.psn &= PSN_MASK;
	if (!track->own || !rig->channel)
		track_fail(track, OUTCOME_NO_QP, track->own ? ENODEV : EADDRNOTAVAIL);
	else
		lane_resolve(&track->lanes[LANE_OUT][WAY_CM]);
}

struct rig *rig_new(const struct facts *facts, const struct note *plan, int side)
{
	struct rig *rig = calloc(1, sizeof(*rig));

	if (!rig)
		return NULL;
	patient_init(&rig->host, facts);
	rig->channel = plan->count ? rdma_create_event_channel() : NULL;
	if (rig->channel)
		system_nonblocking(rig->channel->fd);
	rig->track_count = plan->count;
	for (size_t i = 0; i < rig->track_count; i++)
		track_init(&rig->tracks[i], rig, &plan->plan[i], side);
	return rig;
}

void lane_close(struct lane *lane)
{
	if (lane->qp && lane->id)
		rdma_destroy_qp(lane->id);
	else if (lane->qp)
		ibv_destroy_qp(lane->qp);
	if (lane->id)
		rdma_destroy_id(lane->id);
	lane->qp = NULL;
	lane->id = NULL;
}

static void device_close(struct rig_device *device)
{
	if (device->cq)
		ibv_destroy_cq(device->cq);
	if (device->channel)
		ibv_destroy_comp_channel(device->channel);
	scratch_pd_close(&device->pd);
}

void rig_free(struct rig *rig)
{
	for (struct track *track = rig->tracks; track < rig->tracks + rig->track_count; track++) {
		for (int i = 0; i < LANE_ROLES * WAY_COUNT; i++)
			lane_close(&track->lanes[i / WAY_COUNT][i % WAY_COUNT]);
		if (track->listener)
			rdma_destroy_id(track->listener);
	}
	for (size_t i = 0; i < rig->device_count; i++)
		device_close(&rig->devices[i]);
	if (rig->channel)
		rdma_destroy_event_channel(rig->channel);
	free(rig);
}

static int device_open(struct rig_device *device, size_t track_count)
{
	/* One buffer is the source and the target of every WRITE. Nothing reads what it holds. */
	int error = scratch_pd_open_sized(&device->pd, device->verbs, TRANSFER_LARGE_SIZE);

	if (!error)
		error = channel_open(device->verbs, &device->channel);
	if (error)
		return error;
	/* With room for the flushes of CM attempts that were given up. */
	device->cq =
		ibv_create_cq(device->verbs, track_count * LANE_ROLES * WAY_COUNT * LANE_DEPTH * 2,
			      NULL, device->channel, 0);
	return device->cq ? -ibv_req_notify_cq(device->cq, 0) : verbs_errno();
}

static int find_device(struct track *track, struct ibv_context *verbs)
{
	struct rig *rig = track->rig;
	struct rig_device *device = rig->devices;
	int error = 0;

	while (device < rig->devices + rig->device_count && device->verbs != verbs)
		device++;
	if (device == rig->devices + rig->device_count) {
		*device = (struct rig_device){ .verbs = verbs };
		error = device_open(device, rig->track_count);
		if (error)
			device_close(device);
		else
			rig->device_count++;
	}
	track->device = error ? NULL : device;
	return error;
}

int lane_make_qp(struct lane *lane)
{
	const struct track *track = lane->track;
	const struct rig_device *device = track->device;
	struct ibv_qp_init_attr attr = {
		.send_cq = device->cq,
		.recv_cq = device->cq,
		.cap = { LANE_DEPTH, LANE_DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};

	if (lane->id)
		lane->qp = rdma_create_qp(lane->id, device->pd.pd, &attr) ? NULL : lane->id->qp;
	else
		lane->qp = ibv_create_qp(device->pd.pd, &attr);
	if (!lane->qp)
		return verbs_errno();
	return lane->id ? 0
			: qp_initialise(lane->qp, &device->pd, track->own->port->number, false,
					&(struct qp_info){ 0 }, &lane->info);
}

int lane_post_receives(struct lane *lane)
{
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)lane }, *bad;
	int error = 0;

	for (int i = 0; !error && i < LANE_DEPTH; i++)
		error = ibv_post_recv(lane->qp, &wr, &bad);
	return -abs(error);
}

int lane_post(struct lane *lane, enum ibv_wr_opcode opcode, uint32_t size)
{
	const struct track *track = lane->track;
	const struct ibv_mr *buffer = track->device->pd.scratch;
	struct ibv_sge sge = { (uintptr_t)buffer->addr, size, buffer->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)lane,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htonl(size),
		.wr.rdma = { track->theirs.buffer, track->theirs.rkey },
	};

	lane->posted = system_now();
	return -abs(ibv_post_send(lane->qp, &wr, &bad));
}

static int listen_on(struct track *track)
{
	struct sockaddr_storage address;

	address_to_socket(&track->local, 0, &address);
	if (rdma_create_id(track->rig->channel, &track->listener, &track->lanes[LANE_IN][WAY_CM],
			   RDMA_PS_TCP) ||
	    rdma_bind_addr(track->listener, (struct sockaddr *)&address) ||
	    rdma_listen(track->listener, LANE_DEPTH))
		return verbs_errno();
	track->ours.cm_port = ntohs(rdma_get_src_port(track->listener));
	return 0;
}

static bool has_direct_lanes(const struct track *track)
{
	return track->own->port->transport == TRANSPORT_ROCE;
}

static int equip(struct track *track)
{
	int error = find_device(track, track->lanes[LANE_OUT][WAY_CM].id->verbs);

	if (error)
		return error;
	track->ours.buffer = (uintptr_t)track->device->pd.scratch->addr;
	track->ours.rkey = track->device->pd.scratch->rkey;
	for (int role = 0; !error && has_direct_lanes(track) && role < LANE_ROLES; role++) {
		error = lane_make_qp(&track->lanes[role][WAY_DIRECT]);
		track->ours.qpns[role] = track->lanes[role][WAY_DIRECT].info.qpn;
	}
	return error ? error : listen_on(track);
}

void rig_equip(struct rig *rig)
{
	for (struct track *track = rig->tracks; track < rig->tracks + rig->track_count; track++) {
		int error = track->ours.failure ? 0 : equip(track);

		if (error)
			track_fail(track, OUTCOME_NO_QP, error);
	}
}

/* With the GID index that doctor goes on to recommend, as perftest or NCCL would use it. */
static int connect_directly(struct track *track, enum lane_role role)
{
	struct lane *lane = &track->lanes[role][WAY_DIRECT];
	const struct qp_setup setup = {
		.vector = { .dgid = track->remote,
			    .sgid_index = end_gid(track->own)->index,
			    .hop_limit = HOP_LIMIT,
			    .port = track->own->port->number,
			    .is_global = true },
		.remote = { .qpn = track->theirs.qpns[!role], .reads = 1 },
		.sq_psn = track->ours.psn,
		.rq_psn = track->theirs.psn,
		.mtu = track->mtu,
		.ack_timeout = LANE_ACK_TIMEOUT,
		.retry_count = LANE_RETRY_COUNT,
	};
	int error = qp_activate(lane->qp, &lane->info, &setup);

	lane->result.mtu = track->mtu;
	return error || role == LANE_OUT ? error : lane_post_receives(lane);
}

void rig_connect_directly(struct rig *rig)
{
	for (struct track *track = rig->tracks; track < rig->tracks + rig->track_count; track++)
		for (int role = 0; role < LANE_ROLES; role++) {
			int error = track_is_usable(track) && has_direct_lanes(track)
					    ? connect_directly(track, role)
					    : 0;
			bool routing = error == -ETIMEDOUT || error == -ENETUNREACH ||
				       error == -EHOSTUNREACH;

			if (error)
				track_fail(track, routing ? OUTCOME_NO_ROUTE : OUTCOME_NO_QP,
					   error);
		}
}
