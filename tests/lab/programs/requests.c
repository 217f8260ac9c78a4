/*
 * lab-requests: one managed connection that posts what it is told, a line at a time.
 *
 *	lab-requests (--listen | HOST) PORT
 *
 *	receive LENGTH | send | write | add | bad-rkey | bad-lkey | overrun | counter | close
 *	length LENGTH: of the requests that follow; at first 8
 *	bad-receive: with a key that is not registered
 *	refused-chain: two unsignalled WRITEs, one beyond the peer's memory, and a good one
 */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pairing.h"
#include "say.h"

static uint64_t memory[16384];
static struct pairing pair;
static uint64_t posted;
static uint32_t length = 8;

static void post_send(const char *kind)
{
	struct ibv_sge sge = { (uintptr_t)&memory[1], length,
			       pair.own.key + !strcmp(kind, "bad-lkey") };
	struct ibv_send_wr wr = { .wr_id = posted++,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = !strcmp(kind, "send") ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { pair.peer.address + 8,
					       pair.peer.key + !strcmp(kind, "bad-rkey") } };

	if (!strcmp(kind, "overrun"))
		sge.addr = (uintptr_t)memory + sizeof(memory) - 4;
	if (!strcmp(kind, "add")) {
		wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
		wr.wr.atomic.remote_addr = pair.peer.address;
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = pair.peer.key;
	}
	say("posted", "\"result\": %d", rdmac_post_send(pair.conn, &wr, NULL));
}

static void post_refused_chain(void)
{
	struct ibv_sge sge = { (uintptr_t)&memory[1], length, pair.own.key };
	struct ibv_send_wr chain[4];

	for (int i = 0; i < 4; i++)
		chain[i] = (struct ibv_send_wr){ .wr_id = posted++,
						 .next = i < 3 ? &chain[i + 1] : NULL,
						 .sg_list = &sge,
						 .num_sge = 1,
						 .opcode = IBV_WR_RDMA_WRITE,
						 .send_flags = i < 2 ? 0 : IBV_SEND_SIGNALED,
						 .wr.rdma = { pair.peer.address +
								      (i == 2 ? sizeof(memory) : 8),
							      pair.peer.key } };
	say("posted", "\"result\": %d", rdmac_post_send(pair.conn, chain, NULL));
}

static void obey(char *line)
{
	for (char *word = strtok(line, " \n"); word; word = strtok(NULL, " \n")) {
		struct ibv_sge sge = { (uintptr_t)&memory[2], 0, pair.own.key };

		if (!strcmp(word, "counter")) {
			say("counter", "\"value\": %" PRIu64, memory[0]);
		} else if (!strcmp(word, "length")) {
			length = atoi(strtok(NULL, " \n"));
		} else if (!strcmp(word, "close")) {
			rdmac_disconnect(pair.conn, 0);
		} else if (!strcmp(word, "refused-chain")) {
			post_refused_chain();
		} else if (strstr(word, "receive")) {
			bool bad = !strcmp(word, "bad-receive");

			sge.lkey += bad;
			sge.length = bad ? length : (uint32_t)atoi(strtok(NULL, " \n"));
			say("posted", "\"result\": %d",
			    rdmac_post_recv(pair.conn,
					    &(struct ibv_recv_wr){ posted++, NULL, &sge, 1 },
					    NULL));
		} else {
			post_send(word);
		}
	}
}

int main(int argc, char **argv)
{
	struct pollfd fds[3] = { { 0, POLLIN, 0 } };
	struct rdmac_event *event;
	struct ibv_wc wc;
	char line[256];
	int result;

	if (argc != 3)
		die("Usage: lab-requests (--listen | HOST) PORT");
	setvbuf(stdin, NULL, _IONBF, 0);
	pair = pair_up(argv[1], atoi(argv[2]), memory, sizeof(memory), false);
	fds[1] = (struct pollfd){ must(rdmac_poll_fd(pair.conn)), POLLIN, 0 };
	fds[2] = (struct pollfd){ must(rdmac_event_fd(pair.client)), POLLIN, 0 };
	while (poll(fds, 3, -1) > 0 && (!fds[0].revents || fgets(line, sizeof(line), stdin))) {
		if (fds[0].revents)
			obey(line);
		rdmac_poll_wait(pair.conn, 0);
		while ((result = rdmac_poll(pair.conn, 1, &wc)) > 0)
			say("completion", "\"id\": %" PRIu64 ", \"status\": %d, \"vendor_err\": %u",
			    wc.wr_id, wc.status, wc.vendor_err);
		if (result)
			fds[1].fd = -1;
		for (; !rdmac_next_event(pair.client, 0, &event); rdmac_event_free(event))
			say_event(event);
	}
	rdmac_close(pair.client);
	return 0;
}
