/*
 * A connection's half of the broker protocol. The daemon brings up each QP in four steps, and the
 * library answers the first three, or sends FAULT:
 *
 *	PREPARE   end the old QP, and create one in INIT    PREPARED
 *	ACTIVATE  move it to RTR and RTS                    ACTIVATED
 *	PROBE     send a WRITE to the peer                  PROBED
 *	COMMIT    hand it to the application
 *
 * Every step carries the number of its attempt. A message for another attempt, or one that does not
 * fit the candidate's stage, is ignored.
 */
#include <assert.h>

#include "lib/base/system.h"
#include "lib/client/adopter.h"
#include "lib/client/conn.h"
#include "lib/client/event.h"
#include "lib/client/group.h"
#include "lib/client/managed/managed.h"
#include "lib/client/managed/redial.h"
#include "lib/client/watch.h"

/*
 * The library enforces every deadline itself, because the daemon may be dead or stopped, and a
 * restarted daemon starts its timers afresh. A running daemon knows more about the cause, so it is
 * made to time out first: by this margin, or by a fifth of a short limit.
 */
#define DEADLINE_MARGIN (200 * MSEC)

void conn_send(struct rdmac_conn *conn, struct broker_message message)
{
	message.end = conn->end;
	daemon_send(conn->client, &message);
}

static uint32_t timeout_for_daemon(const struct rdmac_conn *conn)
{
	usec_t left = conn->deadline - system_now();

	/* The limit for a recovery is sent separately, as give_up_ms. */
	if (conn->deadline == NEVER || (conn_was_ready(conn) && !conn->redialling))
		return 0;
	return MAX((left - MIN(left / 5, DEADLINE_MARGIN)) / MSEC, 1);
}

static bool is_live(const struct rdmac_lease *generation)
{
	return generation && generation->stage < STAGE_OVER;
}

/* Whether the daemon may still send messages about the connection. */
static bool is_in_table(const struct rdmac_conn *conn)
{
	return conn->entry.owner;
}

static bool is_plain(const struct rdmac_conn *conn)
{
	return conn->options.value[RDMAC_OPT_PLAIN];
}

/* The id is kept while its device exists, because a rename can give the name to another. */
static uint32_t preferred_id(struct rdmac_conn *conn)
{
	const char *name = conn->options.preferred;
	struct device *device;

	if (name[0] &&
	    (!conn->preferred_id || device_get(conn->client, conn->preferred_id, "", &device)))
		conn->preferred_id = device_id_by_name(conn->client, name);
	return conn->preferred_id;
}

static void send_connection(struct rdmac_conn *conn)
{
	bool has_path = conn->binding.mtu != 0;
	struct broker_message message = {
		.type = BROKER_CONNECTION,
		.attempt = conn->attempt,
		.port = conn->port,
		.listener = conn->listener,
		.params = options_conn_params(&conn->options),
		.preferred_id = preferred_id(conn),
		.binding = conn->binding,
		.data = conn->options.data,
		.accepted = conn->accepted,
		.ready = is_live(conn->current),
		.generation = conn->generation,
		.fault = conn->last_error,
	};

	TEXT_COPY(message.host, conn->host);
	message.params.timeout_ms = timeout_for_daemon(conn);
	message.params.persistent = conn->redialling;
	if (conn->options.device[0] && !has_path) /* otherwise the binding names the device */
		message.device_id = device_id_by_name(conn->client, conn->options.device);
	if (conn->current) {
		message.qpn = conn->current->info.qpn;
		message.sq_psn = conn->current->sq_psn;
	}
	conn_send(conn, message);
}

static struct rx_state own_rx_state(const struct rdmac_conn *conn)
{
	return conn->managed ? conn->managed->rx_state : (struct rx_state){ 0 };
}

static void send_close(struct rdmac_conn *conn)
{
	conn_send(conn, (struct broker_message){ .type = BROKER_CLOSE,
						 .fault = conn->ending,
						 .data = conn->options.data,
						 .rx_state = own_rx_state(conn) });
}

