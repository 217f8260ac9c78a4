/*
 * Creates and destroys the devices, listeners and QPs of a probe run, and connects the direct QPs.
 */
#include "lib/doctor/probe/probe_context.h"

#include <stdlib.h>

#include "lib/base/system.h"

#define HOP_LIMIT 64

void address_pair_fail(struct address_pair *pair, enum outcome failure, int error)
{
	if (pair->ours.failure)
		return;
	pair->ours.failure = failure;
	pair->ours.code = abs(error);
}

bool address_pair_is_usable(const struct address_pair *pair)
{
	return !pair->ours.failure && !pair->theirs.failure;
}

static void address_pair_init(struct address_pair *pair, struct probe_context *context,
			      const struct plan_item *item, int side)
{
	pair->context = context;
	pair->local = item->ends[side];
	pair->remote = item->ends[!side];
	pair->mtu = item->mtu;
	pair->planned_class = item->traffic_class;
	for (int i = 0; i < TEST_QP_ROLES * VIA_COUNT; i++)
		pair->test_qps[i / VIA_COUNT][i % VIA_COUNT].pair = pair;
	pair->own = host_view_end_at(&context->host, &pair->local);
	system_random(&pair->ours.token, sizeof(pair->ours.token));
	system_random(&pair->ours.psn, sizeof(pair->ours.psn));
	pair->ours.psn &= PSN_MASK;
	if (!pair->own || !context->channel)
		address_pair_fail(pair, OUTCOME_NO_QP, pair->own ? ENODEV : EADDRNOTAVAIL);
	else
		test_qp_resolve(&pair->test_qps[TEST_QP_OUT][VIA_CM]);
}

struct probe_context *probe_context_new(const struct facts *facts, const struct message *plan,
					int side)
{
	struct probe_context *context = calloc(1, sizeof(*context));

	if (!context)
		return NULL;
	host_view_init(&context->host, facts);
	context->channel = plan->count ? rdma_create_event_channel() : NULL;
	if (context->channel)
		system_nonblocking(context->channel->fd);
	context->pair_count = plan->count;
	for (size_t i = 0; i < context->pair_count; i++)
		address_pair_init(&context->pairs[i], context, &plan->plan[i], side);
	return context;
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

static void device_close(struct probe_device *device)
{
	if (device->cq)
		ibv_destroy_cq(device->cq);
	channel_close(device->channel);
	scratch_pd_close(&device->pd);
}

void probe_context_free(struct probe_context *context)
{
	for (struct address_pair *pair = context->pairs;
	     pair < context->pairs + context->pair_count; pair++) {
		for (int i = 0; i < TEST_QP_ROLES * VIA_COUNT; i++)
			test_qp_close(&pair->test_qps[i / VIA_COUNT][i % VIA_COUNT]);
		if (pair->listener)
			rdma_destroy_id(pair->listener);
	}
	for (size_t i = 0; i < context->device_count; i++)
		device_close(&context->devices[i]);
	if (context->channel)
		rdma_destroy_event_channel(context->channel);
	free(context);
}

static int device_open(struct probe_device *device, size_t pair_count)
{
	/* One buffer is the source and the target of every WRITE. Nothing reads what it holds. */
	int error = scratch_pd_open_sized(&device->pd, device->verbs, TRANSFER_LARGE_SIZE);

	if (!error)
		error = channel_open(device->verbs, &device->channel);
	if (error)
		return error;
	/* The CQ has room for the flushes of CM attempts that were abandoned. */
	device->cq = ibv_create_cq(device->verbs,
				   pair_count * TEST_QP_ROLES * VIA_COUNT * TEST_QP_DEPTH * 2, NULL,
				   device->channel, 0);
	return device->cq ? -ibv_req_notify_cq(device->cq, 0) : verbs_errno();
}

static int find_device(struct address_pair *pair, struct ibv_context *verbs)
{
	struct probe_context *context = pair->context;
	struct probe_device *device = context->devices;
	int error = 0;

	while (device < context->devices + context->device_count && device->verbs != verbs)
		device++;
	if (device == context->devices + context->device_count) {
		*device = (struct probe_device){ .verbs = verbs };
		error = device_open(device, context->pair_count);
		if (error)
			device_close(device);
		else
			context->device_count++;
	}
	pair->device = error ? NULL : device;
	return error;
}

int test_qp_create(struct test_qp *test_qp)
{
	const struct address_pair *pair = test_qp->pair;
	const struct probe_device *device = pair->device;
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
	return test_qp->id ? 0
			   : qp_initialise(test_qp->qp, &device->pd, pair->own->port->number, false,
					   &(struct qp_info){ 0 }, &test_qp->info);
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
	const struct address_pair *pair = test_qp->pair;
	const struct ibv_mr *buffer = pair->device->pd.scratch;
	struct ibv_sge sge = { (uintptr_t)buffer->addr, size, buffer->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)test_qp,
		.sg_list = &sge,
		.num_sge = size ? 1 : 0, /* mlx5 reads an SGE of length zero as 2 GiB */
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htonl(size),
		.wr.rdma = { pair->theirs.buffer, pair->theirs.rkey },
	};

	test_qp->posted = system_now();
	return -abs(ibv_post_send(test_qp->qp, &wr, &bad));
}

