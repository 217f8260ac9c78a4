/* The destroyer, with a first job that blocks as rxe does on a held packet. */
#include <fcntl.h>
#include <semaphore.h>

#include "lib/verbs/destroyer.h"
#include "tests/unit/support.h"

static sem_t released;
static char order[8];
static size_t done;

static void note(void *name)
{
	order[done++] = *(const char *)name;
}

static void block_then_note(void *name)
{
	sem_wait(&released);
	note(name);
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	assert_int_equal(channel->fd, -1);
	note("c");
	return 0;
}

static void blocked_job_holds_up_neither_the_caller_nor_an_fd(void **state UNUSED)
{
	struct destroyer *destroyer = destroyer_new();
	int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	struct ibv_comp_channel channel = { .fd = fd };

	sem_init(&released, 0, 0);
	assert_true(fd >= 0 && destroyer_is_idle(destroyer));
	destroyer_add(destroyer, block_then_note, "a");
	destroyer_add(destroyer, note, "b");
	destroyer_add_channel(destroyer, &channel);
	assert_false(destroyer_is_idle(destroyer));
	assert_int_equal(fcntl(fd, F_GETFD), -1);
	sem_post(&released);
	destroyer_wait(destroyer);
	assert_string_equal(order, "abc");
	destroyer_add(destroyer, note, "d");
	destroyer_free(destroyer);
	assert_string_equal(order, "abcd");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(blocked_job_holds_up_neither_the_caller_nor_an_fd),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
