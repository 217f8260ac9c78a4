/* Implements the search for the stub, and the editing of LD_PRELOAD. */
#include "cli/run/environment.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"

/*
 * An installation may have been moved as a whole, as to a cluster's shared file system. Its own
 * folder of libraries is then preferred to the one that was configured.
 */
static bool find_moved_folder(char folder[PATH_MAX])
{
	const size_t bindir_length = strlen("/" BINDIR);
	char program[PATH_MAX], *end;

	if (RUN_LIBRARY_DIR[0] == '/' || !realpath("/proc/self/exe", program))
		return false;
	end = strrchr(program, '/');
	if ((size_t)(end - program) < bindir_length ||
	    memcmp(end - bindir_length, "/" BINDIR, bindir_length) != 0)
		return false;
	*(end - bindir_length) = '\0';
	return snprintf(folder, PATH_MAX, "%s/" RUN_LIBRARY_DIR, program) < PATH_MAX &&
	       !access(folder, F_OK);
}

char *stub_path(void)
{
	char folder[PATH_MAX], *path;

	require_memory(asprintf(&path, "%s/" STUB_FILE,
				find_moved_folder(folder) ? folder : RUN_LIBRARY_PATH) >= 0);
	return path;
}

char *preload_list(const char *stub, const char *inherited)
{
	char *entries = strdup(inherited ? inherited : ""), *rest = entries, *list, *entry;
	size_t size;

	require_memory(entries);
	size = strlen(stub) + strlen(entries) + sizeof(":");
	list = malloc(size);
	require_memory(list);
	text_copy(list, size, stub);
	/* Another installation's stub is dropped too: a process can have only one layer. */
	while ((entry = strsep(&rest, " :")))
		if (entry[0] && strcmp(basename(entry), STUB_FILE) != 0)
			text_append(list, size, ":%s", entry);
	free(entries);
	return list;
}
