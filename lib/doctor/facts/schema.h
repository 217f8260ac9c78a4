/*
 * A schema is a table that describes each member of a struct: its JSON key, its type and its range.
 * serialize.c uses the same table to write the struct and to validate what it reads.
 *
 * Unless a macro takes a label, the key is the member's name, so renaming a member changes a
 * released format.
 */
#pragma once

#include "lib/doctor/facts/facts.h"

enum member_kind {
	MEMBER_TEXT,
	MEMBER_FLAG,
	MEMBER_NUMBER,
	MEMBER_OPTIONAL_NUMBER,
	MEMBER_CHOICE,
	MEMBER_ADDRESS,
	MEMBER_LIST,
	MEMBER_RECORD,
};

/* A table of members ends with one whose key is NULL. */
struct member {
	const char *key;
	enum member_kind kind;
	/* Release 0.1.0 lacks the key. It may be missing, and is left out if zero or unknown. */
	bool added;
	size_t offset;
	size_t size;  /* for a list, the size of one item */
	uint64_t max; /* the largest number or choice, or the most items */
	const char *const *names;
	const struct member *items;
	size_t count_offset;
};

#define OF(type, name) (((struct type *)NULL)->name)
#define MEMBER(type, label, name, what)                                                            \
	.key = (label), .kind = (what), .offset = offsetof(struct type, name)
#define SCALAR(type, name, what) MEMBER(type, #name, name, what), .size = sizeof(OF(type, name))

#define TEXT(type, name) SCALAR(type, name, MEMBER_TEXT)
#define FLAG(type, name) SCALAR(type, name, MEMBER_FLAG)
#define ADDRESS(type, name) SCALAR(type, name, MEMBER_ADDRESS)
#define NUMBER(type, name, limit) SCALAR(type, name, MEMBER_NUMBER), .max = (limit)
#define OPTIONAL_NUMBER(type, name, limit)                                                         \
	SCALAR(type, name, MEMBER_OPTIONAL_NUMBER), .max = (limit), .added = true
#define CHOICE(type, name, list)                                                                   \
	SCALAR(type, name, MEMBER_CHOICE), .names = (list), .max = ARRAY_SIZE(list) - 1
#define RECORD(type, label, name, item) MEMBER(type, label, name, MEMBER_RECORD), .items = (item)
/* `item` describes one element, and the struct's member `item`_count says how many are in use. */
#define LIST(type, name, item) LIST_AS(type, #name, name, item)
#define LIST_AS(type, label, name, item)                                                           \
	MEMBER(type, label, name, MEMBER_LIST),                                                    \
		.size = sizeof(OF(type, name)[0]), .max = ARRAY_SIZE(OF(type, name)),              \
		.items = (item), .count_offset = offsetof(struct type, item##_count)

extern const struct member facts_schema[];
