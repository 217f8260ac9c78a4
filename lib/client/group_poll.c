/*
 * Polling a group. Each completion goes to one of three places: a raw one to the application, a
 * managed one to its replay queue, and one of the library's own to its generation's summary. A
 * failed completion also alerts the agent, so the application need not report it.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/adopter.h"
#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/group.h"
#include "lib/client/managed/managed.h"
#include "lib/client/managed/receive_pool.h"

#define BATCH 32
/* With a backlog this long the agent stops polling, so its probes in this group time out. */
#define BACKLOG_MAX ((size_t)1 << 22)

void group_alert_agent(struct rdmac_lease *generation)
{
	attention_add(generation->client, &generation->client->attention,
		      &generation->attention_node);
}

void group_allow_close(struct rdmac_conn *conn)
{
	attention_add(conn->client, &conn->client->closing, &conn->closing_node);
}

void group_update_fd(struct rdmac_group *group)
{
	if (group->client->adopter) {
		if (!list_empty(&group->ready))
			group->client->adopter->on_outcomes(group);
		return;
	}
	notifier_set(&group->backlog_notifier, group->backlog_first < group->backlog_end ||
						       !list_empty(&group->ready) || group->ended ||
						       group->has_room || group->wake_requested);
}

static inline struct rdmac_lease *member(struct shard *shard, const struct ibv_wc *wc)
{
	struct rdmac_lease **recent = shard_recent(shard, wc->qp_num);

	if (unlikely(!*recent || (*recent)->info.qpn != wc->qp_num))
		*recent = table_find(&shard->members, &wc->qp_num, sizeof(wc->qp_num));
	return *recent;
}

static void record_completion(struct rdmac_lease *generation, const struct ibv_wc *wc)
{
	wc_summary_add(&generation->wc_summary, wc);
	if (wc->status != IBV_WC_SUCCESS &&
	    (!atomic_exchange(&generation->failing, true) || wc->status != IBV_WC_WR_FLUSH_ERR))
		group_alert_agent(generation);
}

/*
 * Returns whether `wc` goes to the application. When the agent polls, a managed completion is left
 * in its replay queue, unless the fast path completes it.
 */
static bool dispatch_one(struct rdmac_lease *generation, struct ibv_wc *wc, bool by_agent,
			 struct rdmac_conn **conn)
{
	bool own;

	*conn = generation && !generation->conn->app_freed ? generation->conn : NULL;
	if (generation && generation->managed && generation->info.srq &&
	    wr_id_may_be_shared_receive(wc->wr_id)) {
		if (wc->status != IBV_WC_SUCCESS)
			record_completion(generation, wc);
		if (generation->pool_srq)
			return receive_pool_complete(generation, wc);
		return generation->client->adopter->take_shared_receive(generation, wc);
	}
	if (generation && generation->replay_queue && wr_id_is_managed(wc->wr_id)) {
		fast_path_see_posts(&generation->conn->fast_path);
		if (fast_path_is_open(generation->replay_queue) &&
		    fast_path_complete(&generation->conn->fast_path, wc))
			return true;
		fast_path_close(generation->replay_queue);
		if (wc->status != IBV_WC_SUCCESS)
			record_completion(generation, wc);
		return replay_queue_complete(generation->replay_queue, wc, !by_agent);
	}
	own = wr_id_is_own(wc->wr_id);
	if (generation && (own || wc->status != IBV_WC_SUCCESS))
		record_completion(generation, wc);
	/* A raw connection may use any wr_id, even one that looks managed. */
	return !own && (generation ? !generation->managed : !wr_id_is_managed(wc->wr_id));
}

void group_dispatch(struct shard *shard, struct ibv_wc *wc, int count)
{
	struct rdmac_conn *conn;

	for (int i = 0; i < count; i++)
		dispatch_one(member(shard, &wc[i]), &wc[i], true, &conn);
}

bool group_dispatch_foreign(struct rdmac_lease *generation, struct ibv_wc *wc)
{
	struct rdmac_conn *conn;

	return dispatch_one(generation, wc, false, &conn);
}

/*
 * A quicker dispatch_one() for the leading successes of recent members whose fast path is open.
 * Returns how many it completed.
 */
INLINED int complete_in_fast_paths(struct shard *shard, struct ibv_wc *wc, int count,
				   struct rdmac_conn **conns)
{
	int done = 0;

	while (done < count) {
		uint32_t qpn = wc->qp_num;
		const struct rdmac_lease *generation = *shard_recent(shard, qpn);
		struct rdmac_conn *conn;

		if (!generation || generation->info.qpn != qpn || !generation->replay_queue ||
		    !fast_path_is_open(generation->replay_queue))
			break;
		conn = generation->conn;
		fast_path_see_posts(&conn->fast_path);
		do {
			if (!fast_path_complete(&conn->fast_path, wc))
				return done;
			if (conns)
				conns[done] = conn;
		} while (++done < count && (++wc)->qp_num == qpn);
	}
	return done;
}

