/*
 * Posts and polls requests in measure(), so that callgrind can count their instructions.
 *
 *	bench-instructions (bare | raw | managed | grouped) OPERATION BATCH ROUNDS
 *
 * The simulation makes a connection. Its provider is then replaced by one that only completes each
 * request. The difference from the bare run is therefore the library's cost.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "lib/client/conn.h"
#include "tests/sim/faults.h"
#include "tests/sim/sockets.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())
#define BATCH_MAX 16
#define ACCESS                                                                                     \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC)

static const struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	int sges;
	bool receives;
} operations[] = {
	{ "send", IBV_WR_SEND, 0, 1, false },
	{ "inline", IBV_WR_SEND, IBV_SEND_INLINE, 1, false },
	{ "gather", IBV_WR_SEND, 0, 2, false },
	{ "write", IBV_WR_RDMA_WRITE, 0, 1, false },
	{ "read", IBV_WR_RDMA_READ, 0, 1, false },
	{ "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 1, false },
	{ "receive", IBV_WR_SEND, 0, 1, true },
	{ "scatter", IBV_WR_SEND, 0, 2, true },
};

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
	struct rdmac_group *group;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	bool receives;
	int batch;
	struct ibv_send_wr sends[BATCH_MAX];
	struct ibv_recv_wr recvs[BATCH_MAX];
};

static long measure_group(struct load *load, long rounds)
{
	struct rdmac_conn *conns[BATCH_MAX];
	struct ibv_wc wc[BATCH_MAX];
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_recv;
	long completed = 0;

	for (long i = 0; i < rounds; i++) {
		if (load->receives)
			rdmac_post_recv(load->managed, load->recvs, &bad_recv);
		else
			rdmac_post_send(load->managed, load->sends, &bad_send);
		completed += rdmac_group_poll(load->group, load->batch, wc, conns);
	}
	return completed;
}

/* Every request is signalled, and a batch is one chain and one poll. */
long measure(struct load *load, long rounds);
__attribute__((noinline)) long measure(struct load *load, long rounds)
{
	struct ibv_wc wc[BATCH_MAX];
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_recv;
	long completed = 0;

	if (load->group)
		return measure_group(load, rounds);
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

static struct rdmac_conn *connect_pair(bool managed, struct rdmac_group **group, uint32_t keys[2])
{
	static struct process processes[2];
	struct rdmac_conn *conn, *accepted;
	struct rdmac_listener *listener;
	struct rdmac_options *options;
	struct rdmac_request *request;

	world_begin(1);
	devices_run_selftest(PSN_EXACT);
	MUST(rdmac_options_new(&options));
	MUST(rdmac_options_set(options, RDMAC_OPT_MANAGED, managed));
	MUST(rdmac_options_set(options, RDMAC_OPT_SEND_DEPTH, 4 * BATCH_MAX));
	MUST(rdmac_options_set(options, RDMAC_OPT_RECV_DEPTH, 4 * BATCH_MAX));
	MUST(rdmac_options_set(options, RDMAC_OPT_SEND_SGE, 2));
	MUST(rdmac_options_set(options, RDMAC_OPT_RECV_SGE, 2));
	MUST(rdmac_options_set(options, RDMAC_OPT_SINGLE_CQ, 1));
	MUST(rdmac_options_set(options, RDMAC_OPT_INLINE_SIZE, sizeof(memory[0])));
	for (int i = 0; i < 2; i++) {
		struct rdmac_mr *mr;

		daemon_start(&world.hosts[i]);
		process_start(&processes[i], &world.hosts[i]);
		MUST(rdmac_reg_mr(rdmac_default_domain(processes[i].client), memory[i],
				  sizeof(memory[i]), ACCESS, &mr));
		keys[i] = rdmac_mr_key(mr);
	}
	MUST(rdmac_listen_start(processes[1].client, 7000, options, &listener));
	if (group) {
		MUST(rdmac_group_new(processes[0].client, NULL, group));
		MUST(rdmac_options_set_group(options, *group));
	}
	MUST(rdmac_connect_start(processes[0].client, "10.0.0.2", 7000, options, &conn));
	world_run(2 * SECOND);
	MUST(rdmac_next_request(listener, 0, &request));
	MUST(rdmac_accept_start(request, NULL, &accepted));
	world_run(SECOND);
	rdmac_options_free(options);
	REQUIRE(conn->state == RDMAC_READY, "it did not connect");
	return conn;
}

/* An atomic has 8 bytes, and every other request 64. */
static void fill_chains(struct load *load, const struct operation *operation,
			const uint32_t keys[2])
{
	bool atomic = operation->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	uint32_t part = atomic ? sizeof(uint64_t) : sizeof(memory[0]) / operation->sges;
	static struct ibv_sge sges[2];

	for (int i = 0; i < operation->sges; i++)
		sges[i] =
			(struct ibv_sge){ (uintptr_t)memory[0] + (size_t)i * part, part, keys[0] };
	for (int i = 0; i < load->batch; i++) {
		bool last = i + 1 == load->batch;

		load->sends[i] = (struct ibv_send_wr){
			.wr_id = i,
			.next = last ? NULL : &load->sends[i + 1],
			.sg_list = sges,
			.num_sge = operation->sges,
			.opcode = operation->opcode,
			.send_flags = IBV_SEND_SIGNALED | operation->flags,
			.wr.rdma = { (uintptr_t)memory[1], keys[1] },
		};
		if (atomic)
			load->sends[i].wr.atomic.rkey = keys[1];
		load->recvs[i] = (struct ibv_recv_wr){ i, last ? NULL : &load->recvs[i + 1], sges,
						       operation->sges };
	}
	load->receives = operation->receives;
}

static const struct operation *operation_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (!strcmp(operations[i].name, name))
			return &operations[i];
	return NULL;
}

