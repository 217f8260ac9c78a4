/*
 * The state file, /run/rdmad/ledger. It records which process holds each listener and connection,
 * so that a restarted daemon can reserve them until their applications register again.
 *
 * The file is an array of fixed-size slots. Each is rewritten in place with one write, so the file
 * stays consistent whenever the daemon is killed. Slot 0 holds the format's version and the boot
 * id. A lock on the file keeps a second daemon out.
 *
 * The last byte of slot 0 is set while records may be missing, because the file was new or damaged,
 * or a write failed. A daemon that finds it set waits for every open client to register.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "daemon/core/registration.h"
#include "daemon/daemon.h"
#include "daemon/io/process.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"

#define STATE_FILE_VERSION 1
#define STATE_FILE_TITLE "rdmad ledger "
#define LOCK_TIMEOUT (2 * SECOND)
#define LOCK_POLL (20 * MSEC)

struct state_file {
	int fd;
	char path[PATH_MAX];
	int slots; /* in the file, the header's included */
	int *free_slots;
	size_t free_count, free_size;
	bool incomplete, write_failed, restored;
};

static const uint8_t blank[RECORD_SIZE];

static int write_slot(struct state_file *file, int slot, const void *bytes)
{
	ssize_t written = pwrite(file->fd, bytes, RECORD_SIZE, (off_t)slot * RECORD_SIZE);

	if (written == RECORD_SIZE)
		return 0;
	return log_error(written < 0 ? -errno : -ENOSPC, "cannot write %s", file->path);
}

static void mark_incomplete(struct state_file *file, bool incomplete)
{
	if (file->incomplete != incomplete &&
	    pwrite(file->fd, &(uint8_t){ incomplete }, 1, RECORD_SIZE - 1) != 1)
		log_error(-errno, "cannot write %s", file->path);
	file->incomplete = incomplete;
}

static void update_mark(struct state_file *file, const struct core *core)
{
	if (file->restored)
		mark_incomplete(file, file->write_failed || core->unrecorded_count);
}

static bool read_slot(struct state_file *file, int slot, void *bytes)
{
	return pread(file->fd, bytes, RECORD_SIZE, (off_t)slot * RECORD_SIZE) == RECORD_SIZE;
}

/* If memory runs out, the slot stays blank and unused until the next start. */
static void remember_free_slot(struct state_file *file, int slot)
{
	if (file->free_count == file->free_size) {
		size_t size = MAX(2 * file->free_size, 64);
		int *slots = reallocarray(file->free_slots, size, sizeof(*slots));

		if (!slots)
			return;
		file->free_slots = slots;
		file->free_size = size;
	}
	file->free_slots[file->free_count++] = slot;
}

void io_state_file_write(struct core *core, int *slot, const struct record *record)
{
	struct state_file *file = daemon_of(core)->state_file;
	uint8_t bytes[RECORD_SIZE];

	if (*slot == NO_SLOT)
		*slot = file->free_count ? file->free_slots[--file->free_count] : file->slots++;
	file->write_failed |= record_encode(record, bytes) < 0 || write_slot(file, *slot, bytes);
	update_mark(file, core);
}

void io_state_file_erase(struct core *core, int *slot)
{
	struct state_file *file = daemon_of(core)->state_file;

	if (*slot == NO_SLOT)
		return;
	write_slot(file, *slot, blank);
	remember_free_slot(file, *slot);
	*slot = NO_SLOT;
}

static void await_open_clients(struct state_file *file, struct core *core)
{
	int error = process_each_library(client_expect_unrecorded, core);

	if (error)
		log_error(error, "cannot list the running clients from /proc/self/net/unix");
	if (core->unrecorded_count)
		log_line(
			"%s is new or incomplete; waiting for %u running clients to register again",
			file->path, core->unrecorded_count);
}

void state_file_restore(struct daemon *daemon)
{
	struct state_file *file = daemon->state_file;
	unsigned int restored = 0, unusable = 0;
	uint8_t bytes[RECORD_SIZE];

	while (file->slots < INT_MAX && read_slot(file, file->slots, bytes)) {
		int slot = file->slots++;
		struct record record;
		bool valid = record_decode(&record, bytes) >= 0;

		if (valid && record.type == RECORD_FREE) {
			remember_free_slot(file, slot);
		} else if (valid && !core_restore(daemon->core, slot, &record)) {
			restored++;
		} else {
			io_state_file_erase(daemon->core, &slot);
			unusable++;
		}
	}
	if (restored)
		log_line(
			"restored %u connections and listeners; waiting for their applications to register again",
			restored);
	if (unusable)
		log_line(
			"discarded %u unusable records of %s; their applications will register again",
			unusable, file->path);
	if (unusable || file->incomplete)
		await_open_clients(file, daemon->core);
	file->restored = true;
	update_mark(file, daemon->core);
}

static int check_header(struct state_file *file, const struct id *boot)
{
	char header[RECORD_SIZE] = "", found[RECORD_SIZE + 1] = "";

	snprintf(header, sizeof(header), STATE_FILE_TITLE "%d\nboot %s\n", STATE_FILE_VERSION,
		 id_format(boot).text);
	file->slots = 1;
	if (read_slot(file, 0, found) && !strcmp(header, found)) {
		file->incomplete = found[RECORD_SIZE - 1];
		return 0;
	}
	if (!strncmp(found, STATE_FILE_TITLE, strlen(STATE_FILE_TITLE)) &&
	    strtol(found + strlen(STATE_FILE_TITLE), NULL, 10) > STATE_FILE_VERSION) {
		log_line("%s was written by a newer rdmad; run that version, or remove the file",
			 file->path);
		return -EPROTONOSUPPORT;
	}
	/* The file is new, damaged, or from an earlier boot, whose processes are all gone. */
	header[RECORD_SIZE - 1] = 1;
	file->incomplete = true;
	if (ftruncate(file->fd, 0))
		return log_error(-errno, "cannot truncate %s", file->path);
	return write_slot(file, 0, header);
}

int state_file_start(struct daemon *daemon)
{
	struct state_file *file = calloc(1, sizeof(*file));

	if (!file)
		return log_error(-ENOMEM, "cannot open the state file");
	daemon->state_file = file;
	snprintf(file->path, sizeof(file->path), "%s/ledger", system_run_folder());
	file->fd = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (file->fd < 0)
		return log_error(-errno, "cannot open %s", file->path);
	/* A daemon that was just killed keeps the lock until the kernel has torn it down. */
	for (usec_t waited = 0; flock(file->fd, LOCK_EX | LOCK_NB); waited += LOCK_POLL) {
		if (errno != EWOULDBLOCK)
			return log_error(-errno, "cannot lock %s", file->path);
		if (waited >= LOCK_TIMEOUT) {
			log_line("another rdmad is running: it has locked %s", file->path);
			return -EBUSY;
		}
		usleep(LOCK_POLL);
	}
	return check_header(file, &daemon->core->boot);
}

void state_file_stop(struct daemon *daemon)
{
	struct state_file *file = daemon->state_file;

	if (!file)
		return;
	if (file->fd >= 0)
		close(file->fd);
	free(file->free_slots);
	free(file);
}
