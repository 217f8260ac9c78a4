/*
 * lab-cm-relay CASE ADDRESS PORT
 *
 * Runs one case of lib/adopt/cm_relay.c against the real librdmacm. It connects, prints
 * "connected", and waits for a line, so that the test can break the rail. A failed check exits 1.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/adopt/cm_relay.h"
#include "lib/base/util.h"

#define EVENT_WAIT_MS 10000
#define QUIET_MS 300

#define CHECK(condition) check(condition, #condition, __LINE__)

static struct preload hooks;
const struct preload *preload = &hooks;

static struct rdma_event_channel *own_channel;
static struct rdma_cm_id *own_id;
static struct ibv_qp *qp;

#define FIND_REAL(result, name, parameters, arguments) hooks.real.name = find_real(#name);

static void *find_real(const char *name)
{
	return dlsym(RTLD_NEXT, name);
}

static void check(bool holds, const char *condition, int line)
{
	if (holds)
		return;
	fprintf(stderr, "line %d: %s is false (errno: %s)\n", line, condition, strerror(errno));
	exit(1);
}

static void pause_at(const char *step)
{
	char line[64];

	puts(step);
	fflush(stdout);
	CHECK(fgets(line, sizeof(line), stdin));
}

static bool is_readable(int timeout_ms)
{
	return poll(&(struct pollfd){ own_channel->fd, POLLIN, 0 }, 1, timeout_ms) == 1;
}

static struct rdma_cm_event *get_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	CHECK(is_readable(EVENT_WAIT_MS));
	CHECK(!rdma_get_cm_event(own_channel, &event));
	CHECK(event->event == type && event->id == own_id && !event->status);
	return event;
}

static void expect(enum rdma_cm_event_type type)
{
	CHECK(!rdma_ack_cm_event(get_event(type)));
}

/* The CM's own TIMEWAIT_EXIT may come. */
static void expect_no_more(void)
{
	struct rdma_cm_event *event;

	CHECK(!fcntl(own_channel->fd, F_SETFL, O_NONBLOCK));
	is_readable(QUIET_MS);
	while (!rdma_get_cm_event(own_channel, &event)) {
		CHECK(event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT && event->id == own_id);
		CHECK(!rdma_ack_cm_event(event));
	}
	CHECK(errno == EAGAIN);
}

static void destroy(void)
{
	cm_relay_forget(qp);
	rdma_destroy_ep(own_id);
}

static void relayed(void)
{
	cm_relay_disconnect(qp);
	cm_relay_disconnect(qp);
	expect(RDMA_CM_EVENT_DISCONNECTED);
	cm_relay_disconnect(qp);
	CHECK(!rdma_disconnect(own_id));
	expect_no_more();
	destroy();
}

static void away(void)
{
	cm_relay_set_away(qp, true);
	CHECK(!is_readable(QUIET_MS));
	CHECK(!rdma_disconnect(own_id));
	expect(RDMA_CM_EVENT_DISCONNECTED);
	expect_no_more();
	destroy();
}

static void away_later(void)
{
	CHECK(!rdma_disconnect(own_id));
	cm_relay_set_away(qp, true);
	expect(RDMA_CM_EVENT_DISCONNECTED);
	destroy();
}

static void pending(void)
{
	cm_relay_disconnect(qp);
	CHECK(is_readable(EVENT_WAIT_MS));
	destroy();
	CHECK(!is_readable(0));
}

static void *destroy_in_thread(void *unused)
{
	destroy();
	return unused;
}

static void unacknowledged(void)
{
	struct rdma_cm_event *event;
	pthread_t thread;

	cm_relay_disconnect(qp);
	event = get_event(RDMA_CM_EVENT_DISCONNECTED);
	CHECK(!pthread_create(&thread, NULL, destroy_in_thread, NULL));
	poll(NULL, 0, QUIET_MS);
	CHECK(pthread_tryjoin_np(thread, NULL) == EBUSY);
	CHECK(!rdma_ack_cm_event(event));
	CHECK(!pthread_join(thread, NULL));
}