void conn_register(struct rdmac_conn *conn)
{
	bool closed = conn->state == RDMAC_CLOSED;

	if (!is_in_table(conn) || !conn->client->registered || conn->redial_waits)
		return;
	if (conn->managed)
		conn->managed->sampler.daemon_knows = false;
	if (conn->unmatched && !closed) {
		conn->registered |= conn->client->adopter->announce(conn);
		return;
	}
	conn->registered = true;
	/*
	 * A request enters the state file only when a daemon hears of its accept. If it was closed
	 * before that, a restarted daemon must still learn who the dialler is. Otherwise it would
	 * take the dialler's repeated OPEN for a new request.
	 */
	if (!closed || (conn->end.role == ROLE_ACCEPTOR && !conn_was_ready(conn)))
		send_connection(conn);
	if (closed)
		send_close(conn);
	else if (conn->managed)
		managed_report_atomics(conn);
}

static void leave_table(struct rdmac_conn *conn)
{
	table_remove(&conn->client->conn_table, &conn->entry);
	conn_put(conn);
}

void conn_drop_candidate(struct rdmac_conn *conn)
{
	struct rdmac_lease *candidate = conn->candidate;

	conn->candidate = NULL;
	generation_drop(candidate);
}

void conn_announce_close(struct rdmac_conn *conn)
{
	if (!conn->app_holds || conn_close_was_announced(conn))
		pthread_cond_broadcast(&conn->changed);
	else if (!conn->options.group || !group_defers_close(conn->options.group, conn))
		event_push(conn, RDMAC_EVENT_CLOSED, conn->ending, 0);
}

static void close_locally(struct rdmac_conn *conn, struct fault ending)
{
	struct rdmac_lease *current = conn->current;

	if (conn->managed)
		stats_finish(conn);
	outage_end(conn);
	conn_set_state(conn, RDMAC_CLOSED);
	conn->ending = ending;
	conn->current = NULL;
	conn_drop_candidate(conn);
	generation_drop(current);
	if (conn->managed)
		managed_shut(conn);
	pthread_cond_broadcast(&conn->changed);
	conn_announce_close(conn);
}

void conn_send_close(struct rdmac_conn *conn)
{
	bool due = conn->close_unsent && is_in_table(conn);

	conn->close_unsent = false;
	if (due && conn->registered)
		send_close(conn);
	else if (due)
		leave_table(conn);
}

void conn_close(struct rdmac_conn *conn, struct fault ending)
{
	if (conn->state == RDMAC_CLOSED)
		return;
	close_locally(conn, ending);
	conn->close_unsent = true;
	if (managed_is_finalized(conn))
		conn_send_close(conn);
}

/*
 * The daemon cannot be given a shorter limit for one recovery, so there the library adds the margin
 * to its own deadline.
 */
static usec_t own_deadline(const struct rdmac_conn *conn)
{
	usec_t limit = conn->options.value[RDMAC_OPT_GIVE_UP_MS] * MSEC;

	if (conn->deadline == NEVER || !conn_was_ready(conn))
		return conn->deadline;
	return conn->deadline + MIN(limit / 5, DEADLINE_MARGIN);
}

void conn_arm_timer(struct rdmac_conn *conn)
{
	usec_t linger =
		conn->managed && conn->state != RDMAC_CLOSED ? conn->managed->linger_until : NEVER;

	watch_deadline(conn->client, &conn->timer, MIN(own_deadline(conn), linger));
}

void conn_on_timer(void *owner)
{
	struct rdmac_conn *conn = owner;

	if (system_now() < own_deadline(conn))
		conn_close(conn, FAULT(REASON_ABORTED)); /* the linger time is over */
	else if (conn_was_ready(conn))
		conn_close(conn, fault_attribute(FAULT(REASON_GAVE_UP), &conn->last_error));
	else
		conn_close(conn, client_daemon_fault(conn->client));
}

