/* The lifetime of the program's CQs, their sets, their size and their members. */
#include "lib/adopt/cq.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "lib/adopt/qp.h"

/* Beside a queue's own entries: its probes, a checkpoint, its drain marker and a doorbell. */
#define OWN_ENTRIES 8

/* Without memory the CQ stays unknown, and its QPs are not healed. */
static void cq_add(struct adopted_context *context, struct ibv_cq *verbs, unsigned int size,
		   struct ibv_cq_ex *extended)
{
	struct adopted_cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return;
	cq->verbs = verbs;
	cq->poll = context->ops.poll_cq;
	cq->lock = &cq->own_lock;
	cq->context = context;
	cq->asked = size;
	list_init(&cq->node);
	list_init(&cq->set_node);
	process_lock();
	if (object_add(verbs, cq))
		free(cq);
	else if (extended && !(cq->extended = extended_cq_attach(extended)))
		cq_free(cq);
	else
		list_append(&context->cqs, &cq->node);
	process_unlock();
}

struct ibv_cq *adopt_ibv_create_cq(struct ibv_context *verbs, int size, void *cq_context,
				   struct ibv_comp_channel *channel, int vector)
{
	struct adopted_context *context = context_find(verbs);
	struct ibv_cq *cq =
		WITH_ROOM(verbs, 0, ibv_create_cq(verbs, size, cq_context, channel, vector));

	if (cq && context)
		cq_add(context, cq, size, NULL);
	return cq;
}

struct ibv_cq_ex *adopt_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *attr)
{
	struct adopted_context *context = context_find(verbs);
	struct ibv_cq_ex *cq = WITH_ROOM(verbs, 0, context->create_cq_ex(verbs, attr));

	if (cq && extended_cq_is_supported(attr))
		cq_add(context, ibv_cq_ex_to_cq(cq), attr->cqe, cq);
	return cq;
}

void cq_set_free_if_unused(struct cq_set *set)
{
	if (!list_empty(&set->cqs) || set->srqs)
		return;
	if (set->is_watched)
		epoll_ctl(process.adopter.fd, EPOLL_CTL_DEL, set->group->epoll, NULL);
	attention_remove(process.client, &set->node);
	group_destroy(set->group);
	free(set);
}

void cq_free(struct adopted_cq *cq)
{
	if (cq->set) {
		group_lock(cq->set->group);
		list_remove(&cq->set_node);
		group_unlock(cq->set->group);
		cq_set_free_if_unused(cq->set);
	}
	if (cq->doorbell)
		ibv_destroy_qp(cq->doorbell);
	object_remove(cq->verbs);
	list_remove(&cq->node);
	free(cq->backlog.entries);
	free(cq);
}

int adopt_ibv_destroy_cq(struct ibv_cq *verbs)
{
	struct adopted_cq *cq = object_find(verbs);
	struct extended_cq *extended = NULL;
	int error;

	if (cq) {
		process_lock();
		context_await_destroyer(cq->context);
		if (!cq->users) { /* otherwise the call fails, and the CQ stays in use */
			extended = cq->extended;
			cq_free(cq);
		}
		process_unlock();
	}
	error = ibv_destroy_cq(verbs);
	if (!error)
		extended_cq_free(extended);
	return error;
}

/* QPs that are not recorded may need all the entries that the program asked for. */
static unsigned int size_wanted(const struct adopted_cq *cq, unsigned int asked)
{
	return MAX(asked,
		   MIN(asked + cq->reserved, (unsigned int)cq->context->device->cq_size_max));
}

static int resize(struct adopted_cq *cq, int size)
{
	int error;

	cq_lock(cq);
	error = ibv_resize_cq(cq->verbs, size);
	cq_unlock(cq);
	return error;
}

static int resize_for_program(struct adopted_cq *cq, int size)
{
	int error;

	process_lock();
	error = resize(cq, size_wanted(cq, size));
	if (!error)
		cq->asked = size;
	process_unlock();
	return error;
}

int adopt_ibv_resize_cq(struct ibv_cq *verbs, int size)
{
	struct adopted_cq *cq = object_find(verbs);
	int error;

	if (!cq || size <= 0)
		return ibv_resize_cq(verbs, size);
	for (int tries_left = 3; (error = resize_for_program(cq, size)) && --tries_left;) {
		errno = error;
		if (!vendor_survives_failed_resize(cq->context->device->vendor) ||
		    !standbys_make_room(verbs->context, 0))
			break;
	}
	return error;
}

