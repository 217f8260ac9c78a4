/*
 * What doctor and explain tell the user about each cause: what it means, and how to confirm it.
 * docs/troubleshooting.md has a section for each, with the same command.
 */
#pragma once

#include "lib/protocol/cause.h"

struct cause_help {
	enum cause cause;
	const char *meaning;
	const char *run;      /* A shell command that changes nothing. Capitals are placeholders. */
	const char *look_for; /* What in its output confirms the cause. */
};

/* Where troubleshooting.md is installed. */
extern const char causes_page[];

const struct cause_help *cause_help(enum cause cause);
/* Of two causes that are equally likely, the one with the lower number here is listed first. */
int cause_order(enum cause cause);
