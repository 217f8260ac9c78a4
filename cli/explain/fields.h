/*
 * Defines the {fields} of a pattern. A field is a piece of a regular expression, and a function
 * that turns the text it matched into a value, such as a completion status or an errno.
 *
 * If a pattern reads the same value twice, the two must agree. "general error (21)" is therefore
 * a completion status, and "general error (5)" is not.
 */
#pragma once

#include "cli/explain/codes.h"
#include "cli/explain/text.h"

#define DEVICE_MAX 32

enum value {
	VALUE_STATUS,
	VALUE_VENDOR_ERROR,
	VALUE_ERRNO,
	VALUE_REJECT_REASON,
	VALUE_CM_EVENT,
	VALUE_ASYNC_EVENT,
	VALUE_CALL,
	VALUE_NUMBER,
	VALUE_COUNT,
};

/* One message often gives its status in several forms, but never twice in the same form. */
enum form {
	FORM_NUMBER = 1 << 0,
	FORM_NAME = 1 << 1,
	FORM_TEXT = 1 << 2,
	FORM_DUMP = 1 << 3,
};

/* The values that one match has read. */
struct capture {
	int64_t values[VALUE_COUNT]; /* ABSENT until read. */
	unsigned int status_forms;
	const char *function; /* The name of the call that failed, from the table of calls. */
	char device[DEVICE_MAX];
	bool has_results; /* A row of a benchmark's results follows. */
};

struct field {
	const char *name;
	/* It has exactly one capture group. If it is NULL, the table's spellings are matched. */
	const char *regex;
	/* Stores the value of the group's text. If it returns false, the pattern does not match. */
	bool (*read)(const struct field *field, struct span text, struct capture *capture);
	const struct code_table *table; /* If set, only its codes are accepted. */
	enum value value;
	bool with_ambiguous; /* The table's ambiguous spellings are matched too. */
	bool is_hex;	     /* The number is hex even without "0x". */
	bool is_dump;	     /* The field ends the pattern, and cqe_read() reads it. */
};

/* An iterator over the spellings that a field matches. Start with all zeros. */
struct spelling {
	const char *text;
	int value;
	size_t next;
};

/* Returns NULL if no field has that name. */
const struct field *field_find(const char *name, size_t length);
/* Returns false after the last spelling. */
bool field_next_spelling(const struct field *field, struct spelling *spelling);

/* An empty name equals nothing. */
static inline bool is_same_device(const char *a, const char *b)
{
	return a[0] && strcmp(a, b) == 0;
}

void capture_clear(struct capture *capture);
/* Returns false if the capture already holds a different number for that value. */
bool capture_store(struct capture *capture, enum value value, int64_t number, enum form form);
