#include "lib/doctor/probe/probe_context.h"

#include <stdlib.h>

#include "lib/base/system.h"

#define HOP_LIMIT 64

void address_pair_fail(struct address_pair *address_pair, enum outcome failure, int error)
{
	if (address_pair->ours.failure)
		return;
	address_pair->ours.failure = failure;
	address_pair->ours.code = abs(error);
}

bool address_pair_is_usable(const struct address_pair *address_pair)
{
	return !address_pair->ours.failure && !address_pair->theirs.failure;
}

static void address_pair_init(struct address_pair *address_pair, struct probe_context *probing,
			      const struct plan_item *item, int side)
{
	address_pair->probing = probing;
	address_pair->local = item->ends[side];
	address_pair->remote = item->ends[!side];
	address_pair->mtu = item->mtu;
	for (int i = 0; i < TEST_QP_ROLES * WAY_COUNT; i++)
		address_pair->test_qps[i / WAY_COUNT][i % WAY_COUNT].address_pair = address_pair;
	address_pair->own = host_view_end_at(&probing->host, &address_pair->local);
	system_random(&address_pair->ours.token, sizeof(address_pair->ours.token));
	system_random(&address_pair->ours.psn, sizeof(address_pair->ours.psn));
	address_pair->ours.psn &= PSN_MASK;
	if (!address_pair->own || !probing->channel)
		address_pair_fail(address_pair, OUTCOME_NO_QP,
				  address_pair->own ? ENODEV : EADDRNOTAVAIL);
	else
		test_qp_resolve(&address_pair->test_qps[TEST_QP_OUT][WAY_CM]);
}

struct probe_context *probe_context_new(const struct facts *facts, const struct message *plan,
					int side)
{
	struct probe_context *probing = calloc(1, sizeof(*probing));

	if (!probing)
		return NULL;
	host_view_init(&probing->host, facts);
	probing->channel = plan->count ? rdma_create_event_channel() : NULL;
	if (probing->channel)
		system_nonblocking(probing->channel->fd);
	probing->address_pair_count = plan->count;
	for (size_t i = 0; i < probing->address_pair_count; i++)
		address_pair_init(&probing->address_pairs[i], probing, &plan->plan[i], side);
	return probing;
}

void test_qp_close(struct test_qp *test_qp)
{
	if (test_qp->qp && test_qp->id)
		rdma_destroy_qp(test_qp->id);
	else if (test_qp->qp)
		ibv_destroy_qp(test_qp->qp);
	if (test_qp->id)
		rdma_destroy_id(test_qp->id);
	test_qp->qp = NULL;
	test_qp->id = NULL;
}

static void device_close(struct probe_context_device *device)
{
	if (device->cq)
		ibv_destroy_cq(device->cq);
	if (device->channel)
		ibv_destroy_comp_channel(device->channel);
	scratch_pd_close(&device->pd);
}

void probe_context_free(struct probe_context *probing)
{
	for (struct address_pair *address_pair = probing->address_pairs;
	     address_pair < probing->address_pairs + probing->address_pair_count; address_pair++) {
		for (int i = 0; i < TEST_QP_ROLES * WAY_COUNT; i++)
			test_qp_close(&address_pair->test_qps[i / WAY_COUNT][i % WAY_COUNT]);
		if (address_pair->listener)
			rdma_destroy_id(address_pair->listener);
	}
	for (size_t i = 0; i < probing->device_count; i++)
		device_close(&probing->devices[i]);
	if (probing->channel)
		rdma_destroy_event_channel(probing->channel);
	free(probing);
}

static int device_open(struct probe_context_device *device, size_t address_pair_count)
{
	/* One buffer is the source and the target of every WRITE. Nothing reads what it holds. */
	int error = scratch_pd_open_sized(&device->pd, device->verbs, TRANSFER_LARGE_SIZE);

	if (!error)
		error = channel_open(device->verbs, &device->channel);
	if (error)
		return error;
	/* With room for the flushes of CM attempts that were given up. */
	device->cq = ibv_create_cq(
		device->verbs, address_pair_count * TEST_QP_ROLES * WAY_COUNT * TEST_QP_DEPTH * 2,
		NULL, device->channel, 0);
	return device->cq ? -ibv_req_notify_cq(device->cq, 0) : verbs_errno();
}

static int find_device(struct address_pair *address_pair, struct ibv_context *verbs)
{
	struct probe_context *probing = address_pair->probing;
	struct probe_context_device *device = probing->devices;
	int error = 0;

	while (device < probing->devices + probing->device_count && device->verbs != verbs)
		device++;
	if (device == probing->devices + probing->device_count) {
		*device = (struct probe_context_device){ .verbs = verbs };
		error = device_open(device, probing->address_pair_count);
		if (error)
			device_close(device);
		else
			probing->device_count++;
	}
	address_pair->device = error ? NULL : device;
	return error;
}

