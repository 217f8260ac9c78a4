/*
 * A program on plain verbs that posts and polls in measure(), so that callgrind can count the
 * instructions. Its device is null_verbs.c. It runs alone and with rdmactl run's libraries, and the
 * difference is their cost.
 *
 *	bench-adopted STYLE OPERATION BATCH ROUNDS
 *
 * Each round posts BATCH requests in one call. The styles:
 *
 *	plain        all are signalled, and one poll takes them
 *	unsignalled  one in BATCH_MAX is signalled, and a poll follows that one
 *	extended     as plain, through ibv_wr_*() and ibv_start_poll(); only for WRITEs
 *	shared       as plain, on an SRQ; only for receives
 *	empty        nothing is posted, and the poll finds nothing
 */
#include <poll.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/util.h"
#include "tests/bench/die.h"
#include "tests/bench/instructions/requests.h"

#define MUST(succeeded) ((succeeded) ? (void)0 : die("%s does not hold", #succeeded))
#define DEPTH (4 * BATCH_MAX)
#define AGENT_SECONDS 60

struct load {
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct ibv_qp_ex *qp_ex;
	struct ibv_cq_ex *cq_ex;
	struct chains chains;
};

static void run_plain(struct load *load, long rounds)
{
	struct chains *chains = &load->chains;
	struct ibv_wc wc[BATCH_MAX];
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_recv;

	for (long i = 0; i < rounds; i++) {
		if (chains->receives)
			ibv_post_recv(load->qp, chains->recvs, &bad_recv);
		else
			ibv_post_send(load->qp, chains->sends, &bad_send);
		MUST(ibv_poll_cq(load->cq, chains->batch, wc) == chains->batch);
	}
}

static void run_unsignalled(struct load *load, long rounds)
{
	struct chains *chains = &load->chains;
	struct ibv_send_wr *bad, *last = &chains->sends[chains->batch - 1];
	struct ibv_wc wc;

	MUST(!chains->receives && BATCH_MAX % chains->batch == 0);
	for (int i = 0; i < chains->batch; i++)
		chains->sends[i].send_flags &= ~IBV_SEND_SIGNALED;
	for (long i = 1; i <= rounds; i++) {
		if (i * chains->batch % BATCH_MAX) {
			ibv_post_send(load->qp, chains->sends, &bad);
			continue;
		}
		last->send_flags |= IBV_SEND_SIGNALED;
		ibv_post_send(load->qp, chains->sends, &bad);
		last->send_flags &= ~IBV_SEND_SIGNALED;
		MUST(ibv_poll_cq(load->cq, 1, &wc) == 1);
	}
}

static void run_extended(struct load *load, long rounds)
{
	const struct ibv_send_wr *wr = load->chains.sends;
	struct ibv_poll_cq_attr attr = { 0 };
	struct ibv_qp_ex *qp = load->qp_ex;
	struct ibv_cq_ex *cq = load->cq_ex;
	int batch = load->chains.batch;

	MUST(wr->opcode == IBV_WR_RDMA_WRITE);
	for (long i = 0; i < rounds; i++) {
		ibv_wr_start(qp);
		for (int j = 0; j < batch; j++) {
			qp->wr_id = j;
			qp->wr_flags = IBV_SEND_SIGNALED;
			ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
			ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr,
				       wr->sg_list->length);
		}
		MUST(!ibv_wr_complete(qp) && !ibv_start_poll(cq, &attr));
		for (int j = 1; j < batch; j++)
			MUST(!ibv_next_poll(cq));
		ibv_end_poll(cq);
	}
}

static void run_shared(struct load *load, long rounds)
{
	struct chains *chains = &load->chains;
	struct ibv_wc wc[BATCH_MAX];
	struct ibv_recv_wr *bad;

	MUST(chains->receives);
	for (long i = 0; i < rounds; i++) {
		ibv_post_srq_recv(load->qp->srq, chains->recvs, &bad);
		MUST(ibv_poll_cq(load->cq, chains->batch, wc) == chains->batch);
	}
}

