#include "lib/managed/keys.h"

#include <endian.h>
#include <stdlib.h>

#include "lib/error.h"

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
};

struct registry {
	struct rdmac_mr *mrs[KEY_SLOTS];
	uint32_t next_keys[KEY_SLOTS]; /* a stack, with one for each slot that is free again */
	uint32_t next_count, slots_used, registered;
	bool surveyed;
};

static void publish(struct key_table *table, uint32_t slot, uint64_t entry)
{
	__atomic_store_n((uint64_t *)table->published->addr + slot, htobe64(entry),
			 __ATOMIC_RELEASE);
}

/* The lane may be comparing another key with this one. */
static void set_local(struct key_table *table, uint32_t slot, struct key_pair pair)
{
	table->local[slot].real = pair.real;
	__atomic_store_n(&table->local[slot].key, pair.key, __ATOMIC_RELAXED);
}

static int table_add_mr(struct domain_pd *pd, const struct rdmac_mr *mr)
{
	struct ibv_mr *real = ibv_reg_mr(pd->verbs.pd, mr->address, mr->length, mr->access);
	uint32_t slot = key_slot(mr->key);

	if (!real)
		return verbs_errno();
	pd->keys->mrs[slot] = real;
	set_local(pd->keys, slot, (struct key_pair){ mr->key, real->lkey });
	if (mr->access & ACCESS_REMOTE)
		publish(pd->keys, slot, (uint64_t)mr->key << 32 | real->rkey);
	return 0;
}

static void table_remove_mr(struct domain_pd *pd, uint32_t slot)
{
	struct key_table *table = pd->keys;

	if (!table || !table->mrs[slot])
		return;
	publish(table, slot, 0);
	set_local(table, slot, KEY_NONE(slot, keys_bad_lkey(pd)));
	ibv_dereg_mr(table->mrs[slot]);
	table->mrs[slot] = NULL;
}

void keys_unequip(struct domain_pd *pd)
{
	if (!pd->keys)
		return;
	for (uint32_t slot = 0; slot < KEY_SLOTS; slot++)
		if (pd->keys->mrs[slot])
			table_remove_mr(pd, slot);
	landings_free(pd->keys);
	pages_free(pd->keys->published);
	free(pd->keys);
	pd->keys = NULL;
}

int keys_equip(struct rdmac_domain *domain, struct domain_pd *pd)
{
	const struct registry *registry = domain->registry;
	int error;

	if (pd->keys)
		return 0;
	pd->keys = calloc(1, sizeof(*pd->keys));
	if (!pd->keys)
		return -ENOMEM;
	list_init(&pd->keys->landings);
	pd->keys->local[0] = KEY_NONE(0, keys_bad_lkey(pd)); /* zero will do for the others */
	error = pages_register(pd->verbs.pd, KEY_SLOTS * sizeof(uint64_t), IBV_ACCESS_REMOTE_READ,
			       &pd->keys->published);
	for (uint32_t slot = 0; registry && !error && slot < registry->slots_used; slot++)
		if (registry->mrs[slot])
			error = table_add_mr(pd, registry->mrs[slot]);
	if (error)
		keys_unequip(pd);
	return error;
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

	return mr && mr->key == key && (mr->access & access) == access &&
	       sge->length <= mr->length &&
	       sge->addr - (uintptr_t)mr->address <= mr->length - sge->length;
}

/* A device that comes later, or cannot be opened now, is equipped when a connection needs it. */
static int equip_every_device(struct rdmac_domain *domain)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int error = 0;

	for (size_t i = 0; list && list[i] && !error; i++) {
		struct domain_pd *pd;

		if (list[i]->transport_type != IBV_TRANSPORT_IB ||
		    domain_get_pd(domain, ibv_get_device_name(list[i]), &pd))
			continue;
		error = keys_equip(domain, pd);
		domain->registry->surveyed = !error;
	}
	if (list)
		ibv_free_device_list(list);
	return error;
}

static void deregister(struct rdmac_mr *mr)
{
	struct registry *registry = mr->domain->registry;

	list_each(pd, &mr->domain->pds, struct domain_pd, node)
		table_remove_mr(pd, key_slot(mr->key));
	registry->mrs[key_slot(mr->key)] = NULL;
	registry->registered--;
	if (mr->key <= UINT32_MAX - KEY_SLOTS) /* else the slot is worn out */
		registry->next_keys[registry->next_count++] = mr->key + KEY_SLOTS;
	free(mr);
}

static int cannot_register(int error, const struct rdmac_mr *wish)
{
	if (error == -ENOMEM || error == -EPERM)
		return error_set(
			error,
			"cannot register %zu bytes: out of memory; check the memlock limit (ulimit -l), which counts them once for each device",
			wish->length);
	return error_cannot(error, "register that memory");
}

static int register_mr(const struct rdmac_mr *wish, struct rdmac_mr **out)
{
	struct rdmac_domain *domain = wish->domain;
	struct registry *registry;
	struct rdmac_mr *mr;
	int error;

	if (!domain->registry)
		domain->registry = calloc(1, sizeof(*domain->registry));
	registry = domain->registry;
	if (!registry)
		return error_cannot(-ENOMEM, "register memory");
	if (!registry->next_count && registry->slots_used == KEY_SLOTS)
		return error_set(-ENOSPC, "a domain holds at most %u registrations", KEY_SLOTS);
	error = registry->surveyed ? 0 : equip_every_device(domain);
	if (error)
		return cannot_register(error, wish);
	mr = malloc(sizeof(*mr));
	if (!mr)
		return error_cannot(-ENOMEM, "register memory");
	*mr = *wish;
	mr->key = registry->next_count ? registry->next_keys[--registry->next_count]
				       : KEY_SLOTS + registry->slots_used++;
	registry->mrs[key_slot(mr->key)] = mr;
	registry->registered++;
	list_each(pd, &domain->pds, struct domain_pd, node)
		if (!error && pd->keys && !pd->device->gone)
			error = table_add_mr(pd, mr);
	if (error) {
		deregister(mr);
		return cannot_register(error, wish);
	}
	*out = mr;
	return 0;
}

int rdmac_reg_mr(struct rdmac_domain *domain, void *address, size_t length, unsigned int access,
		 struct rdmac_mr **mr)
{
	struct rdmac_mr wish = { domain, address, length, access, 0 };
	bool changed_by_peer = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	int error;

	if (!domain || !address || !mr)
		return ERROR_NULL();
	if (!length || (access & ~ACCESS_ALLOWED))
		return error_set(-EINVAL,
				 "rdmac_reg_mr: no length, or an access flag it does not take");
	if (changed_by_peer && !(access & IBV_ACCESS_LOCAL_WRITE))
		return error_set(-EINVAL,
				 "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
	error = client_enter(domain->client);
	return error ? error : client_leave(domain->client, register_mr(&wish, mr));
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
