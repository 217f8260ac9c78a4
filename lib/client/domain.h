/*
 * Devices and protection domains. A client opens each device once, and a domain has one PD on each
 * device that it uses. Both are created on first use. A PD outlives the QPs in it, which is why the
 * application's registrations survive a recovery.
 */
#pragma once

#include "lib/client/client.h"
#include "lib/verbs/destroyer.h"
#include "lib/verbs/qp.h"

#define DEVICES_MAX 64

struct device {
	struct list node;
	char name[DEVICE_NAME_SIZE]; /* what libibverbs calls it in this process */
	/* From device_id_of(): unlike the name, it survives a rename. 0 if it is not known. */
	uint32_t id, vendor;
	struct ibv_context *context;
	struct destroyer *destroyer; /* NULL except on Soft-RoCE */
	int cq_size_max, depth_max, sges_max;
	uint8_t reads_max;
	uint8_t ports;
	bool atomics, soft_roce;
	bool names_failed_send, loses_flushes; /* see lib/verbs/vendor.h */
	bool watchable; /* its removal shows in sysfs, which a container may hide */
	bool gone;	/* it is being removed: see device_removal.c */
};

struct domain_pd {
	struct list node;
	struct device *device;
	struct list generations, group_devices; /* that use it */
	/* Never reused within the domain, so a change of PD can be detected. */
	uint64_t serial;
	struct scratch_pd verbs;
	struct key_table *keys; /* NULL until managed mode uses the PD */
	bool pinned;		/* rdmac_domain_pd() has returned it, so it must stay */
};

struct rdmac_domain {
	struct rdmac *client;
	struct list node, pds;
	/* The memory from rdmac_reg_mr(). NULL until the first registration. */
	struct registry *registry;
	/*
	 * The keys of the regions whose iova is not an address in this process, such as dma-bufs.
	 * NULL until there is one. The data path reads it without the client's lock.
	 */
	struct key_index *_Atomic iova_keys;
	struct domain_pd *home; /* a program's own PD, which is not ours to free; or NULL */
	uint64_t pds_made;
	/* The connections, listeners and groups whose options name it. */
	unsigned int users;
};

/*
 * Finds or creates the domain's PD on a device. The name is used only if the id is not known (0).
 * It is the one that libibverbs has in this process, or else the kernel's current one.
 */
int domain_get_pd(struct rdmac_domain *domain, uint32_t id, const char *name,
		  struct domain_pd **pd);
/* Finds or opens a device, which is named as for domain_get_pd(). */
int device_get(struct rdmac *client, uint32_t id, const char *name, struct device **device);
/* Describes a program's own context. The agent leaves its events alone. */
int device_borrow(struct ibv_context *context, struct device **device);
void device_give_back(struct device *device);
/* Makes a domain whose PD on that device is the program's. */
int domain_borrow(struct rdmac *client, struct device *device, struct ibv_pd *pd,
		  struct rdmac_domain **domain);
/* A bit for the link layer of each active port. */
unsigned int device_active_link_layers(const struct device *device);
/* Opens the device and returns its id, or 0 if that fails. */
uint32_t device_id_by_name(struct rdmac *client, const char *name);
void domain_destroy(struct rdmac_domain *domain);
/* Returns -EBUSY while the application has memory registered in it. */
int domain_pd_free(struct domain_pd *pd);
void device_close(struct device *device);

/* device_removal.c. Looks whether the device is being removed, and sets `gone` if so. */
bool device_is_gone(struct device *device);
/* Releases what it can on removed devices, and returns when to call it again. */
usec_t device_removal_run(struct rdmac *client);
