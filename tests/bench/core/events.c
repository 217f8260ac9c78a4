/* The core model's clock and event queue. It measures each call into the hub's core. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/base/system.h"
#include "tests/bench/core/model.h"

#define LATENCY 50

struct event {
	struct event *next;
	usec_t due;
	struct node *node;
	delivery *deliver;
	void *object;
	size_t size;
	uint8_t bytes[];
};

struct model model = { .now = SECOND };

static struct event *first, **last = &first;
static struct timers wakes;
static uint64_t blocks;

#ifdef COUNT_BLOCKS
/* The compiler calls this at each basic block of the core, in bench-core-blocks. */
void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void)
{
	blocks++;
}
#endif

void *allocate(size_t size)
{
	void *object = calloc(1, size);

	REQUIRE(object, "out of memory");
	return object;
}

unsigned int parse_count(const char *text, long most)
{
	char *end;
	long value = strtol(text, &end, 10);

	return *end || value < 1 || value > most ? 0 : value;
}

usec_t system_now(void)
{
	return model.now;
}

void system_random(void *buffer, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = random();
}

/* lib/verbs refers to this, but the model never calls it. */
int system_nonblocking(int fd UNUSED)
{
	return 0;
}

/* Asking for CPU time is a system call, which costs more than most events. */
static uint64_t nanoseconds(void)
{
	struct timespec time;

	clock_gettime(model.cpu_clock ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void metered(delivery *deliver, void *object, const void *bytes, size_t size)
{
	struct totals *totals = &model.totals;
	uint64_t began = nanoseconds();

	blocks = 0;
	deliver(object, bytes, size);
	totals->nanoseconds += nanoseconds() - began;
	totals->events++;
	totals->most_sockets = MAX(totals->most_sockets, model.nodes->core->socket_count);
	totals->blocks += blocks;
	totals->most_blocks = MAX(totals->most_blocks, blocks);
}

static void call(struct node *node, delivery *deliver, void *object, const void *bytes, size_t size)
{
	usec_t next;

	if (node == model.nodes)
		metered(deliver, object, bytes, size);
	else
		deliver(object, bytes, size);
	next = node ? timers_next(&node->core->timers) : NEVER;
	if (next != NEVER)
		timer_start(&node->wake, MAX(next - model.now, 0));
	else if (node)
		timer_stop(&node->wake);
}

static void fire_timer(void *core, const void *bytes UNUSED, size_t size UNUSED)
{
	timers_fire_one(&((struct core *)core)->timers);
}

static void on_wake(void *owner)
{
	struct node *node = owner;

	call(node, fire_timer, node->core, NULL, 0);
}

void node_init(struct node *node, unsigned int index, struct core *core)
{
	node->index = index;
	node->core = core;
	timer_init(&node->wake, &wakes, on_wake, node);
}

void post(struct node *node, delivery *deliver, void *object, const void *bytes, size_t size)
{
	struct event *event = allocate(sizeof(*event) + size);

	*event = (struct event){ NULL, model.now + LATENCY, node, deliver, object, size };
	if (size)
		memcpy(event->bytes, bytes, size);
	*last = event;
	last = &event->next;
}

static void deliver_first(void)
{
	struct event *event = first;

	first = event->next;
	if (!first)
		last = &first;
	call(event->node, event->deliver, event->object, event->bytes, event->size);
	free(event);
}

void run_for(usec_t duration)
{
	usec_t until = model.now + duration;

	for (;;) {
		usec_t wake = timers_next(&wakes), arrival = first ? first->due : NEVER;

		model.now = MIN(MIN(wake, arrival), until);
		if (wake <= model.now)
			timers_fire_one(&wakes);
		else if (first && arrival <= model.now)
			deliver_first();
		else
			return;
	}
}
