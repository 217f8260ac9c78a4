/* Implements the series of adopted QPs. See adopted.h. */
#include "daemon/monitor/adopted.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/control/view.h"
#include "daemon/monitor/family.h"

#define SERIES_MAX 256

enum label {
	LABEL_UID,
	LABEL_PROCESS,
	LABEL_PEER,
	LABEL_ERROR,
	LABEL_CAUSE,
	LABEL_STATE,
	LABEL_COUNT,
};

struct series_key {
	char text[512];
};

static struct series_key make_key(uint32_t uid, const char *process, const char *peer,
				  struct fault error, const char *state)
{
	struct series_key key = { "" };

	TEXT_APPEND(key.text, "%u\n%s\n%s\n%s\n%s\n%s", uid, process, peer,
		    error.status ? fault_status_name(error.status) : fault_reason_id(&error),
		    error.reason ? fault_cause_id(&error) : "none", state);
	return key;
}

static struct series_key key_of(const struct connection *conn, struct fault error,
				const char *state)
{
	return make_key(conn->owner.uid, conn->process,
			conn->binding.node[0] ? conn->binding.node : conn->host, error, state);
}

/* The series moves to the end, so the first is the one that has gone unchanged for longest. */
static void increment(json_object *series, const char *key)
{
	json_object *count = json_object_new_int64(
		json_object_get_int64(json_object_object_get(series, key)) + 1);

	if (!count)
		return;
	json_object_object_del(series, key);
	if (json_object_object_add(series, key, count))
		json_object_put(count);
}

/* Empties the labels that name a user and a process, which are the first two. */
static struct series_key without_names(struct series_key key)
{
	struct series_key nameless = { "\n" };

	TEXT_APPEND(nameless.text, "%s", strchr(strchr(key.text, '\n') + 1, '\n'));
	return nameless;
}

static void count_in(json_object *series, struct series_key key)
{
	struct json_object_iterator stalest;

	increment(series, key.text);
	stalest = json_object_iter_begin(series);
	if (json_object_object_length(series) > SERIES_MAX)
		json_object_object_del(series, json_object_iter_peek_name(&stalest));
}

static void count_failure(struct adopted_failures *failures, struct series_key key)
{
	count_in(failures->named, key);
	count_in(failures->nameless, without_names(key));
}

bool adopted_failures_init(struct adopted_failures *failures)
{
	*failures = (struct adopted_failures){ json_object_new_object(), json_object_new_object() };
	return failures->named && failures->nameless;
}

void adopted_failures_clear(struct adopted_failures *failures)
{
	json_object_put(failures->named);
	json_object_put(failures->nameless);
}

void adopted_count(struct adopted_failures *failures, const struct notice *notice)
{
	const struct connection *conn = notice->connection;
	bool has_failure;

	if (!conn || !connection_is_adopted(conn))
		return;
	has_failure = conn->last_error.reason && !fault_is_planned(&conn->last_error);
	if (notice->type == NOTICE_CONNECTION_UP && conn->recoveries && has_failure)
		count_failure(failures, key_of(conn, conn->last_error, "healed"));
	else if (notice->type == NOTICE_CONNECTION_CLOSED &&
		 ending_outcome_of(conn) == ENDING_FATAL)
		count_failure(failures,
			      key_of(conn, has_failure ? conn->last_error : ending_error_of(conn),
				     "fatal"));
}

void adopted_count_correction(struct adopted_failures *failures, const struct view *view)
{
	const char *peer = view->binding.node[0] ? view->binding.node : view->host;

	if (view->mode == MODE_ADOPTED)
		count_failure(failures,
			      make_key(view->uid, view->process, peer, view->ending, "fatal"));
}

static void add_series(struct family family, json_object *series, const char *state_label,
		       const struct viewer *viewer)
{
	json_object_object_foreach(series, name, count) {
		const char *values[LABEL_COUNT];
		struct series_key key;
		char *rest = key.text;

		TEXT_COPY(key.text, name);
		for (size_t i = 0; i < LABEL_COUNT; i++)
			values[i] = strsep(&rest, "\n") ?: "";
		if (!viewer || viewer_sees(viewer, strtoul(values[LABEL_UID], NULL, 10)))
			family_sample(family, "",
				      LABELS("uid", values[LABEL_UID], "process",
					     values[LABEL_PROCESS], "peer", values[LABEL_PEER],
					     "error", values[LABEL_ERROR], "cause",
					     values[LABEL_CAUSE], state_label, values[LABEL_STATE]),
				      json_object_get_int64(count));
	}
}

/* Those that have failed, or are in trouble, get their series before the rest. */
static void count_live(json_object *series, const struct core *core, const struct viewer *viewer)
{
	for (int troubled = 1; troubled >= 0; troubled--)
		list_each(conn, &core->connections, struct connection, node) {
			struct fault error = connection_last_failure(conn);
			struct series_key key;

			if (!connection_is_adopted(conn) || conn->state == CONN_CLOSED ||
			    (viewer && !viewer_sees(viewer, conn->owner.uid)) ||
			    (error.reason || conn->blocked.reason || conn->state == CONN_STALLED) !=
				    troubled)
				continue;
			key = key_of(conn, error, report_state(conn));
			if (!viewer)
				key = without_names(key);
			if (json_object_object_length(series) < SERIES_MAX ||
			    json_object_object_get(series, key.text))
				increment(series, key.text);
		}
}

void adopted_add_families(json_object *all, const struct core *core,
			  const struct adopted_failures *failures, const struct viewer *viewer)
{
	struct family family = family_add(all, "rdmad_adopted_qps", "gauge",
					  "Adopted QPs, by process, peer, state and last failure.");
	json_object *live = json_object_new_object();

	if (live) {
		count_live(live, core, viewer);
		add_series(family, live, "state", viewer);
	}
	json_object_put(live);
	family = family_add(all, "rdmad_adopted_failures_total", "counter",
			    "Failures of adopted QPs, by process, peer, first error and outcome.");
	add_series(family, viewer ? failures->named : failures->nameless, "outcome", viewer);
}
