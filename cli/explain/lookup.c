/*
 * Explains a code without a log, as if a log had held that one error. A bare number is read as a
 * completion status first, but errno 12, status 12 and reject 12 are unrelated, so all are shown.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/explain/report.h"

static const struct {
	const char *prefix;
	const struct code_table *table;
	enum value value;
	enum role kind;
} families[] = {
	{ "IBV_WC_", &statuses, VALUE_STATUS, ROLE_COMPLETION },
	{ "IB_WC_", &statuses, VALUE_STATUS, ROLE_COMPLETION },
	{ "RDMA_CM_EVENT_", &cm_events, VALUE_CM_EVENT, ROLE_CM },
	{ "IB_CM_REJ_", &reject_reasons, VALUE_REJECT_REASON, ROLE_CM },
	{ "IBV_EVENT_", &async_events, VALUE_ASYNC_EVENT, ROLE_ASYNC },
	{ "IB_EVENT_", &async_events, VALUE_ASYNC_EVENT, ROLE_ASYNC },
};

static void add_reading(struct report *report, struct reading reading)
{
	if (reading.meaning && report->other_reading_count < READINGS_MAX)
		report->other_readings[report->other_reading_count++] = reading;
}

static void report_error(struct report *report, enum role kind, enum value type, int value)
{
	struct findings findings = { .errors[0] = { .kind = kind, .count = 1 }, .error_count = 1 };
	struct capture *capture = &findings.errors[0].capture;

	if (type == VALUE_STATUS && value == 0) {
		add_reading(report, reading_of(type, value));
		return;
	}
	capture_clear(capture);
	capture->values[type] = value;
	if (type == VALUE_REJECT_REASON)
		capture->values[VALUE_CM_EVENT] = CM_REJECTED;
	report_from_findings(report, &findings);
}

static void look_up_number(struct report *report, const char *code)
{
	bool negative = code[0] == '-';
	const char *digits = code + negative;
	struct reading vendor;
	char *end;
	long number;

	if (!is_digit(digits[0]))
		return;
	number = strtol(digits, &end, to_lower(digits[1]) == 'x' ? 16 : 10);
	if (*end)
		return;
	if (!negative) {
		if (code_by_value(&statuses, number))
			report_error(report, ROLE_COMPLETION, VALUE_STATUS, (int)number);
		vendor = reading_of(VALUE_VENDOR_ERROR, number);
		vendor.meaning = vendor_error_meaning(DRIVER_UNKNOWN, number, ABSENT);
		add_reading(report, vendor);
		add_reading(report, reading_of(VALUE_REJECT_REASON, number));
	}
	if (number)
		add_reading(report, reading_of(VALUE_ERRNO, number));
}

static void look_up_name(struct report *report, const char *name)
{
	const struct code *code;
	int cause = cause_find(name);

	if (cause >= 0) {
		report->ranking.causes[report->ranking.count++].id = cause;
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		size_t length = strlen(families[i].prefix);
		bool prefixed = strncasecmp(name, families[i].prefix, length) == 0;

		code = code_by_name(families[i].table, prefixed ? name + length : name);
		if (code) {
			report_error(report, families[i].kind, families[i].value, code->value);
			return;
		}
	}
	code = code_by_name(&errnos, name);
	if (code)
		add_reading(report, reading_of(VALUE_ERRNO, code->value));
}

int report_from_code(struct report *report, const char *code)
{
	struct report found = { 0 };

	look_up_number(&found, code);
	look_up_name(&found, code);
	if (!found.ranking.count && !found.other_reading_count)
		return -ENOENT;
	found.is_lookup = true;
	*report = found;
	return 0;
}