static int usage(void)
{
	fputs("Usage: bench-instructions (bare | raw | managed | grouped) OPERATION BATCH ROUNDS\nOperations:",
	      stderr);
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		fprintf(stderr, " %s", operations[i].name);
	fputc('\n', stderr);
	return 2;
}

/* Looks up the peer's rkey now, because the stub provider cannot do that later. */
static void look_key_up(struct load *load)
{
	struct ibv_wc wc[BATCH_MAX];

	MUST(rdmac_post_send(load->managed, load->sends, NULL));
	world_run(SECOND);
	REQUIRE((load->group ? rdmac_group_poll(load->group, BATCH_MAX, wc, NULL)
			     : rdmac_poll(load->managed, BATCH_MAX, wc)) == load->batch &&
			!wc->status,
		"the first requests failed");
}

static void *do_nothing(void *argument)
{
	return argument;
}

int main(int argc, char **argv)
{
	struct load load = { .batch = argc == 5 ? atoi(argv[3]) : 0 };
	const struct operation *operation = argc == 5 ? operation_named(argv[2]) : NULL;
	struct rdmac_lease *lease = NULL;
	struct rdmac_conn *conn;
	pthread_t thread;
	uint32_t keys[2];
	bool grouped;

	if (!operation || load.batch < 1 || load.batch > BATCH_MAX)
		return usage();
	/* The C library's locks are cheaper in a process that has never had a second thread. */
	REQUIRE(!pthread_create(&thread, NULL, do_nothing, NULL) && !pthread_join(thread, NULL),
		"no thread");
	grouped = !strcmp(argv[1], "grouped");
	conn = connect_pair(grouped || !strcmp(argv[1], "managed"), grouped ? &load.group : NULL,
			    keys);
	load.managed = conn->managed ? conn : NULL;
	fill_chains(&load, operation, keys);
	if (load.managed && operation->opcode != IBV_WR_SEND)
		look_key_up(&load);
	if (!strcmp(argv[1], "raw"))
		MUST(rdmac_acquire(conn, 0, &lease));
	load.qp = lease ? rdmac_lease_qp(lease) : conn->current->qp;
	load.cq = lease ? rdmac_lease_send_cq(lease) : load.qp->send_cq;
	qp_number = load.qp->qp_num;
	load.qp->context->ops.post_send = post_send_nowhere;
	load.qp->context->ops.post_recv = post_recv_nowhere;
	load.qp->context->ops.poll_cq = poll_nothing;
	conn->current->post_send = conn->fast_path.post_send = post_send_nowhere;
	conn->current->post_recv = conn->fast_path.post_recv = post_recv_nowhere;
	REQUIRE(measure(&load, atol(argv[4])) == atol(argv[4]) * load.batch,
		"completions are missing");
	_Exit(0);
}
