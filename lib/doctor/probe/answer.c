/* The side that is asked: it tells its facts, and follows the plan. */
#include <stdlib.h>

#include "lib/doctor/probe/redact.h"
#include "lib/doctor/probe/examine.h"
#include "lib/doctor/probe/rounds.h"
#include "lib/doctor/facts/gather.h"
#include "lib/base/system.h"

bool examine_is_greeting(const void *message, size_t size)
{
	return size && *(const uint8_t *)message == NOTE_GREETING;
}

static bool welcome(struct talk *talk, bool busy)
{
	return talk_send(talk, &(struct note){ .type = NOTE_WELCOME,
					       .version_min = EXAMINE_VERSION_MIN,
					       .version_max = EXAMINE_VERSION_MAX,
					       .busy = busy });
}

void examine_decline(int fd)
{
	welcome(&(struct talk){ .fd = fd }, true);
}

static void follow(struct talk *talk, struct facts *facts, const struct note *asker,
		   struct trial *trials)
{
	usec_t start = system_now();
	struct note plan;

	facts_keep_for(facts, asker->addresses, asker->count);
	if (!talk_send_facts(talk, facts) || !talk_expect(talk, NOTE_PLAN, &plan) ||
	    !rounds_run(talk, facts, &plan, 1, trials))
		return;
	facts_refresh(facts, system_now() - start);
	facts_keep_for(facts, asker->addresses, asker->count);
	talk_send_facts(talk, facts);
}

void examine_answer(int fd)
{
	struct talk talk = { .fd = fd, .deadline = system_now() + EXAMINE_TIME_MAX };
	struct trial *trials = calloc(TRIALS_MAX, sizeof(*trials));
	struct facts *facts = NULL;
	struct note asker;

	if (trials && welcome(&talk, false) && talk_expect(&talk, NOTE_ADDRESSES, &asker) &&
	    asker.version_max >= EXAMINE_VERSION_MIN && asker.version_max <= EXAMINE_VERSION_MAX &&
	    !facts_gather(&facts))
		follow(&talk, facts, &asker, trials);
	free(facts);
	free(trials);
}
