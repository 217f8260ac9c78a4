/* Loads libibverbs as NCCL does, with dlopen() and dlvsym(), and uses it in the chosen style. */
#include "verbs_endpoint.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "say.h"
#include "verbs_srq.h"

#define PORT 1
#define GIDS_MAX 16
#define BATCH 32
#define SEND_DEPTH (CHECKER_DEPTH + 1) /* with the last request */
#define IOVA_OFFSET ((uint64_t)1 << 56)

#undef ibv_reg_mr

/* clang-format off */
#define SYMBOLS(SYMBOL) \
	SYMBOL(ibv_get_device_list, "1.1") SYMBOL(ibv_free_device_list, "1.1") \
	SYMBOL(ibv_get_device_name, "1.1") SYMBOL(ibv_query_gid, "1.1") \
	SYMBOL(ibv_open_device, "1.1") SYMBOL(ibv_close_device, "1.1") \
	SYMBOL(ibv_alloc_pd, "1.1") SYMBOL(ibv_dealloc_pd, "1.1") \
	SYMBOL(ibv_reg_mr, "1.1") SYMBOL(ibv_reg_mr_iova2, "1.8") SYMBOL(ibv_dereg_mr, "1.1") \
	SYMBOL(ibv_create_comp_channel, "1.0") SYMBOL(ibv_destroy_comp_channel, "1.0") \
	SYMBOL(ibv_get_cq_event, "1.1") SYMBOL(ibv_ack_cq_events, "1.1") \
	SYMBOL(ibv_create_cq, "1.1") SYMBOL(ibv_destroy_cq, "1.1") \
	SYMBOL(ibv_create_qp, "1.1") SYMBOL(ibv_qp_to_qp_ex, "1.6") \
	SYMBOL(ibv_modify_qp, "1.1") SYMBOL(ibv_destroy_qp, "1.1") \
	SYMBOL(ibv_create_srq, "1.1") SYMBOL(ibv_destroy_srq, "1.1") \
	SYMBOL(ibv_wc_status_str, "1.1")
#define MEMBER(name, version) __typeof__(name) *(name);
#define LOAD(name, version) verbs.name = need(dlvsym(library, #name, "IBVERBS_" version), #name);
/* clang-format on */

struct cq {
	struct ibv_cq *plain;
	struct ibv_cq_ex *extended;
	bool notified; /* and not found empty since */
};

static struct {
	SYMBOLS(MEMBER)
} verbs;

static struct endpoint_options options;
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_comp_channel *channel;
static struct ibv_srq *srq;
static struct ibv_mr *srq_memory;
static union ibv_gid gid;
static int gid_index;
static struct cq cqs[2 * QPS_MAX];
static int cq_count;

static void check(int error, const char *what)
{
	if (!error)
		return;
	fprintf(stderr, "%s: %s\n", what, strerror(error > 0 ? error : errno));
	exit(1);
}

static void *need(void *result, const char *what)
{
	if (!result) {
		perror(what);
		exit(1);
	}
	return result;
}

static void load_verbs(void)
{
	void *library = need(dlopen("libibverbs.so.1", RTLD_NOW), "libibverbs.so.1");

	SYMBOLS(LOAD)
}

/* The last GID of an IPv4 address, since an adapter lists RoCE v1 before v2. */
static void choose_gid(void)
{
	union ibv_gid candidate;
	struct in6_addr address;

	gid_index = -1;
	for (int i = 0; i < GIDS_MAX && !verbs.ibv_query_gid(context, PORT, i, &candidate); i++) {
		memcpy(&address, &candidate, sizeof(address));
		if (IN6_IS_ADDR_V4MAPPED(&address)) {
			gid = candidate;
			gid_index = i;
		}
	}
	if (gid_index < 0)
		die("the device has no IPv4 address");
}

