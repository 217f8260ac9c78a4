/* Parses, formats and compares the value of a configuration key, according to its type. */
#pragma once

#include "daemon/config/keys.h"

struct value_text {
	char text[320];
};

/*
 * Sets the value, or appends to it if it is a list; an empty text empties a list. `text` is
 * modified. On failure, `why` says what is wrong and what would be accepted.
 */
bool value_parse(const struct key *key, struct config *config, char *text, struct value_text *why);
/* Returns the length of a list, or 1 for any other key. */
size_t value_count(const struct key *key, const struct config *config);
struct value_text value_format(const struct key *key, const struct config *config, size_t index);
bool value_equal(const struct key *key, const struct config *a, const struct config *b);
struct value_text endpoint_format(const struct endpoint *endpoint);
