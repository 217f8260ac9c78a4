/* Builds a journal entry and sends it without blocking. See journal.h. */
#include "daemon/log/journal.h"

#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define FIELD_NAME_SIZE 65

struct entry {
	char bytes[8192];
	size_t size;
};

bool journal_is_ours(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &status))
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return !strcmp(stream, ours);
}

/*
 * Newlines are replaced, so that a value cannot inject a field. A field that does not fit is left
 * out.
 */
static void add_field(struct entry *entry, const char *name, const char *value)
{
	size_t room = sizeof(entry->bytes) - entry->size;
	size_t length = snprintf(entry->bytes + entry->size, room, "%s=%s", name, value);

	if (length >= room)
		return;
	text_make_printable(entry->bytes + entry->size);
	entry->size += length;
	entry->bytes[entry->size++] = '\n';
}

static void add_members(struct entry *entry, const char *prefix, json_object *object)
{
	json_object_object_foreach(object, key, value) {
		char name[FIELD_NAME_SIZE];

		if (!value || snprintf(name, sizeof(name), "%s_%s", prefix, key) >= FIELD_NAME_SIZE)
			continue;
		for (char *c = name; *c; c++)
			*c = toupper((unsigned char)*c);
		if (json_object_is_type(value, json_type_object))
			add_members(entry, name, value);
		else if (strcmp(name, "RDMAD_MESSAGE") != 0 && strcmp(name, "RDMAD_TIME") != 0)
			add_field(entry, name, json_object_get_string(value) ?: "");
	}
}

int journal_send(const struct log_kind *kind, const char *message, json_object *fields)
{
	static const struct sockaddr_un journal = { AF_UNIX, "/run/systemd/journal/socket" };
	/* The socket stays open, so that running out of fds can still be logged. */
	static int fd = -1;
	struct entry entry = { .size = 0 };

	if (fd < 0)
		fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	add_field(&entry, "MESSAGE", message);
	add_field(&entry, "PRIORITY", (char[]){ '0' + kind->priority, '\0' });
	add_field(&entry, "SYSLOG_IDENTIFIER", "rdmad");
	if (kind->id)
		add_field(&entry, "MESSAGE_ID", kind->id);
	if (fields)
		add_members(&entry, "RDMAD", fields);
	if (fd < 0 || sendto(fd, entry.bytes, entry.size, MSG_NOSIGNAL,
			     (const struct sockaddr *)&journal, sizeof(journal)) < 0)
		return -errno;
	return 0;
}
