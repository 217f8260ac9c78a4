/* The client's side of a probe run: it finds the other daemon, and plans which pairs are probed. */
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
#include "lib/doctor/rules/pairing.h"
#include "lib/protocol/peer.h"

/* Long enough for one SYN to be retransmitted. */
#define DIAL_TIME (1500 * MSEC)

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

static enum contact greet(struct doctor_session *session, uint16_t *version)
{
	struct message message = { .type = MESSAGE_GREETING };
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

static bool same_ports(const struct pairing *a, const struct pairing *b)
{
	return a->ends[0]->port == b->ends[0]->port && a->ends[1]->port == b->ends[1]->port;
}

struct planning {
	const struct probe_request *request;
	struct pairing chosen[PAIRS_MAX];
	struct message *plan;
	uint32_t omitted;
};

static void add_to_plan(struct planning *planning, const struct pairing *pairing)
{
	const struct probe_request *request = planning->request;
	bool one_pair = address_is_set(&request->local);
	struct message *plan = planning->plan;
	struct plan_item item = { .mtu = pairing_mtu(pairing),
				  .timed = !one_pair && !pairing->cross_rail };

	if (!pairing->ends[0]->address || !pairing->ends[1]->address || !mtu_is_valid(item.mtu))
		return;
	for (int side = 0; side < 2; side++)
		item.ends[side] = pairing->ends[side]->address->address;
	if (one_pair && !(address_equal(&item.ends[0], &request->local) &&
			  address_equal(&item.ends[1], &request->remote)))
		return;
	if (plan->count == PAIRS_MAX) {
		planning->omitted++;
		return;
	}
	for (size_t i = 0; i < plan->count; i++)
		item.timed &= !same_ports(&planning->chosen[i], pairing);
	planning->chosen[plan->count] = *pairing;
	plan->plan[plan->count++] = item;
}

/* Cross-rail pairs come last, in case there is no room for all. Returns how many were left out. */
static uint32_t make_plan(const struct probe_request *request, const struct host_view hosts[2],
			  struct message *plan)
{
	struct planning planning = { .request = request, .plan = plan };
	struct pairing pairing;

	*plan = (struct message){ .type = MESSAGE_PLAN };
	for (int cross_rail = 0; cross_rail < 2; cross_rail++)
		for (size_t a = 0; a < hosts[0].end_count; a++)
			for (size_t b = 0; b < hosts[1].end_count; b++)
				if (pairing_init(&pairing, hosts, a, b) &&
				    pairing.cross_rail == cross_rail)
					add_to_plan(&planning, &pairing);
	return planning.omitted;
}

static bool run_plan(struct doctor_session *session, const struct facts *own,
		     const struct message *plan, struct pair_result *pairs)
{
	struct dial dials[PAIRS_MAX];
	bool done;

	for (size_t i = 0; i < plan->count; i++) {
		pairs[i].local = plan->plan[i].ends[0];
		pairs[i].remote = plan->plan[i].ends[1];
		dials[i] = dial_start(&pairs[i].local, &pairs[i].remote);
	}
	done = doctor_session_send(session, plan) &&
	       probe_sequence_run(session, own, plan, 0, pairs);
	/* Do not wait: TCP's answer matters only where probes failed, and that took long enough. */
	dials_finish(dials, plan->count, false, 0);
	for (size_t i = 0; i < plan->count; i++)
		pairs[i].tcp = dials[i].answer;
	return done;
}

static enum contact run_session(struct doctor_session *session, const struct probe_request *request,
				const struct facts *own, struct probe_run *run, struct facts **peer)
{
	struct message message = { .type = MESSAGE_ADDRESSES };
	enum contact contact = greet(session, &message.version_max);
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
	run->pairs_omitted = make_plan(request, hosts, &message);
	if (!run_plan(session, own, &message, run->pairs))
		return CONTACT_BROKEN;
	run->pair_count = message.count;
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
		TEXT_COPY(run->problem, session.problem);
	}
	if (!*peer && own->port_count && !address_is_set(&request->local) &&
	    session.deadline - system_now() > CM_PING_TIME_MAX)
		run->cm_ping = cm_ping(&run->address);
}
