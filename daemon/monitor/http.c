/* Implements the HTTP listener, and the limits on its clients. */
#include "daemon/monitor/http.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/config/value.h"
#include "daemon/io/listen_socket.h"
#include "daemon/log/log.h"
#include "daemon/monitor/metrics.h"
#include "lib/base/system.h"

#define HTTP_CLIENTS_MAX 16
/* A client is served in a few turns, so it is done before later ones take its slot. */
#define ACCEPTS_PER_TURN 2
#define CLIENT_TIME_MAX (10 * SECOND)
#define HEADERS_MAX 8192
#define SWEEP_INTERVAL (1 * SECOND)
/* The text is cached for this long, so that a flood of requests costs little. */
#define TEXT_CACHE_TIME (100 * MSEC)

struct http_client {
	struct bufferevent *stream;
	usec_t since;
};

struct http {
	struct daemon *daemon;
	struct evhttp *server;
	int fd;				    /* the listening socket, or -1 */
	struct evhttp_bound_socket *socket; /* NULL while it does not accept */
	unsigned int accepted;		    /* in this turn */
	struct deferred_work resume;
	struct endpoint bound;
	struct event *sweep;
	struct http_client clients[HTTP_CLIENTS_MAX];
	unsigned int next_slot;
	char *text;
	usec_t text_time;
};

static bool is_being_served(struct bufferevent *stream)
{
	bufferevent_event_cb on_event;

	bufferevent_getcb(stream, NULL, NULL, &on_event, NULL);
	return on_event;
}

static void drop_client(struct http_client *client)
{
	if (!client->stream)
		return;
	if (is_being_served(client->stream))
		bufferevent_trigger_event(client->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
	bufferevent_decref(client->stream);
	client->stream = NULL;
}

/* A read watermark would not do: while the input is full, libevent would call back endlessly. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *stream)
{
	if (change->n_added && evbuffer_get_length(input) > 2 * HEADERS_MAX)
		bufferevent_trigger_event(stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT,
					  BEV_TRIG_DEFER_CALLBACKS);
}

/*
 * libevent's listener accepts for as long as connections arrive, which would starve all other work.
 * Freeing it ends that loop. Disabling it does not in every release of libevent 2.1.
 */
static void stop_accepting(struct http *http)
{
	if (http->socket)
		evhttp_del_accept_socket(http->server, http->socket);
	http->socket = NULL;
}

static struct bufferevent *on_accept(struct event_base *base, void *owner)
{
	struct http *http = owner;
	struct http_client *client = &http->clients[http->next_slot++ % HTTP_CLIENTS_MAX];

	if (++http->accepted >= ACCEPTS_PER_TURN)
		stop_accepting(http);
	deferred_work_schedule(http->daemon, &http->resume);
	drop_client(client);
	client->stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
	client->since = system_now();
	if (client->stream) {
		bufferevent_incref(client->stream);
		evbuffer_add_cb(bufferevent_get_input(client->stream), on_input, client->stream);
	}
	return client->stream;
}

static const char *recent_text(struct http *http)
{
	static const struct viewer admin = { .admin = true };

	if (!http->text || system_now() - http->text_time > TEXT_CACHE_TIME) {
		free(http->text);
		http->text = metrics_text(http->daemon,
					  http->daemon->config->process_names ? &admin : NULL);
		http->text_time = system_now();
	}
	return http->text;
}

static void on_metrics(struct evhttp_request *request, void *http)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	const char *text = recent_text(http);

	if (!text ||
	    evhttp_add_header(headers, "Content-Type",
			      "text/plain; version=0.0.4; charset=utf-8") ||
	    evhttp_add_header(headers, "Connection", "close") ||
	    evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text)))
		evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
	else
		evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void on_other(struct evhttp_request *request, void *owner UNUSED)
{
	evhttp_send_error(request, HTTP_NOTFOUND, "Not Found: the metrics are at /metrics");
}

/* The client stays in the backlog, so accepting again before the next sweep would spin. */
static void on_accept_error(struct evconnlistener *listener, void *owner UNUSED)
{
	log_error(-errno, "cannot accept a connection on the metrics port");
	evconnlistener_disable(listener);
}

