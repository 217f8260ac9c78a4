/*
 * Keeps the findings' errors and failures in order, as they arrive from files in any order.
 *
 * An entry goes before the first one that is known to be later. Entries whose timestamps are equal
 * or missing therefore keep the order of the input. When a list is full, its last entry is dropped.
 */
#pragma once

#include "cli/explain/findings.h"

/* Lists the error, or counts it if one with the same codes is listed. */
void order_add_error(struct findings *findings, const struct log_error *error);

void order_add_failure(struct failures *failures, const struct context *failure);
