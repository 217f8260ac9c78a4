/* lab-shell's commands for leases and work requests. All work uses one buffer. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

#include "shell.h"

#define COMPLETIONS_MAX 256

static uint64_t memory[8192];

/* The buffer is registered once in each PD. */
static struct ibv_mr *registration(struct ibv_pd *pd)
{
	static struct ibv_mr *mrs[SLOTS];

	for (int i = 0; i < SLOTS; i++) {
		if (!mrs[i])
			mrs[i] = ibv_reg_mr(pd, memory, sizeof(memory),
					    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
						    IBV_ACCESS_REMOTE_READ |
						    IBV_ACCESS_REMOTE_ATOMIC);
		if (mrs[i] && mrs[i]->pd == pd)
			return mrs[i];
	}
	die("cannot register memory");
}

/* TIMEOUT: swaps the slot's lease for a new one. */
static int do_acquire(void)
{
	struct rdmac_lease *lease;
	int error = rdmac_acquire(shell.slot->conn, number(1), &lease);

	if (error)
		return error;
	rdmac_release(shell.slot->lease);
	shell.slot->lease = lease;
	reply_number("generation", rdmac_lease_generation(lease));
	reply_number("qpn", rdmac_lease_qp(lease)->qp_num);
	reply_json("device", quote(rdmac_lease_device(lease)).text);
	reply_number("single_cq", rdmac_lease_send_cq(lease) == rdmac_lease_recv_cq(lease));
	reply_number("address", (intptr_t)memory);
	reply_number("rkey", registration(rdmac_lease_pd(lease))->rkey);
	return 0;
}

static int do_release(void)
{
	rdmac_release(shell.slot->lease);
	shell.slot->lease = NULL;
	return 0;
}

static int do_query(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (ibv_query_qp(rdmac_lease_qp(shell.slot->lease), &attr,
			 IBV_QP_STATE | IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				 IBV_QP_MAX_QP_RD_ATOMIC,
			 &init))
		die("cannot query the QP");
	reply_number("in_error", attr.qp_state == IBV_QPS_ERR);
	reply_number("traffic_class", attr.ah_attr.grh.traffic_class);
	reply_number("ack_timeout", attr.timeout);
	reply_number("retry_count", attr.retry_cnt);
	reply_number("reads", attr.max_rd_atomic);
	return 0;
}

/* [VALUE]: gives the buffer's first word, then sets it. */
static int do_memory(void)
{
	reply_number("value", memory[0]);
	if (*word(1))
		memory[0] = number(1);
	return 0;
}

/* COUNT: to the QP's SRQ if it has one. */
static int do_receive(void)
{
	struct ibv_qp *qp = rdmac_lease_qp(shell.slot->lease);
	struct ibv_sge sge = { (uintptr_t)memory, sizeof(memory), registration(qp->pd)->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	for (int i = 0; i < number(1); i++)
		if (qp->srq ? ibv_post_srq_recv(qp->srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad))
			die("cannot post a receive");
	return 0;
}

/* DEVICE: to the group's SRQ, which needs no connection. */
static int do_receive_shared(void)
{
	struct ibv_sge sge = { (uintptr_t)memory, sizeof(memory), 0 };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;
	struct ibv_srq *srq;

	must(rdmac_group_srq(shell.group, word(1), &srq));
	sge.lkey = registration(srq->pd)->lkey;
	if (ibv_post_srq_recv(srq, &wr, &bad))
		die("cannot post a receive");
	return 0;
}

static int post(struct ibv_send_wr wr, uint32_t size, int count)
{
	struct ibv_qp *qp = rdmac_lease_qp(shell.slot->lease);
	struct ibv_sge sge = { (uintptr_t)memory, size, 0 };
	struct ibv_send_wr *bad;

	if (!(wr.send_flags & IBV_SEND_INLINE))
		sge.lkey = registration(qp->pd)->lkey;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.send_flags |= IBV_SEND_SIGNALED;
	for (int i = 0; i < count; i++)
		if (ibv_post_send(qp, &wr, &bad))
			die("cannot post a send");
	return 0;
}

/* SIZE COUNT */
static int do_send(void)
{
	return post((struct ibv_send_wr){ .opcode = IBV_WR_SEND }, number(1), number(2));
}

/* SIZE */
static int do_send_inline(void)
{
	return post((struct ibv_send_wr){ .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE },
		    number(1), 1);
}

/* SIZE: gives 0 if the QP does not offer ibv_wr_*(), and 1 if it has posted a SEND that way. */
static int do_send_extended(void)
{
	struct ibv_qp *qp = rdmac_lease_qp(shell.slot->lease);
	struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);
	uint32_t lkey = registration(qp->pd)->lkey;

	if (!extended)
		return 0;
	ibv_wr_start(extended);
	extended->wr_id = 0;
	extended->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(extended);
	ibv_wr_set_sge(extended, lkey, (uintptr_t)memory, number(1));
	if (ibv_wr_complete(extended))
		die("cannot post a send");
	return 1;
}

