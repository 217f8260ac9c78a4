/*
 * The codec encodes and decodes every wire format. One function describes a message for both
 * directions: each call below writes its field when encoding, and fills it in when decoding.
 *
 * Integers are big-endian, a bool is one byte, and there is no padding. After a failure, later
 * calls do nothing, so callers check once at the end. Bytes after the last known field are ignored,
 * which lets a later version append fields.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct codec {
	const uint8_t *input; /* decoding */
	uint8_t *output;      /* encoding */
	size_t size, position;
	bool failed;
};

struct codec codec_encoder(void *buffer, size_t size);
struct codec codec_decoder(const void *buffer, size_t size);
/* Returns the number of bytes used, or -EBADMSG. */
int codec_finish(const struct codec *codec);

/* Fails the whole message unless `valid` is true. */
void codec_require(struct codec *codec, bool valid);
void codec_bytes(struct codec *codec, void *bytes, size_t size);
void codec_bool(struct codec *codec, bool *value);
void codec_u8(struct codec *codec, uint8_t *value);
void codec_u16(struct codec *codec, uint16_t *value);
void codec_u32(struct codec *codec, uint32_t *value);
void codec_i32(struct codec *codec, int32_t *value);
void codec_u64(struct codec *codec, uint64_t *value);
/* A 32-bit constant. Decoding fails on any other value. */
void codec_magic(struct codec *codec, uint32_t magic);
/* A last field that rdmad 0.1.0 lacks. The value 0 is not sent, and a missing field reads as 0. */
void codec_optional_u32(struct codec *codec, uint32_t *value);

/* A length byte, then the text. Decoded text is terminated, and is printable ASCII. */
void codec_text(struct codec *codec, char *text, size_t size);
#define CODEC_TEXT(codec, array) codec_text(codec, array, sizeof(array))

/*
 * Several optional last fields. `tail` begins as a copy of the codec, and passes over all of them.
 * The message ends after the last that is not 0 or empty.
 */
void codec_tail_u32(struct codec *codec, struct codec *tail, uint32_t *value);
void codec_tail_text(struct codec *codec, struct codec *tail, char *text, size_t size);
#define CODEC_TAIL_TEXT(codec, tail, array) codec_tail_text(codec, tail, array, sizeof(array))
