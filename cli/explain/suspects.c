/* Implements the list of suspect lines. */
#include "cli/explain/suspects.h"

#include <string.h>

#define DIGITS "0123456789"

static bool differs_only_in_digits(const char *a, const char *b)
{
	for (;; a++, b++) {
		a += strspn(a, DIGITS);
		b += strspn(b, DIGITS);
		if (*a != *b || !*a)
			return *a == *b;
	}
}

void suspects_add(struct findings *findings, struct location location, struct span line)
{
	struct suspect *next = &findings->suspects[findings->suspect_count];

	findings->suspect_lines++;
	if (findings->suspect_count == SUSPECTS_MAX)
		return;
	next->location = location;
	span_copy(next->excerpt, sizeof(next->excerpt), line);
	for (size_t i = 0; i < findings->suspect_count; i++)
		if (differs_only_in_digits(findings->suspects[i].excerpt, next->excerpt))
			return;
	findings->suspect_count++;
}
