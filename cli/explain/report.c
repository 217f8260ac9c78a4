/* Builds a report from findings. It says only what the tables in codes.c know about a code. */
#include "cli/explain/report.h"

#include <string.h>

#include "cli/explain/printable.h"
#include "lib/base/compat.h"

/* In the order in which an error's codes are shown. */
static const struct {
	enum value value;
	const char *type;
	const char *label;
	const struct code_table *table;
} types[] = {
	{ VALUE_STATUS, "status", "Completion status", &statuses },
	{ VALUE_CM_EVENT, "cm_event", "CM event", &cm_events },
	{ VALUE_ASYNC_EVENT, "async_event", "Asynchronous event", &async_events },
	{ VALUE_CALL, "call", "Failed while", &calls },
	{ VALUE_VENDOR_ERROR, "vendor_err", "Vendor error", NULL },
	{ VALUE_REJECT_REASON, "reject_reason", "CM reject reason", &reject_reasons },
	{ VALUE_ERRNO, "errno", "errno", &errnos },
};

static const char *const kinds[] = {
	[ROLE_COMPLETION] = "completion",
	[ROLE_CM] = "cm",
	[ROLE_CALL] = "call",
	[ROLE_ASYNC] = "async",
};

struct decoded_code decode_code(enum value type, int64_t value)
{
	struct decoded_code decoded = { .value = type == VALUE_CALL ? ABSENT : value };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		const struct code *code;

		if (types[i].value != type)
			continue;
		decoded.type = types[i].type;
		decoded.label = types[i].label;
		if (types[i].table && (code = code_by_value(types[i].table, value))) {
			decoded.name = code->name;
			decoded.meaning = code->meaning;
		} else if (type == VALUE_ERRNO && value <= ERRNO_MAX) {
			decoded.name = strerrorname_np((int)value);
			decoded.meaning = strerrordesc_np((int)value);
		}
	}
	return decoded;
}

/* If the error's own line names no device, the driver is known only if the logs name just one. */
static enum driver driver_of(const struct log_error *error, const struct findings *findings)
{
	if (error->driver != DRIVER_UNKNOWN)
		return error->driver;
	for (enum driver driver = DRIVER_MLX; driver <= DRIVER_OTHER; driver++)
		if (findings->drivers == 1U << driver)
			return driver;
	return DRIVER_UNKNOWN;
}

static const char *explain_vendor_error(const struct log_error *error, enum driver driver)
{
	const int64_t *values = error->capture.values;
	const char *meaning =
		vendor_error_meaning(driver, values[VALUE_VENDOR_ERROR], values[VALUE_STATUS]);

	if (meaning)
		return meaning;
	return values[VALUE_VENDOR_ERROR] ? "its meaning is not published" : "the driver gave none";
}

static void decode(struct decoded_error *decoded, const struct log_error *error, enum driver driver)
{
	decoded->error = *error;
	printable_copy(decoded->error.excerpt, sizeof(error->excerpt), error->excerpt);
	decoded->kind = kinds[error->kind];
	for (size_t i = 0; i < ARRAY_SIZE(types) && decoded->code_count < CODES_MAX; i++) {
		int64_t value = error->capture.values[types[i].value];
		struct decoded_code *code = &decoded->codes[decoded->code_count];

		if (value == ABSENT)
			continue;
		*code = decode_code(types[i].value, value);
		if (types[i].value == VALUE_VENDOR_ERROR)
			code->meaning = explain_vendor_error(error, driver);
		decoded->code_count++;
	}
	decoded->name = error->kind == ROLE_CALL ? error->capture.function : decoded->codes[0].name;
}

static void add_suspects(struct report *report, const struct findings *findings)
{
	report->suspect_count = findings->suspect_count;
	report->suspect_lines = findings->suspect_lines;
	for (size_t i = 0; i < findings->suspect_count; i++) {
		report->suspects[i].location = findings->suspects[i].location;
		printable_copy(report->suspects[i].excerpt, EXCERPT_SIZE,
			       findings->suspects[i].excerpt);
	}
}

static void add_failures(struct report *report, const struct failures *failures)
{
	report->failure_count = MIN(failures->count, (size_t)FAILURES_SHOWN);
	memcpy(report->failures, failures->list, report->failure_count * sizeof(*failures->list));
	find_shared(failures, &report->shared);
}

bool report_has_failure(const struct report *report)
{
	return report->error_count || report->flushes || report->suspect_count;
}

void report_from_findings(struct report *report, const struct findings *findings)
{
	*report = (struct report){
		.error_count = findings->error_count,
		.unlisted_errors = findings->unlisted_errors,
		.flushes = findings->flushes,
		.first_flush = findings->first_flush,
		.lines = findings->lines,
	};
	for (size_t i = 0; i < findings->error_count; i++)
		decode(&report->errors[i], &findings->errors[i],
		       driver_of(&findings->errors[i], findings));
	if (!findings->error_count && !findings->flushes)
		add_suspects(report, findings);
	if (has_several_sources(findings))
		add_failures(report, &findings->failures);
	rank_causes(findings, &report->ranking);
}
