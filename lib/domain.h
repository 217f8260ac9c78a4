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
	bool atomics;
	bool gone; /* its event fd has failed */
};

struct domain_pd {
	struct list node;
	struct device *device;
	struct scratch_pd verbs;
};

struct rdmac_domain {
	struct rdmac *client;
	struct list node, pds;
	unsigned int users;
};

int domain_get_pd(struct rdmac_domain *domain, const char *device, struct domain_pd **pd);
void domain_destroy(struct rdmac_domain *domain);
void devices_close(struct rdmac *client);
