/* A key's value, from text and to text. */
#pragma once

#include "daemon/config/keys.h"

struct value_text {
	char text[320];
};

/*
 * Sets it, or adds to it if it is a list; an empty text empties a list. The text is changed.
 * On failure, `why` says what is wrong and what would be right.
 */
bool value_parse(const struct key *key, struct config *config, char *text, struct value_text *why);
/* 1 for a key that is not a list. */
size_t value_count(const struct key *key, const struct config *config);
struct value_text value_format(const struct key *key, const struct config *config, size_t index);
bool value_equal(const struct key *key, const struct config *a, const struct config *b);
struct value_text endpoint_format(const struct endpoint *endpoint);
