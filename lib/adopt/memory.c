/* Keeping track of the program's PDs and MRs, and finding a region by its key. */
#include "lib/adopt/memory.h"

#include <stdlib.h>

#include "lib/adopt/qp.h"

struct adopted_pd *pd_get(struct adopted_context *context, struct ibv_pd *verbs)
{
	struct adopted_pd *pd = object_find(verbs);

	if (pd)
		return pd;
	pd = calloc(1, sizeof(*pd));
	if (!pd || domain_borrow(process.client, context->device, verbs, &pd->domain)) {
		free(pd);
		return NULL;
	}
	pd->verbs = verbs;
	pd->context = context;
	list_init(&pd->node);
	list_init(&pd->qps);
	list_init(&pd->mrs);
	pthread_rwlock_init(&pd->copies_lock, NULL);
	pthread_mutex_init(&pd->mrs_lock, NULL);
	standbys_open(pd);
	if (object_add(verbs, pd)) {
		pd_free(pd);
		return NULL;
	}
	list_append(&context->pds, &pd->node);
	return pd;
}

static void unlink_mr(struct adopted_pd *pd, struct adopted_mr *mr)
{
	table_remove(&pd->by_lkey, &mr->lkey_entry);
	table_remove(&pd->by_rkey, &mr->rkey_entry);
	list_remove(&mr->node);
}

void pd_free(struct adopted_pd *pd)
{
	list_each(mr, &pd->mrs, struct adopted_mr, node) {
		unlink_mr(pd, mr);
		standbys_remove_copies(pd, mr);
		free(mr);
	}
	list_each(on, &pd->domain->pds, struct domain_pd, node)
		groups_drop_pd(on);
	domain_destroy(pd->domain);
	pthread_rwlock_destroy(&pd->copies_lock);
	pthread_mutex_destroy(&pd->mrs_lock);
	if (!list_empty(&pd->node))
		object_remove(pd->verbs);
	list_remove(&pd->node);
	free(pd);
}

int adopt_ibv_dealloc_pd(struct ibv_pd *verbs)
{
	struct adopted_pd *pd = object_find(verbs);

	if (pd) {
		process_lock();
		context_await_destroyer(pd->context);
		/* Otherwise the call fails, and the PD stays in use. */
		if (list_empty(&pd->qps) && list_empty(&pd->mrs))
			pd_free(pd);
		process_unlock();
	}
	return ibv_dealloc_pd(verbs);
}

static bool find_copy(struct adopted_pd *pd, const struct domain_pd *on, const struct table *table,
		      uint32_t key, struct ibv_mr *copy)
{
	const struct adopted_mr *mr;
	bool found;
	int index;

	pthread_mutex_lock(&pd->mrs_lock);
	index = standby_index(pd, on);
	mr = index < 0 ? NULL : table_find(table, &key, sizeof(key));
	found = mr && mr->copies[index];
	if (found)
		*copy = *mr->copies[index];
	pthread_mutex_unlock(&pd->mrs_lock);
	return found;
}

bool pd_find_lkey(struct adopted_pd *pd, const struct domain_pd *on, uint32_t key, uint32_t *real)
{
	struct ibv_mr copy;

	if (!find_copy(pd, on, &pd->by_lkey, key, &copy))
		return false;
	*real = copy.lkey;
	return true;
}

bool pd_find_rkey(struct adopted_pd *pd, const struct domain_pd *on, uint32_t key, uint32_t *real)
{
	struct ibv_mr copy;

	if (!find_copy(pd, on, &pd->by_rkey, key, &copy))
		return false;
	*real = copy.rkey;
	return true;
}

bool pd_find_region(struct adopted_pd *pd, uint32_t lkey, struct region *region)
{
	const struct adopted_mr *mr;

	pthread_mutex_lock(&pd->mrs_lock);
	mr = table_find(&pd->by_lkey, &lkey, sizeof(lkey));
	if (mr)
		*region = mr->region;
	pthread_mutex_unlock(&pd->mrs_lock);
	return mr;
}

/* The PD has memory that the standbys cannot have, so its QPs heal on their own device only. */
static void keep_at_home(struct ibv_pd *verbs)
{
	struct adopted_context *context = context_find(verbs->context);
	struct adopted_pd *pd;

	if (!context)
		return;
	process_lock();
	pd = pd_get(context, verbs);
	if (pd) {
		pd->has_unknown_mrs = true;
		for (unsigned int i = 0; i < pd->standby_count; i++)
			pd->standbys[i].complete = false;
		standbys_review(pd);
	}
	process_unlock();
}

