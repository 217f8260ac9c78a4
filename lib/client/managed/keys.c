/* The registry of a domain's managed memory, each PD's key table, and the worker's steps. */
#include "lib/client/managed/keys.h"

#include <endian.h>
#include <stdlib.h>

#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/worker.h"
#include "lib/verbs/device_id.h"

#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define ACCESS_ALLOWED                                                                             \
	(IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB |      \
	 IBV_ACCESS_RELAXED_ORDERING)

struct rdmac_mr {
	struct rdmac_domain *domain;
	void *address;
	size_t length;
	unsigned int access;
	uint32_t key;
	bool live;	    /* from the end of rdmac_reg_mr() to the start of rdmac_dereg_mr() */
	unsigned int calls; /* verbs calls for this region that are running without the lock */
	bool awaited;	    /* a deregistration waits for those calls */
};

struct registry {
	struct rdmac_mr *mrs[KEY_SLOTS];
	uint32_t next_keys[KEY_SLOTS]; /* a stack: the next key of each slot that was freed */
	uint32_t next_count, slots_used, registered, live;
	bool devices_scanned;
};

static void publish(struct key_table *table, uint32_t slot, uint64_t entry)
{
	__atomic_store_n((uint64_t *)table->published->addr + slot, htobe64(entry),
			 __ATOMIC_RELEASE);
}

