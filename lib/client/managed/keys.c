/* The registry of a domain's managed memory, each PD's key table, and the worker's steps. */
#include "lib/client/managed/keys.h"

#include <stdlib.h>
#include <string.h>

#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/group.h"
#include "lib/client/managed/dmabuf.h"
#include "lib/client/worker.h"
#include "lib/verbs/device_id.h"

struct rdmac_mr {
	struct rdmac_domain *domain;
	struct region region;
	struct dmabuf *dmabuf; /* it owns region.fd; NULL for host memory */
	uint32_t key;
	bool live;	    /* from the end of rdmac_reg_mr() to the start of rdmac_dereg_mr() */
	unsigned int calls; /* verbs calls for this region that are running without the lock */
	bool awaited;	    /* a deregistration waits for those calls */
};

struct registry_slot {
	struct rdmac_mr *mr;
	uint32_t next_free_key; /* while it is free: the key that follows its own in the stack */
};

struct registry {
	struct registry_slot *slots;
	uint32_t slot_count, slots_used, registered, live;
	/* The tops of two stacks, narrow and wide, with the next key of each freed slot; or 0. */
	uint32_t free_keys[2];
	struct key_index iova_keys; /* see struct rdmac_domain */
	struct table dmabufs;
	bool devices_scanned;
};

/* Returns the array, extended with zeroed elements if it lacks the slot. NULL without memory. */
static void *with_slot(void *array, uint32_t *count, size_t size, uint32_t slot)
{
	uint32_t wanted = MIN(2 * (slot + 1), KEY_SLOTS);
	char *extended;

	if (slot < *count)
		return array;
	extended = reallocarray(array, wanted, size);
	if (!extended)
		return NULL;
	memset(extended + *count * size, 0, (wanted - *count) * size);
	*count = wanted;
	return extended;
}

static struct table_slot slot_in(const struct key_table *table, uint32_t slot)
{
	return table && slot < table->slot_count ? table->slots[slot] : (struct table_slot){ 0 };
}

/* Releases the lock. The two counts keep the region, table, PD and domain from being freed. */
static void begin_call(struct key_table *table, struct rdmac_mr *mr)
{
	table->calls++;
	mr->calls++;
	pthread_mutex_unlock(&mr->domain->client->lock);
}

static void end_call(struct key_table *table, struct rdmac_mr *mr)
{
	pthread_mutex_lock(&mr->domain->client->lock);
	table->calls--;
	if (!--mr->calls && mr->awaited)
		pthread_cond_broadcast(&mr->domain->client->changed);
}

/* Another thread may add the same segment while the lock is released. */
static int table_add_segment(struct key_table *table, struct rdmac_mr *mr, unsigned int segment)
{
	struct ibv_pd *pd = table->pd->verbs.pd;
	struct ibv_mr *pages;
	int error;

	begin_call(table, mr);
	error = key_segment_register(pd, segment, &pages);
	end_call(table, mr);
	if (!error && table->published.segments[segment])
		pages_free(pages);
	else if (!error)
		published_keys_add(&table->published, segment, pages);
	return error;
}

static int table_make_room(struct key_table *table, struct rdmac_mr *mr)
{
	uint32_t slot = key_slot(mr->key);
	struct table_slot *slots =
		with_slot(table->slots, &table->slot_count, sizeof(*slots), slot);

	if (!slots)
		return -ENOMEM;
	table->slots = slots;
	if (key_index_reserve(&table->lkeys, slot, keys_bad_lkey(table->pd)))
		return -ENOMEM;
	if (!(mr->region.access & ACCESS_REMOTE) || table->published.segments[segment_of(slot)])
		return 0;
	return table_add_segment(table, mr, segment_of(slot));
}

static int table_add_mr(struct key_table *table, struct rdmac_mr *mr)
{
	struct ibv_pd *pd = table->pd->verbs.pd;
	uint32_t slot = key_slot(mr->key);
	int error = table_make_room(table, mr);
	struct ibv_mr *real;

	if (error)
		return error;
	begin_call(table, mr);
	real = region_register(pd, &mr->region);
	error = real ? 0 : verbs_errno();
	end_call(table, mr);
	if (!real)
		return error;
	table->slots[slot].mr = real;
	table->count++;
	key_index_set(&table->lkeys, slot, (struct key_pair){ mr->key, real->lkey });
	if (mr->region.access & ACCESS_REMOTE)
		published_keys_set(&table->published, mr->key, real->rkey);
	return 0;
}