static void open_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = SRQ_BUFFERS, .max_sge = 1 } };
	size_t size = (size_t)SRQ_BUFFERS * SRQ_BUFFER_SIZE;

	srq = need(verbs.ibv_create_srq(pd, &attr), "ibv_create_srq");
	srq_memory = need(
		verbs.ibv_reg_mr(pd, need(malloc(size), "malloc"), size, IBV_ACCESS_LOCAL_WRITE),
		"ibv_reg_mr");
	srq_start(srq, srq_memory);
}

void endpoint_open(const struct endpoint_options *chosen)
{
	struct ibv_device **devices;

	options = *chosen;
	load_verbs();
	devices = need(verbs.ibv_get_device_list(NULL), "ibv_get_device_list");
	for (int i = 0; devices[i] && !context; i++)
		if (!strcmp(verbs.ibv_get_device_name(devices[i]), options.device))
			context = need(verbs.ibv_open_device(devices[i]), "ibv_open_device");
	verbs.ibv_free_device_list(devices);
	if (!context)
		die("there is no such device");
	choose_gid();
	pd = need(verbs.ibv_alloc_pd(context), "ibv_alloc_pd");
	if (options.srq)
		open_srq();
	if (options.events) {
		channel = need(verbs.ibv_create_comp_channel(context), "ibv_create_comp_channel");
		check(fcntl(channel->fd, F_SETFL, O_NONBLOCK), "fcntl");
	}
}

void endpoint_close(void)
{
	if (srq) {
		check(verbs.ibv_destroy_srq(srq), "ibv_destroy_srq");
		check(verbs.ibv_dereg_mr(srq_memory), "ibv_dereg_mr");
	}
	for (int i = 0; i < cq_count; i++)
		check(verbs.ibv_destroy_cq(cqs[i].plain), "ibv_destroy_cq");
	if (channel)
		check(verbs.ibv_destroy_comp_channel(channel), "ibv_destroy_comp_channel");
	check(verbs.ibv_dealloc_pd(pd), "ibv_dealloc_pd");
	check(verbs.ibv_close_device(context), "ibv_close_device");
}

static struct ibv_cq *create_cq(int entries_for_each_qp)
{
	struct cq *cq = &cqs[cq_count++];
	int entries = entries_for_each_qp * (options.shared_cqs ? QPS_MAX : 1);
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.cq_context = cq,
		.channel = channel,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM,
	};

	if (options.extended) {
		cq->extended = need(ibv_create_cq_ex(context, &attr), "ibv_create_cq_ex");
		cq->plain = ibv_cq_ex_to_cq(cq->extended);
	} else {
		cq->plain = need(verbs.ibv_create_cq(context, entries, cq, channel, 0),
				 "ibv_create_cq");
	}
	if (channel)
		check(ibv_req_notify_cq(cq->plain, 0), "ibv_req_notify_cq");
	return cq->plain;
}

/* ibv_create_qp_ex() is an inline function that would need libibverbs at link time. */
static struct ibv_qp *create_extended_qp(const struct ibv_qp_init_attr *plain)
{
	struct verbs_context *extended =
		need(verbs_get_ctx_op(context, create_qp_ex), "create_qp_ex");
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = plain->send_cq,
		.recv_cq = plain->recv_cq,
		.srq = plain->srq,
		.cap = plain->cap,
		.qp_type = plain->qp_type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
				  IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
				  IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
				  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	};

	return extended->create_qp_ex(context, &attr);
}

void endpoint_create_qp(struct endpoint_qp *qp, uint32_t psn)
{
	static struct ibv_cq *send_cq, *recv_cq;
	struct ibv_qp_init_attr init = {
		.cap = { SEND_DEPTH, CHECKER_DEPTH, CHECKER_SEND_SGE, CHECKER_RECV_SGE,
			 CHECKER_INLINE },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
	};

	if (!send_cq || !options.shared_cqs) {
		send_cq = create_cq(SEND_DEPTH + (options.separate_cqs ? 0 : CHECKER_DEPTH));
		recv_cq = options.separate_cqs ? create_cq(CHECKER_DEPTH) : send_cq;
	}
	init.send_cq = send_cq;
	init.recv_cq = recv_cq;
	init.srq = srq;
	qp->qp = need(options.extended ? create_extended_qp(&init) : verbs.ibv_create_qp(pd, &init),
		      "ibv_create_qp");
	if (options.extended)
		qp->extended = need(verbs.ibv_qp_to_qp_ex(qp->qp), "ibv_qp_to_qp_ex");
	check(verbs.ibv_modify_qp(qp->qp, &attr,
				  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					  IBV_QP_ACCESS_FLAGS),
	      "moving the QP to INIT");
	qp->ours = (struct qp_address){ .gid = gid, .qp_num = qp->qp->qp_num, .psn = psn };
}

