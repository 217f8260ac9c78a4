/* Opening devices, creating PDs, and the public calls on domains. */
#include "lib/client/domain.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/client/agent.h"
#include "lib/client/error.h"
#include "lib/client/managed/keys.h"
#include "lib/client/wait.h"
#include "lib/verbs/device_id.h"

#define DESTROYER_POLL_MS 1

/* When the process is out of fds, libibverbs just lists no devices. This tells the two apart. */
static int missing_device_error(void)
{
	int fd = eventfd(0, EFD_CLOEXEC);

	if (fd < 0)
		return verbs_errno();
	close(fd);
	return -ENODEV;
}

static struct ibv_device *find_listed(struct ibv_device **list, uint32_t id, const char *name)
{
	char current[DEVICE_NAME_SIZE];

	for (size_t i = 0; list && list[i]; i++)
		if (device_is(list[i], id, name))
			return list[i];
	for (size_t i = 0; list && list[i]; i++)
		if (!(id && device_id_of(list[i])) && !device_read_name(list[i], current) &&
		    !strcmp(current, name))
			return list[i];
	return NULL;
}

void device_close(struct device *device)
{
	destroyer_free(device->destroyer);
	if (device->context)
		ibv_close_device(device->context);
	list_remove(&device->node);
	free(device);
}

static int device_describe(struct device *device)
{
	struct ibv_device_attr attr;
	int error = ibv_query_device(device->context, &attr);

	if (error)
		return -error;
	TEXT_COPY(device->name, ibv_get_device_name(device->context->device));
	device->id = device_id_of(device->context->device);
	device->vendor = attr.vendor_id;
	device->cq_size_max = attr.max_cqe;
	device->depth_max = attr.max_qp_wr;
	device->sges_max = attr.max_sge;
	device->reads_max = MIN(MIN(attr.max_qp_rd_atom, attr.max_qp_init_rd_atom), 128);
	device->atomics = attr.atomic_cap != IBV_ATOMIC_NONE;
	device->soft_roce = attr.vendor_id == SOFT_ROCE_VENDOR;
	device->destroyer = device->soft_roce ? destroyer_new() : NULL;
	device->names_failed_send = vendor_names_failed_send(attr.vendor_id);
	device->loses_flushes = vendor_loses_flushes(attr.vendor_id);
	device->ports = attr.phys_port_cnt;
	device->watchable = agent_sees_device(device->context);
	return 0;
}

static int device_open(struct device *device, struct ibv_device *verbs)
{
	int error;

	device->context = ibv_open_device(verbs);
	if (!device->context)
		return verbs_errno();
	error = device_describe(device);
	return error ? error : system_nonblocking(device->context->async_fd);
}

int device_borrow(struct ibv_context *context, struct device **out)
{
	struct device *device = calloc(1, sizeof(*device));
	int error;

	if (!device)
		return -ENOMEM;
	list_init(&device->node);
	device->context = context;
	error = device_describe(device);
	if (error)
		device_give_back(device);
	else
		*out = device;
	return error;
}

void device_give_back(struct device *device)
{
	device->context = NULL;
	device_close(device);
}

static bool has_id_or_name(const struct device *device, uint32_t id, const char *name)
{
	return id && device->id ? device->id == id : !strcmp(device->name, name);
}

static struct device *find_open(struct rdmac *client, uint32_t id, const char *name)
{
	list_each(device, &client->devices, struct device, node)
		if (!device->gone && has_id_or_name(device, id, name))
			return device;
	return NULL;
}

static int device_add(struct rdmac *client, struct ibv_device *verbs, struct device **out)
{
	struct device *device;
	unsigned int count = 0;
	int error;

	list_each(known, &client->devices, struct device, node)
		count++;
	if (count >= DEVICES_MAX)
		return -EMFILE;
	device = calloc(1, sizeof(*device));
	if (!device)
		return -ENOMEM;
	list_init(&device->node);
	error = device_open(device, verbs);
	if (error) {
		device_close(device);
		return error;
	}
	list_append(&client->devices, &device->node);
	agent_wake(client->agent);
	*out = device;
	return 0;
}

int device_get(struct rdmac *client, uint32_t id, const char *name, struct device **out)
{
	struct ibv_device **list, *verbs;
	int error = 0;

	*out = find_open(client, id, name);
	if (*out)
		return 0;
	list = ibv_get_device_list(NULL);
	verbs = find_listed(list, id, name);
	if (verbs)
		*out = find_open(client, device_id_of(verbs), ibv_get_device_name(verbs));
	if (!*out)
		error = verbs ? device_add(client, verbs, out) : missing_device_error();
	if (list)
		ibv_free_device_list(list);
	return error;
}

unsigned int device_active_link_layers(const struct device *device)
{
	unsigned int layers = 0;
	struct ibv_port_attr attr;

	for (unsigned int port = 1; port <= device->ports; port++)
		if (!ibv_query_port(device->context, port, &attr) && attr.state == IBV_PORT_ACTIVE)
			layers |= 1U << attr.link_layer;
	return layers;
}

uint32_t device_id_by_name(struct rdmac *client, const char *name)
{
	struct device *device;

	return device_get(client, 0, name, &device) ? 0 : device->id;
}

