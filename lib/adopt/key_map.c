/* Implements key_map.h. */
#include "lib/adopt/key_map.h"

#include <stdlib.h>

struct key_entry {
	struct table_entry entry;
	uint32_t key, real;
};

bool key_map_put(struct key_map *map, uint32_t key, uint32_t real)
{
	struct key_entry *known = table_find(&map->table, &key, sizeof(key));

	if (!known) {
		known = map->count < KEY_MAP_MAX ? calloc(1, sizeof(*known)) : NULL;
		if (!known)
			return false;
		known->key = key;
		if (table_add(&map->table, &known->entry, known, &known->key, sizeof(key))) {
			free(known);
			return false;
		}
		map->count++;
	}
	known->real = real;
	return true;
}

bool key_map_get(const struct key_map *map, uint32_t key, uint32_t *real)
{
	const struct key_entry *known = table_find(&map->table, &key, sizeof(key));

	if (known)
		*real = known->real;
	return known;
}

void key_map_clear(struct key_map *map)
{
	for (; map->count; map->count--) {
		struct key_entry *known = map->table.head->owner;

		table_remove(&map->table, &known->entry);
		free(known);
	}
}
