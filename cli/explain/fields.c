/*
 * A value that is read twice must agree with itself, so "general error (21)" proves that it is a
 * completion status while "general error (5)" does not match.
 */
#include "cli/explain/fields.h"

#include <string.h>

#include "cli/explain/cqe.h"

#define DIGITS_MAX 16
#define WORD_MAX 64
#define FILLERS_MAX 8

void capture_clear(struct capture *capture)
{
	*capture = (struct capture){ 0 };
	for (size_t i = 0; i < VALUE_COUNT; i++)
		capture->values[i] = ABSENT;
}

static bool ends_word(const char *at, struct span text)
{
	return at == text.end || !is_alnum(*at);
}

/* "0x" or a letter makes the number hex, whatever the base. Addresses and versions are refused. */
static const char *parse_number(struct span text, int base, int64_t *number)
{
	const char *digits = text.begin, *at;
	uint64_t sum = 0;

	if (text.end - digits > 2 && digits[0] == '0' && to_lower(digits[1]) == 'x') {
		digits += 2;
		base = 16;
	}
	for (at = digits; at < text.end && at - digits < DIGITS_MAX && hex_value(*at) >= 0; at++)
		if (!is_digit(*at))
			base = 16;
	if (at == digits || !ends_word(at, text) ||
	    (text.end - at > 1 && at[0] == '.' && is_digit(at[1])))
		return NULL;
	for (; digits < at; digits++)
		sum = sum * base + hex_value(*digits);
	if (sum > UINT32_MAX)
		return NULL;
	*number = (int64_t)sum;
	return at;
}

static const char *parse_decimal(struct span text, int64_t *number)
{
	if (text.begin == text.end || !is_digit(*text.begin))
		return NULL;
	return parse_number(text, 10, number);
}

static bool store(struct capture *capture, enum value value, int64_t number, enum form form)
{
	if (capture->values[value] != ABSENT && capture->values[value] != number)
		return false;
	capture->values[value] = number;
	if (value == VALUE_STATUS)
		capture->status_forms |= form;
	return true;
}

static const char *read_number(const struct field *field, struct span text, struct capture *capture)
{
	int64_t number;
	const char *end = parse_decimal(text, &number);

	/* Zero is success in every table that is read by number. */
	if (!end || (field->table && (number == 0 || !code_by_value(field->table, number))))
		return NULL;
	return store(capture, field->value, number, FORM_NUMBER) ? end : NULL;
}

static const char *read_in_base(struct span text, int base, struct capture *capture)
{
	int64_t number;
	const char *end = parse_number(text, base, &number);

	return end && store(capture, VALUE_VENDOR_ERROR, number, FORM_NUMBER) ? end : NULL;
}

static const char *read_vendor(const struct field *field, struct span text, struct capture *capture)
{
	(void)field;
	return read_in_base(text, 10, capture);
}

static const char *read_vendor_hex(const struct field *field, struct span text,
				   struct capture *capture)
{
	(void)field;
	return read_in_base(text, 16, capture);
}

static const char *read_syndrome(const struct field *field, struct span text,
				 struct capture *capture)
{
	int64_t syndrome;
	const char *end = parse_number(text, 16, &syndrome);

	if (!end || status_of_syndrome(syndrome) == ABSENT)
		return NULL;
	return store(capture, field->value, status_of_syndrome(syndrome), FORM_NUMBER) ? end : NULL;
}

static const char *parse_signed(struct span text, int64_t *magnitude, bool *negative)
{
	*negative = text.begin < text.end && *text.begin == '-';
	text.begin += *negative;
	return parse_decimal(text, magnitude);
}

static const char *read_errno(const struct field *field, struct span text, struct capture *capture)
{
	int64_t number;
	bool negative;
	const char *end = parse_signed(text, &number, &negative);

	if (!end || number < 1 || number > ERRNO_MAX)
		return NULL;
	return store(capture, field->value, number, FORM_NUMBER) ? end : NULL;
}

/* The status of a CM event is a reject reason if positive, and an errno if negative. */
static const char *read_cm_status(const struct field *field, struct span text,
				  struct capture *capture)
{
	int64_t number;
	bool negative;
	const char *end = parse_signed(text, &number, &negative);

	if (end && negative)
		return read_errno(&(struct field){ .value = VALUE_ERRNO }, text, capture);
	if (end && number)
		capture->values[field->value] = number;
	return end;
}

static const char *skip_filler(struct span text)
{
	static const char *const fillers[] = {
		"with", "error", "errno", "err", "ret", "rc", "code"
	};

	if (text.begin < text.end && *text.begin && strchr(" :,=(", *text.begin))
		return text.begin + 1;
	for (size_t i = 0; i < ARRAY_SIZE(fillers); i++) {
		const char *end = match_words(fillers[i], SIZE_MAX, text);

		if (end && ends_word(end, text))
			return end;
	}
	return NULL;
}

