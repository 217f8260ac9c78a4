/* The wire format of each peer message. The order of the calls is the order of the bytes. */
#include "lib/protocol/peer.h"

#define PEER_MAGIC 0x72646d64 /* "rdmd" */

static void codec_rails(struct codec *codec, struct rails *rails)
{
	codec_u32(codec, &rails->serial);
	codec_u8(codec, &rails->count);
	codec_require(codec, rails->count <= RAILS_MAX);
	for (unsigned int i = 0; !codec->failed && i < rails->count; i++) {
		struct rail *rail = &rails->rail[i];

		if (!codec->output)
			*rail = (struct rail){ 0 };
		CODEC_TEXT(codec, rail->device);
		codec_u8(codec, &rail->port);
		codec_address(codec, &rail->address);
		codec_u8(codec, &rail->prefix);
		codec_u16(codec, &rail->mtu);
		codec_bool(codec, &rail->infiniband);
		codec_bool(codec, &rail->up);
		codec_bool(codec, &rail->drained);
		codec_require(codec, rail->device[0] && mtu_is_valid(rail->mtu) &&
					     address_is_set(&rail->address));
	}
}

static void codec_rail_details(struct codec *codec, struct rails *rails)
{
	for (unsigned int i = 0; !codec->failed && i < rails->count; i++) {
		codec_u32(codec, &rails->rail[i].speed);
		codec_bool(codec, &rails->rail[i].spreadable);
	}
}

static void codec_new_rails(struct codec *codec, struct peer_message *m)
{
	codec_rails(codec, m->rails);
	codec_optional_u32(codec, &m->rail_features);
	if (m->rail_features & PEER_FEATURE_RAIL_DETAILS)
		codec_rail_details(codec, m->rails);
}

static void codec_hello(struct codec *codec, struct peer_message *m)
{
	codec_magic(codec, PEER_MAGIC);
	codec_u16(codec, &m->version_min);
	codec_u16(codec, &m->version_max);
	/*
	 * With no version in common, the rest may have any format. The caller reports the mismatch.
	 */
	if (m->version_min > PEER_VERSION_MAX || m->version_max < PEER_VERSION_MIN)
		return;
	codec_u64(codec, &m->features);
	codec_id(codec, &m->boot);
	codec_id(codec, &m->instance);
	codec_require(codec, id_is_set(&m->boot) && id_is_set(&m->instance));
	CODEC_TEXT(codec, m->node);
	codec_rails(codec, m->rails);
	if (m->features & PEER_FEATURE_MACHINE_ID)
		codec_id(codec, &m->machine);
	if (m->features & PEER_FEATURE_RAIL_DETAILS)
		codec_rail_details(codec, m->rails);
}

static void codec_qp(struct codec *codec, struct peer_message *m)
{
	codec_qp_info(codec, &m->qp);
	codec_address(codec, &m->gid);
	codec_u32(codec, &m->psn);
	codec_require(codec, m->psn <= PSN_MASK);
}

/* What ACCEPTED and STATE say of the sender's application. rdmad 0.1.0 sends none of it. */
static void codec_application(struct codec *codec, struct peer_message *m)
{
	struct codec tail = *codec;

	codec_tail_u32(codec, &tail, &m->atomics);
	codec_tail_u32(codec, &tail, &m->frozen);
	CODEC_TAIL_TEXT(codec, &tail, m->preferred);
	codec_require(codec, m->atomics <= ATOMICS_HELD);
}

static void codec_quiet(struct codec *codec, struct peer_message *m)
{
	struct codec tail = *codec;

	codec_tail_u32(codec, &tail, &m->pause_number);
	codec_tail_u32(codec, &tail, &m->risks_receive);
}

