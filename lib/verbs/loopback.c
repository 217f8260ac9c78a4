/* Implements loopback.h. */
#include "lib/verbs/loopback.h"

#include <stdlib.h>

#define PAUSE (MSEC / 2)
#define RECEIVES 2
#define RNR_FOR_EVER 7

static int create_qp(struct loopback *pair, unsigned int depth, const struct qp_info *offered,
		     struct ibv_qp **qp, struct qp_info *info)
{
	const struct loopback_port *port = pair->port;
	struct ibv_qp_init_attr attr = { .send_cq = pair->cq,
					 .recv_cq = pair->cq,
					 .cap = { depth, RECEIVES, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };

	*qp = ibv_create_qp(port->pd->pd, &attr);
	return *qp ? qp_initialise(*qp, port->pd, port->self.port, pair->atomics, offered, info)
		   : verbs_errno();
}

/* An RNR timer of 0 is the longest, so a SEND with no receive is refused only once. */
static int connect_qps(struct loopback *pair, unsigned int depth)
{
	struct qp_setup setup = { .ah_attr = pair->port->self,
				  .sq_psn = LOOPBACK_FIRST_PSN,
				  .rq_psn = LOOPBACK_FIRST_PSN,
				  .mtu = MTU_MIN,
				  .ack_timeout = LOOPBACK_ACK_TIMEOUT,
				  .retry_count = LOOPBACK_RETRIES,
				  .rnr_retry = RNR_FOR_EVER };
	struct qp_info requester = { 0 }, responder = { 0 };
	int error = create_qp(pair, depth, &setup.remote, &pair->requester, &requester);

	if (!error)
		error = create_qp(pair, 1, &requester, &pair->responder, &responder);
	pair->ece = responder.ece_vendor;
	setup.remote = requester;
	if (!error)
		error = qp_activate(pair->responder, &responder, &setup);
	setup.remote = responder;
	return error ? error : qp_activate(pair->requester, &requester, &setup);
}

int loopback_open(struct loopback *pair, const struct loopback_port *port, size_t size,
		  unsigned int depth)
{
	unsigned int access =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	struct ibv_pd *pd = port->pd->pd;
	struct ibv_device_attr attr;
	int error = -ibv_query_device(pd->context, &attr);

	*pair = (struct loopback){ .port = port, .patience_left = port->patience };
	for (int id = 0; id < LOOPBACK_IDS; id++)
		pair->statuses[id] = LOOPBACK_PENDING;
	if (error)
		return error;
	pair->atomics = attr.atomic_cap != IBV_ATOMIC_NONE;
	error = pages_register(pd, size, access | (pair->atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0),
			       &pair->mr);
	if (error)
		return error;
	pair->cq = ibv_create_cq(pd->context, depth + RECEIVES, NULL, NULL, 0);
	return pair->cq ? connect_qps(pair, depth) : verbs_errno();
}

void loopback_close(struct loopback *pair)
{
	if (pair->requester)
		ibv_destroy_qp(pair->requester);
	if (pair->responder)
		ibv_destroy_qp(pair->responder);
	if (pair->cq)
		ibv_destroy_cq(pair->cq);
	if (pair->mr)
		pages_free(pair->mr);
}

void loopback_request(const struct loopback *pair, enum ibv_wr_opcode opcode, uint32_t length,
		      uint64_t id, struct ibv_send_wr *wr, struct ibv_sge *sge)
{
	uint64_t target = (uintptr_t)pair->mr->addr + pair->mr->length / 2;

	*sge = (struct ibv_sge){ (uintptr_t)pair->mr->addr, length, pair->mr->lkey };
	*wr = (struct ibv_send_wr){ .wr_id = id,
				    .sg_list = sge,
				    .num_sge = length != 0,
				    .opcode = opcode,
				    .send_flags = IBV_SEND_SIGNALED,
				    .wr.rdma = { target, pair->mr->rkey } };
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.compare_add = 1;
		wr->wr.atomic.rkey = pair->mr->rkey;
	}
}

int loopback_post(const struct loopback *pair, enum ibv_wr_opcode opcode, uint32_t length,
		  uint64_t id, unsigned int flags)
{
	struct ibv_send_wr wr, *bad;
	struct ibv_sge sge;

	loopback_request(pair, opcode, length, id, &wr, &sge);
	wr.send_flags = flags;
	return -abs(ibv_post_send(pair->requester, &wr, &bad));
}

static void take_completions(struct loopback *pair)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(pair->cq, 1, &wc) > 0)
		if (wc.wr_id < LOOPBACK_IDS && pair->statuses[wc.wr_id] == LOOPBACK_PENDING)
			pair->statuses[wc.wr_id] = wc.status;
}

bool loopback_pause(struct loopback *pair)
{
	if (pair->patience_left < PAUSE)
		return false;
	pair->patience_left -= PAUSE;
	pair->port->pause(PAUSE);
	take_completions(pair);
	return true;
}

int loopback_await(struct loopback *pair, uint64_t id)
{
	take_completions(pair);
	while (pair->statuses[id] == LOOPBACK_PENDING && loopback_pause(pair))
		continue;
	return pair->statuses[id];
}

void loopback_stop_responder(struct loopback *pair)
{
	qp_move_to_error(pair->responder);
	if (!qp_post_recv_marker(pair->responder, LOOPBACK_MARKER))
		loopback_await(pair, LOOPBACK_MARKER);
}
