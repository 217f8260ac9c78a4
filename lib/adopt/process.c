/* Starting the layer in a process, and again in a forked child. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "lib/adopt/cm_relay.h"
#include "lib/adopt/qp.h"

const struct preload *preload;
struct adopted_process process = { .contexts = { &process.contexts, &process.contexts },
				   .reports = { &process.reports, &process.reports } };

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

static void run(bool readable)
{
	if (!__atomic_load_n(&process.client,
			     __ATOMIC_ACQUIRE)) /* the agent has only just started */
		return;
	if (readable)
		cq_sets_take_events();
	cq_sets_deliver_outcomes();
	qp_send_reports();
	raised_events_ring();
	exit_if_program_has_ended();
}

/* rdmactl run has checked the value. The layer has no way to complain of one set by hand. */
static int32_t give_up_ms(void)
{
	const char *text = getenv(ENVIRONMENT_GIVE_UP);
	char *end = NULL;
	long value = text ? strtol(text, &end, 10) : 0;

	return value > 0 && value <= INT32_MAX && !*end ? value : GIVE_UP_DEFAULT_MS;
}

static void connect_to_daemon(void)
{
	struct rdmac *client = NULL;

	list_init(&process.sets_with_outcomes);
	list_init(&process.raised_events);
	process.give_up_ms = give_up_ms();
	process.adopter = (struct adopter){
		.keys = &program_keys,
		.announce = qp_announce,
		.take_message = qp_take_message,
		.reserve = qp_reserve_generation,
		.join = qp_join_generation,
		.activate = qp_activate_generation,
		.leave = qp_leave_generation,
		.on_blocked = qp_on_blocked,
		.release_pd = pd_release_standby,
		.on_outcomes = cq_set_on_outcomes,
		.collect = cq_set_collect,
		.take_shared_receive = srq_take_receive,
		.risks_receive = srq_risks_receive,
		.on_ended = qp_on_generation_ended,
		.keeps_receives = qp_take_ending,
		.post_send = qp_post_send_slowly,
		.post_recv = qp_post_recv_slowly,
		.fd = epoll_create1(EPOLL_CLOEXEC),
		.run = run,
	};
	if (process.adopter.fd >= 0 && client_new(&client, &process.adopter, true))
		close(process.adopter.fd);
	__atomic_store_n(&process.client, client, __ATOMIC_RELEASE);
}

bool process_connect(void)
{
	int saved_errno = errno;
	bool started;

	pthread_mutex_lock(&start_lock);
	if (!process.client)
		connect_to_daemon();
	started = process.client;
	pthread_mutex_unlock(&start_lock);
	errno = saved_errno;
	return started;
}

static void before_fork(void)
{
	pthread_mutex_lock(&start_lock);
	if (process.client)
		process_lock();
}

static void after_fork_in_parent(void)
{
	if (process.client)
		process_unlock();
	pthread_mutex_unlock(&start_lock);
}

static void after_fork_in_child(void)
{
	list_each(context, &process.contexts, struct adopted_context, node)
		context_restore_calls(context);
	objects_after_fork();
	list_init(&process.contexts);
	list_init(&process.reports);
	cm_relay_after_fork();
	if (process.client)
		close(process.adopter.fd);
	process.client = NULL;
	pthread_mutex_unlock(&start_lock);
}

#define CALL_ENTRY(result, name, parameters, arguments) .name = adopt_##name,

__attribute__((visibility("default"))) const struct calls *
rdmad_adopt_start(const struct preload *from)
{
	static const struct calls calls = { ALL_CALLS(CALL_ENTRY) };

	preload = from;
	if (!process_connect())
		return NULL;
	/* After the agent's own handlers, so that a fork takes the client's lock before theirs. */
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
	return &calls;
}