void endpoint_connect_qp(struct endpoint_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->theirs.qp_num,
		.rq_psn = qp->theirs.psn,
		.max_dest_rd_atomic = CHECKER_DEPTH,
		.min_rnr_timer = 12,
		.ah_attr = { .grh = { .dgid = qp->theirs.gid,
				      .sgid_index = gid_index,
				      .hop_limit = 64 },
			     .is_global = 1,
			     .port_num = PORT },
		.sq_psn = qp->ours.psn,
		.timeout = 14,
		.retry_cnt = 6, /* Soft-RoCE takes 7 as for ever */
		.rnr_retry = 7,
		.max_rd_atomic = CHECKER_DEPTH,
	};

	check(verbs.ibv_modify_qp(qp->qp, &attr,
				  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					  IBV_QP_MIN_RNR_TIMER),
	      "moving the QP to RTR");
	attr.qp_state = IBV_QPS_RTS;
	check(verbs.ibv_modify_qp(qp->qp, &attr,
				  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
	      "moving the QP to RTS");
}

void endpoint_destroy_qp(struct endpoint_qp *qp)
{
	check(verbs.ibv_destroy_qp(qp->qp), "ibv_destroy_qp");
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags;
	switch (wr->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	default:
		die("the checker posted an unknown operation");
	}
}

/*
 * The SGEs of one of the checker's requests are adjacent, so they can be passed as one buffer. Only
 * those of equal length go as a list: rdma-core 44's Soft-RoCE provider adds up others wrongly.
 */
static void build_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;
	size_t length = 0;

	for (int i = 0; i < wr->num_sge; i++)
		length += sge[i].length;
	if (wr->send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(qp, (void *)(uintptr_t)sge->addr, length);
	else if (wr->num_sge == 1 || length != (size_t)wr->num_sge * sge->length)
		ibv_wr_set_sge(qp, sge->lkey, sge->addr, length);
	else
		ibv_wr_set_sge_list(qp, wr->num_sge, sge);
}

static int post_send(void *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct endpoint_qp *qp = conn;

	if (!qp->extended)
		return errno = ibv_post_send(qp->qp, wr, bad);
	*bad = wr;
	ibv_wr_start(qp->extended);
	for (; wr; wr = wr->next) {
		build_operation(qp->extended, wr);
		build_data(qp->extended, wr);
	}
	return errno = ibv_wr_complete(qp->extended);
}

void endpoint_post_last(struct endpoint_qp *qp)
{
	struct ibv_sge none = { 0 };
	struct ibv_send_wr *bad, wr = {
		.wr_id = LAST_REQUEST_ID,
		.sg_list = &none,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { qp->theirs.greeting.arena, qp->theirs.greeting.arena_key },
	};

	check(post_send(qp, &wr, &bad), "posting the last request");
}

static int post_recv(void *conn, struct ibv_recv_wr *wr)
{
	struct ibv_qp *qp = ((struct endpoint_qp *)conn)->qp;
	struct ibv_recv_wr *bad;

	return errno = srq ? srq_post(qp->qp_num, wr) : ibv_post_recv(qp, wr, &bad);
}

