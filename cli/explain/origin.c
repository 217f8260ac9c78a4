/* Holds the expressions for loggers' prefixes, and turns timestamps into comparable times. */
#include "cli/explain/origin.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/explain/pattern.h"

#define LEAP_YEAR 2000
#define YEAR (366 * 86400 * SECOND)
#define GROUPS_MAX 64

#define MONTHS "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
#define MONTH "(?<month>0[1-9]|1[0-2])"
#define DAY "(?<day>0[1-9]|[12]\\d|3[01])"
#define FRACTION "(?:[.,](?<fraction>\\d{1,9}+))?"
#define CLOCK "(?<hour>[01]\\d|2[0-3]):(?<minute>[0-5]\\d):(?<second>[0-6]\\d)" FRACTION
#define ZONE "(?: ?(?<zone>Z\\b|UTC\\b|[-+][01]\\d:?[0-5]\\d\\b))?"
#define FULL_DATE "(?<year>20\\d\\d)[-/]" MONTH "[-/]" DAY "[-T _:]" CLOCK ZONE
#define NAME "(?<host>[[:alnum:]][\\w.-]{0,63}+)"
#define HOST "(?=[[:alpha:]])" NAME
#define IPV6 "(?<host>[[:xdigit:]]{0,4}+(?::[[:xdigit:]]{0,4}+){2,7}+)"
#define PEER_DEVICE "(?<device>\\w{1,31}+)"

enum expression {
	TIME,
	RECORD_TIME,
	WRITER,
	PEER,
	EXPRESSION_COUNT
};

/* clang-format off */
static const char *const sources[EXPRESSION_COUNT] = {
	[TIME] = "(?<![[:alnum:]])(?:" FULL_DATE
		/* syslog and dmesg -T */
		"|(?<month_name>" MONTHS ") (?<day>[0-3]?\\d) " CLOCK "(?: (?<year>20\\d\\d)(?=\\]))?"
		/* glog, and PyTorch, which drops the month's zero */
		"|[IWEF]\\K(?<year>20\\d\\d)?(?<month>0?[1-9]|1[0-2])" DAY " " CLOCK
		/* vLLM and DAOS */
		"|" MONTH "[-/]" DAY "[- ]" CLOCK
		/* UCX and libfabric */
		"|(?:(?<=\\[)|libfabric:\\d+:\\K)(?<epoch>[12]\\d{9})" FRACTION "(?=[]:]))",
	/* Docker's JSON puts the time after the message. */
	[RECORD_TIME] = "\"time\": ?\"\\K" FULL_DATE,
	[WRITER] = "(?<![\\w.-])(?:"
		/* NCCL; UCX and Open MPI; PSM3; libmlx5 */
		HOST ":\\d+:\\d+ \\[\\d+\\]"
		"|(?<=\\[)" HOST "(?::\\d+ ?(?::\\d+)*\\]|\\]\\[\\[)"
		"|" HOST ":(?:rank|pid)\\d+"
		"|mlx5: " HOST ": got completion"
		/* syslog */
		"|(?<=\\d |\\dZ )(?!ERROR|WARN|INFO|DEBUG|FATAL)" HOST " (?:kernel|[\\w.-]+\\[\\d+\\]):"
		/* Open MPI */
		"|from " HOST " to: |(?:Local host|Hostname): " HOST ")",
	[PEER] =
		/* NCCL; Open MPI; Mooncake; 3FS; Lustre */
		"from peer (?:::ffff:)?(?:" NAME "|" IPV6 ")(?:%\\w+)?<"
		"| to: " NAME " error polling|Peer(?: host)?: " NAME
		"|peer_nic: " NAME "(?::\\d+)?@" PEER_DEVICE
		"|RDMA://" NAME "(?::\\d+)?/" PEER_DEVICE
		"|(?<![\\d.])(?<host>\\d{1,3}(?:\\.\\d{1,3}){3})@o2ib",
};
/* clang-format on */

static pcre2_code *codes[EXPRESSION_COUNT];
static pcre2_match_data *match_data;

int origin_init(void)
{
	for (size_t i = 0; i < EXPRESSION_COUNT; i++) {
		size_t offset;
		int error;

		if (codes[i])
			continue;
		codes[i] = pcre2_compile((PCRE2_SPTR)sources[i], PCRE2_ZERO_TERMINATED,
					 PCRE2_DUPNAMES, &error, &offset, NULL);
		if (!codes[i])
			return -ENOMEM;
		pcre2_jit_compile(codes[i], PCRE2_JIT_COMPLETE);
	}
	match_data = match_data ?: pcre2_match_data_create(GROUPS_MAX, NULL);
	return match_data ? 0 : -ENOMEM;
}

