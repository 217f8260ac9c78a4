/* Implements the two-endpoint fixture of endpoints.h. */
#include "tests/sim/endpoints.h"

#include "daemon/core/connection/connection.h"

struct endpoint endpoints[2], *const ours = &endpoints[0], *const theirs = &endpoints[1];
const char *dial_host;

struct connection *at_daemon(const struct endpoint *endpoint)
{
	return connection_find(endpoint->process.host->core, &endpoint->conn->end);
}

void set_both(enum rdmac_option option, int value)
{
	MUST(rdmac_options_set(ours->options, option, value));
	MUST(rdmac_options_set(theirs->options, option, value));
}

static void begin(uint64_t seed)
{
	world_begin(seed);
	dial_host = "10.0.0.2";
	devices_run_selftest(PSN_EXACT);
	for (int i = 0; i < 2; i++) {
		struct endpoint *endpoint = &endpoints[i];

		*endpoint = (struct endpoint){ 0 };
		daemon_start(&world.hosts[i]);
		process_start(&endpoint->process, &world.hosts[i]);
		MUST(rdmac_options_new(&endpoint->options));
		MUST(rdmac_reg_mr(rdmac_default_domain(endpoint->process.client), endpoint->memory,
				  sizeof(endpoint->memory), ACCESS, &endpoint->mr));
	}
	set_both(RDMAC_OPT_MANAGED, 1);
	set_both(RDMAC_OPT_SEND_DEPTH, QUEUE);
	set_both(RDMAC_OPT_RECV_DEPTH, QUEUE);
}

static void end(void)
{
	for (int i = 0; i < 2; i++) {
		rdmac_options_free(endpoints[i].options);
		process_end(&endpoints[i].process);
	}
	world_end();
}

int dial(void)
{
	struct rdmac_listener *listener;
	struct rdmac_request *request;
	int result;

	MUST(rdmac_listen_start(theirs->process.client, 7000, NULL, &listener));
	world_run(SHORT_WAIT);
	MUST(rdmac_connect_start(ours->process.client, dial_host, 7000, ours->options,
				 &ours->conn));
	world_run(SECOND);
	MUST(rdmac_next_request(listener, 0, &request));
	result = rdmac_accept_start(request, theirs->options, &theirs->conn);
	world_run(SECOND);
	rdmac_listener_free(listener);
	return result;
}

int post_with(enum ibv_wr_opcode opcode, uint32_t length, uint32_t lkey, uint32_t rkey)
{
	struct ibv_sge sge = { (uintptr_t)ours->memory, length, lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { (uintptr_t)theirs->memory, rkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = rkey;
	}
	return rdmac_post_send(ours->conn, &wr, NULL);
}

int post(enum ibv_wr_opcode opcode)
{
	return post_with(opcode, 8, rdmac_mr_key(ours->mr), rdmac_mr_key(theirs->mr));
}

int post_flags(enum ibv_wr_opcode opcode, unsigned int flags)
{
	struct ibv_sge sge = { (uintptr_t)ours->memory, 8, rdmac_mr_key(ours->mr) };
	struct ibv_send_wr wr = { .wr_id = opcode,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = flags,
				  .wr.rdma = { (uintptr_t)theirs->memory,
					       rdmac_mr_key(theirs->mr) } };

	return rdmac_post_send(ours->conn, &wr, NULL);
}

void receive(uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)theirs->memory, length, rdmac_mr_key(theirs->mr) };

	MUST(rdmac_post_recv(theirs->conn, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 },
			     NULL));
}

void expect(struct endpoint *endpoint, int line, const int *statuses)
{
	struct ibv_wc wc = { 0 };

	world_run(SHORT_WAIT);
	for (; *statuses != NO_MORE; statuses++)
		REQUIRE(rdmac_poll(endpoint->conn, 1, &wc) == 1 && (int)wc.status == *statuses,
			"line %d: status %d, not %d", line, wc.status, *statuses);
	REQUIRE(rdmac_poll(endpoint->conn, 1, &wc) <= 0, "line %d: one completion too many", line);
}

bool ended(struct endpoint *endpoint, int error)
{
	struct ibv_wc wc;

	return rdmac_poll(endpoint->conn, 1, &wc) == error;
}

void run_cases(uint64_t seed, void (*const *cases)(void))
{
	for (size_t i = 0; cases[i]; i++) {
		begin(seed);
		trace("case %zu", i);
		cases[i]();
		end();
	}
}