static struct domain_pd *pd_add(struct rdmac_domain *domain, struct device *device)
{
	struct domain_pd *pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->device = device;
	pd->serial = ++domain->pds_made;
	list_init(&pd->node);
	list_init(&pd->generations);
	list_init(&pd->group_devices);
	list_append(&domain->pds, &pd->node);
	return pd;
}

static struct domain_pd *pd_on(struct rdmac_domain *domain, struct device *device)
{
	list_each(known, &domain->pds, struct domain_pd, node)
		if (known->device == device)
			return known;
	return pd_add(domain, device);
}

int domain_get_pd(struct rdmac_domain *domain, uint32_t id, const char *name,
		  struct domain_pd **out)
{
	struct device *device = domain->home ? domain->home->device : NULL;
	struct domain_pd *pd;
	int error = device && has_id_or_name(device, id, name)
			    ? 0
			    : device_get(domain->client, id, name, &device);

	if (error)
		return error;
	pd = pd_on(domain, device);
	if (!pd)
		return -ENOMEM;
	*out = pd;
	return scratch_pd_open(&pd->verbs, device->context);
}

int domain_pd_free(struct domain_pd *pd)
{
	assert(list_empty(&pd->generations) && list_empty(&pd->group_devices));
	destroyer_wait(pd->device->destroyer);
	key_table_free(pd);
	if (scratch_pd_close(&pd->verbs))
		return -EBUSY;
	list_remove(&pd->node);
	free(pd);
	return 0;
}

void domain_destroy(struct rdmac_domain *domain)
{
	list_each(pd, &domain->pds, struct domain_pd, node)
		if (domain_pd_free(pd))
			free(pd); /* closing the device frees the PD */
	keys_destroy(domain);
	list_remove(&domain->node);
	free(domain);
}

struct rdmac_domain *rdmac_default_domain(struct rdmac *client)
{
	return client_check(client) ? NULL : client->default_domain;
}

static struct rdmac_domain *domain_add(struct rdmac *client)
{
	struct rdmac_domain *domain = calloc(1, sizeof(*domain));

	if (!domain)
		return NULL;
	domain->client = client;
	list_init(&domain->node);
	list_init(&domain->pds);
	list_append(&client->domains, &domain->node);
	return domain;
}

int domain_borrow(struct rdmac *client, struct device *device, struct ibv_pd *pd,
		  struct rdmac_domain **out)
{
	struct rdmac_domain *domain = domain_add(client);

	if (!domain)
		return -ENOMEM;
	domain->home = pd_add(domain, device);
	if (!domain->home) {
		domain_destroy(domain);
		return -ENOMEM;
	}
	domain->home->verbs = (struct scratch_pd){ .pd = pd, .borrowed = true };
	*out = domain;
	return 0;
}

int rdmac_domain_new(struct rdmac *client, struct rdmac_domain **out)
{
	struct rdmac_domain *domain;
	int error = out ? client_enter(client) : ERROR_NULL();

	if (error)
		return error;
	domain = domain_add(client);
	if (!domain)
		return client_leave(client, error_cannot(-ENOMEM, "create a domain"));
	*out = domain;
	return client_leave(client, 0);
}

static bool awaits_destroyer(const struct rdmac_domain *domain)
{
	list_each(pd, &domain->pds, struct domain_pd, node)
		if (!destroyer_is_idle(pd->device->destroyer))
			return true;
	return false;
}

static int domain_free(struct rdmac_domain *domain)
{
	struct rdmac *client = domain->client;

	if (domain == client->default_domain)
		return error_set(-EINVAL, "cannot free the default domain: rdmac_close() frees it");
	/* The lock is released, so that other connections can recover meanwhile. */
	while (!domain->users && awaits_destroyer(domain)) {
		struct wait pause = wait_begin(DESTROYER_POLL_MS);

		wait_on(&pause, &client->changed, &client->lock);
	}
	if (domain->users)
		return error_set(
			-EBUSY,
			"cannot free the domain: a connection, listener or group still uses it");
	list_each(pd, &domain->pds, struct domain_pd, node)
		if (!list_empty(&pd->generations))
			return error_set(-EBUSY,
					 "cannot free the domain: a lease in it is still held");
	if (keys_in_use(domain))
		return error_set(
			-EBUSY,
			"cannot free the domain: memory from rdmac_reg_mr() is still registered");
	list_each(pd, &domain->pds, struct domain_pd, node) {
		key_table_free(pd);
		if (scratch_pd_close(&pd->verbs))
			return error_set(-EBUSY,
					 "cannot free the domain: memory is still registered on %s",
					 pd->device->name);
	}
	domain_destroy(domain);
	return 0;
}

int rdmac_domain_free(struct rdmac_domain *domain)
{
	struct rdmac *client = domain ? domain->client : NULL;
	int error = domain ? client_enter(client) : 0;

	return !domain || error ? error : client_leave(client, domain_free(domain));
}

int rdmac_domain_pd(struct rdmac_domain *domain, const char *device, struct ibv_pd **out)
{
	struct domain_pd *pd;
	int error;

	if (!domain || !device || !out)
		return ERROR_NULL();
	error = client_enter(domain->client);
	if (error)
		return error;
	error = domain_get_pd(domain, 0, device, &pd);
	if (error)
		return client_leave(domain->client,
				    error_cannot(error, "allocate a PD on %s", device));
	pd->pinned = true;
	*out = pd->verbs.pd;
	return client_leave(domain->client, 0);
}
