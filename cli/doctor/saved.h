/* Reports in files; "-" is standard input or output. Each returns an exit status, and complains. */
#pragma once

#include "lib/doctor/facts/facts.h"

int saved_write(const struct facts *facts, const char *path);
/* The caller frees *out. */
int saved_read(struct facts **out, const char *path);
