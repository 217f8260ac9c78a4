/* Implements the sliding window, and the choice of a format at the start of each word. */
#include "cli/explain/matcher.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/explain/prefilter.h"

#define WINDOW_SIZE 65536

struct matcher {
	match_fn *callback;
	void *context;
	struct prefilter prefilter;
	bool is_letter[256], is_alnum[256];

	bool has_error; /* In any stream. Suspects are then not shown, and are slow to look for. */
	uint64_t window_offset;
	uint64_t error_end; /* Errors do not overlap: RNR_RETRY_EXC_ERR is not RETRY_EXC_ERR. */
	uint64_t newlines, soft_breaks; /* The counts before window[counted]. */
	size_t counted, searched, filled;
	char window[WINDOW_SIZE];
	uint16_t word_starts[WINDOW_SIZE];
};

/* The table of formats is compiled once, and stays until the process ends. */
static struct pattern patterns[FORMATS_MAX], message_prefix;
static struct {
	struct pattern near, also_near, unless, unless_within;
} conditions[FORMATS_MAX];

static int compile_once(struct pattern *pattern, const char *source, bool anchored)
{
	return source && !pattern->code ? pattern_compile(pattern, source, anchored) : 0;
}

int matcher_new(struct matcher **out, match_fn *callback, void *context)
{
	struct matcher *matcher;

	for (size_t i = 0; i < format_count; i++) {
		int r = compile_once(&patterns[i], formats[i].pattern, true);

		r = r ?: compile_once(&conditions[i].near, formats[i].near, false);
		r = r ?: compile_once(&conditions[i].also_near, formats[i].also_near, false);
		r = r ?: compile_once(&conditions[i].unless, formats[i].unless, false);
		r = r
			    ?: compile_once(&conditions[i].unless_within, formats[i].unless_within,
					    false);
		r = r ?: compile_once(&message_prefix, message_start, false);
		if (r < 0)
			return r;
	}
	matcher = calloc(1, sizeof(*matcher));
	if (!matcher)
		return -ENOMEM;
	matcher->callback = callback;
	matcher->context = context;
	for (int c = 0; c < 256; c++) {
		matcher->is_letter[c] = is_letter(c);
		matcher->is_alnum[c] = is_alnum(c);
	}
	prefilter_init(&matcher->prefilter, patterns, format_count);
	*out = matcher;
	return 0;
}

void matcher_free(struct matcher *matcher)
{
	free(matcher);
}

struct span match_line(const struct match *match, ptrdiff_t distance)
{
	const char *at = match->text.begin, *found;
	struct span line = { at - MIN(distance, at - match->around.begin),
			     at + MIN(distance, match->around.end - at) };

	for (const char *mark = (const char[]){ '\n', SOFT_BREAK, '\0' }; *mark; mark++) {
		if ((found = memrchr(line.begin, *mark, at - line.begin)))
			line.begin = found + 1;
		if ((found = memchr(at, *mark, line.end - at)))
			line.end = found;
	}
	return line;
}

static bool has(struct span text, const struct pattern *words)
{
	struct capture unused;

	return pattern_match(words, text, &unused) != NULL;
}

/* Ranks write into one another's lines, and a log may have been joined into one. */
static struct span message_at(struct span line, const char *at)
{
	struct span message = line, prefix;

	while ((prefix = pattern_find(&message_prefix, line)).begin && prefix.begin <= at) {
		message.begin = prefix.begin;
		line.begin = prefix.end;
	}
	message.end = prefix.begin ?: line.end;
	return message;
}

static bool is_within(struct span line, const char *at, const struct pattern *phrases)
{
	struct span phrase;

	while ((phrase = pattern_find(phrases, line)).begin && phrase.end <= at)
		line.begin = phrase.end;
	return phrase.begin && phrase.begin <= at;
}

static bool meets_conditions(const struct match *match, size_t row)
{
	const struct format *format = &formats[row];
	const char *at = match->text.begin;
	struct span line;

	if (!format->near && !format->also_near && !format->unless && !format->unless_within)
		return true;
	line = match_line(match, LOOK_BEHIND);
	return (!format->near || has(line, &conditions[row].near)) &&
	       (!format->also_near || has(line, &conditions[row].also_near)) &&
	       (!format->unless || !has(message_at(line, at), &conditions[row].unless)) &&
	       (!format->unless_within || !is_within(line, at, &conditions[row].unless_within));
}

