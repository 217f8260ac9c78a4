/* Implements the table of fields, and the functions that turn matched text into values. */
#include "cli/explain/fields.h"

#include <stdlib.h>
#include <string.h>

/* A number that a dot and a digit follow is part of an address or a version, and does not match. */
#define HEX "(?:0x)?[[:xdigit:]]{1,16}+(?![[:alnum:]]|\\.\\d)"
#define NUMBER "(?=\\d)" HEX
#define NUMBER_SIZE sizeof("-0x0123456789abcdef")

/*
 * The errno that may follow "failed", as in " with error 22". The words in between are with, error,
 * errno, err, ret, rc and code, and each may be wrapped. 1 and -1 say only that the call failed.
 */
#define FILLER_WORD "w\n?i\n?t\n?h|e\n?r\n?r(?:\n?o\n?r|\n?n\n?o)?|r\n?e\n?t|r\n?c|c\n?o\n?d\n?e"
#define RESULT "(?:(?:[ :,=(]|(?:" FILLER_WORD ")(?![[:alnum:]])){0,8}+(-?(?![01]\\b)" NUMBER "))?"

/* The names that drivers and udev give to devices. */
#define USUAL_DEVICE                                                                               \
	"(?:mlx[45]_(?:bond_|ib|an)?|bnxt_re(?:_bond)?|irdma|hns_|ionic_|erdma_|qedr|hfi1_|efa_|"  \
	"rxe_?|siw_?)\\d{1,3}+|(?:roce|rdma|iw|ib)(?:P\\d++)?p\\d++s\\d\\w{0,16}+"
/* perftest's size, iterations and three measurements, before the heading of its next run. */
#define RESULTS "(?:(?s:(?!dual-port).)*?[\\n\\x0b]\\d++ \\d++((?: \\d++\\.\\d++){3}))?"

void capture_clear(struct capture *capture)
{
	*capture = (struct capture){ 0 };
	for (size_t i = 0; i < VALUE_COUNT; i++)
		capture->values[i] = ABSENT;
}

bool capture_store(struct capture *capture, enum value value, int64_t number, enum form form)
{
	if (capture->values[value] != ABSENT && capture->values[value] != number)
		return false;
	capture->values[value] = number;
	if (value == VALUE_STATUS)
		capture->status_forms |= form;
	return true;
}

/* Ignores the sign. "0x" or a letter makes the number hex. Returns ABSENT above 32 bits. */
static int64_t magnitude_of(struct span text, bool is_hex)
{
	char digits[NUMBER_SIZE] = { 0 };
	uint64_t number;

	text.begin += *text.begin == '-';
	memcpy(digits, text.begin, text.end - text.begin);
	is_hex |= digits[strspn(digits, "0123456789")] != '\0';
	number = strtoull(digits, NULL, is_hex ? 16 : 10);
	return number > UINT32_MAX ? ABSENT : (int64_t)number;
}

static bool read_number(const struct field *field, struct span text, struct capture *capture)
{
	int64_t number = magnitude_of(text, field->is_hex);

	/* Zero is not a failure in any table that is read by number. */
	if (number == ABSENT || (field->table && (!number || !code_by_value(field->table, number))))
		return false;
	return capture_store(capture, field->value, number, FORM_NUMBER);
}

static bool read_syndrome(const struct field *field, struct span text, struct capture *capture)
{
	int status = status_of_syndrome(magnitude_of(text, true));

	return status != ABSENT && capture_store(capture, field->value, status, FORM_NUMBER);
}

static bool read_errno(const struct field *field UNUSED, struct span text, struct capture *capture)
{
	int64_t number = magnitude_of(text, false);

	return number >= 1 && number <= ERRNO_MAX &&
	       capture_store(capture, VALUE_ERRNO, number, FORM_NUMBER);
}

/* The call failed even if the number is not an errno. */
static bool read_result(const struct field *field, struct span text, struct capture *capture)
{
	if (magnitude_of(text, false) != 1)
		read_errno(field, text, capture);
	return true;
}

/* The status of a CM event is a reject reason if positive, and an errno if negative. */
static bool read_cm_status(const struct field *field, struct span text, struct capture *capture)
{
	if (*text.begin == '-')
		return read_errno(field, text, capture);
	return magnitude_of(text, false) == 0 || read_number(field, text, capture);
}

/* NVSHMEM's status is an errno or one of its own codes, which end at 7. */
static bool read_nvshmem_status(const struct field *field, struct span text,
				struct capture *capture)
{
	return magnitude_of(text, false) > 7 && read_errno(field, text, capture);
}

static bool read_ipv4(const struct field *field, struct span text, struct capture *capture)
{
	uint32_t address = 0, byte = 0;

	for (; text.begin < text.end; text.begin++) {
		if (*text.begin == '.') {
			address = (address | byte) << 8;
			byte = 0;
		} else {
			byte = byte * 10 + *text.begin - '0';
		}
	}
	return capture_store(capture, field->value, address | byte, FORM_NUMBER);
}

static bool read_device(const struct field *field UNUSED, struct span text, struct capture *capture)
{
	span_copy(capture->device, sizeof(capture->device), text);
	return true;
}

static bool read_results(const struct field *field UNUSED, struct span text UNUSED,
			 struct capture *capture)
{
	capture->has_results = true;
	return true;
}

