/* Opening and closing a client, and its session with the daemon. */
#include "lib/client/client.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/system.h"
#include "lib/client/agent.h"
#include "lib/client/conn.h"
#include "lib/client/domain.h"
#include "lib/client/error.h"
#include "lib/client/event.h"
#include "lib/client/group.h"
#include "lib/client/listener.h"
#include "lib/client/managed/managed.h"
#include "lib/client/resolver.h"
#include "lib/client/watch.h"
#include "lib/client/worker.h"

#define WELCOME_TIMEOUT_MS 5000

const char *rdmac_version(void)
{
	return RDMAD_VERSION;
}

int client_check(const struct rdmac *client)
{
	if (!client)
		return error_set(-EINVAL, "the handle is NULL");
	if (client->forked)
		return error_set(
			-ECHILD,
			"a forked child cannot use its parent's handles: open a new client");
	return 0;
}

int client_enter(struct rdmac *client)
{
	int error = client_check(client);

	if (!error)
		pthread_mutex_lock(&client->lock);
	return error;
}

int client_leave(struct rdmac *client, int result)
{
	pthread_mutex_unlock(&client->lock);
	return result;
}

void daemon_send(struct rdmac *client, const struct broker_message *message)
{
	if (client->registered)
		agent_send(client->agent, message);
}

struct fault client_daemon_fault(const struct rdmac *client)
{
	return client->daemon_fault.reason ? client->daemon_fault : FAULT(REASON_DAEMON_SILENT);
}

bool client_excludes(const struct rdmac *client, uint32_t device_id)
{
	for (unsigned int i = 0; i < client->excluded.count; i++)
		if (client->excluded.ids[i] == device_id)
			return true;
	return false;
}

void attention_add(struct rdmac *client, struct list *list, struct list *node)
{
	pthread_mutex_lock(&client->attention_lock);
	list_append(list, node);
	pthread_mutex_unlock(&client->attention_lock);
	agent_wake(client->agent);
}

void attention_remove(struct rdmac *client, struct list *node)
{
	pthread_mutex_lock(&client->attention_lock);
	list_remove(node);
	pthread_mutex_unlock(&client->attention_lock);
}

void *attention_take(struct rdmac *client, struct list *list, size_t offset)
{
	void *item;

	pthread_mutex_lock(&client->attention_lock);
	item = list_take(list, offset);
	pthread_mutex_unlock(&client->attention_lock);
	return item;
}

void client_on_connect(struct rdmac *client)
{
	if (client->daemon_fault.reason == REASON_NO_DAEMON)
		client->daemon_fault = FAULT(REASON_NONE);
	agent_send(client->agent, &(struct broker_message){ .type = BROKER_HELLO,
							    .version_min = BROKER_VERSION_MIN,
							    .version_max = BROKER_VERSION_MAX,
							    .features = BROKER_FEATURES,
							    .token = client->token });
}

void client_on_disconnect(struct rdmac *client)
{
	client->registered = client->asked_to_resolve = false;
	if (!client->daemon_fault.reason)
		client->daemon_fault = FAULT(REASON_NO_DAEMON);
	list_each(conn, &client->conns, struct rdmac_conn, node)
		conn_drop_candidate(conn);
	pthread_cond_broadcast(&client->changed);
}

/* A first daemon and a restarted one are treated alike: each is told of everything that is open. */
static void on_welcome(struct rdmac *client, const struct broker_message *welcome)
{
	client->daemon_features = welcome->features;
	client->excluded = welcome->excluded;
	client->registered = true;
	client->reports_traffic = false;
	client->daemon_fault = FAULT(REASON_NONE);
	list_each(listener, &client->listeners, struct rdmac_listener, node)
		listener_register(listener);
	list_each(conn, &client->conns, struct rdmac_conn, node)
		conn_register(conn);
	daemon_send(client, &(struct broker_message){ .type = BROKER_SYNCED });
	pthread_cond_broadcast(&client->changed);
}

void client_on_resolved(struct rdmac *client, const char *name, const struct resolution *result)
{
	struct broker_message answer = { .type = BROKER_RESOLVED, .resolution = *result };

	TEXT_COPY(answer.host, name);
	/* The daemon that asked may since have been replaced by one of release 0.1.0. */
	if (client->asked_to_resolve)
		daemon_send(client, &answer);
}

static void on_resolve(struct rdmac *client, const char *name)
{
	client->asked_to_resolve = true;
	if (resolver_ask(client, name)) /* the daemon will ask again */
		client_on_resolved(client, name, &(struct resolution){ .unknown = false });
}

