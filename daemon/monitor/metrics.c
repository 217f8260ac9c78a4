/* Keeps the counters, and gathers all metric families. */
#include "daemon/monitor/metrics.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/config/config.h"
#include "daemon/control/kinds.h"
#include "daemon/control/report.h"
#include "daemon/control/view.h"
#include "daemon/control/watch_report.h"
#include "daemon/health/health.h"
#include "daemon/monitor/adopted.h"
#include "daemon/monitor/counts.h"
#include "daemon/monitor/driver.h"
#include "daemon/monitor/family.h"
#include "daemon/monitor/path_series.h"

/* Room for every reason, and for the few that come with more than one cause. */
#define CAUSES_MAX (REASON_COUNT + 16)

static const usec_t bucket_bounds[] = {
	10 * MSEC,   25 * MSEC,	 50 * MSEC,   100 * MSEC,  250 * MSEC,	500 * MSEC,   SECOND,
	2500 * MSEC, 5 * SECOND, 10 * SECOND, 30 * SECOND, 60 * SECOND, 300 * SECOND,
};

/*
 * The reasons that rdmad_fatal_endings_total tells apart. Its series exist from the start, because
 * Prometheus sees no increase in a series that begins at 1.
 */
static const enum reason fatal_reasons[] = {
	REASON_GAVE_UP,	 REASON_REBOOTED,    REASON_BAD_REQUEST, REASON_KEEPS_FAILING,
	REASON_IN_DOUBT, REASON_RESULT_LOST, REASON_DATA_LOST,	 REASON_NO_PROGRESS,
};

struct cause_count {
	const char *cause, *reason;
	uint64_t count;
};

struct metrics {
	time_t started;
	struct cause_count recovered[CAUSES_MAX], not_healed[CAUSES_MAX];
	struct cause_count ended[ENDING_OUTCOMES][CAUSES_MAX];
	uint64_t fatal[ARRAY_SIZE(fatal_reasons)], fatal_others;
	struct adopted_failures adopted_failures;
	uint64_t within[ARRAY_SIZE(bucket_bounds)], recoveries;
	usec_t recovery_time;
	uint64_t events[]; /* by enum notice_type */
};

static void count_cause(struct cause_count *counts, const struct fault *fault)
{
	const char *cause = fault_cause_id(fault), *reason = fault_reason_id(fault);

	for (struct cause_count *entry = counts; entry < counts + CAUSES_MAX; entry++)
		if (!entry->count ||
		    (!strcmp(entry->cause, cause) && !strcmp(entry->reason, reason))) {
			*entry = (struct cause_count){ cause, reason, entry->count + 1 };
			return;
		}
}

static void count_recovery(struct metrics *metrics, const struct fault *fault, usec_t outage)
{
	metrics->recoveries++;
	metrics->recovery_time += outage;
	for (size_t i = 0; i < ARRAY_SIZE(bucket_bounds); i++)
		metrics->within[i] += outage <= bucket_bounds[i];
	count_cause(metrics->recovered, fault);
}

static void count_ending(struct metrics *metrics, enum ending_outcome outcome, struct fault fault)
{
	uint64_t *fatal = &metrics->fatal_others;

	count_cause(metrics->ended[outcome], &fault);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_reasons); i++)
		if (fatal_reasons[i] == fault.reason)
			fatal = &metrics->fatal[i];
	*fatal += outcome == ENDING_FATAL;
}

void metrics_count(struct daemon *daemon, const struct notice *notice)
{
	const struct connection *conn = notice->connection;

	daemon->metrics->events[notice->type]++;
	if (notice->type == NOTICE_CONNECTION_UP && conn->recoveries)
		count_recovery(daemon->metrics, &conn->last_error, conn->outage);
	if (notice->type == NOTICE_CONNECTION_DOWN && conn->state == CONN_UNMATCHED)
		count_cause(daemon->metrics->not_healed, &notice->fault);
	if (notice->type == NOTICE_CONNECTION_CLOSED)
		count_ending(daemon->metrics, ending_outcome_of(conn), ending_error_of(conn));
	adopted_count(&daemon->metrics->adopted_failures, notice);
}

void metrics_count_correction(struct daemon *daemon, const struct view *view,
			      enum ending_outcome before)
{
	count_ending(daemon->metrics, view->outcome, view->ending);
	if (before != ENDING_FATAL)
		adopted_count_correction(&daemon->metrics->adopted_failures, view);
}

static void add_gauge(json_object *all, const char *name, const char *help, double value)
{
	family_sample(family_add(all, name, "gauge", help), "", NULL, value);
}

static void add_daemon(json_object *all, const struct daemon *daemon)
{
	struct family family =
		family_add(all, "rdmad_build_info", "gauge", "The daemon's version.");

	family_sample(family, "", LABELS("version", RDMAD_VERSION), 1);
	add_gauge(all, "rdmad_start_time_seconds", "When the daemon started, in Unix time.",
		  daemon->metrics->started);
	add_gauge(all, "rdmad_config_last_reload_successful",
		  "0 if the daemon refused the last reload, or cannot use its key file.",
		  !daemon->reload_refused && !daemon->config->keyring.refusal);
	add_gauge(all, "rdmad_node_fit", "1 if rdmactl health finds this node fit for a job.",
		  health_report(daemon, NULL));
	family = family_add(all, "rdmad_events_total", "counter", "Events, by type.");
	for (size_t i = 0; i < event_kind_count; i++)
		family_sample(family, "", LABELS("type", event_kinds[i].name),
			      daemon->metrics->events[i]);
}

