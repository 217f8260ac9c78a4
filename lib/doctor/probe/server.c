/* The server's side of a probe run: it sends its facts, and follows the client's plan. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/doctor/facts/gather.h"
#include "lib/doctor/probe/probe.h"
#include "lib/doctor/probe/redact.h"
#include "lib/doctor/probe/sequence.h"

bool doctor_is_greeting(const void *message, size_t size)
{
	return size && *(const uint8_t *)message == MESSAGE_GREETING;
}

struct address doctor_greeting_origin(const void *message, size_t size)
{
	struct message greeting;

	return message_decode(&greeting, message, size) >= 0 ? greeting.origin
							     : (struct address){ { 0 } };
}

static bool welcome(struct doctor_session *session, bool busy)
{
	return doctor_session_send(session, &(struct message){ .type = MESSAGE_WELCOME,
							       .version_min = DOCTOR_VERSION_MIN,
							       .version_max = DOCTOR_VERSION_MAX,
							       .busy = busy });
}

void doctor_server_refuse(int fd)
{
	welcome(&(struct doctor_session){ .fd = fd }, true);
}

static bool follow_plan(struct doctor_session *session, const struct facts *facts,
			struct pair_result *pairs)
{
	struct message plan;

	memset(pairs, 0, PAIRS_MAX * sizeof(*pairs));
	return doctor_session_expect(session, MESSAGE_PLAN, &plan) &&
	       probe_sequence_run(session, facts, &plan, 1, pairs);
}

static void serve(struct doctor_session *session, struct facts *facts, const struct message *client,
		  struct pair_result *pairs)
{
	struct peer_addresses peer = { .count = MIN(client->count, FACTS_PEER_ADDRESSES_MAX) };
	usec_t start = system_now();

	memcpy(peer.addresses, client->addresses, peer.count * sizeof(*peer.addresses));
	facts_redact(facts, client->addresses, client->count);
	if (!doctor_session_send_facts(session, facts) || !follow_plan(session, facts, pairs) ||
	    (client->version_max >= DOCTOR_VERSION_FOLLOW_UP &&
	     !follow_plan(session, facts, pairs)))
		return;
	facts_refresh(facts, system_now() - start, &peer);
	facts_redact(facts, client->addresses, client->count);
	doctor_session_send_facts(session, facts);
}

void doctor_server_run(int fd)
{
	struct doctor_session session = { .fd = fd, .deadline = system_now() + PROBE_RUN_TIME_MAX };
	struct pair_result *pairs = calloc(PAIRS_MAX, sizeof(*pairs));
	struct facts *facts = NULL;
	struct message client;

	if (pairs && welcome(&session, false) &&
	    doctor_session_expect(&session, MESSAGE_ADDRESSES, &client) &&
	    client.version_max >= DOCTOR_VERSION_MIN && client.version_max <= DOCTOR_VERSION_MAX &&
	    !facts_gather(&facts))
		serve(&session, facts, &client, pairs);
	free(facts);
	free(pairs);
}
