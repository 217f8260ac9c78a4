/*
 * A finding is one conclusion of the rules: a cause, the evidence for it, and a fix. The list is
 * sorted by severity, and otherwise keeps the order in which findings were added.
 *
 * Users paste fix commands into a root shell, and the facts may come from another host. Text from
 * the facts may therefore enter a command only through finding_set_command(), which checks it.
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
	/* The port there. Only the verdict on a cluster sets these. */
	char device[LABEL_SIZE];
	uint32_t port;
	char evidence[640];
	char command[320];  /* empty if no command is certain to be right */
	const char *advice; /* the fix in words, or a note on the command */
};

struct findings {
	struct finding list[FINDINGS_MAX];
	size_t count, omitted;
	/* The first error added since `error_seen` was cleared, even if it was a duplicate. */
	bool error_seen;
	struct finding first_error;
	/* While this is set, findings are only info, and it is appended to their evidence. */
	const char *excuse;
};

struct finding finding_new(enum cause cause, enum severity severity, const char *host,
			   const char *format, ...) PRINTF_LIKE(4, 5);
/* The format takes only %s and %u. The command is left empty unless every string is shell-safe. */
void finding_set_command(struct finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
/*
 * `advice` is not copied. Of findings with the same evidence or command, the most severe is kept.
 */
void findings_add(struct findings *findings, struct finding finding, const char *advice);
size_t findings_count(const struct findings *findings, enum severity severity);

/*
 * Whether a shell passes the text on unchanged as one word, and it is neither an option nor a path.
 */
bool is_shell_safe(const char *text);
