/*
 * The steps of probing: resolve routes, create QPs, connect them, send WRITEs of growing size,
 * exchange the results, and time transfers. Both sides run the same steps, and both end with all of
 * the results.
 */
#pragma once

#include "lib/doctor/probe/session.h"

/* Side 0 is the client. `pairs` has a zeroed entry for each item of the plan. */
bool probe_sequence_run(struct doctor_session *session, const struct facts *own,
			const struct message *plan, int side, struct pair_result *pairs);
