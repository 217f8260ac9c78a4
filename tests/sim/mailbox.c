/* Implements the mailbox of sockets.h: a queue of messages, sorted by their delivery time. */
#include <string.h>

#include "tests/sim/sockets.h"

struct queued_message {
	struct list node;
	usec_t due;
	size_t size;
	uint8_t bytes[];
};

static void schedule(struct mailbox *mailbox)
{
	struct queued_message *first = list_first(&mailbox->messages, struct queued_message, node);

	if (first)
		timer_start(&mailbox->timer, MAX(first->due - world.now, 0));
}

static void deliver(void *owner)
{
	struct mailbox *mailbox = owner;
	struct queued_message *queued_message;

	if (!mailbox->can_receive(mailbox)) {
		timer_start(&mailbox->timer, PAUSED_POLL);
		return;
	}
	queued_message = list_pop(&mailbox->messages, struct queued_message, node);
	schedule(mailbox);
	mailbox->receive(mailbox, queued_message->bytes, queued_message->size);
	object_free(queued_message);
}

void mailbox_open(struct mailbox *mailbox, bool (*can_receive)(struct mailbox *),
		  void (*receive)(struct mailbox *, const void *, size_t))
{
	list_init(&mailbox->messages);
	timer_init(&mailbox->timer, &world.timers, deliver, mailbox);
	mailbox->can_receive = can_receive;
	mailbox->receive = receive;
}

static void insert(struct mailbox *mailbox, const void *bytes, size_t size, usec_t due)
{
	struct queued_message *queued_message = object_new(sizeof(*queued_message) + size);
	struct list *place = &mailbox->messages;

	queued_message->due = due;
	queued_message->size = size;
	if (size)
		memcpy(queued_message->bytes, bytes, size);
	while (place->prev != &mailbox->messages &&
	       owner_of(place->prev, struct queued_message, node)->due > due)
		place = place->prev;
	list_init(&queued_message->node);
	list_append(place, &queued_message->node);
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
	struct queued_message *queued_message;

	while ((queued_message = list_pop(&mailbox->messages, struct queued_message, node)))
		object_free(queued_message);
	timer_stop(&mailbox->timer);
}
