/* Implements watch.h: one pass of the agent's periodic work is watch_run(). */
#include "lib/client/watch.h"

#include <errno.h>

#include "lib/base/system.h"
#include "lib/client/agent.h"
#include "lib/client/conn.h"
#include "lib/client/group.h"
#include "lib/client/managed/managed.h"

/* The agent polls at intervals, because the CQ events belong to the application's waits. */
#define POLL_FIRST ((usec_t)50)
#define POLL_MAX (8 * MSEC)
#define POLL_BATCH_MAX 64
/* Only a fixed number of QPs is queried each time, so the cost does not grow with their number. */
#define CHECK_INTERVAL (250 * MSEC)
#define CHECKS_PER_INTERVAL 8
#define CONFIRMS_PER_INTERVAL 1024
#define CHECKS_UNTIL_IDLE 8
/* How long a QP that is known only to be flushing may take to show its real error. */
#define FIRST_ERROR_GRACE (200 * MSEC)

/*
 * The interval is a quarter of the time since the newest watch began, so a result is seen at most
 * that much late. With many generations it is longer, so that their messages share packets.
 */
static usec_t poll_due(const struct rdmac *client, usec_t now)
{
	usec_t least = POLL_FIRST * MIN(client->polled + 1, POLL_BATCH_MAX);

	return now + MIN(MAX((now - client->newest_watch) / 4, least), POLL_MAX);
}

void watch_generation(struct rdmac_lease *generation, usec_t deadline)
{
	struct rdmac *client = generation->client;
	usec_t due;

	generation->deadline = deadline;
	client->newest_watch = system_now();
	due = poll_due(client, client->newest_watch);
	if (list_empty(&client->watched) || due < client->next_poll) {
		client->next_poll = due;
		agent_wake(client->agent);
	}
	if (list_empty(&generation->watch_node))
		list_append(&client->watched, &generation->watch_node);
}

void watch_deadline(struct rdmac *client, struct timer *timer, usec_t deadline)
{
	if (deadline == NEVER)
		timer_stop(timer);
	else
		timer_start(timer, deadline - system_now());
	/*
	 * next_deadline is not raised when a timer stops, so connects made one after another do not
	 * each wake the agent.
	 */
	if (deadline >= client->next_deadline)
		return;
	client->next_deadline = deadline;
	agent_wake(client->agent);
}

void watch_failure(struct rdmac_lease *generation)
{
	if (generation->stage == STAGE_READY && !generation->awaits_error) {
		generation->awaits_error = true;
		watch_generation(generation, system_now() + FIRST_ERROR_GRACE);
	}
	/* Flushes alone are not reported here. They are sent with the error, or at the end. */
	if (generation->stage == STAGE_READY || generation->stage == STAGE_OVER ||
	    generation->stage == STAGE_FINALIZING)
		conn_note_error(generation, generation_peek(generation).error);
}

void watch_check(struct rdmac_lease *generation)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (generation->stage != STAGE_READY ||
	    (!ibv_query_qp(generation->qp, &attr, IBV_QP_STATE, &init) &&
	     (attr.qp_state == IBV_QPS_RTS ||
	      (generation->borrowed && attr.qp_state == IBV_QPS_RTR))))
		return;
	generation->failing = true;
	watch_failure(generation);
}

static void poll_probes(struct rdmac_lease *generation, const struct wc_summary *wc_summary,
			bool late)
{
	struct fault fault = wc_summary->error;

	if (wc_summary->succeeded[OWN_PROBE_LARGE] && generation->event.reason) {
		conn_fail_candidate(generation->conn, generation->event);
	} else if (wc_summary->succeeded[OWN_PROBE_LARGE]) {
		list_remove(&generation->watch_node);
		generation->stage = STAGE_PROBED;
		conn_finish_step(generation->conn, BROKER_PROBED, 0);
	} else if (wc_summary->returned[OWN_PROBE_LARGE] || fault.reason || late) {
		fault.reason = wc_summary->succeeded[OWN_PROBE_SMALL] ? REASON_LARGE_PROBE_FAILED
								      : REASON_PROBE_FAILED;
		conn_fail_candidate(generation->conn, fault);
	}
}

static void poll_close_marker(struct rdmac_lease *generation, const struct wc_summary *wc_summary,
			      bool late)
{
	if (wc_summary->succeeded[OWN_CLOSE_MARKER])
		conn_close(generation->conn, FAULT(REASON_CLOSED));
	else if (wc_summary->returned[OWN_CLOSE_MARKER] || wc_summary->error.reason || late)
		conn_close(generation->conn, FAULT(REASON_ABORTED));
	else
		generation_post_own(generation, OWN_CLOSE_MARKER);
}