/* Without memory, the next sweep tries again. */
static void start_accepting(struct http *http)
{
	struct evconnlistener *listener =
		http->fd < 0 || http->socket
			? NULL
			: evconnlistener_new(http->daemon->base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC,
					     0, http->fd);

	if (!listener)
		return;
	evconnlistener_set_error_cb(listener, on_accept_error);
	http->socket = evhttp_bind_listener(http->server, listener);
	if (!http->socket)
		evconnlistener_free(listener);
}

static void on_turn_end(struct deferred_work *work)
{
	struct http *http = owner_of(work, struct http, resume);

	http->accepted = 0;
	start_accepting(http);
}

static int open_socket(struct http *http, const struct endpoint *endpoint)
{
	struct sockaddr_storage address;
	socklen_t length = address_to_socket(&endpoint->address, endpoint->port, &address);
	int fd = listen_socket_bind(SOCK_STREAM, (struct sockaddr *)&address, length);

	if (fd < 0)
		return fd;
	http->fd = fd;
	http->bound = *endpoint;
	start_accepting(http);
	log_line("serving metrics at http://%s/metrics", endpoint_format(endpoint).text);
	return 0;
}

static int move_socket(struct http *http, const struct endpoint *endpoint)
{
	if (http->fd >= 0 && http->bound.port == endpoint->port &&
	    address_equal(&http->bound.address, &endpoint->address))
		return 0;
	/* Close the old socket first, because the new one may have the same port. */
	stop_accepting(http);
	if (http->fd >= 0)
		close(http->fd);
	http->fd = -1;
	return endpoint->port ? open_socket(http, endpoint) : 0;
}

int http_listen(struct daemon *daemon, const struct endpoint *endpoint)
{
	int error = move_socket(daemon->http, endpoint);

	if (error)
		move_socket(daemon->http, &daemon->config->metrics);
	return error;
}

static void on_sweep(evutil_socket_t fd UNUSED, short what UNUSED, void *owner)
{
	struct http *http = owner;

	for (struct http_client *client = http->clients; client < http->clients + HTTP_CLIENTS_MAX;
	     client++)
		if (client->stream && (!is_being_served(client->stream) ||
				       system_now() - client->since > CLIENT_TIME_MAX))
			drop_client(client);
	move_socket(http, &http->daemon->config->metrics);
	start_accepting(http);
	if (http->socket)
		evconnlistener_enable(evhttp_bound_socket_get_listener(http->socket));
}

int http_start(struct daemon *daemon)
{
	const struct endpoint *endpoint = &daemon->config->metrics;
	struct timeval interval = timeval_of(SWEEP_INTERVAL);
	struct http *http = calloc(1, sizeof(*http));
	int error;

	daemon->http = http;
	if (http) {
		http->daemon = daemon;
		http->fd = -1;
		deferred_work_init(&http->resume, on_turn_end);
		http->server = evhttp_new(daemon->base);
		http->sweep = event_new(daemon->base, -1, EV_PERSIST, on_sweep, http);
	}
	if (!http || !http->server || !http->sweep || event_add(http->sweep, &interval) ||
	    evhttp_set_cb(http->server, "/metrics", on_metrics, http))
		return log_error(-ENOMEM, "cannot start the metrics server");
	evhttp_set_gencb(http->server, on_other, NULL);
	evhttp_set_bevcb(http->server, on_accept, http);
	evhttp_set_allowed_methods(http->server, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(http->server, HEADERS_MAX);
	evhttp_set_max_body_size(http->server, 0);
	/* Any user can bind a high port first, and that must not stop the daemon from starting. */
	error = move_socket(http, endpoint);
	if (error)
		log_error(error, "cannot listen on %s for metrics, and will keep trying",
			  endpoint_format(endpoint).text);
	return 0;
}

void http_stop(struct daemon *daemon)
{
	struct http *http = daemon->http;

	if (!http)
		return;
	for (size_t i = 0; i < HTTP_CLIENTS_MAX; i++)
		drop_client(&http->clients[i]);
	if (http->server)
		evhttp_free(http->server);
	if (http->fd >= 0)
		close(http->fd);
	deferred_work_cancel(&http->resume);
	daemon_unwatch(http->sweep);
	free(http->text);
	free(http);
}
