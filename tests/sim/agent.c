/*
 * Replaces the library's threads with timers, and models both ends of the broker socket.
 *
 * struct agent is the library's end of the socket, and struct daemon_end is the daemon's.
 */
#include "lib/client/agent.h"

#include <poll.h>
#include <string.h>

#include "daemon/core/registration.h"
#include "lib/client/adopter.h"
#include "lib/client/managed/keys.h"
#include "lib/client/resolver.h"
#include "lib/client/watch.h"
#include "lib/client/worker.h"
#include "tests/sim/rc.h"
#include "tests/sim/sockets.h"

#define RECONNECT_INTERVAL (100 * MSEC)
#define REGISTRATION_MAX (20 * MSEC)

struct daemon_end {
	struct client *client;
	struct agent *agent;
	struct mailbox mailbox;
};

struct agent {
	struct list node;
	struct process *process;
	struct rdmac *client;
	struct daemon_end *daemon_end;
	bool connected, alive;
	struct mailbox mailbox;
	struct timer turn, work;
	bool working;
	usec_t next_connect;
	struct list queries;
};

struct query {
	struct list node;
	struct agent *agent;
	struct timer timer;
	char name[HOST_NAME_SIZE];
	struct resolution result;
};

static struct list agents = { &agents, &agents };
static struct process *starting;

void process_enter(struct process *process)
{
	world.acting = process->host;
	if (process->on_enter)
		process->on_enter(process);
}

static bool daemon_can_receive(struct mailbox *mailbox)
{
	return daemon_runs(host_of(owner_of(mailbox, struct daemon_end, mailbox)->client->core));
}

static void daemon_receive(struct mailbox *mailbox, const void *bytes, size_t size)
{
	struct client *client = owner_of(mailbox, struct daemon_end, mailbox)->client;

	if (size)
		client_receive(client, bytes, size);
	else
		client_lost(client);
}

static void post(struct mailbox *mailbox, const struct agent *agent,
		 const struct broker_message *message)
{
	uint8_t bytes[BROKER_MESSAGE_MAX];
	int size = broker_encode(message, bytes, sizeof(bytes));

	REQUIRE(size > 0, "a broker message of type %u cannot be encoded", message->type);
	REQUIRE(message->type != BROKER_BYE || world.may_refuse, "the daemon refused the library");
	if (world.verbose)
		trace("%s: pid %u %s type %u %.8s attempt %u %s", agent->process->host->name,
		      agent->process->pid, message->type >= BROKER_WELCOME ? "receives" : "sends",
		      message->type, id_format(&message->end.id).text, message->attempt,
		      fault_reason_id(&message->fault));
	mailbox_post(mailbox, bytes, size);
}

void io_client_send(struct client *client, const struct broker_message *message)
{
	struct daemon_end *daemon_end = client->io;

	if (daemon_end->agent)
		post(&daemon_end->agent->mailbox, daemon_end->agent, message);
}

void io_client_close(struct client *client)
{
	struct daemon_end *daemon_end = client->io;
	struct agent *agent = daemon_end->agent;

	if (agent) {
		if (chance(30)) /* the last messages were still in the daemon's own queue */
			mailbox_close(&agent->mailbox);
		mailbox_post(&agent->mailbox, NULL, 0);
		agent->daemon_end = NULL;
	}
	mailbox_close(&daemon_end->mailbox);
	object_free(daemon_end);
}

bool io_client_has_unread_input(const struct client *client)
{
	const struct daemon_end *daemon_end = client->io;

	return !list_empty(&daemon_end->mailbox.messages);
}

bool io_client_alive(struct core *core UNUSED, const struct identity *identity)
{
	list_each(agent, &agents, struct agent, node)
		if (identity->pid ? agent->process->pid == identity->pid
				  : agent->client->token == identity->token)
			return agent->alive;
	return false;
}

void agent_send(struct agent *agent, const struct broker_message *message)
{
	if (agent->daemon_end)
		post(&agent->daemon_end->mailbox, agent, message);
}

