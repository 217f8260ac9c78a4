/*
 * Turns the core's notices into events for subscribers, the log, the metrics and the history.
 *
 * A subscriber that falls too far behind gets no more events until it has read what is waiting. One
 * "gap" event then tells it how many it missed.
 */
#include <time.h>

#include "daemon/control/kinds.h"
#include "daemon/control/session.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/fairness/user.h"
#include "daemon/log/journal.h"
#include "daemon/monitor/metrics.h"
#include "lib/base/system.h"

#define UNSENT_MAX ((size_t)1 << 20)

static struct event_head head_now(uint64_t seq)
{
	struct event_head head = { .seq = seq };

	clock_gettime(CLOCK_REALTIME, &head.date);
	return head;
}

static bool may_see(const struct session *session, const struct notice *notice)
{
	const struct user *user = notice->connection ? notice->connection->user : notice->user;

	return !user || viewer_sees(&session->viewer, user->uid);
}

static bool is_behind(const struct session *session)
{
	const struct user *user = session->task.user;
	size_t unsent = session_unsent(session);

	return session->missed || unsent > session->unsent_max ||
	       (unsent && user->output_bytes >= user->core->settings.per_user.output_bytes);
}

/* The JSON of a connection's event is built only if somebody gets it. */
struct news {
	const struct core *core;
	const struct notice *notice;
	struct event_head head;
	struct view view;
	json_object *json;
};

static json_object *json_of(struct news *news)
{
	if (!news->json)
		news->json = news->notice->connection
				     ? event_of_connection(news->core, &news->head, &news->view)
				     : event_of_notice(news->core, &news->head, news->notice);
	return news->json;
}

static void publish(struct control *control, struct news *news)
{
	list_each(session, &control->sessions, struct session, node) {
		if (!session->subscribed || !may_see(session, news->notice))
			continue;
		if (is_behind(session)) {
			session->missed++;
			session->last_missed = news->head.seq;
		} else {
			session_send(session, json_object_get(json_of(news)));
		}
	}
}

/* A user can cause quota.reached at will, so that is not kept. */
static void remember(struct control *control, struct news *news)
{
	const struct notice *notice = news->notice;
	const struct peer *peer = notice->path ? notice->path->peer : notice->peer;

	if (notice->connection)
		timeline_add_own(control->timeline, &news->head, &news->view);
	else if (!notice->user)
		timeline_add_shared(control->timeline, &news->head, peer ? &peer->boot : NULL,
				    json_of(news));
	if (notice->type == NOTICE_CONNECTION_CLOSED)
		closed_add(control->closed, &news->head.date, &news->view);
}

static void write_to_log(struct news *news)
{
	const struct notice *notice = news->notice;
	bool is_move = notice->type == NOTICE_CONNECTION_DOWN && fault_is_planned(&notice->fault);
	const struct log_kind *kind = is_move ? &event_kind_of_move : &event_kinds[notice->type];
	struct event_text message;

	if (!log_admits(kind))
		return;
	message = notice->connection ? event_describe_connection(&news->head, &news->view)
				     : event_describe_notice(notice);
	log_event(kind, message.text, journal_is_ours() ? json_of(news) : NULL);
}

void io_notice(struct core *core, const struct notice *notice)
{
	struct daemon *daemon = daemon_of(core);
	struct control *control = daemon->control;
	struct news news = { .core = core,
			     .notice = notice,
			     .head = head_now(control ? ++control->seq : 0) };

	news.head.type = notice->type;
	news.head.fault = notice->fault;
	if (notice->connection)
		news.view = view_take(notice->connection);
	if (control) {
		publish(control, &news);
		remember(control, &news);
	}
	metrics_count(daemon, notice);
	auto_diagnosis_notice(daemon, notice);
	write_to_log(&news);
	json_object_put(news.json);
}

void io_late_stats(const struct client *client, const struct broker_message *message)
{
	struct control *control = daemon_of(client->core)->control;

	if (control)
		closed_update_stats(control->closed, &message->end, &client->identity,
				    &message->stats);
}

/* Subscribers get no second connection.closed, but the log does, as it outlasts the daemon. */
void io_late_ending(const struct client *client, const struct broker_message *message)
{
	const struct log_kind *kind = &event_kinds[NOTICE_CONNECTION_CLOSED];
	struct daemon *daemon = daemon_of(client->core);
	enum ending_outcome before;
	const struct view *view;
	struct event_head head;
	json_object *json;

	if (!daemon->control)
		return;
	view = closed_correct_ending(daemon->control->closed, &message->end, &client->identity,
				     &message->fault, &before);
	if (!view)
		return;
	metrics_count_correction(daemon, view, before);
	if (!log_admits(kind))
		return;
	head = head_now(daemon->control->seq);
	head.type = NOTICE_CONNECTION_CLOSED;
	head.fault = view->ending;
	json = journal_is_ours() ? event_of_connection(client->core, &head, view) : NULL;
	log_event(kind, event_describe_connection(&head, view).text, json);
	json_object_put(json);
}

void session_catch_up(struct session *session)
{
	struct event_text message = { "" };
	struct event_head head = head_now(session->last_missed);
	json_object *gap;

	session->unsent_max = UNSENT_MAX;
	if (!session->missed)
		return;
	gap = event_line(session->control->daemon->core, "gap", &head, NULL);
	TEXT_APPEND(message.text, "%llu events were not read in time",
		    (unsigned long long)session->missed);
	json_add_number(gap, "missed", session->missed);
	json_add_text(gap, "message", message.text);
	session->missed = 0;
	session_send(session, gap);
}

void session_subscribe(struct session *session, bool snapshot, int64_t since_us)
{
	const struct control *control = session->control;
	const struct core *core = control->daemon->core;
	struct event_head head = head_now(control->seq);
	json_object *first = event_line(core, snapshot ? "snapshot" : "subscribed", &head, NULL);
	json_object *past = NULL;

	if (snapshot) {
		report_daemon(first, core);
		json_add_array(first, "connections");
		report_listeners(first, core, &session->viewer);
		report_devices(first, core);
		report_peers(first, core);
	}
	if (since_us >= 0)
		past = timeline_replay(first, control->timeline, core, &session->viewer, since_us);
	session->subscribed =
		snapshot ? session_answer_with_listing(session, first, LISTING_OPEN, "")
			 : session_answer(session, first);
	for (size_t i = 0; past && session->subscribed && i < json_object_array_length(past); i++)
		session_send(session, json_object_get(json_object_array_get_idx(past, i)));
	json_object_put(past);
	/* A large snapshot or replay does not count as falling behind. */
	session->unsent_max = UNSENT_MAX + session_unsent(session);
}
