/* Wraps uthash's macros in functions. See table.h. */
#include "lib/base/table.h"

#include <errno.h>

int table_add(struct table *table, struct table_entry *entry, void *owner, const void *key,
	      size_t size)
{
	HASH_ADD_KEYPTR(hh, table->head, key, size, entry);
	if (!entry->hh.tbl)
		return -ENOMEM;
	entry->owner = owner;
	return 0;
}

void *table_find(const struct table *table, const void *key, size_t size)
{
	struct table_entry *entry;

	HASH_FIND(hh, table->head, key, size, entry);
	return entry ? entry->owner : NULL;
}

void table_remove(struct table *table, struct table_entry *entry)
{
	if (!entry->owner)
		return;
	HASH_DELETE(hh, table->head, entry);
	entry->owner = NULL;
}
