/*
 * The QPs that replace the program's. One on the program's own device uses its PD and its CQs, so
 * that after a failback the data path is as it was before the fault.
 */
#include <stdlib.h>

#include "lib/adopt/cm_relay.h"
#include "lib/adopt/qp.h"

static bool knows_lkeys(const struct adopted_qp *qp, const uint32_t *keys,
			const struct ibv_sge *sges, int count)
{
	struct region region;

	for (int i = 0; i < count; i++)
		if (sges[i].length && !pd_find_region(qp->pd, keys[i], &region))
			return false;
	return true;
}

/*
 * A key that a vendor's own call has made has no copy. The waiting requests are a sample. Soft-RoCE
 * has no such calls, so an unknown key there is only a bad one.
 */
static bool knows_requests(const struct adopted_qp *qp)
{
	const struct replay_queue *queue = &qp->recorder->managed->replay_queue;
	bool known = true;

	group_lock(queue->group);
	for (uint32_t index = queue->recv.done; known && index != queue->recv.tail; index++) {
		const struct recv_request *request = recv_at(queue, index);

		known = knows_lkeys(qp, request->lkeys, request->wr.sg_list, request->wr.num_sge);
	}
	/* An unsignalled send may have finished long ago, and its region may be gone. */
	for (uint32_t index = queue->send.done; known && index != queue->send.tail; index++) {
		const struct send_request *request = send_at(queue, index);

		known = !request->signalled || (request->wr.send_flags & IBV_SEND_INLINE) ||
			knows_lkeys(qp, request->lkeys, request->wr.sg_list, request->wr.num_sge);
	}
	group_unlock(queue->group);
	return known;
}

static int reserve_elsewhere(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr)
{
	const struct adopted_qp *qp = generation->conn->context;
	int error;

	if (standby_index(qp->pd, generation->pd) < 0)
		return -ENOMEM;
	if (!qp->context->device->soft_roce && !knows_requests(qp))
		return -EOPNOTSUPP;
	error = cq_watch_other_devices(qp->send_cq);
	if (!error)
		error = cq_watch_other_devices(qp->recv_cq);
	return error || !qp->srq ? error : srq_reserve(qp->srq, generation, attr);
}

int qp_reserve_generation(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr)
{
	const struct adopted_qp *qp = generation->conn->context;
	int error;

	if (generation_is_at_home(generation)) {
		attr->qp_context = OWN_QP_CONTEXT;
		attr->send_cq = qp->send_cq->verbs;
		attr->recv_cq = qp->recv_cq->verbs;
		return qp->srq ? srq_reserve(qp->srq, generation, attr) : 0;
	}
	error = reserve_elsewhere(generation, attr);
	if (error && qp->srq)
		srq_note_refusal(qp->srq);
	return error;
}

/* Without remote WRITE it takes no probe. The daemons have proven its path. */
static int restrict_access(const struct adopted_qp *qp, struct rdmac_lease *generation)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qp_access_flags = qp->attr.qp_access_flags & ACCESS_REMOTE };

	if (!qp->attr.max_dest_rd_atomic)
		attr.qp_access_flags &= ~(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
	if (!generation->pd->device->atomics)
		attr.qp_access_flags &= ~IBV_ACCESS_REMOTE_ATOMIC;
	if (!(attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE))
		generation->info.scratch = 0;
	return -ibv_modify_qp(generation->qp, &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS);
}

static void count_away(struct adopted_qp *qp, int by)
{
	struct cq_set *set = qp->send_cq->set;

	qp->pd->generations_away += by;
	group_lock(set->group);
	set->generations_away += by;
	group_unlock(set->group);
}

int qp_join_generation(struct rdmac_lease *generation)
{
	struct adopted_qp *qp = generation->conn->context;
	int error = restrict_access(qp, generation);
	struct cq_member *member = error ? NULL : calloc(1, sizeof(*member));

	if (!member)
		return error ? error : -ENOMEM;
	*member = (struct cq_member){ .qp = qp,
				      .qpn = generation->info.qpn,
				      .generation = generation,
				      .srq = qp->srq ? srq_join(qp->srq, generation->qp->srq)
						     : NULL };
	generation->context = member;
	list_init(&member->node);
	list_append(&qp->generations, &member->node);
	cm_relay_set_away(qp->verbs, true);
	if (generation_is_at_home(generation)) {
		qp_give_provider_calls(qp, generation);
		return cq_member_add(member);
	}
	count_away(qp, 1);
	return 0;
}

/* The ring still has the latest requests, even those that have completed. */
static bool has_posted_atomics(const struct replay_queue *queue)
{
	bool found = false;

	group_lock(queue->group);
	for (uint32_t slot = 0; !found && slot <= queue->send.mask; slot++)
		found = request_is(send_at(queue, slot), OPS_ATOMIC);
	group_unlock(queue->group);
	return found;
}

int qp_activate_generation(struct rdmac_lease *generation, struct qp_setup *setup)
{
	const struct adopted_qp *qp = generation->conn->context;

	/* The program may have set these since the daemon was told. */
	setup->rnr_timer = qp->attr.min_rnr_timer;
	if (qp->attr.qp_state == IBV_QPS_RTS)
		setup->rnr_retry = qp->attr.rnr_retry;
	/* The program's service level is known to be right only between its own two ports. */
	if (qp->claim.infiniband && generation_is_at_home(generation) &&
	    setup->ah_attr.port == qp->attr.port_num &&
	    lids_share_port(setup->ah_attr.dlid, qp->attr.ah_attr.dlid, qp->claim.lmc))
		setup->ah_attr.sl = qp->attr.ah_attr.sl;
	if (setup->remote.keys == PEER_AWAY_WITHOUT_ATOMICS &&
	    has_posted_atomics(&generation->conn->managed->replay_queue))
		return -EOPNOTSUPP;
	return 0;
}

void qp_on_generation_ended(struct rdmac_lease *generation)
{
	struct cq_member *member = generation->context;

	member->qp->was_replaced |= generation->borrowed;
	if (member->srq)
		srq_note_ending(member->srq, generation);
}

void qp_leave_generation(struct rdmac_lease *generation)
{
	struct adopted_qp *qp = generation->conn->context;
	struct cq_member *member = generation->context;

	if (generation->borrowed) {
		cq_lock(qp->send_cq);
		qp->own.generation = NULL;
		cq_unlock(qp->send_cq);
		if (generation->stage == STAGE_OVER && qp->is_connected)
			qp->verbs->state = qp->attr.qp_state;
		/* A QP whose post was refused can end here without having been matched. */
		if (generation->stage == STAGE_OVER && !cq_prepare_events(qp->send_cq))
			cq_prepare_events(qp->recv_cq);
		return;
	}
	if (!generation->qp) /* the attempt may have failed for want of locked memory */
		standbys_release_scratch(qp->pd);
	if (member && generation_is_at_home(generation))
		cq_member_remove(member);
	else if (member)
		count_away(qp, -1);
	if (qp->srq)
		srq_leave(qp->srq, member ? member->srq : NULL);
	if (member)
		list_remove(&member->node);
	free(member);
}
