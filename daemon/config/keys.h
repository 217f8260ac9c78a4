/* Every key of the configuration. A released key keeps its name and its meaning. */
#pragma once

#include "daemon/config/config.h"

enum value_type {
	VALUE_NUMBER,
	VALUE_DURATION,
	VALUE_SIZE,
	VALUE_SWITCH,
	VALUE_HANDSHAKE,
	VALUE_GROUP,
	VALUE_ENDPOINT,
	/* Lists */
	VALUE_DEVICES,
	VALUE_PATTERNS,
	VALUE_SUBNETS,
};

struct key {
	const char *section, *name;
	enum value_type type;
	size_t offset, size;  /* in struct config */
	uint64_t least, most; /* for a list, `most` is its room */
	size_t count_offset;  /* of a list's uint32_t */
};

extern const struct key keys[];
extern const size_t key_count;

/* NULL if there is none. */
const struct key *key_find(const char *section, const char *name);
bool key_is_list(const struct key *key);
const struct origin *key_origin(const struct key *key, const struct config *config);
