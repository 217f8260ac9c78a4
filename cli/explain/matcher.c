/*
 * Text slides through a window. There are no lines to overflow, and messages may be wrapped or
 * joined. Every format is indexed by the first KEY_SIZE characters of each text it can start with,
 * so most words cost one table look-up, however many formats there are. A match sees the same
 * surroundings wherever the window happens to be.
 */
#include "cli/explain/matcher.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/explain/lanes.h"
#include "cli/explain/pattern.h"

#define WINDOW_SIZE 65536
#define KEY_SIZE 4
#define HEAD_SIZE 8
#define STRIDE 64
#define BUCKET_BITS 14
#define LEADS_MAX 2048

struct lead {
	uint64_t head, head_mask; /* Its first bytes, folded: most words fail on these alone. */
	const struct step *start;
	const char *text;
	uint16_t length;
	uint16_t format;
	uint16_t bucket;
};

struct matcher {
	match_fn *callback;
	void *context;

	/* The index of each bucket's first lead, or 0. Entry 0 of the leads is unused. */
	uint16_t buckets[1 << BUCKET_BITS];
	struct lead leads[LEADS_MAX]; /* By bucket, and within one in the order of the table. */
	size_t lead_count;
	size_t indexing; /* The format whose leads are being added. */
	uint8_t folded[256];

	uint64_t window_offset;
	uint64_t error_end; /* Errors do not overlap: RNR_RETRY_EXC_ERR is not RETRY_EXC_ERR. */
	uint64_t newlines, soft_breaks; /* Before window[counted]. */
	size_t counted, searched, filled;
	char window[WINDOW_SIZE + STRIDE];

	struct pattern patterns[];
};

static uint64_t fold(const struct matcher *matcher, const char *text, size_t length)
{
	uint64_t folded = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < length; i++)
		folded |= (uint64_t)matcher->folded[(unsigned char)text[i]] << 8 * i;
	return folded;
}

static uint32_t bucket_of(const struct matcher *matcher, const char *text)
{
	return ((uint32_t)fold(matcher, text, KEY_SIZE) * 0x9e3779b1U) >> (32 - BUCKET_BITS);
}

static int add_lead(void *context, const struct step *start, const char *text, size_t length)
{
	struct matcher *matcher = context;
	size_t head_size = MIN(length, HEAD_SIZE);
	uint16_t bucket;
	size_t i;

	if (length < KEY_SIZE || !is_alnum(text[0]) || is_digit(text[0]) ||
	    matcher->lead_count + 1 == LEADS_MAX)
		return -EINVAL;
	bucket = bucket_of(matcher, text);
	for (i = ++matcher->lead_count; i > 1 && matcher->leads[i - 1].bucket > bucket; i--)
		matcher->leads[i] = matcher->leads[i - 1];
	matcher->leads[i] = (struct lead){
		.head = fold(matcher, text, head_size),
		.head_mask = UINT64_MAX >> 8 * (HEAD_SIZE - head_size),
		.start = start,
		.text = text,
		.length = length,
		.format = matcher->indexing,
		.bucket = bucket,
	};
	return 0;
}

int matcher_new(struct matcher **out, match_fn *callback, void *context)
{
	struct matcher *matcher =
		calloc(1, sizeof(*matcher) + format_count * sizeof(matcher->patterns[0]));
	int r = 0;

	if (!matcher)
		return -ENOMEM;
	matcher->callback = callback;
	matcher->context = context;
	for (int c = 0; c < 256; c++)
		matcher->folded[c] = c == '_' || is_blank(c) ? ' ' : to_lower(c);
	for (size_t i = 0; i < format_count && r == 0; i++) {
		matcher->indexing = i;
		r = pattern_compile(&matcher->patterns[i], formats[i].pattern);
		if (r == 0)
			r = pattern_each_lead(&matcher->patterns[i], add_lead, matcher);
	}
	if (r < 0) {
		free(matcher);
		return r;
	}
	for (size_t i = matcher->lead_count; i > 0; i--)
		matcher->buckets[matcher->leads[i].bucket] = i;
	*out = matcher;
	return 0;
}

void matcher_free(struct matcher *matcher)
{
	free(matcher);
}

struct span match_line(const struct match *match, ptrdiff_t reach)
{
	const char *at = match->text.begin, *found;
	struct span line = { at - MIN(reach, at - match->around.begin),
			     at + MIN(reach, match->around.end - at) };

	for (const char *mark = (const char[]){ '\n', SOFT_BREAK, '\0' }; *mark; mark++) {
		if ((found = memrchr(line.begin, *mark, at - line.begin)))
			line.begin = found + 1;
		if ((found = memchr(at, *mark, line.end - at)))
			line.end = found;
	}
	return line;
}

