/* The lifetime of a pool's SRQs, which follows that of the generations on them. */
#include <stdlib.h>

#include "lib/base/system.h"
#include "lib/client/managed/managed.h"
#include "lib/client/managed/receive_pool.h"

static int srq_new(struct receive_pool *pool, struct domain_pd *pd, struct pool_srq **out)
{
	struct pool_srq *srq = calloc(1, sizeof(*srq));
	int error = srq ? group_create_srq(pool->group, pd, &srq->verbs) : -ENOMEM;

	if (error) {
		free(srq);
		return error;
	}
	srq->pd = pd;
	list_init(&srq->node);
	list_init(&srq->receivers);
	list_init(&srq->posted);
	group_lock_keeping_fast_paths(pool->group);
	list_append(&pool->srqs, &srq->node);
	/* It must not get a retired SRQ's receives ahead of the members that waited for them. */
	srq->last_turn = ++pool->turns;
	group_unlock(pool->group);
	pool_review_start(pool);
	*out = srq;
	return 0;
}

static struct pool_srq *find_open(const struct receive_pool *pool, const struct domain_pd *pd)
{
	list_each(srq, &pool->srqs, struct pool_srq, node)
		if (srq->pd == pd && !srq->is_retired)
			return srq;
	return NULL;
}

int pool_srq_join(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr)
{
	struct rdmac_group *group = generation->group;
	struct pool_srq *srq;
	int error;

	group_lock_keeping_fast_paths(group);
	error = receive_pool_open(group);
	group_unlock(group);
	if (error)
		return error;
	srq = find_open(group->receive_pool, generation->pd);
	error = srq ? 0 : srq_new(group->receive_pool, generation->pd, &srq);
	if (error)
		return error;
	srq->qps++;
	srq->undrained_qps++;
	generation->pool_srq = srq;
	attr->srq = srq->verbs;
	return 0;
}

void pool_srq_start_receiving(struct rdmac_lease *generation)
{
	struct pool_srq *srq = generation->pool_srq;

	if (!srq)
		return;
	if (list_empty(&srq->receivers))
		srq->supplied_at = system_now();
	list_append(&srq->receivers, &generation->receiver_node);
	receive_pool_post_waiting(generation->group->receive_pool);
}

static bool has_other_live_qp(const struct pool_srq *srq, const struct rdmac_lease *ending)
{
	if (!list_empty(&srq->receivers))
		return true;
	list_each(other, &srq->pd->generations, struct rdmac_lease, pd_node)
		if (other != ending && other->pool_srq == srq && other->stage < STAGE_OVER)
			return true;
	return false;
}

static bool is_srq_error(const struct fault *fault)
{
	return fault->reason == REASON_ASYNC_EVENT && fault->code == IBV_EVENT_SRQ_ERR;
}

/*
 * When its last QP ends, retiring the SRQ costs nothing, and brings back any dropped receive. A QP
 * that is still being connected counts: it would keep those receives from the device's next SRQ.
 */
void pool_srq_stop_receiving(struct rdmac_lease *generation)
{
	struct pool_srq *srq = generation->pool_srq;

	if (!srq)
		return;
	list_remove(&generation->receiver_node);
	srq->is_retired |= is_srq_error(&generation->fault) || !has_other_live_qp(srq, generation);
}

/* If a planned move always counted, two idle hosts could retire each other's SRQs for ever. */
static bool saw_only_the_probe(const struct rdmac_lease *generation)
{
	const struct managed *managed = generation->conn->managed;
	const struct rx_state *state = managed ? &managed->rx_state : NULL;

	return state && state->attempt == generation->attempt && state->psn_trusted &&
	       ((state->rq_psn - generation->rq_psn) & PSN_MASK) == PROBE_PACKETS;
}

static bool may_have_dropped(const struct rdmac_lease *generation)
{
	const struct fault *ending = &generation->conn->ending;
	bool peer_finished =
		ending->reason == REASON_CLOSED && ending->remote && !generation->fault.reason;

	return vendor_drops_shared_receive(generation->pd->device->vendor) && !peer_finished &&
	       !saw_only_the_probe(generation);
}

/* The caller holds the group's lock. */
static void count_drained(struct receive_pool *pool, struct pool_srq *srq)
{
	if (--srq->undrained_qps)
		return;
	srq->is_retired = true;
	list_remove(&srq->node);
	receive_pool_recall(pool, srq);
}

void pool_srq_on_drained(struct rdmac_lease *generation, bool complete)
{
	struct pool_srq *srq = generation->pool_srq;
	uint32_t drops;

	if (!srq)
		return;
	group_lock_keeping_fast_paths(generation->group);
	drops = complete ? may_have_dropped(generation) : srq->posted_count;
	srq->drops += drops;
	srq->has_unplanned_drop |= drops && !fault_is_planned(&generation->fault);
	count_drained(generation->group->receive_pool, srq);
	group_unlock(generation->group);
}

void pool_srq_leave(struct rdmac_lease *generation)
{
	struct pool_srq *srq = generation->pool_srq;

	if (!srq)
		return;
	group_lock_keeping_fast_paths(generation->group);
	list_remove(&generation->receiver_node);
	if (!generation->drained)
		count_drained(generation->group->receive_pool, srq);
	group_unlock(generation->group);
	if (--srq->qps)
		return;
	destroyer_add(srq->pd->device->destroyer, destroy_srq, srq->verbs);
	free(srq);
}
