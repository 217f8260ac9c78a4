/*
 * Picks the known word that is closest to a misspelt one, for "did you mean" messages. Set `given`,
 * offer each known word, and read `best`.
 */
#pragma once

struct suggestion {
	const char *given;
	const char *best; /* NULL until a close word is offered */
	unsigned int distance;
};

/* Of two words that are equally close, the first is kept. */
void suggestion_offer(struct suggestion *suggestion, const char *word);
