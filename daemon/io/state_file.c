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
#include "daemon/log/log.h"
#include "daemon/io/process.h"
#include "lib/base/system.h"

#define LEDGER_VERSION 1
#define LEDGER_TITLE "rdmad ledger "

struct ledger {
	int fd;
	char path[PATH_MAX];
	int slots; /* in the file, the header's included */
	int *free_slots;
	size_t free_count, free_size;
	bool incomplete, write_failed, restored;
};

static const uint8_t blank[RECORD_SIZE];

static int write_slot(struct ledger *ledger, int slot, const void *bytes)
{
	ssize_t written = pwrite(ledger->fd, bytes, RECORD_SIZE, (off_t)slot * RECORD_SIZE);

	if (written == RECORD_SIZE)
		return 0;
	return log_error(written < 0 ? -errno : -ENOSPC, "cannot write %s", ledger->path);
}

static void mark_incomplete(struct ledger *ledger, bool incomplete)
{
	if (ledger->incomplete != incomplete &&
	    pwrite(ledger->fd, &(uint8_t){ incomplete }, 1, RECORD_SIZE - 1) != 1)
		log_error(-errno, "cannot write %s", ledger->path);
	ledger->incomplete = incomplete;
}

static void update_mark(struct ledger *ledger, const struct core *core)
{
	if (ledger->restored)
		mark_incomplete(ledger, ledger->write_failed || core->unrecorded_count);
}

static bool read_slot(struct ledger *ledger, int slot, void *bytes)
{
	return pread(ledger->fd, bytes, RECORD_SIZE, (off_t)slot * RECORD_SIZE) == RECORD_SIZE;
}

/* Without memory to note it, the slot stays blank and unused until the next start. */
static void note_free(struct ledger *ledger, int slot)
{
	if (ledger->free_count == ledger->free_size) {
		size_t size = MAX(2 * ledger->free_size, 64);
		int *slots = reallocarray(ledger->free_slots, size, sizeof(*slots));

		if (!slots)
			return;
		ledger->free_slots = slots;
		ledger->free_size = size;
	}
	ledger->free_slots[ledger->free_count++] = slot;
}

void io_ledger_write(struct core *core, int *slot, const struct record *record)
{
	struct ledger *ledger = daemon_of(core)->ledger;
	uint8_t bytes[RECORD_SIZE];

	if (*slot == NO_SLOT)
		*slot = ledger->free_count ? ledger->free_slots[--ledger->free_count]
					   : ledger->slots++;
	ledger->write_failed |=
		record_encode(record, bytes) < 0 || write_slot(ledger, *slot, bytes);
	update_mark(ledger, core);
}

void io_ledger_erase(struct core *core, int *slot)
{
	struct ledger *ledger = daemon_of(core)->ledger;

	if (*slot == NO_SLOT)
		return;
	write_slot(ledger, *slot, blank);
	note_free(ledger, *slot);
	*slot = NO_SLOT;
}

static void await_open_libraries(struct ledger *ledger, struct core *core)
{
	int error = process_each_library(client_expect_unrecorded, core);

	if (error)
		log_error(error, "cannot list the open libraries");
	if (core->unrecorded_count)
		log_line("%s is new or incomplete; waiting for %u open libraries to register again",
			 ledger->path, core->unrecorded_count);
}

void ledger_restore(struct daemon *daemon)
{
	struct ledger *ledger = daemon->ledger;
	unsigned int kept = 0, unread = 0;
	uint8_t bytes[RECORD_SIZE];

	while (ledger->slots < INT_MAX && read_slot(ledger, ledger->slots, bytes)) {
		int slot = ledger->slots++;
		struct record record;
		bool valid = record_decode(&record, bytes) >= 0;

		if (valid && record.type == RECORD_FREE) {
			note_free(ledger, slot);
		} else if (valid && !core_restore(daemon->core, slot, &record)) {
			kept++;
		} else {
			io_ledger_erase(daemon->core, &slot);
			unread++;
		}
	}
	if (kept)
		log_line("keeping %u places from the ledger for their applications", kept);
	if (unread)
		log_line("%u records of %s could not be used; their applications register anew",
			 unread, ledger->path);
	if (unread || ledger->incomplete)
		await_open_libraries(ledger, daemon->core);
	ledger->restored = true;
	update_mark(ledger, daemon->core);
}

static int check_header(struct ledger *ledger, const struct id *boot)
{
	char header[RECORD_SIZE] = "", found[RECORD_SIZE + 1] = "";

	snprintf(header, sizeof(header), LEDGER_TITLE "%d\nboot %s\n", LEDGER_VERSION,
		 id_format(boot).text);
	ledger->slots = 1;
	if (read_slot(ledger, 0, found) && !strcmp(header, found)) {
		ledger->incomplete = found[RECORD_SIZE - 1];
		return 0;
	}
	if (!strncmp(found, LEDGER_TITLE, strlen(LEDGER_TITLE)) &&
	    strtol(found + strlen(LEDGER_TITLE), NULL, 10) > LEDGER_VERSION) {
		log_line("%s was written by a newer rdmad; run that one, or remove the file",
			 ledger->path);
		return -EPROTONOSUPPORT;
	}
	/* It is new, damaged, or from another boot, of which no process is left. */
	header[RECORD_SIZE - 1] = 1;
	ledger->incomplete = true;
	if (ftruncate(ledger->fd, 0))
		return log_error(-errno, "cannot empty %s", ledger->path);
	return write_slot(ledger, 0, header);
}

int ledger_start(struct daemon *daemon)
{
	struct ledger *ledger = calloc(1, sizeof(*ledger));

	if (!ledger)
		return log_error(-ENOMEM, "cannot open the ledger");
	daemon->ledger = ledger;
	snprintf(ledger->path, sizeof(ledger->path), "%s/ledger", system_run_folder());
	ledger->fd = open(ledger->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (ledger->fd < 0)
		return log_error(-errno, "cannot open %s", ledger->path);
	/* A daemon that was just killed lets go only when the kernel has finished with it. */
	for (int waited_ms = 0; flock(ledger->fd, LOCK_EX | LOCK_NB); waited_ms += 20) {
		if (errno != EWOULDBLOCK)
			return log_error(-errno, "cannot lock %s", ledger->path);
		if (waited_ms >= 2000) {
			log_line("another rdmad is running: it holds %s", ledger->path);
			return -EBUSY;
		}
		usleep(20 * MSEC);
	}
	return check_header(ledger, &daemon->core->boot);
}

void ledger_stop(struct daemon *daemon)
{
	struct ledger *ledger = daemon->ledger;

	if (!ledger)
		return;
	if (ledger->fd >= 0)
		close(ledger->fd);
	free(ledger->free_slots);
	free(ledger);
}
