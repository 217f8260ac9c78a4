/* Implements the filters, and the forms of time that --since takes. */
#include "cli/filter.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <time.h>

#include "lib/base/quantity.h"

/* The kernel keeps only so much of a process's name. */
#define COMM_LENGTH 15

/* Parses what may follow the seconds: a fraction, and then a zone. */
static bool finish_date(struct tm *date, const char *rest, int64_t *since_us)
{
	int64_t fraction = 0;
	struct tm zone = { 0 };

	if (*rest == '.')
		for (int64_t unit = SECOND / 10; isdigit((unsigned char)*++rest); unit /= 10)
			fraction += (*rest - '0') * unit;
	if (*rest) {
		rest = strptime(strcmp(rest, " UTC") ? rest : "Z", " %z", &zone);
		if (!rest || *rest)
			return false;
		*since_us = (timegm(date) - zone.tm_gmtoff) * SECOND + fraction;
	} else {
		*since_us = mktime(date) * SECOND + fraction;
	}
	return true;
}

static bool parse_date(const char *text, int64_t now_us, int64_t *since_us)
{
	static const char *const forms[] = { "%FT%T", "%F %T", "%FT%R", "%F %R", "%F", "%T", "%R" };
	time_t now = now_us / SECOND;

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		const char *rest;
		struct tm date;

		localtime_r(&now, &date);
		date.tm_hour = date.tm_min = date.tm_sec = 0;
		date.tm_isdst = -1;
		rest = strptime(text, forms[i], &date);
		if (!rest || !finish_date(&date, rest, since_us))
			continue;
		/* A time of day that has yet to come is yesterday's. */
		if (*since_us > now_us && !strstr(forms[i], "%F")) {
			date.tm_mday--;
			date.tm_isdst = -1;
			finish_date(&date, rest, since_us);
		}
		*since_us = MAX(*since_us, 0);
		return true;
	}
	return false;
}

/* As journalctl does, it takes "-2h", "2 hours ago" and "3d". */
static bool parse_time_ago(const char *text, uint64_t *ago)
{
	struct words copy = words_of("%s", text + (text[0] == '-'));
	char *suffix = strstr(copy.text, " ago"), *unit;
	bool in_days;

	if (suffix && !strcmp(suffix, " ago"))
		*suffix = '\0';
	unit = copy.text + strspn(copy.text, "0123456789. ");
	in_days = !strcmp(unit, "d") || !strcmp(unit, "day") || !strcmp(unit, "days");
	if (in_days)
		memcpy(unit, "h", sizeof("h"));
	if (quantity_parse(QUANTITY_DURATION, copy.text, ago))
		return false;
	if (in_days)
		*ago = MIN(*ago, UINT64_MAX / 24) * 24;
	return true;
}

static int64_t midnight(int64_t now_us, int days_ago)
{
	time_t now = now_us / SECOND;
	struct tm date;

	localtime_r(&now, &date);
	date.tm_hour = date.tm_min = date.tm_sec = 0;
	date.tm_mday -= days_ago;
	date.tm_isdst = -1;
	return MAX(mktime(&date), 0) * SECOND;
}

bool since_parse(const char *text, int64_t now_us, int64_t *since_us)
{
	bool yesterday = !strcmp(text, "yesterday");
	uint64_t ago;

	if (yesterday || !strcmp(text, "today"))
		*since_us = midnight(now_us, yesterday);
	else if (parse_time_ago(text, &ago))
		*since_us = now_us - MIN(ago, (uint64_t)now_us);
	else
		return parse_date(text, now_us, since_us);
	return true;
}

int filter_check(struct filter *filter)
{
	struct timespec now;

	if ((filter->process && !filter->process[0]) || (filter->peer && !filter->peer[0]) ||
	    (filter->device && !filter->device[0]))
		return complain(EXIT_USAGE, "--process, --peer and --device need a name");
	clock_gettime(CLOCK_REALTIME, &now);
	if (filter->since && !since_parse(filter->since, now.tv_sec * SECOND + now.tv_nsec / 1000,
					  &filter->since_us))
		return complain(
			EXIT_USAGE,
			"--since takes a time ago such as 90s, 10min or 2d, or a time such as 14:30 or 2026-01-31T14:30, not \"%s\"",
			filter->since);
	return CARRY_ON;
}

bool filter_is_set(const struct filter *filter)
{
	return filter->process || filter->peer || filter->device || filter->since;
}

static const char *text_of(json_object *entry, const char *key)
{
	return json_object_get_string(get(entry, key)) ?: "";
}

static bool is_process(const char *wanted, json_object *entry)
{
	return !strcmp(wanted, text_of(entry, "pid")) ||
	       !strcmp(words_of("%.*s", COMM_LENGTH, wanted).text, text_of(entry, "process"));
}

static bool is_address(const char *text)
{
	return strchr(text, ':') || !text[strspn(text, "0123456789.")];
}

/* A name without a domain matches that name in any domain. IPv6 has many spellings. */
static bool is_same_host(const char *a, const char *b)
{
	size_t short_length = MIN(strlen(a), strlen(b));
	struct in6_addr first, second;

	if (inet_pton(AF_INET6, a, &first) == 1 && inet_pton(AF_INET6, b, &second) == 1)
		return !memcmp(&first, &second, sizeof(first));
	if (is_address(a) || is_address(b)) /* or empty */
		return !strcmp(a, b);
	return !strncasecmp(a, b, short_length) &&
	       (strlen(a) == strlen(b) || a[short_length] == '.' || b[short_length] == '.');
}

static bool is_peer(const char *wanted, json_object *entry)
{
	return is_same_host(wanted, text_of(entry, "peer")) ||
	       is_same_host(wanted, text_of(entry, "peer_name")) ||
	       is_same_host(wanted, text_of(entry, "host")) ||
	       is_same_host(wanted, text_of(entry, "remote_address"));
}

/* health and doctor name a port as mlx5_0:1 and mlx5_0/1. */
static bool is_device(const char *wanted, json_object *entry)
{
	const char *device = text_of(entry, "device");
	size_t length = strlen(device);

	return length && !strncmp(wanted, device, length) &&
	       (!wanted[length] ||
		(strchr(":/", wanted[length]) && isdigit((unsigned char)wanted[length + 1])));
}

static bool closed_before(int64_t since_us, json_object *entry)
{
	int64_t closed_us;

	return since_parse(text_of(entry, "closed_at"), 0, &closed_us) && closed_us < since_us;
}

bool filter_accepts(const struct filter *filter, json_object *entry)
{
	return (!filter->process || is_process(filter->process, entry)) &&
	       (!filter->peer || is_peer(filter->peer, entry)) &&
	       (!filter->device || is_device(filter->device, entry)) &&
	       (!filter->since || !closed_before(filter->since_us, entry));
}

void filter_apply(const struct filter *filter, json_object *object, const char *key)
{
	json_object *kept;

	if (!get(object, key) || !filter_is_set(filter))
		return;
	kept = json_object_new_array();
	get_each(entry, object, key)
		if (filter_accepts(filter, entry))
			json_add(kept, NULL, json_object_get(entry));
	json_add(object, key, kept);
}
