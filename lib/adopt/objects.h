/*
 * Finds the layer's object for a verbs object of the program's. Every post and poll does so, which
 * is why a lookup takes no lock.
 */
#pragma once

/* Returns -ENOMEM, or 0. The key must not be in the table. */
int object_add(const void *key, void *object);
/* NULL if the key is not in the table. */
void *object_find(const void *key);
void object_remove(const void *key);
