/*
 * Another preloaded library. It finds the real calls with RTLD_NEXT, or with TRACER_USES_HANDLE
 * set, in a handle of libibverbs.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "tests/preload/trace.h"

static void *source(void)
{
	return getenv("TRACER_USES_HANDLE") ? dlopen("libibverbs.so.1", RTLD_LAZY) : RTLD_NEXT;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	TRACE("tracer", ibv_destroy_qp, (qp));
	return ((__typeof__(ibv_destroy_qp) *)dlsym(source(), __func__))(qp);
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	TRACE("tracer", rdma_disconnect, (id));
	return ((__typeof__(rdma_disconnect) *)dlsym(RTLD_NEXT, __func__))(id);
}
