/* A layer that prints each call and passes it on. With LAYER_DECLINES set, it stays out. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "tests/preload/trace.h"

static const struct preload *stub;

#define DEFINE(result, name, parameters, arguments)                                                \
	static result layer_##name parameters                                                      \
	{                                                                                          \
		TRACE("layer", name, arguments);                                                   \
		return stub->real.name arguments;                                                  \
	}
ALL_CALLS(DEFINE)

#define MEMBER(result, name, parameters, arguments) .name = layer_##name,
static const struct calls calls = { ALL_CALLS(MEMBER) };

const struct calls *rdmad_adopt_start(const struct preload *preload)
{
	stub = preload;
	printf("start %s\n", stub->find_cm_call("rdma_get_src_port") ? "with-cm" : "without-cm");
	if (getenv("LAYER_OPENS_DEVICE"))
		ibv_open_device(NULL);
	/* The program must see neither of these errors. */
	(void)dlsym(RTLD_DEFAULT, "missing_in_layer");
	errno = ENOENT;
	return getenv("LAYER_DECLINES") ? NULL : &calls;
}
