/* Memory that the library or the adoption layer registers on several devices. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

/* rdma-core 33 neither declares nor defines it. */
__attribute__((weak)) struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
						       size_t length, uint64_t iova, int fd,
						       int access);

/* What ibv_reg_mr_iova2() or ibv_reg_dmabuf_mr() needs. */
struct region {
	void *address;
	size_t length;
	uint64_t iova, offset;
	unsigned int access;
	bool is_dmabuf;
	int fd;
};

static inline struct region host_region(void *address, size_t length, uint64_t iova,
					unsigned int access)
{
	return (struct region){
		.address = address, .length = length, .iova = iova, .access = access
	};
}

static inline struct region dmabuf_region(uint64_t offset, size_t length, uint64_t iova, int fd,
					  unsigned int access)
{
	return (struct region){ .length = length,
				.iova = iova,
				.offset = offset,
				.access = access,
				.is_dmabuf = true,
				.fd = fd };
}

static inline uint64_t region_offset(const struct region *region, const struct ibv_sge *sge)
{
	return sge->addr - (region->access & IBV_ACCESS_ZERO_BASED ? 0 : region->iova);
}

static inline bool region_covers(const struct region *region, const struct ibv_sge *sge,
				 unsigned int access)
{
	return (region->access & access) == access && sge->length <= region->length &&
	       region_offset(region, sge) <= region->length - sge->length;
}

static inline struct ibv_mr *region_register(struct ibv_pd *pd, const struct region *region)
{
	if (region->is_dmabuf && !ibv_reg_dmabuf_mr) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	if (region->is_dmabuf)
		return ibv_reg_dmabuf_mr(pd, region->offset, region->length, region->iova,
					 region->fd, region->access);
	return ibv_reg_mr_iova2(pd, region->address, region->length, region->iova, region->access);
}
