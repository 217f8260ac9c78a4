/* lab-shell's commands for managed connections. All work uses one word of memory. */
#include <stdio.h>

#include "shell.h"

#define OUTCOMES_MAX 64

static uint64_t memory;
static struct rdmac_mr *mr;

/* Gives what a peer needs in order to write to the word. */
static int do_register(void)
{
	int error = rdmac_reg_mr(rdmac_default_domain(shell.client), &memory, sizeof(memory),
				 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, &mr);

	reply_number("address", (intptr_t)&memory);
	reply_number("key", rdmac_mr_key(mr));
	return error;
}

/* [VALUE]: gives the word, then sets it. */
static int do_word(void)
{
	reply_number("value", memory);
	if (*word(1))
		memory = number(1);
	return 0;
}

static int do_post_receive(void)
{
	struct ibv_sge sge = { (uintptr_t)&memory, sizeof(memory), rdmac_mr_key(mr) };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };

	return rdmac_post_recv(shell.slot->conn, &wr, NULL);
}

/* [ADDRESS KEY]: a SEND, or with them a WRITE. */
static int do_post(void)
{
	struct ibv_sge sge = { (uintptr_t)&memory, sizeof(memory), rdmac_mr_key(mr) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = *word(1) ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { number(1), number(2) } };

	return rdmac_post_send(shell.slot->conn, &wr, NULL);
}

/* TIMEOUT COUNT: gives the status and vendor_err of up to that many completions. */
static int do_outcomes(void)
{
	char list[32 * OUTCOMES_MAX] = "[";
	int used = 1, count = 0, polled = 0;
	struct ibv_wc wc;

	while (count < number(2) && count < OUTCOMES_MAX && polled >= 0) {
		polled = rdmac_poll(shell.slot->conn, 1, &wc);
		if (polled > 0)
			used += sprintf(list + used, "%s[%d,%u]", count++ ? "," : "", wc.status,
					wc.vendor_err);
		else if (!polled)
			polled = rdmac_poll_wait(shell.slot->conn, number(1));
	}
	list[used] = ']';
	reply_json("outcomes", list);
	return 0;
}

const struct verb managed_verbs[] = {
	{ "register", do_register },	     { "word", do_word },
	{ "post_receive", do_post_receive }, { "post", do_post },
	{ "outcomes", do_outcomes },	     { NULL, NULL },
};