/* Within the device's size limit, only the memlock limit is likely to make a resize fail. */
static bool may_resize(const struct adopted_cq *cq)
{
	struct rlimit memlock;

	return vendor_survives_failed_resize(cq->context->device->vendor) ||
	       (!getrlimit(RLIMIT_MEMLOCK, &memlock) && memlock.rlim_cur == RLIM_INFINITY);
}

/* It at least doubles the CQ, so that many QPs on one CQ cause few resizes. */
static bool has_room(struct adopted_cq *cq)
{
	unsigned int most = cq->context->device->cq_size_max, size = cq->verbs->cqe;
	unsigned int wanted = size_wanted(cq, cq->asked);

	if (cq->reserved > most)
		return false;
	return wanted <= size || (may_resize(cq) && !resize(cq, MIN(MAX(wanted, 2 * size), most)));
}

void cq_set_take_lock(struct cq_set *set, struct lock **lock, struct cq_set **place)
{
	struct lock *own = *lock;

	lock_take(own);
	group_lock(set->group);
	*place = set;
	__atomic_store_n(lock, &set->group->lock, __ATOMIC_RELEASE);
	group_unlock(set->group);
	lock_release(own);
}

static struct cq_set *set_new(void)
{
	struct cq_set *set = calloc(1, sizeof(*set));

	if (!set || group_new(process.client, NULL, &set->group)) {
		free(set);
		return NULL;
	}
	set->group->context = set;
	list_init(&set->node);
	list_init(&set->cqs);
	return set;
}

struct cq_set *cq_join_set(struct adopted_cq *cq, struct cq_set *wanted)
{
	struct cq_set *set = cq->set ? NULL : wanted ? wanted : set_new();

	if (!set)
		return cq->set;
	cq_set_take_lock(set, &cq->lock, &cq->set);
	group_lock(set->group);
	list_append(&set->cqs, &cq->set_node);
	group_unlock(set->group);
	return set;
}

struct fault cqs_join(struct adopted_cq *send_cq, struct adopted_cq *recv_cq)
{
	struct cq_set *set = send_cq->set ? send_cq->set : recv_cq->set;

	if (recv_cq->set && recv_cq->set != set)
		return FAULT_UNSUPPORTED(UNSUPPORTED_CQ_SHARING);
	set = cq_join_set(send_cq, set);
	if (!set)
		return FAULT_NO_MEMORY;
	cq_join_set(recv_cq, set);
	return FAULT(REASON_NONE);
}

struct fault cqs_reserve(struct adopted_cq *send_cq, struct adopted_cq *recv_cq,
			 const struct ibv_qp_cap *cap)
{
	struct fault obstacle = cqs_join(send_cq, recv_cq);

	if (obstacle.reason)
		return obstacle;
	send_cq->reserved += cap->max_send_wr + OWN_ENTRIES;
	recv_cq->reserved += cap->max_recv_wr + OWN_ENTRIES;
	if (has_room(send_cq) && has_room(recv_cq))
		return FAULT(REASON_NONE);
	cqs_unreserve(send_cq, recv_cq, cap);
	return FAULT_UNSUPPORTED(UNSUPPORTED_CQ_SIZE);
}

void cqs_unreserve(struct adopted_cq *send_cq, struct adopted_cq *recv_cq,
		   const struct ibv_qp_cap *cap)
{
	send_cq->reserved -= cap->max_send_wr + OWN_ENTRIES;
	recv_cq->reserved -= cap->max_recv_wr + OWN_ENTRIES;
}

static int add_entry(struct adopted_cq *cq, struct table_entry *entry, struct cq_member *member)
{
	int error;

	if (!cq)
		return 0;
	cq_lock(cq);
	cq->recent[member->qpn % RECENT_MEMBERS] = NULL;
	error = table_add(&cq->members, entry, member, &member->qpn, sizeof(member->qpn));
	cq_unlock(cq);
	return error;
}

static void remove_entry(struct adopted_cq *cq, struct table_entry *entry, uint32_t qpn)
{
	if (!cq)
		return;
	cq_lock(cq);
	cq->recent[qpn % RECENT_MEMBERS] = NULL;
	table_remove(&cq->members, entry);
	cq_unlock(cq);
}

int cq_member_add(struct cq_member *member)
{
	const struct adopted_qp *qp = member->qp;
	int error = add_entry(qp->send_cq, &member->send_entry, member);

	if (!error && qp->recv_cq != qp->send_cq)
		error = add_entry(qp->recv_cq, &member->recv_entry, member);
	if (error)
		cq_member_remove(member);
	return error;
}

void cq_member_remove(struct cq_member *member)
{
	remove_entry(member->qp->send_cq, &member->send_entry, member->qpn);
	remove_entry(member->qp->recv_cq, &member->recv_entry, member->qpn);
}
