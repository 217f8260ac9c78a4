/* Creating, closing and freeing a connection's managed state, and the slow path of polling. */
#include <assert.h>
#include <stdlib.h>

#include "lib/client/adopter.h"
#include "lib/client/managed/managed.h"

int managed_new(struct rdmac_conn *conn)
{
	struct managed *managed = calloc(1, sizeof(*managed));
	int error;

	if (!managed)
		return error_cannot(-ENOMEM, "create a connection");
	error = conn->options.group ? 0 : group_new_private(conn, &managed->replay_queue);
	if (error) {
		free(managed);
		return error;
	}
	managed->linger_until = NEVER;
	conn->managed = managed;
	stats_start(conn);
	if (!replay_queue_init(&managed->replay_queue, conn))
		return 0;
	managed_free(conn);
	return error_cannot(-ENOMEM, "allocate a connection's queues");
}

void managed_free(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;
	struct rdmac_group *group = managed ? managed->replay_queue.group : NULL;

	if (!managed)
		return;
	group_lock(group);
	if (managed->replay_queue.generation)
		managed->replay_queue.generation->replay_queue = NULL;
	list_remove(&managed->replay_queue.ready_node);
	group_unlock(group);
	list_remove(&managed->sampler.node);
	conn->managed = NULL;
	if (group->private_queue) {
		conn->options.group = NULL;
		group_destroy_with_members(group);
	}
	replay_queue_release(&managed->replay_queue);
	free(managed);
}

void managed_shut(struct rdmac_conn *conn)
{
	struct replay_queue *queue = &conn->managed->replay_queue;

	group_lock(queue->group);
	/* A verbs QP goes on taking requests after an error, and flushes them. */
	queue->send.shut = queue->recv.shut = !conn->client->adopter;
	group_unlock(queue->group);
	if (managed_is_finalized(conn))
		managed_finish(conn);
}

struct fault managed_end_requests(struct rdmac_conn *conn, struct fault ending)
{
	struct managed *managed = conn->managed;
	struct replay_queue *queue = &managed->replay_queue;
	struct fault fault = managed_reconcile(conn, &conn->peer_rx_state);

	/* A close is graceful only if the peer has every message that it acknowledged. */
	if (fault.reason == REASON_DATA_LOST && ending.reason == REASON_CLOSED)
		ending = fault;
	/* Damaged data outweighs any other reason for the close, and may have caused it. */
	if (managed->psns_shifted)
		ending = FAULT(REASON_DATA_LOST);
	group_lock(queue->group);
	queue->ending_errno = -fault_errno(&ending);
	for (; queue->send.done != queue->send.tail; queue->send.done++) {
		struct send_request *request = send_at(queue, queue->send.done);

		if (!request->decided)
			request->status = request->may_have_run || managed->psns_shifted
						  ? RDMAC_WC_UNKNOWN
						  : RDMAC_WC_NOT_RUN;
		managed->incomplete |= request->status;
	}
	if (!conn->client->adopter || !conn->client->adopter->keeps_receives(conn))
		replay_queue_cancel_recvs(queue);
	queue->finished = conn->state == RDMAC_CLOSED;
	if (queue->finished)
		queue->group->ended = queue->group->private_queue;
	else /* a redial uses the ring again */
		queue->send.posted = queue->send.done;
	replay_queue_mark_ready(queue);
	group_update_fd(queue->group);
	group_unlock(queue->group);
	return ending;
}

void managed_finish(struct rdmac_conn *conn)
{
	assert(conn->state == RDMAC_CLOSED);
	conn->ending = managed_end_requests(conn, conn->ending);
}

static int refusal(const struct rdmac_conn *conn)
{
	if (conn->state == RDMAC_CLOSED || conn->managed->closing)
		return conn_error(conn);
	return error_set(
		-ENOTCONN,
		"cannot post: the peer at %s, port %u, has gone; poll the old requests, wait for the event with RDMAC_EVENT_NEW_PEER, and free it",
		conn->host, conn->port);
}

int managed_close_error(struct rdmac_conn *conn)
{
	int error = client_enter(conn->client);

	return error ? error : client_leave(conn->client, refusal(conn));
}

static int check_own_group(const struct rdmac_conn *conn)
{
	int error = managed_check(conn);

	if (error || conn->managed->replay_queue.group->private_queue)
		return error;
	return error_set(-EINVAL, "this connection is in a group: use the rdmac_group_*() calls");
}

int managed_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc)
{
	int result = check_own_group(conn);

	if (!result)
		result = group_poll_private(conn->managed->replay_queue.group, count, wc);
	return result == -ESHUTDOWN ? managed_close_error(conn) : result;
}

int rdmac_poll_wait(struct rdmac_conn *conn, int timeout_ms)
{
	int error = check_own_group(conn);

	return error ? error : rdmac_group_wait(conn->managed->replay_queue.group, timeout_ms);
}

int rdmac_poll_fd(struct rdmac_conn *conn)
{
	int error = check_own_group(conn);

	return error ? error : rdmac_group_fd(conn->managed->replay_queue.group);
}

int rdmac_conn_guarantee(struct rdmac_conn *conn)
{
	int error = managed_check(conn);

	if (!error)
		error = client_enter(conn->client);
	if (error)
		return error;
	if (!conn_was_ready(conn))
		return client_leave(
			conn->client,
			error_set(-EAGAIN,
				  "the guarantee is not known until the connection is ready"));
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