/* ADDRESS RKEY */
static int do_write(void)
{
	return post((struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
					  .wr.rdma = { number(1), number(2) } },
		    sizeof(*memory), 1);
}

/* ADDRESS RKEY ADDEND */
static int do_add(void)
{
	return post((struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
					  .wr.atomic = { number(1), number(3), 0, number(2) } },
		    sizeof(*memory), 1);
}

/* ADDRESS RKEY EXPECTED NEW */
static int do_swap(void)
{
	return post(
		(struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
				      .wr.atomic = { number(1), number(3), number(4), number(2) } },
		sizeof(*memory), 1);
}

static int poll_one(struct ibv_wc *wc)
{
	struct rdmac_lease *lease = shell.slot->lease;

	if (shell.group)
		return must(rdmac_group_poll(shell.group, 1, wc, NULL));
	if (ibv_poll_cq(rdmac_lease_send_cq(lease), 1, wc) < 1 &&
	    ibv_poll_cq(rdmac_lease_recv_cq(lease), 1, wc) < 1)
		return 0;
	if (wc->status && strcmp(word(3), "unreported") != 0)
		rdmac_lease_report(lease, wc);
	return 1;
}

/* TIMEOUT */
static int do_wait(void)
{
	return shell.group ? rdmac_group_wait(shell.group, number(1))
			   : rdmac_lease_wait(shell.slot->lease, number(1));
}

static void *wake_when_asked(void *asked)
{
	for (int i = 0; i < number(2); i++) {
		sem_wait(asked);
		must(rdmac_group_wake(shell.group));
	}
	return NULL;
}

/* TIMEOUT COUNT: waits that many times. For each, another thread wakes the group just once. */
static int do_wait_for_wakes(void)
{
	pthread_t waker;
	sem_t asked;

	sem_init(&asked, 0, 0);
	if (pthread_create(&waker, NULL, wake_when_asked, &asked))
		die("cannot start a thread");
	for (int i = 0; i < number(2); i++) {
		sem_post(&asked);
		if (i % 2) /* on one CPU, this lets the wake come first */
			sched_yield();
		must(do_wait());
	}
	pthread_join(waker, NULL);
	sem_destroy(&asked);
	return 0;
}

/* TIMEOUT COUNT [unreported]: gives the statuses of up to that many completions, of any kind. */
static int do_complete(void)
{
	char list[4 * COMPLETIONS_MAX + 3] = "[";
	int error = 0, used = 1, count = 0;
	struct ibv_wc wc;

	while (count < number(2) && count < COMPLETIONS_MAX)
		if (poll_one(&wc))
			used += sprintf(list + used, "%s%d", count++ ? "," : "", wc.status);
		else if (error)
			break;
		else
			error = do_wait();
	list[used] = ']';
	reply_json("statuses", list);
	return 0;
}

const struct verb work_verbs[] = {
	{ "acquire", do_acquire },
	{ "release", do_release },
	{ "query", do_query },
	{ "memory", do_memory },
	{ "receive", do_receive },
	{ "receive_shared", do_receive_shared },
	{ "send", do_send },
	{ "send_inline", do_send_inline },
	{ "write", do_write },
	{ "add", do_add },
	{ "swap", do_swap },
	{ "wait", do_wait },
	{ "complete", do_complete },
	{ "send_extended", do_send_extended },
	{ "wait_for_wakes", do_wait_for_wakes },
	{ NULL, NULL },
};
