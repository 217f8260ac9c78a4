/* The wire format of each shared type. The order of the calls is the order of the bytes. */
#include "lib/protocol/types.h"

#include <string.h>

bool id_equal(const struct id *a, const struct id *b)
{
	return !memcmp(a->bytes, b->bytes, sizeof(a->bytes));
}

bool id_is_set(const struct id *id)
{
	return !id_equal(id, &(struct id){ { 0 } });
}

struct id_text id_format(const struct id *id)
{
	static const char digits[] = "0123456789abcdef";
	struct id_text out = { "" };

	for (size_t i = 0; i < sizeof(id->bytes); i++) {
		out.text[2 * i] = digits[id->bytes[i] >> 4];
		out.text[2 * i + 1] = digits[id->bytes[i] & 15];
	}
	return out;
}

struct end end_opposite(struct end end)
{
	end.role = end.role == ROLE_DIALLER ? ROLE_ACCEPTOR : ROLE_DIALLER;
	return end;
}

bool mtu_is_valid(unsigned int mtu)
{
	return mtu >= MTU_MIN && mtu <= MTU_MAX && !(mtu & (mtu - 1));
}

bool lids_share_port(uint16_t a, uint16_t b, uint8_t lmc)
{
	return a >> lmc == b >> lmc;
}

bool pkeys_share_partition(uint16_t a, uint16_t b)
{
	return !((a ^ b) & INT16_MAX);
}

void codec_id(struct codec *codec, struct id *id)
{
	codec_bytes(codec, id->bytes, sizeof(id->bytes));
}

void codec_end(struct codec *codec, struct end *end)
{
	codec_id(codec, &end->id);
	codec_u8(codec, &end->role);
	codec_require(codec, end->role <= ROLE_ACCEPTOR);
}

void codec_address(struct codec *codec, struct address *address)
{
	codec_bytes(codec, address->bytes, sizeof(address->bytes));
}

void codec_private_data(struct codec *codec, struct private_data *data)
{
	codec_u8(codec, &data->size);
	codec_require(codec, data->size <= PRIVATE_DATA_MAX);
	codec_bytes(codec, data->bytes, data->size);
}

void codec_rx_state(struct codec *codec, struct rx_state *rx_state)
{
	codec_u32(codec, &rx_state->attempt);
	codec_u64(codec, &rx_state->receives);
	codec_u32(codec, &rx_state->rq_psn);
	codec_bool(codec, &rx_state->drained);
	codec_bool(codec, &rx_state->psn_trusted);
}

void codec_qp_info(struct codec *codec, struct qp_info *info)
{
	codec_u32(codec, &info->qpn);
	codec_u8(codec, &info->reads);
	codec_bool(codec, &info->srq);
	codec_u64(codec, &info->scratch);
	codec_u32(codec, &info->scratch_rkey);
	codec_u32(codec, &info->ece_vendor);
	codec_u32(codec, &info->ece_options);
	codec_u64(codec, &info->keys);
	codec_u32(codec, &info->keys_rkey);
	codec_bool(codec, &info->exact);
	codec_rx_state(codec, &info->rx_state);
	codec_require(codec, info->qpn <= PSN_MASK);
}

static void codec_ah_attr(struct codec *codec, struct ah_attr *ah_attr)
{
	codec_address(codec, &ah_attr->dgid);
	codec_u32(codec, &ah_attr->flow_label);
	codec_u16(codec, &ah_attr->dlid);
	codec_u16(codec, &ah_attr->pkey_index);
	codec_u8(codec, &ah_attr->sgid_index);
	codec_u8(codec, &ah_attr->hop_limit);
	codec_u8(codec, &ah_attr->traffic_class);
	codec_u8(codec, &ah_attr->sl);
	codec_u8(codec, &ah_attr->src_path_bits);
	codec_u8(codec, &ah_attr->static_rate);
	codec_u8(codec, &ah_attr->port);
	codec_bool(codec, &ah_attr->is_global);
}

void codec_qp_setup(struct codec *codec, struct qp_setup *setup)
{
	codec_ah_attr(codec, &setup->ah_attr);
	codec_qp_info(codec, &setup->remote);
	codec_u32(codec, &setup->sq_psn);
	codec_u32(codec, &setup->rq_psn);
	codec_u16(codec, &setup->mtu);
	codec_u8(codec, &setup->ack_timeout);
	codec_u8(codec, &setup->retry_count);
	codec_u8(codec, &setup->rnr_retry);
	codec_u8(codec, &setup->rnr_timer);
	codec_require(codec, mtu_is_valid(setup->mtu));
}

void codec_binding(struct codec *codec, struct binding *binding)
{
	codec_id(codec, &binding->boot);
	CODEC_TEXT(codec, binding->node);
	codec_address(codec, &binding->named);
	codec_address(codec, &binding->routed);
	codec_address(codec, &binding->local);
	codec_address(codec, &binding->remote);
	CODEC_TEXT(codec, binding->device);
	CODEC_TEXT(codec, binding->peer_device);
	codec_u64(codec, &binding->stamp);
	codec_u16(codec, &binding->mtu);
	codec_u8(codec, &binding->method);
	codec_u8(codec, &binding->mode);
	codec_bool(codec, &binding->peer_moves);
	codec_bool(codec, &binding->exact);
	codec_require(codec, !binding->mtu || mtu_is_valid(binding->mtu));
	codec_require(codec, binding->method <= METHOD_PLAIN && binding->mode < MODE_COUNT);
}

void codec_qp_claim(struct codec *codec, struct qp_claim *claim)
{
	codec_address(codec, &claim->local);
	codec_address(codec, &claim->remote);
	codec_u32(codec, &claim->qpn);
	codec_u32(codec, &claim->remote_qpn);
	codec_u16(codec, &claim->mtu);
	codec_bool(codec, &claim->infiniband);
	codec_u16(codec, &claim->pkey);
	codec_u16(codec, &claim->dlid);
	codec_u16(codec, &claim->lid);
	codec_u8(codec, &claim->lmc);
	codec_require(codec, mtu_is_valid(claim->mtu) && claim->lmc <= LMC_MAX);
}

void codec_key_query(struct codec *codec, struct key_query *query)
{
	codec_u8(codec, &query->step);
	codec_u32(codec, &query->key);
	codec_u32(codec, &query->real);
	codec_require(codec, query->step <= KEY_UNKNOWN);
}
