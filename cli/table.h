/*
 * Prints a table with aligned columns, using libsmartcols. The type is called a sheet because
 * struct table is the hash table. If memory runs out, rdmactl exits.
 */
#pragma once

#include <libsmartcols.h>

#include "cli/output.h"

struct sheet {
	struct libscols_table *table;
	struct libscols_line *row;
	size_t column;
};

/* Headings are separated by commas. One that starts with '>' is aligned to the right. */
struct sheet sheet_new(const char *headings);
/* Fills the next cell, starting a row when the last one is full. */
void sheet_add(struct sheet *sheet, struct words words);
/* Like sheet_add(), but colours the cell according to the state. */
void sheet_add_state(struct sheet *sheet, struct words state);
/* Prints the table and frees it. */
void sheet_print(struct sheet *sheet);
