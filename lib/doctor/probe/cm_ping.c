/* Sends the CM ping with librdmacm, and blocks until it is answered or times out. */
#include "lib/doctor/probe/cm_ping.h"

#include "lib/base/system.h"
#include "lib/doctor/facts/cm_route.h"
#include "lib/doctor/probe/probe_context.h"

/*
 * The daemon's port would not do: if its listener is stopped, the kernel does not reject the
 * request.
 */
#define DISCARD_PORT 9
#define ATTEMPTS 2
#define ANSWER_TIME (700 * MSEC)

static struct probe_result cm_ping_once(struct rdma_cm_id *id, const struct address *address,
					struct optional_number traffic_class)
{
	/* A request that will be rejected needs no QP, so this is the multicast QP number. */
	struct rdma_conn_param parameters = { .qp_num = PSN_MASK };
	struct sockaddr_storage to;
	enum rdma_cm_event_type type;
	usec_t start;
	int error;

	address_to_socket(address, DISCARD_PORT, &to);
	error = cm_id_set_traffic_class(id, traffic_class);
	if (!error)
		error = cm_resolve_route(id, NULL, &to, RESOLVE_TIME);
	start = system_now();
	if (error)
		return (struct probe_result){ .outcome = OUTCOME_NO_ROUTE, .code = -error };
	if (rdma_connect(id, &parameters))
		return (struct probe_result){ .outcome = OUTCOME_NO_QP, .code = errno };
	type = cm_next_event(id, ANSWER_TIME).event;
	if (type != RDMA_CM_EVENT_REJECTED && type != RDMA_CM_EVENT_CONNECT_RESPONSE)
		return (struct probe_result){ .outcome = OUTCOME_CM_SILENT };
	return (struct probe_result){ .outcome = OUTCOME_PASSED,
				      .round_trip_us = system_now() - start };
}

struct probe_result cm_ping(const struct address *address, struct optional_number traffic_class)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct probe_result result = { 0 };
	struct rdma_cm_id *id;

	if (!channel)
		return result;
	for (int i = 0; i < ATTEMPTS && (!i || result.outcome == OUTCOME_CM_SILENT) &&
			!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP);
	     i++) {
		result = cm_ping_once(id, address, traffic_class);
		rdma_destroy_id(id);
	}
	rdma_destroy_event_channel(channel);
	return result;
}