void conn_report(struct rdmac_lease *generation, struct fault fault)
{
	struct rdmac_conn *conn = generation->conn;
	uint32_t flushes = generation_peek(generation).flushes - generation->flushes_reported;

	generation->flushes_reported += flushes;
	if ((fault.reason || flushes) && conn->state != RDMAC_CLOSED &&
	    id_equal(&generation->id, &conn->end.id))
		conn_send(conn, (struct broker_message){ .type = BROKER_FAULT,
							 .attempt = generation->attempt,
							 .fault = fault,
							 .flushes = flushes });
}

static void begin_recovery(struct rdmac_conn *conn, struct fault fault)
{
	if (!is_live(conn->current))
		return;
	if (conn->state == RDMAC_CLOSING) {
		conn_close(conn, FAULT(REASON_ABORTED));
		return;
	}
	if (conn->unmatched) { /* the provider has refused a post */
		conn_close(conn, fault);
		return;
	}
	outage_on_fault(conn);
	generation_end(conn->current, fault);
	conn_set_state(conn, RDMAC_RECOVERING);
	conn->stalled = false;
	conn->last_error = fault;
	event_push(conn, RDMAC_EVENT_DOWN, fault, 0);
}

void conn_note_error(struct rdmac_lease *generation, struct fault fault)
{
	struct rdmac_conn *conn = generation->conn;

	if (!fault.reason)
		return;
	if (conn->stalled)
		fault = fault_attribute(fault, &conn->stall);
	if (generation == conn->candidate) {
		conn_fail_candidate(conn, fault);
	} else if (is_live(generation)) {
		conn_report(generation, fault);
		begin_recovery(conn, fault);
	} else if (fault_improves(&generation->fault, &fault)) {
		generation->fault = fault;
		if (generation->number + 1 >= conn->generation &&
		    fault_improves(&conn->last_error, &fault))
			conn->last_error = fault;
		conn_report(generation, fault);
	}
}

void conn_lose_device(struct rdmac_conn *conn)
{
	struct rdmac_lease *current = conn->current;

	if (is_live(current))
		conn_report(current, FAULT(REASON_DEVICE_REMOVED));
	if (conn->state == RDMAC_CLOSING) {
		conn_close(conn, FAULT(REASON_ABORTED));
		return;
	}
	begin_recovery(conn, FAULT(REASON_DEVICE_REMOVED));
	conn->current = NULL;
	generation_drop(current);
	if (!conn->managed)
		event_push(conn, RDMAC_EVENT_DEVICE_GONE, FAULT(REASON_DEVICE_REMOVED), 0);
}

void conn_fail_candidate(struct rdmac_conn *conn, struct fault fault)
{
	conn_drop_candidate(conn);
	conn_send(conn, (struct broker_message){
				.type = BROKER_FAULT, .attempt = conn->attempt, .fault = fault });
}

void conn_finish_step(struct rdmac_conn *conn, enum broker_type type, int error)
{
	if (error)
		conn_fail_candidate(conn, FAULT_CODE(REASON_QP_FAILED, -error));
	else
		conn_send(conn, (struct broker_message){ .type = type, .attempt = conn->attempt });
}

/* PREPARED carries our rx_state and the key table's address, so both must be complete first. */
static bool candidate_is_prepared(const struct rdmac_conn *conn)
{
	return conn->candidate && managed_is_finalized(conn) &&
	       (!conn->managed || conn->managed->replay_queue.keys->is_ready(conn->candidate));
}

static void send_prepared(struct rdmac_conn *conn, bool activating)
{
	conn->candidate->info.rx_state = own_rx_state(conn);
	conn_send(conn, (struct broker_message){ .type = BROKER_PREPARED,
						 .attempt = conn->attempt,
						 .qp = conn->candidate->info,
						 .at_once = activating });
}

/*
 * Only the library can find that data was lost, and it may do so after the daemon has recorded the
 * peer's close. Its own CLOSE can also cross the daemon's CLOSED.
 */
