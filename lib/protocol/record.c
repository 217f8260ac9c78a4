/* The format of a record in the state file. The order of the calls is the order of the bytes. */
#include "lib/protocol/record.h"

#include <string.h>

static int codec_record(struct codec codec, struct record *record)
{
	codec_u8(&codec, &record->type);
	codec_require(&codec, record->type <= RECORD_DRAIN);
	codec_u32(&codec, &record->owner.uid);
	codec_u32(&codec, &record->owner.pid);
	codec_u64(&codec, &record->owner.start_time);
	codec_u64(&codec, &record->owner.token);
	codec_end(&codec, &record->end);
	codec_u16(&codec, &record->port);
	codec_binding(&codec, &record->binding);
	codec_fault(&codec, &record->ending);
	codec_rx_state(&codec, &record->rx_state);
	codec_id(&codec, &record->peer_machine);
	codec_id(&codec, &record->announced);
	return codec_finish(&codec);
}

int record_encode(const struct record *record, uint8_t buffer[RECORD_SIZE])
{
	struct record copy = *record;

	memset(buffer, 0, RECORD_SIZE);
	return codec_record(codec_encoder(buffer, RECORD_SIZE), &copy);
}

int record_decode(struct record *record, const uint8_t buffer[RECORD_SIZE])
{
	*record = (struct record){ 0 };
	return codec_record(codec_decoder(buffer, RECORD_SIZE), record);
}
