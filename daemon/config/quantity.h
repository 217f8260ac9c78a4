/* Numbers, durations and sizes, as text. */
#pragma once

#include "daemon/config/keys.h"

struct quantity_text {
	char text[32];
};

/* In microseconds or bytes. -EINVAL for text of another form, -ERANGE for a huge amount. */
int quantity_parse(enum value_type type, const char *text, uint64_t *amount);
/* In the largest unit that is exact. */
struct quantity_text quantity_format(enum value_type type, uint64_t amount);
