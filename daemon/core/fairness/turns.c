/* Taking and passing on turns. */
#include "daemon/core/fairness/turns.h"

void turn_queue_init(struct turn_queue *queue, unsigned int most)
{
	*queue = (struct turn_queue){ .most = most };
	list_init(&queue->waiting);
}

void turn_init(struct turn *turn, struct turn_queue *queue, struct timer *wake)
{
	*turn = (struct turn){ .queue = queue, .wake = wake };
	list_init(&turn->node);
}

bool turn_take(struct turn *turn)
{
	if (!turn->held && turn->queue->held < turn->queue->most) {
		turn->held = true;
		turn->queue->held++;
	} else if (!turn->held && list_empty(&turn->node)) {
		list_append(&turn->queue->waiting, &turn->node);
	}
	return turn->held;
}

void turn_release(struct turn *turn)
{
	struct turn *next;

	list_remove(&turn->node);
	if (!turn->held)
		return;
	turn->held = false;
	turn->queue->held--;
	next = list_pop(&turn->queue->waiting, struct turn, node);
	if (next && turn_take(next))
		timer_kick(next->wake);
}
