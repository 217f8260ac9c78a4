/* Implements own_address.h. */
#include "lib/verbs/own_address.h"

#include <endian.h>
#include <string.h>

#define PKEY_FULL_MEMBER 0x8000

/*
 * Two limited members of a partition cannot talk to each other, so neither can one to itself. With
 * no full membership the first key is tried, and the test cannot run.
 */
static uint16_t full_member_index(struct ibv_context *context, uint8_t port, uint16_t count)
{
	__be16 pkey;

	for (uint16_t index = 0; index < count; index++)
		if (!ibv_query_pkey(context, port, index, &pkey) &&
		    be16toh(pkey) > PKEY_FULL_MEMBER)
			return index;
	return 0;
}

int port_own_address(struct ibv_context *context, uint8_t port, uint8_t gid_index,
		     struct ah_attr *self)
{
	struct ibv_port_attr attr;
	union ibv_gid gid;
	int error = ibv_query_port(context, port, &attr);
	bool roce;

	if (error)
		return -error;
	if (ibv_query_gid(context, port, gid_index, &gid))
		return verbs_errno();
	roce = attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	*self = (struct ah_attr){
		.port = port,
		.dlid = attr.lid,
		.sgid_index = gid_index,
		.hop_limit = 1,
		.is_global = roce || (attr.flags & IBV_QPF_GRH_REQUIRED), /* as on an mlx5 VF */
		.pkey_index = roce ? 0 : full_member_index(context, port, attr.pkey_tbl_len),
	};
	memcpy(self->dgid.bytes, gid.raw, sizeof(gid.raw));
	return 0;
}
