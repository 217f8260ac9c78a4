/*
 * Checked traffic that carries on through faults, with a thread for each connection.
 *
 *	lab-traffic [--passive] [--move] --listen PORT
 *	lab-traffic [--passive] [--move] [--size BYTES] HOST PORT [HOST PORT...]
 *
 * A round is a SEND that the server echoes, a WRITE, and a READ of what was written. With
 * --passive there is one SEND, which brings the server's key; after it the server never calls the
 * library again, and answers each line on its stdin with the round last written into its memory.
 */
#include <errno.h>
#include <getopt.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "say.h"

#define MESSAGE_MAX 65536
#define REPORT_INTERVAL_MS 100
#define PAUSE_US 10000 /* between rounds: a guest has one CPU */

struct message {
	uint64_t round, target, rkey;
	uint8_t filling[MESSAGE_MAX - 3 * sizeof(uint64_t)];
};

struct end {
	struct rdmac_conn *conn;
	struct rdmac_lease *lease;
	struct ibv_mr *mr;
	uint32_t received;
	uint64_t target, rkey;
	struct {
		struct message in, out, target;
	} memory;
};

static bool passive;
static struct rdmac_options *move_options;
static uint32_t size = 8192;

static struct end *end_new(struct rdmac_conn *conn)
{
	struct end *end = calloc(1, sizeof(*end));

	if (!end)
		die("out of memory");
	end->conn = conn;
	return end;
}

/* The connection is kept, so that the events thread never meets a freed one. */
static void *end_free(struct end *end)
{
	if (end->mr)
		ibv_dereg_mr(end->mr);
	free(end);
	return NULL;
}

static bool next_lease(struct end *end)
{
	rdmac_release(end->lease);
	end->lease = NULL;
	if (rdmac_acquire(end->conn, RDMAC_FOREVER, &end->lease))
		return false;
	if (move_options && end->mr && end->mr->pd != rdmac_lease_pd(end->lease)) {
		ibv_dereg_mr(end->mr);
		end->mr = NULL;
	}
	if (!end->mr)
		end->mr = ibv_reg_mr(rdmac_lease_pd(end->lease), &end->memory, sizeof(end->memory),
				     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
					     IBV_ACCESS_REMOTE_READ);
	if (!end->mr)
		die("cannot register memory");
	return true;
}

static bool complete(struct end *end, struct ibv_cq *cq, struct ibv_wc *wc)
{
	for (bool over = false; ibv_poll_cq(cq, 1, wc) < 1;) {
		if (over)
			return false;
		over = rdmac_lease_wait(end->lease, RDMAC_FOREVER) == -ENOTCONN;
	}
	if (wc->status) {
		say("failed", "\"status\": %d", wc->status);
		rdmac_lease_report(end->lease, wc);
	}
	return !wc->status;
}

static bool post_receive(struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)&end->memory.in, MESSAGE_MAX, end->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return !ibv_post_recv(rdmac_lease_qp(end->lease), &wr, &bad);
}

static bool receive(struct end *end)
{
	struct ibv_wc wc = { 0 };
	bool fine = complete(end, rdmac_lease_recv_cq(end->lease), &wc);

	end->received = wc.byte_len;
	return fine;
}

static bool perform(struct end *end, enum ibv_wr_opcode opcode, void *buffer, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)buffer, length, end->mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = opcode,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { end->target, end->rkey } };
	struct ibv_wc wc;

	return !ibv_post_send(rdmac_lease_qp(end->lease), &wr, &bad) &&
	       complete(end, rdmac_lease_send_cq(end->lease), &wc);
}

static bool answer(struct end *end)
{
	struct message *out = &end->memory.out;

	if (!receive(end))
		return false;
	memcpy(out, &end->memory.in, end->received);
	out->target = (uintptr_t)&end->memory.target;
	out->rkey = end->mr->rkey;
	return post_receive(end) && perform(end, IBV_WR_SEND, out, end->received);
}

static void *serve(void *argument)
{
	struct end *end = argument;

	while (next_lease(end))
		for (bool working = post_receive(end); working;)
			working = answer(end);
	return end_free(end);
}

