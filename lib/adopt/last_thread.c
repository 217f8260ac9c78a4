/*
 * A program whose main() calls pthread_exit() ends with its last thread. The layer's threads would
 * keep it alive for ever, with every signal blocked, so the agent looks for that case.
 */
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/adopt/context.h"
#include "lib/base/system.h"
#include "lib/base/thread.h"

/* Enough for a thread's id, its name and its state. */
#define STAT_SIZE 48

static bool is_zombie(const char *stat)
{
	const char *name_end = strrchr(stat, ')');

	return name_end && !strncmp(name_end, ") Z", 3);
}

static bool is_programs(const char *thread)
{
	char path[PATH_MAX], stat[STAT_SIZE];

	snprintf(path, sizeof(path), "/proc/self/task/%s/stat", thread);
	/* One that has just gone may have started another, which the next pass will see. */
	if (system_read_text(path, stat, sizeof(stat)))
		return true;
	return !is_zombie(stat) && !strstr(stat, " (rdmaclient") &&
	       !strstr(stat, " (rdma-destroy)");
}

static bool program_has_ended(void)
{
	const struct dirent *entry;
	char stat[STAT_SIZE];
	DIR *threads;

	system_read_text("/proc/self/stat", stat, sizeof(stat));
	threads = is_zombie(stat) ? opendir("/proc/self/task") : NULL;
	if (!threads)
		return false;
	while ((entry = readdir(threads)) &&
	       (entry->d_name[0] == '.' || !is_programs(entry->d_name)))
		continue;
	closedir(threads);
	return !entry;
}

static void *call_exit(void *unused UNUSED)
{
	exit(EXIT_SUCCESS);
}

/* The program's exit handlers may use verbs, so they must not run under the agent's lock. */
void exit_if_program_has_ended(void)
{
	pthread_t thread;

	if (system_now() < process.next_thread_check)
		return;
	process.next_thread_check = system_now() + ADOPTER_INTERVAL / 2;
	if (program_has_ended() && !thread_start(&thread, "exit", call_exit, NULL))
		process.next_thread_check = NEVER;
}
