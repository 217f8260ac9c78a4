/* Encoding and decoding single fields, with bounds checks. */
#include "lib/protocol/codec.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "lib/base/util.h"

struct codec codec_encoder(void *buffer, size_t size)
{
	return (struct codec){ .output = buffer, .size = size };
}

struct codec codec_decoder(const void *buffer, size_t size)
{
	return (struct codec){ .input = buffer, .size = size };
}

int codec_finish(const struct codec *codec)
{
	return codec->failed ? -EBADMSG : (int)codec->position;
}

void codec_require(struct codec *codec, bool valid)
{
	if (!valid)
		codec->failed = true;
}

void codec_bytes(struct codec *codec, void *bytes, size_t size)
{
	codec_require(codec, size <= codec->size - codec->position);
	if (codec->failed || !size)
		return;
	if (codec->output)
		memcpy(codec->output + codec->position, bytes, size);
	else
		memcpy(bytes, codec->input + codec->position, size);
	codec->position += size;
}

static inline uint64_t codec_integer(struct codec *codec, uint64_t value, size_t size)
{
	size_t at = codec->position;

	codec_require(codec, size <= codec->size - at);
	if (codec->failed)
		return value;
	codec->position += size;
	if (codec->output) {
		uint64_t big = htobe64(value << 8 * (sizeof(value) - size));

		memcpy(codec->output + at, &big, size);
		return value;
	}
	value = 0;
	memcpy(&value, codec->input + at, size);
	return be64toh(value) >> 8 * (sizeof(value) - size);
}

void codec_bool(struct codec *codec, bool *value)
{
	uint64_t byte = codec_integer(codec, *value, 1);

	codec_require(codec, byte <= 1);
	*value = byte;
}

void codec_u8(struct codec *codec, uint8_t *value)
{
	*value = codec_integer(codec, *value, 1);
}

void codec_u16(struct codec *codec, uint16_t *value)
{
	*value = codec_integer(codec, *value, 2);
}

void codec_u32(struct codec *codec, uint32_t *value)
{
	*value = codec_integer(codec, *value, 4);
}

void codec_i32(struct codec *codec, int32_t *value)
{
	*value = (int32_t)codec_integer(codec, (uint32_t)*value, 4);
}

void codec_u64(struct codec *codec, uint64_t *value)
{
	*value = codec_integer(codec, *value, 8);
}

void codec_magic(struct codec *codec, uint32_t magic)
{
	codec_require(codec, codec_integer(codec, magic, 4) == magic);
}

void codec_tail_u32(struct codec *codec, struct codec *tail, uint32_t *value)
{
	codec_u32(tail, value);
	if (*value)
		*codec = *tail;
}

void codec_optional_u32(struct codec *codec, uint32_t *value)
{
	struct codec tail = *codec;

	codec_tail_u32(codec, &tail, value);
}

void codec_text(struct codec *codec, char *text, size_t size)
{
	uint8_t length = strnlen(text, MIN(size - 1, UINT8_MAX));

	codec_u8(codec, &length);
	codec_require(codec, length < size);
	codec_bytes(codec, text, length);
	if (codec->output || codec->failed)
		return;
	codec_require(codec, !memchr(text, '\0', length));
	text[length] = '\0';
	text_make_printable(text);
}

void codec_tail_text(struct codec *codec, struct codec *tail, char *text, size_t size)
{
	codec_text(tail, text, size);
	if (text[0])
		*codec = *tail;
}
