/* A libibverbs whose calls print themselves. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tests/preload/trace.h"

static void act(const char *name, long first_argument, ...)
{
	if (!strcmp(name, "ibv_reg_mr")) /* one call that uses another */
		ibv_reg_mr_iova2(NULL, NULL, 0, 0, 0);
	if (!strcmp(name, "ibv_dealloc_pd"))
		errno = EBUSY;
	if (!strcmp(name, "ibv_get_async_event") && !first_argument)
		pause();
}

#define DEFINE(result, name, parameters, arguments)                                                \
	result name parameters                                                                     \
	{                                                                                          \
		TRACE("library", name, arguments);                                                 \
		act(#name, NUMBERS arguments);                                                     \
		return (result)FAKE_RESULT;                                                        \
	}
VERBS_CALLS(DEFINE)

const char *ibv_get_device_name(struct ibv_device *device)
{
	(void)device;
	return "fake0";
}

int first_abi_open_device(void);
int first_abi_open_device(void)
{
	puts("library ibv_open_device@IBVERBS_1.0");
	return FAKE_RESULT;
}
__asm__(".symver first_abi_open_device, ibv_open_device@IBVERBS_1.0");