static int listen_on(struct address_pair *pair)
{
	struct sockaddr_storage address;

	address_to_socket(&pair->local, 0, &address);
	if (rdma_create_id(pair->context->channel, &pair->listener,
			   &pair->test_qps[TEST_QP_IN][VIA_CM], RDMA_PS_TCP) ||
	    rdma_bind_addr(pair->listener, (struct sockaddr *)&address) ||
	    rdma_listen(pair->listener, TEST_QP_DEPTH))
		return verbs_errno();
	pair->ours.cm_port = ntohs(rdma_get_src_port(pair->listener));
	return 0;
}

bool address_pair_is_roce(const struct address_pair *pair)
{
	return pair->own->port->transport == TRANSPORT_ROCE;
}

static int create_qps(struct address_pair *pair)
{
	int error = find_device(pair, pair->test_qps[TEST_QP_OUT][VIA_CM].id->verbs);

	if (error)
		return error;
	pair->ours.buffer = (uintptr_t)pair->device->pd.scratch->addr;
	pair->ours.rkey = pair->device->pd.scratch->rkey;
	for (int role = 0; !error && address_pair_is_roce(pair) && role < TEST_QP_ROLES; role++) {
		error = test_qp_create(&pair->test_qps[role][VIA_DIRECT]);
		pair->ours.qpns[role] = pair->test_qps[role][VIA_DIRECT].info.qpn;
	}
	return error ? error : listen_on(pair);
}

void probe_context_create_qps(struct probe_context *context)
{
	for (struct address_pair *pair = context->pairs;
	     pair < context->pairs + context->pair_count; pair++) {
		int error = pair->ours.failure ? 0 : create_qps(pair);

		if (error)
			address_pair_fail(pair, OUTCOME_NO_QP, error);
	}
}

/*
 * Uses the GID index that doctor will recommend, as perftest or NCCL would. The traffic class is
 * that of the CM's route.
 */
static int connect_directly(struct address_pair *pair, enum test_qp_role role)
{
	struct test_qp *test_qp = &pair->test_qps[role][VIA_DIRECT];
	const struct probe_result *route = &pair->test_qps[TEST_QP_OUT][VIA_CM].result;
	const struct qp_setup setup = {
		.ah_attr = { .dgid = pair->remote,
			     .sgid_index = endpoint_gid(pair->own)->index,
			     .hop_limit = HOP_LIMIT,
			     .traffic_class = route->traffic_class.value,
			     .sl = route->service_level,
			     .port = pair->own->port->number,
			     .is_global = true },
		.remote = { .qpn = pair->theirs.qpns[!role], .reads = 1 },
		.sq_psn = pair->ours.psn,
		.rq_psn = pair->theirs.psn,
		.mtu = pair->mtu,
		.ack_timeout = TEST_QP_ACK_TIMEOUT,
		.retry_count = TEST_QP_RETRY_COUNT,
	};
	int error = qp_activate(test_qp->qp, &test_qp->info, &setup);

	test_qp->result.mtu = pair->mtu;
	test_qp->result.traffic_class = route->traffic_class;
	test_qp->result.service_level = route->service_level;
	return error || role == TEST_QP_OUT ? error : test_qp_post_receives(test_qp);
}

void probe_context_connect_directly(struct probe_context *context)
{
	for (struct address_pair *pair = context->pairs;
	     pair < context->pairs + context->pair_count; pair++)
		for (int role = 0; role < TEST_QP_ROLES; role++) {
			int error = address_pair_is_usable(pair) && address_pair_is_roce(pair)
					    ? connect_directly(pair, role)
					    : 0;
			bool routing = error == -ETIMEDOUT || error == -ENETUNREACH ||
				       error == -EHOSTUNREACH;

			if (error)
				address_pair_fail(pair, routing ? OUTCOME_NO_ROUTE : OUTCOME_NO_QP,
						  error);
		}
}
