/* The pool's data path: it takes the application's receives, posts them, and completes them. */
#include "lib/client/managed/receive_pool.h"

#include <stdlib.h>

#include "lib/client/managed/managed.h"

/* An SRQ gets a receive while it has fewer than this many for each one that waits. */
#define POSTED_PER_WAITING 7

static uint32_t depth_of(const struct rdmac_group *group)
{
	return group->options.value[RDMAC_OPT_SRQ_DEPTH];
}

static uint32_t sges_of(const struct rdmac_group *group)
{
	return group->options.value[RDMAC_OPT_RECV_SGE];
}

static size_t slot_size(const struct rdmac_group *group)
{
	return sizeof(struct pool_receive) + sges_of(group) * sizeof(struct ibv_sge);
}

static struct pool_receive *receive_at(const struct receive_pool *pool, uint32_t index)
{
	return (struct pool_receive *)(pool->slots + index * slot_size(pool->group));
}

int receive_pool_open(struct rdmac_group *group)
{
	struct receive_pool *pool;

	if (group->receive_pool)
		return 0;
	pool = calloc(1, sizeof(*pool));
	if (!pool)
		return -ENOMEM;
	pool->group = group;
	list_init(&pool->srqs);
	list_init(&pool->waiting);
	list_init(&pool->unused);
	list_init(&pool->refused);
	timer_init(&pool->review, &group->client->deadlines, pool_review, pool);
	pool->slots = calloc(depth_of(group), slot_size(group));
	pool->device_sges = calloc(sges_of(group), sizeof(*pool->device_sges));
	if (!pool->slots || !pool->device_sges) {
		receive_pool_free(pool);
		return -ENOMEM;
	}
	group->receive_pool = pool;
	return 0;
}

void receive_pool_free(struct receive_pool *pool)
{
	if (!pool)
		return;
	timer_stop(&pool->review);
	free(pool->slots);
	free(pool->device_sges);
	free(pool);
}

static bool comes_first(const struct pool_srq *srq, const struct pool_srq *other)
{
	return srq->posted_count != other->posted_count ? srq->posted_count < other->posted_count
							: srq->last_turn < other->last_turn;
}

static struct pool_srq *next_to_serve(const struct receive_pool *pool)
{
	struct pool_srq *next = NULL;

	/* Not list_each(), which makes two calls for each item. */
	for (struct list *node = pool->srqs.next; node != &pool->srqs; node = node->next) {
		struct pool_srq *srq = owner_of(node, struct pool_srq, node);

		if (!list_empty(&srq->receivers) && !srq->post_error &&
		    (!next || comes_first(srq, next)))
			next = srq;
	}
	return next && next->posted_count < POSTED_PER_WAITING * pool->waiting_count ? next : NULL;
}

static bool translate(const struct pool_srq *srq, const struct pool_receive *receive,
		      struct ibv_sge *sges)
{
	for (int i = 0; i < receive->num_sge; i++) {
		const struct key_pair *pair =
			key_index_find_own(&srq->pd->keys->lkeys, receive->sges[i].lkey);

		if (!pair)
			return false;
		sges[i] = receive->sges[i];
		sges[i].lkey = pair->real;
	}
	return true;
}

/* Not inlined, so that a call which finds nothing to post saves no registers for it. */
static __attribute__((noinline)) void post_oldest(struct receive_pool *pool, struct pool_srq *srq)
{
	struct pool_receive *receive = owner_of(pool->waiting.next, struct pool_receive, node);
	struct ibv_recv_wr *bad, wr = {
		.wr_id = work_id(WORK_SHARED_RECV, receive->index),
		/* irdma uses the first SGE of a list even if num_sge is 0. */
		.sg_list = receive->num_sge ? pool->device_sges : NULL,
		.num_sge = receive->num_sge,
	};

	if (translate(srq, receive, pool->device_sges)) {
		srq->post_error = abs(ibv_post_srq_recv(srq->verbs, &wr, &bad));
	} else if (srq->pd->device->gone) { /* new memory is not registered there */
		srq->post_error = ENODEV;
	} else {
		list_append(&pool->refused, &receive->node);
		pool->waiting_count--;
		return;
	}
	if (srq->post_error)
		return;
	receive->drops_before = srq->drops;
	list_append(&srq->posted, &receive->node);
	pool->waiting_count--;
	srq->posted_count++;
	srq->last_turn = ++pool->turns;
}

