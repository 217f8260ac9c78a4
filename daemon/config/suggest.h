/* Finds the word that a misspelt one was meant to be. */
#pragma once

struct suggestion {
	const char *given;
	const char *best; /* NULL while nothing offered is close */
	unsigned int distance;
};

/* Of two words that are equally close, the first is kept. */
void suggestion_offer(struct suggestion *suggestion, const char *word);
