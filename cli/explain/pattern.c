/*
 * A pattern is compiled to a short program for a backtracking matcher. Each alternative but the
 * last starts with a fork to the next, and ends with a jump past them all. The depth is bounded by
 * the program's length, and the time by GAP_MAX, since a pattern has at most one gap.
 */
#include "cli/explain/pattern.h"

#include <errno.h>
#include <string.h>

struct compiler {
	struct step *next, *limit;
	const char *source;
};

static struct step *emit(struct compiler *compiler, struct step step)
{
	if (compiler->next == compiler->limit)
		return NULL;
	*compiler->next = step;
	return compiler->next++;
}

/* Compiles up to the end of the source, or to one of the stops. */
static int compile_sequence(struct compiler *compiler, const char *stops)
{
	while (*compiler->source && !strchr(stops, *compiler->source)) {
		const char *at = compiler->source;
		struct step step = { .type = *at == '~' ? STEP_SEPARATORS : STEP_GAP };
		size_t length = 1;

		if (*at == '{') {
			int field = field_find(at + 1, strcspn(at + 1, "}"));

			length = strcspn(at, "}") + 1;
			if (field < 0 || at[length - 1] != '}')
				return -EINVAL;
			step = (struct step){ .type = STEP_FIELD, .size = field };
		} else if (*at != '~' && *at != '*') {
			length = strcspn(at, "{~*<|>");
			step = (struct step){ STEP_TEXT, length, at };
		}
		if (length == 0 || !emit(compiler, step))
			return -EINVAL;
		compiler->source += length;
	}
	return 0;
}

static int compile_choice(struct compiler *compiler)
{
	struct step *first = compiler->next;

	while (*compiler->source++ != '>') {
		bool is_last = compiler->source[strcspn(compiler->source, "|>")] != '|';
		struct step *fork =
			is_last ? NULL : emit(compiler, (struct step){ .type = STEP_FORK });

		if (compile_sequence(compiler, "|>") < 0 || !*compiler->source)
			return -EINVAL;
		if (is_last)
			continue;
		if (!fork || !emit(compiler, (struct step){ .type = STEP_JUMP }))
			return -EINVAL;
		fork->size = compiler->next - fork;
	}
	for (struct step *step = first; step < compiler->next; step++)
		if (step->type == STEP_JUMP)
			step->size = compiler->next - step;
	return 0;
}

int pattern_compile(struct pattern *pattern, const char *source)
{
	struct compiler compiler = { pattern->steps, pattern->steps + PATTERN_STEPS_MAX, source };
	int r = strchr(source, '*') == strrchr(source, '*') ? 0 : -EINVAL;

	while (r == 0 && *compiler.source)
		r = *compiler.source == '<' ? compile_choice(&compiler)
					    : compile_sequence(&compiler, "<");
	return r == 0 && emit(&compiler, (struct step){ .type = STEP_END }) ? 0 : -EINVAL;
}

static bool is_separator(char c)
{
	return is_blank(c) || c == ':' || c == '=' || c == ',' || c == ';' || c == '(' ||
	       c == ')' || c == '"' || c == '\'';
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

static const char *match(const struct step *step, struct span text, struct capture *capture);

/* Leaves the capture as it was if the steps do not match. */
static const char *attempt(const struct step *step, struct span text, struct capture *capture)
{
	struct capture trial;
	const char *end;

	if (step->type == STEP_TEXT && !match_words(step->text, step->size, text))
		return NULL;
	trial = *capture;
	end = match(step, text, &trial);
	if (end)
		*capture = trial;
	return end;
}

static const char *match_gap(const struct step *rest, struct span text, struct capture *capture)
{
	for (const char *at = text.begin; at < text.end && at - text.begin <= GAP_MAX; at++) {
		const char *end;

		if (!is_inside_word(at, text) &&
		    (end = attempt(rest, (struct span){ at, text.end }, capture)))
			return end;
		if (is_break(*at))
			break;
	}
	return NULL;
}

static const char *match(const struct step *step, struct span text, struct capture *capture)
{
	while (text.begin) {
		const char *end;

		switch (step->type) {
		case STEP_END:
			return is_inside_word(text.begin, text) ? NULL : text.begin;
		case STEP_GAP:
			return match_gap(step + 1, text, capture);
		case STEP_FORK:
			end = attempt(step + 1, text, capture);
			if (end)
				return end;
			step += step->size;
			continue;
		case STEP_JUMP:
			step += step->size;
			continue;
		case STEP_TEXT:
			text.begin = match_words(step->text, step->size, text);
			break;
		case STEP_SEPARATORS:
			text.begin = skip_separators(text);
			break;
		case STEP_FIELD:
			text.begin = fields[step->size].read(&fields[step->size], text, capture);
			break;
		}
		step++;
	}
	return NULL;
}

const char *pattern_match(const struct step *start, struct span text, struct capture *capture)
{
	capture_clear(capture);
	return match(start, text, capture);
}

static int each_spelling(const struct step *step, lead_fn *callback, void *context)
{
	const struct field *field = &fields[step->size];
	int r = field->table ? 0 : -EINVAL;

	for (size_t i = 0; r == 0 && i < field->table->count * SPELLINGS_MAX; i++) {
		const struct code *code = &field->table->codes[i / SPELLINGS_MAX];
		const char *sure = code->spellings[i % SPELLINGS_MAX];
		const char *vague = code->vague[i % SPELLINGS_MAX];

		if (sure)
			r = callback(context, step, sure, strlen(sure));
		if (vague && field->vague && r == 0)
			r = callback(context, step, vague, strlen(vague));
	}
	return r;
}

static int each_lead(const struct step *step, lead_fn *callback, void *context)
{
	for (; step->type == STEP_FORK; step += step->size) {
		int r = each_lead(step + 1, callback, context);

		if (r < 0)
			return r;
	}
	if (step->type == STEP_FIELD)
		return each_spelling(step, callback, context);
	return step->type == STEP_TEXT ? callback(context, step, step->text, step->size) : -EINVAL;
}

int pattern_each_lead(const struct pattern *pattern, lead_fn *callback, void *context)
{
	return each_lead(pattern->steps, callback, context);
}