void agent_flush(struct agent *agent UNUSED)
{
}

void agent_wake(struct agent *agent)
{
	if (agent && !(timer_running(&agent->turn) && agent->turn.due <= world.now + 20))
		timer_start(&agent->turn, 20);
}

bool agent_sees_device(struct ibv_context *context)
{
	return model_device_lives(context);
}

void agents_wake(struct host *host)
{
	list_each(agent, &agents, struct agent, node)
		if (agent->process->host == host)
			agent_wake(agent);
}

static void connect_to_daemon(struct agent *agent)
{
	struct host *host = agent->process->host;
	struct daemon_end *daemon_end;

	agent->next_connect = world.now + RECONNECT_INTERVAL;
	if (!daemon_runs(host))
		return;
	daemon_end = object_new(sizeof(*daemon_end));
	daemon_end->agent = agent;
	mailbox_open(&daemon_end->mailbox, daemon_can_receive, daemon_receive);
	daemon_end->client = client_accept(
		host->core, daemon_end,
		&(struct identity){ .uid = agent->process->uid, .pid = agent->process->pid });
	if (!daemon_end->client) {
		object_free(daemon_end);
		return;
	}
	agent->daemon_end = daemon_end;
	agent->connected = true;
	client_on_connect(agent->client);
}

static bool adopter_is_readable(const struct rdmac *client)
{
	return client->adopter &&
	       poll(&(struct pollfd){ client->adopter->fd, POLLIN, 0 }, 1, 0) > 0;
}

void process_check_fd(struct process *process)
{
	if (adopter_is_readable(process->client))
		agent_wake(process->client->agent);
}

static void take_turn(void *owner)
{
	struct agent *agent = owner;
	usec_t next = world.now + PAUSED_POLL;

	if (!agent->process->stopped) {
		process_enter(agent->process);
		pthread_mutex_lock(&agent->client->lock);
		if (!agent->connected && world.now >= agent->next_connect)
			connect_to_daemon(agent);
		if (agent->client->adopter)
			agent->client->adopter->run(adopter_is_readable(agent->client));
		list_each(device, &agent->client->devices, struct device, node)
			watch_device(agent->client, device);
		next = MIN(watch_run(agent->client),
			   agent->connected ? NEVER : agent->next_connect);
		pthread_mutex_unlock(&agent->client->lock);
		process_check_fd(agent->process);
	}
	if (next != NEVER && !timer_running(&agent->turn))
		timer_start(&agent->turn, MAX(next - world.now, 0));
}

/* A test may call world_run() from inside this step, to simulate a slow registration. */
static void work(void *owner)
{
	struct agent *agent = owner;
	bool more = true;

	if (agent->working)
		return;
	if (!agent->process->stopped) {
		process_enter(agent->process);
		agent->working = true;
		pthread_mutex_lock(&agent->client->lock);
		more = keys_work(agent->client);
		pthread_mutex_unlock(&agent->client->lock);
		agent->working = false;
	}
	if (more)
		timer_start(&agent->work, 1 + random_below(REGISTRATION_MAX));
}

int worker_wake(struct rdmac *client)
{
	if (!timer_running(&client->agent->work))
		timer_start(&client->agent->work, latency());
	return 0;
}

void worker_stop(struct rdmac *client)
{
	timer_stop(&client->agent->work);
}

static void query_free(struct query *query)
{
	timer_stop(&query->timer);
	list_remove(&query->node);
	object_free(query);
}

static void finish_query(void *owner)
{
	struct query *query = owner;
	struct rdmac *client = query->agent->client;

	if (query->agent->process->stopped) {
		timer_start(&query->timer, PAUSED_POLL);
		return;
	}
	pthread_mutex_lock(&client->lock);
	client_on_resolved(client, query->name, &query->result);
	pthread_mutex_unlock(&client->lock);
	query_free(query);
}

