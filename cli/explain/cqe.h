/* Reads the hex dump of an mlx5 error CQE. */
#pragma once

#include "cli/explain/fields.h"

/*
 * Stores the status and the vendor error of the first dump in the text, and returns the dump's end.
 * Returns NULL if there is no dump, or if the capture already holds another status.
 */
const char *cqe_read(struct span text, struct capture *capture);
