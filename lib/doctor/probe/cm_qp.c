/*
 * The lanes that go through the RDMA CM. librdmacm sets their QPs up, as it does for other
 * programs, so they meet whatever those would.
 */
#include <string.h>

#include "lib/doctor/probe/probe_context.h"
#include "lib/base/system.h"
#include "lib/protocol/peer.h"

/* The kernel repeats a lost request only after 5 s, so we start afresh: after 0.4, 0.8, 1.2 s. */
#define ATTEMPTS_MAX 3
#define ATTEMPT_TIME (400 * MSEC)
#define EVENTS_PER_TURN 256

/* The first resolution serves the whole track, and comes before anything is dialled. */
static void fail_to_resolve(struct lane *lane, int error)
{
	if (!lane->attempts)
		track_fail(lane->track, OUTCOME_NO_ROUTE, error);
	lane_finish(lane, OUTCOME_NO_ROUTE, -error);
}

static int set_ack_timeout(struct rdma_cm_id *id)
{
	uint8_t timeout = LANE_ACK_TIMEOUT;

	return rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
			       sizeof(timeout));
}

void lane_resolve(struct lane *lane)
{
	const struct track *track = lane->track;
	struct sockaddr_storage from, to;

	address_to_socket(&track->local, 0, &from);
	address_to_socket(&track->remote, track->theirs.cm_port, &to);
	lane_close(lane);
	lane->state = LANE_RESOLVING;
	lane->due = system_now() + RESOLVE_TIME;
	if (rdma_create_id(track->rig->channel, &lane->id, lane, RDMA_PS_TCP) ||
	    rdma_resolve_addr(lane->id, (struct sockaddr *)&from, (struct sockaddr *)&to,
			      RESOLVE_TIME / MSEC))
		fail_to_resolve(lane, verbs_errno());
	else
		set_ack_timeout(lane->id); /* without it, our own deadline still holds */
}

void lane_dial(struct lane *lane)
{
	lane->attempts++;
	lane_resolve(lane);
}

void lane_on_cm_silence(struct lane *lane)
{
	const struct probe_result *direct = &lane->track->lanes[LANE_OUT][WAY_DIRECT].result;

	if (lane->state == LANE_RESOLVING)
		fail_to_resolve(lane, -ETIMEDOUT);
	else if (lane->attempts < ATTEMPTS_MAX && !(direct->outcome && !direct->passed))
		lane_dial(lane);
	else
		lane_finish(lane, OUTCOME_CM_SILENT, 0);
}

static void on_route(struct lane *lane)
{
	uint8_t token[CM_TOKEN_SIZE];
	struct rdma_conn_param parameters = {
		.private_data = token,
		.private_data_len = sizeof(token),
		.retry_count = LANE_RETRY_COUNT,
	};
	int error;

	if (!lane->attempts) {
		lane->state = LANE_IDLE;
		return;
	}
	cm_token_encode(lane->track->theirs.token, token);
	lane->state = LANE_CONNECTING;
	lane->due = system_now() + lane->attempts * ATTEMPT_TIME;
	error = lane_make_qp(lane);
	if (!error && rdma_connect(lane->id, &parameters))
		error = verbs_errno();
	if (error)
		lane_finish(lane, OUTCOME_NO_QP, -error);
}

/*
 * A connected QP no longer needs its id, and the peer ignores the disconnect. Later the link could
 * be down, and sending the disconnect then would break Soft-RoCE's CM.
 */
static void release_id(struct lane *lane)
{
	rdma_destroy_id(lane->id);
	lane->id = NULL;
}

static void on_established(struct lane *lane)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = { 0 };

	if (!ibv_query_qp(lane->qp, &attr, IBV_QP_PATH_MTU, &init) &&
	    attr.path_mtu >= IBV_MTU_256 && attr.path_mtu <= IBV_MTU_4096)
		lane->result.mtu = MTU_MIN << (attr.path_mtu - IBV_MTU_256);
	release_id(lane);
	lane_climb(lane);
}

static void on_progress(struct lane *lane, enum rdma_cm_event_type type, int status)
{
	switch (type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (rdma_resolve_route(lane->id, RESOLVE_TIME / MSEC))
			fail_to_resolve(lane, verbs_errno());
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		on_route(lane);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		on_established(lane);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		fail_to_resolve(lane, status);
		break;
	case RDMA_CM_EVENT_REJECTED:
		lane_finish(lane, OUTCOME_CM_REJECTED, status);
		break;
	default:
		lane_on_cm_silence(lane);
	}
}

/* A later request replaces an earlier one, which its sender has given up. */
static void on_request(struct lane *lane, struct rdma_cm_id *id, bool expected)
{
	if (!expected || !lane->track->device || id->verbs != lane->track->device->verbs) {
		rdma_reject(id, NULL, 0);
		rdma_destroy_id(id);
		return;
	}
	lane_close(lane);
	lane->id = id;
	if (lane_make_qp(lane) || lane_post_receives(lane) ||
	    rdma_accept(id, &(struct rdma_conn_param){ 0 })) {
		rdma_reject(id, NULL, 0);
		lane_close(lane);
	}
}

void rig_take_cm_events(struct rig *rig)
{
	struct rdma_cm_event *event;

	for (int i = 0; i < EVENTS_PER_TURN && !rdma_get_cm_event(rig->channel, &event); i++) {
		/* Destroying an id waits for its events: copy, acknowledge, and only then act. */
		struct rdma_cm_event copy = *event;
		struct lane *lane = copy.id->context;
		bool request = copy.event == RDMA_CM_EVENT_CONNECT_REQUEST;
		uint64_t token = 0;

		if (request)
			cm_token_decode(&token, copy.param.conn.private_data,
					copy.param.conn.private_data_len);
		rdma_ack_cm_event(event);
		if (request)
			on_request(lane, copy.id, token == lane->track->ours.token);
		else if (lane->state == LANE_RESOLVING || lane->state == LANE_CONNECTING)
			on_progress(lane, copy.event, copy.status);
		else if (copy.id == lane->id && (copy.event == RDMA_CM_EVENT_ESTABLISHED ||
						 copy.event == RDMA_CM_EVENT_DISCONNECTED))
			release_id(lane);
	}
}
