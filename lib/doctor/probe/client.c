/* The client's side of a probe run: it finds the other daemon, and runs the plans
 * (../rules/plan.h). */
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/doctor/probe/cm_ping.h"
#include "lib/doctor/probe/dial.h"
#include "lib/doctor/probe/probe.h"
#include "lib/doctor/probe/sequence.h"
#include "lib/doctor/rules/cabling.h"
#include "lib/doctor/rules/plan.h"
#include "lib/protocol/peer.h"

/* Long enough for one SYN to be retransmitted. */
#define DIAL_TIME (1500 * MSEC)
/* A route and a probe that both time out, and the server's facts. */
#define FOLLOW_UP_TIME (4500 * MSEC)
#define LINK_TEST_TIME (500 * MSEC)

static size_t look_up(const struct probe_request *request, struct address *addresses,
		      struct probe_run *run)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	size_t count = 0;
	int error = 0;

	for (size_t i = 0; i < request->host_count && count < PROBE_HOSTS_MAX; i++) {
		struct addrinfo *found = NULL;

		if (address_parse(&addresses[count], request->hosts[i]))
			count++;
		else
			error = getaddrinfo(request->hosts[i], NULL, &hints, &found);
		for (struct addrinfo *next = found; next && count < PROBE_HOSTS_MAX;
		     next = next->ai_next)
			count += address_from_socket(&addresses[count], next->ai_addr);
		if (found)
			freeaddrinfo(found);
	}
	if (!count && error)
		TEXT_COPY(run->problem, gai_strerror(error));
	return count;
}

/*
 * Tries all of the host's addresses at once. One that accepts beats one that refuses or is silent.
 */
static enum contact find_daemon(const struct probe_request *request, struct probe_run *run)
{
	struct address addresses[PROBE_HOSTS_MAX];
	struct dial dials[PROBE_HOSTS_MAX];
	size_t count = look_up(request, addresses, run), best = 0;

	if (!count)
		return CONTACT_UNKNOWN_HOST;
	for (size_t i = 0; i < count; i++)
		dials[i] = dial_start(NULL, &addresses[i]);
	dials_finish(dials, count, true, system_now() + DIAL_TIME);
	for (size_t i = 1; i < count; i++)
		if (dials[i].answer > dials[best].answer)
			best = i;
	run->address = addresses[best];
	if (dials[best].answer == TCP_ACCEPTED)
		return CONTACT_MADE;
	return dials[best].answer == TCP_REFUSED ? CONTACT_NO_DAEMON : CONTACT_UNANSWERED;
}

static enum contact read_hello(struct doctor_session *session)
{
	struct peer_message message = { 0 };
	struct rails rails;
	size_t size;
	uint8_t *bytes = doctor_session_read(session, PEER_MESSAGE_MAX, &size);
	bool valid = bytes && peer_message_decode(&message, &rails, bytes, size) >= 0;

	free(bytes);
	if (valid && message.type == PEER_HELLO)
		return CONTACT_MADE;
	if (valid && message.type == PEER_BYE && message.fault.reason == REASON_NOT_ALLOWED)
		return CONTACT_NOT_ALLOWED;
	doctor_session_fail(session, "%s",
			    valid ? fault_describe(&message.fault).text
				  : "its greeting is not rdmad's");
	return CONTACT_BROKEN;
}

static enum contact greet(struct doctor_session *session, const struct address *origin,
			  uint16_t *version)
{
	struct message message = { .type = MESSAGE_GREETING, .origin = *origin };
	enum contact contact = read_hello(session);

	if (contact != CONTACT_MADE)
		return contact;
	if (!doctor_session_send(session, &message) ||
	    !doctor_session_expect(session, MESSAGE_WELCOME, &message))
		return CONTACT_BROKEN;
	*version = MIN(message.version_max, DOCTOR_VERSION_MAX);
	if (*version < MAX(message.version_min, DOCTOR_VERSION_MIN))
		return CONTACT_INCOMPATIBLE;
	return message.busy ? CONTACT_BUSY : CONTACT_MADE;
}

/* Adds the plan's results to the run. */
static bool run_plan(struct doctor_session *session, const struct facts *own,
		     const struct plan *plan, struct probe_run *run)
{
	struct message message = { .type = MESSAGE_PLAN, .count = plan->count, .extended = true };
	struct pair_result *pairs = &run->pairs[run->pair_count];
	struct dial dials[PAIRS_MAX];
	bool done;

	for (size_t i = 0; i < plan->count; i++) {
		const struct plan_item *item = &plan->items[i];

		message.plan[i] = *item;
		pairs[i].local = item->ends[0];
		pairs[i].remote = item->ends[1];
		pairs[i].counterparts = item->counterparts;
		pairs[i].control = item->control;
		dials[i] = dial_start(&pairs[i].local, &pairs[i].remote);
	}
	done = doctor_session_send(session, &message) &&
	       probe_sequence_run(session, own, &message, 0, pairs);
	/* Do not wait: TCP's answer matters only where probes failed, and that took long enough. */
	dials_finish(dials, plan->count, false, 0);
	for (size_t i = 0; i < plan->count; i++)
		pairs[i].tcp = dials[i].answer;
	if (done)
		run->pair_count += plan->count;
	return done;
}

