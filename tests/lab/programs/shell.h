/* The state and helpers that the commands of lab-shell share. shell.c has the command loop. */
#pragma once

#include "say.h"

#define SLOTS 8

/* Commands act on the slot that "use" chose last. */
struct slot {
	struct rdmac_conn *conn;
	struct rdmac_lease *lease;
};

struct shell {
	struct rdmac *client;
	struct rdmac_options *options;
	struct rdmac_listener *listener;
	struct rdmac_request *request;
	struct rdmac_domain *domain;
	struct rdmac_group *group;
	struct slot slots[SLOTS], *slot;
};

/* A table ends with a NULL name. `run` returns what the library did. */
struct verb {
	const char *name;
	int (*run)(void);
};

extern struct shell shell;
extern const struct verb setup_verbs[], work_verbs[], managed_verbs[];

/* The command's arguments, from 1. A missing one is "", or 0. */
const char *word(int position);
int64_t number(int position);

/* These add a member to the reply. */
void reply_number(const char *key, int64_t value);
void reply_json(const char *key, const char *json);