bool client_on_message(struct rdmac *client, const void *bytes, size_t size)
{
	struct broker_message message;
	bool valid = broker_decode(&message, bytes, size) >= 0 && message.type >= BROKER_WELCOME;

	if (valid && message.type == BROKER_BYE) {
		client->daemon_fault = message.fault;
		return false;
	}
	if (!valid || (message.type == BROKER_WELCOME) == client->registered) {
		client->daemon_fault = FAULT(REASON_PROTOCOL);
		return false;
	}
	if (message.type == BROKER_WELCOME)
		on_welcome(client, &message);
	else if (message.type == BROKER_NUDGE)
		daemon_send(client, &(struct broker_message){ .type = BROKER_AWAKE });
	else if (message.type == BROKER_RESOLVE)
		on_resolve(client, message.host);
	else if (message.type == BROKER_WATCH_TRAFFIC)
		watch_traffic(client);
	else if (message.type == BROKER_LISTENING || message.type == BROKER_REQUEST)
		listeners_on_message(client, &message);
	else
		conns_on_message(client, &message);
	return true;
}

static void client_free(struct rdmac *client)
{
	events_free_all(client);
	list_each(listener, &client->listeners, struct rdmac_listener, node)
		listener_destroy(listener);
	list_each(conn, &client->conns, struct rdmac_conn, node) {
		conn->references++; /* freeing a private group destroys its generations */
		managed_free(conn);
	}
	list_each(generation, &client->generations, struct rdmac_lease, node)
		generation_destroy(generation);
	list_each(conn, &client->conns, struct rdmac_conn, node)
		conn_destroy(conn);
	list_each(group, &client->groups, struct rdmac_group, node)
		group_destroy(group);
	list_each(domain, &client->domains, struct rdmac_domain, node)
		domain_destroy(domain);
	list_each(device, &client->devices, struct device, node)
		device_close(device);
	notifier_close(&client->event_notifier);
	pthread_cond_destroy(&client->changed);
	pthread_cond_destroy(&client->worker_woken);
	pthread_mutex_destroy(&client->attention_lock);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

int client_new(struct rdmac **out, const struct adopter *adopter, bool needs_daemon)
{
	struct rdmac *client = calloc(1, sizeof(*client));
	int error;

	if (!client)
		return error_cannot(-ENOMEM, "open the library");
	client->adopter = adopter;
	pthread_mutex_init(&client->lock, NULL);
	pthread_mutex_init(&client->attention_lock, NULL);
	condition_init(&client->changed);
	condition_init(&client->worker_woken);
	system_random(&client->token, sizeof(client->token));
	client->daemon_fault = FAULT(REASON_NO_DAEMON);
	client->next_deadline = NEVER;
	list_init(&client->conns);
	list_init(&client->listeners);
	list_init(&client->generations);
	list_init(&client->groups);
	list_init(&client->domains);
	list_init(&client->devices);
	list_init(&client->events);
	list_init(&client->events_taken);
	list_init(&client->attention);
	list_init(&client->watched);
	list_init(&client->in_service);
	list_init(&client->confirming);
	list_init(&client->sampled);
	list_init(&client->closing);
	list_init(&client->key_jobs);

	error = rdmac_domain_new(client, &client->default_domain);
	if (!error)
		error = agent_start(client, needs_daemon);
	if (error)
		client_free(client);
	else
		*out = client;
	return error;
}

int rdmac_open_start(struct rdmac **client)
{
	return client ? client_new(client, NULL, false) : ERROR_NULL();
}

int rdmac_open(struct rdmac **out)
{
	struct wait wait = wait_begin(WELCOME_TIMEOUT_MS);
	struct rdmac *client = NULL;
	struct fault fault;
	int error = out ? client_new(&client, NULL, true) : ERROR_NULL();

	if (!client)
		return error;
	pthread_mutex_lock(&client->lock);
	while (!client->registered && !client->daemon_fault.reason &&
	       wait_on(&wait, &client->changed, &client->lock))
		continue;
	fault = client->registered ? FAULT(REASON_NONE) : client_daemon_fault(client);
	pthread_mutex_unlock(&client->lock);
	if (!fault.reason) {
		*out = client;
		return 0;
	}
	rdmac_close(client);
	return error_set(fault_errno(&fault), "cannot use rdmad: %s", fault_describe(&fault).text);
}

void rdmac_close(struct rdmac *client)
{
	if (!client || client->forked)
		return;
	worker_stop(client);
	/*
	 * The daemon closes the remaining connections and listeners when it finds the client gone.
	 */
	agent_stop(client->agent);
	client->agent = NULL;
	client->registered = false;
	client_free(client);
}