static bool find(enum expression expression, struct span text)
{
	return pcre2_match(codes[expression], (PCRE2_SPTR)text.begin, text.end - text.begin, 0, 0,
			   match_data, NULL) > 0;
}

/* Copies a group of the latest match. Returns false, and copies nothing, if it was not set. */
static bool copy_group(const char *name, char *to, size_t size)
{
	return pcre2_substring_copy_byname(match_data, (PCRE2_SPTR)name, (PCRE2_UCHAR *)to,
					   &size) == 0;
}

static int64_t group_number(const char *name)
{
	char digits[16];

	return copy_group(name, digits, sizeof(digits)) ? strtoll(digits, NULL, 10) : 0;
}

static usec_t read_fraction(void)
{
	char digits[16];
	usec_t fraction = 0, unit = SECOND;

	if (copy_group("fraction", digits, sizeof(digits)))
		for (const char *at = digits; *at; at++)
			fraction += (*at - '0') * (unit /= 10);
	return fraction;
}

/* Returns the seconds east of UTC of "Z", "UTC", "+0530" or "-07:00". */
static int zone_offset(const char *zone)
{
	int hours, minutes;

	if (is_letter(zone[0]))
		return 0;
	hours = (zone[1] - '0') * 10 + zone[2] - '0';
	minutes = (int)strtol(zone + strlen(zone) - 2, NULL, 10);
	return (zone[0] == '-' ? -60 : 60) * (hours * 60 + minutes);
}

static usec_t time_in_year(struct tm local)
{
	struct tm new_year = { .tm_year = LEAP_YEAR - 1900, .tm_mday = 1 };

	local.tm_year = new_year.tm_year;
	return (timegm(&local) - timegm(&new_year)) * SECOND;
}

/* Reads the latest match. A time without a zone is local. */
static void read_timestamp(struct timestamp *time, struct span text)
{
	static const char months[] = MONTHS;
	const size_t *offsets = pcre2_get_ovector_pointer(match_data);
	time_t epoch = group_number("epoch");
	int year = (int)group_number("year");
	usec_t fraction = read_fraction();
	struct tm date = { .tm_year = year - 1900,
			   .tm_mon = (int)group_number("month") - 1,
			   .tm_mday = (int)group_number("day"),
			   .tm_hour = (int)group_number("hour"),
			   .tm_min = (int)group_number("minute"),
			   .tm_sec = (int)group_number("second"),
			   .tm_isdst = -1 };
	char word[16];

	span_copy(time->text, sizeof(time->text),
		  (struct span){ text.begin + offsets[0], text.begin + offsets[1] });
	if (copy_group("month_name", word, sizeof(word)))
		date.tm_mon = (int)((strstr(months, word) - months) / 4);
	if (copy_group("zone", word, sizeof(word)))
		epoch = timegm(&date) - zone_offset(word);
	else if (year)
		epoch = mktime(&date);
	time->has_fraction = copy_group("fraction", word, sizeof(word));
	time->has_year = epoch != 0;
	if (time->has_year)
		localtime_r(&epoch, &date);
	time->since_epoch = epoch * SECOND + fraction;
	time->in_year = time_in_year(date) + fraction;
}

void origin_read(struct origin *origin, struct span message, struct span rest)
{
	*origin = (struct origin){ 0 };
	if (find(TIME, message))
		read_timestamp(&origin->time, message);
	else if (find(RECORD_TIME, rest))
		read_timestamp(&origin->time, rest);
	if (find(WRITER, message))
		copy_group("host", origin->host, sizeof(origin->host));
	if (find(PEER, message)) {
		copy_group("host", origin->peer, sizeof(origin->peer));
		copy_group("device", origin->peer_device, sizeof(origin->peer_device));
	}
}

usec_t timestamp_elapsed(const struct timestamp *from, const struct timestamp *to)
{
	if (!timestamp_is_known(from) || !timestamp_is_known(to))
		return 0;
	if (from->has_year && to->has_year)
		return to->since_epoch - from->since_epoch;
	/* Without years, the two are taken to be less than half a year apart. */
	return (to->in_year - from->in_year + YEAR + YEAR / 2) % YEAR - YEAR / 2;
}

bool is_same_host(const char *a, const char *b)
{
	size_t shorter = MIN(strlen(a), strlen(b));

	if (shorter == 0 || strncasecmp(a, b, shorter) != 0)
		return false;
	return a[shorter] == b[shorter] || a[shorter] == '.' || b[shorter] == '.';
}
