/* Creating a generation's QP and CQs, taking it through its stages, and destroying it. */
#include "lib/client/generation.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/client/adopter.h"
#include "lib/client/conn.h"
#include "lib/client/group.h"
#include "lib/client/managed/managed.h"
#include "lib/client/managed/receive_pool.h"
#include "lib/client/watch.h"

/* Shorter than the daemon's deadline for the step, so that it is reported as a failed probe. */
#define PROBE_TIMEOUT (3 * SECOND)
#define DRAIN_TIMEOUT (2 * SECOND)
/* For a device whose markers may never return. It has flushed when the move to ERR returns. */
#define DRAIN_TIMEOUT_SHORT (100 * MSEC)
#define PROBES 2
#define RNR_RETRY_FOR_EVER 7
/*
 * Extra queue entries for the library's own requests in managed mode: an rkey lookup, a checkpoint
 * and a drain marker among the sends, and a drain marker among the receives.
 */
#define MANAGED_SENDS 3
#define MANAGED_RECEIVES 1

static struct ibv_qp_cap capacity(const struct rdmac_options *options)
{
	const int32_t *value = options->value;
	bool srq = options->group && options->group->options.value[RDMAC_OPT_SRQ_DEPTH];
	bool managed = value[RDMAC_OPT_MANAGED];

	return (struct ibv_qp_cap){
		.max_send_wr = MAX(value[RDMAC_OPT_SEND_DEPTH] + managed * MANAGED_SENDS, PROBES),
		.max_recv_wr = srq ? 0 : value[RDMAC_OPT_RECV_DEPTH] + managed * MANAGED_RECEIVES,
		.max_send_sge = value[RDMAC_OPT_SEND_SGE],
		.max_recv_sge = srq ? 0 : value[RDMAC_OPT_RECV_SGE],
		.max_inline_data = value[RDMAC_OPT_INLINE_SIZE],
	};
}

/* An adopter has reserved CQs and an SRQ for the QP, and counts it only when it joins. */
static bool keeps_lock(const struct rdmac_lease *generation)
{
	return generation->client->adopter && !generation->context;
}

void generation_begin_command(struct rdmac_lease *generation)
{
	if (keeps_lock(generation))
		return;
	generation->conn->in_command = generation;
	pthread_mutex_unlock(&generation->client->lock);
}

void generation_end_command(struct rdmac_lease *generation)
{
	struct rdmac_conn *conn = generation->conn;

	if (keeps_lock(generation))
		return;
	pthread_mutex_lock(&conn->client->lock);
	conn->in_command = NULL;
	if (conn->state == RDMAC_CLOSED)
		pthread_cond_broadcast(&conn->changed);
}

/* A flush completes unsignalled sends too, so each CQ needs room for its whole queue. */
static int make_private_cqs(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr)
{
	const int32_t *value = generation->conn->options.value;
	int sends = attr->cap.max_send_wr + 1, receives = attr->cap.max_recv_wr;
	int error = channel_open(generation->pd->device->context, &generation->channel);
	int vector = value[RDMAC_OPT_COMP_VECTOR];
	bool single = value[RDMAC_OPT_SINGLE_CQ];

	if (error)
		return error;
	generation->send_cq =
		channel_create_cq(generation->channel, sends + (single ? receives : 0), vector);
	if (!generation->send_cq)
		return verbs_errno();
	generation->recv_cq = single ? generation->send_cq
				     : channel_create_cq(generation->channel, receives, vector);
	attr->send_cq = generation->send_cq;
	attr->recv_cq = generation->recv_cq;
	return generation->recv_cq ? 0 : verbs_errno();
}

static int issue_commands(struct rdmac_lease *generation, const struct broker_message *prepare,
			  struct ibv_qp_init_attr *attr)
{
	const int32_t *value = generation->conn->options.value;
	const struct domain_pd *pd = generation->pd;
	int error = attr->send_cq ? 0 : make_private_cqs(generation, attr);

	if (error)
		return error;
	generation->qp =
		qp_create(pd->verbs.pd, attr, generation->managed ? 0 : value[RDMAC_OPT_SEND_OPS]);
	if (!generation->qp)
		return verbs_errno();
	return qp_initialise(generation->qp, &pd->verbs, prepare->device_port, pd->device->atomics,
			     &prepare->qp, &generation->info);
}

