/*
 * lab-rping --listen PORT | lab-rping HOST PORT ROUNDS
 *
 * The other end of rdma-core's rping, over a plain connection. In a round the client offers a
 * buffer of text, which the server READs, and then an empty one, which the server WRITEs the text
 * to. After its rounds, the client runs them again for each empty line of its input, and
 * disconnects at any other.
 */
#include <endian.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "say.h"

#define TEXT_SIZE 3000

/* Each message is one of these, in network order. The server's only mean "go on". */
struct offer {
	uint64_t address;
	uint32_t rkey, size;
};

static struct {
	struct offer in, out;
	char text[TEXT_SIZE], echo[TEXT_SIZE];
} memory;
static struct ibv_mr *mr;
static struct rdmac_lease *lease;

static bool complete(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	bool over = false;

	while (ibv_poll_cq(cq, 1, &wc) < 1) {
		if (over)
			return false;
		over = rdmac_lease_wait(lease, RDMAC_FOREVER) < 0;
	}
	rdmac_lease_report(lease, &wc);
	return !wc.status;
}

static void expect_message(void)
{
	struct ibv_sge sge = { (uintptr_t)&memory.in, sizeof(memory.in), mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	if (ibv_post_recv(rdmac_lease_qp(lease), &wr, &bad))
		die("cannot post a receive");
}

static bool perform(enum ibv_wr_opcode opcode, void *bytes, uint32_t size)
{
	struct ibv_sge sge = { (uintptr_t)bytes, size, mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { be64toh(memory.in.address), be32toh(memory.in.rkey) },
	};

	return !ibv_post_send(rdmac_lease_qp(lease), &wr, &bad) &&
	       complete(rdmac_lease_send_cq(lease));
}

static bool offer(char *buffer)
{
	memory.out =
		(struct offer){ htobe64((uintptr_t)buffer), htobe32(mr->rkey), htobe32(TEXT_SIZE) };
	expect_message();
	return perform(IBV_WR_SEND, &memory.out, sizeof(memory.out)) &&
	       complete(rdmac_lease_recv_cq(lease));
}

static bool serve(enum ibv_wr_opcode opcode)
{
	expect_message();
	if (!complete(rdmac_lease_recv_cq(lease)))
		return false;
	if (be32toh(memory.in.size) > TEXT_SIZE)
		die("the client's buffer is too large");
	return perform(opcode, memory.text, be32toh(memory.in.size)) &&
	       perform(IBV_WR_SEND, &memory.out, sizeof(memory.out));
}

static void acquire(struct rdmac_conn *conn)
{
	must(rdmac_acquire(conn, RDMAC_FOREVER, &lease));
	if (!mr)
		mr = ibv_reg_mr(rdmac_lease_pd(lease), &memory, sizeof(memory),
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
					IBV_ACCESS_REMOTE_WRITE);
	if (!mr)
		die("cannot register memory");
}

static void run_server(struct rdmac *client, struct rdmac_options *options, uint16_t port)
{
	struct rdmac_listener *listener;
	struct rdmac_request *request;
	struct rdmac_conn *conn;

	must(rdmac_listen(client, port, options, &listener));
	say("listening", "\"port\": %u", port);
	for (;;) {
		must(rdmac_next_request(listener, RDMAC_FOREVER, &request));
		must(rdmac_accept(request, NULL, &conn));
		acquire(conn);
		while (serve(IBV_WR_RDMA_READ) && serve(IBV_WR_RDMA_WRITE))
			say("round", "\"text\": %s", quote_bytes(memory.text, 16).text);
		rdmac_release(lease);
		rdmac_acquire(conn, RDMAC_FOREVER, &lease);
		say("ended", "\"text\": %s", quote(rdmac_last_error()).text);
		rdmac_conn_free(conn);
	}
}

static void run_rounds(long rounds)
{
	for (long round = 0; round < rounds; round++) {
		memset(memory.text, 'a' + round % 26, TEXT_SIZE - 1);
		if (!offer(memory.text) || !offer(memory.echo))
			die("a round failed");
		if (memcmp(memory.text, memory.echo, TEXT_SIZE) != 0)
			die("the echo differs");
	}
	say("echoed", "\"generation\": %u", rdmac_lease_generation(lease));
}

int main(int argc, char **argv)
{
	struct rdmac_options *options;
	struct rdmac_conn *conn;
	struct rdmac *client;

	if (argc != 3 && argc != 4)
		die("Usage: lab-rping --listen PORT | lab-rping HOST PORT ROUNDS");
	must(rdmac_open(&client));
	must(rdmac_options_new(&options));
	must(rdmac_options_set(options, RDMAC_OPT_PLAIN, 1));
	if (argc == 3)
		run_server(client, options, strtol(argv[2], NULL, 10));
	must(rdmac_connect(client, argv[1], strtol(argv[2], NULL, 10), options, &conn));
	do {
		acquire(conn);
		run_rounds(strtol(argv[3], NULL, 10));
		rdmac_release(lease);
	} while (getchar() == '\n');
	must(rdmac_disconnect(conn, RDMAC_FOREVER));
	return 0;
}
