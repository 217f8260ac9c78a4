/* A librdmacm whose calls print themselves. */
#include <string.h>

#include "tests/preload/trace.h"

#define DEFINE(result, name, parameters, arguments)                                                \
	result name parameters                                                                     \
	{                                                                                          \
		TRACE("library", name, arguments);                                                 \
		if (!strcmp(#name, "rdma_connect"))                                                \
			ibv_modify_qp(NULL, NULL, 0);                                              \
		return FAKE_RESULT;                                                                \
	}
CM_CALLS(DEFINE)

#define DEFINE_VOID(result, name, parameters, arguments)                                           \
	void name parameters                                                                       \
	{                                                                                          \
		TRACE("library", name, arguments);                                                 \
	}
CM_VOID_CALLS(DEFINE_VOID)

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	(void)id;
	return FAKE_RESULT;
}
