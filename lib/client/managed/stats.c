/* Samples the replay queues. See stats.h. */
#include "lib/base/system.h"
#include "lib/client/managed/managed.h"

#define SAMPLE_INTERVAL (1 * SECOND)
#define SAMPLES_PER_RUN 256
/* Sends are stuck after this time, plus the time that their bytes take at a very low rate. */
#define STUCK_AFTER (5 * SECOND)
#define SLOWEST_BYTES_PER_MSEC 1000
#define ACK_TIMEOUT_UNIT_NSEC 4096LL

static void schedule(struct stats_sampler *sampler, usec_t now)
{
	sampler->due = now + SAMPLE_INTERVAL;
	list_append(&sampler->conn->client->sampled, &sampler->node);
}

void stats_start(struct rdmac_conn *conn)
{
	struct stats_sampler *sampler = &conn->managed->sampler;

	sampler->conn = conn;
	sampler->progress_at = system_now();
	list_init(&sampler->node);
	schedule(sampler, sampler->progress_at);
}

static void note_new_sends(struct stats_sampler *sampler, const struct replay_queue *queue,
			   uint32_t end)
{
	usec_t now = system_now();

	for (uint32_t index = queue->send.done; index != end; index++)
		if ((int32_t)(index - sampler->seen_end) >= 0)
			send_at(queue, index)->seen_at = now;
	sampler->seen_end = end;
}

static usec_t time_allowed_for_completion(const struct replay_queue *queue, uint32_t end)
{
	uint64_t bytes = 0;

	for (uint32_t index = queue->send.done; index != end; index++) {
		bytes += send_at(queue, index)->length;
		if (send_at(queue, index)->wr.send_flags & IBV_SEND_SIGNALED)
			break;
	}
	return STUCK_AFTER + bytes / SLOWEST_BYTES_PER_MSEC * MSEC;
}

static bool has_working_qp(const struct rdmac_conn *conn)
{
	return conn->state == RDMAC_READY && conn->current && !conn->stalled;
}

/* An adopted QP that has been given back has no generation. */
static bool is_counted(const struct rdmac_conn *conn)
{
	return !conn->unmatched || conn->current;
}

/*
 * It changes when a request is taken or completes. This needs only the group's lock, so the fast
 * path can stay open.
 */
static uint32_t sum_of_indexes(const struct replay_queue *queue)
{
	const struct fast_path *fast_path = &queue->conn->fast_path;

	if (!fast_path_is_open(queue))
		return queue->send.tail + queue->send.done + queue->recv.tail + queue->recv.done;
	return __atomic_load_n(&fast_path->send.tail, __ATOMIC_RELAXED) +
	       __atomic_load_n(&fast_path->send.head, __ATOMIC_RELAXED) +
	       __atomic_load_n(&fast_path->recv.tail, __ATOMIC_RELAXED) +
	       __atomic_load_n(&fast_path->recv.head, __ATOMIC_RELAXED);
}

/* Whether a sample would find what the daemon has already. A pool's receives move no index. */
static bool is_idle(const struct stats_sampler *sampler)
{
	const struct replay_queue *queue = &sampler->conn->managed->replay_queue;
	bool idle;

	if (!sampler->was_empty || !sampler->daemon_knows ||
	    sampler->sent.counted != is_counted(sampler->conn))
		return false;
	group_lock_keeping_fast_paths(queue->group);
	idle = sum_of_indexes(queue) == sampler->index_sum &&
	       queue->recv.bytes == sampler->sent.received_bytes;
	group_unlock(queue->group);
	return idle;
}

/* A send has no age until a sample has found it outstanding. */
static struct queue_stats read_queue(struct stats_sampler *sampler,
				     const struct replay_queue *queue)
{
	uint32_t done = queue->send.done;
	struct queue_stats stats = {
		.sent_bytes = queue->send.bytes,
		.received_bytes = queue->recv.bytes,
		.sends = replay_queue_outstanding_sends(queue),
		.receives = queue->recv.tail - queue->recv.done,
		.counted = is_counted(sampler->conn),
	};

	if (stats.sends && done - sampler->done < sampler->seen_end - sampler->done)
		stats.oldest_ms = MIN(MAX(system_now() - send_at(queue, done)->seen_at, 0) / MSEC,
				      UINT32_MAX);
	return stats;
}

static struct queue_stats sample(struct stats_sampler *sampler)
{
	struct replay_queue *queue = &sampler->conn->managed->replay_queue;
	struct queue_stats stats;
	uint32_t done, end;
	usec_t now;

