/*
 * Posts and polls requests in measure(), so that callgrind can count their instructions.
 *
 *	bench-instructions (bare | raw | managed | grouped | pooled) OPERATION BATCH ROUNDS
 *
 * A pooled connection is in a group with an SRQ, and its operation must be a receive.
 * The simulation makes a connection. Its provider is then replaced by one that only completes each
 * request. The difference from the bare run is therefore the library's cost.
 */
#include <string.h>

#include "lib/client/conn.h"
#include "tests/bench/instructions/null_provider.h"
#include "tests/bench/instructions/requests.h"
#include "tests/sim/faults.h"
#include "tests/sim/sockets.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())
#define SRQ_DEPTH (4 * BATCH_MAX)

struct load {
	struct rdmac_conn *managed;
	struct rdmac_group *group;
	bool pooled;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct chains chains;
};

static long measure_group(struct load *load, long rounds)
{
	struct rdmac_conn *conns[BATCH_MAX];
	struct ibv_wc wc[BATCH_MAX];
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_recv;
	long completed = 0;

	for (long i = 0; i < rounds; i++) {
		if (load->chains.receives)
			rdmac_post_recv(load->managed, load->chains.recvs, &bad_recv);
		else
			rdmac_post_send(load->managed, load->chains.sends, &bad_send);
		completed += rdmac_group_poll(load->group, load->chains.batch, wc, conns);
	}
	return completed;
}

static long measure_pool(struct load *load, long rounds)
{
	struct rdmac_conn *conns[BATCH_MAX];
	struct ibv_wc wc[BATCH_MAX];
	struct ibv_recv_wr *bad_recv;
	long completed = 0;

	for (long i = 0; i < rounds; i++) {
		rdmac_group_post_recv(load->group, load->chains.recvs, &bad_recv);
		completed += rdmac_group_poll(load->group, load->chains.batch, wc, conns);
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

	if (load->pooled)
		return measure_pool(load, rounds);
	if (load->group)
		return measure_group(load, rounds);
	for (long i = 0; load->managed && i < rounds; i++) {
		if (load->chains.receives)
			rdmac_post_recv(load->managed, load->chains.recvs, &bad_recv);
		else
			rdmac_post_send(load->managed, load->chains.sends, &bad_send);
		completed += rdmac_poll(load->managed, load->chains.batch, wc);
	}
	for (long i = 0; !load->managed && i < rounds; i++) {
		if (load->chains.receives)
			ibv_post_recv(load->qp, load->chains.recvs, &bad_recv);
		else
			ibv_post_send(load->qp, load->chains.sends, &bad_send);
		completed += ibv_poll_cq(load->cq, load->chains.batch, wc);
	}
	return completed;
}

static struct rdmac_conn *connect_pair(struct load *load, const char *mode, uint32_t keys[2])
{
	bool grouped = load->pooled || !strcmp(mode, "grouped");
	static struct process processes[2];
	struct rdmac_conn *conn, *accepted;
	struct rdmac_listener *listener;
	struct rdmac_options *options;
	struct rdmac_request *request;

	world_begin(1);
	devices_run_selftest(PSN_EXACT);
	MUST(rdmac_options_new(&options));
	MUST(rdmac_options_set(options, RDMAC_OPT_MANAGED, grouped || !strcmp(mode, "managed")));
	MUST(rdmac_options_set(options, RDMAC_OPT_SEND_DEPTH, 4 * BATCH_MAX));
	MUST(rdmac_options_set(options, RDMAC_OPT_RECV_DEPTH, 4 * BATCH_MAX));
	MUST(rdmac_options_set(options, RDMAC_OPT_SEND_SGE, 2));
	MUST(rdmac_options_set(options, RDMAC_OPT_RECV_SGE, 2));
	MUST(rdmac_options_set(options, RDMAC_OPT_SINGLE_CQ, 1));
	MUST(rdmac_options_set(options, RDMAC_OPT_INLINE_SIZE, BUFFER_SIZE));
	for (int i = 0; i < 2; i++) {
		struct rdmac_mr *mr;

		daemon_start(&world.hosts[i]);
		process_start(&processes[i], &world.hosts[i]);
		MUST(rdmac_reg_mr(rdmac_default_domain(processes[i].client), buffers[i],
				  BUFFER_SIZE, ACCESS, &mr));
		keys[i] = rdmac_mr_key(mr);
	}
	MUST(rdmac_listen_start(processes[1].client, 7000, options, &listener));
	if (grouped) {
		MUST(rdmac_options_set(options, RDMAC_OPT_SRQ_DEPTH, load->pooled ? SRQ_DEPTH : 0));
		MUST(rdmac_group_new(processes[0].client, options, &load->group));
		MUST(rdmac_options_set_group(options, load->group));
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

/* Looks up the peer's rkey now, because the stub provider cannot do that later. */
static void look_key_up(struct load *load)
{
	struct ibv_wc wc[BATCH_MAX];

	MUST(rdmac_post_send(load->managed, load->chains.sends, NULL));
	world_run(SECOND);
	REQUIRE((load->group ? rdmac_group_poll(load->group, BATCH_MAX, wc, NULL)
			     : rdmac_poll(load->managed, BATCH_MAX, wc)) == load->chains.batch &&
			!wc->status,
		"the first requests failed");
}

/* A server keeps its SRQ nearly full. A share of those receives then waits in the pool. */
static void fill_pool(struct load *load)
{
	for (int count = BATCH_MAX; count < SRQ_DEPTH; count += load->chains.batch)
		MUST(rdmac_group_post_recv(load->group, load->chains.recvs, NULL));
}

int main(int argc, char **argv)
{
	int batch = argc == 5 ? atoi(argv[3]) : 0;
	const struct operation *operation = argc == 5 ? operation_named(argv[2]) : NULL;
	struct rdmac_lease *lease = NULL;
	struct rdmac_conn *conn;
	struct load load = { 0 };
	uint32_t keys[2];

	if (!operation || batch < 1 || batch > BATCH_MAX)
		return usage(
			"bench-instructions (bare | raw | managed | grouped | pooled) OPERATION BATCH ROUNDS");
	become_threaded();
	load.pooled = !strcmp(argv[1], "pooled");
	conn = connect_pair(&load, argv[1], keys);
	load.managed = conn->managed ? conn : NULL;
	chains_fill(&load.chains, operation, batch, keys);
	if (load.managed && operation->opcode != IBV_WR_SEND)
		look_key_up(&load);
	if (!strcmp(argv[1], "raw"))
		MUST(rdmac_acquire(conn, 0, &lease));
	load.qp = lease ? rdmac_lease_qp(lease) : conn->current->qp;
	load.cq = lease ? rdmac_lease_send_cq(lease) : load.qp->send_cq;
	null_qp_number = load.qp->qp_num;
	load.qp->context->ops.post_send = null_post_send;
	load.qp->context->ops.post_recv = null_post_recv;
	load.qp->context->ops.post_srq_recv = null_post_srq_recv;
	load.qp->context->ops.poll_cq = null_poll_cq;
	conn->current->post_send = conn->fast_path.post_send = null_post_send;
	conn->current->post_recv = conn->fast_path.post_recv = null_post_recv;
	if (load.pooled)
		fill_pool(&load);
	REQUIRE(measure(&load, atol(argv[4])) == atol(argv[4]) * batch, "completions are missing");
	_Exit(0);
}
