/*
 * The rules that need all of two hosts' pairs at once: which failures the layout of the rails
 * explains, and which ports programs should use.
 */
#pragma once

#include "lib/doctor/rules/diagnosis.h"

/* What a pair of endpoints is to the fabric, given the probes of all the pairs. */
enum pair_role {
	PAIR_REQUIRED,	/* it must work */
	PAIR_UNRELATED, /* counterparts without routes, which nothing shows to be on one network */
	PAIR_SWAPPED,	/* counterparts that fail, while each reaches another port */
	PAIR_MISCABLED, /* counterparts that fail, of which one is on another subnet's link */
	PAIR_CROSSING,	/* across rails: not probed, or something passed */
	PAIR_SEPARATE,	/* across rails: nothing passed, although both ports work */
	PAIR_EXPLAINED, /* across rails: it failed with a port that fails in another pair too */
};

enum pair_role pair_role_of(const struct diagnosis *diagnosis, const struct pairing *pairing);
/* Reports a pair of any role but PAIR_REQUIRED. */
void check_optional_pair(struct diagnosis *diagnosis, const struct pairing *pairing,
			 enum pair_role role);
/* These come after all of the pairs. The first sums up those that cross rails. */
void check_crossings(struct diagnosis *diagnosis);
void choose_rails(struct diagnosis *diagnosis);
/* Checks the variables that fix a GID index: on the chosen rails, or else on each host alone. */
void check_gid_indexes(struct diagnosis *diagnosis);
