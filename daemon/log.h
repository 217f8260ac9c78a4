/* Lines on standard error. A reader that has stopped, or a storm of events, loses lines. */
#pragma once

#include "lib/util/util.h"

void log_line(const char *format, ...) PRINTF_LIKE(1, 2);
/* Appends the text of the negative errno, and returns it. */
int log_error(int error, const char *format, ...) PRINTF_LIKE(2, 3);
