#include "lib/domain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/agent.h"
#include "lib/error.h"
#include "lib/managed/keys.h"
#include "lib/util/system.h"

/* Short of fds, libibverbs says only that there is no device. */
static int why_unlisted(void)
{
	int fd = eventfd(0, EFD_CLOEXEC);

	if (fd < 0)
		return -errno;
	close(fd);
	return -ENODEV;
}

static int open_by_name(const char *name, struct ibv_context **context)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int error = -ENODEV;

	for (size_t i = 0; list && list[i]; i++) {
		if (strcmp(ibv_get_device_name(list[i]), name) != 0)
			continue;
		*context = ibv_open_device(list[i]);
		error = *context ? 0 : verbs_errno();
		break;
	}
	if (list)
		ibv_free_device_list(list);
	return error == -ENODEV ? why_unlisted() : error;
}

void device_close(struct device *device)
{
	if (device->context)
		ibv_close_device(device->context);
	list_remove(&device->node);
	free(device);
}

static int device_open(struct device *device)
{
	struct ibv_device_attr attr;
	int error = open_by_name(device->name, &device->context);

	if (error)
		return error;
	error = ibv_query_device(device->context, &attr);
	if (error)
		return -error;
	device->cq_size_max = attr.max_cqe;
	device->reads_max = MIN(MIN(attr.max_qp_rd_atom, attr.max_qp_init_rd_atom), 128);
	device->atomics = attr.atomic_cap != IBV_ATOMIC_NONE;
	device->soft_roce = attr.vendor_id == SOFT_ROCE_VENDOR;
	device->watchable = agent_sees_device(device->context);
	return system_nonblocking(device->context->async_fd);
}

static int device_get(struct rdmac *client, const char *name, struct device **out)
{
	struct device *device;
	unsigned int count = 0;
	int error;

	list_each(known, &client->devices, struct device, node) {
		if (!known->gone && !strcmp(known->name, name)) {
			*out = known;
			return 0;
		}
		count++;
	}
	if (count >= DEVICES_MAX)
		return -EMFILE;
	device = calloc(1, sizeof(*device));
	if (!device)
		return -ENOMEM;
	TEXT_COPY(device->name, name);
	list_init(&device->node);
	error = device_open(device);
	if (error) {
		device_close(device);
		return error;
	}
	list_append(&client->devices, &device->node);
	agent_wake(client->agent);
	*out = device;
	return 0;
}

void devices_close(struct rdmac *client)
{
	list_each(device, &client->devices, struct device, node)
		device_close(device);
}

int domain_get_pd(struct rdmac_domain *domain, const char *device, struct domain_pd **out)
{
	struct domain_pd *pd;
	int error;

	list_each(known, &domain->pds, struct domain_pd, node)
		if (!known->device->gone && !strcmp(known->device->name, device)) {
			*out = known;
			return scratch_pd_open(&known->verbs, known->device->context);
		}
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return -ENOMEM;
	error = device_get(domain->client, device, &pd->device);
	if (error) {
		free(pd);
		return error;
	}
	pd->serial = ++domain->pds_made;
	list_init(&pd->node);
	list_init(&pd->generations);
	list_init(&pd->group_devices);
	list_append(&domain->pds, &pd->node);
	*out = pd;
	return scratch_pd_open(&pd->verbs, pd->device->context);
}

int domain_pd_free(struct domain_pd *pd)
{
	keys_unequip(pd);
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

int rdmac_domain_new(struct rdmac *client, struct rdmac_domain **out)
{
	struct rdmac_domain *domain;
	int error = out ? client_enter(client) : ERROR_NULL();

	if (error)
		return error;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return client_leave(client, error_cannot(-ENOMEM, "make a domain"));
	domain->client = client;
	list_init(&domain->node);
	list_init(&domain->pds);
	list_append(&client->domains, &domain->node);
	*out = domain;
	return client_leave(client, 0);
}

static int domain_free(struct rdmac_domain *domain)
{
	struct rdmac *client = domain->client;

	if (domain == client->default_domain)
		return error_set(-EINVAL, "the default domain is freed with its client");
	if (domain->users)
		return error_set(-EBUSY, "a connection, listener or group still uses the domain");
	list_each(pd, &domain->pds, struct domain_pd, node)
		if (!list_empty(&pd->generations))
			return error_set(-EBUSY, "a lease in the domain is still held");
	if (keys_in_use(domain))
		return error_set(-EBUSY, "memory is still registered in the domain");
	list_each(pd, &domain->pds, struct domain_pd, node) {
		keys_unequip(pd);
		if (scratch_pd_close(&pd->verbs))
			return error_set(-EBUSY, "memory is still registered in the domain on %s",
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
	error = domain_get_pd(domain, device, &pd);
	if (error)
		return client_leave(domain->client,
				    error_cannot(error, "make a PD on that device"));
	pd->pinned = true;
	*out = pd->verbs.pd;
	return client_leave(domain->client, 0);
}
