/* The wire format of each broker message. The order of the calls is the order of the bytes. */
#include "lib/protocol/broker.h"

#define BROKER_MAGIC 0x72646d63 /* "rdmc" */

static void codec_qp_param(struct codec *codec, uint8_t *value, uint8_t most)
{
	codec_u8(codec, value);
	codec_require(codec, *value <= most || *value == PARAM_DEFAULT);
}

static void codec_conn_params(struct codec *codec, struct conn_params *params)
{
	codec_u32(codec, &params->timeout_ms);
	codec_u32(codec, &params->give_up_ms);
	codec_u8(codec, &params->mode);
	codec_require(codec, params->mode < MODE_COUNT);
	codec_u8(codec, &params->traffic_class);
	codec_qp_param(codec, &params->ack_timeout, 31);
	codec_qp_param(codec, &params->retry_count, 6);
	codec_qp_param(codec, &params->rnr_retry, 7);
	codec_qp_param(codec, &params->rnr_timer, 31);
	codec_bool(codec, &params->own_traffic_class);
	codec_bool(codec, &params->moves);
	codec_bool(codec, &params->persistent);
	codec_bool(codec, &params->plain);
	codec_address(codec, &params->source);
	CODEC_TEXT(codec, params->device);
}

static void codec_greeting(struct codec *codec, struct broker_message *m)
{
	codec_magic(codec, BROKER_MAGIC);
	codec_u16(codec, &m->version_min);
	codec_u16(codec, &m->version_max);
	codec_u64(codec, &m->features);
	codec_u64(codec, &m->token);
	if (m->type != BROKER_WELCOME || !(m->features & BROKER_FEATURE_EXCLUDED))
		return;
	codec_u8(codec, &m->excluded.count);
	codec_require(codec, m->excluded.count <= EXCLUDED_DEVICES_MAX);
	for (unsigned int i = 0; i < m->excluded.count && !codec->failed; i++)
		codec_u32(codec, &m->excluded.ids[i]);
}

static void codec_connection(struct codec *codec, struct broker_message *m)
{
	CODEC_TEXT(codec, m->host);
	codec_u16(codec, &m->port);
	codec_id(codec, &m->listener);
	codec_conn_params(codec, &m->params);
	codec_binding(codec, &m->binding);
	codec_private_data(codec, &m->data);
	codec_bool(codec, &m->accepted);
	codec_bool(codec, &m->ready);
	codec_u32(codec, &m->generation);
	codec_u32(codec, &m->qpn);
	codec_u32(codec, &m->sq_psn);
	codec_fault(codec, &m->fault);
}

static void codec_wanted_devices(struct codec *codec, struct broker_message *m)
{
	struct codec tail = *codec;

	codec_tail_u32(codec, &tail, &m->device_id);
	codec_tail_u32(codec, &tail, &m->preferred_id);
	CODEC_TAIL_TEXT(codec, &tail, m->params.preferred);
}

static void codec_lookup(struct codec *codec, struct broker_message *m)
{
	struct resolution *resolution = &m->resolution;

	CODEC_TEXT(codec, m->host);
	if (m->type == BROKER_RESOLVE)
		return;
	codec_bool(codec, &resolution->unknown);
	codec_u8(codec, &resolution->count);
	codec_require(codec, resolution->count <= RESOLUTION_ADDRESSES_MAX);
	for (unsigned int i = 0; i < resolution->count && !codec->failed; i++)
		codec_address(codec, &resolution->addresses[i]);
}

static void codec_queue_stats(struct codec *codec, struct queue_stats *stats)
{
	codec_u64(codec, &stats->sent_bytes);
	codec_u64(codec, &stats->received_bytes);
	codec_u32(codec, &stats->sends);
	codec_u32(codec, &stats->receives);
	codec_u32(codec, &stats->oldest_ms);
	codec_bool(codec, &stats->stuck);
	codec_bool(codec, &stats->counted);
	codec_bool(codec, &stats->hung);
	codec_u32(codec, &stats->ack_timeout_ms);
}

