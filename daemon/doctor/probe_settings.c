/* The argument is the codec's bytes in hexadecimal. Only the same build ever reads it. */
#include "daemon/doctor/probe_settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void codec_rail_match(struct codec *codec, struct rail_match *match)
{
	CODEC_TEXT(codec, match->device);
	codec_u8(codec, &match->port);
	codec_address(codec, &match->address);
	codec_u8(codec, &match->prefix);
}

static int codec_settings(struct codec codec, struct probe_request *request)
{
	struct rail_map *map = &request->map;

	codec_bool(&codec, &request->traffic_class.known);
	codec_u32(&codec, &request->traffic_class.value);
	codec_u32(&codec, &map->count);
	codec_require(&codec, map->count <= RAIL_MAP_MAX);
	for (size_t i = 0; !codec.failed && i < map->count; i++) {
		codec_rail_match(&codec, &map->entry[i].ours);
		codec_rail_match(&codec, &map->entry[i].theirs);
	}
	return codec_finish(&codec);
}

struct probe_settings_text probe_settings_format(const struct settings *settings)
{
	uint32_t class = settings->traffic_class;
	struct probe_request request = { .traffic_class = { class != TRAFFIC_CLASS_AUTO, class },
					 .map = settings->rail_map };
	struct probe_settings_text out = { "" };
	uint8_t bytes[PROBE_SETTINGS_SIZE];
	int size = codec_settings(codec_encoder(bytes, sizeof(bytes)), &request);

	for (size_t i = 0; i < (size_t)MAX(size, 0); i++)
		snprintf(out.text + 2 * i, sizeof(out.text) - 2 * i, "%02x", bytes[i]);
	return out;
}

bool probe_settings_parse(struct probe_request *request, const char *text)
{
	uint8_t bytes[PROBE_SETTINGS_SIZE];
	size_t size = MIN(strlen(text) / 2, sizeof(bytes));

	for (size_t i = 0; i < size; i++)
		bytes[i] = strtoul((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
	return codec_settings(codec_decoder(bytes, size), request) >= 0;
}
