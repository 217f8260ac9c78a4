/* Implements fuzz.h, and writes the seeds into the corpus when libFuzzer starts. */
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *corpus;

void fuzz_fail(const char *condition, const char *file, int line)
{
	printf("%s:%d: this does not hold: %s\n", file, line, condition);
	fflush(stdout);
	abort();
}

bool is_plain(const char *text, size_t size, bool newlines)
{
	for (size_t i = 0; i < size; i++)
		if ((text[i] < ' ' || text[i] > '~') && !(newlines && text[i] == '\n'))
			return false;
	return true;
}

void seed_add(const void *bytes, size_t size)
{
	static unsigned int count;
	char path[PATH_MAX];
	FILE *file;

	if (!corpus)
		return;
	snprintf(path, sizeof(path), "%s/seed-%u", corpus, ++count);
	file = fopen(path, "w");
	ENSURE(file && fwrite(bytes, 1, size, file) == size && !fclose(file));
}

void seed_add_text(const char *text)
{
	seed_add(text, strlen(text));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct stat status;

	for (int i = 1; i < *argc && !corpus; i++)
		if (!stat((*argv)[i], &status) && S_ISDIR(status.st_mode))
			corpus = (*argv)[i];
	fuzz_seeds();
	return 0;
}
