/*
 * What the rules conclude: the gravest first, and otherwise in the order found. Text from the
 * facts may appear in evidence. It enters a fix only through finding_run(), which checks it.
 */
#pragma once

#include <stdbool.h>

#include "lib/base/util.h"
#include "lib/doctor/rules/cause_help.h"

#define FINDINGS_MAX 128
#define LABEL_SIZE 80

enum severity {
	SEVERITY_ERROR,
	SEVERITY_WARNING,
	SEVERITY_INFO,
};

struct finding {
	enum cause cause;
	enum severity severity;
	char host[LABEL_SIZE]; /* where the fix applies */
	char evidence[640];
	char command[320];  /* empty if no command is certain to be right */
	const char *advice; /* the fix in words, or what to know beside the command */
};

struct findings {
	struct finding list[FINDINGS_MAX];
	size_t count, omitted;
	/* The first error since `raised` was cleared, even if the list had it already. */
	bool error_seen;
	struct finding first_error;
};

struct finding finding_new(enum cause cause, enum severity severity, const char *host,
			   const char *format, ...) PRINTF_LIKE(4, 5);
/* Takes only %s and %u. If any string is not a plain word, there is no command. */
void finding_set_command(struct finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
/* `advice` is a literal. Of findings with the same evidence or command, the gravest is kept. */
void findings_add(struct findings *findings, struct finding finding, const char *advice);
size_t findings_count(const struct findings *findings, enum severity severity);

/* Whether a shell takes it as one word, unchanged, and a program not as an option or a path. */
bool is_shell_safe(const char *text);
