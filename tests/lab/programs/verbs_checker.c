/*
 * lab-verbs-checker: the checker of tests/checker, as an ordinary verbs program. It connects its
 * QPs by exchanging their numbers over TCP, and prints what lab-checker does, but for its events.
 *
 *	lab-verbs-checker QPS SEED [OPTION...] (--listen | HOST) PORT
 *
 *	device=NAME    instead of rxe0
 *	separate-cqs   sends and receives complete on different CQs
 *	shared-cqs     all the QPs use the same CQs
 *	events         waits on a completion channel, instead of polling
 *	extended       uses ibv_wr_*() and extended CQs
 *	iova           registers memory at addresses other than its virtual ones
 *	reregister     registers the buffer that the peer reads again, whenever it is returned
 *	srq            all the QPs share an SRQ; it needs paced, and not iova
 *	pipelined      posts atomics and READs behind any request; bare Soft-RoCE may then hang
 *
 * It also takes lab-checker's paced, no-atomics and single-packets.
 *
 * A line on either end's standard input makes both finish their requests and print their totals.
 * Each exits when it has had such a line. After an error completion it prints an "error", and exits
 * with the completion's status.
 */
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checker_report.h"
#include "say.h"
#include "verbs_endpoint.h"

#define CAUSE_WAIT_MS 100     /* after a flush, for the error that caused it */
#define ARRIVAL_WAIT_MS 10000 /* for messages whose sender has seen them complete */

static struct endpoint_options options = { .device = "rxe0" };
static struct checker_plan plan = PLAN_DEFAULT;
static struct endpoint_qp qps[QPS_MAX];
static struct report reports[QPS_MAX];
static int count, finished, peer;
static bool told_to_stop, peer_has_written, peer_has_gone;
static enum ibv_wc_status failure;

static int open_socket(const char *host, const char *port)
{
	bool listens = !strcmp(host, "--listen");
	struct addrinfo *address, hints = { .ai_flags = listens ? AI_PASSIVE : 0,
					    .ai_family = AF_INET,
					    .ai_socktype = SOCK_STREAM };
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (fd < 0 || getaddrinfo(listens ? NULL : host, port, &hints, &address))
		die("cannot resolve the address");
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (listens ? bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, 1)
		    : connect(fd, address->ai_addr, address->ai_addrlen))
		die("cannot listen or connect");
	freeaddrinfo(address);
	if (listens) {
		int listener = fd;

		say("listening", "\"port\": %s", port);
		fd = accept(listener, NULL, NULL);
		if (fd < 0)
			die("cannot accept");
		close(listener);
	}
	return fd;
}

static void tell(const void *bytes, size_t size)
{
	if (send(peer, bytes, size, MSG_NOSIGNAL) != (ssize_t)size)
		die("cannot write to the peer's socket");
}

static void hear(void *bytes, size_t size)
{
	if (recv(peer, bytes, size, MSG_WAITALL) != (ssize_t)size)
		die("the peer closed its socket");
}

static void barrier(void)
{
	char byte = 0;

	tell(&byte, 1);
	hear(&byte, 1);
}

static void connect_qps(void)
{
	for (int i = 0; i < count; i++) {
		plan.seed += 0x9e3779b9;
		endpoint_create_qp(&qps[i], plan.seed & 0xffffff);
		reports[i].checker = checker_new_on(&endpoint_checker_ops, NULL, &plan);
		if (!reports[i].checker)
			die(endpoint_checker_ops.last_error());
		checker_attach(reports[i].checker, &qps[i]);
		qps[i].ours.greeting = checker_greeting(reports[i].checker);
		tell(&qps[i].ours, sizeof(qps[i].ours));
		hear(&qps[i].theirs, sizeof(qps[i].theirs));
		endpoint_connect_qp(&qps[i]);
	}
	barrier();
}

static void take(const struct ibv_wc *wc)
{
	int i = 0;

	while (i < count && qps[i].ours.qp_num != wc->qp_num)
		i++;
	if (i == count)
		die("a completion came with an unknown QP number");
	if (wc->status && (!failure || failure == IBV_WC_WR_FLUSH_ERR))
		failure = wc->status;
	if (failure)
		return;
	if (wc->wr_id == LAST_REQUEST_ID)
		finished++;
	else
		report_take(&reports[i], wc);
}

