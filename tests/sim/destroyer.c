/* Replaces lib/verbs/destroyer.c. The simulation has one thread, so queues are destroyed at once.
 */
#include "lib/verbs/destroyer.h"

#include "lib/base/util.h"

struct destroyer *destroyer_new(void)
{
	return NULL;
}

void destroyer_free(struct destroyer *destroyer UNUSED)
{
}

void destroyer_wait(struct destroyer *destroyer UNUSED)
{
}

bool destroyer_is_idle(struct destroyer *destroyer UNUSED)
{
	return true;
}

void destroyer_add(struct destroyer *destroyer UNUSED, void (*destroy)(void *object), void *object)
{
	if (object)
		destroy(object);
}
