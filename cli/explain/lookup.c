/*
 * Explains a code without a log, as if a log had held that one error. A bare number is read as a
 * completion status first. Its meanings as a vendor error, a reject reason and an errno are
 * unrelated to that, and are listed separately.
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
} name_prefixes[] = {
	{ "IBV_WC_", &statuses, VALUE_STATUS, ROLE_COMPLETION },
	{ "IB_WC_", &statuses, VALUE_STATUS, ROLE_COMPLETION },
	{ "RDMA_CM_EVENT_", &cm_events, VALUE_CM_EVENT, ROLE_CM },
	{ "IB_CM_REJ_", &reject_reasons, VALUE_REJECT_REASON, ROLE_CM },
	{ "IBV_EVENT_", &async_events, VALUE_ASYNC_EVENT, ROLE_ASYNC },
	{ "IB_EVENT_", &async_events, VALUE_ASYNC_EVENT, ROLE_ASYNC },
};

static void add_other_code(struct report *report, struct decoded_code decoded)
{
	if (decoded.meaning && report->other_code_count < CODES_MAX)
		report->other_codes[report->other_code_count++] = decoded;
}

static void report_error(struct report *report, enum role kind, enum value type, int value)
{
	struct findings findings = { .errors[0] = { .kind = kind, .count = 1 }, .error_count = 1 };
	struct capture *capture = &findings.errors[0].capture;

	if (type == VALUE_STATUS && value == 0) {
		add_other_code(report, decode_code(type, value));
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
	struct decoded_code vendor;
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
		vendor = decode_code(VALUE_VENDOR_ERROR, number);
		vendor.meaning = vendor_error_meaning(DRIVER_UNKNOWN, number, ABSENT);
		add_other_code(report, vendor);
		add_other_code(report, decode_code(VALUE_REJECT_REASON, number));
	}
	if (number)
		add_other_code(report, decode_code(VALUE_ERRNO, number));
}

static void look_up_name(struct report *report, const char *name)
{
	const struct code *code;
	int cause = cause_find(name);

	if (cause >= 0) {
		report->ranking.causes[report->ranking.count++].id = cause;
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(name_prefixes); i++) {
		size_t length = strlen(name_prefixes[i].prefix);
		bool prefixed = strncasecmp(name, name_prefixes[i].prefix, length) == 0;

		code = code_by_name(name_prefixes[i].table, prefixed ? name + length : name);
		if (code) {
			report_error(report, name_prefixes[i].kind, name_prefixes[i].value,
				     code->value);
			return;
		}
	}
	code = code_by_name(&errnos, name);
	if (code)
		add_other_code(report, decode_code(VALUE_ERRNO, code->value));
}

int report_from_code(struct report *report, const char *code)
{
	struct report found = { 0 };

	look_up_number(&found, code);
	look_up_name(&found, code);
	if (!found.ranking.count && !found.other_code_count)
		return -ENOENT;
	found.is_lookup = true;
	*report = found;
	return 0;
}
