/* The copies of the program's memory on other devices: making them, and giving them up. */
#include <sys/resource.h>

#include "lib/adopt/memory.h"
#include "lib/client/conn.h"
#include "lib/client/group.h"
#include "lib/verbs/device_id.h"

static void standby_open(struct adopted_pd *pd, struct ibv_device *verbs, unsigned int layers)
{
	const char *name = ibv_get_device_name(verbs);
	uint32_t id = device_id_of(verbs);
	struct domain_pd *on = NULL;
	struct device *device;

	if (verbs->transport_type != IBV_TRANSPORT_IB || verbs == pd->verbs->context->device ||
	    client_excludes(process.client, id) || device_get(process.client, id, name, &device) ||
	    !(device_active_link_layers(device) & layers))
		return;
	if (!domain_get_pd(pd->domain, id, name, &on) && on != pd->domain->home)
		pd->standbys[pd->standby_count++] = (struct standby){ on, true };
}

void standbys_open(struct adopted_pd *pd)
{
	unsigned int layers =
		process.memlock_is_short ? 0 : device_active_link_layers(pd->context->device);
	struct ibv_device **list;

	if (!layers)
		return;
	list = ibv_get_device_list(NULL);
	for (size_t i = 0; list && list[i] && pd->standby_count < STANDBYS_MAX; i++)
		standby_open(pd, list[i], layers);
	if (list)
		ibv_free_device_list(list);
}

int standby_index(const struct adopted_pd *pd, const struct domain_pd *on)
{
	for (unsigned int i = 0; i < pd->standby_count; i++)
		if (pd->standbys[i].complete && pd->standbys[i].pd == on)
			return i;
	return -1;
}

bool standbys_are_usable(const struct adopted_pd *pd)
{
	for (unsigned int i = 0; i < pd->standby_count; i++)
		if (pd->standbys[i].complete)
			return true;
	return false;
}

void standbys_add_copies(struct adopted_pd *pd, struct adopted_mr *mr)
{
	for (unsigned int i = 0; i < pd->standby_count; i++) {
		if (!pd->standbys[i].complete)
			continue;
		mr->copies[i] = region_register(pd->standbys[i].pd->verbs.pd, &mr->region);
		if (!mr->copies[i])
			pd->standbys[i].complete = false;
	}
}

void standbys_remove_copies(struct adopted_pd *pd, struct adopted_mr *mr)
{
	for (unsigned int i = 0; i < pd->standby_count; i++)
		if (mr->copies[i])
			ibv_dereg_mr(mr->copies[i]);
}

/* The caller holds copies_lock for writing, so no region comes or goes meanwhile. */
static void drop_copies(struct adopted_pd *pd, unsigned int index)
{
	pthread_mutex_lock(&pd->mrs_lock);
	pd->standbys[index].complete = false;
	__atomic_store_n(&pd->standbys[index].pd, NULL, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&pd->mrs_lock);
	list_each(mr, &pd->mrs, struct adopted_mr, node) {
		if (mr->copies[index])
			ibv_dereg_mr(mr->copies[index]);
		mr->copies[index] = NULL;
	}
}

/* Ending one generation may destroy others, so each search starts afresh. */
static struct rdmac_lease *live_generation(const struct domain_pd *on)
{
	list_each(generation, &on->generations, struct rdmac_lease, pd_node)
		if (generation->stage < STAGE_OVER)
			return generation;
	return NULL;
}

void standbys_review(struct adopted_pd *pd)
{
	for (unsigned int i = 0; i < pd->standby_count; i++) {
		struct domain_pd *on = pd->standbys[i].pd;
		struct rdmac_lease *generation;

		if (!on || pd->standbys[i].complete)
			continue;
		while ((generation = live_generation(on)))
			conn_note_error(generation, FAULT_CODE(REASON_QP_FAILED, ENOMEM));
		pthread_rwlock_wrlock(&pd->copies_lock);
		drop_copies(pd, i);
		pthread_rwlock_unlock(&pd->copies_lock);
	}
}

static bool needs_scratch(const struct domain_pd *on)
{
	list_each(generation, &on->generations, struct rdmac_lease, pd_node)
		if (generation->qp && !generation->drained)
			return true;
	return false;
}

void standbys_release_scratch(struct adopted_pd *pd)
{
	list_each(on, &pd->domain->pds, struct domain_pd, node) {
		if (on == pd->domain->home || !on->verbs.scratch || standby_index(pd, on) >= 0 ||
		    needs_scratch(on))
			continue;
		pages_free(on->verbs.scratch);
		on->verbs.scratch = NULL;
	}
}

bool pd_release_standby(struct domain_pd *on)
{
	list_each(context, &process.contexts, struct adopted_context, node)
		list_each(pd, &context->pds, struct adopted_pd, node)
			for (unsigned int i = 0; i < pd->standby_count; i++) {
				if (pd->standbys[i].pd != on)
					continue;
				/* The agent must not wait for a registration. */
				if (pthread_rwlock_trywrlock(&pd->copies_lock))
					return false;
				drop_copies(pd, i);
				pthread_rwlock_unlock(&pd->copies_lock);
			}
	return true;
}

/* A PD's scratch buffer is locked memory too, and is registered again when a QP needs it. */
static bool give_up_unused(struct adopted_pd *pd)
{
	bool any = false;

	for (unsigned int i = 0; i < pd->standby_count; i++)
		if (pd->standbys[i].pd && list_empty(&pd->standbys[i].pd->generations))
			pd->standbys[i].complete = false;
	standbys_review(pd);
	list_each(on, &pd->domain->pds, struct domain_pd, node) {
		if (on == pd->domain->home || !list_empty(&on->generations))
			continue;
		groups_drop_pd(on);
		any |= !domain_pd_free(on);
	}
	return any;
}

/* The QPs that used them must return to their own device. */
static bool give_up_all(struct adopted_pd *pd)
{
	bool any = standbys_are_usable(pd);

	for (unsigned int i = 0; i < pd->standby_count; i++)
		pd->standbys[i].complete = false;
	standbys_review(pd);
	return any;
}

static bool give_up_everywhere(bool (*give_up)(struct adopted_pd *pd))
{
	bool any = false;

	list_each(context, &process.contexts, struct adopted_context, node)
		list_each(pd, &context->pds, struct adopted_pd, node)
			any |= give_up(pd);
	return any;
}

static bool exceeds_memlock_limit(size_t size)
{
	struct rlimit memlock;

	return !getrlimit(RLIMIT_MEMLOCK, &memlock) && size > memlock.rlim_cur;
}

bool standbys_make_room(const struct ibv_context *verbs, size_t size)
{
	int saved_errno = errno;
	bool any;

	if ((errno != ENOMEM && errno != EPERM) || !context_find(verbs) ||
	    exceeds_memlock_limit(size))
		return false;
	process_lock();
	any = give_up_everywhere(give_up_unused) || give_up_everywhere(give_up_all);
	process.memlock_is_short |= any;
	process_unlock();
	errno = saved_errno;
	return any;
}
