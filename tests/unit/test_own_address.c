/* Tests the self-test's loopback address on InfiniBand ports. This file replaces the verbs. */
#include <endian.h>
#include <string.h>

#include "lib/verbs/own_address.h"
#include "tests/unit/support.h"

static struct ibv_port_attr port;
static uint16_t pkeys[4];

#undef ibv_query_port
int ibv_query_port(struct ibv_context *context UNUSED, uint8_t port_num UNUSED,
		   struct _compat_ibv_port_attr *port_attr)
{
	memcpy(port_attr, &port, sizeof(port));
	return 0;
}

int ibv_query_gid(struct ibv_context *context UNUSED, uint8_t port_num UNUSED, int index,
		  union ibv_gid *gid)
{
	memset(gid, index + 1, sizeof(*gid));
	return 0;
}

int ibv_query_pkey(struct ibv_context *context UNUSED, uint8_t port_num UNUSED, int index,
		   __be16 *pkey)
{
	*pkey = htobe16(pkeys[index]);
	return 0;
}

static struct ah_attr address_on(uint8_t link_layer, uint8_t flags)
{
	struct ibv_context context = { 0 };
	struct ah_attr self;

	port = (struct ibv_port_attr){ .lid = 7,
				       .pkey_tbl_len = ARRAY_SIZE(pkeys),
				       .link_layer = link_layer,
				       .flags = flags };
	assert_int_equal(port_own_address(&context, 1, 2, &self), 0);
	assert_int_equal(self.dlid, 7);
	assert_int_equal(self.dgid.bytes[0], 3);
	return self;
}

static void grh_is_used_where_the_port_needs_it(void **state UNUSED)
{
	assert_false(address_on(IBV_LINK_LAYER_INFINIBAND, 0).is_global);
	assert_true(address_on(IBV_LINK_LAYER_INFINIBAND, IBV_QPF_GRH_REQUIRED).is_global);
	assert_true(address_on(IBV_LINK_LAYER_ETHERNET, 0).is_global);
}

static void limited_and_invalid_pkeys_are_passed_over(void **state UNUSED)
{
	memcpy(pkeys, (uint16_t[]){ 0x7fff, 0x8000, 0x8002, 0xffff }, sizeof(pkeys));
	assert_int_equal(address_on(IBV_LINK_LAYER_INFINIBAND, 0).pkey_index, 2);
	memcpy(pkeys, (uint16_t[]){ 0x7fff, 0, 0, 0 }, sizeof(pkeys));
	assert_int_equal(address_on(IBV_LINK_LAYER_INFINIBAND, 0).pkey_index, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(grh_is_used_where_the_port_needs_it),
		cmocka_unit_test(limited_and_invalid_pkeys_are_passed_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
