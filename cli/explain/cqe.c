/* Implements the search for the last row of a CQE dump. */
#include "cli/explain/cqe.h"

#define ROW_SIZE 16
#define ROWS 4
#define LAST_ROW (ROW_SIZE * (ROWS - 1))
#define VENDOR_ERROR_BYTE 54
#define SYNDROME_BYTE 55
#define OPCODE_BYTE 63
#define OPCODE_REQUESTER_ERROR 0xd
#define OPCODE_RESPONDER_ERROR 0xe

/* Returns -1 for anything but a hex digit. */
static int hex_value(char c)
{
	if (is_digit(c))
		return c - '0';
	return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? to_lower(c) - 'a' + 10 : -1;
}

static bool is_last_row(const uint8_t row[ROW_SIZE])
{
	int opcode = row[OPCODE_BYTE - LAST_ROW] >> 4;

	return (opcode == OPCODE_REQUESTER_ERROR || opcode == OPCODE_RESPONDER_ERROR) &&
	       status_of_syndrome(row[SYNDROME_BYTE - LAST_ROW]) != ABSENT;
}

/* Unlike data, an offset or a part of a timestamp is followed by punctuation. */
static bool is_data(const char *word, const char *end, struct span text)
{
	if (end - word != 2 && end - word != 8)
		return false;
	for (const char *at = word; at < end; at++)
		if (hex_value(*at) < 0)
			return false;
	return end == text.end || is_blank(*end) || *end == '"';
}

const char *cqe_read(struct span text, struct capture *capture)
{
	uint8_t row[ROW_SIZE] = { 0 };
	size_t filled = 0, rows = 0;
	ptrdiff_t width = 0;

	for (const char *at = text.begin; at < text.end;) {
		const char *word = at;

		while (at < text.end && is_alnum(*at))
			at++;
		if (at == word) {
			at++;
			continue;
		}
		if (!is_data(word, at, text)) {
			filled = 0;
			continue;
		}
		if (at - word != width)
			filled = 0;
		width = at - word;
		for (; word < at; word += 2)
			row[filled++] = hex_value(word[0]) * 16 + hex_value(word[1]);
		if (filled < ROW_SIZE)
			continue;
		filled = 0;
		if (++rows >= ROWS && is_last_row(row)) {
			int status = status_of_syndrome(row[SYNDROME_BYTE - LAST_ROW]);

			capture->values[VALUE_VENDOR_ERROR] = row[VENDOR_ERROR_BYTE - LAST_ROW];
			return capture_store(capture, VALUE_STATUS, status, FORM_DUMP) ? at : NULL;
		}
	}
	return NULL;
}