static void poll_drain(struct rdmac_lease *generation, const struct wc_summary *wc_summary,
		       bool late)
{
	bool srq = generation->info.srq;
	bool sends_done = wc_summary->returned[OWN_SEND_MARKER];
	bool done = sends_done && (srq ? generation->last_wqe_reached || late
				       : wc_summary->returned[OWN_RECV_MARKER]);

	if (late || done || generation->device_failed) {
		/* What finalizing can trust depends on the first error. */
		if (generation->stage == STAGE_FINALIZING)
			conn_note_error(generation, wc_summary->error);
		generation_on_drained(generation, done);
		return;
	}
	generation_post_own(generation, OWN_SEND_MARKER);
	if (!srq)
		generation_post_own(generation, OWN_RECV_MARKER);
	else if (sends_done)
		generation->deadline = MIN(generation->deadline, system_now() + LAST_WQE_GRACE);
}

static struct fault first_error(const struct rdmac_lease *generation,
				const struct wc_summary *wc_summary)
{
	if (wc_summary->error.reason)
		return wc_summary->error;
	if (generation->replay_queue && managed_flushed_bad_memory(generation->replay_queue))
		return (struct fault){ .reason = REASON_COMPLETION, .status = IBV_WC_LOC_PROT_ERR };
	return generation->event.reason ? generation->event : FAULT(REASON_NOT_OBSERVED);
}

static void poll_generation(struct rdmac_lease *generation)
{
	/*
	 * Read the clock first, so that a process that was stopped here still polls before it gives
	 * up.
	 */
	bool late = system_now() >= generation->deadline;
	struct wc_summary wc_summary = generation_peek(generation);

	if (generation->stage == STAGE_PROBING)
		poll_probes(generation, &wc_summary, late);
	else if (generation->stage == STAGE_CLOSING)
		poll_close_marker(generation, &wc_summary, late);
	else if (generation->stage > STAGE_OVER)
		poll_drain(generation, &wc_summary, late);
	else if (wc_summary.error.reason || late)
		conn_note_error(generation, first_error(generation, &wc_summary));
	else if (generation->replay_queue)
		managed_quiesce(generation->conn);
}

static void poll_watched(struct rdmac *client)
{
	struct rdmac_lease *generation;
	struct list round;

	client->polled = 0;
	list_init(&round);
	list_move_all(&round, &client->watched);
	while ((generation = list_pop(&round, struct rdmac_lease, watch_node))) {
		list_append(&client->watched, &generation->watch_node);
		client->polled++;
		poll_generation(generation);
	}
	if (list_empty(&client->watched))
		client->polled = 0;
	client->next_poll = poll_due(client, system_now());
}

/* Visits the first generations of a list, and moves each to its back. */
static void visit_some(struct list *list, size_t node_offset, int most,
		       void (*visit)(struct rdmac_lease *generation))
{
	const struct rdmac_lease *first = NULL;

	for (int i = 0; i < most; i++) {
		struct rdmac_lease *next = list_item(list, list->next, node_offset);

		if (!next || next == first)
			break;
		first = first ? first : next;
		list_append(list, list->next);
		visit(next);
	}
}

void watch_traffic(struct rdmac *client)
{
	client->reports_traffic = true;
	list_each(generation, &client->in_service, struct rdmac_lease, service_node)
		generation->said_idle = false;
}

static uint32_t sends_posted(struct replay_queue *queue)
{
	uint32_t tail;

	group_lock_keeping_fast_paths(queue->group);
	tail = fast_path_is_open(queue)
		       ? __atomic_load_n(&queue->conn->fast_path.send.tail, __ATOMIC_RELAXED)
		       : queue->send.tail;
	group_unlock(queue->group);
	return tail;
}

static bool awaits_send_completion(struct replay_queue *queue)
{
	bool awaits;

	replay_queue_lock(queue);
	awaits = replay_queue_outstanding_sends(queue);
	replay_queue_unlock(queue);
	return awaits;
}

static void check_traffic(struct rdmac_lease *generation)
{
	uint32_t sends = sends_posted(generation->replay_queue);
	bool idle = generation->said_idle;

	if (sends != generation->sends_seen) {
		generation->sends_seen = sends;
		generation->checks_without_send = 0;
		idle = false;
	} else if (!idle && ++generation->checks_without_send >= CHECKS_UNTIL_IDLE) {
		generation->checks_without_send = 0;
		idle = !awaits_send_completion(generation->replay_queue);
	}
	if (idle == generation->said_idle)
		return;
	generation->said_idle = idle;
	conn_send(generation->conn,
		  (struct broker_message){ .type = idle ? BROKER_IDLE : BROKER_BUSY,
					   .attempt = generation->attempt });
}

