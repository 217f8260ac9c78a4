/*
 * The cost of a post and its completion, for callgrind to count in measure().
 *
 *	bench-instructions (bare | raw | managed) (send | inline | write | receive) BATCH ROUNDS
 *
 * The simulation makes a connection. Its device is then swapped for one that does nothing but
 * complete each request, so what is left over the bare run is the library's.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "lib/conn.h"
#include "tests/sim/faults.h"
#include "tests/sim/sockets.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())
#define BATCH_MAX 16

static uint64_t memory[2][8];
static uint64_t pending[BATCH_MAX];
static int pending_count;
static uint32_t qp_number;

static int post_send_nowhere(struct ibv_qp *qp UNUSED, struct ibv_send_wr *wr,
			     struct ibv_send_wr **bad UNUSED)
{
	for (; wr; wr = wr->next)
		if (wr->send_flags & IBV_SEND_SIGNALED)
			pending[pending_count++] = wr->wr_id;
	return 0;
}

static int post_recv_nowhere(struct ibv_qp *qp UNUSED, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad UNUSED)
{
	for (; wr; wr = wr->next)
		pending[pending_count++] = wr->wr_id;
	return 0;
}

static int poll_nothing(struct ibv_cq *cq UNUSED, int most UNUSED, struct ibv_wc *wc)
{
	int count = pending_count;

	for (int i = 0; i < count; i++) {
		wc[i].wr_id = pending[i];
		wc[i].status = IBV_WC_SUCCESS;
		wc[i].qp_num = qp_number;
	}
	pending_count = 0;
	return count;
}

struct load {
	struct rdmac_conn *managed;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	bool receives;
	int batch;
	struct ibv_send_wr sends[BATCH_MAX];
	struct ibv_recv_wr recvs[BATCH_MAX];
};

/* Every request is signalled, and a batch is one chain and one poll. */
long measure(struct load *load, long rounds);
__attribute__((noinline)) long measure(struct load *load, long rounds)
{
	struct ibv_wc wc[BATCH_MAX];
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_recv;
	long completed = 0;

	for (long i = 0; load->managed && i < rounds; i++) {
		if (load->receives)
			rdmac_post_recv(load->managed, load->recvs, &bad_recv);
		else
			rdmac_post_send(load->managed, load->sends, &bad_send);
		completed += rdmac_poll(load->managed, load->batch, wc);
	}
	for (long i = 0; !load->managed && i < rounds; i++) {
		if (load->receives)
			ibv_post_recv(load->qp, load->recvs, &bad_recv);
		else
			ibv_post_send(load->qp, load->sends, &bad_send);
		completed += ibv_poll_cq(load->cq, load->batch, wc);
	}
	return completed;
}

static struct rdmac_conn *connect_pair(bool managed, uint32_t keys[2])
{
	static struct process processes[2];
	struct rdmac_conn *conn, *accepted;
	struct rdmac_listener *listener;
	struct rdmac_options *options;
	struct rdmac_request *request;

	world_begin(1);
	devices_test_themselves(PSN_EXACT);
	MUST(rdmac_options_new(&options));
	MUST(rdmac_options_set(options, RDMAC_OPT_MANAGED, managed));
	MUST(rdmac_options_set(options, RDMAC_OPT_SEND_DEPTH, 4 * BATCH_MAX));
	MUST(rdmac_options_set(options, RDMAC_OPT_RECV_DEPTH, 4 * BATCH_MAX));
	MUST(rdmac_options_set(options, RDMAC_OPT_SINGLE_CQ, 1));
	MUST(rdmac_options_set(options, RDMAC_OPT_INLINE_SIZE, sizeof(memory[0])));
	for (int i = 0; i < 2; i++) {
		struct rdmac_mr *mr;

		daemon_start(&world.hosts[i]);
		process_start(&processes[i], &world.hosts[i]);
		MUST(rdmac_reg_mr(rdmac_default_domain(processes[i].client), memory[i],
				  sizeof(memory[i]),
				  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, &mr));
		keys[i] = rdmac_mr_key(mr);
	}
	MUST(rdmac_listen_start(processes[1].client, 7000, options, &listener));
	MUST(rdmac_connect_start(processes[0].client, "10.0.0.2", 7000, options, &conn));
	world_run(2 * SECOND);
	MUST(rdmac_next_request(listener, 0, &request));
	MUST(rdmac_accept_start(request, NULL, &accepted));
	world_run(SECOND);
	rdmac_options_free(options);
	REQUIRE(conn->state == RDMAC_READY, "it did not connect");
	return conn;
}

static void fill_chains(struct load *load, bool writes, const uint32_t keys[2])
{
	static struct ibv_sge sge;

	sge = (struct ibv_sge){ (uintptr_t)memory[0], sizeof(memory[0]), keys[0] };
	for (int i = 0; i < load->batch; i++) {
		bool last = i + 1 == load->batch;

		load->sends[i] = (struct ibv_send_wr){
			.wr_id = i,
			.next = last ? NULL : &load->sends[i + 1],
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
			.send_flags = IBV_SEND_SIGNALED,
			.wr.rdma = { (uintptr_t)memory[1], keys[1] },
		};
		load->recvs[i] =
			(struct ibv_recv_wr){ i, last ? NULL : &load->recvs[i + 1], &sge, 1 };
	}
}

static void *do_nothing(void *argument)
{
	return argument;
}

int main(int argc, char **argv)
{
	struct load load = { .batch = argc == 5 ? atoi(argv[3]) : 0 };
	struct rdmac_lease *lease = NULL;
	struct ibv_wc wc[BATCH_MAX];
	struct rdmac_conn *conn;
	pthread_t thread;
	uint32_t keys[2];

	if (load.batch < 1 || load.batch > BATCH_MAX) {
		fputs("Usage: bench-instructions (bare | raw | managed) (send | inline | write | receive) BATCH ROUNDS\n",
		      stderr);
		return 2;
	}
	/* The C library's locks are cheaper in a process that has never had a second thread. */
	REQUIRE(!pthread_create(&thread, NULL, do_nothing, NULL) && !pthread_join(thread, NULL),
		"no thread");
	conn = connect_pair(!strcmp(argv[1], "managed"), keys);
	load.managed = conn->managed ? conn : NULL;
	load.receives = !strcmp(argv[2], "receive");
	fill_chains(&load, !strcmp(argv[2], "write"), keys);
	for (int i = 0; !strcmp(argv[2], "inline") && i < load.batch; i++)
		load.sends[i].send_flags |= IBV_SEND_INLINE;
	if (load.managed && !strcmp(argv[2], "write")) { /* the key's one lookup */
		MUST(rdmac_post_send(conn, load.sends, NULL));
		world_run(SECOND);
		REQUIRE(rdmac_poll(conn, BATCH_MAX, wc) == load.batch, "the first WRITEs failed");
	}
	if (!strcmp(argv[1], "raw"))
		MUST(rdmac_acquire(conn, 0, &lease));
	load.qp = lease ? rdmac_lease_qp(lease) : conn->current->qp;
	load.cq = lease ? rdmac_lease_send_cq(lease) : load.qp->send_cq;
	qp_number = load.qp->qp_num;
	load.qp->context->ops.post_send = post_send_nowhere;
	load.qp->context->ops.post_recv = post_recv_nowhere;
	load.qp->context->ops.poll_cq = poll_nothing;
	REQUIRE(measure(&load, atol(argv[4])) == atol(argv[4]) * load.batch,
		"completions are missing");
	_Exit(0);
}
