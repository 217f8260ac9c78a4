/*
 * The pairing heap of timers. A timer's `before` is its parent if it is a first child, and
 * otherwise its previous sibling. See timer.h.
 */
#include "lib/base/timer.h"

#include "lib/base/system.h"

static struct timer *meld(struct timer *a, struct timer *b)
{
	if (!a || !b)
		return a ? a : b;
	if (b->due < a->due || (b->due == a->due && b->order < a->order)) {
		struct timer *earlier = b;

		b = a;
		a = earlier;
	}
	b->before = a;
	b->sibling = a->child;
	if (a->child)
		a->child->before = b;
	a->child = b;
	return a;
}

static struct timer *take(struct timer **list)
{
	struct timer *first = *list;

	if (first) {
		*list = first->sibling;
		first->sibling = first->before = NULL;
	}
	return first;
}

static struct timer *meld_all(struct timer *list)
{
	struct timer *pairs = NULL, *root = NULL;

	while (list) {
		struct timer *first = take(&list);
		struct timer *pair = meld(first, take(&list));

		pair->sibling = pairs;
		pairs = pair;
	}
	while (pairs)
		root = meld(root, take(&pairs));
	return root;
}

void timer_init(struct timer *timer, struct timers *timers, void (*fire)(void *), void *owner)
{
	*timer = (struct timer){ .timers = timers, .fire = fire, .owner = owner };
}

bool timer_running(const struct timer *timer)
{
	return timer->order;
}

void timer_stop(struct timer *timer)
{
	struct timers *timers = timer->timers;

	if (!timer_running(timer))
		return;
	if (!timer->before)
		timers->root = NULL;
	else if (timer->before->child == timer)
		timer->before->child = timer->sibling;
	else
		timer->before->sibling = timer->sibling;
	if (timer->sibling)
		timer->sibling->before = timer->before;
	timers->root = meld(timers->root, meld_all(timer->child));
	timer->child = timer->sibling = timer->before = NULL;
	timer->order = 0;
}

void timer_start(struct timer *timer, usec_t delay)
{
	timer_stop(timer);
	timer->due = system_now() + delay;
	timer->order = ++timer->timers->armed;
	timer->timers->root = meld(timer->timers->root, timer);
}

void timer_kick(struct timer *timer)
{
	timer_start(timer, 0);
}

usec_t timers_next(const struct timers *timers)
{
	return timers->root ? timers->root->due : NEVER;
}

bool timers_fire_one(struct timers *timers)
{
	struct timer *timer = timers->root;

	if (!timer || timer->due > system_now())
		return false;
	timer_stop(timer);
	timer->fire(timer->owner);
	return true;
}

usec_t backoff(usec_t first, usec_t most, unsigned int failures)
{
	usec_t delay = MIN(first << MIN(failures, 20), most);
	uint32_t jitter;

	system_random(&jitter, sizeof(jitter));
	return delay / 2 + jitter % (delay / 2 + 1);
}
