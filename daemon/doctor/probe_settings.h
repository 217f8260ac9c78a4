/*
 * The part of the daemon's configuration that its probe runs follow. A helper process is a new
 * program, and the files may have changed since the daemon read them, so it gets these as its first
 * argument.
 */
#pragma once

#include "daemon/core/common/settings.h"
#include "lib/doctor/probe/probe.h"

#define PROBE_SETTINGS_SIZE (sizeof(struct optional_number) + sizeof(struct rail_map))

struct probe_settings_text {
	char text[2 * PROBE_SETTINGS_SIZE + 1];
};

struct probe_settings_text probe_settings_format(const struct settings *settings);
/* Fills in the request's traffic class and map. */
bool probe_settings_parse(struct probe_request *request, const char *text);
