/* Reads the one-line files of sysfs and procfs, relative to an open directory. */
#pragma once

#include <dirent.h>
#include <stdbool.h>

#include "lib/base/util.h"

#define FOLDER_ENTRIES_MAX 4096

/* The text is empty if the file cannot be read. That is normal: sysfs refuses many reads. */
struct line {
	char text[128];
};

struct listing {
	struct dirent **entries;
	size_t count;
};

/* Returns a descriptor, or -1, which the other functions treat as an empty directory. */
int folder_open(int parent, const char *format, ...) PRINTF_LIKE(2, 3);
void folder_close(int folder);
/* Lists in natural order, so that mlx5_2 comes before mlx5_10. */
struct listing folder_list(int folder, const char *path);
void listing_free(struct listing *listing);

struct line file_line(int folder, const char *format, ...) PRINTF_LIKE(2, 3);
/* The last part of a symbolic link's target. */
struct line file_link(int folder, const char *path);
/* Parses the decimal or 0x number that starts the line. Leaves *number alone if there is none. */
bool line_number(struct line line, uint64_t *number);
uint64_t line_number_or_zero(struct line line);
