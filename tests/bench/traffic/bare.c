/* Implements transport.h for the baseline, with librdmacm, verbs and the CM's default timeout. */
#include <endian.h>
#include <errno.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/traffic/bench.h"

#define MUST(succeeded) ((succeeded) ? (void)0 : die("%s: %s", #succeeded, strerror(errno)))
#define RESOLVE_TIMEOUT_MS 2000
#define BACKLOG 1024
/* These four are as rdmad sets them. */
#define READS 16
#define RETRY_COUNT 6
#define RNR_RETRY 7
#define RNR_TIMER 14

struct pipe {
	struct rdma_cm_id *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq; /* NULL if it uses the shared CQ */
	unsigned int events_taken;
	bool armed, accepted;
	uint8_t service;
	struct grant grant;
	void *context;
};

static struct rdma_event_channel *events;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_cq *grouped_cq;
static void *memory;
static bool spins;

void transport_open(void *address, bool spin)
{
	memory = address;
	spins = spin;
	MUST(events = rdma_create_event_channel());
}

uint32_t transport_lkey(void)
{
	return mr->lkey;
}

void transport_listen(uint16_t port)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	struct sockaddr_in any4 = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct rdma_cm_id *id;

	MUST(!rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	MUST(!rdma_bind_addr(id, (struct sockaddr *)&any) ||
	     !rdma_bind_addr(id, (struct sockaddr *)&any4));
	MUST(!rdma_listen(id, BACKLOG));
}

static void use_device(struct ibv_context *device)
{
	if (!pd) {
		MUST(pd = ibv_alloc_pd(device));
		MUST(mr = ibv_reg_mr(pd, memory, MESSAGE_MAX,
				     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	}
	if (pd->context != device)
		die("all connections must use one device");
}

static struct ibv_cq *cq_for(struct pipe *pipe)
{
	struct ibv_device_attr device;

	if (pipe->service != SERVICE_GROUPED) {
		MUST(pipe->channel = ibv_create_comp_channel(pd->context));
		MUST(pipe->cq = ibv_create_cq(pd->context, 2 * DEPTH, NULL, pipe->channel, 0));
		return pipe->cq;
	}
	if (!grouped_cq) {
		MUST(!ibv_query_device(pd->context, &device));
		MUST(grouped_cq = ibv_create_cq(
			     pd->context, MIN(2 * GROUPED_DEPTH * GROUPED_MAX, device.max_cqe),
			     NULL, NULL, 0));
	}
	return grouped_cq;
}

static void make_qp(struct pipe *pipe)
{
	uint32_t depth = pipe->service == SERVICE_GROUPED ? GROUPED_DEPTH : DEPTH;
	struct ibv_qp_init_attr attr = { .cap = { depth, depth, 1, 1, 0 }, .qp_type = IBV_QPT_RC };

	use_device(pipe->id->verbs);
	attr.cap.max_inline_data = pipe->service == SERVICE_ECHO ? ECHO_INLINE : 0;
	attr.send_cq = attr.recv_cq = cq_for(pipe);
	MUST(!rdma_create_qp(pipe->id, pd, &attr));
}

static struct rdma_conn_param parameters_with(const void *data, uint8_t size)
{
	return (struct rdma_conn_param){ .private_data = data,
					 .private_data_len = size,
					 .responder_resources = READS,
					 .initiator_depth = READS,
					 .retry_count = RETRY_COUNT,
					 .rnr_retry_count = RNR_RETRY };
}

static struct pipe *pipe_new(enum service service)
{
	struct pipe *pipe = calloc(1, sizeof(*pipe));

	MUST(pipe);
	pipe->service = service;
	return pipe;
}

/* A process dials only one host and port. */
struct pipe *pipe_dial(const char *host, uint16_t port, enum service service)
{
	static struct addrinfo *found;
	struct pipe *pipe = pipe_new(service);

	if (!found) {
		char number[8];
		int error;

		sprintf(number, "%u", port);
		error = getaddrinfo(host, number, NULL, &found);
		if (error)
			die("%s: %s", host, gai_strerror(error));
	}
	MUST(!rdma_create_id(events, &pipe->id, pipe, RDMA_PS_TCP));
	MUST(!rdma_resolve_addr(pipe->id, NULL, found->ai_addr, RESOLVE_TIMEOUT_MS));
	return pipe;
}

static void request(struct pipe *pipe)
{
	struct rdma_conn_param parameters = parameters_with(&pipe->service, 1);

	make_qp(pipe);
	MUST(!rdma_connect(pipe->id, &parameters));
}

static struct news accept_request(const struct rdma_cm_event *event)
{
	const uint8_t *service = event->param.conn.private_data;
	struct pipe *pipe = pipe_new(service ? *service : SERVICE_NONE);
	struct rdma_conn_param parameters = parameters_with(&pipe->grant, sizeof(pipe->grant));

	pipe->id = event->id;
	pipe->id->context = pipe;
	pipe->accepted = true;
	make_qp(pipe);
	pipe->grant.address = htobe64((uintptr_t)memory);
	pipe->grant.key = htobe32(mr->rkey);
	MUST(!rdma_accept(pipe->id, &parameters));
	return (struct news){ .type = NEWS_ACCEPTED, .pipe = pipe, .service = pipe->service };
}

static struct news establish(struct pipe *pipe, const struct rdma_conn_param *reply)
{
	/* With the CM's 655 ms, a sink that fell behind once would ruin the baseline's run. */
	struct ibv_qp_attr attr = { .min_rnr_timer = RNR_TIMER };

	if (pipe->accepted && pipe->service == SERVICE_SINK)
		MUST(!ibv_modify_qp(pipe->id->qp, &attr, IBV_QP_MIN_RNR_TIMER));
	if (!pipe->accepted && reply->private_data_len >= sizeof(pipe->grant))
		memcpy(&pipe->grant, reply->private_data, sizeof(pipe->grant));
	return (struct news){ .type = NEWS_UP, .pipe = pipe };
}

static struct news end(struct pipe *pipe, enum rdma_cm_event_type why)
{
	rdma_disconnect(pipe->id); /* the flush wakes whoever waits on the CQ */
	return (struct news){ .type = NEWS_CLOSED, .pipe = pipe, .why = rdma_event_str(why) };
}

struct news transport_next(void)
{
	struct news news = { 0 };

	while (!news.pipe) {
		struct rdma_cm_event *event;

		MUST(!rdma_get_cm_event(events, &event));
		if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
			news = accept_request(event);
		else if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED)
			MUST(!rdma_resolve_route(event->id, RESOLVE_TIMEOUT_MS));
		else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED)
			request(event->id->context);
		else if (event->event == RDMA_CM_EVENT_ESTABLISHED)
			news = establish(event->id->context, &event->param.conn);
		else if (event->id->context)
			news = end(event->id->context, event->event);
		rdma_ack_cm_event(event);
	}
	return news;
}