static int make_qp(struct rdmac_lease *generation, const struct broker_message *prepare)
{
	const struct rdmac_options *options = &generation->conn->options;
	const struct adopter *adopter = generation->client->adopter;
	struct ibv_qp_init_attr attr = { .qp_context = generation,
					 .cap = capacity(options),
					 .qp_type = IBV_QPT_RC };
	int error = domain_get_pd(options->domain, prepare->device_id, prepare->device,
				  &generation->pd);

	if (error)
		return error;
	list_append(&generation->pd->generations, &generation->pd_node);
	error = adopter ? adopter->reserve(generation, &attr) : 0;
	if (!error && !attr.send_cq && generation->group)
		error = group_reserve(generation, &attr);
	if (error)
		return error;
	generation_begin_command(generation);
	error = issue_commands(generation, prepare, &attr);
	generation_end_command(generation);
	if (error || generation->conn->state == RDMAC_CLOSED)
		return error ? error : -ECANCELED;
	generation->post_send = generation->qp->context->ops.post_send;
	generation->post_recv = generation->qp->context->ops.post_recv;
	generation->info.reads =
		MIN(options->value[RDMAC_OPT_READS], generation->pd->device->reads_max);
	if (generation->managed)
		error = managed_prepare(generation, prepare->exact);
	if (!error && adopter)
		error = adopter->join(generation);
	return error || !generation->shard ? error : group_join(generation);
}

static struct rdmac_lease *allocate(struct rdmac_conn *conn, uint32_t attempt)
{
	struct rdmac_lease *generation = calloc(1, sizeof(*generation));

	if (!generation)
		return NULL;
	generation->client = conn->client;
	generation->conn = conn;
	generation->id = conn->end.id;
	generation->attempt = attempt;
	generation->group = conn->options.group;
	generation->managed = conn->managed;
	generation->held = true;
	generation->over_fd = generation->epoll = -1;
	generation->deadline = NEVER;
	list_init(&generation->node);
	list_init(&generation->pd_node);
	list_init(&generation->watch_node);
	list_init(&generation->service_node);
	list_init(&generation->confirm_node);
	list_init(&generation->attention_node);
	list_init(&generation->receiver_node);
	list_append(&conn->client->generations, &generation->node);
	conn->references++;
	return generation;
}

struct rdmac_lease *generation_borrow(struct rdmac_conn *conn, struct ibv_qp *qp)
{
	struct rdmac_lease *generation = allocate(conn, conn->attempt);

	if (!generation)
		return NULL;
	generation->borrowed = generation->activated = true;
	generation->stage = STAGE_READY;
	generation->number = conn->generation;
	generation->qp = qp;
	generation->info.qpn = qp->qp_num;
	generation->mtu = MTU_MIN; /* until the program connects it */
	generation->pd = conn->options.domain->home;
	list_append(&generation->pd->generations, &generation->pd_node);
	return generation;
}

int generation_new(struct rdmac_conn *conn, const struct broker_message *prepare,
		   struct rdmac_lease **out)
{
	struct rdmac_lease *generation = allocate(conn, prepare->attempt);
	int error;

	if (!generation)
		return -ENOMEM;
	error = make_qp(generation, prepare);
	if (error == -EINVAL && generation->pd && !generation->qp) {
		struct ibv_qp_cap cap = capacity(&conn->options);

		conn->refused_option = options_name_refused(&cap, generation->pd->device);
		if (!cap.max_recv_wr && !generation->shard) /* it has an SRQ, and got no CQ */
			conn->refused_option =
				"the group's RDMAC_OPT_SRQ_DEPTH, or else its RDMAC_OPT_RECV_SGE or RDMAC_OPT_SEND_DEPTH";
	}
	if (error)
		generation_destroy(generation);
	else
		*out = generation;
	return error;
}

