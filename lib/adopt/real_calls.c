/*
 * The client library calls verbs by their own names, which in this process belong to the preloaded
 * library and would lead back into the layer. These definitions are local to the layer, so the
 * linker binds such calls here instead.
 */
#include "lib/adopt/layer.h"

#define CALL_REAL(result, name, parameters, arguments)                                             \
	result name parameters                                                                     \
	{                                                                                          \
		return preload->real.name arguments;                                               \
	}

VERBS_CALLS(CALL_REAL)