static void table_remove_mr(struct key_table *table, struct rdmac_mr *mr)
{
	uint32_t slot = key_slot(mr->key);
	struct ibv_mr *real = table->slots[slot].mr;

	if (mr->region.access & ACCESS_REMOTE)
		published_keys_clear(&table->published, mr->key);
	key_index_set(&table->lkeys, slot, KEY_NONE(slot, keys_bad_lkey(table->pd)));
	table->slots[slot].mr = NULL;
	table->count--;
	begin_call(table, mr);
	ibv_dereg_mr(real);
	end_call(table, mr);
}

static void set_state(struct key_table *table, enum key_table_state state)
{
	table->state = state;
	table->next_slot = 0;
	if (state == KEYS_FILLING || state == KEYS_EMPTYING)
		list_append(&table->domain->client->key_jobs, &table->job_node);
	else
		list_remove(&table->job_node);
}

static int start_job(struct key_table *table, enum key_table_state state)
{
	int error = worker_wake(table->domain->client);

	if (!error)
		set_state(table, state);
	return error;
}

/* conn_on_keys() may destroy the generation that it is called for, and no other. */
static void end_filling(struct key_table *table, int error)
{
	set_state(table, error ? KEYS_EMPTYING : KEYS_FULL);
	list_each(generation, &table->pd->generations, struct rdmac_lease, pd_node)
		if (generation == generation->conn->candidate && generation->conn->managed)
			conn_on_keys(generation->conn, error);
}

static struct rdmac_mr *next_to_do(struct key_table *table)
{
	const struct registry *registry = table->domain->registry;

	while (table->next_slot < registry->slots_used) {
		struct rdmac_mr *mr = registry->slots[table->next_slot].mr;
		bool in_table = slot_in(table, table->next_slot++).mr;

		if (table->state == KEYS_FILLING ? mr && mr->live && !in_table : in_table)
			return mr;
	}
	return NULL;
}

bool keys_work(struct rdmac *client)
{
	struct key_table *table = list_first(&client->key_jobs, struct key_table, job_node);
	struct rdmac_mr *mr;
	int error;

	if (!table)
		return false;
	list_append(&client->key_jobs, &table->job_node); /* round robin among the tables */
	mr = next_to_do(table);
	if (table->state == KEYS_EMPTYING) {
		if (mr)
			table_remove_mr(table, mr);
		else
			set_state(table, KEYS_EMPTY);
		return true;
	}
	error = mr ? table_add_mr(table, mr) : 0;
	/* A failure does not matter if the application has begun to deregister the region. */
	if (table->state == KEYS_FILLING && (!mr || (error && mr->live)))
		end_filling(table, error);
	return true;
}

bool keys_release(struct domain_pd *pd)
{
	struct key_table *table = pd->keys;

	if (table && table->count && table->state != KEYS_EMPTYING)
		start_job(table, KEYS_EMPTYING); /* if it fails, the next call tries again */
	return !table || (!table->count && !table->calls);
}

void key_table_free(struct domain_pd *pd)
{
	struct key_table *table = pd->keys;

	if (!table)
		return;
	/* Only rdmac_close() gets here with memory still registered. */
	for (uint32_t slot = 0; table->count && slot < table->slot_count; slot++)
		if (table->slots[slot].mr)
			ibv_dereg_mr(table->slots[slot].mr);
	list_remove(&table->job_node);
	rkey_buffers_free(table);
	published_keys_free(&table->published);
	key_index_free(&table->lkeys);
	free(table->slots);
	free(table);
	pd->keys = NULL;
}

static int table_new(struct rdmac_domain *domain, struct domain_pd *pd)
{
	struct key_table *table = calloc(1, sizeof(*table));
	struct ibv_mr *pages;
	int error;

	if (!table)
		return -ENOMEM;
	error = key_index_share(&table->lkeys);
	if (!error) /* the fast path starts with slot 0 as its recent key */
		error = key_index_reserve(&table->lkeys, 0, keys_bad_lkey(pd));
	if (!error)
		error = key_segment_register(pd->verbs.pd, 0, &pages);
	if (error) {
		key_index_free(&table->lkeys);
		free(table);
		return error;
	}
	published_keys_add(&table->published, 0, pages);
	table->domain = domain;
	table->pd = pd;
	list_init(&table->rkey_buffers);
	list_init(&table->job_node);
	pd->keys = table;
	return 0;
}

