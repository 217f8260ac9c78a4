/*
 * An example of managed mode. One end sends the numbers from 1 up, and the other checks that each
 * arrives once and in order.
 *
 *	count --listen PORT
 *	count HOST PORT HOW_MANY
 *
 * The program has no code for faults, because the library recovers from them. Try pulling a cable
 * while it runs.
 */
#include <errno.h>
#include <rdmaclient.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH 64

static uint64_t slots[DEPTH];
static struct rdmac_mr *mr;

static void check(bool fine, const char *why)
{
	if (fine)
		return;
	fprintf(stderr, "count: %s\n", why ? why : rdmac_last_error());
	exit(1);
}

/* Waits for a completion. Returns 0, or a negative errno once the connection has closed. */
static int complete(struct rdmac_conn *conn, struct ibv_wc *wc)
{
	int result;

	/* After a close, the requests that did not run complete first, and then the poll fails. */
	while ((result = rdmac_poll(conn, 1, wc)) >= 0 && (!result || wc->status))
		if (!result)
			rdmac_poll_wait(conn, RDMAC_FOREVER);
	return result < 0 ? result : 0;
}

static struct ibv_sge slot(uint64_t number)
{
	return (struct ibv_sge){ (uintptr_t)&slots[number % DEPTH], sizeof(*slots),
				 rdmac_mr_key(mr) };
}

static void send_numbers(struct rdmac_conn *conn, uint64_t how_many)
{
	struct ibv_wc wc;

	for (uint64_t number = 1; number <= how_many; number++) {
		struct ibv_sge sge = slot(number);
		struct ibv_send_wr wr = { .sg_list = &sge,
					  .num_sge = 1,
					  .opcode = IBV_WR_SEND,
					  .send_flags = IBV_SEND_SIGNALED };

		check(number <= DEPTH || !complete(conn, &wc), NULL); /* the slot is free again */
		slots[number % DEPTH] = number;
		check(!rdmac_post_send(conn, &wr, NULL), NULL);
	}
	check(!rdmac_disconnect(conn, RDMAC_FOREVER), NULL);
	printf("%lu numbers were delivered\n", (unsigned long)how_many);
}

static void expect_number(struct rdmac_conn *conn, uint64_t number)
{
	struct ibv_sge sge = slot(number);
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };

	rdmac_post_recv(conn, &wr, NULL); /* it fails only after a close, which the poll reports */
}

static void receive_numbers(struct rdmac_conn *conn)
{
	uint64_t number = 1;
	struct ibv_wc wc;
	int result;

	for (int i = 1; i <= DEPTH; i++)
		expect_number(conn, i);
	for (; !(result = complete(conn, &wc)); number++) {
		check(slots[number % DEPTH] == number, "a number was lost or repeated");
		expect_number(conn, number + DEPTH);
	}
	check(result == -ESHUTDOWN, NULL);
	printf("%lu numbers came once each, in order\n", (unsigned long)number - 1);
}

int main(int argc, char **argv)
{
	bool listens = argc == 3 && !strcmp(argv[1], "--listen");
	long port = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	struct rdmac_listener *listener;
	struct rdmac_options *options;
	struct rdmac_request *request;
	struct rdmac_conn *conn;
	struct rdmac *client;

	if (port < 1 || port > 65535 || (!listens && argc != 4)) {
		fputs("Usage: count --listen PORT\n       count HOST PORT HOW_MANY\n", stderr);
		return 2;
	}
	check(!rdmac_open(&client), NULL);
	check(!rdmac_options_new(&options), NULL);
	check(!rdmac_options_set(options, RDMAC_OPT_MANAGED, 1), NULL);
	check(!rdmac_options_set(options, RDMAC_OPT_LINGER_MS, RDMAC_FOREVER), NULL);
	check(!rdmac_reg_mr(rdmac_default_domain(client), slots, sizeof(slots),
			    IBV_ACCESS_LOCAL_WRITE, &mr),
	      NULL);
	if (listens) {
		check(!rdmac_listen(client, port, options, &listener), NULL);
		fprintf(stderr, "listening on port %ld\n", port);
		check(!rdmac_next_request(listener, RDMAC_FOREVER, &request), NULL);
		check(!rdmac_accept(request, NULL, &conn), NULL);
		receive_numbers(conn);
	} else {
		check(!rdmac_connect(client, argv[1], port, options, &conn), NULL);
		send_numbers(conn, strtoull(argv[3], NULL, 10));
	}
	rdmac_options_free(options);
	rdmac_close(client);
	return 0;
}
