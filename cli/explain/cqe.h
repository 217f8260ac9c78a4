/*
 * Reads the hex dump of an mlx5 error CQE.
 *
 * A dump is four rows of 16 bytes. libmlx5 prints them as words, and the kernel as bytes. Rows may
 * have any prefix, and the rows of several processes may be mixed. The last row, which holds the
 * error, is therefore recognised by its content: it ends in an error opcode and has a known
 * syndrome.
 */
#pragma once

#include "cli/explain/fields.h"

/*
 * Stores the status and the vendor error of the first dump in the text, and returns the dump's end.
 * Returns NULL if there is no dump, or if the capture already holds another status.
 */
const char *cqe_read(struct span text, struct capture *capture);
