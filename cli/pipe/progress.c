/* Implements the progress line and the summary of rdmactl pipe. */
#include "cli/pipe/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/output.h"
#include "lib/base/system.h"

#define INTERVAL (250 * MSEC)

struct progress progress_begin(bool wanted)
{
	usec_t now = system_now();

	return (struct progress){ .visible = wanted && isatty(STDERR_FILENO),
				  .started = now,
				  .shown = now };
}

void progress_end(struct progress *progress)
{
	if (progress->on_screen)
		fputs("\r\033[K", stderr);
	progress->on_screen = false;
}

static void take_events(struct progress *progress, struct rdmac_conn *conn)
{
	struct rdmac_event *event;

	while (!rdmac_conn_next_event(conn, 0, &event)) {
		bool down = rdmac_event_type(event) == RDMAC_EVENT_DOWN;

		if (rdmac_event_type(event) == RDMAC_EVENT_UP)
			progress->recoveries = rdmac_event_generation(event) - 1;
		if (down && progress->visible) {
			progress_end(progress);
			fprintf(stderr, "reconnecting: %s\n", rdmac_event_text(event));
		}
		rdmac_event_free(event);
	}
}

void progress_show(struct progress *progress, struct rdmac_conn *conn)
{
	usec_t elapsed = system_now() - progress->shown;

	if (elapsed < INTERVAL)
		return;
	take_events(progress, conn);
	progress->shown += elapsed;
	if (!progress->visible)
		return;
	fprintf(stderr, "\r\033[K%.1f MB, %.1f MB/s%s", progress->bytes / 1e6,
		(double)(progress->bytes - progress->bytes_shown) / elapsed,
		rdmac_conn_state(conn) == RDMAC_RECOVERING ? ", recovering" : "");
	progress->bytes_shown = progress->bytes;
	progress->on_screen = true;
}

void progress_summarise(struct progress *progress, struct rdmac_conn *conn, bool json,
			bool complete, bool checked)
{
	usec_t elapsed = MAX(system_now() - progress->started, 1);

	take_events(progress, conn);
	progress_end(progress);
	if (complete && !checked && !json)
		complain(
			0,
			"the copy was not checked: rdmactl at the other end is too old to hash it");
	if (json)
		fprintf(stderr,
			"{\"complete\":%s,\"bytes\":%llu,\"time_ms\":%lld,\"recoveries\":%u,\"checked\":%s}\n",
			complete ? "true" : "false", (unsigned long long)progress->bytes,
			(long long)(elapsed / MSEC), progress->recoveries,
			checked ? "true" : "false");
	else if (complete && progress->visible)
		fprintf(stderr, "%llu bytes in %.1f s, %.1f MB/s; recoveries: %u\n",
			(unsigned long long)progress->bytes, elapsed / 1e6,
			(double)progress->bytes / elapsed, progress->recoveries);
}
