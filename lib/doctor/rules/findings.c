/* The sorted list of findings. When it is full, the least severe finding is dropped. */
#include "lib/doctor/rules/findings.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

bool is_shell_safe(const char *text)
{
	return strspn(text, ALPHANUMERIC "_:") && !text[strspn(text, ALPHANUMERIC "_:.-")];
}

struct finding finding_new(enum cause cause, enum severity severity, const char *host,
			   const char *format, ...)
{
	struct finding finding = { .cause = cause, .severity = severity };
	va_list arguments;

	TEXT_COPY(finding.host, host);
	va_start(arguments, format);
	vsnprintf(finding.evidence, sizeof(finding.evidence), format, arguments);
	va_end(arguments);
	return finding;
}

void finding_set_command(struct finding *finding, const char *format, ...)
{
	va_list arguments;
	bool plain = true;
	int length;

	va_start(arguments, format);
	for (const char *at = strchr(format, '%'); at; at = strchr(at + 1, '%')) {
		assert(at[1] == 's' || at[1] == 'u');
		if (at[1] == 's')
			plain &= is_shell_safe(va_arg(arguments, const char *));
		else
			(void)va_arg(arguments, unsigned int);
	}
	va_end(arguments);
	va_start(arguments, format);
	length = vsnprintf(finding->command, sizeof(finding->command), format, arguments);
	va_end(arguments);
	if (!plain || length >= (int)sizeof(finding->command))
		finding->command[0] = '\0';
}

static bool is_repeat(const struct finding *a, const struct finding *b)
{
	return a->cause == b->cause && !strcmp(a->host, b->host) &&
	       (!strcmp(a->evidence, b->evidence) ||
		(a->command[0] && !strcmp(a->command, b->command)));
}

void findings_add(struct findings *findings, struct finding finding, const char *advice)
{
	struct finding *list = findings->list;
	size_t place = 0;

	finding.advice = advice;
	if (finding.severity == SEVERITY_ERROR && !findings->error_seen) {
		findings->error_seen = true;
		findings->first_error = finding;
	}
	if (findings->excuse) {
		size_t used = strlen(finding.evidence);

		finding.severity = SEVERITY_INFO;
		text_copy(finding.evidence + used, sizeof(finding.evidence) - used,
			  findings->excuse);
	}
	for (size_t i = 0; i < findings->count; i++) {
		if (!is_repeat(&list[i], &finding))
			continue;
		if (list[i].severity <= finding.severity)
			return;
		memmove(&list[i], &list[i + 1], (--findings->count - i) * sizeof(*list));
		break;
	}
	while (place < findings->count && list[place].severity <= finding.severity)
		place++;
	if (findings->count == FINDINGS_MAX) {
		findings->omitted++;
		if (place == FINDINGS_MAX)
			return;
		findings->count--;
	}
	memmove(&list[place + 1], &list[place], (findings->count++ - place) * sizeof(*list));
	list[place] = finding;
}

size_t findings_count(const struct findings *findings, enum severity severity)
{
	size_t count = 0;

	for (size_t i = 0; i < findings->count; i++)
		count += findings->list[i].severity == severity;
	return count;
}
