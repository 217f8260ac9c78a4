/* Makes text from a log or a command line safe for a terminal and for JSON. */
#pragma once

#include <stddef.h>

/*
 * Copies as many whole characters as fit in size, which is at least 1. Invalid UTF-8, controls and
 * characters that reorder text become '?'. Returns to.
 */
char *printable_copy(char *to, size_t size, const char *from);
