/*
 * lab-srq-checker: a server for lab-checker, whose connections all share one group's receives.
 *
 *	lab-srq-checker RECEIVES PORT [OPTION...]
 *
 * OPTION is as for lab-checker's workload. These lines on standard input are commands:
 *
 *	keep    it stops posting receives, and says "empty" when it has got them all back
 *	stop    it exits, once every connection has closed
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checker_report.h"
#include "say.h"
#include "tests/checker/shared_receives.h"

#define CONNECTIONS_MAX 16
#define BATCH 64

static struct report reports[CONNECTIONS_MAX];
static int accepted, closed;
static struct rdmac *client;
static struct rdmac_group *group;
static struct shared_receives *shared;
static struct checker_plan plan = PLAN_DEFAULT;
static bool keeps_buffers, stopping;

static void accept_all(struct rdmac_listener *listener)
{
	struct rdmac_request *request;

	while (accepted < CONNECTIONS_MAX && !rdmac_next_request(listener, 0, &request)) {
		struct report *report = &reports[accepted];
		struct rdmac_options *options;
		struct rdmac_conn *conn;

		must(rdmac_options_new(&options));
		must(rdmac_options_set_group(options, group));
		must(rdmac_options_set(options, RDMAC_OPT_LOSE_RESULTS, 1));
		plan.seed = ++accepted;
		report->checker = checker_new(rdmac_default_domain(client), &plan, options);
		if (!report->checker)
			die(rdmac_last_error());
		shared_receives_serve(shared, report->checker);
		must(rdmac_accept_start(request, options, &conn));
		rdmac_options_free(options);
		rdmac_conn_set_context(conn, report);
		checker_attach(report->checker, conn);
	}
}

static void take_completions(void)
{
	struct rdmac_conn *conns[BATCH];
	struct ibv_wc wc[BATCH];
	int count;

	rdmac_group_wait(group, 0);
	while ((count = must(rdmac_group_poll(group, BATCH, wc, conns))) > 0)
		for (int i = 0; i < count; i++) {
			struct report *report = rdmac_conn_context(conns[i]);

			if (!report)
				die("a completion has no connection");
			shared_receives_take(shared, report->checker, &wc[i]);
			report_take(report, &wc[i]);
		}
	if (keeps_buffers && !shared_receives_posted(shared)) {
		say("empty", "\"connections\": %d", accepted - closed);
		keeps_buffers = false;
	}
	if (!keeps_buffers)
		shared_receives_refill(shared);
	if (shared_receives_violation(shared))
		die(shared_receives_violation(shared));
}

static void take_events(void)
{
	struct rdmac_event *event;

	while (!rdmac_next_event(client, 0, &event)) {
		struct rdmac_conn *conn = rdmac_event_conn(event);
		char id[RDMAC_ID_SIZE];

		say_event(event);
		if (rdmac_event_type(event) == RDMAC_EVENT_CLOSED) {
			must(rdmac_conn_id(conn, id));
			report_totals(rdmac_conn_context(conn), id, rdmac_event_reason(event));
			closed++;
		}
		rdmac_event_free(event);
	}
}

static void take_command(void)
{
	char line[16];

	keeps_buffers = fgets(line, sizeof(line), stdin) && !strcmp(line, "keep\n");
	stopping = !keeps_buffers;
}

int main(int argc, char **argv)
{
	struct rdmac_listener *listener;

	if (argc < 3)
		die("Usage: lab-srq-checker RECEIVES PORT [OPTION...]");
	for (int i = 3; i < argc; i++)
		if (!plan_take_option(&plan, argv[i]))
			die("lab-srq-checker: unknown option");
	must(rdmac_open(&client));
	shared = shared_receives_new(client, atoi(argv[1]), &group);
	if (!shared)
		die(rdmac_last_error());
	must(rdmac_listen(client, atoi(argv[2]), NULL, &listener));
	say("listening", "\"port\": %d", rdmac_listener_port(listener));
	while (!stopping || closed < accepted) {
		struct pollfd fds[] = { { stopping ? -1 : 0, POLLIN, 0 },
					{ must(rdmac_group_fd(group)), POLLIN, 0 },
					{ must(rdmac_event_fd(client)), POLLIN, 0 } };

		poll(fds, 3, REPORT_MS);
		if (fds[0].revents)
			take_command();
		accept_all(listener);
		take_completions();
		take_events();
		for (int i = 0; i < accepted; i++)
			checker_post(reports[i].checker, CHECKER_DEPTH);
		report_progress(reports, accepted);
	}
	rdmac_close(client);
	return 0;
}