/* The store is atomic because the fast path may be reading the key. */
static void set_local(struct key_table *table, uint32_t slot, struct key_pair pair)
{
	table->local[slot].real = pair.real;
	__atomic_store_n(&table->local[slot].key, pair.key, __ATOMIC_RELAXED);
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

static int table_add_mr(struct key_table *table, struct rdmac_mr *mr)
{
	struct ibv_pd *pd = table->pd->verbs.pd;
	uint32_t slot = key_slot(mr->key);
	struct ibv_mr *real;
	int error;

	begin_call(table, mr);
	real = ibv_reg_mr(pd, mr->address, mr->length, mr->access);
	error = real ? 0 : verbs_errno();
	end_call(table, mr);
	if (!real)
		return error;
	table->mrs[slot] = real;
	table->count++;
	set_local(table, slot, (struct key_pair){ mr->key, real->lkey });
	if (mr->access & ACCESS_REMOTE)
		publish(table, slot, (uint64_t)mr->key << 32 | real->rkey);
	return 0;
}

static void table_remove_mr(struct key_table *table, struct rdmac_mr *mr)
{
	uint32_t slot = key_slot(mr->key);
	struct ibv_mr *real = table->mrs[slot];

	publish(table, slot, 0);
	set_local(table, slot, KEY_NONE(slot, keys_bad_lkey(table->pd)));
	table->mrs[slot] = NULL;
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
		struct rdmac_mr *mr = registry->mrs[table->next_slot];
		bool in_table = table->mrs[table->next_slot++];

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
	for (uint32_t slot = 0; table->count && slot < KEY_SLOTS; slot++)
		if (table->mrs[slot])
			ibv_dereg_mr(table->mrs[slot]);
	list_remove(&table->job_node);
	rkey_buffers_free(table);
	pages_free(table->published);
	free(table);
	pd->keys = NULL;
}

static int table_new(struct rdmac_domain *domain, struct domain_pd *pd)
{
	struct key_table *table = calloc(1, sizeof(*table));
	int error;

	if (!table)
		return -ENOMEM;
	error = pages_register(pd->verbs.pd, KEY_SLOTS * sizeof(uint64_t), IBV_ACCESS_REMOTE_READ,
			       &table->published);
	if (error) {
		free(table);
		return error;
	}
	table->domain = domain;
	table->pd = pd;
	table->local[0] = KEY_NONE(0, keys_bad_lkey(pd)); /* key 0 matches no other slot */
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

void keys_destroy(struct rdmac_domain *domain)
{
	for (uint32_t slot = 0; domain->registry && slot < domain->registry->slots_used; slot++)
		free(domain->registry->mrs[slot]);
	free(domain->registry);
}

bool keys_in_use(const struct rdmac_domain *domain)
{
	return domain->registry && domain->registry->registered;
}

bool keys_cover(const struct rdmac_domain *domain, uint32_t key, const struct ibv_sge *sge,
		unsigned int access)
{
	const struct rdmac_mr *mr = domain->registry ? domain->registry->mrs[key_slot(key)] : NULL;

	return mr && mr->live && mr->key == key && (mr->access & access) == access &&
	       sge->length <= mr->length &&
	       sge->addr - (uintptr_t)mr->address <= mr->length - sge->length;
}

/* The memlock limit concerns every device. Other errors concern only the device that gave them. */
static bool is_shortage(int error)
{
	return error == -ENOMEM || error == -EPERM;
}

static int open_table_on(struct rdmac_domain *domain, const struct device *device)
{
	struct domain_pd *pd;
	int error = domain_get_pd(domain, device->id, device->name, &pd)
			    ? 0
			    : key_table_open(domain, pd);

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
		if (device_has_active_port(device)) {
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
		if (pd->keys && pd->keys->mrs[key_slot(mr->key)])
			return pd->keys;
	return NULL;
}

static struct key_table *table_without(const struct rdmac_mr *mr)
{
	list_each(pd, &mr->domain->pds, struct domain_pd, node)
		if (takes_memory(pd->keys) && !pd->device->gone &&
		    !pd->keys->mrs[key_slot(mr->key)] && !pd->keys->refused[key_slot(mr->key)])
			return pd->keys;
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
	return takes_memory(pd->keys) && !pd->device->gone && pd->keys->refused[key_slot(mr->key)];
}

/* Empties the tables that refused the region. Returns `refusal` if one of them is needed. */
static int drop_refusing_tables(const struct rdmac_mr *mr, int refusal)
{
	int error = table_with(mr) ? 0 : refusal;

	list_each(pd, &mr->domain->pds, struct domain_pd, node)
		if (has_refused(pd, mr) && has_managed_generation(pd))
			error = refusal;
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

		if (error && !device_is_gone(table->pd->device)) {
			table->refused[key_slot(mr->key)] = true;
			refusal = error;
		}
	}
	if (refusal && !is_shortage(refusal))
		refusal = drop_refusing_tables(mr, refusal);
	list_each(pd, &mr->domain->pds, struct domain_pd, node)
		if (pd->keys && pd->keys->refused[key_slot(mr->key)])
			pd->keys->refused[key_slot(mr->key)] = false;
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

static void deregister(struct rdmac_mr *mr)
{
	struct registry *registry = mr->domain->registry;

	registry->live -= mr->live;
	mr->live = false;
	remove_from_tables(mr);
	registry->mrs[key_slot(mr->key)] = NULL;
	registry->registered--;
	if (mr->key <= UINT32_MAX - KEY_SLOTS) /* otherwise the slot has no unused key left */
		registry->next_keys[registry->next_count++] = mr->key + KEY_SLOTS;
	free(mr);
}

static int cannot_register(int error, const struct rdmac_mr *wanted)
{
	if (is_shortage(error))
		return error_set(
			error,
			"cannot register %zu bytes: out of memory; check the memlock limit (ulimit -l), which counts them once for each device",
			wanted->length);
	return error_cannot(error, "register %zu bytes", wanted->length);
}

static int register_mr(const struct rdmac_mr *wanted, struct rdmac_mr **out)
{
	struct rdmac_domain *domain = wanted->domain;
	struct registry *registry;
	struct rdmac_mr *mr;
	int error;

	if (!domain->registry)
		domain->registry = calloc(1, sizeof(*domain->registry));
	registry = domain->registry;
	if (!registry)
		return error_cannot(-ENOMEM, "register memory");
	if (!registry->next_count && registry->slots_used == KEY_SLOTS)
		return error_set(-ENOSPC,
				 "cannot register memory: a domain holds at most %u registrations",
				 KEY_SLOTS);
	error = registry->devices_scanned ? 0 : open_every_table(domain);
	if (error)
		return cannot_register(error, wanted);
	mr = malloc(sizeof(*mr));
	if (!mr)
		return error_cannot(-ENOMEM, "register memory");
	*mr = *wanted;
	mr->key = registry->next_count ? registry->next_keys[--registry->next_count]
				       : KEY_SLOTS + registry->slots_used++;
	registry->mrs[key_slot(mr->key)] = mr;
	registry->registered++;
	error = add_to_tables(mr);
	if (error) {
		deregister(mr);
		return cannot_register(error, wanted);
	}
	mr->live = true;
	registry->live++;
	*out = mr;
	return 0;
}

int rdmac_reg_mr(struct rdmac_domain *domain, void *address, size_t length, unsigned int access,
		 struct rdmac_mr **mr)
{
	struct rdmac_mr wanted = {
		.domain = domain, .address = address, .length = length, .access = access
	};
	bool changed_by_peer = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	int error;

	if (!domain || !address || !mr)
		return ERROR_NULL();
	if (!length || (access & ~ACCESS_ALLOWED))
		return error_set(
			-EINVAL,
			"rdmac_reg_mr: the length is 0, or an access flag is not supported");
	if (changed_by_peer && !(access & IBV_ACCESS_LOCAL_WRITE))
		return error_set(-EINVAL,
				 "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
	error = client_enter(domain->client);
	return error ? error : client_leave(domain->client, register_mr(&wanted, mr));
}

void rdmac_dereg_mr(struct rdmac_mr *mr)
{
	struct rdmac *client = mr ? mr->domain->client : NULL;

	if (!mr || client_enter(client))
		return;
	deregister(mr);
	client_leave(client, 0);
}

uint32_t rdmac_mr_key(const struct rdmac_mr *mr)
{
	return mr ? mr->key : 0;
}