static void check_some(struct rdmac *client)
{
	client->next_check = system_now() + CHECK_INTERVAL;
	visit_some(&client->in_service, offsetof(struct rdmac_lease, service_node),
		   CHECKS_PER_INTERVAL, watch_check);
	visit_some(&client->confirming, offsetof(struct rdmac_lease, confirm_node),
		   CONFIRMS_PER_INTERVAL, managed_confirm_sends);
	stats_run(client);
	if (client->reports_traffic)
		list_each(generation, &client->in_service, struct rdmac_lease, service_node)
			if (generation->replay_queue)
				check_traffic(generation);
}

static void expire(struct rdmac *client)
{
	while (timers_fire_one(&client->deadlines))
		continue;
	client->next_deadline = timers_next(&client->deadlines);
}

usec_t watch_run(struct rdmac *client)
{
	usec_t now = system_now(), next;
	struct rdmac_lease *generation;
	struct rdmac_conn *conn;

	while ((generation = attention_take(client, &client->attention,
					    offsetof(struct rdmac_lease, attention_node)))) {
		if (generation->failing)
			watch_failure(generation);
		else if (generation->replay_queue)
			managed_quiesce(generation->conn);
	}
	if (now >= client->next_device_scan)
		client->next_device_scan = device_removal_run(client);
	if (!list_empty(&client->watched) && now >= client->next_poll)
		poll_watched(client);
	if (now >= client->next_check)
		check_some(client);
	if (now >= client->next_deadline)
		expire(client);
	while ((conn = attention_take(client, &client->closing,
				      offsetof(struct rdmac_conn, closing_node))))
		conn_on_reported(conn);

	next = MIN(client->next_deadline,
		   list_empty(&client->devices) ? NEVER : client->next_device_scan);
	if (!list_empty(&client->watched))
		next = MIN(next, client->next_poll);
	if (!list_empty(&client->in_service) || !list_empty(&client->sampled))
		next = MIN(next, client->next_check);
	return next;
}

static bool is_affected(const struct rdmac_lease *generation, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return generation->qp->send_cq == event->element.cq ||
		       generation->qp->recv_cq == event->element.cq;
	case IBV_EVENT_SRQ_ERR:
		return generation->qp->srq == event->element.srq;
	default:
		return true;
	}
}

/*
 * irdma and bnxt_re raise an event for a plain timeout too. So where a completion can still come,
 * the event is reported only if none does.
 */
static void on_qp_error(struct rdmac_lease *generation, struct fault fault)
{
	if (generation->stage != STAGE_READY && generation->stage != STAGE_PROBING) {
		conn_note_error(generation, fault);
		return;
	}
	generation->event = fault;
	generation->failing = true;
	watch_failure(generation);
}

static void on_device_fatal(struct rdmac *client, const struct device *device)
{
	list_each(generation, &client->generations, struct rdmac_lease, node)
		generation->device_failed |= generation->pd->device == device;
}

/* NULL unless the event is of a QP that a generation still has. */
static struct rdmac_lease *generation_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		return event->element.qp->qp_context;
	default:
		return NULL;
	}
}

static void on_async_event(struct rdmac *client, struct device *device,
			   const struct ibv_async_event *event, struct rdmac_lease *owner)
{
	struct fault fault = FAULT_CODE(REASON_ASYNC_EVENT, event->event_type);

	switch (event->event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		if (owner)
			owner->last_wqe_reached = true;
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		if (owner)
			on_qp_error(owner, fault);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		if (event->event_type == IBV_EVENT_DEVICE_FATAL)
			on_device_fatal(client, device);
		list_each(generation, &client->in_service, struct rdmac_lease, service_node)
			if (generation->pd->device == device && is_affected(generation, event))
				conn_note_error(generation, fault);
		break;
	case IBV_EVENT_PORT_ACTIVE:
		keys_on_port_active(client, device);
		break;
	default: /* the daemon follows the other port and GID events */
		break;
	}
}

void watch_device(struct rdmac *client, struct device *device)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(device->context, &event)) {
		struct rdmac_lease *owner = generation_of(&event);

		/* Destroying a QP waits for this, so the event's QP may be gone after it. */
		ibv_ack_async_event(&event);
		on_async_event(client, device, &event, owner);
	}
	if (errno != EAGAIN && errno != EINTR) {
		device->gone = true;
		client->next_device_scan = 0;
	}
}
