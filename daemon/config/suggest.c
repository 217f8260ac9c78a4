/* A word is close if few edits separate it from the given one, or if one contains the other. */
#include "daemon/config/suggest.h"

#include <stdbool.h>
#include <string.h>

#include "lib/base/util.h"

#define WORD_MAX 40
#define PART_MIN 3

/* Counts the fewest insertions, deletions, replacements and swaps of adjacent letters. */
static unsigned int edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned int cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_length; i++)
		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
					 cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
	const char *given = suggestion->given;
	size_t given_length = strlen(given), length = strlen(word);
	unsigned int distance;
	bool part;

	if (given_length > WORD_MAX || length > WORD_MAX)
		return;
	distance = edit_distance(given, given_length, word, length);
	part = MIN(given_length, length) >= PART_MIN &&
	       (strstr(word, given) || strstr(given, word));
	if ((part || distance <= MAX(length / 3, 1)) &&
	    (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = word;
		suggestion->distance = distance;
	}
}