	replay_queue_lock(queue);
	stats = read_queue(sampler, queue);
	done = queue->send.done;
	end = done + stats.sends;
	now = system_now();
	if (!stats.sends || done != sampler->done || done == sampler->seen_end ||
	    !has_working_qp(sampler->conn))
		sampler->progress_at = now;
	/* On Linux 6.12, each post restarts Soft-RoCE's ACK timer. */
	if (queue->send.posted != sampler->posted)
		sampler->sending_at = now;
	sampler->posted = queue->send.posted;
	sampler->done = done;
	sampler->was_empty = done == queue->send.tail;
	sampler->index_sum = sum_of_indexes(queue);
	note_new_sends(sampler, queue, end);
	stats.stuck = stats.sends &&
		      now - sampler->progress_at >= time_allowed_for_completion(queue, end);
	replay_queue_unlock(queue);
	return stats;
}

struct queue_stats stats_read(struct rdmac_conn *conn)
{
	struct replay_queue *queue = &conn->managed->replay_queue;
	struct queue_stats stats;

	replay_queue_lock(queue);
	stats = read_queue(&conn->managed->sampler, queue);
	replay_queue_unlock(queue);
	return stats;
}

/*
 * Call it after sample(). A working QP sends a new packet, completes a send or fails before its
 * retries are over. One timeout is added to those, for late timers.
 */
static void look_for_hang(struct stats_sampler *sampler, struct queue_stats *stats)
{
	const struct rdmac_lease *generation = sampler->conn->current;
	usec_t now = system_now(), ack_timeout;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (now - sampler->progress_at < SAMPLE_INTERVAL || !has_working_qp(sampler->conn) ||
	    !generation->pd->device->soft_roce ||
	    ibv_query_qp(generation->qp, &attr, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT,
			 &init)) {
		sampler->sending_at = now;
		return;
	}
	if (attr.sq_psn != sampler->sq_psn)
		sampler->sending_at = now;
	sampler->sq_psn = attr.sq_psn;
	ack_timeout = (ACK_TIMEOUT_UNIT_NSEC << attr.timeout) / 1000;
	stats->ack_timeout_ms = ack_timeout / MSEC;
	stats->hung =
		stats->stuck && now - sampler->sending_at >= (attr.retry_cnt + 2) * ack_timeout;
}

/* The daemon goes on counting the age of a send by itself. It reviews a hang with each sample. */
static bool is_news(const struct stats_sampler *sampler, const struct queue_stats *stats,
		    uint32_t done_before)
{
	const struct queue_stats *sent = &sampler->sent;

	return !sampler->daemon_knows || sampler->done != done_before ||
	       stats->sent_bytes != sent->sent_bytes ||
	       stats->received_bytes != sent->received_bytes || stats->sends != sent->sends ||
	       stats->receives != sent->receives || stats->stuck != sent->stuck ||
	       stats->counted != sent->counted || stats->hung || sent->hung;
}

static void report(struct stats_sampler *sampler, struct queue_stats stats, uint32_t done_before)
{
	struct rdmac_conn *conn = sampler->conn;

	if (!conn->registered || !(conn->client->daemon_features & BROKER_FEATURE_STATS) ||
	    !is_news(sampler, &stats, done_before))
		return;
	sampler->sent = stats;
	sampler->daemon_knows = true;
	conn_send(conn, (struct broker_message){ .type = BROKER_STATS, .stats = stats });
}

void stats_finish(struct rdmac_conn *conn)
{
	struct stats_sampler *sampler = &conn->managed->sampler;
	uint32_t done_before = sampler->done;
	struct queue_stats stats = sample(sampler);

	list_remove(&sampler->node);
	/* An adopted QP is given back just before it closes, and its numbers are still right. */
	stats.counted |= !sampler->daemon_knows || sampler->sent.counted;
	report(sampler, stats, done_before);
}

static void sample_and_report(struct stats_sampler *sampler)
{
	uint32_t done_before = sampler->done;
	struct queue_stats stats = sample(sampler);

	/* The send may have completed, while the application does not poll. */
	if (stats.oldest_ms && has_working_qp(sampler->conn)) {
		generation_peek(sampler->conn->current);
		stats = sample(sampler);
	}
	look_for_hang(sampler, &stats);
	report(sampler, stats, done_before);
}

void stats_run(struct rdmac *client)
{
	usec_t now = system_now();

	for (int i = 0; i < SAMPLES_PER_RUN; i++) {
		struct stats_sampler *sampler =
			list_first(&client->sampled, struct stats_sampler, node);

		if (!sampler || sampler->due > now)
			break;
		schedule(sampler, now);
		if (!is_idle(sampler))
			sample_and_report(sampler);
	}
}