int generation_activate(struct rdmac_lease *generation, const struct qp_setup *setup)
{
	struct qp_setup applied = *setup;
	int error;

	/* The peer's SRQ can be empty while its library moves receives between devices. */
	if (generation->managed && setup->remote.srq)
		applied.rnr_retry = RNR_RETRY_FOR_EVER;
	generation->stage = STAGE_ACTIVATED;
	generation->activated = true;
	generation->remote = setup->remote;
	generation->sq_psn = setup->sq_psn;
	generation->rq_psn = setup->rq_psn;
	generation->mtu = setup->mtu;
	generation_begin_command(generation);
	error = qp_activate(generation->qp, &generation->info, &applied);
	generation_end_command(generation);
	if (!generation->held) { /* it was dropped while the lock was released */
		qp_move_to_error(generation->qp);
		generation_collect(generation);
	}
	return error;
}

static int post_write(struct rdmac_lease *generation, enum own_request request, uint32_t size)
{
	return qp_post_probe(generation->qp, &generation->pd->verbs, &generation->remote, size,
			     own_wr_id(request));
}

int generation_probe(struct rdmac_lease *generation, bool small_too)
{
	int error = 0;

	if (generation->managed && !generation->remote.scratch) {
		managed_attach(generation, 0);
		generation->stage = STAGE_PROBED;
		return 0;
	}
	if (generation->managed)
		managed_attach(generation, small_too + PROBE_PACKETS);
	if (small_too)
		error = post_write(generation, OWN_PROBE_SMALL, PROBE_SMALL_SIZE);
	generation->stage = STAGE_PROBING;
	if (!error)
		error = post_write(generation, OWN_PROBE_LARGE, PROBE_PACKETS * generation->mtu);
	watch_generation(generation, system_now() + PROBE_TIMEOUT);
	return error;
}

/*
 * Some virtual networks drop empty packets. A plain peer has no scratch buffer, so only an empty
 * WRITE can be sent to it.
 */
int generation_post_marker(const struct rdmac_lease *generation, uint64_t wr_id)
{
	return qp_post_probe(generation->qp, &generation->pd->verbs, &generation->remote,
			     generation->remote.scratch ? PROBE_SMALL_SIZE : 0, wr_id);
}

/* A borrowed QP gets only drain markers. It is in ERR by then, so nothing is sent. */
static int post_borrowed_marker(const struct rdmac_lease *generation, enum own_request request)
{
	struct ibv_recv_wr *bad_recv, recv = { .wr_id = own_wr_id(request) };
	struct ibv_send_wr *bad_send, send = { .wr_id = own_wr_id(request),
					       .opcode = IBV_WR_RDMA_WRITE,
					       .send_flags = IBV_SEND_SIGNALED };
	int error;

	if (request == OWN_SEND_MARKER)
		return generation->post_send(generation->qp, &send, &bad_send);
	error = generation->post_recv(generation->qp, &recv, &bad_recv);
	if (!error) /* as in qp_post_recv_marker() */
		qp_move_to_error(generation->qp);
	return error;
}

bool generation_post_own(struct rdmac_lease *generation, enum own_request request)
{
	if (generation->posted[request])
		return true;
	if (generation->borrowed)
		generation->posted[request] = !post_borrowed_marker(generation, request);
	else if (request == OWN_RECV_MARKER)
		generation->posted[request] =
			!qp_post_recv_marker(generation->qp, own_wr_id(request));
	else
		generation->posted[request] =
			!generation_post_marker(generation, own_wr_id(request));
	return generation->posted[request];
}

struct wc_summary generation_peek(struct rdmac_lease *generation)
{
	bool ours = generation->stage == STAGE_PROBING || generation->stage == STAGE_CLOSING;
	struct ibv_wc wc;

	if (generation->group)
		return group_peek(generation);
	while (ours && ibv_poll_cq(generation->send_cq, 1, &wc) > 0)
		wc_summary_add(&generation->wc_summary, &wc);
	return generation->wc_summary;
}

void generation_hand_over(struct rdmac_lease *generation, uint32_t number)
{
	generation->stage = STAGE_READY;
	generation->number = number;
	generation->deadline = NEVER;
	if (!generation->group) {
		ibv_req_notify_cq(generation->send_cq, 0);
		ibv_req_notify_cq(generation->recv_cq, 0);
	}
	list_append(&generation->client->in_service, &generation->service_node);
	if (!generation->replay_queue)
		return;
	if (!generation->pd->device->names_failed_send)
		list_append(&generation->client->confirming, &generation->confirm_node);
	managed_start_sends(generation);
}

