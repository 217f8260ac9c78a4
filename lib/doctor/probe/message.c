/* Encodes and decodes the messages of a probe run, with one function for both directions. */
#include "lib/doctor/probe/message.h"

#include <string.h>

static void codec_outcome(struct codec *codec, enum outcome *outcome)
{
	uint8_t number = *outcome;

	codec_u8(codec, &number);
	codec_require(codec, number < OUTCOME_COUNT);
	*outcome = codec->failed ? OUTCOME_UNTRIED : number;
}

static void codec_plan_item(struct codec *codec, struct plan_item *item)
{
	codec_address(codec, &item->ends[0]);
	codec_address(codec, &item->ends[1]);
	codec_u16(codec, &item->mtu);
	codec_bool(codec, &item->timed);
	codec_require(codec,
		      mtu_is_valid(item->mtu) && address_is_set(&item->ends[0]) &&
			      address_is_set(&item->ends[1]) &&
			      address_is_ipv4(&item->ends[0]) == address_is_ipv4(&item->ends[1]));
}

static void codec_offer(struct codec *codec, struct offer *offer)
{
	codec_outcome(codec, &offer->failure);
	codec_u32(codec, &offer->code);
	codec_u16(codec, &offer->cm_port);
	codec_u64(codec, &offer->token);
	codec_u32(codec, &offer->psn);
	codec_u64(codec, &offer->buffer);
	codec_u32(codec, &offer->rkey);
	codec_u32(codec, &offer->qpns[TEST_QP_OUT]);
	codec_u32(codec, &offer->qpns[TEST_QP_IN]);
	codec_require(codec, (offer->psn | offer->qpns[TEST_QP_OUT] | offer->qpns[TEST_QP_IN]) <=
				     PSN_MASK);
	codec_require(codec, !offer->failure || offer->failure == OUTCOME_NO_ROUTE ||
				     offer->failure == OUTCOME_NO_QP);
}

static void codec_result(struct codec *codec, struct probe_result *result)
{
	codec_outcome(codec, &result->outcome);
	codec_u32(codec, &result->code);
	codec_bool(codec, &result->at_receiver);
	codec_u32(codec, &result->mtu);
	codec_u32(codec, &result->passed);
	codec_u32(codec, &result->failed);
	codec_u32(codec, &result->arrived);
	codec_u32(codec, &result->round_trip_us);
	codec_require(codec, !result->mtu || mtu_is_valid(result->mtu));
}

static void codec_transfer(struct codec *codec, struct transfer *transfer)
{
	struct rises *rises = &transfer->sender;

	codec_u32(codec, &transfer->bytes);
	codec_u32(codec, &transfer->us);
	codec_u32(codec, &transfer->short_us);
	codec_u32(codec, &rises->rise_count);
	codec_require(codec, rises->rise_count <= RISES_MAX);
	for (size_t i = 0; !codec->failed && i < rises->rise_count; i++) {
		CODEC_TEXT(codec, rises->counters[i].name);
		codec_u64(codec, &rises->counters[i].rise);
	}
}

static void codec_list(struct codec *codec, struct message *message)
{
	codec_u8(codec, &message->count);
	codec_require(codec, message->count <= PAIRS_MAX);
	for (size_t i = 0; !codec->failed && i < message->count; i++) {
		if (message->type == MESSAGE_ADDRESSES)
			codec_address(codec, &message->addresses[i]);
		else if (message->type == MESSAGE_PLAN)
			codec_plan_item(codec, &message->plan[i]);
		else if (message->type == MESSAGE_OFFERS)
			codec_offer(codec, &message->offers[i]);
		else
			for (int via = 0; via < VIA_COUNT; via++)
				codec_result(codec, &message->results[i][via]);
	}
}

static void codec_traffic_class(struct codec *codec, struct optional_number *traffic_class)
{
	uint8_t value = traffic_class->value;

	codec_bool(codec, &traffic_class->known);
	codec_u8(codec, &value);
	traffic_class->value = traffic_class->known ? value : 0;
}

/* Release 0.1.0 ignores these fields, and does not send them. */
static void codec_extension(struct codec *codec, struct message *message)
{
	codec_optional_u32(codec, &message->extended);
	for (size_t i = 0; message->extended && !codec->failed && i < message->count; i++) {
		if (message->type == MESSAGE_PLAN) {
			codec_traffic_class(codec, &message->plan[i].traffic_class);
			continue;
		}
		for (int via = 0; via < VIA_COUNT; via++) {
			struct probe_result *result = &message->results[i][via];

			codec_traffic_class(codec, &result->traffic_class);
			codec_u32(codec, &result->service_level);
			codec_outcome(codec, &result->empty_write);
		}
	}
}

static int codec_message(struct codec codec, struct message *message)
{
	codec_u8(&codec, &message->type);
	switch (message->type) {
	case MESSAGE_GREETING:
		message->extended = address_is_set(&message->origin);
		codec_optional_u32(&codec, &message->extended);
		if (message->extended) {
			codec_address(&codec, &message->origin);
			codec_require(&codec, address_is_set(&message->origin));
		}
		break;
	case MESSAGE_READY:
		break;
	case MESSAGE_WELCOME:
		codec_u16(&codec, &message->version_min);
		codec_u16(&codec, &message->version_max);
		codec_bool(&codec, &message->busy);
		break;
	case MESSAGE_ADDRESSES:
		codec_u16(&codec, &message->version_max);
		codec_list(&codec, message);
		break;
	case MESSAGE_OFFERS:
		codec_list(&codec, message);
		break;
	case MESSAGE_PLAN:
	case MESSAGE_RESULTS:
		codec_list(&codec, message);
		codec_extension(&codec, message);
		break;
	case MESSAGE_TRANSFER:
		codec_transfer(&codec, &message->transfer);
		break;
	default:
		codec_require(&codec, false);
	}
	return codec_finish(&codec);
}

int message_encode(const struct message *message, void *buffer, size_t size)
{
	struct message copy = *message;

	return codec_message(codec_encoder(buffer, size), &copy);
}

int message_decode(struct message *message, const void *buffer, size_t size)
{
	memset(message, 0, sizeof(*message));
	return codec_message(codec_decoder(buffer, size), message);
}
