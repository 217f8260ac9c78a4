/*
 * Writes and reads saved reports, which are a host's facts as JSON. The path "-" is standard input
 * or output. Both functions print any error and return an exit status.
 */
#pragma once

#include "lib/doctor/facts/facts.h"

int saved_write(const struct facts *facts, const char *path);
/* The caller frees *out. */
int saved_read(struct facts **out, const char *path);
