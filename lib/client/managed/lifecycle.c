/* A managed connection's beginning and end, and the calls that poll it. */
#include <assert.h>
#include <stdlib.h>

#include "lib/client/managed/managed.h"

int managed_new(struct rdmac_conn *conn)
{
	struct managed *managed = calloc(1, sizeof(*managed));
	int error;

	if (!managed)
		return error_cannot(-ENOMEM, "make a connection");
	error = conn->options.group ? 0 : group_new_private(conn, &managed->replay);
	if (error) {
		free(managed);
		return error;
	}
	managed->linger_until = NEVER;
	conn->managed = managed;
	if (!replay_queue_init(&managed->replay, conn))
		return 0;
	managed_free(conn);
	return error_cannot(-ENOMEM, "make a connection's queues");
}

void managed_free(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;
	struct rdmac_group *group = managed ? managed->replay.group : NULL;

	if (!managed)
		return;
	group_lock(group);
	if (managed->replay.carrier)
		managed->replay.carrier->replay = NULL;
	list_remove(&managed->replay.ready_node);
	group_unlock(group);
	conn->managed = NULL;
	if (group->sole) {
		conn->options.group = NULL;
		group_destroy_with_members(group);
	}
	replay_queue_release(&managed->replay);
	free(managed);
}

void managed_shut(struct rdmac_conn *conn)
{
	struct replay_queue *replay = &conn->managed->replay;

	group_lock(replay->group);
	replay->send.shut = replay->recv.shut = true;
	group_unlock(replay->group);
	if (managed_is_finalized(conn))
		managed_finish(conn);
}

void managed_finish(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;
	struct replay_queue *replay = &managed->replay;
	struct fault fault = managed_reconcile(conn, &conn->peer_rx_state);

	assert(conn->state == RDMAC_CLOSED);
	/* A close is graceful only if the peer has every message that it acknowledged. */
	if (fault.reason == REASON_DATA_LOST && conn->ending.reason == REASON_CLOSED)
		conn->ending = fault;
	/* Damage outweighs any other ending, and may have caused it. */
	if (managed->misnumbered)
		conn->ending = FAULT(REASON_DATA_LOST);
	group_lock(replay->group);
	replay->ending_errno = -fault_errno(&conn->ending);
	for (; replay->send.done != replay->send.tail; replay->send.done++) {
		struct send_request *request = send_at(replay, replay->send.done);

		if (!request->decided)
			request->status = request->touched || managed->misnumbered
						  ? RDMAC_WC_UNKNOWN
						  : RDMAC_WC_NOT_RUN;
		managed->incomplete |= request->status;
	}
	for (; replay->recv.done != replay->recv.tail; replay->recv.done++)
		recv_at(replay, replay->recv.done)->status = RDMAC_WC_NOT_RUN;
	replay->finished = true;
	replay->group->ended = replay->group->sole;
	replay_queue_offer(replay);
	group_announce(replay->group);
	group_unlock(replay->group);
}

int managed_ending(struct rdmac_conn *conn)
{
	int error = client_enter(conn->client);

	return error ? error : client_leave(conn->client, conn_error(conn));
}

static int check_own_group(const struct rdmac_conn *conn)
{
	int error = managed_check(conn);

	if (error || conn->managed->replay.group->sole)
		return error;
	return error_set(-EINVAL, "this connection's completions come through its group");
}

int managed_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc)
{
	int result = check_own_group(conn);

	if (!result)
		result = rdmac_group_poll(conn->managed->replay.group, count, wc, NULL);
	return result == -ESHUTDOWN ? managed_ending(conn) : result;
}

int rdmac_poll_wait(struct rdmac_conn *conn, int timeout_ms)
{
	int error = check_own_group(conn);

	return error ? error : rdmac_group_wait(conn->managed->replay.group, timeout_ms);
}

int rdmac_poll_fd(struct rdmac_conn *conn)
{
	int error = check_own_group(conn);

	return error ? error : rdmac_group_fd(conn->managed->replay.group);
}

int rdmac_conn_guarantee(struct rdmac_conn *conn)
{
	int error = managed_check(conn);

	if (!error)
		error = client_enter(conn->client);
	if (error)
		return error;
	if (!conn_was_ready(conn))
		return client_leave(conn->client, error_set(-EAGAIN, "it is not connected yet"));
	return client_leave(conn->client,
			    conn->binding.exact ? RDMAC_GUARANTEE_EXACT : RDMAC_GUARANTEE_MESSAGES);
}

const char *rdmac_wc_status_text(enum ibv_wc_status status)
{
	if (status == RDMAC_WC_NOT_RUN)
		return "the request did not run";
	if (status == RDMAC_WC_RESULT_LOST)
		return "the atomic ran, and its result was lost";
	if (status == RDMAC_WC_UNKNOWN)
		return "whether the request ran cannot be known";
	return ibv_wc_status_str(status);
}
