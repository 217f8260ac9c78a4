#include <string.h>

#include "tests/sim/sockets.h"

struct letter {
	struct list node;
	usec_t due;
	size_t size;
	uint8_t bytes[];
};

static void schedule(struct mailbox *mailbox)
{
	struct letter *first = list_first(&mailbox->letters, struct letter, node);

	if (first)
		timer_start(&mailbox->timer, MAX(first->due - world.now, 0));
}

static void deliver(void *owner)
{
	struct mailbox *mailbox = owner;
	struct letter *letter;

	if (!mailbox->can_receive(mailbox)) {
		timer_start(&mailbox->timer, PAUSED_POLL);
		return;
	}
	letter = list_pop(&mailbox->letters, struct letter, node);
	schedule(mailbox);
	mailbox->receive(mailbox, letter->bytes, letter->size);
	object_free(letter);
}

void mailbox_open(struct mailbox *mailbox, bool (*can_receive)(struct mailbox *),
		  void (*receive)(struct mailbox *, const void *, size_t))
{
	list_init(&mailbox->letters);
	timer_init(&mailbox->timer, &world.timers, deliver, mailbox);
	mailbox->can_receive = can_receive;
	mailbox->receive = receive;
}

static void insert(struct mailbox *mailbox, const void *bytes, size_t size, usec_t due)
{
	struct letter *letter = object_new(sizeof(*letter) + size);
	struct list *place = &mailbox->letters;

	letter->due = due;
	letter->size = size;
	if (size)
		memcpy(letter->bytes, bytes, size);
	while (place->prev != &mailbox->letters &&
	       owner_of(place->prev, struct letter, node)->due > due)
		place = place->prev;
	list_init(&letter->node);
	list_append(place, &letter->node);
	schedule(mailbox);
}

void mailbox_post(struct mailbox *mailbox, const void *bytes, size_t size)
{
	mailbox->last_due = MAX(mailbox->last_due, world.now + latency());
	insert(mailbox, bytes, size, mailbox->last_due);
}

void mailbox_post_late(struct mailbox *mailbox, const void *bytes, size_t size, usec_t delay)
{
	insert(mailbox, bytes, size, MAX(mailbox->last_due, world.now) + delay);
}

void mailbox_close(struct mailbox *mailbox)
{
	struct letter *letter;

	while ((letter = list_pop(&mailbox->letters, struct letter, node)))
		object_free(letter);
	timer_stop(&mailbox->timer);
}