static void codec_subject(struct codec *codec, struct broker_message *m)
{
	codec_end(codec, &m->end);
	codec_require(codec, id_is_set(&m->end.id));
	codec_u32(codec, &m->attempt);

	switch (m->type) {
	case BROKER_LISTEN:
		codec_u16(codec, &m->port);
		codec_u32(codec, &m->backlog);
		codec_conn_params(codec, &m->params);
		break;
	case BROKER_LISTENING:
		codec_u16(codec, &m->port);
		codec_fault(codec, &m->fault);
		codec_bool(codec, &m->unsure);
		break;
	case BROKER_CONNECTION:
		codec_connection(codec, m);
		codec_wanted_devices(codec, m);
		break;
	case BROKER_REQUEST:
		codec_id(codec, &m->listener);
		codec_binding(codec, &m->binding);
		codec_private_data(codec, &m->data);
		break;
	case BROKER_ACCEPTED:
		codec_binding(codec, &m->binding);
		codec_private_data(codec, &m->data);
		break;
	case BROKER_CLOSE:
	case BROKER_CLOSED:
		codec_fault(codec, &m->fault);
		codec_private_data(codec, &m->data);
		codec_rx_state(codec, &m->rx_state);
		break;
	case BROKER_PREPARE:
		CODEC_TEXT(codec, m->device);
		codec_u8(codec, &m->device_port);
		codec_bool(codec, &m->exact);
		codec_qp_info(codec, &m->qp);
		codec_bool(codec, &m->at_once);
		if (m->at_once)
			codec_qp_setup(codec, &m->setup);
		codec_optional_u32(codec, &m->device_id);
		break;
	case BROKER_PREPARED:
		codec_bool(codec, &m->at_once);
		codec_qp_info(codec, &m->qp);
		break;
	case BROKER_ACTIVATE:
		codec_qp_setup(codec, &m->setup);
		break;
	case BROKER_PROBE:
		codec_bool(codec, &m->small_too);
		break;
	case BROKER_COMMIT:
		codec_u32(codec, &m->generation);
		codec_binding(codec, &m->binding);
		codec_optional_u32(codec, &m->holds_atomics);
		break;
	case BROKER_FAULT:
	case BROKER_DOWN:
		codec_fault(codec, &m->fault);
		codec_u32(codec, &m->flushes);
		break;
	case BROKER_STALL:
		codec_bool(codec, &m->stalled);
		codec_fault(codec, &m->fault);
		break;
	case BROKER_CONTACT:
		codec_bool(codec, &m->out_of_contact);
		break;
	case BROKER_ADOPT:
		codec_qp_claim(codec, &m->claim);
		CODEC_TEXT(codec, m->host);
		codec_conn_params(codec, &m->params);
		CODEC_TEXT(codec, m->device);
		codec_u32(codec, &m->device_id);
		codec_u8(codec, &m->device_port);
		codec_fault(codec, &m->obstacle);
		codec_fault(codec, &m->fault);
		break;
	case BROKER_MATCHED:
		codec_id(codec, &m->matched);
		codec_require(codec, id_is_set(&m->matched));
		codec_binding(codec, &m->binding);
		codec_bool(codec, &m->exact);
		break;
	case BROKER_KEY:
	case BROKER_PEER_KEY:
		codec_key_query(codec, &m->key);
		break;
	case BROKER_STATS:
		codec_queue_stats(codec, &m->stats);
		break;
	case BROKER_ENDING:
		codec_fault(codec, &m->fault);
		break;
	case BROKER_QUIET:
		codec_optional_u32(codec, &m->risks_receive);
		break;
	case BROKER_UNLISTEN:
	case BROKER_ACTIVATED:
	case BROKER_PROBED:
	case BROKER_PAUSE:
	case BROKER_IDLE:
	case BROKER_BUSY:
	case BROKER_REPLACE:
	case BROKER_ATOMICS:
		break;
	default:
		codec_require(codec, false);
	}
}

static int codec_message(struct codec codec, struct broker_message *m)
{
	codec_u8(&codec, &m->type);
	if (m->type == BROKER_HELLO || m->type == BROKER_WELCOME)
		codec_greeting(&codec, m);
	else if (m->type == BROKER_BYE)
		codec_fault(&codec, &m->fault);
	else if (m->type == BROKER_RESOLVE || m->type == BROKER_RESOLVED)
		codec_lookup(&codec, m);
	else if (m->type != BROKER_SYNCED && m->type != BROKER_AWAKE && m->type != BROKER_NUDGE &&
		 m->type != BROKER_WATCH_TRAFFIC)
		codec_subject(&codec, m);
	return codec_finish(&codec);
}

int broker_encode(const struct broker_message *message, void *buffer, size_t size)
{
	struct broker_message copy = *message;

	return codec_message(codec_encoder(buffer, size), &copy);
}

int broker_decode(struct broker_message *message, const void *buffer, size_t size)
{
	*message = (struct broker_message){ 0 };
	return codec_message(codec_decoder(buffer, size), message);
}

int broker_queue(struct outbox *outbox, const struct broker_message *message)
{
	uint8_t bytes[BROKER_MESSAGE_MAX];
	int size = broker_encode(message, bytes, sizeof(bytes));

	return size < 0 ? size : outbox_add(outbox, bytes, size);
}