/* As for the daemon: an unused address, followed by the host's management address. */
static usec_t look_up_on_host(const char *name, struct resolution *result)
{
	address_parse(&result->addresses[0], "192.0.2.1");
	for (const struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		if (!strcmp(host->name, name)) {
			result->addresses[1] = host->nics[MANAGEMENT].address;
			result->count = 2;
		}
	result->unknown = !result->count;
	return latency();
}

int resolver_ask(struct rdmac *client, const char *name)
{
	struct agent *agent = client->agent;
	struct query *query;

	list_each(other, &agent->queries, struct query, node)
		if (!strcmp(other->name, name))
			return 0;
	query = object_new(sizeof(*query));
	query->agent = agent;
	TEXT_COPY(query->name, name);
	list_init(&query->node);
	list_append(&agent->queries, &query->node);
	timer_init(&query->timer, &world.timers, finish_query, query);
	timer_start(&query->timer, agent->process->look_up
					   ? agent->process->look_up(name, &query->result)
					   : look_up_on_host(name, &query->result));
	return 0;
}

static bool library_can_receive(struct mailbox *mailbox)
{
	return !owner_of(mailbox, struct agent, mailbox)->process->stopped;
}

static void library_receive(struct mailbox *mailbox, const void *bytes, size_t size)
{
	struct agent *agent = owner_of(mailbox, struct agent, mailbox);

	process_enter(agent->process);
	pthread_mutex_lock(&agent->client->lock);
	if (size) {
		REQUIRE(client_on_message(agent->client, bytes, size) || world.may_refuse,
			"the library hung up");
	} else {
		agent->connected = false;
		client_on_disconnect(agent->client);
	}
	pthread_mutex_unlock(&agent->client->lock);
	agent_wake(agent);
}

int agent_start(struct rdmac *client, bool needs_daemon UNUSED)
{
	struct agent *agent = object_new(sizeof(*agent));

	agent->process = starting;
	agent->client = client;
	agent->alive = true;
	list_init(&agent->node);
	list_init(&agent->queries);
	list_append(&agents, &agent->node);
	mailbox_open(&agent->mailbox, library_can_receive, library_receive);
	timer_init(&agent->turn, &world.timers, take_turn, agent);
	timer_init(&agent->work, &world.timers, work, agent);
	client->agent = agent;
	agent_wake(agent);
	return 0;
}

void process_cut_off(struct process *process)
{
	struct agent *agent = process->client->agent;

	if (agent->daemon_end) {
		mailbox_post(&agent->daemon_end->mailbox, NULL, 0);
		agent->daemon_end->agent = NULL;
	}
	agent->daemon_end = NULL;
	agent->alive = false;
}

void agent_stop(struct agent *agent)
{
	process_cut_off(agent->process);
	mailbox_close(&agent->mailbox);
	timer_stop(&agent->turn);
	list_each(query, &agent->queries, struct query, node)
		query_free(query);
	list_remove(&agent->node);
	object_free(agent);
}

void process_begin(struct process *process, struct host *host)
{
	*process =
		(struct process){ .host = host, .pid = 1 + random_below(INT32_MAX), .uid = 1000 };
	starting = process;
	world.acting = host;
}

int process_try_start(struct process *process, struct host *host)
{
	process_begin(process, host);
	return rdmac_open_start(&process->client);
}

void process_start(struct process *process, struct host *host)
{
	REQUIRE(!process_try_start(process, host), "%s", rdmac_last_error());
}

void process_end(struct process *process)
{
	rdmac_close(process->client);
	process->client = NULL;
}

void process_delay(struct process *process, usec_t delay)
{
	process->client->agent->daemon_end->mailbox.last_due = world.now + delay;
}

void process_lose_socket(struct process *process)
{
	struct daemon_end *daemon_end = process->client->agent->daemon_end;

	if (daemon_end && daemon_runs(process->host))
		client_lost(daemon_end->client);
}
