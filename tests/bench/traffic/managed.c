/* Implements transport.h with managed connections, the public API and the default timeouts. */
#include <endian.h>
#include <poll.h>
#include <rdmaclient.h>
#include <stdio.h>

#include "tests/bench/traffic/bench.h"

#define MUST(call) ((call) >= 0 ? (void)0 : die("%s", rdmac_last_error()))
/* When many connections open at once, the last one waits for all the others. */
#define GROUPED_TIMEOUT_MS 120000

static struct rdmac *client;
static struct rdmac_options *own_options, *grouped_options;
static struct rdmac_listener *listener;
static struct grant grant;
static uint32_t key;
static bool spins;

static struct rdmac_conn *conn_of(struct pipe *pipe)
{
	return (struct rdmac_conn *)pipe;
}

static struct rdmac_options *options_with(int depth)
{
	struct rdmac_options *options;

	MUST(rdmac_options_new(&options));
	MUST(rdmac_options_set(options, RDMAC_OPT_MANAGED, 1));
	MUST(rdmac_options_set(options, RDMAC_OPT_SEND_DEPTH, depth));
	MUST(rdmac_options_set(options, RDMAC_OPT_RECV_DEPTH, depth));
	MUST(rdmac_options_set(options, RDMAC_OPT_SINGLE_CQ, 1));
	MUST(rdmac_options_set(options, RDMAC_OPT_BACKLOG, GROUPED_MAX));
	return options;
}

void transport_open(void *address, bool spin)
{
	struct rdmac_group *group;
	struct rdmac_mr *mr;

	spins = spin;
	MUST(rdmac_open(&client));
	MUST(rdmac_reg_mr(rdmac_default_domain(client), address, MESSAGE_MAX,
			  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, &mr));
	key = rdmac_mr_key(mr);
	grant.address = htobe64((uintptr_t)address);
	grant.key = htobe32(key);
	own_options = options_with(DEPTH);
	grouped_options = options_with(GROUPED_DEPTH);
	MUST(rdmac_group_new(client, NULL, &group));
	MUST(rdmac_options_set_group(grouped_options, group));
	MUST(rdmac_options_set(grouped_options, RDMAC_OPT_TIMEOUT_MS, GROUPED_TIMEOUT_MS));
}

uint32_t transport_lkey(void)
{
	return key;
}

void transport_listen(uint16_t port)
{
	MUST(rdmac_listen(client, port, own_options, &listener));
}

static struct rdmac_options *options_for(enum service service, const void *data, size_t size)
{
	struct rdmac_options *options = service == SERVICE_GROUPED ? grouped_options : own_options;

	MUST(rdmac_options_set(options, RDMAC_OPT_INLINE_SIZE,
			       service == SERVICE_ECHO ? ECHO_INLINE : 0));
	MUST(rdmac_options_set_private_data(options, data, size));
	return options;
}

struct pipe *pipe_dial(const char *host, uint16_t port, enum service service)
{
	uint8_t wish = service;
	struct rdmac_conn *conn;

	MUST(rdmac_connect_start(client, host, port, options_for(service, &wish, 1), &conn));
	return (struct pipe *)conn;
}

/* The result has no pipe if the dialler has already gone. */
static struct news accept_request(struct rdmac_request *request)
{
	size_t size;
	const uint8_t *wish = rdmac_request_private_data(request, &size);
	enum service service = size ? *wish : SERVICE_NONE;
	struct rdmac_conn *conn = NULL;

	rdmac_accept_start(request, options_for(service, &grant, sizeof(grant)), &conn);
	return (struct news){ .type = NEWS_ACCEPTED,
			      .pipe = (struct pipe *)conn,
			      .service = service };
}

static struct news translate(struct rdmac_event *event)
{
	static char why[256];
	struct news news = { .pipe = (struct pipe *)rdmac_event_conn(event), .why = why };

	switch (rdmac_event_type(event)) {
	case RDMAC_EVENT_UP:
		news.type = NEWS_UP;
		break;
	case RDMAC_EVENT_DOWN:
		news.type = NEWS_DOWN;
		break;
	case RDMAC_EVENT_CLOSED:
		news.type = NEWS_CLOSED;
		snprintf(why, sizeof(why), "%s", rdmac_event_text(event));
		break;
	default:
		news.pipe = NULL;
	}
	rdmac_event_free(event);
	return news;
}

struct news transport_next(void)
{
	struct news news = { 0 };

	while (!news.pipe) {
		struct rdmac_request *request;
		struct rdmac_event *event;

		if (listener && !rdmac_next_request(listener, 0, &request))
			news = accept_request(request);
		else if (!rdmac_next_event(client, listener ? 0 : RDMAC_FOREVER, &event))
			news = translate(event);
		else if (listener)
			poll((struct pollfd[]){ { rdmac_listener_fd(listener), POLLIN, 0 },
						{ rdmac_event_fd(client), POLLIN, 0 } },
			     2, -1);
		else
			die("%s", rdmac_last_error());
	}
	return news;
}

void pipe_free(struct pipe *pipe)
{
	rdmac_conn_free(conn_of(pipe));
}

void pipe_set_context(struct pipe *pipe, void *context)
{
	rdmac_conn_set_context(conn_of(pipe), context);
}

void *pipe_context(struct pipe *pipe)
{
	return rdmac_conn_context(conn_of(pipe));
}

struct grant pipe_grant(struct pipe *pipe)
{
	struct grant theirs = { 0 };

	MUST(rdmac_conn_private_data(conn_of(pipe), &theirs, sizeof(theirs)));
	return theirs;
}

struct event_counts pipe_event_counts(struct pipe *pipe)
{
	struct event_counts event_counts = { 0 };
	struct rdmac_event *event;

	for (; !rdmac_conn_next_event(conn_of(pipe), 0, &event); rdmac_event_free(event)) {
		event_counts.downs += rdmac_event_type(event) == RDMAC_EVENT_DOWN;
		event_counts.stalls += rdmac_event_type(event) == RDMAC_EVENT_STALLED;
	}
	return event_counts;
}

bool pipe_post_send(struct pipe *pipe, struct ibv_send_wr *wr)
{
	return !rdmac_post_send(conn_of(pipe), wr, NULL);
}

bool pipe_post_recv(struct pipe *pipe, struct ibv_recv_wr *wr)
{
	return !rdmac_post_recv(conn_of(pipe), wr, NULL);
}

static int take(struct rdmac_conn *conn, int most, struct ibv_wc *wc)
{
	int count;

	while (!(count = rdmac_poll(conn, most, wc)))
		if (!spins)
			rdmac_poll_wait(conn, RDMAC_FOREVER);
	return count;
}

int pipe_take(struct pipe *pipe, int most, struct ibv_wc *wc)
{
	int count = take(conn_of(pipe), most, wc);

	for (int i = 0; i < count; i++) {
		if (!wc[i].status)
			continue;
		/* RDMAC_EVENT_CLOSED waits until every outcome has been polled. */
		while (take(conn_of(pipe), most, wc) > 0)
			continue;
		return 0;
	}
	return MAX(count, 0);
}