static bool takes_memory(const struct key_table *table)
{
	return table && (table->state == KEYS_FILLING || table->state == KEYS_FULL);
}

int key_table_open(struct rdmac_domain *domain, struct domain_pd *pd)
{
	int error = pd->keys ? 0 : table_new(domain, pd);

	if (error || takes_memory(pd->keys))
		return error;
	if (domain->registry && domain->registry->live)
		return start_job(pd->keys, KEYS_FILLING);
	set_state(pd->keys, KEYS_FULL);
	return 0;
}

/* Returns what dmabuf_release() does. */
static struct dmabuf *mr_free(struct rdmac_mr *mr)
{
	struct dmabuf *unused = dmabuf_release(&mr->domain->registry->dmabufs, mr->dmabuf);

	free(mr);
	return unused;
}

void keys_destroy(struct rdmac_domain *domain)
{
	struct registry *registry = domain->registry;

	if (!registry)
		return;
	for (uint32_t slot = 0; slot < registry->slots_used; slot++)
		if (registry->slots[slot].mr)
			dmabuf_free(mr_free(registry->slots[slot].mr));
	key_index_free(&registry->iova_keys);
	free(registry->slots);
	free(registry);
}

bool keys_in_use(const struct rdmac_domain *domain)
{
	return domain->registry && domain->registry->registered;
}

bool keys_went_wide(const struct rdmac_domain *domain)
{
	return domain->registry && domain->registry->slots_used > NARROW_SLOTS;
}

bool keys_cover(const struct rdmac_domain *domain, uint32_t key, const struct ibv_sge *sge,
		unsigned int access)
{
	const struct registry *registry = domain->registry;
	uint32_t slot = key_slot(key);
	const struct rdmac_mr *mr =
		registry && slot < registry->slots_used ? registry->slots[slot].mr : NULL;

	return mr && mr->live && mr->key == key && region_covers(&mr->region, sge, access);
}

/* The memlock limit concerns every device. Other errors concern only the device that gave them. */
static bool is_shortage(int error)
{
	return error == -ENOMEM || error == -EPERM;
}

static int open_table_on(struct rdmac_domain *domain, const struct device *device)
{
	struct domain_pd *pd;
	int error = domain_get_pd(domain, device->id, device->name, &pd);

	if (!error)
		error = key_table_open(domain, pd);
	return is_shortage(error) ? error : 0;
}

void keys_on_port_active(struct rdmac *client, struct device *device)
{
	if (device->gone || client_excludes(client, device->id) ||
	    device->context->device->transport_type != IBV_TRANSPORT_IB)
		return;
	list_each(domain, &client->domains, struct rdmac_domain, node)
		if (domain->registry)
			open_table_on(domain, device);
}

/*
 * A device that appears later, or cannot be opened now, gets its table when a connection needs it.
 */
static int open_every_table(struct rdmac_domain *domain)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct device *first = NULL;
	bool any_active = false;
	int error = 0;

	/* Open at most half of DEVICES_MAX, to leave room for devices that connections need. */
	for (size_t i = 0; list && list[i] && i < DEVICES_MAX / 2 && !error; i++) {
		struct device *device;

		if (list[i]->transport_type != IBV_TRANSPORT_IB ||
		    client_excludes(domain->client, device_id_of(list[i])) ||
		    device_get(domain->client, device_id_of(list[i]), ibv_get_device_name(list[i]),
			       &device))
			continue;
		first = first ? first : device;
		if (device_active_link_layers(device)) {
			any_active = true;
			error = open_table_on(domain, device);
		}
	}
	/* With every port down, one device still checks the memory and the memlock limit. */
	if (first && !any_active)
		error = open_table_on(domain, first);
	domain->registry->devices_scanned = first && !error;
	if (list)
		ibv_free_device_list(list);
	return error;
}

static struct key_table *table_with(const struct rdmac_mr *mr)
{
	list_each(pd, &mr->domain->pds, struct domain_pd, node)
		if (slot_in(pd->keys, key_slot(mr->key)).mr)
			return pd->keys;
	return NULL;
}

static struct key_table *table_without(const struct rdmac_mr *mr)
{
	list_each(pd, &mr->domain->pds, struct domain_pd, node) {
		struct table_slot slot = slot_in(pd->keys, key_slot(mr->key));

		if (takes_memory(pd->keys) && !pd->device->gone && !slot.mr && !slot.refused)
			return pd->keys;
	}
	return NULL;
}

