/*
 * The table of configuration keys. A row gives a key's type, its range and its place in struct
 * config. A new key needs a row, and entries in rdmad.conf(5) and etc/rdmad.conf. A released key
 * keeps its name and its meaning.
 */
#pragma once

#include "daemon/config/config.h"

enum value_type {
	VALUE_NUMBER,
	VALUE_NUMBER_OR_AUTO, /* auto is stored as one more than the largest number */
	VALUE_DURATION,
	VALUE_SIZE,
	VALUE_SPEED, /* auto is stored as 0 */
	VALUE_SWITCH,
	VALUE_HANDSHAKE,
	VALUE_GROUP,
	VALUE_ENDPOINT,
	VALUE_FILE,
	/* The types from here on are lists. */
	VALUE_DEVICES,
	VALUE_PATTERNS,
	VALUE_SUBNETS,
	VALUE_RAIL_PAIRS,
	VALUE_EXPECTED_PORTS,
	VALUE_HOSTS,
};

struct key {
	const char *section, *name;
	enum value_type type;
	size_t offset, size;  /* in struct config */
	uint64_t least, most; /* for a list, `most` is its capacity */
	size_t count_offset;  /* of a list's uint32_t */
};

extern const struct key keys[];
extern const size_t key_count;

/* Returns NULL if there is no such key. */
const struct key *key_find(const char *section, const char *name);
bool key_is_list(const struct key *key);
const struct origin *key_origin(const struct key *key, const struct config *config);
