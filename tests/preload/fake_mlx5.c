/* A libmlx5 whose call prints itself. */
#include "tests/preload/trace.h"

int mlx5dv_init_obj(struct mlx5dv_obj *objects, uint64_t kinds)
{
	TRACE("library", mlx5dv_init_obj, (objects, kinds));
	return FAKE_RESULT;
}
