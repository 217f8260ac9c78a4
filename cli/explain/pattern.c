/* Implements the expansion of a pattern into a regular expression, and the calls into PCRE2. */
#include "cli/explain/pattern.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/explain/cqe.h"

#define WORD_BOUNDARY "(?!(?<=[[:alnum:]])[[:alnum:]])"
#define SPELLING_LENGTH_MAX 48

static const char operators[] = "~*<|>{";
static const char *const expansions[] = {
	['~'] = "[\\s:=,;()\"']{0,6}+",
	['*'] = ("[^\\n\\x0b]{0,320}?" WORD_BOUNDARY),
	['<'] = "(?:",
	['|'] = "|",
	['>'] = ")",
};

static pcre2_match_data *match_data;

static void expand_text(FILE *regex, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (i > 0 && text[i] != ' ')
			fputs("\\n?", regex);
		if (text[i] == ' ' || text[i] == '_')
			fputs(text[i] == ' ' ? "\\s" : "[_\\s]", regex);
		else
			fprintf(regex, is_alnum(text[i]) ? "%c" : "\\%c", text[i]);
	}
}

/* The longest spelling comes first, so that ibv_reg_mr_iova is not read as ibv_reg_mr. */
static void expand_spellings(FILE *regex, const struct field *field)
{
	fputs("((?>(?:(*FAIL)", regex);
	for (size_t length = SPELLING_LENGTH_MAX; length > 0; length--) {
		struct spelling spelling = { 0 };

		while (field_next_spelling(field, &spelling)) {
			if (strlen(spelling.text) == length) {
				fputc('|', regex);
				expand_text(regex, spelling.text, length);
			}
		}
	}
	fputs(")(?![[:alnum:]])))", regex);
}

static int expand(FILE *regex, const char *source, struct pattern *pattern)
{
	fputs("(?<![[:alnum:]])(?:", regex);
	while (*source) {
		size_t length = strcspn(source, operators);

		if (length) {
			expand_text(regex, source, length);
			source += length;
		} else if (*source != '{') {
			fputs(expansions[(unsigned char)*source++], regex);
		} else {
			const char *close = strchr(source, '}');
			const struct field *field =
				close ? field_find(source + 1, close - source - 1) : NULL;

			if (!field || pattern->field_count == PATTERN_FIELDS_MAX)
				return -EINVAL;
			pattern->fields[pattern->field_count++] = field;
			if (field->regex)
				fputs(field->regex, regex);
			else
				expand_spellings(regex, field);
			source = close + 1;
		}
	}
	fputs(")" WORD_BOUNDARY, regex);
	return 0;
}

int pattern_compile(struct pattern *pattern, const char *source, bool anchored)
{
	struct pattern compiled = { 0 };
	size_t size, error_offset;
	char *text = NULL;
	FILE *regex;
	int r, error;

	if (!match_data && !(match_data = pcre2_match_data_create(PATTERN_FIELDS_MAX + 1, NULL)))
		return -ENOMEM;
	regex = open_memstream(&text, &size);
	if (!regex)
		return -ENOMEM;
	r = expand(regex, source, &compiled);
	if (fclose(regex) != 0)
		r = -ENOMEM;
	if (r == 0)
		compiled.code = pcre2_compile((PCRE2_SPTR)text, size,
					      PCRE2_CASELESS | (anchored ? PCRE2_ANCHORED : 0),
					      &error, &error_offset, NULL);
	free(text);
	if (!compiled.code)
		return r < 0 ? r : -EINVAL;
	/* Where this fails, PCRE2 interprets the expression instead. */
	pcre2_jit_compile(compiled.code, PCRE2_JIT_COMPLETE);
	*pattern = compiled;
	return 0;
}

static int run(const struct pattern *pattern, struct span text, uint32_t options)
{
	return pcre2_match(pattern->code, (PCRE2_SPTR)text.begin, text.end - text.begin, 0, options,
			   match_data, NULL);
}

const char *pattern_match(const struct pattern *pattern, struct span text, struct capture *capture)
{
	int groups = run(pattern, text, 0);
	const size_t *offsets;

	if (groups <= 0)
		return NULL;
	offsets = pcre2_get_ovector_pointer(match_data);
	capture_clear(capture);
	for (int i = 1; i < groups; i++) {
		const struct field *field = pattern->fields[i - 1];
		size_t begin = offsets[2 * i], end = offsets[2 * i + 1];

		if (begin == PCRE2_UNSET)
			continue;
		if (field->is_dump)
			return cqe_read((struct span){ text.begin + end, text.end }, capture);
		if (field->read &&
		    !field->read(field, (struct span){ text.begin + begin, text.begin + end },
				 capture))
			return NULL;
	}
	return text.begin + offsets[1];
}

struct span pattern_find(const struct pattern *pattern, struct span text)
{
	const size_t *offsets = pcre2_get_ovector_pointer(match_data);

	if (run(pattern, text, 0) <= 0)
		return (struct span){ 0 };
	return (struct span){ text.begin + offsets[0], text.begin + offsets[1] };
}

bool pattern_accepts_prefix(const struct pattern *pattern, struct span prefix)
{
	return run(pattern, prefix, PCRE2_PARTIAL_HARD) != PCRE2_ERROR_NOMATCH;
}
