/*
 * Connects the test QPs that go through the RDMA CM. librdmacm sets them up as it does for other
 * programs, so they meet the same faults.
 */
#include <string.h>

#include "lib/base/system.h"
#include "lib/doctor/facts/cm_route.h"
#include "lib/doctor/probe/probe_context.h"
#include "lib/protocol/peer.h"

/*
 * The kernel resends a lost request only after 5 s, so we retry with a new cm_id after 0.4 and 0.8
 * s.
 */
#define ATTEMPTS_MAX 3
#define ATTEMPT_TIME (400 * MSEC)
#define EVENTS_PER_POLL 256

/* The first resolution happens before any connect, and its failure fails the whole pair. */
static void fail_to_resolve(struct test_qp *test_qp, int error)
{
	if (!test_qp->attempts)
		address_pair_fail(test_qp->pair, OUTCOME_NO_ROUTE, error);
	test_qp_finish(test_qp, OUTCOME_NO_ROUTE, -error);
}

static int set_ack_timeout(struct rdma_cm_id *id)
{
	uint8_t timeout = TEST_QP_ACK_TIMEOUT;

	return rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
			       sizeof(timeout));
}

int cm_id_set_traffic_class(struct rdma_cm_id *id, struct optional_number traffic_class)
{
	uint8_t tos = traffic_class.value;

	if (traffic_class.known &&
	    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)))
		return verbs_errno();
	return 0;
}

void test_qp_resolve(struct test_qp *test_qp)
{
	const struct address_pair *pair = test_qp->pair;
	struct sockaddr_storage from, to;

	address_to_socket(&pair->local, 0, &from);
	address_to_socket(&pair->remote, pair->theirs.cm_port, &to);
	test_qp_close(test_qp);
	test_qp->state = TEST_QP_RESOLVING;
	test_qp->due = system_now() + RESOLVE_TIME + RESOLVE_GRACE;
	if (rdma_create_id(pair->context->channel, &test_qp->id, test_qp, RDMA_PS_TCP) ||
	    cm_id_set_traffic_class(test_qp->id, pair->planned_class) ||
	    rdma_resolve_addr(test_qp->id, (struct sockaddr *)&from, (struct sockaddr *)&to,
			      RESOLVE_TIME / MSEC))
		fail_to_resolve(test_qp, verbs_errno());
	else
		set_ack_timeout(test_qp->id); /* without it, our own deadline still holds */
}

void test_qp_dial(struct test_qp *test_qp)
{
	test_qp->attempts++;
	test_qp_resolve(test_qp);
}

void test_qp_on_cm_silence(struct test_qp *test_qp)
{
	const struct probe_result *direct =
		&test_qp->pair->test_qps[TEST_QP_OUT][VIA_DIRECT].result;

	if (test_qp->state == TEST_QP_RESOLVING)
		fail_to_resolve(test_qp, -ETIMEDOUT);
	else if (test_qp->attempts < ATTEMPTS_MAX && !(direct->outcome && !direct->passed))
		test_qp_dial(test_qp);
	else
		test_qp_finish(test_qp, OUTCOME_CM_SILENT, 0);
}

static void take_traffic_class(struct test_qp *test_qp)
{
	const struct rdma_route *route = &test_qp->id->route;

	if (!route->num_paths || !address_pair_is_roce(test_qp->pair))
		return;
	test_qp->result.traffic_class =
		(struct optional_number){ true, route->path_rec->traffic_class };
	test_qp->result.service_level = route->path_rec->sl;
}

