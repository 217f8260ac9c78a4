/* Accepts control connections, reads their requests line by line, and writes the replies. */
#include "daemon/control/session.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/core/fairness/quota.h"
#include "daemon/core/path/ping.h"
#include "daemon/doctor/helper.h"
#include "daemon/io/listen_socket.h"
#include "daemon/io/process.h"
#include "daemon/io/stream.h"
#include "daemon/log/log.h"
#include "lib/base/system.h"

#define REQUEST_MAX 4096
#define SESSIONS_PER_USER 64
#define SESSIONS_MAX 1024
#define HANGUP_CHECK_INTERVAL (1 * SECOND)

static void on_output(struct evbuffer *output UNUSED, const struct evbuffer_cb_info *change,
		      void *owner)
{
	struct session *session = owner;

	session->task.user->output_bytes += (uint64_t)change->n_added - change->n_deleted;
}

static void free_held(struct session *session)
{
	if (!session->held)
		return;
	evbuffer_drain(session->held, SIZE_MAX); /* on_output() refunds the user */
	evbuffer_free(session->held);
	session->held = NULL;
}

static void session_free(struct session *session)
{
	free_held(session);
	ping_free(session->ping);
	helper_cancel(session->examiner);
	orders_cancel(&session->orders);
	if (!evbuffer_remove_cb(bufferevent_get_output(session->stream), on_output, session))
		session->task.user->output_bytes -= stream_unsent(session->stream);
	task_close(&session->task);
	stream_close(session->stream);
	daemon_unwatch(session->review);
	list_remove(&session->reload.node);
	list_remove(&session->node);
	free(session);
}

void session_review(struct session *session)
{
	event_active(session->review, 0, 0);
}

size_t session_unsent(const struct session *session)
{
	return stream_unsent(session->stream) +
	       (session->held ? evbuffer_get_length(session->held) : 0);
}

static void close_for_lack_of_memory(struct session *session)
{
	free_held(session);
	session->closing = true;
	session->subscribed = false;
	session_review(session);
}

void session_send(struct session *session, json_object *line)
{
	struct evbuffer *output = session->held ?: bufferevent_get_output(session->stream);
	const char *text = json_render(line, false);

	if (!text || evbuffer_add(output, text, strlen(text)) || evbuffer_add(output, "\n", 1))
		close_for_lack_of_memory(session);
	json_object_put(line);
}

/*
 * This allocates nothing, and the socket has room, because a request is read only after all earlier
 * output has been written.
 */
