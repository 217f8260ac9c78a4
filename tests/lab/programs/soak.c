/*
 * lab-checker: the checker of tests/checker, on several managed connections. Every other one is in
 * a shared group, and the rest are polled by themselves.
 *
 *	lab-checker CONNECTIONS SEED [OPTION...] (--listen | HOST) PORT
 *
 * OPTION is repeat-writes, stay, paced, no-atomics, or single-packets, which implies no-atomics.
 *
 * A connection that ends is reported with its totals, and dialled again. A line on standard input
 * closes them all.
 */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "checker_report.h"
#include "say.h"

#define CONNECTIONS_MAX 16

struct slot {
	struct rdmac_conn *conn;
	struct report *report;
	bool alone;
};

static struct slot slots[CONNECTIONS_MAX];
static struct report reports[CONNECTIONS_MAX];
static struct rdmac *client;
static struct rdmac_group *group;
static struct checker_plan plan = PLAN_DEFAULT;
static bool repeats_writes, stays, stopping;

/* With no request, it dials. */
static void fill_slot(struct slot *slot, struct rdmac_request *request, const char *host, int port)
{
	bool alone = (slot - slots) % 2 == 0;
	struct rdmac_options *options;

	must(rdmac_options_new(&options));
	must(rdmac_options_set_group(options, alone ? NULL : group));
	must(rdmac_options_set(options, RDMAC_OPT_LOSE_RESULTS, 1));
	must(rdmac_options_set(options, RDMAC_OPT_REPEAT_WRITES, repeats_writes));
	must(rdmac_options_set(options, RDMAC_OPT_TIMEOUT_MS, RDMAC_FOREVER));
	must(rdmac_options_set(options, RDMAC_OPT_LINGER_MS, RDMAC_FOREVER));
	must(rdmac_options_set(options, RDMAC_OPT_MOVE, !stays));
	plan.seed += 0x9e3779b9;
	*slot = (struct slot){ .alone = alone, .report = &reports[slot - slots] };
	slot->report->checker = checker_new(rdmac_default_domain(client), &plan, options);
	if (!slot->report->checker)
		die(rdmac_last_error());
	must(request ? rdmac_accept_start(request, options, &slot->conn)
		     : rdmac_connect_start(client, host, port, options, &slot->conn));
	rdmac_options_free(options);
	rdmac_conn_set_context(slot->conn, slot);
	checker_attach(slot->report->checker, slot->conn);
}

static void empty_slot(struct slot *slot, const char *reason)
{
	char id[RDMAC_ID_SIZE];

	must(rdmac_conn_id(slot->conn, id));
	report_totals(slot->report, id, reason);
	rdmac_conn_free(slot->conn);
	checker_free(slot->report->checker);
	*slot->report = (struct report){ 0 };
	slot->conn = NULL;
}

static void take_events(void)
{
	struct rdmac_event *event;

	while (!rdmac_next_event(client, 0, &event)) {
		say_event(event);
		if (rdmac_event_type(event) == RDMAC_EVENT_CLOSED)
			empty_slot(rdmac_conn_context(rdmac_event_conn(event)),
				   rdmac_event_reason(event));
		rdmac_event_free(event);
	}
}

static void take_completions(const struct pollfd *slot_fds)
{
	struct rdmac_conn *conns[64];
	struct ibv_wc wc[64];
	int count;

	rdmac_group_wait(group, 0);
	while ((count = must(rdmac_group_poll(group, 64, wc, conns))) > 0)
		for (int i = 0; i < count; i++)
			report_take(((struct slot *)rdmac_conn_context(conns[i]))->report, &wc[i]);
	for (struct slot *slot = slots; slot < slots + CONNECTIONS_MAX; slot++) {
		if (!slot_fds[slot - slots].revents)
			continue;
		rdmac_poll_wait(slot->conn, 0);
		while ((count = rdmac_poll(slot->conn, 64, wc)) > 0)
			for (int i = 0; i < count; i++)
				report_take(slot->report, &wc[i]);
	}
}

/* Returns whether any connection is left. */
static bool service_slots(int count, struct rdmac_listener *listener, const char *host, int port)
{
	struct rdmac_request *request = NULL;
	bool any = false;

	for (struct slot *slot = slots; slot < slots + count; slot++) {
		if (!slot->conn && !stopping &&
		    (!listener || !rdmac_next_request(listener, 0, &request)))
			fill_slot(slot, request, host, port);
		if (slot->conn && stopping)
			rdmac_disconnect(slot->conn, 0);
		else if (slot->conn)
			checker_post(slot->report->checker, CHECKER_DEPTH);
		any |= slot->conn != NULL;
	}
	return any;
}

static void take_option(const char *option)
{
	if (!strcmp(option, "repeat-writes")) {
		repeats_writes = true;
	} else if (!strcmp(option, "stay")) {
		stays = true;
	} else if (!plan_take_option(&plan, option)) {
		die("lab-checker: unknown option");
	}
}

int main(int argc, char **argv)
{
	struct rdmac_listener *listener = NULL;
	int count = argc >= 5 ? atoi(argv[1]) : 0, port;
	const char *host;

	if (count < 1 || count > CONNECTIONS_MAX)
		die("Usage: lab-checker CONNECTIONS SEED [OPTION...] (--listen | HOST) PORT");
	plan.seed = strtoull(argv[2], NULL, 10);
	for (int i = 3; i < argc - 2; i++)
		take_option(argv[i]);
	host = argv[argc - 2];
	port = atoi(argv[argc - 1]);
	must(rdmac_open(&client));
	must(rdmac_group_new(client, NULL, &group));
	if (!strcmp(host, "--listen")) {
		must(rdmac_listen(client, port, NULL, &listener));
		say("listening", "\"port\": %d", port);
	}
	while (service_slots(count, listener, host, port) || !stopping) {
		struct pollfd fds[3 + CONNECTIONS_MAX] = {
			{ must(rdmac_group_fd(group)), POLLIN, 0 },
			{ must(rdmac_event_fd(client)), POLLIN, 0 },
			{ stopping ? -1 : 0, POLLIN, 0 }
		};

		for (int i = 0; i < count; i++)
			fds[3 + i] = (struct pollfd){ slots[i].conn && slots[i].alone
							      ? must(rdmac_poll_fd(slots[i].conn))
							      : -1,
						      POLLIN, 0 };
		poll(fds, 3 + count, REPORT_MS);
		stopping |= fds[2].revents;
		take_completions(fds + 3);
		take_events();
		report_progress(reports, count);
	}
	rdmac_close(client);
	return 0;
}
