/* Registration with rdma-core 33, which has no dma-buf call. This test stands in for libibverbs. */
#include "lib/verbs/region.h"
#include "tests/unit/support.h"

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd UNUSED, void *addr UNUSED, size_t length UNUSED,
				uint64_t iova UNUSED, unsigned int access UNUSED)
{
	fail_msg("a dma-buf was registered as host memory");
	return NULL;
}

static void test_dmabuf_is_unsupported_without_its_call(void **state UNUSED)
{
	struct region region = dmabuf_region(0, 8, 0, 0, 0);

	assert_null(region_register(NULL, &region));
	assert_int_equal(errno, EOPNOTSUPP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_dmabuf_is_unsupported_without_its_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
