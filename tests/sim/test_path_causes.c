/* Checks which errors a path's cause reaches, above all those of connections that have moved. */
#include <stdio.h>

#include "daemon/core/connection/machine.h"
#include "daemon/core/path/cause.h"
#include "tests/sim/endpoints.h"

static struct connection *in_daemon(const struct endpoint *endpoint)
{
	return connection_find(world.hosts[endpoint == theirs].core, &endpoint->conn->end);
}

static bool has_cause(const struct endpoint *endpoint, const char *id)
{
	return !strcmp(fault_cause_id(&in_daemon(endpoint)->last_error), id);
}

static void dial_and_idle(void)
{
	MUST(dial());
	world_run(SECOND + random_below(100 * MSEC));
}

static void abandoned_path_is_diagnosed_at_both_ends(void)
{
	struct path *left[2];

	dial_and_idle();
	for (int side = 0; side < 2; side++)
		left[side] = in_daemon(&endpoints[side])->path;
	world.hosts[1].nics[0].silent = true;
	world_run(2 * SECOND);
	for (int side = 0; side < 2; side++) {
		const struct endpoint *end = &endpoints[side];

		CHECK(in_daemon(end)->state == CONN_READY && in_daemon(end)->path != left[side]);
		CHECK(has_cause(end, "unknown") && path_wants_auto_diagnosis(left[side]));
		path_diagnosed(left[side], CAUSE_UNKNOWN, "no evidence");
		CHECK(path_wants_auto_diagnosis(left[side]));
		path_diagnosed(left[side], CAUSE_STALE_NEIGHBOUR, "evidence");
		CHECK(has_cause(end, "stale_neighbour") && !path_wants_auto_diagnosis(left[side]));
	}
}

static void later_outage_does_not_explain_an_earlier_failover(void)
{
	struct path *left;

	dial_and_idle();
	left = in_daemon(ours)->path;
	for (int outage = 0; outage < 2; outage++) {
		world.hosts[1].nics[0].silent = true;
		world_run(2 * SECOND);
		world.hosts[1].nics[0].silent = false;
		while (left->state != PATH_UP)
			world_run(100 * MSEC);
	}
	/* The second outage came within the hold-down, while the connection was away. */
	world.hosts[1].nics[0].silent = true;
	world_run(2 * SECOND);
	CHECK(left->state == PATH_DOWN && in_daemon(ours)->generation == 2);
	CHECK(!path_wants_auto_diagnosis(left));
	path_diagnosed(left, CAUSE_STALE_NEIGHBOUR, "evidence");
	CHECK(left->cause == CAUSE_STALE_NEIGHBOUR && has_cause(ours, "unknown"));
}

static void standby_that_fails_is_not_diagnosed(void)
{
	const struct path *standby;

	dial_and_idle();
	standby = in_daemon(ours)->peer->standby;
	world.hosts[1].nics[1].silent = true;
	world_run(2 * SECOND);
	CHECK(standby->state == PATH_DOWN && !path_wants_auto_diagnosis(standby));
}

static void flushes_are_a_transmit_drop_only_if_the_port_counts_one(void)
{
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	set_both(RDMAC_OPT_MANAGED, 0);
	dial_and_idle();
	for (int counts = 0; counts < 2; counts++) {
		struct rdmac_lease *lease;

		world.hosts[0].nics[0].counts_send_errors = counts;
		MUST(rdmac_acquire(ours->conn, 0, &lease));
		CHECK(!ibv_modify_qp(lease->qp, &error, IBV_QP_STATE));
		world_run(2 * SECOND);
		rdmac_release(lease);
		CHECK(in_daemon(ours)->last_error.reason == REASON_NOT_OBSERVED);
		for (int side = 0; side < 2; side++)
			CHECK(has_cause(&endpoints[side],
					counts ? "transmit_drop" : "first_error_missing"));
	}
}

static void dropped_heartbeat_is_not_suspected_of_a_filter(void)
{
	struct path *path;

	set_both(RDMAC_OPT_MOVE, 0);
	dial_and_idle();
	path = in_daemon(ours)->path;
	world.hosts[0].nics[0].counts_send_errors = world.hosts[1].nics[0].drops_rdma = true;
	path_probe_completed(path, path->probe_qp, TAG_HEARTBEAT, IBV_WC_WR_FLUSH_ERR, 0);
	world_run(5 * SECOND);
	CHECK(path->state == PATH_DOWN && path->fault.cause == CAUSE_TRANSMIT_DROP);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		abandoned_path_is_diagnosed_at_both_ends,
		later_outage_does_not_explain_an_earlier_failover,
		standby_that_fails_is_not_diagnosed,
		flushes_are_a_transmit_drop_only_if_the_port_counts_one,
		dropped_heartbeat_is_not_suspected_of_a_filter,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a path's cause reaches the errors that it explains");
	return 0;
}