void pipe_free(struct pipe *pipe)
{
	rdma_disconnect(pipe->id);
	rdma_destroy_qp(pipe->id);
	if (pipe->cq) {
		ibv_ack_cq_events(pipe->cq, pipe->events_taken);
		ibv_destroy_cq(pipe->cq);
		ibv_destroy_comp_channel(pipe->channel);
	}
	rdma_destroy_id(pipe->id);
	free(pipe);
}

void pipe_set_context(struct pipe *pipe, void *context)
{
	pipe->context = context;
}

void *pipe_context(struct pipe *pipe)
{
	return pipe->context;
}

struct grant pipe_grant(struct pipe *pipe)
{
	return pipe->grant;
}

/* Bare verbs reports nothing before the error that ends the connection. */
struct event_counts pipe_event_counts(struct pipe *pipe UNUSED)
{
	return (struct event_counts){ 0 };
}

bool pipe_post_send(struct pipe *pipe, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	return !ibv_post_send(pipe->id->qp, wr, &bad);
}

bool pipe_post_recv(struct pipe *pipe, struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr *bad;

	return !ibv_post_recv(pipe->id->qp, wr, &bad);
}

/* The CQ is armed only when it is found empty, and its events are acknowledged at the end. */
static void await(struct pipe *pipe)
{
	struct ibv_cq *cq;
	void *context;

	if (pipe->armed) {
		MUST(!ibv_get_cq_event(pipe->channel, &cq, &context));
		pipe->events_taken++;
	} else {
		MUST(!ibv_req_notify_cq(pipe->cq, 0));
	}
	pipe->armed = !pipe->armed;
}

int pipe_take(struct pipe *pipe, int most, struct ibv_wc *wc)
{
	int count;

	while (!(count = ibv_poll_cq(pipe->cq, most, wc)))
		if (!spins)
			await(pipe);
	for (int i = 0; i < count; i++)
		if (wc[i].status)
			return 0;
	return MAX(count, 0);
}
