/* What the CM has found out about the way from one rail to another. */
#pragma once

#include "daemon/core/common/settings.h"
#include "lib/protocol/types.h"

/* The subnet administrator's PathRecord, which the kernel makes up on RoCE. Only io reads it. */
struct path_record {
	uint8_t bytes[64];
};

struct route {
	struct ah_attr ah_attr;
	struct path_record record;
	bool has_record;      /* an acceptor that went through the CM has none */
	uint32_t asked_class; /* the traffic class that was asked for, or TRAFFIC_CLASS_AUTO */
};