static void migrated(void)
{
	struct rdma_event_channel *next = rdma_create_event_channel();

	cm_relay_disconnect(qp);
	CHECK(is_readable(EVENT_WAIT_MS));
	CHECK(next && !rdma_migrate_id(own_id, next));
	CHECK(!is_readable(0));
	rdma_destroy_event_channel(own_channel);
	own_channel = next;
	expect(RDMA_CM_EVENT_DISCONNECTED);
	expect_no_more();
	destroy();
}

static void synchronous(void)
{
	CHECK(!rdma_migrate_id(own_id, NULL));
	cm_relay_set_away(qp, true);
	CHECK(!rdma_disconnect(own_id));
	CHECK(own_id->event->event == RDMA_CM_EVENT_DISCONNECTED && own_id->event->id == own_id);
	destroy();
}

static void synchronous_relayed(void)
{
	CHECK(!rdma_migrate_id(own_id, NULL));
	own_channel = own_id->channel;
	cm_relay_disconnect(qp);
	expect(RDMA_CM_EVENT_DISCONNECTED);
	CHECK(!rdma_disconnect(own_id));
	destroy();
}

/* The old fd then leads to a new channel, which a relay must not write to. */
static void channel_destroyed(void)
{
	int fd = own_channel->fd;

	rdma_destroy_event_channel(own_channel);
	own_channel = rdma_create_event_channel();
	CHECK(own_channel && dup2(own_channel->fd, fd) == fd);
	cm_relay_disconnect(qp);
	CHECK(!is_readable(QUIET_MS));
}

static void relay_first(void)
{
	cm_relay_disconnect(qp);
	expect(RDMA_CM_EVENT_DISCONNECTED);
	pause_at("waiting for the peer to exit");
	CHECK(is_readable(EVENT_WAIT_MS));
	expect_no_more();
	destroy();
}

static void cm_first(void)
{
	pause_at("waiting for the peer to exit");
	CHECK(is_readable(EVENT_WAIT_MS));
	cm_relay_disconnect(qp);
	expect(RDMA_CM_EVENT_DISCONNECTED);
	CHECK(!is_readable(QUIET_MS));
	destroy();
}

/* The program names the QP by its number, as one does that makes the QP itself. */
static void connect_by_number(void)
{
	struct rdma_conn_param param = { .retry_count = 6, .qp_num = qp->qp_num };

	own_id->qp = NULL;
	CHECK(!rdma_connect(own_id, &param));
	expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
	CHECK(!rdma_establish(own_id));
	own_id->qp = qp;
}

static void connect_to(const char *host, const char *port, bool by_number)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 } };

	CHECK(!rdma_getaddrinfo(host, port, &hints, &address));
	CHECK(!rdma_create_ep(&own_id, address, NULL, &attr));
	rdma_freeaddrinfo(address);
	qp = own_id->qp;
	own_channel = rdma_create_event_channel();
	CHECK(own_channel && !rdma_migrate_id(own_id, own_channel));
	if (by_number) {
		connect_by_number();
	} else {
		CHECK(!rdma_connect(own_id, NULL));
		expect(RDMA_CM_EVENT_ESTABLISHED);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
		bool by_number;
	} cases[] = {
		{ "relayed", relayed, false },
		{ "own-qp", relayed, true },
		{ "away", away, false },
		{ "away-later", away_later, false },
		{ "pending", pending, false },
		{ "unacknowledged", unacknowledged, false },
		{ "migrated", migrated, false },
		{ "synchronous", synchronous, false },
		{ "synchronous-relayed", synchronous_relayed, false },
		{ "channel-destroyed", channel_destroyed, false },
		{ "relay-first", relay_first, false },
		{ "cm-first", cm_first, false },
	};

	CM_CALLS(FIND_REAL)
	CM_VOID_CALLS(FIND_REAL)
	hooks.find_cm_call = find_real;
	for (size_t i = 0; argc == 4 && i < ARRAY_SIZE(cases); i++) {
		if (strcmp(argv[1], cases[i].name) != 0)
			continue;
		connect_to(argv[2], argv[3], cases[i].by_number);
		pause_at("connected");
		cases[i].run();
		return 0;
	}
	fputs("Usage: lab-cm-relay CASE ADDRESS PORT\n", stderr);
	return 2;
}
