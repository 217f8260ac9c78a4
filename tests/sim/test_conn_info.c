/* Checks what rdmac_conn_info() says of raw and managed connections. */
#include <stdio.h>

#include "daemon/core/connection/connection.h"
#include "tests/sim/endpoints.h"

static struct rdmac_conn_info info_of(const struct endpoint *endpoint)
{
	struct rdmac_conn_info info;

	MUST(rdmac_conn_info(endpoint->conn, &info, sizeof(info)));
	return info;
}

static void it_follows_a_failover(void)
{
	struct rdmac_conn_info info;

	MUST(dial());
	info = info_of(ours);
	CHECK(info.state == RDMAC_READY && info.flags == RDMAC_INFO_COUNTED);
	CHECK(!strcmp(info.device, "rxe0") && !strcmp(info.local_address, "10.0.0.1"));
	CHECK(info.port_num == 1 && info.mtu == 1024 &&
	      info.qp_num == ours->conn->current->qp->qp_num);
	CHECK(info.generation == 1 && !info.recoveries && !info.down_ms);

	TEXT_COPY(world.hosts[1].nics[1].device, "other");
	host_changed(&world.hosts[1]);
	world.hosts[1].nics[0].silent = true;
	world_run(3 * SECOND);
	info = info_of(ours);
	CHECK(!strcmp(info.device, "rxe1") && !strcmp(info.peer_device, "other"));
	CHECK(!strcmp(info.remote_address, "10.0.1.2"));
	CHECK(info.generation == 2 && info.recoveries == 1 && !info.redials);
}

static void the_counters_are_current_and_leave_the_fast_path_open(void)
{
	struct rdmac_conn_info info;

	MUST(dial());
	receive(64);
	receive(64);
	MUST(post_with(IBV_WR_SEND, 24, rdmac_mr_key(ours->mr), 0));
	CHECK(fast_path_is_open(&ours->conn->managed->replay_queue));
	info = info_of(ours);
	CHECK(fast_path_is_open(&ours->conn->managed->replay_queue));
	CHECK(info.sent_bytes == 24 && info.outstanding_sends == 1 && !info.oldest_send_ms);
	EXPECT(ours, OK);
	EXPECT(theirs, OK);
	info = info_of(theirs);
	CHECK(info.received_bytes == 24 && info.outstanding_receives == 1 && !info.sent_bytes);
	CHECK(!info_of(ours).outstanding_sends);
}

static void a_send_ages_and_the_daemon_still_hears_of_it(void)
{
	const struct connection *shown;

	MUST(dial());
	MUST(post(IBV_WR_SEND));
	for (int i = 0; i < 80; i++) {
		world_run(100 * MSEC);
		CHECK(info_of(ours).outstanding_sends == 1);
	}
	CHECK(info_of(ours).oldest_send_ms >= 6500 && info_of(ours).oldest_send_ms <= 8000);
	shown = connection_find(world.hosts[0].core, &ours->conn->end);
	CHECK(shown->stats.stuck && shown->stats.sent_bytes == 8);
	MUST(rdmac_abort(ours->conn));
	EXPECT(ours, RDMAC_WC_UNKNOWN);
	CHECK(info_of(ours).state == RDMAC_CLOSED && info_of(ours).sent_bytes == 8);
	CHECK(!info_of(ours).device[0] && !info_of(ours).outstanding_sends);
}

static void a_raw_connection_shows_its_stall_and_its_time_down(void)
{
	struct nic *nic = &world.hosts[0].nics[0];
	uint64_t down;

	set_both(RDMAC_OPT_MANAGED, 0);
	MUST(dial());
	CHECK(!info_of(ours).flags && !strcmp(info_of(ours).device, "rxe0"));
	nic->silent = true;
	world_run(3 * SECOND);
	CHECK(info_of(ours).flags == RDMAC_INFO_STALLED && !info_of(ours).down_ms);
	nic->silent = nic->up = false;
	host_changed(nic->host);
	world_run(2 * SECOND);
	down = info_of(ours).down_ms;
	CHECK(info_of(ours).state == RDMAC_RECOVERING && !info_of(ours).device[0]);
	CHECK(down > 1900 && down <= 2000);
	nic->up = true;
	host_changed(nic->host);
	world_run(10 * SECOND);
	CHECK(info_of(ours).recoveries == 1 && info_of(ours).down_ms >= down);
	down = info_of(ours).down_ms;
	world_run(SECOND);
	CHECK(info_of(ours).down_ms == down);
}

static void a_larger_struct_is_padded_and_a_smaller_one_refused(void)
{
	struct {
		struct rdmac_conn_info info;
		uint64_t later, beyond;
	} larger = { .info.generation = 7, .later = 1, .beyond = 1 };

	MUST(dial());
	CHECK(rdmac_conn_info(ours->conn, &larger.info, sizeof(void *)) == -EINVAL);
	CHECK(rdmac_conn_info(NULL, &larger.info, sizeof(larger)) == -EINVAL);
	CHECK(rdmac_conn_info(ours->conn, NULL, sizeof(larger)) == -EINVAL);
	CHECK(larger.info.generation == 7);
	MUST(rdmac_conn_info(ours->conn, &larger.info, sizeof(larger) - sizeof(larger.beyond)));
	CHECK(larger.info.generation == 1 && !larger.later && larger.beyond);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		it_follows_a_failover,
		the_counters_are_current_and_leave_the_fast_path_open,
		a_send_ages_and_the_daemon_still_hears_of_it,
		a_raw_connection_shows_its_stall_and_its_time_down,
		a_larger_struct_is_padded_and_a_smaller_one_refused,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a connection tells its device and its counters");
	return 0;
}
