/*
 * An example of raw mode: an echo server and its client, which keep working through faults.
 *
 *	echo --listen PORT
 *	echo HOST PORT SECONDS
 *
 * Both follow one pattern: acquire a lease, use ordinary verbs until something fails, report the
 * failure, release the lease, and acquire the next.
 */
#include <errno.h>
#include <pthread.h>
#include <rdmaclient.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SIZE 4096
#define WAIT_MS 200

struct end {
	struct rdmac_conn *conn;
	struct rdmac_lease *lease;
	struct ibv_mr *mr; /* valid for every QP, until the device is removed */
	struct {
		char in[SIZE], out[SIZE];
	} buffers;
	double stop_at; /* 0: never */
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void die(const char *why)
{
	fprintf(stderr, "echo: %s\n", why);
	exit(1);
}

static void deregister(struct end *end)
{
	if (end->mr)
		ibv_dereg_mr(end->mr);
	end->mr = NULL;
}

static void take_events(struct end *end)
{
	struct rdmac_event *event;

	while (!rdmac_conn_next_event(end->conn, 0, &event)) {
		printf("%s, generation %u: %s\n", rdmac_conn_peer(end->conn),
		       rdmac_event_generation(event), rdmac_event_text(event));
		if (rdmac_event_type(event) == RDMAC_EVENT_DEVICE_GONE)
			deregister(end);
		rdmac_event_free(event);
	}
}

static bool time_is_up(const struct end *end)
{
	return end->stop_at && now() >= end->stop_at;
}

/* Swaps the lease for one on a working QP. False once the connection or the time has ended. */
static bool next_lease(struct end *end)
{
	int error = -ETIMEDOUT;

	rdmac_release(end->lease);
	end->lease = NULL;
	while (error == -ETIMEDOUT && !time_is_up(end)) {
		take_events(end);
		error = rdmac_acquire(end->conn, WAIT_MS, &end->lease);
	}
	take_events(end);
	if (!error && !end->mr)
		end->mr = ibv_reg_mr(rdmac_lease_pd(end->lease), &end->buffers,
				     sizeof(end->buffers), IBV_ACCESS_LOCAL_WRITE);
	if (!error && !end->mr)
		die("cannot register memory; check ulimit -l");
	return !error;
}

/* Waits for one completion. False if it failed, or the QP or the time has ended. */
static bool complete(struct end *end, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) < 1)
		if (rdmac_lease_wait(end->lease, WAIT_MS) == -ENOTCONN || time_is_up(end))
			return false;
	rdmac_lease_report(end->lease, &wc);
	return wc.status == IBV_WC_SUCCESS;
}

static bool post_receive(struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->buffers.in, SIZE, end->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return !ibv_post_recv(rdmac_lease_qp(end->lease), &wr, &bad);
}

static bool send_out(struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->buffers.out, SIZE, end->mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED };

	return !ibv_post_send(rdmac_lease_qp(end->lease), &wr, &bad) &&
	       complete(end, rdmac_lease_send_cq(end->lease));
}

static bool receive(struct end *end)
{
	return complete(end, rdmac_lease_recv_cq(end->lease));
}

static void finish(struct end *end)
{
	rdmac_release(end->lease);
	rdmac_disconnect(end->conn, 1000);
	rdmac_conn_free(end->conn);
	deregister(end);
}

static void *serve(void *conn)
{
	struct end end = { .conn = conn };

	while (next_lease(&end))
		for (bool working = post_receive(&end); working && receive(&end);) {
			memcpy(end.buffers.out, end.buffers.in, SIZE);
			working = post_receive(&end) && send_out(&end);
		}
	finish(&end);
	return NULL;
}

static int run_server(struct rdmac *client, int port)
{
	struct rdmac_listener *listener;
	struct rdmac_request *request;
	struct rdmac_conn *conn;
	pthread_t thread;

	if (rdmac_listen(client, port, NULL, &listener))
		die(rdmac_last_error());
	printf("listening on port %d\n", port);
	while (!rdmac_next_request(listener, RDMAC_FOREVER, &request)) {
		if (rdmac_accept_start(request, NULL, &conn))
			fprintf(stderr, "echo: %s\n", rdmac_last_error());
		else if (pthread_create(&thread, NULL, serve, conn) || pthread_detach(thread))
			die("cannot start a thread");
	}
	fprintf(stderr, "echo: %s\n", rdmac_last_error());
	return 1;
}

static int run_client(struct rdmac *client, const char *host, int port, int seconds)
{
	struct end end = { 0 };
	unsigned long sent = 0, replies = 0;
	double last_reply = 0;
	bool flowing;

	if (rdmac_connect(client, host, port, NULL, &end.conn))
		die(rdmac_last_error());
	end.stop_at = now() + seconds;
	/* A message in flight during a fault may or may not have arrived. This sends the next. */
	while (next_lease(&end))
		while (!time_is_up(&end)) {
			memset(end.buffers.out, (int)++sent, SIZE);
			memcpy(end.buffers.out, &sent, sizeof(sent));
			if (!post_receive(&end) || !send_out(&end) || !receive(&end))
				break;
			if (memcmp(end.buffers.in, end.buffers.out, SIZE) != 0)
				die("a reply differs from what was sent");
			replies++;
			last_reply = now();
		}
	flowing = last_reply > end.stop_at - 0.5;
	printf("%lu correct replies; %s at the end\n", replies,
	       flowing ? "flowing" : "NOT flowing");
	finish(&end);
	rdmac_close(client);
	return !flowing;
}

static int number(const char *text, long most)
{
	char *rest;
	long value = strtol(text, &rest, 10);

	return *rest || value < 1 || value > most ? 0 : value;
}

int main(int argc, char **argv)
{
	bool listens = argc == 3 && !strcmp(argv[1], "--listen");
	int port = argc > 2 ? number(argv[2], 65535) : 0;
	int seconds = argc == 4 ? number(argv[3], 1000000000) : 0;
	struct rdmac *client;

	if (!port || (!listens && !seconds)) {
		fputs("Usage: echo --listen PORT\n       echo HOST PORT SECONDS\n", stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (rdmac_open(&client))
		die(rdmac_last_error());
	return listens ? run_server(client, port) : run_client(client, argv[1], port, seconds);
}