static int reg(void *domain, void *start, size_t length, int access, struct checker_region *region)
{
	uint64_t address = (uintptr_t)start + (options.iova ? IOVA_OFFSET : 0);
	struct ibv_mr *mr = options.iova
				    ? verbs.ibv_reg_mr_iova2(pd, start, length, address, access)
				    : verbs.ibv_reg_mr(pd, start, length, access);

	(void)domain;
	if (!mr)
		return errno;
	*region = (struct checker_region){ mr, address, mr->lkey, mr->rkey };
	return 0;
}

static void dereg(void *handle)
{
	check(verbs.ibv_dereg_mr(handle), "ibv_dereg_mr");
}

static void peer_greeting(void *conn, struct checker_greeting *greeting)
{
	*greeting = ((struct endpoint_qp *)conn)->theirs.greeting;
}

/* Even a QP in the error state takes requests, and flushes them. */
static bool may_refuse(void *conn, bool receive)
{
	(void)conn;
	(void)receive;
	return false;
}

static const char *last_error(void)
{
	return strerror(errno);
}

static const char *status_text(enum ibv_wc_status status)
{
	return verbs.ibv_wc_status_str(status);
}

const struct checker_ops endpoint_checker_ops = {
	.reg = reg,
	.dereg = dereg,
	.post_send = post_send,
	.post_recv = post_recv,
	.peer_greeting = peer_greeting,
	.may_refuse = may_refuse,
	.last_error = last_error,
	.status_text = status_text,
};

int endpoint_fd(void)
{
	return channel ? channel->fd : -1;
}

/*
 * It does not use ibv_next_poll(). When that finds nothing, rdma-core 44's Soft-RoCE provider ends
 * the poll itself, and ibv_end_poll() then skips an entry.
 */
static int poll_extended(struct ibv_cq_ex *cq, struct ibv_wc *wc)
{
	int error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });

	if (error == ENOENT)
		return 0;
	check(error, "ibv_start_poll");
	*wc = (struct ibv_wc){ .wr_id = cq->wr_id,
			       .status = cq->status,
			       .qp_num = ibv_wc_read_qp_num(cq) };
	if (!wc->status) {
		wc->opcode = ibv_wc_read_opcode(cq);
		wc->byte_len = ibv_wc_read_byte_len(cq);
		wc->wc_flags = ibv_wc_read_wc_flags(cq);
		wc->imm_data = wc->wc_flags & IBV_WC_WITH_IMM ? ibv_wc_read_imm_data(cq) : 0;
	}
	ibv_end_poll(cq);
	return 1;
}

static int poll_batch(struct cq *cq, struct ibv_wc *wc)
{
	int count = 0;

	if (!cq->extended)
		count = ibv_poll_cq(cq->plain, BATCH, wc);
	while (cq->extended && count < BATCH && poll_extended(cq->extended, &wc[count]))
		count++;
	if (count < 0)
		die("ibv_poll_cq failed");
	return count;
}

static void take_notifications(void)
{
	struct ibv_cq *plain;
	void *cq;

	while (!verbs.ibv_get_cq_event(channel, &plain, &cq)) {
		if (((struct cq *)cq)->plain != plain)
			die("a notification came with another CQ's context");
		verbs.ibv_ack_cq_events(plain, 1);
		check(ibv_req_notify_cq(plain, 0), "ibv_req_notify_cq");
		((struct cq *)cq)->notified = true;
	}
	if (errno != EAGAIN)
		check(-1, "ibv_get_cq_event");
}

/* With a channel, only a notified CQ is polled, so a lost notification stops the traffic. */
bool endpoint_poll(void (*take)(const struct ibv_wc *wc))
{
	struct ibv_wc wc[BATCH];
	bool any = false;

	if (channel)
		take_notifications();
	for (struct cq *cq = cqs; cq < cqs + cq_count; cq++) {
		int count = !channel || cq->notified ? poll_batch(cq, wc) : 0;

		for (int i = 0; i < count; i++) {
			if (srq && !wc[i].status && (wc[i].opcode & IBV_WC_RECV))
				srq_complete(&wc[i]);
			take(&wc[i]);
		}
		cq->notified = count;
		any |= count;
	}
	return any;
}
