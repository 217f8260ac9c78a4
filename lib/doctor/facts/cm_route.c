/* Waits for the CM's events with poll(), so that every wait has a limit. */
#include "lib/doctor/facts/cm_route.h"

#include <poll.h>

#include "lib/verbs/qp.h"

struct rdma_cm_event cm_next_event(struct rdma_cm_id *id, usec_t timeout)
{
	struct rdma_cm_event *event,
		copy = { .event = RDMA_CM_EVENT_UNREACHABLE, .status = -ETIMEDOUT };

	if (poll(&(struct pollfd){ id->channel->fd, POLLIN, 0 }, 1, timeout / MSEC) > 0 &&
	    !rdma_get_cm_event(id->channel, &event)) {
		copy = *event;
		rdma_ack_cm_event(event);
	}
	return copy;
}

int cm_resolve_route(struct rdma_cm_id *id, struct sockaddr_storage *from,
		     struct sockaddr_storage *to, usec_t timeout)
{
	int error;

	if (rdma_resolve_addr(id, (struct sockaddr *)from, (struct sockaddr *)to, timeout / MSEC))
		return verbs_errno();
	error = cm_next_event(id, timeout + RESOLVE_GRACE).status;
	if (!error && rdma_resolve_route(id, timeout / MSEC))
		return verbs_errno();
	return error ? error : cm_next_event(id, timeout).status;
}
