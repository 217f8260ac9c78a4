/* A queue in which only so many hold a turn at a time, and the others wait in order. */
#pragma once

#include "lib/base/list.h"
#include "lib/base/timer.h"

struct turn_queue {
	unsigned int held, most;
	struct list waiting;
};

struct turn {
	struct turn_queue *queue;
	struct list node;
	struct timer *wake; /* fired when a turn that had to be waited for has come */
	bool held;
};

void turn_queue_init(struct turn_queue *queue, unsigned int most);
void turn_init(struct turn *turn, struct turn_queue *queue, struct timer *wake);
/* Returns whether the turn is held now. If it is not, it waits in the queue. */
bool turn_take(struct turn *turn);
/* Passes the turn to the next that waits, or stops waiting. */
void turn_release(struct turn *turn);
