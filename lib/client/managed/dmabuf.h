/*
 * The fds that a domain keeps for its dma-bufs. A device that appears later needs the fd, which the
 * application may have closed by then. Plain verbs keeps none, and an application may register one
 * dma-buf in thousands of parts, so those parts share one duplicate. The inode identifies a dma-buf
 * on every kernel that can register one.
 */
#pragma once

#include <stdint.h>

#include "lib/base/table.h"

struct dmabuf {
	struct table_entry entry;
	struct {
		uint64_t device, inode;
	} id;
	int fd;
	unsigned int users;
};

/* Finds or adds the dma-buf that `fd` refers to, and counts one more user. */
int dmabuf_hold(struct table *dmabufs, int fd, struct dmabuf **dmabuf);
/* Returns the dma-buf if that was its last user, for dmabuf_free(). It takes NULL. */
struct dmabuf *dmabuf_release(struct table *dmabufs, struct dmabuf *dmabuf);
/* Needs no lock. The last close frees the exporter's memory, which may take long. */
void dmabuf_free(struct dmabuf *dmabuf);