static void correct_ending(struct rdmac_conn *conn)
{
	if (conn->daemon_ending.reason && conn->daemon_ending.reason != conn->ending.reason &&
	    managed_is_finalized(conn) && ending_concerns_data(&conn->ending) &&
	    (conn->client->daemon_features & BROKER_FEATURE_ENDING))
		conn_send(conn,
			  (struct broker_message){ .type = BROKER_ENDING, .fault = conn->ending });
}

/* The connection gets a new id, so that no old message can reach the peer's new process. */
static void dial_again(struct rdmac_conn *conn)
{
	struct end end = conn->end;

	conn->redial_waits = false;
	conn->daemon_ending = FAULT(REASON_NONE);
	conn->binding = (struct binding){ 0 };
	conn->accepted = false;
	conn->attempt = 0;
	system_random(&end.id, sizeof(end.id));
	if (conn_rename(conn, &end)) {
		close_locally(conn, conn->last_error);
		conn_put(conn);
	} else {
		conn_register(conn);
	}
}

/* It is called again when the last QP is finalized, and when the application has polled. */
static void continue_managed_redial(struct rdmac_conn *conn)
{
	struct fault ending;

	if (!managed_is_finalized(conn))
		return;
	ending = managed_end_requests(conn, conn->daemon_ending);
	if (ending.reason == REASON_DATA_LOST || conn->managed->closing) {
		conn_close(conn, ending);
		correct_ending(conn);
	} else if (redial_forget_peer(conn)) {
		dial_again(conn);
	}
}

void conn_on_reported(struct rdmac_conn *conn)
{
	if (conn->state == RDMAC_CLOSED)
		conn_announce_close(conn);
	else if (conn->redial_waits)
		continue_managed_redial(conn);
}

void conn_on_finalized(struct rdmac_conn *conn, struct fault fault)
{
	if (conn->state == RDMAC_CLOSED) {
		managed_finish(conn);
		correct_ending(conn);
		conn_send_close(conn);
		pthread_cond_broadcast(&conn->changed);
		conn_announce_close(conn);
		return;
	}
	if (conn->redial_waits)
		continue_managed_redial(conn);
	else if (fault.reason)
		conn_close(conn, fault);
	else
		managed_quiesce(conn);
	if (candidate_is_prepared(conn))
		send_prepared(conn, false);
}

void conn_on_keys(struct rdmac_conn *conn, int error)
{
	if (error)
		conn_finish_step(conn, BROKER_PREPARED, error);
	else if (candidate_is_prepared(conn))
		send_prepared(conn, false);
}

static void on_down(struct rdmac_conn *conn, uint32_t attempt, struct fault fault)
{
	if (attempt < conn->attempt)
		return;
	conn->attempt = attempt;
	conn_drop_candidate(conn);
	begin_recovery(conn, fault);
}

/*
 * Reconciles a managed connection's sends with what the peer received. Returns whether the attempt
 * can go on.
 */
static bool resume(struct rdmac_conn *conn, const struct qp_info *remote)
{
	bool needs_exact = conn->options.value[RDMAC_OPT_GUARANTEE] == RDMAC_GUARANTEE_EXACT;
	struct fault fault = managed_reconcile(conn, &remote->rx_state);

	if (fault.reason) {
		conn_close(conn, fault);
	} else if (needs_exact && !(conn->candidate->info.exact && remote->exact)) {
		/* A recovery may find a better path. A first connect fails at once. */
		if (conn_was_ready(conn))
			conn_fail_candidate(conn, FAULT(REASON_NOT_EXACT));
		else
			conn_close(conn, FAULT(REASON_NOT_EXACT));
	} else {
		managed_quiesce(conn);
	}
	return conn->candidate;
}

static void activate(struct rdmac_conn *conn, const struct qp_setup *offered)
{
	struct qp_setup setup = *offered;
	int error;

	if (conn->managed && !resume(conn, &setup.remote))
		return;
	error = conn->client->adopter ? conn->client->adopter->activate(conn->candidate, &setup)
				      : 0;
	if (!error)
		error = generation_activate(conn->candidate, &setup);
	if (conn->candidate)
		conn_finish_step(conn, BROKER_ACTIVATED, error);
}

