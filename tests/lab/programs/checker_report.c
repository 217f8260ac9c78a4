/* Prints the lines that tests/lab/support/checker.py reads. */
#include "checker_report.h"

#include <inttypes.h>
#include <string.h>

#include "say.h"

#define SINGLE_PACKET_PAYLOAD 960 /* with the checker's header, within an MTU of 1,024 */

static uint64_t messages;
static long report_round = 1;

bool plan_take_option(struct checker_plan *plan, const char *option)
{
	if (!strcmp(option, "paced")) {
		plan->paced = true;
	} else if (!strcmp(option, "no-atomics")) {
		plan->atomics_percent = 0;
	} else if (!strcmp(option, "single-packets")) {
		plan->atomics_percent = 0;
		plan->largest = SINGLE_PACKET_PAYLOAD;
	} else {
		return false;
	}
	return true;
}

static void say_violation(struct report *report)
{
	const char *violation = checker_totals(report->checker)->violation;

	if (violation[0] && !report->violation_reported)
		say("violation", "\"text\": %s", quote(violation).text);
	report->violation_reported = violation[0];
}

static void note_message(struct report *report)
{
	int64_t now = now_ms();

	if (report->last_message_ms && now - report->last_message_ms > REPORT_MS)
		say("stall", "\"ms\": %" PRId64, now - report->last_message_ms);
	report->last_message_ms = now;
	report->last_message_round = report_round;
	messages++;
}

void report_take(struct report *report, const struct ibv_wc *wc)
{
	checker_take(report->checker, wc);
	say_violation(report);
	if (!wc->status && (wc->opcode & IBV_WC_RECV))
		note_message(report);
}

/* Every connection has had a message since the report before round `all_heard_in`. */
void report_progress(const struct report *reports, int count)
{
	static int64_t last_report;
	long oldest = report_round;

	if (now_ms() - last_report < REPORT_MS)
		return;
	for (int i = 0; i < count; i++)
		if (reports[i].last_message_round < oldest)
			oldest = reports[i].last_message_round;
	last_report = now_ms();
	say("progress", "\"messages\": %" PRIu64 ", \"round\": %ld, \"all_heard_in\": %ld",
	    messages, report_round++, oldest);
}

#define COUNT_FORMAT "{\"done\": %" PRIu64 ", \"unknown\": %" PRIu64 ", \"arrived\": %" PRIu64 "}"
#define COUNT_OF(count) (count).done, (count).unknown, (count).arrived

void report_totals(struct report *report, const char *id, const char *reason)
{
	const struct checker_totals *totals = checker_totals(report->checker);

	checker_conclude(report->checker);
	say_violation(report);
	say("totals",
	    "\"id\": \"%s\", \"reason\": \"%s\", \"messages\": " COUNT_FORMAT
	    ", \"writes\": " COUNT_FORMAT ", \"atomics\": " COUNT_FORMAT ", \"reads\": %" PRIu64
	    ", \"results_lost\": %" PRIu64,
	    id, reason, COUNT_OF(totals->messages), COUNT_OF(totals->writes),
	    COUNT_OF(totals->atomics), totals->reads, totals->results_lost);
}
