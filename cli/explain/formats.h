/*
 * Declares the table of the log messages that explain knows. Each row has a pattern, and a role
 * that tells the collector what to do with a match.
 *
 * At each word of a log, the first row that matches is used, so exact formats come before general
 * ones. A row need not describe a whole message. A status that is given as a number and again in
 * words counts as one error, and vendor errors, errnos and devices have rows of their own.
 */
#pragma once

#include "cli/explain/fields.h"

/* The prefilter stores the index of a row in one byte. */
#define FORMATS_MAX 256

enum role {
	/* These four are the kinds of error. */
	ROLE_COMPLETION,
	ROLE_CM,
	ROLE_CALL,
	ROLE_ASYNC,
	/* Adds a vendor error or an errno to the error beside it. */
	ROLE_DETAIL,
	/* Names the device of the error beside it. */
	ROLE_DEVICE,
	/* These name the device of the lines below: in a list of devices, or in a benchmark's run.
	 */
	ROLE_LISTING,
	ROLE_RUN,
	/* Gives the address by which other hosts know the one that wrote the line. */
	ROLE_ADDRESS,
	/* Looks like a failure. It is shown if no error is found. */
	ROLE_SUSPECT,
	/* Not an error, but it makes some causes more or less likely. */
	ROLE_CLUE,
};

enum clue {
	CLUE_NONE,
	CLUE_ROCE,
	CLUE_INFINIBAND,
	CLUE_LINK_LOCAL_GID,
	CLUE_EMPTY_GID,
	CLUE_ZERO_GID,
	CLUE_GID_CHANGED,
	CLUE_PORT_DOWN,
	CLUE_PORT_BACK,
	CLUE_LISTED_DOWN,
	CLUE_LISTED_ACTIVE,
	CLUE_NOTHING_COMPLETED,
	CLUE_SOME_COMPLETED,
	CLUE_ILLEGAL_MTU,
	CLUE_MTUS_DIFFER,
	CLUE_SUBNETS_DIFFER,
	/* These carry a number, from which one of the clues above is derived. */
	CLUE_MTU,
	CLUE_COMPLETED,
	CLUE_LOCAL_SUBNET,
	CLUE_REMOTE_SUBNET,
	/* The clues above are about one device, and those below about a host. */
	CLUE_FIRST_OF_HOST,
	CLUE_PEER_DIED = CLUE_FIRST_OF_HOST,
	CLUE_LOW_MEMLOCK,
	CLUE_IOMMU_FAULT,
	CLUE_GPU_MEMORY,
	CLUE_NO_DEVICE,
	CLUE_COUNT,
};

struct format {
	enum role role;
	/* The status, CM event or call group, if the pattern reads none. See IMPLIES(). */
	int implied;
	const char *pattern; /* See pattern.h. A match must start with a letter. */
	/*
	 * Patterns that are searched for in the same line, within LOOK_BEHIND bytes of the match.
	 * `near` and `also_near` must be found, and `unless` must not be in the same message.
	 * `unless_within` must not contain the match's start. Each may be NULL.
	 */
	const char *near;
	const char *also_near;
	const char *unless;
	const char *unless_within;
	enum clue clue; /* A row of any role may give one. */
	enum driver driver;
	int reject_reason; /* The one that the words of a CM event stand for, or 0. */
	bool is_block;	   /* The message goes on to a line of dashes. */
	bool is_warning;   /* The program may go on with another device. */
	bool in_section;   /* The message belongs to the listing or run above it. */
	bool only_leads;   /* The errno belongs to an error after it, and never to one before. */
};

/* Adds one, so that the default of zero means that nothing is implied. */
#define IMPLIES(value) .implied = ((value) + 1)

/* The pattern of the prefixes that separate messages, where a line holds several. */
extern const char message_start[];
extern const struct format formats[];
extern const size_t format_count;
