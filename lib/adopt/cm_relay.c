/*
 * Only the kernel can make an event channel readable. So a relay creates a hidden id on the
 * program's channel, and resolves the loopback address with it, which needs no link and sends no
 * packet. The event that results is rewritten to DISCONNECTED for the program's id. Whichever
 * DISCONNECTED comes first is delivered, and the other is discarded.
 *
 * To librdmacm the rewritten event still belongs to the hidden id, so destroying that id withdraws
 * the event if it is pending, and waits if it is unacknowledged. Doing that before the program's id
 * is destroyed or migrated gives those calls their usual meaning.
 *
 * librdmacm's own calls to these functions come here on some distributions and not on others. It
 * makes them for synchronous ids, which wait for their event inside the call that causes it.
 *
 * One lock covers this file. It is held to create and resolve a hidden id, which neither waits nor
 * calls verbs, and is released for every other call to librdmacm.
 */
#include "lib/adopt/cm_relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>

#include "lib/base/list.h"
#include "lib/base/table.h"

#define RESOLVE_TIMEOUT_MS 1000

/* A QP may belong to another context than its id does. */
struct qp_key {
	const struct ibv_device *device;
	uintptr_t qp_num;
};

/* An id of the program's, from rdma_connect() or rdma_accept() until it is destroyed. */
struct relay {
	struct rdma_cm_id *id;
	struct rdma_event_channel *channel; /* NULL while the id is migrated or destroyed */
	struct qp_key qp;

	bool away;
	bool disconnected; /* by the program */
	bool due;	   /* the program must get DISCONNECTED, whatever the CM does */
	bool delivered;

	bool disconnecting; /* `thread` is inside rdma_disconnect(), with the event due */
	bool wait_skipped;  /* and that call's wait for an event was refused */
	pthread_t thread;

	struct rdma_cm_id *hidden;
	void *hidden_context;	     /* the relay's own address */
	bool hidden_resolved;	     /* its event is pending, or has been read */
	bool hidden_busy;	     /* a thread is destroying it */
	struct rdma_cm_event *event; /* rewritten, and not yet acknowledged */

	struct table_entry by_id, by_qp, by_context;
	struct list node;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct table by_id, by_qp, by_context;
static struct list relays = { &relays, &relays };
static __typeof__(rdma_create_id) *create_id;
static __typeof__(rdma_resolve_addr) *resolve_addr;

static __thread int saved_cancel_state, saved_errno;

#define REAL(name) ((__typeof__(name) *)preload->find_cm_call(#name))

/* Programs cancel their event threads, and read errno after a call that failed. */
static void lock(void)
{
	saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_cancel_state);
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(saved_cancel_state, NULL);
	errno = saved_errno;
}

static struct relay *find_by_pointer(const struct table *table, const void *pointer)
{
	return table_find(table, (const void *)&pointer, sizeof(pointer));
}

static struct relay *find_by_qp(const struct ibv_qp *qp)
{
	struct qp_key key = { qp->context->device, qp->qp_num };

	return table_find(&by_qp, &key, sizeof(key));
}

/* NULL also if another call is already migrating or destroying the id. */
static struct relay *find_by_id(const struct rdma_cm_id *id)
{
	struct relay *relay = find_by_pointer(&by_id, id);

	return relay && relay->channel ? relay : NULL;
}

static void relay_free(struct relay *relay)
{
	table_remove(&by_id, &relay->by_id);
	table_remove(&by_qp, &relay->by_qp);
	table_remove(&by_context, &relay->by_context);
	list_remove(&relay->node);
	free(relay);
}

static struct relay *relay_new(struct rdma_cm_id *id)
{
	struct relay *relay = calloc(1, sizeof(*relay));
	struct relay *old = find_by_pointer(&by_id, id);

	/* An id that had this address has been freed, and its destroyer will free its relay. */
	if (old)
		table_remove(&by_id, &old->by_id);
	if (!relay)
		return NULL;
	relay->id = id;
	relay->channel = id->channel;
	relay->hidden_context = relay;
	list_init(&relay->node);
	list_append(&relays, &relay->node);
	if (table_add(&by_id, &relay->by_id, relay, (void *)&relay->id, sizeof(void *)) ||
	    table_add(&by_context, &relay->by_context, relay, (void *)&relay->hidden_context,
		      sizeof(void *))) {
		relay_free(relay);
		return NULL;
	}
	return relay;
}

static void relay_set_qp(struct relay *relay, struct qp_key key)
{
	struct relay *old = table_find(&by_qp, &key, sizeof(key));

	if (old)
		table_remove(&by_qp, &old->by_qp);
	table_remove(&by_qp, &relay->by_qp);
	relay->qp = key;
	table_add(&by_qp, &relay->by_qp, relay, &relay->qp, sizeof(relay->qp));
}

