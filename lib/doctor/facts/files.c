/*
 * Reads sysfs and procfs. Bytes that are not printable ASCII are replaced here, so the facts never
 * hold them.
 */
#include "lib/doctor/facts/files.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

PRINTF_LIKE(3, 0) static int open_at(int folder, int flags, const char *format, va_list arguments)
{
	char path[PATH_MAX];

	if (vsnprintf(path, sizeof(path), format, arguments) >= (int)sizeof(path))
		return -1;
	return openat(folder, path, flags | O_RDONLY | O_CLOEXEC);
}

int folder_open(int parent, const char *format, ...)
{
	va_list arguments;
	int folder;

	va_start(arguments, format);
	folder = open_at(parent, O_DIRECTORY, format, arguments);
	va_end(arguments);
	return folder;
}

void folder_close(int folder)
{
	if (folder >= 0)
		close(folder);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

struct listing folder_list(int folder, const char *path)
{
	struct listing listing = { 0 };
	int count = scandirat(folder, path, &listing.entries, is_visible, versionsort);

	while (count > FOLDER_ENTRIES_MAX)
		free(listing.entries[--count]);
	listing.count = MAX(count, 0);
	return listing;
}

void listing_free(struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free(listing->entries[i]);
	free(listing->entries);
}

struct line file_line(int folder, const char *format, ...)
{
	struct line line = { "" };
	va_list arguments;
	int fd;

	va_start(arguments, format);
	fd = open_at(folder, 0, format, arguments);
	va_end(arguments);
	if (fd < 0)
		return line;
	if (read(fd, line.text, sizeof(line.text) - 1) > 0)
		line.text[strcspn(line.text, "\n")] = '\0';
	close(fd);
	text_make_printable(line.text);
	return line;
}

struct line file_link(int folder, const char *path)
{
	struct line line = { "" };
	char target[PATH_MAX] = "";

	if (readlinkat(folder, path, target, sizeof(target) - 1) > 0)
		TEXT_COPY(line.text, basename(target));
	text_make_printable(line.text);
	return line;
}

bool line_number(struct line line, uint64_t *number)
{
	if (!isdigit((unsigned char)line.text[0]))
		return false;
	*number = strtoull(line.text, NULL, line.text[1] == 'x' ? 16 : 10);
	return true;
}

uint64_t line_number_or_zero(struct line line)
{
	uint64_t number = 0;

	line_number(line, &number);
	return number;
}
