/* Implements request_log.h. */
#include "lib/adopt/request_log.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/util.h"

/* A device may have room again for a request whose completion has not been polled. */
#define SLOTS_PER_ENTRY 2

static size_t slot_size(const struct request_log *log)
{
	return sizeof(struct logged_request) + log->sges * sizeof(struct ibv_sge);
}

int request_log_init(struct request_log *log, unsigned int depth, unsigned int sges)
{
	*log = (struct request_log){ .depth = MAX(depth, 1), .sges = sges };
	list_init(&log->posted);
	list_init(&log->waiting);
	list_init(&log->unused);
	log->slots = calloc((size_t)SLOTS_PER_ENTRY * log->depth, slot_size(log));
	return log->slots ? 0 : -ENOMEM;
}

void request_log_release(struct request_log *log)
{
	free(log->slots);
}

/* If the log is full, the device has used the oldest request, and its completion was never seen. */
static struct logged_request *free_slot(struct request_log *log)
{
	struct logged_request *request;

	if (!list_empty(&log->unused))
		return owner_of(log->unused.prev, struct logged_request, node);
	if (log->peak_count == SLOTS_PER_ENTRY * log->depth) {
		log->count--;
		return owner_of(log->posted.next, struct logged_request, node);
	}
	request = (struct logged_request *)(log->slots + log->peak_count++ * slot_size(log));
	list_init(&request->node);
	return request;
}

static void add(struct request_log *log, struct list *list, const struct ibv_recv_wr *wr)
{
	struct logged_request *request = free_slot(log);
	uint64_t length = 0;

	request->wr_id = wr->wr_id;
	request->num_sge = MIN((unsigned int)wr->num_sge, log->sges);
	for (int i = 0; i < request->num_sge; i++) {
		request->sges[i] = wr->sg_list[i];
		length += wr->sg_list[i].length;
	}
	log->longest = MAX(log->longest, length);
	log->count++;
	list_append(list, &request->node);
}

void request_log_add_posted(struct request_log *log, const struct ibv_recv_wr *wr, int error,
			    struct ibv_recv_wr *const *bad_wr)
{
	const struct ibv_recv_wr *end = NULL;

	if (error) /* without bad_wr, the post is taken to have stopped at once */
		end = bad_wr ? *bad_wr : wr;
	for (; wr && wr != end; wr = wr->next)
		add(log, &log->posted, wr);
}

int request_log_add_waiting(struct request_log *log, const struct ibv_recv_wr *wr)
{
	if ((unsigned int)wr->num_sge > log->sges)
		return EINVAL;
	if (log->waiting_count >= log->depth)
		return ENOMEM;
	add(log, &log->waiting, wr);
	log->waiting_count++;
	return 0;
}

static struct list *find_posted(const struct request_log *log, uint64_t wr_id)
{
	for (struct list *node = log->posted.next; node != &log->posted; node = node->next)
		if (owner_of(node, struct logged_request, node)->wr_id == wr_id)
			return node;
	return NULL;
}

bool request_log_complete(struct request_log *log, uint64_t wr_id)
{
	struct list *node = find_posted(log, wr_id);

	if (!node)
		return false;
	list_append(&log->unused, node);
	log->count--;
	return true;
}

bool request_log_recall(struct request_log *log, uint64_t wr_id)
{
	struct list *node = find_posted(log, wr_id);

	if (!node)
		return false;
	list_append(log->waiting.next, node);
	log->waiting_count++;
	return true;
}

void request_log_recall_all(struct request_log *log)
{
	list_move_all(&log->posted, &log->waiting);
	list_move_all(&log->waiting, &log->posted);
	log->waiting_count = log->count;
}

const struct logged_request *request_log_take(struct request_log *log)
{
	struct logged_request *request = list_first(&log->waiting, struct logged_request, node);

	list_append(&log->unused, &request->node);
	log->waiting_count--;
	log->count--;
	return request;
}

void request_log_post(struct request_log *log, unsigned int kept,
		      int (*post)(void *queue, struct ibv_recv_wr *wr), void *queue)
{
	struct list *last_kept = log->waiting.prev;

	for (unsigned int i = kept; i < log->waiting_count; i++)
		last_kept = last_kept->prev;
	for (; log->waiting_count > kept; log->waiting_count--) {
		struct logged_request *request =
			owner_of(last_kept->next, struct logged_request, node);
		struct ibv_recv_wr wr = {
			.wr_id = request->wr_id,
			/* irdma uses the first SGE of a list even if num_sge is 0. */
			.sg_list = request->num_sge ? request->sges : NULL,
			.num_sge = request->num_sge
		};

		if (post(queue, &wr))
			return;
		list_append(&log->posted, &request->node);
	}
}
