/*
 * Carries out the rounds that lib/doctor/cluster plans. Each order goes to the local daemon, which
 * alone can call other daemons. All share one control connection, and replies come as they end.
 */
#include "cli/doctor/hosts.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/control.h"
#include "cli/doctor/host_lookup.h"
#include "lib/doctor/probe/order.h"

#define ORDER_TIMEOUT_S ((ORDER_GREETING_TIME + ORDER_ANSWER_TIME) / SECOND + REPLY_TIMEOUT_S)

struct round {
	struct cluster *cluster;
	struct host_addresses *addresses;
	FILE *daemon;
	bool shows_progress;

	struct cluster_order *orders;
	bool *awaited; /* for each order */
	size_t count, sent, done;
};

static struct host_addresses *addresses_of(const struct round *round,
					   const struct cluster_host *host)
{
	return &round->addresses[host - round->cluster->hosts];
}

static const struct address *address_of(const struct round *round, const struct cluster_host *host)
{
	return &addresses_of(round, host)->all[addresses_of(round, host)->current];
}

/* A terminal gets one line that changes, and a log gets a line at the start of each round. */
static void show_progress(const struct round *round)
{
	unsigned int number = round->cluster->next_round - 1;
	const char *plural = round->count == 1 ? "" : "s";
	struct words what =
		!number ? words_of("Asking %zu host%s for facts", round->count, plural)
		: number <= CLUSTER_RING_ROUNDS
			? words_of("Round %u: examining %zu pair%s", number, round->count, plural)
			: words_of("Round %u: examining %zu pair%s to settle doubts", number,
				   round->count, plural);

	if (isatty(STDERR_FILENO))
		fprintf(stderr, "\r%s: %zu done%s", what.text, round->done,
			round->done == round->count ? "\n" : "");
	else if (round->shows_progress && !round->done)
		fprintf(stderr, "%s\n", what.text);
}

static void record(struct round *round, size_t tag, const struct cluster_result *result)
{
	require_memory(!cluster_record(round->cluster, &round->orders[tag], result));
	round->done++;
	show_progress(round);
}

static int send_order(struct round *round, size_t tag)
{
	const struct cluster_order *order = &round->orders[tag];
	const struct host_addresses *addresses = addresses_of(round, order->examiner);
	json_object *request;

	if (!addresses->count) {
		record(round, tag,
		       &(struct cluster_result){ CONTACT_UNKNOWN_HOST,
						 .problem = addresses->problem });
		return EXIT_FINE;
	}
	order->examiner->only_examines = !order_may_name(address_of(round, order->examiner));
	request = request_new("order");
	json_add_number(request, "tag", (int64_t)tag);
	json_add_text(request, "examiner", address_format(address_of(round, order->examiner)).text);
	if (order->host)
		json_add_text(request, "host", address_format(address_of(round, order->host)).text);
	round->awaited[tag] = true;
	if (!round->daemon)
		return control_open(request, &round->daemon);
	control_send(round->daemon, request);
	return EXIT_FINE;
}

static enum contact contact_of(json_object *reply)
{
	for (int contact = CONTACT_MADE; contact <= CONTACT_REFUSED; contact++)
		if (get_is(reply, "contact", contact_name(contact)))
			return contact;
	return CONTACT_BROKEN;
}

static void record_reply(struct round *round, size_t tag, json_object *reply)
{
	static struct order_report report;
	struct words problem = get_text(reply, "problem");
	struct cluster_result result = { contact_of(reply),
					 .problem = get(reply, "problem") ? problem.text : "" };
	struct read_error error;

	if (result.contact == CONTACT_MADE &&
	    order_report_parse(&report, get_long_text(reply, "report"), &error)) {
		problem = words_of("its report cannot be used: %s", error.text);
		result = (struct cluster_result){ CONTACT_BROKEN, .problem = problem.text };
	} else if (result.contact == CONTACT_MADE) {
		result.own = report.own;
		result.peer = report.peer;
		result.run = &report.run;
	}
	record(round, tag, &result);
	free(result.own);
	free(result.peer);
}

/* A name can have several addresses. The one that answers in round 0 is used from then on. */
static bool has_another_address(const struct round *round, size_t tag, enum contact contact)
{
	const struct host_addresses *addresses = addresses_of(round, round->orders[tag].examiner);

	return !round->orders[tag].host && addresses->current + 1 < addresses->count &&
	       contact != CONTACT_MADE && contact != CONTACT_INCOMPATIBLE;
}

static int take_reply(struct round *round)
{
	json_object *reply;
	int status = control_read(round->daemon, ORDER_TIMEOUT_S, &reply);
	size_t tag = json_object_get_int64(get(reply, "tag"));

	if (status)
		return status;
	if (tag >= round->count || !round->awaited[tag]) {
		status = complain(EXIT_NO_DAEMON, "rdmad's reply is not for any order");
	} else if (has_another_address(round, tag, contact_of(reply))) {
		addresses_of(round, round->orders[tag].examiner)->current++;
		status = send_order(round, tag);
	} else {
		round->awaited[tag] = false;
		record_reply(round, tag, reply);
	}
	json_object_put(reply);
	return status;
}

/* The daemon reads no request while a reply is unread, so a full socket means reading first. */
static bool can_send(const struct round *round)
{
	struct pollfd socket = { .events = POLLIN | POLLOUT };

	if (round->sent == round->count || round->sent - round->done == ORDERS_MAX)
		return false;
	if (round->sent == round->done)
		return true;
	socket.fd = fileno(round->daemon);
	return poll(&socket, 1, REPLY_TIMEOUT_S * 1000) > 0 && socket.revents & POLLOUT;
}

static int run_rounds(struct round *round)
{
	int status = EXIT_FINE, count;

	while (!status && (count = cluster_plan_round(round->cluster, round->orders))) {
		require_memory(count > 0);
		round->count = count;
		round->sent = round->done = 0;
		show_progress(round);
		while (!status && round->done < round->count)
			status = can_send(round) ? send_order(round, round->sent++)
						 : take_reply(round);
		require_memory(status || !cluster_judge(round->cluster));
	}
	return status;
}

int doctor_check_hosts(const struct host_list *list, bool json)
{
	struct round round = {
		.cluster = cluster_new(list->names, list->count),
		.addresses = host_addresses_look_up(list),
		.shows_progress = !json,
		.orders = calloc(list->count, sizeof(*round.orders)),
		.awaited = calloc(list->count, sizeof(*round.awaited)),
	};
	int status;

	status = round.cluster && round.orders && round.awaited
			 ? run_rounds(&round)
			 : complain(EXIT_NOT_FINE, "out of memory");
	if (!status) {
		json_object *document = cluster_to_json(round.cluster);

		if (json)
			print_json(document, false);
		else
			cluster_print(document);
		json_object_put(document);
		status = cluster_is_fine(round.cluster) ? EXIT_FINE : EXIT_NOT_FINE;
	}
	if (round.daemon)
		fclose(round.daemon);
	free(round.awaited);
	free(round.orders);
	free(round.addresses);
	cluster_free(round.cluster);
	return status;
}
