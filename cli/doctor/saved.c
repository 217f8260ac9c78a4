/* Reports are read as streams, so they can come from pipes: --compare <(ssh a ...) <(ssh b ...). */
#include "cli/doctor/saved.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output.h"
#include "lib/doctor/facts/serialize.h"

static int write_text(const char *text, const char *path)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "we") : stdout;
	int error;

	if (!file)
		return errno;
	error = fprintf(file, "%s\n", text) < 0 ? errno : 0;
	if (file != stdout && fclose(file) && !error)
		error = errno;
	return error;
}

int saved_write(const struct facts *facts, const char *path)
{
	json_object *object = facts_to_json(facts);
	const char *text = json_render(object, true);
	int error = text ? write_text(text, path) : ENOMEM;

	json_object_put(object);
	return error ? complain(EXIT_USAGE, "cannot write %s: %s", path, strerror(error))
		     : EXIT_FINE;
}

/* Reads one byte more than the limit, so that the parser sees and refuses a larger file. */
static int read_text(char *text, size_t *size, const char *path)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	int error;

	if (!file)
		return errno;
	*size = fread(text, 1, FACTS_TEXT_MAX + 1, file);
	error = ferror(file) ? errno : 0;
	if (file != stdin)
		fclose(file);
	return error;
}

int saved_read(struct facts **out, const char *path)
{
	char *text = malloc(FACTS_TEXT_MAX + 1);
	struct read_error refusal;
	size_t size = 0;
	int error = text ? read_text(text, &size, path) : ENOMEM, status = EXIT_FINE;

	if (error)
		status = complain(EXIT_USAGE, "cannot read %s: %s", path, strerror(error));
	else if (facts_parse(out, text, size, &refusal))
		status = complain(EXIT_USAGE, "cannot use %s as a report: %s", path, refusal.text);
	else
		(*out)->parent_pid = 0; /* the pid may have been reused, so no fix may name it */
	free(text);
	return status;
}