static uint64_t count_byte(const char *at, const char *end, char c)
{
	uint64_t count = 0;

	for (; (at = memchr(at, c, end - at)); at++)
		count++;
	return count;
}

static void count_breaks_until(struct matcher *matcher, size_t position)
{
	const char *from = matcher->window + matcher->counted, *to = matcher->window + position;

	matcher->newlines += count_byte(from, to, '\n');
	matcher->soft_breaks += count_byte(from, to, SOFT_BREAK);
	matcher->counted = position;
}

/* Reports the first format in the table that matches at the position, if any does. */
static void try_formats(struct matcher *matcher, size_t position)
{
	const char *at = matcher->window + position;
	struct span ahead = { at, at + MIN(LOOK_AHEAD, matcher->filled - position) };
	const struct candidates *candidates = prefilter_find(&matcher->prefilter, ahead);

	for (size_t i = 0; i < candidates->count; i++) {
		size_t row = candidates->patterns[i];
		bool is_error = formats[row].role < ROLE_DETAIL;
		struct match match;

		match.offset = matcher->window_offset + position;
		if (is_error && match.offset < matcher->error_end)
			continue;
		if (matcher->has_error && formats[row].role == ROLE_SUSPECT && !formats[row].clue)
			continue;
		match.format = &formats[row];
		match.around = (struct span){ at - MIN(LOOK_BEHIND, position), ahead.end };
		match.text =
			(struct span){ at, pattern_match(&patterns[row], ahead, &match.capture) };
		if (!match.text.end || !meets_conditions(&match, row))
			continue;
		if (is_error)
			matcher->error_end = match.offset + (match.text.end - at);
		matcher->has_error |= is_error;
		count_breaks_until(matcher, position);
		match.line = matcher->newlines + 1;
		match.message = matcher->newlines + matcher->soft_breaks;
		matcher->callback(matcher->context, &match);
		return;
	}
}

/* Tries every word that starts with a letter before the limit. */
static void search(struct matcher *matcher, size_t limit)
{
	const unsigned char *window = (unsigned char *)matcher->window;
	size_t count = 0;
	bool in_word = matcher->searched > 0 && is_alnum(window[matcher->searched - 1]);

	/* This loop sees every byte, so it uses tables and has no branch to mispredict. */
	for (size_t i = matcher->searched; i < limit; i++) {
		matcher->word_starts[count] = i;
		count += matcher->is_letter[window[i]] > in_word;
		in_word = matcher->is_alnum[window[i]];
	}
	for (size_t i = 0; i < count; i++)
		try_formats(matcher, matcher->word_starts[i]);
	matcher->searched = limit;
}

static void slide(struct matcher *matcher)
{
	size_t dropped = matcher->searched - LOOK_BEHIND;

	count_breaks_until(matcher, matcher->searched);
	matcher->filled -= dropped;
	memmove(matcher->window, matcher->window + dropped, matcher->filled);
	matcher->window_offset += dropped;
	matcher->counted = matcher->searched = LOOK_BEHIND;
}

void matcher_write(struct matcher *matcher, const char *text, size_t size)
{
	while (size) {
		size_t taken = MIN(size, WINDOW_SIZE - matcher->filled);

		memcpy(matcher->window + matcher->filled, text, taken);
		matcher->filled += taken;
		text += taken;
		size -= taken;
		if (matcher->filled == WINDOW_SIZE) {
			search(matcher, WINDOW_SIZE - LOOK_AHEAD);
			slide(matcher);
		}
	}
}

uint64_t matcher_finish(struct matcher *matcher)
{
	uint64_t lines;

	search(matcher, matcher->filled);
	count_breaks_until(matcher, matcher->filled);
	lines = matcher->newlines +
		(matcher->filled && matcher->window[matcher->filled - 1] != '\n');
	matcher->window_offset = matcher->error_end = 0;
	matcher->newlines = matcher->soft_breaks = 0;
	matcher->counted = matcher->searched = matcher->filled = 0;
	return lines;
}