/* Without memory the id has no relay, and behaves as it would without the layer. */
static void remember(struct rdma_cm_id *id, const struct rdma_conn_param *param)
{
	__typeof__(create_id) create = REAL(rdma_create_id);
	__typeof__(resolve_addr) resolve = REAL(rdma_resolve_addr);
	struct relay *relay;

	if (!create || !resolve || !id->verbs || id->qp_type != IBV_QPT_RC || (!id->qp && !param))
		return;
	lock();
	create_id = create;
	resolve_addr = resolve;
	relay = find_by_id(id);
	if (!relay)
		relay = relay_new(id);
	if (relay)
		relay_set_qp(relay, (struct qp_key){ id->verbs->device,
						     id->qp ? id->qp->qp_num : param->qp_num });
	unlock();
}

/* Queues the event if it is due. After a failure, the next change to the relay tries again. */
static void queue_event(struct relay *relay)
{
	struct sockaddr_in loopback = { .sin_family = AF_INET,
					.sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	relay->due |= relay->away && relay->disconnected;
	if (!relay->due || relay->delivered || relay->hidden_resolved || !relay->channel)
		return;
	if (!relay->hidden &&
	    create_id(relay->channel, &relay->hidden, relay->hidden_context, RDMA_PS_TCP))
		return;
	relay->hidden_resolved = !resolve_addr(relay->hidden, NULL, (struct sockaddr *)&loopback,
					       RESOLVE_TIMEOUT_MS);
}

/* Acknowledges `event` first, unless that is NULL. Releases the lock meanwhile. */
static void destroy_hidden(struct relay *relay, struct rdma_cm_event *event)
{
	relay->hidden_busy = true;
	pthread_mutex_unlock(&mutex);
	if (event)
		preload->real.rdma_ack_cm_event(event);
	preload->real.rdma_destroy_id(relay->hidden);
	pthread_mutex_lock(&mutex);
	relay->hidden = NULL;
	relay->event = NULL;
	relay->hidden_resolved = false;
	relay->hidden_busy = false;
	pthread_cond_broadcast(&changed);
}

static bool in_own_disconnect(const struct relay *relay)
{
	return relay->disconnecting && pthread_equal(relay->thread, pthread_self());
}

static struct relay *find_by_hidden(const struct rdma_cm_id *id)
{
	struct relay *relay = find_by_pointer(&by_context, id->context);

	return relay && relay->hidden == id ? relay : NULL;
}

/* Returns whether the program gets the event. */
static bool filter_hidden_event(struct relay *relay, struct rdma_cm_event *event)
{
	/* The program may destroy the QP on this event, so rdma_disconnect() must be done with it.
	 */
	while (relay->disconnecting && !in_own_disconnect(relay))
		pthread_cond_wait(&changed, &mutex);
	if (relay->delivered)
		return false;
	relay->delivered = true;
	relay->event = event;
	*event = (struct rdma_cm_event){ .id = relay->id, .event = RDMA_CM_EVENT_DISCONNECTED };
	return true;
}

/* The same, for any event. */
static bool filter_event(struct rdma_cm_event *event)
{
	struct relay *relay = find_by_hidden(event->id);

	if (relay)
		return filter_hidden_event(relay, event);
	relay = find_by_pointer(&by_id, event->id);
	if (!relay || event->event != RDMA_CM_EVENT_DISCONNECTED)
		return true;
	if (relay->delivered)
		return !relay->due;
	relay->delivered = true;
	if (relay->hidden && !relay->hidden_busy)
		destroy_hidden(relay, NULL);
	return true;
}

/* The relay whose rdma_disconnect() this thread is in, if the program has had its event. */
static __thread struct relay *nothing_to_wait_for;

int adopt_rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	/* A synchronous id would wait for the CM's timeouts. */
	if (nothing_to_wait_for) {
		nothing_to_wait_for->wait_skipped = true;
		errno = EAGAIN;
		return -1;
	}
	for (;;) {
		struct rdma_cm_event *next;
		int result = preload->real.rdma_get_cm_event(channel, event ? &next : NULL);
		bool wanted;

		if (result || !event)
			return result;
		lock();
		wanted = filter_event(next);
		unlock();
		if (wanted) {
			*event = next;
			return 0;
		}
		preload->real.rdma_ack_cm_event(next);
	}
}

int adopt_rdma_ack_cm_event(struct rdma_cm_event *event)
{
	struct relay *relay;
	bool relayed;

	if (!event || event->event != RDMA_CM_EVENT_DISCONNECTED)
		return preload->real.rdma_ack_cm_event(event);
	lock();
	relay = find_by_id(event->id);
	relayed = relay && relay->event == event && !relay->hidden_busy;
	/* The hidden id holds a device open, so it is not kept until the program's is destroyed. */
	if (relayed)
		destroy_hidden(relay, event);
	unlock();
	return relayed ? 0 : preload->real.rdma_ack_cm_event(event);
}

