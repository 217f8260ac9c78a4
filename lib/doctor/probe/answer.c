/* The side that is asked: it tells its facts, and follows the plan. */
#include <stdlib.h>

#include "lib/base/system.h"
#include "lib/doctor/facts/gather.h"
#include "lib/doctor/probe/examine.h"
#include "lib/doctor/probe/redact.h"
#include "lib/doctor/probe/rounds.h"

bool examine_is_greeting(const void *message, size_t size)
{
	return size && *(const uint8_t *)message == MESSAGE_GREETING;
}

static bool welcome(struct doctor_session *session, bool busy)
{
	return doctor_session_send(session, &(struct message){ .type = MESSAGE_WELCOME,
							       .version_min = EXAMINE_VERSION_MIN,
							       .version_max = EXAMINE_VERSION_MAX,
							       .busy = busy });
}

void examine_decline(int fd)
{
	welcome(&(struct doctor_session){ .fd = fd }, true);
}

static void follow(struct doctor_session *session, struct facts *facts, const struct message *asker,
		   struct trial *trials)
{
	usec_t start = system_now();
	struct message plan;

	facts_keep_for(facts, asker->addresses, asker->count);
	if (!doctor_session_send_facts(session, facts) ||
	    !doctor_session_expect(session, MESSAGE_PLAN, &plan) ||
	    !rounds_run(session, facts, &plan, 1, trials))
		return;
	facts_refresh(facts, system_now() - start);
	facts_keep_for(facts, asker->addresses, asker->count);
	doctor_session_send_facts(session, facts);
}

void examine_answer(int fd)
{
	struct doctor_session session = { .fd = fd, .deadline = system_now() + EXAMINE_TIME_MAX };
	struct trial *trials = calloc(TRIALS_MAX, sizeof(*trials));
	struct facts *facts = NULL;
	struct message asker;

	if (trials && welcome(&session, false) &&
	    doctor_session_expect(&session, MESSAGE_ADDRESSES, &asker) &&
	    asker.version_max >= EXAMINE_VERSION_MIN && asker.version_max <= EXAMINE_VERSION_MAX &&
	    !facts_gather(&facts))
		follow(&session, facts, &asker, trials);
	free(facts);
	free(trials);
}