static void add_counts(json_object *all, const struct core *core)
{
	struct counts counts = counts_take(core);
	struct family family =
		family_add(all, "rdmad_connections", "gauge", "Ends of connections, by state.");

	for (size_t i = 0; i < COUNTS_STATES; i++)
		family_sample(family, "", LABELS("state", counts_states[i]), counts.connections[i]);
	family = family_add(all, "rdmad_connections_by_mode", "gauge",
			    "Ends of connections, by mode.");
	for (size_t i = 0; i < MODE_COUNT; i++)
		family_sample(family, "", LABELS("mode", report_mode(i)), counts.modes[i]);
	add_gauge(all, "rdmad_outstanding_sends",
		  "Sends of managed and adopted connections that await their completions.",
		  counts.outstanding_sends);
	add_gauge(all, "rdmad_oldest_send_age_seconds", "The age of the oldest of those sends.",
		  counts.oldest_send_ms / 1e3);
	add_gauge(all, "rdmad_clients", "Open instances of the library.", counts.clients);
	add_gauge(all, "rdmad_listeners", "Ports that applications listen on.", counts.listeners);
	add_gauge(all, "rdmad_peers", "Hosts in contact.", counts.peers);
	family = family_add(all, "rdmad_rails", "gauge", "Addresses on RDMA ports, by state.");
	family_sample(family, "", LABELS("state", "up"), counts.rails_up);
	family_sample(family, "", LABELS("state", "down"), counts.rails_down);
	family = family_add(all, "rdmad_paths", "gauge", "Paths to peers, by state.");
	for (size_t i = 0; i < ARRAY_SIZE(counts.paths); i++)
		family_sample(family, "", LABELS("state", report_path_state(i)), counts.paths[i]);
}

/* Without an `outcome`, the series do not have that label. */
static void add_causes(struct family family, const struct cause_count *counts, const char *outcome)
{
	for (size_t i = 0; i < CAUSES_MAX && counts[i].count; i++)
		family_sample(family, "",
			      LABELS("cause", counts[i].cause, "reason", counts[i].reason,
				     outcome ? "outcome" : NULL, outcome),
			      counts[i].count);
}

static void add_endings(json_object *all, const struct metrics *metrics)
{
	struct family family = family_add(all, "rdmad_endings_total", "counter",
					  "Ends of connections that closed, by reason.");

	for (size_t i = 0; i < ENDING_OUTCOMES; i++)
		add_causes(family, metrics->ended[i], ending_outcome_name(i));
	family = family_add(all, "rdmad_fatal_endings_total", "counter",
			    "Ends of connections that were up, and that a failure closed.");
	for (size_t i = 0; i < ARRAY_SIZE(fatal_reasons); i++)
		family_sample(family, "",
			      LABELS("reason", fault_reason_id(&FAULT(fatal_reasons[i]))),
			      metrics->fatal[i]);
	family_sample(family, "", LABELS("reason", "other"), metrics->fatal_others);
}

static void add_recoveries(json_object *all, const struct metrics *metrics)
{
	struct family family =
		family_add(all, "rdmad_recoveries_total", "counter",
			   "Connections that came back, by what had ended their QPs.");

	add_causes(family, metrics->recovered, NULL);
	family = family_add(
		all, "rdmad_unmatched_failures_total", "counter",
		"Adopted QPs that failed and could not be healed, by their first error.");
	add_causes(family, metrics->not_healed, NULL);
	family = family_add(all, "rdmad_recovery_duration_seconds", "histogram",
			    "Time from a connection's down event to its next up event.");
	for (size_t i = 0; i < ARRAY_SIZE(bucket_bounds); i++) {
		char bound[16];

		snprintf(bound, sizeof(bound), "%g", (double)bucket_bounds[i] / SECOND);
		family_sample(family, "_bucket", LABELS("le", bound), metrics->within[i]);
	}
	family_sample(family, "_bucket", LABELS("le", "+Inf"), metrics->recoveries);
	family_sample(family, "_sum", NULL, (double)metrics->recovery_time / SECOND);
	family_sample(family, "_count", NULL, metrics->recoveries);
}

json_object *metrics_gather(struct daemon *daemon, const struct viewer *viewer)
{
	json_object *all = json_object_new_array();

	add_daemon(all, daemon);
	add_counts(all, daemon->core);
	add_recoveries(all, daemon->metrics);
	add_endings(all, daemon->metrics);
	adopted_add_families(all, daemon->core, &daemon->metrics->adopted_failures, viewer);
	path_series_add(all, daemon->core);
	watch_add_metrics(all, daemon->core);
	driver_add_counters(all, &daemon->core->inventory);
	return all;
}

char *metrics_text(struct daemon *daemon, const struct viewer *viewer)
{
	json_object *families = metrics_gather(daemon, viewer);
	char *text = NULL;
	size_t size;
	FILE *stream = families ? open_memstream(&text, &size) : NULL;

	if (stream) {
		bool failed;

		families_print(families, stream);
		failed = ferror(stream);
		if (fclose(stream) || failed) {
			free(text);
			text = NULL;
		}
	}
	json_object_put(families);
	return text;
}

int metrics_start(struct daemon *daemon)
{
	daemon->metrics = calloc(1, sizeof(struct metrics) + event_kind_count * sizeof(uint64_t));
	if (!daemon->metrics || !adopted_failures_init(&daemon->metrics->adopted_failures))
		return log_error(-ENOMEM, "cannot allocate the metrics");
	daemon->metrics->started = time(NULL);
	return 0;
}

void metrics_stop(struct daemon *daemon)
{
	if (daemon->metrics)
		adopted_failures_clear(&daemon->metrics->adopted_failures);
	free(daemon->metrics);
}
