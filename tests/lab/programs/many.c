/*
 * Many connections on one completion group and SRQ, in one thread that only ever sleeps in poll().
 *
 *	lab-many --listen PORT
 *	lab-many HOST PORT COUNT
 *
 * The dialler sends on each new generation, and on every connection for each line on its stdin;
 * the server echoes. It prints "answered" when all are up with their echo back, and "all_down".
 */
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "say.h"

#define DEVICE "rxe0"
#define MEMBERS_MAX 2048
#define BATCH 64

struct member {
	struct rdmac_conn *conn;
	uint32_t generation; /* 0 while it is down */
	bool answered, owes_echo;
};

static struct member members[MEMBERS_MAX];
static int count, retries_exceeded;
static struct rdmac *client;
static struct rdmac_group *group;
static struct rdmac_listener *listener;
static struct ibv_srq *srq;

static void post_receive(void)
{
	struct ibv_recv_wr wr = { 0 }, *bad;

	if (ibv_post_srq_recv(srq, &wr, &bad))
		die("cannot post to the SRQ");
}

/* The message is empty but for the generation that it was sent on. */
static bool send_on(struct member *member)
{
	struct ibv_send_wr *bad,
		wr = { .opcode = IBV_WR_SEND_WITH_IMM, .send_flags = IBV_SEND_SIGNALED };
	struct rdmac_lease *lease;

	if (rdmac_acquire(member->conn, 0, &lease))
		return false;
	wr.wr_id = 1;
	wr.imm_data = rdmac_lease_generation(lease);
	if (ibv_post_send(rdmac_lease_qp(lease), &wr, &bad))
		die("cannot post a send");
	rdmac_release(lease);
	return true;
}

static void add_member(struct rdmac_conn *conn)
{
	if (count == MEMBERS_MAX)
		die("too many connections");
	members[count].conn = conn;
	rdmac_conn_set_context(conn, &members[count++]);
}

static void take_requests(void)
{
	struct rdmac_request *request;
	struct rdmac_conn *conn;

	while (!rdmac_next_request(listener, 0, &request)) {
		must(rdmac_accept_start(request, NULL, &conn));
		add_member(conn);
	}
}

static void take_events(void)
{
	struct rdmac_event *event;

	for (; !rdmac_next_event(client, 0, &event); rdmac_event_free(event)) {
		struct member *member = rdmac_conn_context(rdmac_event_conn(event));
		enum rdmac_event_type type = rdmac_event_type(event);

		if (type == RDMAC_EVENT_UP) {
			member->generation = rdmac_event_generation(event);
			if (!listener || member->owes_echo)
				member->owes_echo = !send_on(member);
		} else if (type == RDMAC_EVENT_DOWN) {
			member->generation = 0;
			member->answered = false;
			retries_exceeded += rdmac_event_status(event) == IBV_WC_RETRY_EXC_ERR;
		} else if (type == RDMAC_EVENT_CLOSED) {
			die(rdmac_event_text(event));
		}
	}
}

static void take_completions(void)
{
	struct rdmac_conn *conns[BATCH];
	struct ibv_wc wc[BATCH];

	rdmac_group_wait(group, 0);
	for (int n; (n = must(rdmac_group_poll(group, BATCH, wc, conns)));)
		for (int i = 0; i < n; i++) {
			struct member *member = rdmac_conn_context(conns[i]);

			if (wc[i].wr_id)
				continue;
			post_receive();
			if (wc[i].status)
				continue;
			if (listener)
				member->owes_echo = !send_on(member);
			else
				member->answered = wc[i].imm_data == member->generation;
		}
}

static void take_line(void)
{
	char byte;

	if (read(STDIN_FILENO, &byte, 1) != 1)
		exit(0);
	for (int i = 0; byte == '\n' && i < count; i++) {
		members[i].answered = false;
		send_on(&members[i]);
	}
}

static void report(void)
{
	static int was_up, was_answered;
	uint32_t oldest = UINT32_MAX;
	int up = 0, answered = 0;

	for (int i = 0; i < count; i++) {
		up += members[i].generation != 0;
		answered += members[i].answered;
		if (members[i].generation < oldest)
			oldest = members[i].generation;
	}
	if (answered == count && was_answered != count)
		say("answered", "\"count\": %d, \"generation\": %u", count, oldest);
	if (!up && was_up)
		say("all_down", "\"retries_exceeded\": %d", retries_exceeded);
	was_up = up;
	was_answered = answered;
}

static struct rdmac_options *make_group(void)
{
	struct rdmac_options *options;

	must(rdmac_options_new(&options));
	must(rdmac_options_set(options, RDMAC_OPT_SEND_DEPTH, 4));
	must(rdmac_options_set(options, RDMAC_OPT_SRQ_DEPTH, MEMBERS_MAX));
	must(rdmac_options_set(options, RDMAC_OPT_TIMEOUT_MS, 120000));
	must(rdmac_options_set_device(options, DEVICE));
	must(rdmac_group_new(client, options, &group));
	must(rdmac_options_set_group(options, group));
	must(rdmac_group_srq(group, DEVICE, &srq));
	for (int i = 0; i < MEMBERS_MAX; i++)
		post_receive();
	return options;
}

static _Noreturn void loop(void)
{
	struct pollfd fds[] = {
		{ must(rdmac_event_fd(client)), POLLIN, 0 },
		{ must(rdmac_group_fd(group)), POLLIN, 0 },
		{ listener ? must(rdmac_listener_fd(listener)) : STDIN_FILENO, POLLIN, 0 },
	};

	for (;;) {
		poll(fds, 3, -1);
		if (fds[0].revents)
			take_events();
		if (fds[1].revents)
			take_completions();
		if (fds[2].revents && listener)
			take_requests();
		else if (fds[2].revents)
			take_line();
		if (!listener)
			report();
	}
}

int main(int argc, char **argv)
{
	bool listens = argc == 3 && !strcmp(argv[1], "--listen");
	struct rdmac_options *options;
	struct rdmac_conn *conn;

	if (!listens && argc != 4)
		return 2;
	must(rdmac_open(&client));
	options = make_group();
	if (listens) {
		must(rdmac_listen(client, atoi(argv[2]), options, &listener));
		say("listening", "\"port\": %d", rdmac_listener_port(listener));
	}
	while (!listens && count < atoi(argv[3])) {
		must(rdmac_connect_start(client, argv[1], atoi(argv[2]), options, &conn));
		add_member(conn);
	}
	rdmac_options_free(options);
	loop();
}
