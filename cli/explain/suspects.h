/* Keeps the first lines that look like RDMA failures but are in no known format. */
#pragma once

#include "cli/explain/findings.h"

/* Counts the line, and lists it unless it repeats a listed one with other numbers. */
void suspects_add(struct findings *findings, struct location location, struct span line);
