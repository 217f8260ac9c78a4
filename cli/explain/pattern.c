/*
 * A backtracking matcher. Compiling only replaces each {field} with one byte. Its depth is bounded
 * by the pattern's length, and its time by GAP_MAX, since a pattern has at most one gap.
 */
#include "cli/explain/pattern.h"

#include <errno.h>
#include <string.h>

#define FIELD_BASE 0x80

int pattern_compile(struct pattern *pattern, const char *source)
{
	size_t size = 0;
	bool in_choice = false;

	if (strchr(source, '*') != strrchr(source, '*'))
		return -EINVAL;
	for (const char *at = source; *at; at++) {
		char c = to_lower(*at);

		if (size == PATTERN_MAX - 1 || (in_choice && strchr("<{*", c)))
			return -EINVAL;
		if (c == '{') {
			const char *close = strchr(at, '}');
			int field = close ? field_find(at + 1, close - at - 1) : -1;

			if (field < 0)
				return -EINVAL;
			c = (char)(FIELD_BASE + field);
			at = close;
		} else if (c == '<' || c == '>') {
			in_choice = c == '<';
		}
		pattern->code[size++] = c;
	}
	pattern->code[size] = '\0';
	return in_choice ? -EINVAL : 0;
}

static const struct field *as_field(char code)
{
	return (unsigned char)code >= FIELD_BASE ? &fields[(unsigned char)code - FIELD_BASE] : NULL;
}

static size_t text_length(const char *code, bool in_choice)
{
	size_t n = 0;

	while (code[n] && !as_field(code[n]) && code[n] != '~' && code[n] != '*' &&
	       code[n] != '<' && !(in_choice && (code[n] == '|' || code[n] == '>')))
		n++;
	return n;
}

static bool is_separator(char c)
{
	return is_blank(c) || c == ':' || c == '=' || c == ',' || c == ';' || c == '(' ||
	       c == ')' || c == '[' || c == '"' || c == '\'';
}

static const char *skip_separators(struct span text)
{
	const char *at = text.begin;

	while (at < text.end && at - text.begin < SEPARATOR_MAX && is_separator(*at))
		at++;
	return at;
}

static bool is_inside_word(const char *at, struct span text)
{
	return at < text.end && is_alnum(at[0]) && is_alnum(at[-1]);
}

static const char *match(const char *code, struct span text, struct capture *capture);

/* Leaves the capture as it was if the rest does not match. */
static const char *attempt(const char *code, struct span text, struct capture *capture)
{
	struct capture trial = *capture;
	const char *end = match(code, text, &trial);

	if (end)
		*capture = trial;
	return end;
}

static const char *match_alternative(const char *code, struct span text)
{
	while (text.begin && *code != '|' && *code != '>') {
		size_t length = text_length(code, true);

		text.begin = length ? match_words(code, length, text) : skip_separators(text);
		code += length ? length : 1;
	}
	return text.begin;
}

static const char *match_choice(const char *code, struct span text, struct capture *capture)
{
	const char *rest = strchr(code, '>') + 1;

	while (code < rest) {
		const char *end = match_alternative(code, text);

		if (end && (end = attempt(rest, (struct span){ end, text.end }, capture)))
			return end;
		while (*code != '|' && *code != '>')
			code++;
		code++;
	}
	return NULL;
}

static const char *match_gap(const char *rest, struct span text, struct capture *capture)
{
	bool any_start = text_length(rest, false) == 0;

	for (const char *at = text.begin; at < text.end && at - text.begin <= GAP_MAX; at++) {
		const char *end;

		if ((any_start || to_lower(*at) == *rest) && !is_inside_word(at, text) &&
		    (end = attempt(rest, (struct span){ at, text.end }, capture)))
			return end;
		if (is_break(*at))
			break;
	}
	return NULL;
}

static const char *match(const char *code, struct span text, struct capture *capture)
{
	while (*code && text.begin) {
		const struct field *field = as_field(*code);
		size_t length = 1;

		if (*code == '<')
			return match_choice(code + 1, text, capture);
		if (*code == '*')
			return match_gap(code + 1, text, capture);
		if (field) {
			text.begin = field->read(field, text, capture);
		} else if (*code == '~') {
			text.begin = skip_separators(text);
		} else {
			length = text_length(code, false);
			text.begin = match_words(code, length, text);
		}
		code += length;
	}
	return text.begin && !is_inside_word(text.begin, text) ? text.begin : NULL;
}

const char *pattern_match(const struct pattern *pattern, struct span text, struct capture *capture)
{
	capture_clear(capture);
	return match(pattern->code, text, capture);
}

int pattern_each_lead(const struct pattern *pattern,
		      int (*callback)(void *context, const char *lead, size_t length),
		      void *context)
{
	const char *code = pattern->code;
	const struct field *field = as_field(*code);
	int r = 0;

	if (*code == '<') {
		for (; *code != '>' && r == 0; code += strcspn(code, "|>")) {
			code++;
			r = callback(context, code, text_length(code, true));
		}
		return r;
	}
	if (!field)
		return callback(context, code, text_length(code, false));
	if (!field->table)
		return -EINVAL;
	for (size_t i = 0; i < field->table->count * SPELLINGS_MAX && r == 0; i++) {
		const struct code *entry = &field->table->codes[i / SPELLINGS_MAX];
		const char *sure = entry->spellings[i % SPELLINGS_MAX];
		const char *vague = entry->vague[i % SPELLINGS_MAX];

		if (sure)
			r = callback(context, sure, strlen(sure));
		if (vague && field->vague && r == 0)
			r = callback(context, vague, strlen(vague));
	}
	return r;
}