/* Dispatches wc[stored] up to wc[end], keeping only the application's. Returns the new total. */
static int dispatch_rest(struct shard *shard, int stored, int end, struct ibv_wc *wc,
			 struct rdmac_conn **conns, bool by_agent)
{
	for (int i = stored; i < end; i++) {
		struct rdmac_conn *conn;

		if (!dispatch_one(member(shard, &wc[i]), &wc[i], by_agent, &conn))
			continue;
		if (conns)
			conns[stored] = conn;
		wc[stored++] = wc[i];
	}
	return stored;
}

/* Appends to the `stored` completions. The new total is below `count` only if every CQ is empty. */
INLINED int poll_hardware(struct rdmac_group *group, int stored, int count, struct ibv_wc *wc,
			  struct rdmac_conn **conns, bool by_agent)
{
	/* Not list_each(), which makes two calls for each item. */
	for (struct list *node = group->shards.next; node != &group->shards; node = node->next) {
		struct shard *shard = owner_of(node, struct shard, node);
		int end;

		do {
			int polled = ibv_poll_cq(shard->cq, count - stored, wc + stored);

			if (polled <= 0)
				break;
			end = stored + polled;
			stored += complete_in_fast_paths(shard, wc + stored, polled,
							 conns ? conns + stored : NULL);
			if (unlikely(stored < end))
				stored = dispatch_rest(shard, stored, end, wc, conns, by_agent);
		} while (stored < count && end == count);
		if (stored < count)
			continue;
		/* Move this shard to the back, so that a busy one cannot starve the others. */
		if (node->next != &group->shards)
			list_append(&group->shards, node);
		break;
	}
	return stored;
}

static bool backlog_make_room(struct rdmac_group *group)
{
	size_t used = group->backlog_end - group->backlog_first;
	size_t size = MAX(2 * used, 4 * BATCH);
	struct backlog_entry *entries;

	if (group->backlog_end + BATCH <= group->backlog_size)
		return true;
	entries = used < BACKLOG_MAX ? malloc(size * sizeof(*entries)) : NULL;
	if (!entries)
		return false;
	if (used)
		memcpy(entries, group->backlog + group->backlog_first, used * sizeof(*entries));
	free(group->backlog);
	group->backlog = entries;
	group->backlog_size = size;
	group->backlog_first = 0;
	group->backlog_end = used;
	return true;
}

static void backlog_add(struct rdmac_group *group, const struct ibv_wc *wc, struct rdmac_conn *conn)
{
	group->backlog[group->backlog_end++] =
		(struct backlog_entry){ *wc, conn, conn ? conn->last_backlogged : 0 };
	if (conn) {
		conn->backlogged++;
		conn->last_backlogged = group->backlog_serial;
	}
	group->backlog_serial++;
}

static void fill_backlog(struct rdmac_group *group)
{
	int polled = BATCH;

	while (polled == BATCH && backlog_make_room(group)) {
		struct rdmac_conn *conns[BATCH];
		struct ibv_wc wc[BATCH];

		polled = poll_hardware(group, 0, BATCH, wc, conns, true);
		for (int i = 0; i < polled; i++)
			backlog_add(group, &wc[i], conns[i]);
	}
	group_update_fd(group);
}

void group_poll_for_application(struct rdmac_group *group)
{
	fast_paths_close(&group->open_fast_paths);
	fill_backlog(group);
}

bool group_add_completion(struct rdmac_group *group, const struct ibv_wc *wc)
{
	if (!backlog_make_room(group))
		return false;
	backlog_add(group, wc, NULL);
	group_update_fd(group);
	return true;
}

static int take_backlog(struct rdmac_group *group, int count, struct ibv_wc *wc,
			struct rdmac_conn **conns)
{
	int stored = 0;

	for (; stored < count && group->backlog_first < group->backlog_end; stored++) {
		const struct backlog_entry *entry = &group->backlog[group->backlog_first++];

		wc[stored] = entry->wc;
		if (conns)
			conns[stored] = entry->conn;
		if (entry->conn && !--entry->conn->backlogged && entry->conn->close_deferred)
			group_allow_close(entry->conn);
	}
	if (group->backlog_first == group->backlog_end)
		group->backlog_first = group->backlog_end = 0;
	return stored;
}

/* Appends managed completions that wait in replay queues, and returns the new total. */
static int take_ready(struct rdmac_group *group, int stored, int count, struct ibv_wc *wc,
		      struct rdmac_conn **conns)
{
	while (stored < count && !list_empty(&group->ready)) {
		struct replay_queue *queue =
			list_first(&group->ready, struct replay_queue, ready_node);
		int end = stored + replay_queue_report(queue, count - stored, wc + stored);

		for (; conns && stored < end; stored++)
			conns[stored] = queue->conn;
		stored = end;
	}
	return stored;
}