static void test_links(const struct rail_layout *layout, struct probe_run *run)
{
	size_t counterparts = cabling_plan_tests(run, layout), count = run->link_test_count;
	struct dial dials[PAIRS_MAX];

	for (size_t i = 0; i < count; i++)
		dials[i] =
			dial_start_on_link(run->link_tests[i].local, &run->link_tests[i].address);
	/* The other answers matter only if a counterpart's is missing, which takes the full time.
	 */
	dials_finish(dials, counterparts, false, system_now() + LINK_TEST_TIME);
	dials_finish(dials + counterparts, count - counterparts, false, 0);
	for (size_t i = 0; i < count; i++)
		run->link_tests[i].answered = dials[i].answer != TCP_SILENT;
}

static bool run_plans(struct doctor_session *session, const struct probe_request *request,
		      const struct host_view hosts[2], bool follow_up, struct probe_run *run)
{
	struct plan plan = { .traffic_class = request->traffic_class };
	bool one_pair = address_is_set(&request->local);
	struct rail_layout layout;

	rail_layout_init(&layout, hosts, &request->map);
	if (one_pair)
		plan_one_pair(&plan, &layout, &request->local, &request->remote);
	else
		plan_first(&plan, &layout);
	run->pairs_omitted = plan.omitted;
	if (!run_plan(session, hosts[0].facts, &plan, run))
		return false;
	if (follow_up) {
		plan_follow_up(&plan, &layout, run, !one_pair);
		if (session->deadline - system_now() < FOLLOW_UP_TIME)
			plan.count = 0;
		if (!run_plan(session, hosts[0].facts, &plan, run))
			return false;
	}
	/* The server gathers its facts again meanwhile. */
	if (session->deadline - system_now() > 2 * LINK_TEST_TIME)
		test_links(&layout, run);
	return true;
}

static enum contact run_session(struct doctor_session *session, const struct probe_request *request,
				const struct facts *own, struct probe_run *run, struct facts **peer)
{
	struct message message = { .type = MESSAGE_ADDRESSES };
	enum contact contact = greet(session, &request->origin, &message.version_max);
	struct host_view hosts[2];

	if (contact != CONTACT_MADE)
		return contact;
	host_view_init(&hosts[0], own);
	for (size_t i = 0; i < hosts[0].end_count && message.count < PAIRS_MAX; i++)
		if (hosts[0].ends[i].address)
			message.addresses[message.count++] = hosts[0].ends[i].address->address;
	if (!doctor_session_send(session, &message) || !doctor_session_expect_facts(session, peer))
		return CONTACT_BROKEN;
	host_view_init(&hosts[1], *peer);
	if (!run_plans(session, request, hosts, message.version_max >= DOCTOR_VERSION_FOLLOW_UP,
		       run))
		return CONTACT_BROKEN;
	return doctor_session_expect_facts(session, peer) ? CONTACT_MADE : CONTACT_BROKEN;
}

void doctor_client_run(const struct probe_request *request, const struct facts *own,
		       struct probe_run *run, struct facts **peer)
{
	struct doctor_session session = { .deadline = system_now() + PROBE_RUN_TIME_MAX };

	*peer = NULL;
	TEXT_COPY(run->host, request->hosts[0]);
	text_make_printable(run->host);
	run->contact = find_daemon(request, run);
	if (run->contact == CONTACT_UNKNOWN_HOST)
		return;
	if (run->contact == CONTACT_MADE) {
		session.fd = dial_privileged(&run->address, system_now() + DIAL_TIME);
		if (session.fd >= 0) {
			run->contact = run_session(&session, request, own, run, peer);
			close(session.fd);
		} else if (session.fd == -EACCES) {
			run->contact = CONTACT_UNPRIVILEGED;
		} else {
			run->contact = CONTACT_BROKEN;
			doctor_session_fail(&session, "%s", strerror(-session.fd));
		}
		if (session.refused)
			run->contact = CONTACT_REFUSED;
		TEXT_COPY(run->problem, session.problem);
	}
	if (!*peer && own->port_count && !address_is_set(&request->local) && !request->no_cm_ping &&
	    session.deadline - system_now() > CM_PING_TIME_MAX)
		run->cm_ping = cm_ping(&run->address, request->traffic_class);
}
