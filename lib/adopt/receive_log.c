/* Implements receive_log.h. */
#include "lib/adopt/receive_log.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/util.h"

/* A device may have room again for a receive whose completion has not been polled. */
#define SLOTS_PER_ENTRY 2

static size_t slot_size(const struct receive_log *log)
{
	return sizeof(struct logged_receive) + log->sges * sizeof(struct ibv_sge);
}

int receive_log_init(struct receive_log *log, unsigned int depth, unsigned int sges)
{
	*log = (struct receive_log){ .depth = MAX(depth, 1), .sges = sges };
	list_init(&log->posted);
	list_init(&log->waiting);
	list_init(&log->unused);
	log->slots = calloc((size_t)SLOTS_PER_ENTRY * log->depth, slot_size(log));
	return log->slots ? 0 : -ENOMEM;
}

void receive_log_release(struct receive_log *log)
{
	free(log->slots);
}

/* If the log is full, the device has used the oldest receive, and its completion was never seen. */
static struct logged_receive *free_slot(struct receive_log *log)
{
	struct logged_receive *receive;

	if (!list_empty(&log->unused))
		return owner_of(log->unused.prev, struct logged_receive, node);
	if (log->peak_count == SLOTS_PER_ENTRY * log->depth) {
		log->count--;
		return owner_of(log->posted.next, struct logged_receive, node);
	}
	receive = (struct logged_receive *)(log->slots + log->peak_count++ * slot_size(log));
	list_init(&receive->node);
	return receive;
}

static void add(struct receive_log *log, struct list *list, const struct ibv_recv_wr *wr)
{
	struct logged_receive *receive = free_slot(log);
	uint64_t length = 0;

	receive->wr_id = wr->wr_id;
	receive->num_sge = MIN((unsigned int)wr->num_sge, log->sges);
	for (int i = 0; i < receive->num_sge; i++) {
		receive->sges[i] = wr->sg_list[i];
		length += wr->sg_list[i].length;
	}
	log->longest = MAX(log->longest, length);
	log->count++;
	list_append(list, &receive->node);
}

void receive_log_add_posted(struct receive_log *log, const struct ibv_recv_wr *wr,
			    const struct ibv_recv_wr *end)
{
	for (; wr && wr != end; wr = wr->next)
		add(log, &log->posted, wr);
}

int receive_log_add_waiting(struct receive_log *log, const struct ibv_recv_wr *wr)
{
	if ((unsigned int)wr->num_sge > log->sges)
		return EINVAL;
	if (log->waiting_count >= log->depth)
		return ENOMEM;
	add(log, &log->waiting, wr);
	log->waiting_count++;
	return 0;
}

static struct list *find_posted(const struct receive_log *log, uint64_t wr_id)
{
	for (struct list *node = log->posted.next; node != &log->posted; node = node->next)
		if (owner_of(node, struct logged_receive, node)->wr_id == wr_id)
			return node;
	return NULL;
}

bool receive_log_complete(struct receive_log *log, uint64_t wr_id)
{
	struct list *node = find_posted(log, wr_id);

	if (!node)
		return false;
	list_append(&log->unused, node);
	log->count--;
	return true;
}

bool receive_log_recall(struct receive_log *log, uint64_t wr_id)
{
	struct list *node = find_posted(log, wr_id);

	if (!node)
		return false;
	list_append(log->waiting.next, node);
	log->waiting_count++;
	return true;
}

void receive_log_recall_all(struct receive_log *log)
{
	list_move_all(&log->posted, &log->waiting);
	list_move_all(&log->waiting, &log->posted);
	log->waiting_count = log->count;
}

const struct logged_receive *receive_log_take(struct receive_log *log)
{
	struct logged_receive *receive = list_first(&log->waiting, struct logged_receive, node);

	list_append(&log->unused, &receive->node);
	log->waiting_count--;
	log->count--;
	return receive;
}

void receive_log_post(struct receive_log *log, unsigned int kept,
		      int (*post)(void *queue, struct ibv_recv_wr *wr), void *queue)
{
	struct list *last_kept = log->waiting.prev;

	for (unsigned int i = kept; i < log->waiting_count; i++)
		last_kept = last_kept->prev;
	for (; log->waiting_count > kept; log->waiting_count--) {
		struct logged_receive *receive =
			owner_of(last_kept->next, struct logged_receive, node);
		struct ibv_recv_wr wr = { receive->wr_id, NULL, receive->sges, receive->num_sge };

		if (post(queue, &wr))
			return;
		list_append(&log->posted, &receive->node);
	}
}