/* A flush can be polled before the error that caused it, if that is on another CQ. */
static _Noreturn void exit_with_failure(void)
{
	int64_t deadline = now_ms() + CAUSE_WAIT_MS;

	while (failure == IBV_WC_WR_FLUSH_ERR && now_ms() < deadline)
		if (!endpoint_poll(take))
			poll(NULL, 0, 1);
	say("error", "\"status\": %d, \"text\": %s", failure,
	    quote(endpoint_checker_ops.status_text(failure)).text);
	exit((int)failure);
}

/* A closed socket ends nothing, so that the death of the peer shows as the verbs report it. */
static void take_turn(void)
{
	bool busy = endpoint_poll(take);
	struct pollfd fds[] = { { told_to_stop ? -1 : STDIN_FILENO, POLLIN, 0 },
				{ peer_has_written || peer_has_gone ? -1 : peer, POLLIN, 0 },
				{ endpoint_fd(), POLLIN, 0 } };
	char byte;

	if (failure)
		exit_with_failure();
	report_progress(reports, count);
	sched_yield();
	poll(fds, 3, busy ? 0 : options.events ? REPORT_MS : 1);
	told_to_stop |= fds[0].revents;
	if (fds[1].revents) {
		peer_has_written = recv(peer, &byte, 1, MSG_PEEK) == 1;
		peer_has_gone = !peer_has_written;
	}
}

static void wait_for_messages(int i, uint64_t sent)
{
	int64_t deadline = now_ms() + ARRIVAL_WAIT_MS;

	while (checker_totals(reports[i].checker)->messages.arrived < sent && now_ms() < deadline)
		take_turn();
}

/* Each end finishes its own requests, then tells the other how many messages it has sent. */
static void finish(void)
{
	uint64_t sent[QPS_MAX];

	for (int i = 0; i < count; i++)
		endpoint_post_last(&qps[i]);
	while (finished < count)
		take_turn();
	for (int i = 0; i < count; i++)
		sent[i] = checker_messages_posted(reports[i].checker);
	tell(sent, count * sizeof(*sent));
	while (!peer_has_written && !peer_has_gone)
		take_turn();
	hear(sent, count * sizeof(*sent));
	for (int i = 0; i < count; i++)
		wait_for_messages(i, sent[i]);
	barrier();
}

static void close_qps(void)
{
	char id[16];

	for (int i = 0; i < count; i++) {
		snprintf(id, sizeof(id), "%d", i);
		endpoint_destroy_qp(&qps[i]);
		report_totals(&reports[i], id, "closed");
		checker_free(reports[i].checker);
	}
}

static void take_option(const char *option)
{
	if (!strncmp(option, "device=", strlen("device=")))
		options.device = option + strlen("device=");
	else if (!strcmp(option, "separate-cqs"))
		options.separate_cqs = true;
	else if (!strcmp(option, "shared-cqs"))
		options.shared_cqs = true;
	else if (!strcmp(option, "events"))
		options.events = true;
	else if (!strcmp(option, "extended"))
		options.extended = true;
	else if (!strcmp(option, "iova"))
		options.iova = true;
	else if (!strcmp(option, "srq"))
		options.srq = true;
	else if (!strcmp(option, "reregister"))
		plan.keeps_loan_key = false;
	else if (!strcmp(option, "pipelined"))
		plan.suits_soft_roce = false;
	else if (!plan_take_option(&plan, option))
		die("lab-verbs-checker: unknown option");
}

int main(int argc, char **argv)
{
	count = argc >= 5 ? atoi(argv[1]) : 0;
	if (count < 1 || count > QPS_MAX)
		die("Usage: lab-verbs-checker QPS SEED [OPTION...] (--listen | HOST) PORT");
	plan.seed = strtoull(argv[2], NULL, 10);
	plan.keeps_loan_key = true;
	plan.suits_soft_roce = true;
	for (int i = 3; i < argc - 2; i++)
		take_option(argv[i]);
	endpoint_open(&options);
	peer = open_socket(argv[argc - 2], argv[argc - 1]);
	connect_qps();
	while (!told_to_stop && !peer_has_written) {
		for (int i = 0; i < count; i++)
			checker_post(reports[i].checker, CHECKER_DEPTH);
		take_turn();
	}
	finish();
	close_qps();
	endpoint_close();
	poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, -1);
	return 0;
}