static void watch_drain(struct rdmac_lease *generation)
{
	bool soon = generation->pd->device->loses_flushes;

	watch_generation(generation, system_now() + (soon ? DRAIN_TIMEOUT_SHORT : DRAIN_TIMEOUT));
}

void generation_end(struct rdmac_lease *generation, struct fault fault)
{
	bool needs_finalize;

	if (generation->stage >= STAGE_OVER)
		return;
	generation->fault = fault;
	needs_finalize = managed_stop(generation);
	if (generation != generation->conn->in_command && qp_move_to_error(generation->qp) == -EIO)
		generation->device_failed = true;
	generation->stage = STAGE_OVER;
	generation->failing = true;
	generation->over = true;
	notifier_set(&generation->over_notifier, true);
	list_remove(&generation->watch_node);
	list_remove(&generation->service_node);
	list_remove(&generation->confirm_node);
	if (!needs_finalize)
		return;
	generation->stage = STAGE_FINALIZING;
	if (generation->client->adopter)
		generation->client->adopter->on_ended(generation);
	generation_post_own(generation, OWN_SEND_MARKER);
	if (!generation->info.srq)
		generation_post_own(generation, OWN_RECV_MARKER);
	watch_drain(generation);
}

void generation_on_drained(struct rdmac_lease *generation, bool complete)
{
	struct rdmac_conn *conn = generation->conn;
	bool was_attached = generation->replay_queue;
	struct fault fault =
		was_attached ? managed_finalize(generation, complete) : FAULT(REASON_NONE);

	assert(generation->stage > STAGE_OVER);
	generation->stage = STAGE_OVER;
	generation->drained = true;
	pool_srq_on_drained(generation, complete);
	list_remove(&generation->watch_node);
	generation_collect(generation);
	if (was_attached) /* then the connection has not been freed */
		conn_on_finalized(conn, fault);
}

void generation_collect(struct rdmac_lease *generation)
{
	if (generation->held || generation->leases || generation->stage > STAGE_OVER ||
	    generation == generation->conn->in_command)
		return;
	/* A QP that never left INIT has no completions to drain. */
	if (generation->group && generation->activated && !generation->drained) {
		generation->stage = STAGE_DRAINING;
		watch_drain(generation);
	} else {
		conn_report(generation, FAULT(REASON_NONE)); /* the last flushes */
		generation_destroy(generation);
	}
}

void generation_drop(struct rdmac_lease *generation)
{
	if (!generation)
		return;
	generation_end(generation, FAULT(REASON_NONE));
	generation->held = false;
	generation_collect(generation);
}

static void destroy_queues(struct rdmac_lease *generation)
{
	struct destroyer *destroyer = generation->pd ? generation->pd->device->destroyer : NULL;

	/* Its events can still come until it is destroyed, which fails after a forced removal. */
	if (generation->qp && generation->qp->qp_context == generation)
		generation->qp->qp_context = NULL;
	destroyer_add(destroyer, destroy_qp, generation->qp);
	if (generation->recv_cq != generation->send_cq)
		destroyer_add(destroyer, destroy_cq, generation->recv_cq);
	destroyer_add(destroyer, destroy_cq, generation->send_cq);
	destroyer_add_channel(destroyer, generation->channel);
}

void generation_destroy(struct rdmac_lease *generation)
{
	const struct adopter *adopter = generation->client->adopter;

	assert(generation != generation->conn->in_command);
	if (generation->group)
		group_leave(generation);
	if (!generation->borrowed)
		destroy_queues(generation);
	pool_srq_leave(generation);
	if (adopter) {
		adopter->leave(generation);
		/* Until now, a poll of the program's CQs could alert the agent again. */
		attention_remove(generation->client, &generation->attention_node);
	}
	rkey_buffer_give_back(&generation->rkey_buffer);
	if (generation->epoll >= 0)
		close(generation->epoll);
	notifier_close(&generation->over_notifier);
	list_remove(&generation->node);
	list_remove(&generation->pd_node);
	list_remove(&generation->watch_node);
	list_remove(&generation->service_node);
	list_remove(&generation->confirm_node);
	conn_put(generation->conn);
	free(generation);
}
