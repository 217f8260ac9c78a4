/*
 * The options by which status and events select what they list. They are applied to the daemon's
 * reply, so that the text, the JSON and the exit status all follow them.
 */
#pragma once

#include "cli/arguments.h"
#include "cli/output.h"

struct filter {
	const char *process, *peer, *device, *since;
	int64_t since_us; /* Unix time; filter_check() sets it from `since` */
};

/* clang-format off */
#define FILTER_OPTIONS(filter)                         \
	{ "process", 'p', .text = &(filter).process }, \
	{ "peer", 'P', .text = &(filter).peer },       \
	{ "device", 'd', .text = &(filter).device },   \
	{ "since", 'S', .text = &(filter).since }
/* clang-format on */

#define FILTER_USAGE                                                                               \
	"  -p, --process P    only those of the process with this name or pid\n"                   \
	"  -P, --peer HOST    only those with this peer, by name or address\n"                     \
	"  -d, --device NAME  only those on this local device\n"

/* Returns CARRY_ON, or the exit status after printing a usage error. */
int filter_check(struct filter *filter);
bool filter_is_set(const struct filter *filter);
/* For a connection, a listener or an event. One that lacks a key fails the test of that key. */
bool filter_accepts(const struct filter *filter, json_object *entry);
/* Removes what it does not accept from the array that is the object's member `key`, if any. */
void filter_apply(const struct filter *filter, json_object *object, const char *key);

/*
 * Parses a time before `now_us` such as 10min, or a date and time, into Unix microseconds. Returns
 * false if the text is neither.
 */
bool since_parse(const char *text, int64_t now_us, int64_t *since_us);