static void on_prepare(struct rdmac_conn *conn, const struct broker_message *message)
{
	int error;

	if (message->attempt <= conn->attempt)
		return;
	on_down(conn, message->attempt, FAULT(REASON_INTERRUPTED));
	if (conn->state == RDMAC_CLOSED)
		return;
	assert(!conn->candidate && !is_live(conn->current));
	conn->port_num = message->device_port;
	error = generation_new(conn, message, &conn->candidate);
	if (conn->state == RDMAC_CLOSED)
		return;
	if (error) {
		conn_finish_step(conn, BROKER_PREPARED, error);
		return;
	}
	if (!candidate_is_prepared(conn))
		return; /* conn_on_finalized() or conn_on_keys() answers */
	send_prepared(conn, message->at_once);
	if (message->at_once)
		activate(conn, &message->setup);
}

static unsigned int up_flags(const struct rdmac_conn *conn)
{
	/* There is no way to tell whether a plain peer is still the same process. */
	bool new_peer = conn->redialling || (is_plain(conn) && conn_was_ready(conn));
	bool new_pd =
		!conn->managed && conn->pd_serial && conn->pd_serial != conn->candidate->pd->serial;

	return (new_peer ? RDMAC_EVENT_NEW_PEER : 0) | (new_pd ? RDMAC_EVENT_NEW_PD : 0);
}

static void on_commit(struct rdmac_conn *conn, const struct broker_message *message)
{
	struct rdmac_lease *old = conn->current;
	unsigned int flags = up_flags(conn);
	bool announced;

	assert(!is_live(old));
	conn->pd_serial = conn->candidate->pd->serial;
	conn->current = conn->candidate;
	conn->candidate = NULL;
	conn->recoveries += conn_was_ready(conn);
	conn->redials += !!(flags & RDMAC_EVENT_NEW_PEER);
	conn->generation = message->generation;
	conn->binding = message->binding;
	conn_set_state(conn, RDMAC_READY);
	conn->redialling = false;
	if (conn->managed)
		managed_hold_atomics(conn, message->holds_atomics);
	generation_hand_over(conn->current, conn->generation);
	outage_on_ready(conn);
	if (flags & RDMAC_EVENT_NEW_PEER)
		conn->new_peer_generation = conn->generation;
	announced = event_push(conn, RDMAC_EVENT_UP, FAULT(REASON_NONE), flags);
	generation_drop(old);
	if (!announced && conn->managed && (flags & RDMAC_EVENT_NEW_PEER))
		conn_close(conn, FAULT_NO_MEMORY); /* it could never post again */
	else if (conn->current->failing)
		watch_failure(conn->current);
	else if (conn->managed)
		managed_quiesce(conn);
}

static void on_step(struct rdmac_conn *conn, const struct broker_message *message)
{
	struct rdmac_lease *candidate = conn->candidate;
	int error;

	if (!candidate || message->attempt != conn->attempt)
		return;
	if (message->type == BROKER_ACTIVATE && candidate->stage == STAGE_PREPARED &&
	    candidate_is_prepared(conn)) {
		activate(conn, &message->setup);
	} else if (message->type == BROKER_PROBE && candidate->stage == STAGE_ACTIVATED) {
		error = generation_probe(candidate, message->small_too);
		if (error || candidate->stage == STAGE_PROBED)
			conn_finish_step(conn, BROKER_PROBED, error);
	} else if (message->type == BROKER_COMMIT &&
		   candidate->stage == (is_plain(conn) ? STAGE_ACTIVATED : STAGE_PROBED)) {
		on_commit(conn, message);
	}
}

