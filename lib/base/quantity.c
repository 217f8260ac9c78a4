/* Implements quantities with one table of units. */
#include "lib/base/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FRACTION_DIGITS_MAX 6

struct unit {
	enum quantity_kind kind;
	uint64_t size;
	const char *names[9]; /* the first is the one to print */
};

/* Within a kind, the units are in descending order of size. */
static const struct unit units[] = {
	{ QUANTITY_DURATION, 3600 * SECOND, { "h", "hr", "hour", "hours" } },
	{ QUANTITY_DURATION, 60 * SECOND, { "min", "m", "mins", "minute", "minutes" } },
	{ QUANTITY_DURATION, SECOND, { "s", "sec", "secs", "second", "seconds" } },
	{ QUANTITY_DURATION, MSEC, { "ms", "msec", "millisecond", "milliseconds" } },
	{ QUANTITY_DURATION, 1, { "us", "usec" } },
	{ QUANTITY_SIZE, 1 << 30, { "GiB", "G", "GB" } },
	{ QUANTITY_SIZE, 1 << 20, { "MiB", "M", "MB" } },
	{ QUANTITY_SIZE, 1 << 10, { "KiB", "K", "KB" } },
	{ QUANTITY_SIZE, 1, { "", "B", "bytes" } },
	{ QUANTITY_SPEED, 1000, { "Gb/s", "G", "Gb", "Gbps", "Gbit", "Gbit/s", "Gb/sec", "GbE" } },
	{ QUANTITY_SPEED, 1, { "Mb/s", "M", "Mb", "Mbps", "Mbit", "Mbit/s" } },
	{ QUANTITY_NUMBER, 1, { "" } },
};

static const struct unit *find_unit(enum quantity_kind kind, const char *name)
{
	for (const struct unit *unit = units; unit < units + ARRAY_SIZE(units); unit++)
		for (size_t i = 0; unit->kind == kind && unit->names[i]; i++)
			if (!strcasecmp(unit->names[i], name))
				return unit;
	return NULL;
}

int quantity_parse(enum quantity_kind kind, const char *text, uint64_t *amount)
{
	bool hex = kind == QUANTITY_NUMBER && !strncasecmp(text, "0x", 2);
	uint64_t whole, fraction = 0, scale = 1;
	const struct unit *unit;
	char *rest;

	if (!isdigit((unsigned char)text[0]) &&
	    !(text[0] == '.' && isdigit((unsigned char)text[1])))
		return -EINVAL;
	whole = strtoull(text, &rest, hex ? 16 : 10);
	/* A plain number may not have a decimal point: in some locales, 1.000 is a thousand. */
	if (kind != QUANTITY_NUMBER && *rest == '.') {
		rest++;
		for (int i = 0; i < FRACTION_DIGITS_MAX && isdigit((unsigned char)*rest); i++) {
			fraction = 10 * fraction + (*rest++ - '0');
			scale *= 10;
		}
	}
	unit = find_unit(kind, rest + strspn(rest, " \t"));
	if (!unit || (unit->size == 1 && scale > 1))
		return -EINVAL;
	/* GB/s may mean bytes. */
	if (kind == QUANTITY_SPEED && strchr(rest, 'B') && !strcasestr(rest, "bit"))
		return -EINVAL;
	if (whole >= UINT64_MAX / unit->size)
		return -ERANGE;
	*amount = whole * unit->size + fraction * unit->size / scale;
	return 0;
}

struct quantity_text quantity_format(enum quantity_kind kind, uint64_t amount)
{
	const struct unit *unit = units;
	struct quantity_text out;

	while (unit->kind != kind || amount % unit->size)
		unit++;
	snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", amount / unit->size, unit->names[0]);
	return out;
}
