/*
 * The ledger: a file of fixed-size records under /run, each rewritten in place with one write, so
 * a kill at any moment leaves it whole. Slot 0 holds the format's version and the boot id. The
 * lock on the file keeps a second daemon out.
 *
 * The last byte of slot 0 is set while records may be missing: the file was new or damaged, or a
 * write failed. A daemon that starts with it set waits for every library that is open.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "daemon/core/connection/client.h"
#include "daemon/daemon.h"
#include "daemon/io/process.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"

#define STATE_FILE_VERSION 1
#define STATE_FILE_TITLE "rdmad ledger "

struct state_file {
	int fd;
	char path[PATH_MAX];
	int slots; /* in the file, the header's included */
	int *free_slots;
	size_t free_count, free_size;
	bool incomplete, write_failed, restored;
};

static const uint8_t blank[RECORD_SIZE];

static int write_slot(struct state_file *state_file, int slot, const void *bytes)
{
	ssize_t written = pwrite(state_file->fd, bytes, RECORD_SIZE, (off_t)slot * RECORD_SIZE);

	if (written == RECORD_SIZE)
		return 0;
	return log_error(written < 0 ? -errno : -ENOSPC, "cannot write %s", state_file->path);
}

static void mark_incomplete(struct state_file *state_file, bool incomplete)
{
	if (state_file->incomplete != incomplete &&
	    pwrite(state_file->fd, &(uint8_t){ incomplete }, 1, RECORD_SIZE - 1) != 1)
		log_error(-errno, "cannot write %s", state_file->path);
	state_file->incomplete = incomplete;
}

static void update_mark(struct state_file *state_file, const struct core *core)
{
	if (state_file->restored)
		mark_incomplete(state_file, state_file->write_failed || core->unrecorded_count);
}

static bool read_slot(struct state_file *state_file, int slot, void *bytes)
{
	return pread(state_file->fd, bytes, RECORD_SIZE, (off_t)slot * RECORD_SIZE) == RECORD_SIZE;
}

/* Without memory to note it, the slot stays blank and unused until the next start. */
static void note_free(struct state_file *state_file, int slot)
{
	if (state_file->free_count == state_file->free_size) {
		size_t size = MAX(2 * state_file->free_size, 64);
		int *slots = reallocarray(state_file->free_slots, size, sizeof(*slots));

		if (!slots)
			return;
		state_file->free_slots = slots;
		state_file->free_size = size;
	}
	state_file->free_slots[state_file->free_count++] = slot;
}

void io_state_file_write(struct core *core, int *slot, const struct record *record)
{
	struct state_file *state_file = daemon_of(core)->state_file;
	uint8_t bytes[RECORD_SIZE];

	if (*slot == NO_SLOT)
		*slot = state_file->free_count ? state_file->free_slots[--state_file->free_count]
					       : state_file->slots++;
	state_file->write_failed |=
		record_encode(record, bytes) < 0 || write_slot(state_file, *slot, bytes);
	update_mark(state_file, core);
}

void io_state_file_erase(struct core *core, int *slot)
{
	struct state_file *state_file = daemon_of(core)->state_file;

	if (*slot == NO_SLOT)
		return;
	write_slot(state_file, *slot, blank);
	note_free(state_file, *slot);
	*slot = NO_SLOT;
}

static void await_open_libraries(struct state_file *state_file, struct core *core)
{
	int error = process_each_library(client_expect_unrecorded, core);

	if (error)
		log_error(error, "cannot list the open libraries");
	if (core->unrecorded_count)
		log_line("%s is new or incomplete; waiting for %u open libraries to register again",
			 state_file->path, core->unrecorded_count);
}

void state_file_restore(struct daemon *daemon)
{
	struct state_file *state_file = daemon->state_file;
	unsigned int kept = 0, unread = 0;
	uint8_t bytes[RECORD_SIZE];

	while (state_file->slots < INT_MAX && read_slot(state_file, state_file->slots, bytes)) {
		int slot = state_file->slots++;
		struct record record;
		bool valid = record_decode(&record, bytes) >= 0;

		if (valid && record.type == RECORD_FREE) {
			note_free(state_file, slot);
		} else if (valid && !core_restore(daemon->core, slot, &record)) {
			kept++;
		} else {
			io_state_file_erase(daemon->core, &slot);
			unread++;
		}
	}
	if (kept)
		log_line("keeping %u places from the ledger for their applications", kept);
	if (unread)
		log_line("%u records of %s could not be used; their applications register anew",
			 unread, state_file->path);
	if (unread || state_file->incomplete)
		await_open_libraries(state_file, daemon->core);
	state_file->restored = true;
	update_mark(state_file, daemon->core);
}

static int check_header(struct state_file *state_file, const struct id *boot)
{
	char header[RECORD_SIZE] = "", found[RECORD_SIZE + 1] = "";

	snprintf(header, sizeof(header), STATE_FILE_TITLE "%d\nboot %s\n", STATE_FILE_VERSION,
		 id_format(boot).text);
	state_file->slots = 1;
	if (read_slot(state_file, 0, found) && !strcmp(header, found)) {
		state_file->incomplete = found[RECORD_SIZE - 1];
		return 0;
	}
	if (!strncmp(found, STATE_FILE_TITLE, strlen(STATE_FILE_TITLE)) &&
	    strtol(found + strlen(STATE_FILE_TITLE), NULL, 10) > STATE_FILE_VERSION) {
		log_line("%s was written by a newer rdmad; run that one, or remove the file",
			 state_file->path);
		return -EPROTONOSUPPORT;
	}
	/* It is new, damaged, or from another boot, of which no process is left. */
	header[RECORD_SIZE - 1] = 1;
	state_file->incomplete = true;
	if (ftruncate(state_file->fd, 0))
		return log_error(-errno, "cannot empty %s", state_file->path);
	return write_slot(state_file, 0, header);
}

int state_file_start(struct daemon *daemon)
{
	struct state_file *state_file = calloc(1, sizeof(*state_file));

	if (!state_file)
		return log_error(-ENOMEM, "cannot open the ledger");
	daemon->state_file = state_file;
	snprintf(state_file->path, sizeof(state_file->path), "%s/ledger", system_run_folder());
	state_file->fd = open(state_file->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (state_file->fd < 0)
		return log_error(-errno, "cannot open %s", state_file->path);
	/* A daemon that was just killed lets go only when the kernel has finished with it. */
	for (int waited_ms = 0; flock(state_file->fd, LOCK_EX | LOCK_NB); waited_ms += 20) {
		if (errno != EWOULDBLOCK)
			return log_error(-errno, "cannot lock %s", state_file->path);
		if (waited_ms >= 2000) {
			log_line("another rdmad is running: it holds %s", state_file->path);
			return -EBUSY;
		}
		usleep(20 * MSEC);
	}
	return check_header(state_file, &daemon->core->boot);
}

void state_file_stop(struct daemon *daemon)
{
	struct state_file *state_file = daemon->state_file;

	if (!state_file)
		return;
	if (state_file->fd >= 0)
		close(state_file->fd);
	free(state_file->free_slots);
	free(state_file);
}