static bool starts_with_word(struct span text, const char *word)
{
	size_t length = strlen(word);
	bool prefix = word[length - 1] == '*';
	const char *end = match_words(word, length - prefix, text);

	return end && (prefix || end == text.end || !is_alnum(*end));
}

static bool has_word(struct span line, const char *const *words)
{
	uint32_t initials = 0;

	for (const char *const *word = words; *word; word++)
		initials |= 1U << (**word & 31);
	for (const char *at = line.begin; at < line.end; at++) {
		if (!(initials >> (*at & 31) & 1) || (at > line.begin && is_alnum(at[-1])))
			continue;
		for (const char *const *word = words; *word; word++)
			if (**word == to_lower(*at) &&
			    starts_with_word((struct span){ at, line.end }, *word))
				return true;
	}
	return false;
}

static bool has_context(const struct match *match)
{
	const struct format *format = match->format;
	struct span line;

	if (!format->near && !format->unless)
		return true;
	line = match_line(match, LOOK_BEHIND);
	return (!format->near || has_word(line, format->near)) &&
	       (!format->also_near || has_word(line, format->also_near)) &&
	       (!format->unless || !has_word(line, format->unless));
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

static void try_leads(struct matcher *matcher, size_t position, const struct lead *first)
{
	const struct lead *last = &matcher->leads[matcher->lead_count];
	const char *at = matcher->window + position;
	struct span ahead = { at, at + MIN(LOOK_AHEAD, matcher->filled - position) };
	uint64_t head = fold(matcher, at, HEAD_SIZE);
	const struct step *tried = NULL;
	struct match match;

	match.offset = matcher->window_offset + position;
	match.around = (struct span){ at - MIN(LOOK_BEHIND, position), ahead.end };
	for (const struct lead *lead = first; lead <= last && lead->bucket == first->bucket;
	     lead++) {
		bool is_error;

		if ((head & lead->head_mask) != lead->head || lead->start == tried)
			continue;
		is_error = formats[lead->format].role < ROLE_DETAIL;
		if ((is_error && match.offset < matcher->error_end) ||
		    !match_words(lead->text, lead->length, ahead))
			continue;
		tried = lead->start;
		match.format = &formats[lead->format];
		match.text.begin = at;
		match.text.end = pattern_match(lead->start, ahead, &match.capture);
		if (!match.text.end || !has_context(&match))
			continue;
		if (is_error)
			matcher->error_end = match.offset + (match.text.end - at);
		count_breaks_until(matcher, position);
		match.line = matcher->newlines + 1;
		match.message = matcher->newlines + matcher->soft_breaks;
		matcher->callback(matcher->context, &match);
		return;
	}
}

/* A bit for each of the next STRIDE bytes that is the first letter of a word. */
static uint64_t word_starts(const char *at, bool after_alnum)
{
	uint64_t letters = 0, digits = 0;

	for (int i = 0; i < STRIDE; i += LANES) {
		lanes c = lanes_load(at + i);

		letters |= (uint64_t)lanes_to_bits((c | 0x20) - 'a' < 26) << i;
		digits |= (uint64_t)lanes_to_bits(c - '0' < 10) << i;
	}
	return letters & ~((letters | digits) << 1 | after_alnum);
}

/* Tries every word that starts before the limit, which leaves room for a whole key. */
static void search(struct matcher *matcher, size_t limit)
{
	const char *window = matcher->window;

	for (size_t base = matcher->searched; base < limit; base += STRIDE) {
		uint64_t starts =
			word_starts(window + base, base > 0 && is_alnum(window[base - 1]));

		if (limit - base < STRIDE)
			starts &= (UINT64_C(1) << (limit - base)) - 1;
		for (; starts; starts &= starts - 1) {
			size_t at = base + __builtin_ctzll(starts);
			uint16_t first = matcher->buckets[bucket_of(matcher, window + at)];

			if (first)
				try_leads(matcher, at, &matcher->leads[first]);
		}
	}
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

	if (matcher->filled >= KEY_SIZE)
		search(matcher, matcher->filled - KEY_SIZE + 1);
	count_breaks_until(matcher, matcher->filled);
	lines = matcher->newlines +
		(matcher->filled && matcher->window[matcher->filled - 1] != '\n');
	matcher->window_offset = matcher->error_end = 0;
	matcher->newlines = matcher->soft_breaks = 0;
	matcher->counted = matcher->searched = matcher->filled = 0;
	return lines;
}
