/* The operations of the embedded list. See list.h. */
#include "lib/base/list.h"

void list_init(struct list *node)
{
	node->next = node->prev = node;
}

static void unlink_node(const struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
}

void list_remove(struct list *node)
{
	unlink_node(node);
	list_init(node);
}

void list_append(struct list *head, struct list *node)
{
	unlink_node(node);
	node->prev = head->prev;
	node->next = head;
	head->prev->next = node;
	head->prev = node;
}

void list_move_all(struct list *to, struct list *from)
{
	while (!list_empty(from))
		list_append(to, from->next);
}

void *list_item(const struct list *head, const struct list *node, size_t offset)
{
	return node == head ? NULL : (char *)node - offset;
}

void *list_take(struct list *head, size_t offset)
{
	void *item = list_item(head, head->next, offset);

	list_remove(head->next);
	return item;
}
