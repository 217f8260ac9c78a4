/* The three calls that register managed memory. They check their arguments for keys.c. */
#include <unistd.h>

#include "lib/client/error.h"
#include "lib/client/managed/keys.h"

#define ACCESS_OF_DMABUF (IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE | IBV_ACCESS_RELAXED_ORDERING)
#define ACCESS_OF_HOST (ACCESS_OF_DMABUF | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB)

/* The kernel has the same rules for an iova, but reports only EINVAL. */
static int check(const char *call, const struct region *region)
{
	uint64_t start = region->is_dmabuf ? region->offset : (uintptr_t)region->address;
	unsigned int access = region->access;

	if (!region->length || (access & ~(region->is_dmabuf ? ACCESS_OF_DMABUF : ACCESS_OF_HOST)))
		return error_set(-EINVAL, "%s: the length is 0, or an access flag is not supported",
				 call);
	if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return error_set(-EINVAL,
				 "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
	if (region->length - 1 > UINT64_MAX - region->iova)
		return error_set(-EINVAL, "%s: the region ends beyond the highest address", call);
	if ((region->iova - start) % sysconf(_SC_PAGESIZE))
		return error_set(-EINVAL, "%s: the iova and the %s must be equally far into a page",
				 call, region->is_dmabuf ? "offset" : "address");
	return 0;
}

static int add(struct rdmac_domain *domain, const struct region *region, struct rdmac_mr **mr)
{
	int error = client_enter(domain->client);

	return error ? error : client_leave(domain->client, keys_register(domain, region, mr));
}

static int register_host(const char *call, struct rdmac_domain *domain, struct region region,
			 struct rdmac_mr **mr)
{
	int error = domain && region.address && mr ? check(call, &region) : error_null(call);

	return error ? error : add(domain, &region, mr);
}

int rdmac_reg_mr(struct rdmac_domain *domain, void *address, size_t length, unsigned int access,
		 struct rdmac_mr **mr)
{
	return register_host(__func__, domain,
			     host_region(address, length, (uintptr_t)address, access), mr);
}

int rdmac_reg_mr_iova(struct rdmac_domain *domain, void *address, size_t length, uint64_t iova,
		      unsigned int access, struct rdmac_mr **mr)
{
	return register_host(__func__, domain, host_region(address, length, iova, access), mr);
}

int rdmac_reg_dmabuf_mr(struct rdmac_domain *domain, uint64_t offset, size_t length, uint64_t iova,
			int fd, unsigned int access, struct rdmac_mr **mr)
{
	struct region region = dmabuf_region(offset, length, iova, fd, access);
	int error = domain && mr ? check(__func__, &region) : ERROR_NULL();

	return error ? error : add(domain, &region, mr);
}
