/* The {fields} of a pattern: each reads one value, such as a status, from clean text. */
#pragma once

#include "cli/explain/codes.h"
#include "cli/explain/text.h"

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

struct capture {
	int64_t values[VALUE_COUNT]; /* ABSENT until read. */
	unsigned int status_forms;
	const char *function; /* The call's name, from the table of calls. */
};

struct field {
	const char *name;
	/* Returns the end of what it read, or NULL. */
	const char *(*read)(const struct field *field, struct span text, struct capture *capture);
	const struct code_table *table; /* If set, only its codes are accepted. */
	enum value value;
	bool vague; /* Vague spellings count too. */
};

extern const struct field fields[];

/* Returns an index into fields[], or -1. */
int field_find(const char *name, size_t length);

void capture_clear(struct capture *capture);
