/* Sends the CM ping with librdmacm, and blocks until it is answered or times out. */
#include "lib/doctor/probe/cm_ping.h"

#include "lib/base/system.h"
#include "lib/doctor/probe/probe_context.h"

/*
 * The daemon's port would not do: if its listener is stopped, the kernel does not reject the
 * request.
 */
#define DISCARD_PORT 9
#define ATTEMPTS 2
#define ANSWER_TIME (700 * MSEC)

/* Returns the next event's type and status, or UNREACHABLE if none comes in time. */
static struct rdma_cm_event next_event(struct rdma_cm_id *id, usec_t timeout)
{
	struct rdma_cm_event *event,
		copy = { .event = RDMA_CM_EVENT_UNREACHABLE, .status = -ETIMEDOUT };

	if (poll_until(&(struct pollfd){ id->channel->fd, POLLIN, 0 }, 1, system_now() + timeout) &&
	    !rdma_get_cm_event(id->channel, &event)) {
		copy = *event;
		rdma_ack_cm_event(event);
	}
	return copy;
}

static int resolve(struct rdma_cm_id *id, const struct address *address)
{
	struct sockaddr_storage to;
	int error;

	address_to_socket(address, DISCARD_PORT, &to);
	if (rdma_resolve_addr(id, NULL, (struct sockaddr *)&to, RESOLVE_TIME / MSEC))
		return verbs_errno();
	error = next_event(id, RESOLVE_TIME).status;
	if (!error && rdma_resolve_route(id, RESOLVE_TIME / MSEC))
		return verbs_errno();
	return error ? error : next_event(id, RESOLVE_TIME).status;
}

static struct probe_result cm_ping_once(struct rdma_cm_id *id, const struct address *address)
{
	/* A request that will be rejected needs no QP, so this is the multicast QP number. */
	struct rdma_conn_param parameters = { .qp_num = PSN_MASK };
	int error = resolve(id, address);
	usec_t start = system_now();
	enum rdma_cm_event_type type;

	if (error)
		return (struct probe_result){ .outcome = OUTCOME_NO_ROUTE, .code = -error };
	if (rdma_connect(id, &parameters))
		return (struct probe_result){ .outcome = OUTCOME_NO_QP, .code = errno };
	type = next_event(id, ANSWER_TIME).event;
	if (type != RDMA_CM_EVENT_REJECTED && type != RDMA_CM_EVENT_CONNECT_RESPONSE)
		return (struct probe_result){ .outcome = OUTCOME_CM_SILENT };
	return (struct probe_result){ .outcome = OUTCOME_PASSED,
				      .round_trip_us = system_now() - start };
}

struct probe_result cm_ping(const struct address *address)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct probe_result result = { 0 };
	struct rdma_cm_id *id;

	if (!channel)
		return result;
	for (int i = 0; i < ATTEMPTS && (!i || result.outcome == OUTCOME_CM_SILENT) &&
			!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP);
	     i++) {
		result = cm_ping_once(id, address);
		rdma_destroy_id(id);
	}
	rdma_destroy_event_channel(channel);
	return result;
}
