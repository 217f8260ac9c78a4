/*
 * A hash table whose entries are embedded in their objects. It wraps uthash, configured so that
 * running out of memory returns an error instead of exiting.
 */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct table_entry {
	UT_hash_handle hh;
	void *owner; /* NULL while the entry is in no table */
};

struct table {
	struct table_entry *head;
};

/* The key is not copied. It must stay in place, unchanged, until the entry is removed. */
int table_add(struct table *table, struct table_entry *entry, void *owner, const void *key,
	      size_t size);
void *table_find(const struct table *table, const void *key, size_t size);
void table_remove(struct table *table, struct table_entry *entry);