static _Noreturn void serve_passively(struct end *end)
{
	if (!next_lease(end) || !post_receive(end) || !answer(end))
		die("the first message failed");
	for (int c; (c = getchar()) != EOF;)
		if (c == '\n')
			say("memory", "\"round\": %lu", end->memory.target.round);
	exit(0);
}

static void check_reply(const struct end *end)
{
	const struct message *in = &end->memory.in, *out = &end->memory.out;

	if (in->round != out->round ||
	    memcmp(in->filling, out->filling, size - offsetof(struct message, filling)) != 0)
		die("what came back differs from what was sent");
}

static bool run_round(struct end *end)
{
	struct message *in = &end->memory.in, *out = &end->memory.out;

	memset(out->filling, (int)++out->round, size - offsetof(struct message, filling));
	if (!passive || !end->target) {
		if (!post_receive(end) || !perform(end, IBV_WR_SEND, out, size) || !receive(end))
			return false;
		check_reply(end);
		end->target = in->target;
		end->rkey = in->rkey;
	}
	memset(in, 0, size);
	if (!perform(end, IBV_WR_RDMA_WRITE, out, size) ||
	    !perform(end, IBV_WR_RDMA_READ, in, size))
		return false;
	check_reply(end);
	return true;
}

static void report(const struct end *end)
{
	char id[RDMAC_ID_SIZE];

	must(rdmac_conn_id(end->conn, id));
	say("traffic",
	    "\"id\": \"%s\", \"target\": %ld, \"generation\": %u, \"round\": %lu, \"qpn\": %u, "
	    "\"mtu\": %u, \"device\": \"%s\", \"lkey\": %u, \"rkey\": %lu",
	    id, (long)rdmac_conn_context(end->conn), rdmac_lease_generation(end->lease),
	    end->memory.out.round, rdmac_lease_qp(end->lease)->qp_num, rdmac_lease_mtu(end->lease),
	    rdmac_lease_device(end->lease), end->mr->lkey, end->rkey);
}

static void *drive(void *argument)
{
	struct end *end = argument;

	while (next_lease(end))
		for (int64_t due = 0; run_round(end); usleep(PAUSE_US))
			if (now_ms() >= due) {
				report(end);
				due = now_ms() + REPORT_INTERVAL_MS;
			}
	return end_free(end);
}

static void *print_events(void *client)
{
	struct rdmac_event *event;

	while (!rdmac_next_event(client, RDMAC_FOREVER, &event)) {
		say_event(event);
		rdmac_event_free(event);
	}
	die(rdmac_last_error());
}

static void start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument) || pthread_detach(thread))
		die("cannot start a thread");
}

static _Noreturn void run_server(struct rdmac *client, int port)
{
	struct rdmac_listener *listener;
	struct rdmac_request *request;
	struct rdmac_conn *conn;

	must(rdmac_listen(client, port, move_options, &listener));
	say("listening", "\"port\": %d", port);
	if (!passive)
		start_thread(print_events, client);
	for (;;) {
		must(rdmac_next_request(listener, RDMAC_FOREVER, &request));
		must(rdmac_accept_start(request, NULL, &conn));
		if (passive)
			serve_passively(end_new(conn));
		start_thread(serve, end_new(conn));
	}
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "listen", required_argument, NULL, 'l' },
						 { "size", required_argument, NULL, 's' },
						 { "passive", no_argument, NULL, 'p' },
						 { "move", no_argument, NULL, 'm' },
						 { 0 } };
	struct rdmac_conn *conn;
	struct rdmac *client;
	int option, port = 0;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1)
		if (option == 'l')
			port = atoi(optarg);
		else if (option == 's')
			size = atoi(optarg);
		else if (option == 'p')
			passive = true;
		else if (option != 'm' || rdmac_options_new(&move_options) ||
			 rdmac_options_set(move_options, RDMAC_OPT_MOVE, 1))
			return 2;
	if (size < offsetof(struct message, filling) || size > MESSAGE_MAX)
		die("the size is out of range");
	must(rdmac_open(&client));
	if (port)
		run_server(client, port);
	for (long i = optind; i + 1 < argc; i += 2) {
		must(rdmac_connect(client, argv[i], atoi(argv[i + 1]), move_options, &conn));
		rdmac_conn_set_context(conn, (void *)((i - optind) / 2));
		start_thread(drive, end_new(conn));
	}
	print_events(client);
}
