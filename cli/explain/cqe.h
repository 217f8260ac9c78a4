/* Reads the hex dump of an mlx5 error CQE. */
#pragma once

#include "cli/explain/text.h"

/* Returns the end of the first dump in the text, or NULL if there is none. */
const char *cqe_parse(struct span text, int *status, int *vendor_error);
