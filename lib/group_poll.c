/* A group's data path: sorting completions into the application's and the library's own. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/agent.h"
#include "lib/conn.h"
#include "lib/error.h"
#include "lib/group.h"

#define BATCH 32
/* Past this the agent leaves completions in the hardware, and its probes there time out. */
#define BACKLOG_MAX ((size_t)1 << 22)

/* Returns whether the completion is the application's. */
static bool sort_one(struct rdmac_group *group, struct shard *shard, const struct ibv_wc *wc,
		     struct rdmac_conn **conn)
{
	struct rdmac_lease *generation =
		table_find(&shard->members, &wc->qp_num, sizeof(wc->qp_num));
	bool own = wr_id_is_own(wc->wr_id);

	*conn = generation && !generation->conn->forgotten ? generation->conn : NULL;
	if (!generation || (!own && wc->status == IBV_WC_SUCCESS))
		return !own;

	tally_note(&generation->tally, wc);
	if (wc->status != IBV_WC_SUCCESS &&
	    (!atomic_exchange(&generation->failing, true) || wc->status != IBV_WC_WR_FLUSH_ERR)) {
		list_append(&group->attention, &generation->attention_node);
		agent_wake(group->client->agent);
	}
	return !own;
}

/* Stores fewer than `count` only when every shard is empty. */
static int poll_hardware(struct rdmac_group *group, int count, struct ibv_wc *wc,
			 struct rdmac_conn **conns)
{
	int stored = 0;

	list_each(shard, &group->shards, struct shard, node) {
		int asked, polled;

		do {
			struct ibv_wc *fresh = wc + stored;

			asked = count - stored;
			polled = ibv_poll_cq(shard->cq, asked, fresh);
			for (int i = 0; i < polled; i++) {
				struct rdmac_conn *conn;

				if (!sort_one(group, shard, &fresh[i], &conn))
					continue;
				if (conns)
					conns[stored] = conn;
				wc[stored++] = fresh[i];
			}
		} while (polled == asked && stored < count);
		if (stored == count) {
			/* To the back, so that a busy shard cannot starve the others. */
			list_append(&group->shards, &shard->node);
			break;
		}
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

static void fill_backlog(struct rdmac_group *group)
{
	int polled = BATCH;

	while (polled == BATCH && backlog_make_room(group)) {
		struct rdmac_conn *conns[BATCH];
		struct ibv_wc wc[BATCH];

		polled = poll_hardware(group, BATCH, wc, conns);
		for (int i = 0; i < polled; i++) {
			group->backlog[group->backlog_end++] =
				(struct backlog_entry){ wc[i], conns[i] };
			if (conns[i])
				conns[i]->backlogged++;
		}
	}
	notifier_set(&group->backlog_notifier, group->backlog_first < group->backlog_end);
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
		if (entry->conn && !--entry->conn->backlogged && entry->conn->close_waits)
			agent_wake(group->client->agent);
	}
	if (group->backlog_first == group->backlog_end) {
		group->backlog_first = group->backlog_end = 0;
		notifier_set(&group->backlog_notifier, false);
	}
	return stored;
}

int rdmac_group_poll(struct rdmac_group *group, int count, struct ibv_wc *wc,
		     struct rdmac_conn **conns)
{
	int stored;

	if (!group || !wc || count < 0)
		return error_set(-EINVAL, "rdmac_group_poll: a NULL argument or a negative count");
	if (group->client->forked)
		return client_check(group->client);
	pthread_mutex_lock(&group->lock);
	stored = group->backlog_end ? take_backlog(group, count, wc, conns) : 0;
	if (stored < count)
		stored += poll_hardware(group, count - stored, wc + stored,
					conns ? conns + stored : NULL);
	pthread_mutex_unlock(&group->lock);
	return stored;
}

struct tally group_peek(struct rdmac_lease *generation)
{
	struct tally tally;

	pthread_mutex_lock(&generation->group->lock);
	fill_backlog(generation->group);
	tally = generation->tally;
	pthread_mutex_unlock(&generation->group->lock);
	return tally;
}

struct rdmac_lease *group_next_failure(struct rdmac_group *group)
{
	struct rdmac_lease *generation;

	pthread_mutex_lock(&group->lock);
	generation = list_pop(&group->attention, struct rdmac_lease, attention_node);
	pthread_mutex_unlock(&group->lock);
	return generation;
}

bool group_owes(struct rdmac_group *group, struct rdmac_conn *conn)
{
	bool owes;

	pthread_mutex_lock(&group->lock);
	if (!conn->close_waits)
		fill_backlog(group);
	owes = conn->close_waits = conn->backlogged;
	pthread_mutex_unlock(&group->lock);
	return owes;
}

void group_forget(struct rdmac_group *group, struct rdmac_conn *conn)
{
	pthread_mutex_lock(&group->lock);
	conn->forgotten = true;
	for (size_t i = group->backlog_first; conn->backlogged && i < group->backlog_end; i++)
		if (group->backlog[i].conn == conn) {
			group->backlog[i].conn = NULL;
			conn->backlogged--;
		}
	pthread_mutex_unlock(&group->lock);
}