bool field_next_spelling(const struct field *field, struct spelling *spelling)
{
	size_t per_code = field->with_ambiguous ? 2 * SPELLINGS_MAX : SPELLINGS_MAX;

	while (spelling->next < field->table->count * per_code) {
		const struct code *code = &field->table->codes[spelling->next / per_code];
		size_t i = spelling->next++ % per_code;

		spelling->value = code->value;
		spelling->text =
			i < SPELLINGS_MAX ? code->spellings[i] : code->ambiguous[i - SPELLINGS_MAX];
		if (spelling->text)
			return true;
	}
	return false;
}

/* Compares letters and digits only, since the text may be wrapped or have blanks for underscores.
 */
static bool is_spelled(struct span text, const char *spelling)
{
	for (; text.begin < text.end; text.begin++) {
		while (*spelling && !is_alnum(*spelling))
			spelling++;
		if (is_alnum(*text.begin) && to_lower(*text.begin) != *spelling++)
			return false;
	}
	return !*spelling;
}

static bool read_spelling(const struct field *field, struct span text, struct capture *capture)
{
	struct spelling spelling = { 0 };

	while (field_next_spelling(field, &spelling)) {
		if (!is_spelled(text, spelling.text))
			continue;
		if (field->value == VALUE_CALL)
			capture->function = spelling.text;
		return capture_store(capture, field->value, spelling.value,
				     strchr(spelling.text, '_') ? FORM_NAME : FORM_TEXT);
	}
	return false;
}

#define SPELLINGS(stored, codes) .read = read_spelling, .value = (stored), .table = &(codes)

static const struct field fields[] = {
	{ "status", "(" NUMBER ")", read_number, &statuses, .value = VALUE_STATUS },
	{ "status_words", SPELLINGS(VALUE_STATUS, statuses) },
	{ "any_status_words", SPELLINGS(VALUE_STATUS, statuses), .with_ambiguous = true },
	{ "syndrome", "(" HEX ")", read_syndrome, .value = VALUE_STATUS },
	{ "cqe", "()", .is_dump = true },
	{ "vendor", "(" HEX ")", read_number, .value = VALUE_VENDOR_ERROR },
	{ "vendor_hex", "(" HEX ")", read_number, .value = VALUE_VENDOR_ERROR, .is_hex = true },
	{ "async_words", SPELLINGS(VALUE_ASYNC_EVENT, async_events) },
	{ "any_async_words", SPELLINGS(VALUE_ASYNC_EVENT, async_events), .with_ambiguous = true },
	{ "cm_event", "(" NUMBER ")", read_number, &cm_events, .value = VALUE_CM_EVENT },
	{ "cm_words", SPELLINGS(VALUE_CM_EVENT, cm_events), .with_ambiguous = true },
	{ "cm_status", "(-?" NUMBER ")", read_cm_status, .value = VALUE_REJECT_REASON },
	{ "reject_words", SPELLINGS(VALUE_REJECT_REASON, reject_reasons), .with_ambiguous = true },
	{ "call", SPELLINGS(VALUE_CALL, calls), .with_ambiguous = true },
	{ "errno", "(-?" NUMBER ")", .read = read_errno },
	{ "errno_words", SPELLINGS(VALUE_ERRNO, errnos) },
	{ "result", RESULT, .read = read_result },
	/* After a noun, as in "create QP 3", a bare number is not a result. */
	{ "reason", "(?:(?! \\d)" RESULT ")?", .read = read_result },
	{ "number", "(" NUMBER ")", read_number, .value = VALUE_NUMBER },
	{ "nvshmem_status", "(-?" NUMBER ")", .read = read_nvshmem_status },
	{ "ipv4", "((?:\\d{1,3}\\.){3}\\d{1,3}+)", read_ipv4, .value = VALUE_NUMBER },
	{ "device", "(" USUAL_DEVICE ")", .read = read_device },
	{ "any_device", "((?=[a-z][a-z_]*\\d)\\w{2,31}+)", .read = read_device },
	/* libfabric's levels, whose brackets are operators in a pattern. */
	{ "below_warn", .regex = "(<(?:info|debug|trace)>)" },
	{ "results", RESULTS, .read = read_results },
	/* A variable of the environment, or the level of a log. */
	{ "setting",
	  .regex =
		  "((?-i:NCCL|TORCH|UCX|NVSHMEM|FI|OMPI)_\\w{1,64}+[=:]|log_?level[\"'=: ]{1,4}+error)" },
	/* The name of an option, a test, or a file of source code or output. */
	{ "name",
	  .regex =
		  "((?<!-)-(?:-|(?-i:W))[a-z][\\w-]{1,64}+|test_\\w{1,64}+|[\\w-]{1,64}+\\.(?:err|log|c|cc|cpp|h|o|lo|py)(?!\\w))" },
	{ "zero_counter",
	  .regex =
		  "([[:alnum:]]{1,32}+_\\w{1,64}+(?<!\\d)(?:\\{[^}]{0,200}+\\})?[\\s:=]{1,6}+0(?!\\.))" },
	/* After a noun, as in "rank 0 failed", a zero is not a count. */
	{ "zero", .regex = "((?:(?<![a-z] )|(?<=with )|(?<=and )|(?<=found ))0)" },
	/* Up to three words, as between the verb and the noun of "create a new UD QP". */
	{ "words", .regex = "((?:[\\w#-]{1,24}+\\s){0,3}?)" },
	{ "word", .regex = "(\\w{1,64}+)" },
};

const struct field *field_find(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (strlen(fields[i].name) == length && memcmp(fields[i].name, name, length) == 0)
			return &fields[i];
	return NULL;
}