/* A region with no remote access may share its rkey, 0, with others. */
static bool link_mr(struct adopted_pd *pd, struct adopted_mr *mr)
{
	unsigned int remote =
		IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	int error;

	pthread_mutex_lock(&pd->mrs_lock);
	list_append(&pd->mrs, &mr->node);
	error = table_add(&pd->by_lkey, &mr->lkey_entry, mr, &mr->lkey, sizeof(mr->lkey));
	if (!error && (mr->region.access & remote))
		error = table_add(&pd->by_rkey, &mr->rkey_entry, mr, &mr->rkey, sizeof(mr->rkey));
	pthread_mutex_unlock(&pd->mrs_lock);
	return !error;
}

static bool mr_add(struct adopted_pd *pd, const struct ibv_mr *verbs, const struct region *region)
{
	struct adopted_mr *mr =
		calloc(1, sizeof(*mr) + pd->standby_count * sizeof(struct ibv_mr *));
	bool linked;

	if (!mr)
		return false;
	mr->lkey = verbs->lkey;
	mr->rkey = verbs->rkey;
	mr->region = *region;
	list_init(&mr->node);
	pthread_rwlock_rdlock(&pd->copies_lock);
	standbys_add_copies(pd, mr);
	linked = link_mr(pd, mr);
	pthread_rwlock_unlock(&pd->copies_lock);
	return linked;
}

static bool lacks_a_copy(const struct adopted_pd *pd)
{
	for (unsigned int i = 0; i < pd->standby_count; i++)
		if (__atomic_load_n(&pd->standbys[i].pd, __ATOMIC_RELAXED) &&
		    !pd->standbys[i].complete)
			return true;
	return false;
}

static struct ibv_mr *track(struct ibv_mr *verbs, struct region region)
{
	struct adopted_context *context = verbs ? context_find(verbs->context) : NULL;
	struct adopted_pd *pd = context ? object_find(verbs->pd) : NULL;

	if (context && !pd) {
		process_lock();
		pd = pd_get(context, verbs->pd);
		process_unlock();
	}
	if (!pd)
		return verbs;
	if (!mr_add(pd, verbs, &region)) {
		keep_at_home(verbs->pd);
	} else if (pd->generations_away || lacks_a_copy(pd)) {
		process_lock();
		standbys_review(pd);
		qps_on_new_rkey(pd, verbs->rkey);
		process_unlock();
	}
	return verbs;
}

struct ibv_mr *adopt_ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return track(WITH_ROOM(pd->context, length, ibv_reg_mr(pd, address, length, access)),
		     host_region(address, length, (uintptr_t)address, access));
}

struct ibv_mr *adopt_ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				     int access)
{
	return track(
		WITH_ROOM(pd->context, length, ibv_reg_mr_iova(pd, address, length, iova, access)),
		host_region(address, length, iova, access));
}

struct ibv_mr *adopt_ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length,
				      uint64_t iova, unsigned int access)
{
	return track(
		WITH_ROOM(pd->context, length, ibv_reg_mr_iova2(pd, address, length, iova, access)),
		host_region(address, length, iova, access));
}

struct ibv_mr *adopt_ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				       uint64_t iova, int fd, int access)
{
	return track(WITH_ROOM(pd->context, length,
			       ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, access)),
		     dmabuf_region(offset, length, iova, fd, access));
}

/* It comes before the real call, after which another thread may be given the same keys. */
static void mr_remove(const struct ibv_mr *verbs)
{
	struct adopted_pd *pd = object_find(verbs->pd);
	struct adopted_mr *mr;

	if (!pd)
		return;
	pthread_rwlock_rdlock(&pd->copies_lock);
	pthread_mutex_lock(&pd->mrs_lock);
	mr = table_find(&pd->by_lkey, &verbs->lkey, sizeof(verbs->lkey));
	if (mr)
		unlink_mr(pd, mr);
	pthread_mutex_unlock(&pd->mrs_lock);
	if (mr)
		standbys_remove_copies(pd, mr);
	pthread_rwlock_unlock(&pd->copies_lock);
	free(mr);
}

int adopt_ibv_dereg_mr(struct ibv_mr *verbs)
{
	int error;

	mr_remove(verbs);
	error = ibv_dereg_mr(verbs);
	if (error) {
		keep_at_home(verbs->pd);
		errno = error;
	}
	return error;
}

int adopt_ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address,
		       size_t length, int access)
{
	mr_remove(mr);
	keep_at_home(mr->pd);
	if (pd && (flags & IBV_REREG_MR_CHANGE_PD))
		keep_at_home(pd);
	return ibv_rereg_mr(mr, flags, pd, address, length, access);
}

/* The peer would come with the window's rkey, which no copy has. */
struct ibv_mw *adopt_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = context_find(pd->context)->ops.alloc_mw(pd, type);

	if (mw)
		keep_at_home(pd);
	return mw;
}