int test_qp_make_qp(struct test_qp *test_qp)
{
	const struct address_pair *address_pair = test_qp->address_pair;
	const struct probe_context_device *device = address_pair->device;
	struct ibv_qp_init_attr attr = {
		.send_cq = device->cq,
		.recv_cq = device->cq,
		.cap = { TEST_QP_DEPTH, TEST_QP_DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};

	if (test_qp->id)
		test_qp->qp =
			rdma_create_qp(test_qp->id, device->pd.pd, &attr) ? NULL : test_qp->id->qp;
	else
		test_qp->qp = ibv_create_qp(device->pd.pd, &attr);
	if (!test_qp->qp)
		return verbs_errno();
	return test_qp->id
		       ? 0
		       : qp_initialise(test_qp->qp, &device->pd, address_pair->own->port->number,
				       false, &(struct qp_info){ 0 }, &test_qp->info);
}

int test_qp_post_receives(struct test_qp *test_qp)
{
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)test_qp }, *bad;
	int error = 0;

	for (int i = 0; !error && i < TEST_QP_DEPTH; i++)
		error = ibv_post_recv(test_qp->qp, &wr, &bad);
	return -abs(error);
}

int test_qp_post(struct test_qp *test_qp, enum ibv_wr_opcode opcode, uint32_t size)
{
	const struct address_pair *address_pair = test_qp->address_pair;
	const struct ibv_mr *buffer = address_pair->device->pd.scratch;
	struct ibv_sge sge = { (uintptr_t)buffer->addr, size, buffer->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)test_qp,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htonl(size),
		.wr.rdma = { address_pair->theirs.buffer, address_pair->theirs.rkey },
	};

	test_qp->posted = system_now();
	return -abs(ibv_post_send(test_qp->qp, &wr, &bad));
}

static int listen_on(struct address_pair *address_pair)
{
	struct sockaddr_storage address;

	address_to_socket(&address_pair->local, 0, &address);
	if (rdma_create_id(address_pair->probing->channel, &address_pair->listener,
			   &address_pair->test_qps[TEST_QP_IN][WAY_CM], RDMA_PS_TCP) ||
	    rdma_bind_addr(address_pair->listener, (struct sockaddr *)&address) ||
	    rdma_listen(address_pair->listener, TEST_QP_DEPTH))
		return verbs_errno();
	address_pair->ours.cm_port = ntohs(rdma_get_src_port(address_pair->listener));
	return 0;
}

static bool has_direct_test_qps(const struct address_pair *address_pair)
{
	return address_pair->own->port->transport == TRANSPORT_ROCE;
}

static int equip(struct address_pair *address_pair)
{
	int error =
		find_device(address_pair, address_pair->test_qps[TEST_QP_OUT][WAY_CM].id->verbs);

	if (error)
		return error;
	address_pair->ours.buffer = (uintptr_t)address_pair->device->pd.scratch->addr;
	address_pair->ours.rkey = address_pair->device->pd.scratch->rkey;
	for (int role = 0; !error && has_direct_test_qps(address_pair) && role < TEST_QP_ROLES;
	     role++) {
		error = test_qp_make_qp(&address_pair->test_qps[role][WAY_DIRECT]);
		address_pair->ours.qpns[role] = address_pair->test_qps[role][WAY_DIRECT].info.qpn;
	}
	return error ? error : listen_on(address_pair);
}

void probe_context_equip(struct probe_context *probing)
{
	for (struct address_pair *address_pair = probing->address_pairs;
	     address_pair < probing->address_pairs + probing->address_pair_count; address_pair++) {
		int error = address_pair->ours.failure ? 0 : equip(address_pair);

		if (error)
			address_pair_fail(address_pair, OUTCOME_NO_QP, error);
	}
}

/* With the GID index that doctor goes on to recommend, as perftest or NCCL would use it. */
static int connect_directly(struct address_pair *address_pair, enum test_qp_role role)
{
	struct test_qp *test_qp = &address_pair->test_qps[role][WAY_DIRECT];
	const struct qp_setup setup = {
		.ah_attr = { .dgid = address_pair->remote,
			     .sgid_index = end_gid(address_pair->own)->index,
			     .hop_limit = HOP_LIMIT,
			     .port = address_pair->own->port->number,
			     .is_global = true },
		.remote = { .qpn = address_pair->theirs.qpns[!role], .reads = 1 },
		.sq_psn = address_pair->ours.psn,
		.rq_psn = address_pair->theirs.psn,
		.mtu = address_pair->mtu,
		.ack_timeout = TEST_QP_ACK_TIMEOUT,
		.retry_count = TEST_QP_RETRY_COUNT,
	};
	int error = qp_activate(test_qp->qp, &test_qp->info, &setup);

	test_qp->result.mtu = address_pair->mtu;
	return error || role == TEST_QP_OUT ? error : test_qp_post_receives(test_qp);
}

void probe_context_connect_directly(struct probe_context *probing)
{
	for (struct address_pair *address_pair = probing->address_pairs;
	     address_pair < probing->address_pairs + probing->address_pair_count; address_pair++)
		for (int role = 0; role < TEST_QP_ROLES; role++) {
			int error = address_pair_is_usable(address_pair) &&
						    has_direct_test_qps(address_pair)
					    ? connect_directly(address_pair, role)
					    : 0;
			bool routing = error == -ETIMEDOUT || error == -ENETUNREACH ||
				       error == -EHOSTUNREACH;

			if (error)
				address_pair_fail(address_pair,
						  routing ? OUTCOME_NO_ROUTE : OUTCOME_NO_QP,
						  error);
		}
}
