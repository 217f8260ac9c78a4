/* The devices that a client has opened, and each domain's PD on them. Both are made on demand. */
#pragma once

#include "lib/client.h"
#include "lib/verbs/qp.h"

#define DEVICES_MAX 64

struct device {
	struct list node;
	char name[DEVICE_NAME_SIZE];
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

int domain_get_pd(struct rdmac_domain *domain, const char *device, struct domain_pd **pd);
void domain_destroy(struct rdmac_domain *domain);
/* -EBUSY while the application has memory registered in it. */
int domain_pd_free(struct domain_pd *pd);
void device_close(struct device *device);
void devices_close(struct rdmac *client);

/* removal.c: lets go of what it can on devices that are gone, and returns when to call again. */
usec_t removal_run(struct rdmac *client);
