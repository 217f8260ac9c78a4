/* One description of each member of the model, from which form.c both writes and validates. */
#pragma once

#include "lib/facts/facts.h"

enum member_kind {
	MEMBER_TEXT,
	MEMBER_FLAG,
	MEMBER_NUMBER,
	MEMBER_CHOICE,
	MEMBER_ADDRESS,
	MEMBER_LIST,
};

/* A record's members end with one that has no key. */
struct member {
	const char *key;
	enum member_kind kind;
	size_t offset;
	size_t size;   /* of a list, that of one item */
	uint64_t most; /* the largest number or choice, or the most items */
	const char *const *names;
	const struct member *items;
	size_t count_offset;
};

extern const struct member facts_schema[];
