/*
 * Identifies an RDMA device even if it is renamed. libibverbs keeps the name that a device had when
 * the process first listed it, so two processes can know one device by different names. They
 * compare the kernel's device index instead.
 */
#pragma once

#include <infiniband/verbs.h>
#include <string.h>

#include "lib/protocol/types.h"

/*
 * The kernel's index of the device, plus one. A device that is removed and added gets a new one.
 * It is 0 where libibverbs cannot ask the kernel, and then only the name identifies the device.
 */
static inline uint32_t device_id_of(struct ibv_device *device)
{
	return (uint32_t)ibv_get_device_index(device) + 1;
}

/* Compares the ids, or the names if either id is 0. */
static inline bool device_is(struct ibv_device *device, uint32_t id, const char *name)
{
	uint32_t own = device_id_of(device);

	return id && own ? id == own : !strcmp(ibv_get_device_name(device), name);
}

/* Reads the device's current name from the kernel. On failure `name` is unchanged. */
int device_read_name(const struct ibv_device *device, char name[DEVICE_NAME_SIZE]);