static void run_empty(struct load *load, long rounds)
{
	struct ibv_wc wc[BATCH_MAX];

	for (long i = 0; i < rounds; i++)
		MUST(!ibv_poll_cq(load->cq, load->chains.batch, wc));
}

static const struct style {
	const char *name;
	void (*run)(struct load *load, long rounds);
} styles[] = {
	{ "plain", run_plain },	      { "unsignalled", run_unsignalled },
	{ "extended", run_extended }, { "shared", run_shared },
	{ "empty", run_empty },
};

static const struct style *style_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(styles); i++)
		if (!strcmp(styles[i].name, name))
			return &styles[i];
	return NULL;
}

void measure(const struct style *style, struct load *load, long rounds);
__attribute__((noinline)) void measure(const struct style *style, struct load *load, long rounds)
{
	style->run(load, rounds);
	__asm__ volatile(""); /* a tail call would end callgrind's count early */
}

static void make_queues(struct load *load, const struct style *style)
{
	bool extended = style->run == run_extended;
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_cq_init_attr_ex cq_attr = { .cqe = 2 * DEPTH };
	struct ibv_qp_init_attr_ex attr = { .cap = { DEPTH, DEPTH, 2, 2, BUFFER_SIZE },
					    .qp_type = IBV_QPT_RC,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = ibv_alloc_pd(context) };

	if (extended) {
		MUST(load->cq_ex = ibv_create_cq_ex(context, &cq_attr));
		load->cq = ibv_cq_ex_to_cq(load->cq_ex);
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
	} else {
		MUST(load->cq = ibv_create_cq(context, 2 * DEPTH, NULL, NULL, 0));
	}
	if (style->run == run_shared)
		attr.srq = ibv_create_srq(attr.pd,
					  &(struct ibv_srq_init_attr){ .attr = { DEPTH, 2, 0 } });
	attr.send_cq = attr.recv_cq = load->cq;
	MUST(load->qp = ibv_create_qp_ex(context, &attr));
	load->qp_ex = extended ? ibv_qp_to_qp_ex(load->qp) : NULL;
}

/* With only the attributes that the layer reads. */
static void connect_qp(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qp_access_flags = ACCESS,
				    .port_num = 1,
				    .ah_attr = { .is_global = true },
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qp->qp_num + 1 };

	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
}

static sem_t agent_stopped;

/* The layer's thread stays in its first wait, so that it never contends for a lock in measure(). */
int ppoll(struct pollfd *fds UNUSED, nfds_t count UNUSED, const struct timespec *timeout UNUSED,
	  const sigset_t *mask UNUSED)
{
	sem_post(&agent_stopped);
	for (;;)
		pause();
}

/* Only a run under the layer is given a daemon. */
static void await_agent(void)
{
	struct timespec deadline = { .tv_sec = time(NULL) + AGENT_SECONDS };
	const char *folder = getenv("RDMAD_RUN_DIR");

	if (folder && *folder && sem_timedwait(&agent_stopped, &deadline))
		die("the layer has not started");
}

int main(int argc, char **argv)
{
	const struct style *style = argc == 5 ? style_named(argv[1]) : NULL;
	const struct operation *operation = style ? operation_named(argv[2]) : NULL;
	int batch = operation ? atoi(argv[3]) : 0;
	/* On the program's own QP the layer passes keys on unread, so no memory is registered. */
	const uint32_t keys[] = { 0x101, 0x202 };
	struct load load = { 0 };

	if (batch < 1 || batch > BATCH_MAX)
		return usage(
			"bench-adopted (plain | unsignalled | extended | shared | empty) OPERATION BATCH ROUNDS");
	become_threaded();
	sem_init(&agent_stopped, 0, 0);
	make_queues(&load, style);
	await_agent();
	connect_qp(load.qp);
	chains_fill(&load.chains, operation, batch, keys);
	measure(style, &load, atol(argv[4]));
	_Exit(0);
}