static void on_stall(struct rdmac_conn *conn, const struct broker_message *message)
{
	if (conn->state != RDMAC_READY || message->attempt != conn->attempt)
		return;
	conn->stall = message->fault;
	if (conn->stalled == message->stalled)
		return;
	conn->stalled = message->stalled;
	event_push(conn, conn->stalled ? RDMAC_EVENT_STALLED : RDMAC_EVENT_RESUMED, message->fault,
		   0);
	if (conn->stalled)
		outage_on_stall(conn);
	else
		watch_check(conn->current);
}

/*
 * A raw connection has no sends to hold back. Its answer shows the daemon that this process is
 * running, and will be able to create a QP.
 */
static void on_pause(struct rdmac_conn *conn, uint32_t attempt)
{
	if (conn->state != RDMAC_READY || attempt != conn->attempt)
		return;
	if (conn->managed)
		managed_pause(conn);
	else
		conn_finish_step(conn, BROKER_QUIET, 0);
}

static bool wants_redial(const struct rdmac_conn *conn, const struct fault *ending)
{
	bool gone = ending->reason == REASON_EXITED || ending->reason == REASON_REBOOTED ||
		    ending->reason == REASON_FORGOTTEN;
	bool closing = conn->managed ? conn->managed->closing : conn->state == RDMAC_CLOSING;

	/* A redial goes on even if a server fails part-way through accepting it. */
	return conn->end.role == ROLE_DIALLER && conn->options.value[RDMAC_OPT_REDIAL] &&
	       conn_was_ready(conn) && !closing && ending->remote &&
	       (gone || (conn->redialling && ending->reason != REASON_REJECTED &&
			 system_now() + DEADLINE_MARGIN < conn->deadline));
}

static void redial(struct rdmac_conn *conn, struct fault why)
{
	conn_drop_candidate(conn);
	begin_recovery(conn, why);
	if (!conn->redialling && !options_conn_params(&conn->options).moves)
		TEXT_COPY(conn->options.device,
			  conn->current ? conn->current->pd->device->name : conn->binding.device);
	conn->redialling = true;
	conn->last_error = why;
	outage_end(conn); /* only RDMAC_OPT_GIVE_UP_MS limits a redial */
	if (!conn->managed) {
		dial_again(conn);
		return;
	}
	conn->redial_waits = true;
	conn->registered = false; /* the daemon has let go of the old id */
	conn->daemon_ending = why;
	redial_refuse_posts(conn);
	continue_managed_redial(conn);
}

static void on_closed(struct rdmac_conn *conn, const struct broker_message *message)
{
	struct fault ending = message->fault.reason ? message->fault : FAULT(REASON_ABORTED);

	conn->peer_rx_state = message->rx_state;
	if (conn->state != RDMAC_CLOSED) {
		if (wants_redial(conn, &ending)) {
			redial(conn, ending);
			return;
		}
		if (ending.reason == REASON_REJECTED && ending.remote)
			conn->peer_data = message->data;
		close_locally(conn, ending);
	}
	conn->daemon_ending = ending;
	correct_ending(conn);
	leave_table(conn);
}

void conns_on_message(struct rdmac *client, const struct broker_message *message)
{
	struct rdmac_conn *conn =
		table_find(&client->conn_table, &message->end, sizeof(struct end));

	if (conn && client->adopter && client->adopter->take_message(conn, message))
		return;
	if (!conn || (conn->state == RDMAC_CLOSED && message->type != BROKER_CLOSED))
		return;
	switch (message->type) {
	case BROKER_ACCEPTED:
		conn->accepted = true;
		conn->binding = message->binding;
		conn->peer_data = message->data;
		break;
	case BROKER_PREPARE:
		on_prepare(conn, message);
		break;
	case BROKER_DOWN:
		on_down(conn, message->attempt, message->fault);
		break;
	case BROKER_STALL:
		on_stall(conn, message);
		break;
	case BROKER_PAUSE:
		on_pause(conn, message->attempt);
		break;
	case BROKER_CLOSED:
		on_closed(conn, message);
		break;
	default:
		on_step(conn, message);
	}
}