static void send_out_of_memory(int fd)
{
	static const char line[] = "{\"ok\":false,\"error\":{\"code\":\"limit\","
				   "\"message\":\"the daemon is out of memory\"}}\n";

	send(fd, line, sizeof(line) - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool session_answer(struct session *session, json_object *answer)
{
	size_t before = session_unsent(session);

	session_send(session, json_finish(answer));
	if (session_unsent(session) > before)
		return !session->closing;
	if (!before)
		send_out_of_memory(bufferevent_getfd(session->stream));
	return false;
}

/* Adds the next entries to `slice`, and sends all of that or nothing. */
static int send_slice(struct session *session, struct evbuffer *slice)
{
	int more = listing_add_slice(&session->listing, slice);

	if (more < 0 || (!more && evbuffer_add_buffer(slice, session->held)) ||
	    bufferevent_write_buffer(session->stream, slice))
		return -ENOMEM;
	if (!more)
		free_held(session);
	return 0;
}

bool session_answer_with_listing(struct session *session, json_object *answer,
				 enum listing_kind kind, const char *device)
{
	struct evbuffer *slice = evbuffer_new();
	json_object *whole = json_finish(answer);
	bool sent;

	session->listing = (struct listing){ .kind = kind,
					     .core = session->control->daemon->core,
					     .closed = session->control->closed,
					     .viewer = session->viewer };
	TEXT_COPY(session->listing.device, device);
	session->held = evbuffer_new();
	sent = slice && session->held && evbuffer_add_cb(session->held, on_output, session) &&
	       !listing_begin(&session->listing, whole, slice, session->held) &&
	       !send_slice(session, slice);
	json_object_put(whole);
	if (slice)
		evbuffer_free(slice);
	if (sent)
		return true;
	free_held(session);
	return session_answer(session, NULL);
}

/* Part of the line has left, so a failure can only be shown by closing the socket. */
static void continue_listing(struct session *session)
{
	struct evbuffer *slice = evbuffer_new();

	if (!slice || send_slice(session, slice))
		close_for_lack_of_memory(session);
	if (slice)
		evbuffer_free(slice);
	session_review(session);
}

void session_reply(struct session *session, json_object *reply)
{
	json_add_bool(reply, "ok", true);
	session_answer(session, reply);
}

void session_refuse(struct session *session, const char *code, const char *format, ...)
{
	json_object *reply = json_object_new_object(), *error;
	char message[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	text_make_printable(message);
	json_add_bool(reply, "ok", false);
	error = json_add_object(reply, "error");
	json_add_text(error, "code", code);
	json_add_text(error, "message", message);
	session_answer(session, reply);
}

static void discard_input(struct session *session, size_t size)
{
	struct evbuffer *input = bufferevent_get_input(session->stream);

	evbuffer_drain(input, size);
	if (!session->input_ended && evbuffer_get_length(input) < REQUEST_MAX)
		bufferevent_enable(session->stream, EV_READ);
}

static void handle(struct session *session, const char *line, size_t length)
{
	struct fault refusal = quota_check_output(session->task.user);

	json_begin();
	if (refusal.reason)
		session_refuse(session, "limit", "%s", fault_describe(&refusal).text);
	else
		session_handle(session, line, length);
}

/* The next request is read only after the last reply is written, so replies cannot pile up. */
static void take_request(struct session *session)
{
	struct evbuffer *input = bufferevent_get_input(session->stream);
	size_t waiting = MIN(evbuffer_get_length(input), REQUEST_MAX);
	char line[REQUEST_MAX];
	const char *newline;
	size_t length;

	evbuffer_copyout(input, line, waiting);
	newline = memchr(line, '\n', waiting);
	if (!newline && waiting == REQUEST_MAX) {
		session_refuse(session, "too_long", "a request has at most %d bytes", REQUEST_MAX);
		session->closing = true;
		return;
	}
	if (!newline && !session->input_ended)
		return;
	session->closing = !waiting;
	length = newline ? (size_t)(newline - line) : waiting;
	discard_input(session, length + 1);
	line[length] = '\0';
	if (strspn(line, " \t\r") < length)
		handle(session, line, length);
	session_review(session);
}

static void run_task(struct task *task)
{
	struct session *session = owner_of(task, struct session, task);

	if (session->held)
		continue_listing(session);
	else if (!session->closing)
		take_request(session);
}

static bool has_hung_up(const struct session *session)
{
	struct pollfd fd = { bufferevent_getfd(session->stream), 0, 0 };

	return poll(&fd, 1, 0) == 1;
}

static bool is_waiting(const struct session *session)
{
	return session->ping || session->examiner || !list_empty(&session->reload.node);
}

static void on_review(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct timeval interval = timeval_of(HANGUP_CHECK_INTERVAL);
	struct session *session = owner;
	bool drained = !stream_unsent(session->stream);

	/* End of input may be only a shutdown(), by a client that is still reading. */
	if ((session->closing && drained && !session->orders.count) ||
	    (session->input_ended && has_hung_up(session) &&
	     (session->subscribed || is_waiting(session) || session->orders.count))) {
		session_free(session);
		return;
	}
	if (session->input_ended)
		event_add(session->review, &interval);
	if (session->held) {
		if (drained)
			task_request(&session->task);
	} else if (session->subscribed) {
		discard_input(session, SIZE_MAX);
		if (drained)
			session_catch_up(session);
	} else if (drained && !is_waiting(session) && !session->closing) {
		task_request(&session->task);
	}
}

static void on_activity(struct bufferevent *stream UNUSED, void *session)
{
	session_review(session);
}

/*
 * A read watermark would not do: at the mark, libevent calls back endlessly and starves our timers.
 */
static void on_input(struct bufferevent *stream, void *session)
{
	if (evbuffer_get_length(bufferevent_get_input(stream)) >= REQUEST_MAX)
		bufferevent_disable(stream, EV_READ);
	session_review(session);
}

static void on_event(struct bufferevent *stream UNUSED, short what, void *owner)
{
	struct session *session = owner;

	if (what != (BEV_EVENT_EOF | BEV_EVENT_READING)) {
		session_free(session);
		return;
	}
	session->input_ended = true;
	session_review(session);
}

static bool is_over_limit(const struct control *control, const struct viewer *viewer)
{
	unsigned int all = 0, own = 0;

	list_each(session, &control->sessions, struct session, node) {
		all++;
		own += session->viewer.uid == viewer->uid;
	}
	/* Users cannot lock the administrator out. */
	return own > SESSIONS_PER_USER || (all > SESSIONS_MAX && !viewer->admin);
}

static void on_accept(struct daemon *daemon, int fd, const struct sockaddr *from UNUSED)
{
	struct session *session = calloc(1, sizeof(*session));
	struct identity identity = { 0 };

	if (session && !process_identify(fd, &identity))
		session->stream = bufferevent_socket_new(daemon->base, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!session || !session->stream) {
		send_out_of_memory(fd);
		free(session);
		close(fd);
		return;
	}
	session->control = daemon->control;
	session->viewer =
		(struct viewer){ identity.uid, process_is_admin(fd, daemon->config->admin_gid) };
	list_init(&session->node);
	list_init(&session->reload.node);
	list_init(&session->orders.orders);
	list_append(&daemon->control->sessions, &session->node);
	session->review = evtimer_new(daemon->base, on_review, session);
	if (!session->review || task_open(&session->task, daemon, identity.uid, run_task) ||
	    !evbuffer_add_cb(bufferevent_get_output(session->stream), on_output, session)) {
		send_out_of_memory(fd);
		session_free(session);
	} else if (listen_socket_is_reserved(fd) && !session->viewer.admin) {
		session_refuse(session, "limit", "the daemon has too many open files");
		session_free(session);
	} else if (is_over_limit(daemon->control, &session->viewer)) {
		session_refuse(session, "limit", "too many control connections are open");
		session_free(session);
	} else {
		bufferevent_setcb(session->stream, on_input, on_activity, on_event, session);
		bufferevent_enable(session->stream, EV_READ);
	}
}

int control_start(struct daemon *daemon)
{
	struct control *control = calloc(1, sizeof(*control));

	if (control) {
		control->daemon = daemon;
		list_init(&control->sessions);
		control->timeline = timeline_new();
		control->closed = closed_new();
	}
	daemon->control = control;
	if (!control || !control->timeline || !control->closed) {
		control_stop(daemon);
		return log_error(-ENOMEM, "cannot open the control socket");
	}
	return listen_socket_open_unix(daemon, SOCK_STREAM, CONTROL_SOCKET, on_accept,
				       &control->listen_socket);
}

void control_stop(struct daemon *daemon)
{
	struct control *control = daemon->control;

	if (!control)
		return;
	list_each(session, &control->sessions, struct session, node)
		session_free(session);
	listen_socket_close(control->listen_socket);
	timeline_free(control->timeline);
	free(control->closed);
	free(control);
	daemon->control = NULL;
}