static void on_route(struct test_qp *test_qp)
{
	uint8_t token[CM_TOKEN_SIZE];
	struct rdma_conn_param parameters = {
		.private_data = token,
		.private_data_len = sizeof(token),
		.retry_count = TEST_QP_RETRY_COUNT,
	};
	int error;

	take_traffic_class(test_qp);
	if (!test_qp->attempts) {
		test_qp->state = TEST_QP_IDLE;
		return;
	}
	cm_token_encode(test_qp->pair->theirs.token, token);
	test_qp->state = TEST_QP_CONNECTING;
	test_qp->due = system_now() + test_qp->attempts * ATTEMPT_TIME;
	error = test_qp_create(test_qp);
	if (!error && rdma_connect(test_qp->id, &parameters))
		error = verbs_errno();
	if (error)
		test_qp_finish(test_qp, OUTCOME_NO_QP, -error);
}

/*
 * A connected QP no longer needs its cm_id, and the peer ignores the disconnect. It is destroyed
 * now because the link might be down later, and a disconnect on a down link breaks Soft-RoCE's CM.
 *
 * The acceptor waits for the dialler's disconnect. If two crossed, each kernel would answer for an
 * id that it no longer has, and on IPv4 that answer is in class 0.
 */
static void release_id(struct test_qp *test_qp)
{
	rdma_destroy_id(test_qp->id);
	test_qp->id = NULL;
}

static void on_established(struct test_qp *test_qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = { 0 };

	if (!ibv_query_qp(test_qp->qp, &attr, IBV_QP_PATH_MTU, &init) &&
	    attr.path_mtu >= IBV_MTU_256 && attr.path_mtu <= IBV_MTU_4096)
		test_qp->result.mtu = MTU_MIN << (attr.path_mtu - IBV_MTU_256);
	release_id(test_qp);
	test_qp_send_next_size(test_qp);
}

static void on_progress(struct test_qp *test_qp, enum rdma_cm_event_type type, int status)
{
	switch (type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (rdma_resolve_route(test_qp->id, RESOLVE_TIME / MSEC))
			fail_to_resolve(test_qp, verbs_errno());
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		on_route(test_qp);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		on_established(test_qp);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		fail_to_resolve(test_qp, status);
		break;
	case RDMA_CM_EVENT_REJECTED:
		test_qp_finish(test_qp, OUTCOME_CM_REJECTED, status);
		break;
	default:
		test_qp_on_cm_silence(test_qp);
	}
}

/* A later request replaces an earlier one, which its sender has given up. */
static void on_request(struct test_qp *test_qp, struct rdma_cm_id *id, bool expected)
{
	if (!expected || !test_qp->pair->device || id->verbs != test_qp->pair->device->verbs) {
		rdma_reject(id, NULL, 0);
		rdma_destroy_id(id);
		return;
	}
	test_qp_close(test_qp);
	test_qp->id = id;
	if (test_qp_create(test_qp) || test_qp_post_receives(test_qp) ||
	    rdma_accept(id, &(struct rdma_conn_param){ 0 })) {
		rdma_reject(id, NULL, 0);
		test_qp_close(test_qp);
	}
}

void probe_context_take_cm_events(struct probe_context *context)
{
	struct rdma_cm_event *event;

	for (int i = 0; i < EVENTS_PER_POLL && !rdma_get_cm_event(context->channel, &event); i++) {
		/*
		 * rdma_destroy_id() blocks on unacknowledged events, so acknowledge before acting.
		 */
		struct rdma_cm_event copy = *event;
		struct test_qp *test_qp = copy.id->context;
		bool request = copy.event == RDMA_CM_EVENT_CONNECT_REQUEST;
		uint64_t token = 0;

		if (request)
			cm_token_decode(&token, copy.param.conn.private_data,
					copy.param.conn.private_data_len);
		rdma_ack_cm_event(event);
		if (request)
			on_request(test_qp, copy.id, token == test_qp->pair->ours.token);
		else if (test_qp->state == TEST_QP_RESOLVING ||
			 test_qp->state == TEST_QP_CONNECTING)
			on_progress(test_qp, copy.event, copy.status);
		else if (copy.id == test_qp->id && copy.event == RDMA_CM_EVENT_DISCONNECTED)
			release_id(test_qp);
	}
}
