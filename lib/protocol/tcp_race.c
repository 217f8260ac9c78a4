/* The connects and the head start's timer are in one epoll set. See tcp_race.h. */
#include "lib/protocol/tcp_race.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define HEAD_START_NS 200000000
#define TIMER TCP_SOURCES_MAX

struct tcp_race {
	struct tcp_race_plan plan;
	struct tcp_source sources[TCP_SOURCES_MAX];
	int fds[TCP_SOURCES_MAX + 1]; /* for each source, and the timer; -1 if there is none */
	int epoll;
	size_t count, started, pending;
	int first_error;
};

static void drop(struct tcp_race *race, size_t index)
{
	if (race->fds[index] < 0)
		return;
	epoll_ctl(race->epoll, EPOLL_CTL_DEL, race->fds[index], NULL);
	close(race->fds[index]);
	race->fds[index] = -1;
}

/* Takes the fd. */
static int watch(struct tcp_race *race, size_t index, int fd)
{
	struct epoll_event event = { index == TIMER ? EPOLLIN : EPOLLOUT, { .u64 = index } };
	int error = epoll_ctl(race->epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;

	race->fds[index] = fd;
	if (error)
		drop(race, index);
	return error;
}

static void start_up_to(struct tcp_race *race, size_t end)
{
	for (; race->started < end; race->started++) {
		struct tcp_dial dial = race->plan.dial;
		int result;

		dial.local = race->sources[race->started].address;
		dial.interface = race->sources[race->started].interface;
		result = race->plan.open(race->plan.context, &dial);
		if (result >= 0)
			result = watch(race, race->started, result);
		race->pending += !result;
		if (!race->started)
			race->first_error = result;
	}
}

static bool start_timer(struct tcp_race *race)
{
	const struct itimerspec time = { .it_value.tv_nsec = HEAD_START_NS };
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

	return fd >= 0 && !watch(race, TIMER, fd) && !timerfd_settime(fd, 0, &time, NULL);
}

int tcp_race_start(const struct tcp_race_plan *plan, struct tcp_race **out)
{
	struct tcp_race *race = calloc(1, sizeof(*race));
	int error;

	if (!race)
		return -ENOMEM;
	race->plan = *plan;
	for (size_t i = 0; i <= TIMER; i++)
		race->fds[i] = -1;
	race->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (race->epoll < 0) {
		error = -errno;
		free(race);
		return error;
	}
	race->count =
		tcp_route_sources(&plan->dial.remote, plan->own, plan->own_count, race->sources);
	start_up_to(race, 1);
	if (race->count > 1 && (!race->pending || !start_timer(race)))
		start_up_to(race, race->count);
	if (!race->pending) {
		error = race->first_error;
		tcp_race_free(race);
		return error;
	}
	*out = race;
	return 0;
}

int tcp_race_fd(const struct tcp_race *race)
{
	return race->epoll;
}

int tcp_race_step(struct tcp_race *race)
{
	struct epoll_event event;

	while (race->pending && epoll_wait(race->epoll, &event, 1, 0) == 1) {
		size_t index = event.data.u64;
		int fd = race->fds[index];

		if (index != TIMER) {
			int error = tcp_dial_result(fd);

			if (!error)
				race->fds[index] = -1;
			if (!error || error == -ECONNREFUSED)
				return error ? error : fd;
			if (!index)
				race->first_error = error;
			race->pending--;
		}
		drop(race, index);
		start_up_to(race, race->count);
	}
	return race->pending ? -EINPROGRESS : race->first_error;
}

void tcp_race_free(struct tcp_race *race)
{
	if (!race)
		return;
	for (size_t i = 0; i <= TIMER; i++)
		drop(race, i);
	close(race->epoll);
	free(race);
}