/* Appends to the `stored` completions, which must be 0 unless the backlog is empty. */
static int poll_all(struct rdmac_group *group, int stored, int count, struct ibv_wc *wc,
		    struct rdmac_conn **conns)
{
	if (group->private_queue) /* its fast path polls the same CQ */
		fast_path_close(group->private_queue);
	if (unlikely(group->backlog_end))
		stored = take_backlog(group, count, wc, conns);
	if (unlikely(!list_empty(&group->ready)))
		stored = take_ready(group, stored, count, wc, conns);
	if (stored < count)
		stored = poll_hardware(group, stored, count, wc, conns, false);
	if (unlikely(!list_empty(&group->ready)))
		stored = take_ready(group, stored, count, wc, conns);
	if (group->backlog_notifier.set)
		group_update_fd(group);
	if (group->ended && !stored && list_empty(&group->ready))
		stored = -ESHUTDOWN;
	if (group->private_queue)
		fast_path_open(group->private_queue);
	return stored;
}

int group_poll(struct rdmac_group *group, int count, struct ibv_wc *wc, struct rdmac_conn **conns)
{
	return poll_all(group, 0, count, wc, conns);
}

/* Whether the group has one CQ, and nothing waits to be returned before its completions. */
static inline bool has_one_source(const struct rdmac_group *group)
{
	return !list_empty(&group->shards) && group->shards.next == group->shards.prev &&
	       !group->backlog_end && list_empty(&group->ready) && !group->backlog_notifier.set;
}

/* wc[stored] up to wc[polled] have come from the first CQ, and have not been dispatched. */
static __attribute__((noinline)) int poll_rest_and_unlock(struct rdmac_group *group, int count,
							  struct ibv_wc *wc,
							  struct rdmac_conn **conns, int stored,
							  int polled)
{
	if (stored < polled)
		stored = dispatch_rest(list_first(&group->shards, struct shard, node), stored,
				       polled, wc, conns, false);
	if (!polled || stored < polled || !has_one_source(group))
		stored = poll_all(group, stored, count, wc, conns);
	group_unlock(group);
	return stored;
}

static int refuse_arguments(void)
{
	return error_set(-EINVAL,
			 "cannot poll: a required argument is NULL, or the count is negative");
}

int group_poll_private(struct rdmac_group *group, int count, struct ibv_wc *wc)
{
	if (!wc || count < 0)
		return refuse_arguments();
	group_lock_keeping_fast_paths(group);
	return poll_rest_and_unlock(group, count, wc, NULL, 0, 0);
}

int rdmac_group_poll(struct rdmac_group *group, int count, struct ibv_wc *wc,
		     struct rdmac_conn **conns)
{
	struct shard *shard;
	int polled, stored;

	if (unlikely(!group) || unlikely(!wc) || unlikely(count < 0))
		return refuse_arguments();
	if (unlikely(group->client->forked))
		return client_check(group->client);
	group_lock_keeping_fast_paths(group);
	if (unlikely(!has_one_source(group)))
		return poll_rest_and_unlock(group, count, wc, conns, 0, 0);
	shard = owner_of(group->shards.next, struct shard, node);
	polled = ibv_poll_cq(shard->cq, count, wc);
	stored = complete_in_fast_paths(shard, wc, polled, conns);
	if (unlikely(stored < polled))
		return poll_rest_and_unlock(group, count, wc, conns, stored, polled);
	group_unlock(group);
	return stored;
}

struct wc_summary group_peek(struct rdmac_lease *generation)
{
	struct wc_summary wc_summary;

	group_lock(generation->group);
	if (generation->client->adopter)
		generation->client->adopter->collect(generation->group);
	else
		fill_backlog(generation->group);
	wc_summary = generation->wc_summary;
	group_unlock(generation->group);
	return wc_summary;
}

bool group_defers_close(struct rdmac_group *group, struct rdmac_conn *conn)
{
	bool owes;

	group_lock(group);
	if (!conn->close_deferred)
		fill_backlog(group);
	owes = conn->backlogged;
	if (conn->managed)
		owes |= !conn->managed->replay_queue.finished ||
			!list_empty(&conn->managed->replay_queue.ready_node);
	conn->close_deferred = owes;
	group_unlock(group);
	return owes;
}

void group_forget(struct rdmac_group *group, struct rdmac_conn *conn)
{
	group_lock(group);
	conn->app_freed = true;
	for (size_t serial = conn->last_backlogged; conn->backlogged; conn->backlogged--) {
		struct backlog_entry *entry =
			&group->backlog[group->backlog_end - (group->backlog_serial - serial)];

		entry->conn = NULL;
		serial = entry->previous;
	}
	group_unlock(group);
}