static void codec_subject(struct codec *codec, struct peer_message *m)
{
	codec_end(codec, &m->end);
	codec_u32(codec, &m->attempt);

	switch (m->type) {
	case PEER_OPEN:
		codec_u16(codec, &m->port);
		codec_u8(codec, &m->mode);
		codec_address(codec, &m->named);
		codec_private_data(codec, &m->data);
		break;
	case PEER_ACCEPTED:
		CODEC_TEXT(codec, m->device);
		codec_bool(codec, &m->moves);
		codec_private_data(codec, &m->data);
		codec_application(codec, m);
		break;
	case PEER_REFUSED:
	case PEER_CLOSE:
		codec_fault(codec, &m->fault);
		codec_require(codec, m->fault.reason);
		codec_private_data(codec, &m->data);
		codec_rx_state(codec, &m->rx_state);
		break;
	case PEER_STATE:
	case PEER_STATE_ACK:
		codec_u64(codec, &m->token);
		codec_fault(codec, &m->fault);
		codec_application(codec, m);
		break;
	case PEER_OFFER:
		codec_bool(codec, &m->early);
		codec_u8(codec, &m->method);
		codec_u8(codec, &m->traffic_class);
		codec_u16(codec, &m->mtu);
		codec_require(codec, m->method <= METHOD_DIRECT && mtu_is_valid(m->mtu));
		codec_qp(codec, m);
		codec_fault(codec, &m->fault);
		codec_optional_u32(codec, &m->form);
		codec_require(codec, m->form <= OFFER_WITHOUT_QP);
		break;
	case PEER_ANSWER:
		codec_qp(codec, m);
		codec_u64(codec, &m->token);
		codec_u32(codec, &m->generation);
		break;
	case PEER_COMMIT:
		codec_u32(codec, &m->generation);
		codec_optional_u32(codec, &m->holds_atomics);
		break;
	case PEER_PING:
		codec_u64(codec, &m->token);
		break;
	case PEER_PONG:
		codec_u64(codec, &m->token);
		codec_u32(codec, &m->times.small_us);
		codec_u32(codec, &m->times.large_us);
		codec_fault(codec, &m->times.fault);
		break;
	case PEER_CLOSE_ACK:
	case PEER_GO:
	case PEER_PROVEN:
	case PEER_ASK_IDLE:
	case PEER_IDLE:
	case PEER_BUSY:
		break;
	case PEER_PAUSE:
		codec_optional_u32(codec, &m->pause_number);
		break;
	case PEER_QUIET:
		codec_quiet(codec, m);
		break;
	case PEER_MATCH:
	case PEER_MATCHED:
		codec_qp_claim(codec, &m->claim);
		codec_address(codec, &m->named);
		codec_address(codec, &m->routed);
		codec_u64(codec, &m->token);
		codec_bool(codec, &m->moves);
		codec_bool(codec, &m->exact);
		break;
	case PEER_UNMATCHED:
		codec_u64(codec, &m->token);
		codec_fault(codec, &m->fault);
		codec_require(codec, m->fault.reason);
		break;
	case PEER_KEY:
		codec_key_query(codec, &m->key);
		break;
	default:
		codec_require(codec, false);
	}
}

static void codec_type(struct codec *codec, struct peer_message *m)
{
	uint8_t first = m->channel.id ? PEER_CHANNEL : m->type;

	codec_u8(codec, &first);
	if (first != PEER_CHANNEL) {
		m->type = first;
		return;
	}
	codec_u64(codec, &m->channel.id);
	codec_u64(codec, &m->channel.sequence);
	codec_bool(codec, &m->channel.from_dialler);
	codec_address(codec, &m->channel.local);
	codec_address(codec, &m->channel.remote);
	codec_u8(codec, &m->type);
	codec_require(codec, m->channel.id && m->type != PEER_HELLO && m->type != PEER_RAILS &&
				     m->type != PEER_CHANNEL && m->type != PEER_CHANNELS_LOST);
}

static int codec_message(struct codec codec, struct peer_message *m)
{
	codec_type(&codec, m);
	if (m->type == PEER_HELLO)
		codec_hello(&codec, m);
	else if (m->type == PEER_RAILS)
		codec_new_rails(&codec, m);
	else if (m->type == PEER_BYE)
		codec_fault(&codec, &m->fault);
	else if (m->type != PEER_CHANNELS_LOST)
		codec_subject(&codec, m);
	return codec_finish(&codec);
}

int peer_message_encode(const struct peer_message *message, void *buffer, size_t size)
{
	struct peer_message copy = *message;

	return codec_message(codec_encoder(buffer, size), &copy);
}

int peer_frame_encode(const struct peer_message *message, uint8_t frame[PEER_FRAME_MAX])
{
	struct codec head = codec_encoder(frame, sizeof(uint32_t));
	int size = peer_message_encode(message, frame + sizeof(uint32_t), PEER_MESSAGE_MAX);
	uint32_t length = size;

	codec_u32(&head, &length);
	return size < 0 ? size : (int)sizeof(length) + size;
}

int peer_message_decode(struct peer_message *message, struct rails *rails, const void *buffer,
			size_t size)
{
	*message = (struct peer_message){ .rails = rails };
	rails->serial = 0;
	rails->count = 0;
	return codec_message(codec_decoder(buffer, size), message);
}

void cm_token_encode(uint64_t token, uint8_t buffer[CM_TOKEN_SIZE])
{
	struct codec codec = codec_encoder(buffer, CM_TOKEN_SIZE);

	codec_magic(&codec, PEER_MAGIC);
	codec_u64(&codec, &token);
}

int cm_token_decode(uint64_t *token, const void *buffer, size_t size)
{
	struct codec codec = codec_decoder(buffer, buffer ? size : 0);

	*token = 0;
	codec_magic(&codec, PEER_MAGIC);
	codec_u64(&codec, token);
	return codec_finish(&codec);
}