/* Reads an errno from what may follow "failed", such as " with error 22". It never fails. */
static const char *read_result(const struct field *field, struct span text, struct capture *capture)
{
	const char *start = text.begin, *end;

	for (size_t i = 0; i < FILLERS_MAX && (end = skip_filler(text)); i++)
		text.begin = end;
	end = read_errno(field, text, capture);
	/* 1 and -1 say only that the call failed. */
	if (end && capture->values[field->value] != 1)
		return end;
	capture->values[field->value] = ABSENT;
	return start;
}

struct spelled {
	const char *end;
	const char *spelling;
	int value;
};

static void keep_if_longer(const struct code *code, const char *spelling, struct span text,
			   struct spelled *best)
{
	const char *end = match_words(spelling, SIZE_MAX, text);

	if (end && ends_word(end, text) && (!best->end || end > best->end))
		*best = (struct spelled){ end, spelling, code->value };
}

static inline void keep_longest(const struct code *code, const char *const spellings[SPELLINGS_MAX],
				struct span text, struct spelled *best)
{
	char first = to_lower(text.begin[0]), second = to_lower(text.begin[1]);

	for (size_t i = 0; i < SPELLINGS_MAX && spellings[i]; i++)
		if (spellings[i][0] == first && spellings[i][1] == second)
			keep_if_longer(code, spellings[i], text, best);
}

static const char *read_spelling(const struct field *field, struct span text,
				 struct capture *capture)
{
	struct spelled best = { 0 };

	if (text.end - text.begin < 2 || !is_alnum(*text.begin) || is_digit(*text.begin))
		return NULL;
	for (size_t i = 0; i < field->table->count; i++) {
		const struct code *code = &field->table->codes[i];

		keep_longest(code, code->spellings, text, &best);
		if (field->vague)
			keep_longest(code, code->vague, text, &best);
	}
	if (!best.end || !store(capture, field->value, best.value,
				strchr(best.spelling, '_') ? FORM_NAME : FORM_TEXT))
		return NULL;
	if (field->value == VALUE_CALL)
		capture->function = best.spelling;
	return best.end;
}

static const char *read_dump(const struct field *field, struct span text, struct capture *capture)
{
	int status, vendor_error;
	const char *end = cqe_parse(text, &status, &vendor_error);

	if (!end || !store(capture, field->value, status, FORM_DUMP))
		return NULL;
	capture->values[VALUE_VENDOR_ERROR] = vendor_error;
	return end;
}

/* Reads an IPv4 address, and keeps its first three bytes. */
static const char *read_subnet(const struct field *field, struct span text, struct capture *capture)
{
	const char *at = text.begin;
	int64_t subnet = 0;

	for (int i = 0; i < 4; i++) {
		const char *digits;
		int byte = 0;

		if (i > 0 && (at == text.end || *at++ != '.'))
			return NULL;
		for (digits = at; at < text.end && at - digits < 3 && is_digit(*at); at++)
			byte = byte * 10 + *at - '0';
		if (at == digits)
			return NULL;
		if (i < 3)
			subnet = subnet * 256 + byte;
	}
	return store(capture, field->value, subnet, FORM_NUMBER) ? at : NULL;
}

static const char *skip_word(const struct field *field, struct span text, struct capture *capture)
{
	const char *at = text.begin;

	(void)field;
	(void)capture;
	while (at < text.end && at - text.begin < WORD_MAX && (is_alnum(*at) || *at == '_'))
		at++;
	return at > text.begin ? at : NULL;
}

const struct field fields[] = {
	{ "status", read_number, &statuses, VALUE_STATUS, false },
	{ "status_words", read_spelling, &statuses, VALUE_STATUS, false },
	{ "any_status_words", read_spelling, &statuses, VALUE_STATUS, true },
	{ "syndrome", read_syndrome, NULL, VALUE_STATUS, false },
	{ "cqe", read_dump, NULL, VALUE_STATUS, false },
	{ "vendor", read_vendor, NULL, VALUE_VENDOR_ERROR, false },
	{ "vendor_hex", read_vendor_hex, NULL, VALUE_VENDOR_ERROR, false },
	{ "async_words", read_spelling, &async_events, VALUE_ASYNC_EVENT, false },
	{ "any_async_words", read_spelling, &async_events, VALUE_ASYNC_EVENT, true },
	{ "cm_event", read_number, &cm_events, VALUE_CM_EVENT, false },
	{ "cm_words", read_spelling, &cm_events, VALUE_CM_EVENT, true },
	{ "cm_status", read_cm_status, NULL, VALUE_REJECT_REASON, false },
	{ "reject_words", read_spelling, &reject_reasons, VALUE_REJECT_REASON, true },
	{ "call", read_spelling, &calls, VALUE_CALL, true },
	{ "errno", read_errno, NULL, VALUE_ERRNO, false },
	{ "errno_words", read_spelling, &errnos, VALUE_ERRNO, false },
	{ "result", read_result, NULL, VALUE_ERRNO, false },
	{ "number", read_number, NULL, VALUE_NUMBER, false },
	{ "subnet", read_subnet, NULL, VALUE_NUMBER, false },
	{ "word", skip_word, NULL, VALUE_NUMBER, false },
};

int field_find(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (strlen(fields[i].name) == length && memcmp(fields[i].name, name, length) == 0)
			return (int)i;
	return -1;
}