static bool has_managed_generation(const struct domain_pd *pd)
{
	list_each(generation, &pd->generations, struct rdmac_lease, pd_node)
		if (generation->managed && generation->held)
			return true;
	return false;
}

static bool has_refused(const struct domain_pd *pd, const struct rdmac_mr *mr)
{
	return takes_memory(pd->keys) && !pd->device->gone &&
	       slot_in(pd->keys, key_slot(mr->key)).refused;
}

/*
 * bnxt_re on Linux 6.1 reports the memlock limit as EFAULT, and Soft-RoCE its max_mr as EINVAL.
 * Call this only if another device has taken the region, which is then not at fault itself.
 */
static bool hides_shortage(const struct domain_pd *pd, const struct region *region, int refusal)
{
	bool is_pinned = !region->is_dmabuf && !(region->access & IBV_ACCESS_ON_DEMAND);

	return is_pinned && (refusal == -EFAULT || (refusal == -EINVAL && pd->device->soft_roce));
}

/* Empties the tables that refused the region. Returns an error if one of them is needed. */
static int drop_refusing_tables(const struct rdmac_mr *mr, int refusal)
{
	int error = 0;

	if (!table_with(mr))
		return refusal;
	list_each(pd, &mr->domain->pds, struct domain_pd, node) {
		if (has_refused(pd, mr) && hides_shortage(pd, &mr->region, refusal))
			return -ENOMEM;
		if (has_refused(pd, mr) && has_managed_generation(pd))
			error = refusal;
	}
	list_each(pd, &mr->domain->pds, struct domain_pd, node)
		if (!error && has_refused(pd, mr))
			error = start_job(pd->keys, KEYS_EMPTYING);
	return error;
}

/* PDs come and go while the lock is released, so each search starts afresh. */
static int add_to_tables(struct rdmac_mr *mr)
{
	struct key_table *table;
	int refusal = 0;

	while (!is_shortage(refusal) && (table = table_without(mr))) {
		int error = table_add_mr(table, mr);

		if (!error || device_is_gone(table->pd->device))
			continue;
		refusal = error;
		if (!is_shortage(error)) /* then the table has the slot */
			table->slots[key_slot(mr->key)].refused = true;
	}
	if (refusal && !is_shortage(refusal))
		refusal = drop_refusing_tables(mr, refusal);
	list_each(pd, &mr->domain->pds, struct domain_pd, node)
		if (slot_in(pd->keys, key_slot(mr->key)).refused)
			pd->keys->slots[key_slot(mr->key)].refused = false;
	return refusal;
}

/* The caller may free the memory next, so this also waits for the worker's calls on it. */
static void remove_from_tables(struct rdmac_mr *mr)
{
	struct rdmac *client = mr->domain->client;
	struct key_table *table;

	while ((table = table_with(mr)) || mr->calls) {
		mr->awaited = !table;
		if (table)
			table_remove_mr(table, mr);
		else
			wait_on(WAIT_FOREVER, &client->changed, &client->lock);
	}
}

static bool has_key_left(const struct registry *registry)
{
	return registry->free_keys[0] || registry->free_keys[1] || registry->slots_used < KEY_SLOTS;
}

/* Gives the region a key: a narrow one if there is any, and of a used slot before a new one. */
static int take_key(struct registry *registry, struct rdmac_mr *mr)
{
	uint32_t *top = &registry->free_keys[!registry->free_keys[0]];
	uint32_t key = *top ? *top : key_first(registry->slots_used), slot = key_slot(key);
	struct registry_slot *slots =
		with_slot(registry->slots, &registry->slot_count, sizeof(*slots), slot);

	if (!slots)
		return -ENOMEM;
	registry->slots = slots;
	if (*top)
		*top = slots[slot].next_free_key;
	else
		registry->slots_used++;
	slots[slot].mr = mr;
	registry->registered++;
	mr->key = key;
	return 0;
}

static void give_back_key(struct registry *registry, uint32_t key)
{
	uint32_t *top = &registry->free_keys[key_is_wide(key)];

	registry->slots[key_slot(key)] = (struct registry_slot){ NULL, *top };
	registry->registered--;
	if (key_next(key))
		*top = key_next(key);
}

static bool has_own_iova(const struct region *region)
{
	return region->is_dmabuf || region->iova != (uintptr_t)region->address;
}

