/* A map from the program's rkeys to another device's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/table.h"

#define KEY_MAP_MAX 65536

struct key_map {
	struct table table;
	unsigned int count;
};

/* Replaces an earlier value. Returns false if the map is full, or memory is short. */
bool key_map_put(struct key_map *map, uint32_t key, uint32_t real);
bool key_map_get(const struct key_map *map, uint32_t key, uint32_t *real);
void key_map_clear(struct key_map *map);