void receive_pool_post_waiting(struct receive_pool *pool)
{
	struct pool_srq *srq;

	while (pool->waiting_count && (srq = next_to_serve(pool)))
		post_oldest(pool, srq);
}

static void make_wait(struct receive_pool *pool, struct pool_receive *receive)
{
	list_append(&pool->waiting, &receive->node);
	pool->waiting_count++;
}

void receive_pool_recall(struct receive_pool *pool, struct pool_srq *srq)
{
	list_each(receive, &srq->posted, struct pool_receive, node)
		make_wait(pool, receive);
	srq->posted_count = 0;
	srq->is_recalled = true;
	receive_pool_post_waiting(pool);
}

/*
 * A flushed receive waits again. So does one that completes after its generation was finalized: the
 * peer has been given a count without that message.
 */
bool receive_pool_complete(struct rdmac_lease *generation, struct ibv_wc *wc)
{
	struct receive_pool *pool = generation->group->receive_pool;
	struct pool_srq *srq = generation->pool_srq;
	struct pool_receive *receive;
	bool counts;

	if (srq->is_recalled || work_of(wc->wr_id).kind != WORK_SHARED_RECV)
		return false;
	receive = receive_at(pool, work_of(wc->wr_id).offset);
	counts = generation->replay_queue &&
		 replay_queue_count_receive(generation->replay_queue, wc);
	srq->has_advanced |= srq->posted.next == &receive->node;
	srq->posted_count--;
	pool->has_received |= counts;
	wc->wr_id = receive->wr_id;
	if (wc->status)
		wc->opcode = IBV_WC_RECV;
	if (counts)
		list_append(&pool->unused, &receive->node);
	else
		make_wait(pool, receive);
	receive_pool_post_waiting(pool);
	return counts;
}

void receive_pool_report_refused(struct receive_pool *pool)
{
	list_each(receive, &pool->refused, struct pool_receive, node) {
		struct ibv_wc wc = { .wr_id = receive->wr_id,
				     .status = IBV_WC_LOC_PROT_ERR,
				     .opcode = IBV_WC_RECV };

		if (!group_add_completion(pool->group, &wc))
			return;
		list_append(&pool->unused, &receive->node);
	}
}

static struct pool_receive *free_slot(struct receive_pool *pool)
{
	struct pool_receive *receive;

	if (!list_empty(&pool->unused))
		return owner_of(pool->unused.prev, struct pool_receive, node);
	if (pool->slots_used == depth_of(pool->group))
		return NULL;
	receive = receive_at(pool, pool->slots_used);
	receive->index = pool->slots_used++;
	list_init(&receive->node);
	return receive;
}

static int take(struct receive_pool *pool, const struct ibv_recv_wr *wr)
{
	struct pool_receive *receive;

	if ((unsigned int)wr->num_sge > sges_of(pool->group))
		return error_set(-EINVAL, "a receive has %d SGEs; the group's options allow %u",
				 wr->num_sge, sges_of(pool->group));
	receive = free_slot(pool);
	if (!receive)
		return error_set(-ENOMEM, "the group's SRQ is full, with %u receives: poll first",
				 depth_of(pool->group));
	receive->wr_id = wr->wr_id;
	receive->num_sge = 0;
	for (int i = 0; i < wr->num_sge; i++)
		if (wr->sg_list[i].length) /* mlx5 reads a length of zero as 2 GiB */
			receive->sges[receive->num_sge++] = wr->sg_list[i];
	make_wait(pool, receive);
	return 0;
}

/* On an error, `wr` is left at the first receive that was not taken. */
static int take_chain(struct rdmac_group *group, struct ibv_recv_wr **wr)
{
	int error;

	group_lock_keeping_fast_paths(group);
	error = receive_pool_open(group);
	if (error) {
		error_cannot(error, "allocate the group's SRQ");
	} else {
		while (*wr && !(error = take(group->receive_pool, *wr)))
			*wr = (*wr)->next;
		receive_pool_post_waiting(group->receive_pool);
	}
	group_unlock(group);
	return error;
}

int rdmac_group_post_recv(struct rdmac_group *group, struct ibv_recv_wr *wr,
			  struct ibv_recv_wr **bad_wr)
{
	int error = group ? client_check(group->client) : ERROR_NULL();

	if (!error)
		error = group_check_srq(group);
	if (!error)
		error = take_chain(group, &wr);
	if (error && bad_wr)
		*bad_wr = wr;
	return error;
}