/* An open fast path does not look at an inline request's key unless it knew of such regions. */
static void close_fast_paths(const struct rdmac_domain *domain)
{
	list_each(pd, &domain->pds, struct domain_pd, node)
		list_each(generation, &pd->generations, struct rdmac_lease, pd_node) {
			if (!generation->replay_queue)
				continue;
			group_lock(generation->group);
			group_unlock(generation->group);
		}
}

static int add_iova_key(struct rdmac_domain *domain, uint32_t key)
{
	struct key_index *index = &domain->registry->iova_keys;

	if (!domain->iova_keys) {
		if (key_index_share(index))
			return -ENOMEM;
		domain->iova_keys = index;
		close_fast_paths(domain);
	}
	if (key_index_reserve(index, key_slot(key), 0))
		return -ENOMEM;
	/* It stays after the deregistration, so that a stale key is refused too. */
	key_index_set(index, key_slot(key), (struct key_pair){ key, 0 });
	return 0;
}

static void withdraw(struct rdmac_mr *mr)
{
	struct registry *registry = mr->domain->registry;

	registry->live -= mr->live;
	mr->live = false;
	remove_from_tables(mr);
	give_back_key(registry, mr->key);
}

static int cannot_register(int error, const struct region *region)
{
	if (is_shortage(error) && region->is_dmabuf)
		return error_set(
			-ENOMEM,
			"cannot register %zu bytes of a dma-buf: out of memory; check how much its exporter can map (a GPU's BAR size), each device's max_mr, and the memlock limit (ulimit -l) for the key tables",
			region->length);
	if (is_shortage(error))
		return error_set(
			-ENOMEM,
			"cannot register %zu bytes: out of memory; check the memlock limit (ulimit -l), which counts them once for each device, and each device's max_mr",
			region->length);
	if (region->is_dmabuf && (error == -EOPNOTSUPP || error == -EPROTONOSUPPORT))
		return error_set(
			-EOPNOTSUPP,
			"cannot register a dma-buf: the RDMA device, its driver, libibverbs or the kernel does not support dma-bufs; Soft-RoCE does not");
	return error_cannot(error, "register %zu bytes%s", region->length,
			    region->is_dmabuf ? " of a dma-buf" : "");
}

/* Registers a region that has its key. */
static int mr_add(struct rdmac_mr *mr)
{
	struct region *region = &mr->region;
	int error;

	if (region->is_dmabuf) {
		error = dmabuf_hold(&mr->domain->registry->dmabufs, region->fd, &mr->dmabuf);
		if (error)
			return error_cannot(error, "duplicate the dma-buf's fd %d", region->fd);
		region->fd = mr->dmabuf->fd;
	}
	error = add_to_tables(mr);
	if (!error && has_own_iova(region))
		error = add_iova_key(mr->domain, mr->key);
	return error ? cannot_register(error, region) : 0;
}

int keys_register(struct rdmac_domain *domain, const struct region *region, struct rdmac_mr **out)
{
	struct registry *registry;
	struct rdmac_mr *mr;
	int error;

	if (!domain->registry)
		domain->registry = calloc(1, sizeof(*domain->registry));
	registry = domain->registry;
	if (!registry)
		return error_cannot(-ENOMEM, "register memory");
	if (registry->registered == REGISTRATIONS_MAX)
		return error_set(-ENOSPC,
				 "cannot register memory: a domain holds at most %u registrations",
				 REGISTRATIONS_MAX);
	if (!has_key_left(registry))
		return error_set(
			-ENOSPC,
			"cannot register memory: the domain has used up its keys; deregister memory, or use a new domain");
	error = registry->devices_scanned ? 0 : open_every_table(domain);
	if (error)
		return cannot_register(error, region);
	mr = calloc(1, sizeof(*mr));
	if (!mr || take_key(registry, mr)) {
		free(mr);
		return error_cannot(-ENOMEM, "register memory");
	}
	mr->domain = domain;
	mr->region = *region;
	error = mr_add(mr);
	if (error) {
		withdraw(mr);
		dmabuf_free(mr_free(mr));
		return error;
	}
	mr->live = true;
	registry->live++;
	*out = mr;
	return 0;
}

void rdmac_dereg_mr(struct rdmac_mr *mr)
{
	struct rdmac *client = mr ? mr->domain->client : NULL;
	struct dmabuf *unused;

	if (!mr || client_enter(client))
		return;
	withdraw(mr);
	unused = mr_free(mr);
	client_leave(client, 0);
	dmabuf_free(unused);
}

uint32_t rdmac_mr_key(const struct rdmac_mr *mr)
{
	return mr ? mr->key : 0;
}
