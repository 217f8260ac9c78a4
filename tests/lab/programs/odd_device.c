/*
 * For LD_PRELOAD: makes devices look to librdmacm's users as some real ones do. ODD_DEVICE says
 *how.
 *
 *	siw      rxe1 is an iWARP device, which fails a wildcard listener on a port that TCP holds
 *	no-guid  the kernel reports a node GUID of 0 for every CM id, as for some SR-IOV functions
 */
#include <dlfcn.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_cma_abi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static bool is(const char *oddity)
{
	const char *wanted = getenv("ODD_DEVICE");

	return wanted && !strcmp(wanted, oddity);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	if (is("siw") && !strcmp(device->name, "rxe1"))
		device->transport_type = IBV_TRANSPORT_IWARP;
	return NEXT(ibv_open_device)(device);
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	if (!is("siw") || id->verbs)
		return NEXT(rdma_listen)(id, backlog);
	errno = EADDRINUSE;
	return -1;
}

ssize_t write(int fd, const void *buf, size_t n)
{
	ssize_t result = syscall(SYS_write, fd, buf, n);
	struct ucma_abi_query query;

	if (n != sizeof(query) || !is("no-guid"))
		return result;
	memcpy(&query, buf, n);
	if (query.cmd == UCMA_CMD_QUERY && query.option == UCMA_QUERY_ADDR &&
	    query.out == sizeof(struct ucma_abi_query_addr_resp))
		((struct ucma_abi_query_addr_resp *)(uintptr_t)query.response)->node_guid = 0;
	return result;
}
