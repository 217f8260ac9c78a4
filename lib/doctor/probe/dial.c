/* Makes non-blocking connects with lib/protocol/tcp_dial.h, and waits for them with poll(). */
#include "lib/doctor/probe/dial.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/doctor/probe/session.h"
#include "lib/protocol/tcp_race.h"

#define INTERFACES_MAX 1024

static int relay = -1;

/* They are read once, because a host can have thousands and a run dials up to PAIRS_MAX times. */
static const struct ifaddrs *own_addresses(void)
{
	static struct ifaddrs *all;

	if (!all && getifaddrs(&all))
		all = NULL;
	return all;
}

static unsigned int interface_with(const struct address *wanted)
{
	struct address address;

	for (const struct ifaddrs *entry = own_addresses(); entry; entry = entry->ifa_next)
		if (entry->ifa_addr && address_from_socket(&address, entry->ifa_addr) &&
		    address_equal(&address, wanted))
			return if_nametoindex(entry->ifa_name);
	return 0;
}

/* Of each interface, the first address that could be the source for `to`. */
static size_t list_sources(const struct address *to, struct tcp_source *sources)
{
	const char *last = "";
	size_t count = 0;

	for (const struct ifaddrs *entry = own_addresses(); entry && count < INTERFACES_MAX;
	     entry = entry->ifa_next) {
		struct address address;

		if (!entry->ifa_addr || !address_from_socket(&address, entry->ifa_addr) ||
		    address_is_ipv4(&address) != address_is_ipv4(to) ||
		    address_is_link_local(&address) || !strcmp(entry->ifa_name, last))
			continue;
		last = entry->ifa_name;
		sources[count++] = (struct tcp_source){ if_nametoindex(last), address };
	}
	return count;
}

static int open_unprivileged(void *context UNUSED, const struct tcp_dial *dial)
{
	return tcp_dial_from(dial, 0);
}

static int open_privileged(void *context UNUSED, const struct tcp_dial *dial)
{
	int fd = -EADDRINUSE;

	for (unsigned int i = 0; fd == -EADDRINUSE && tcp_source_port(i); i++)
		fd = tcp_dial_from(dial, tcp_source_port(i));
	return fd;
}

static int start_race(const struct address *to, bool privileged, struct tcp_race **race)
{
	struct tcp_source sources[INTERFACES_MAX];
	struct tcp_race_plan plan = {
		.dial = { .remote = *to, .segment_size = DIAL_SEGMENT_SIZE },
		.own = sources,
		.own_count = list_sources(to, sources),
		.open = privileged ? open_privileged : open_unprivileged,
	};

	return tcp_race_start(&plan, race);
}

static enum tcp_answer answer_of(int error)
{
	return !error ? TCP_ACCEPTED : error == -ECONNREFUSED ? TCP_REFUSED : TCP_SILENT;
}

struct dial dial_start(const struct address *from, const struct address *to)
{
	struct tcp_race *race = NULL;
	int result;

	if (from)
		result = tcp_dial_from(
			&(struct tcp_dial){ *from, *to, DIAL_SEGMENT_SIZE, interface_with(from) },
			0);
	else
		result = start_race(to, false, &race);
	if (result < 0)
		return (struct dial){ -1, answer_of(result), NULL };
	return (struct dial){ race ? tcp_race_fd(race) : result, TCP_SILENT, race };
}

struct dial dial_start_on_link(unsigned int interface, const struct address *to)
{
	int result = tcp_dial_from(&(struct tcp_dial){ .remote = *to, .interface = interface }, 0);

	return (struct dial){ MAX(result, -1), result < 0 ? answer_of(result) : TCP_SILENT, NULL };
}

static void hang_up(struct dial *dial)
{
	if (dial->race)
		tcp_race_free(dial->race);
	else if (dial->fd >= 0)
		close(dial->fd);
	*dial = (struct dial){ -1, dial->answer, NULL };
}

static void take_answer(struct dial *dial)
{
	int result = dial->race ? tcp_race_step(dial->race) : tcp_dial_result(dial->fd);

	if (result == -EINPROGRESS)
		return;
	if (dial->race && result >= 0)
		close(result);
	dial->answer = answer_of(MIN(result, 0));
	hang_up(dial);
}

void dials_finish(struct dial *dials, size_t count, bool any, usec_t deadline)
{
	struct pollfd fds[PAIRS_MAX];
	bool enough = false;

	while (!enough) {
		size_t waiting = 0;

		for (size_t i = 0; i < count; i++) {
			fds[i] =
				(struct pollfd){ dials[i].fd, dials[i].race ? POLLIN : POLLOUT, 0 };
			waiting += dials[i].fd >= 0;
		}
		if (!waiting || !poll_until(fds, count, deadline))
			break;
		for (size_t i = 0; i < count; i++) {
			if (!fds[i].revents)
				continue;
			take_answer(&dials[i]);
			enough |= any && dials[i].answer == TCP_ACCEPTED;
		}
	}
	for (size_t i = 0; i < count; i++)
		hang_up(&dials[i]);
}

void dial_through_relay(int fd)
{
	relay = fd;
}

int dial_privileged(const struct address *to, usec_t deadline)
{
	struct tcp_race *race;
	int result;

	if (relay >= 0)
		return send(relay, to, sizeof(*to), MSG_NOSIGNAL) < 0 ? -errno : relay;
	result = start_race(to, true, &race);
	if (result)
		return result;
	do {
		struct pollfd ready = { tcp_race_fd(race), POLLIN, 0 };

		result = poll_until(&ready, 1, deadline) ? tcp_race_step(race) : -ETIMEDOUT;
	} while (result == -EINPROGRESS);
	tcp_race_free(race);
	return result;
}
