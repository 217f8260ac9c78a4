/*
 * A circular doubly linked list. Each node is embedded in its object, so adding to a list cannot
 * fail. Heads and nodes both need list_init(). Removing a node twice is harmless.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
	struct list *next, *prev;
};

#define owner_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* The body may remove or free the current item, and no other. */
#define list_each(item, head, type, member)                                                        \
	for (__typeof__(type) *(item) = list_item((head), (head)->next, offsetof(type, member)),   \
			      *item##_next;                                                        \
	     (item) &&                                                                             \
	     (item##_next = list_item((head), (item)->member.next, offsetof(type, member)), 1);    \
	     (item) = item##_next)

/* NULL when the list is empty. */
#define list_first(head, type, member)                                                             \
	((type *)list_item((head), (head)->next, offsetof(type, member)))
#define list_pop(head, type, member) ((type *)list_take((head), offsetof(type, member)))

/* For a head: nothing is in the list. For a node: it is in no list. */
static inline bool list_empty(const struct list *node)
{
	return node->next == node;
}

void list_init(struct list *node);
/* If the node is already in a list, it is removed from that one first. */
void list_append(struct list *head, struct list *node);
void list_remove(struct list *node);
void list_move_all(struct list *to, struct list *from);
/* For the macros above. */
void *list_item(const struct list *head, const struct list *node, size_t offset);
void *list_take(struct list *head, size_t offset);