int adopt_rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	remember(id, param);
	return preload->real.rdma_connect(id, param);
}

int adopt_rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	remember(id, param);
	return preload->real.rdma_accept(id, param);
}

/* The event is queued first, because a synchronous id waits for it inside the real call. */
static struct relay *begin_disconnect(struct rdma_cm_id *id)
{
	struct relay *relay = find_by_id(id);

	if (!relay)
		return NULL;
	relay->disconnected = true;
	queue_event(relay);
	if (!relay->due || relay->disconnecting)
		return NULL;
	relay->disconnecting = true;
	relay->wait_skipped = false;
	relay->thread = pthread_self();
	nothing_to_wait_for = relay->delivered ? relay : NULL;
	return relay;
}

static void end_disconnect(void *argument)
{
	struct relay *relay = argument;

	lock();
	nothing_to_wait_for = NULL;
	relay->disconnecting = false;
	pthread_cond_broadcast(&changed);
	unlock();
}

/* A synchronous id has the hidden id's event unfiltered, if librdmacm read it directly. */
static void filter_stored_event(struct relay *relay)
{
	struct rdma_cm_event *event = relay->id->event;

	lock();
	if (event && event->id == relay->hidden)
		filter_hidden_event(relay, event);
	else if (event && event->event == RDMA_CM_EVENT_DISCONNECTED)
		relay->delivered = true;
	unlock();
}

/* pthread_cleanup_push() calls setjmp(), so inlining this could clobber the caller's variables. */
static __attribute__((noinline)) int disconnect_with_event_due(struct relay *relay)
{
	int result;

	pthread_cleanup_push(end_disconnect, relay);
	result = preload->real.rdma_disconnect(relay->id);
	if (relay->wait_skipped)
		result = 0;
	filter_stored_event(relay);
	pthread_cleanup_pop(true);
	return result;
}

int adopt_rdma_disconnect(struct rdma_cm_id *id)
{
	struct relay *relay;

	lock();
	relay = begin_disconnect(id);
	unlock();
	return relay ? disconnect_with_event_due(relay) : preload->real.rdma_disconnect(id);
}

/* Takes the relay off its channel, before its id is migrated or destroyed. */
static struct relay *detach(struct rdma_cm_id *id)
{
	struct relay *relay;

	lock();
	relay = find_by_id(id);
	if (relay) {
		relay->channel = NULL;
		while (relay->hidden_busy || relay->disconnecting)
			pthread_cond_wait(&changed, &mutex);
	}
	if (relay && relay->hidden) {
		/* The real call would acknowledge a synchronous id's event, but too late. */
		struct rdma_cm_event *stored = id->event;

		id->event = NULL;
		destroy_hidden(relay, stored);
	}
	unlock();
	return relay;
}

static void forget(struct relay *relay)
{
	if (!relay)
		return;
	lock();
	relay_free(relay);
	unlock();
}

int adopt_rdma_destroy_id(struct rdma_cm_id *id)
{
	struct relay *relay = detach(id);
	int result = preload->real.rdma_destroy_id(id);

	forget(relay);
	return result;
}

void adopt_rdma_destroy_ep(struct rdma_cm_id *id)
{
	struct relay *relay = detach(id);

	preload->real.rdma_destroy_ep(id);
	forget(relay);
}

int adopt_rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	struct relay *relay = detach(id);
	int result = preload->real.rdma_migrate_id(id, channel);

	if (relay) {
		lock();
		relay->channel = id->channel;
		queue_event(relay);
		unlock();
	}
	return result;
}

/* Ids that are still on the channel are lost with it, and the program cannot use them again. */
void adopt_rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	lock();
	list_each(relay, &relays, struct relay, node) {
		if (relay->channel != channel)
			continue;
		relay->channel = NULL;
		if (!relay->hidden_busy && !relay->disconnecting)
			relay_free(relay);
	}
	unlock();
	preload->real.rdma_destroy_event_channel(channel);
}

void cm_relay_set_away(struct ibv_qp *qp, bool away)
{
	struct relay *relay;

	lock();
	relay = find_by_qp(qp);
	if (relay) {
		relay->away = away;
		queue_event(relay);
	}
	unlock();
}

void cm_relay_disconnect(struct ibv_qp *qp)
{
	struct relay *relay;

	lock();
	relay = find_by_qp(qp);
	if (relay) {
		relay->due = true;
		queue_event(relay);
	}
	unlock();
}

void cm_relay_forget(struct ibv_qp *qp)
{
	struct relay *relay;

	lock();
	relay = find_by_qp(qp);
	if (relay)
		table_remove(&by_qp, &relay->by_qp);
	unlock();
}

/* Another thread may have been changing the tables at the fork, so their memory is left alone. */
void cm_relay_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
	pthread_cond_init(&changed, NULL);
	by_id = by_qp = by_context = (struct table){ 0 };
	list_init(&relays);
}
