/*
 * Lists of hosts, as operators write them:
 *
 *	gpu1,gpu2 192.0.2.7	names or addresses, separated by commas or blanks
 *	gpu[001-128,200]	Slurm's ranges; a name may have several, as in rack[1-4]n[01-16]
 *	@FILE			a file of such lists
 *
 * In a file, '#' starts a comment, and words such as slots=8 are ignored, so the host files of
 * Open MPI can be used. A file cannot name another file. A list keeps its order, and has each name
 * once, whatever its case.
 */
#pragma once

#include <stddef.h>

#include "lib/base/table.h"

#define HOST_LIST_MAX 16384
#define HOST_LIST_NAME_SIZE 256
#define HOST_LIST_FILE_SIZE_MAX (4 << 20)

/* A zeroed struct is an empty list. */
struct host_list {
	const char **names;
	size_t count;
	struct table index;
};

struct host_list_error {
	char text[512];
};

/*
 * Appends the hosts that `text` names. Returns 0, or a negative errno with a sentence in `error`,
 * and then the list is unchanged. Blank text adds nothing, but a file with no host is an error.
 */
int host_list_parse(struct host_list *list, const char *text, struct host_list_error *error);
/* The same for one file, whose path may have blanks and commas. */
int host_list_read(struct host_list *list, const char *path, struct host_list_error *error);
/* Appends one name, and expands nothing. It returns the same as host_list_parse(). */
int host_list_add(struct host_list *list, const char *name, struct host_list_error *error);
/* Leaves an empty list. */
void host_list_clear(struct host_list *list);

/*
 * Writes names in their order, with ranges where neighbours differ only in their last number. If
 * they do not all fit, the text ends with "and N more". `size` is at least 32.
 */
void host_names_format(char *text, size_t size, const char *const *names, size_t count);
