/* The devices that a client has opened, and each domain's PD on them. Both are made on demand. */
#pragma once

#include "lib/client/client.h"
#include "lib/verbs/qp.h"

#define DEVICES_MAX 64

struct device {
	struct list node;
	char name[DEVICE_NAME_SIZE]; /* what libibverbs calls it in this process */
	uint32_t id;
	struct ibv_context *context;
	int cq_size_max;
	uint8_t reads_max;
	bool atomics, soft_roce;
	bool watchable; /* false in a container that hides sysfs */
	bool gone;	/* it is being removed: removal.c lets go of it */
};

struct domain_pd {
	struct list node;
	struct device *device;
	struct list generations, group_devices; /* that use it */
	uint64_t serial;
	struct scratch_pd verbs;
	struct key_table *keys; /* once managed mode has used it */
	bool pinned;		/* the application may use the PD at any time */
};

struct rdmac_domain {
	struct rdmac *client;
	struct list node, pds;
	struct registry *registry;
	uint64_t pds_made;
	unsigned int users;
};

/* The name counts only if the id is 0. */
int domain_get_pd(struct rdmac_domain *domain, uint32_t id, const char *name,
		  struct domain_pd **pd);
/* Opens the device, and returns its id. 0 if that fails. */
uint32_t device_id_by_name(struct rdmac *client, const char *name);
void domain_destroy(struct rdmac_domain *domain);
/* -EBUSY while the application has memory registered in it. */
int domain_pd_free(struct domain_pd *pd);
void device_close(struct device *device);

/* removal.c: lets go of what it can on devices that are gone, and returns when to call again. */
usec_t device_removal_run(struct rdmac *client);
