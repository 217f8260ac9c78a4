/* Checks managed mode's edge cases: which requests it refuses, and how a connection ends. */
#include <stdio.h>

#include "daemon/core/drain.h"
#include "tests/sim/endpoints.h"
#include "tests/sim/rc.h"

/* Connects, posts one WRITE so that the rkey is looked up, and then drops every ACK. */
static void dial_and_lose_acknowledgements(void)
{
	MUST(dial());
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	rc_faults.acks_left = 0;
}

static void recover(void)
{
	world_run(20 * MSEC);
	reconnect_abruptly(world.hosts);
	rc_faults.acks_left = rc_faults.packets_left = -1;
	world_run(SHORT_WAIT);
}

static void bad_rkey_ends_it_once(void)
{
	uint32_t stale = rdmac_mr_key(theirs->mr);

	rdmac_dereg_mr(theirs->mr);
	MUST(rdmac_reg_mr(rdmac_default_domain(theirs->process.client), theirs->memory, 8, ACCESS,
			  &theirs->mr));
	MUST(dial());
	MUST(post(IBV_WR_RDMA_WRITE));
	MUST(post_with(IBV_WR_RDMA_WRITE, 8, rdmac_mr_key(ours->mr), chance(50) ? stale : 0));
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK, IBV_WC_REM_ACCESS_ERR, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -EREMOTEIO) && ended(theirs, -EREMOTEIO) &&
	      post(IBV_WR_SEND) == -EREMOTEIO);
}

static void dial_on_soft_roce(void)
{
	list_each(device, &ours->process.client->devices, struct device, node)
		device->soft_roce = true;
	MUST(dial());
}

static void soft_roce_tries_a_refused_read_twice(void)
{
	dial_on_soft_roce();
	MUST(post(IBV_WR_RDMA_READ)); /* the memory allows no READs */
	EXPECT(ours, IBV_WC_REM_ACCESS_ERR);
	world_run(SHORT_WAIT); /* that poll may have been the first to see the error */
	CHECK(ended(ours, -EREMOTEIO) && ours->conn->generation == 2);
}

static void bad_lkey_ends_it_once(void)
{
	MUST(dial());
	MUST(post_with(IBV_WR_SEND, 8, random_below(2) * 12345, 0));
	MUST(post(IBV_WR_SEND));
	EXPECT(ours, IBV_WC_LOC_PROT_ERR, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -EREMOTEIO));
}

static void short_buffer_fails_at_both_ends(void)
{
	MUST(dial());
	receive(4);
	receive(8);
	MUST(post(IBV_WR_SEND));
	EXPECT(ours, IBV_WC_REM_INV_REQ_ERR);
	EXPECT(theirs, IBV_WC_LOC_LEN_ERR, RDMAC_WC_NOT_RUN);
	/* Soft-RoCE's retransmission fault gives the same statuses, so both causes are named. */
	for (struct endpoint *endpoint = endpoints; endpoint < endpoints + 2; endpoint++)
		CHECK(ended(endpoint, -EREMOTEIO) &&
		      strstr(rdmac_last_error(), "buffer is short") &&
		      strstr(rdmac_last_error(), "Soft-RoCE"));
}

static void dead_peer_leaves_the_sent_unknown_and_the_queued_not_run(void)
{
	struct ibv_wc wc;

	dial_and_lose_acknowledgements();
	MUST(post(IBV_WR_RDMA_WRITE));
	MUST(post(IBV_WR_SEND));
	theirs->process.stopped = true;
	recover();
	MUST(post(IBV_WR_SEND));
	process_end(&theirs->process);
	world_run(SECOND);
	CHECK(rdmac_poll(ours->conn, 1, &wc) == 1 && wc.status == RDMAC_WC_UNKNOWN &&
	      wc.vendor_err == ECONNRESET);
	EXPECT(ours, RDMAC_WC_UNKNOWN, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -ECONNRESET));
}

static void lost_result_ends_it_unless_allowed(void)
{
	dial_and_lose_acknowledgements();
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	MUST(post(IBV_WR_SEND));
	recover();
	EXPECT(ours, RDMAC_WC_RESULT_LOST, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -ENODATA) && theirs->memory[0] == 1);
}

static void write_in_doubt_ends_it(void)
{
	MUST(rdmac_options_set(theirs->options, RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES));
	dial_and_lose_acknowledgements();
	receive(8);
	MUST(post(IBV_WR_RDMA_WRITE));
	MUST(post(IBV_WR_SEND));
	MUST(post(IBV_WR_RDMA_WRITE));
	MUST(post(IBV_WR_SEND));
	MUST(post(IBV_WR_RDMA_WRITE));
	recover();
	EXPECT(ours, OK, OK, RDMAC_WC_UNKNOWN, RDMAC_WC_NOT_RUN, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -ENOTRECOVERABLE));
}

static void old_unsignalled_write_is_not_in_doubt(void)
{
	struct ibv_sge sge = { (uintptr_t)ours->memory, 8, rdmac_mr_key(ours->mr) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .wr.rdma = { (uintptr_t)theirs->memory,
					       rdmac_mr_key(theirs->mr) } };

	set_both(RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES);
	MUST(dial());
	ours->memory[0] = 7;
	MUST(rdmac_post_send(ours->conn, &wr, NULL));
	world_run(SHORT_WAIT); /* nobody polls, so the library's thread must do the lookup */
	CHECK(theirs->memory[0] == 7);
	recover();
	CHECK(ours->conn->state == RDMAC_READY && ours->conn->generation == 2);
}

static void planned_move_loses_no_result(void)
{
	MUST(dial());
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	EXPECT(ours, OK);
	rc_faults.acks_left = 0;
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	MUST(drain_begin(world.hosts[random_below(2)].core, "rxe0"));
	world_run(100 * MSEC);
	CHECK(ours->conn->generation == 1 && ours->conn->state == RDMAC_READY);
	rc_faults.acks_left = -1;
	world_run(SHORT_WAIT);
	EXPECT(ours, OK);
	CHECK(!strcmp(ours->conn->binding.device, "rxe1") && theirs->memory[0] == 2);
}

static void missing_message_is_data_lost(void)
{
	MUST(dial());
	receive(8);
	MUST(post(IBV_WR_SEND));
	EXPECT(ours, OK);
	EXPECT(theirs, OK);
	theirs->conn->managed->replay_queue.receives--;
	recover();
	CHECK(ended(ours, -EBADMSG) && ended(theirs, -EBADMSG));
}

/* What Soft-RoCE's retransmission fault leaves behind: both ends are one PSN further on. */
static void dial_and_repeat_a_packet(void)
{
	dial_on_soft_roce();
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	model_qp(ours->conn->current->qp)->attr.sq_psn++;
	model_qp(theirs->conn->current->qp)->attr.rq_psn++;
}

static void repeated_packet_fails_a_close(void)
{
	dial_and_repeat_a_packet();
	rdmac_disconnect(ours->conn, 0);
	world_run(SHORT_WAIT);
	CHECK(ended(ours, -EBADMSG) && ended(theirs, -EBADMSG));
}

/* By rq_psn alone, the WRITE that never arrived would count as having run. */
static void repeated_packet_ends_it_at_a_recovery(void)
{
	dial_and_repeat_a_packet();
	rc_faults.packets_left = 0;
	MUST(post(IBV_WR_RDMA_WRITE));
	recover();
	EXPECT(ours, RDMAC_WC_UNKNOWN);
	CHECK(ended(ours, -EBADMSG) && ended(theirs, -EBADMSG));
}

static void refusal_after_a_repeated_packet_is_no_bad_request(void)
{
	dial_and_repeat_a_packet();
	receive(4);
	MUST(post(IBV_WR_SEND));
	MUST(post(IBV_WR_SEND));
	EXPECT(ours, IBV_WC_REM_INV_REQ_ERR, RDMAC_WC_UNKNOWN);
	CHECK(ended(ours, -EBADMSG));
}

static void qp_that_always_fails_is_no_loop(void)
{
	int failures = 0;

	MUST(dial());
	MUST(post(IBV_WR_SEND));
	for (int i = 0; i < 100 && ours->conn->state != RDMAC_CLOSED; i++) {
		if (ours->conn->state == RDMAC_READY) {
			rc_enter_error(model_qp(ours->conn->current->qp));
			failures++;
		}
		world_run(SECOND);
	}
	EXPECT(ours, RDMAC_WC_UNKNOWN);
	CHECK(ended(ours, -EIO) && failures == 8);
}

static void psn_span_is_bounded(void)
{
	const struct model_qp *qp;
	struct rdmac_mr *huge;

	world.hosts[0].nics[0].mtu = 256;
	host_changed(world.hosts);
	MUST(dial());
	/* No packet leaves, so the model never touches the memory. */
	rc_faults.packets_left = 0;
	MUST(rdmac_reg_mr(rdmac_default_domain(ours->process.client), ours->memory, 1U << 29, 0,
			  &huge));
	for (int i = 0; i < QUEUE; i++)
		MUST(post_with(IBV_WR_SEND, 1U << 29, rdmac_mr_key(huge), 0));
	qp = model_qp(ours->conn->current->qp);
	CHECK(qp->sends.used == 2);
}

static void outage_queues_up_to_the_depth(void)
{
	set_both(RDMAC_OPT_MOVE, 0);
	MUST(dial());
	world.hosts[1].nics[0].silent = true;
	recover();
	for (int i = 0; i < QUEUE; i++)
		MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	CHECK(post(IBV_WR_SEND) == -ENOMEM && rdmac_disconnect(ours->conn, 0) == -EINPROGRESS);
	world_run(2 * SECOND);
	CHECK(rdmac_conn_state(ours->conn) == RDMAC_CLOSING && !theirs->memory[0]);
	world.hosts[1].nics[0].silent = false;
	world_run(2 * SECOND);
	EXPECT(ours, OK, OK, OK, OK, OK, OK, OK, OK);
	CHECK(!rdmac_disconnect(ours->conn, 0) && theirs->memory[0] == QUEUE &&
	      ended(theirs, -ESHUTDOWN));
}

static void linger_limits_a_close(void)
{
	MUST(dial());
	MUST(post(IBV_WR_SEND));
	CHECK(rdmac_disconnect(ours->conn, 0) == -EINPROGRESS);
	world_run(5 * SECOND);
	EXPECT(ours, RDMAC_WC_UNKNOWN);
	CHECK(rdmac_disconnect(ours->conn, 0) == -ECONNABORTED);
}

static void bad_requests_are_refused(void)
{
	struct ibv_sge sges[2] = { { (uintptr_t)ours->memory, 8, rdmac_mr_key(ours->mr) } };
	struct ibv_send_wr second = { .sg_list = sges, .num_sge = 2, .opcode = IBV_WR_SEND }, *bad;
	struct ibv_send_wr first = { .next = &second,
				     .opcode = IBV_WR_RDMA_WRITE,
				     .send_flags = IBV_SEND_SIGNALED };
	struct rdmac_lease *lease;

	MUST(dial());
	CHECK(rdmac_post_send(ours->conn, &first, &bad) == -EINVAL && bad == &second);
	second.num_sge = 1;
	second.send_flags = IBV_SEND_INLINE;
	CHECK(rdmac_post_send(ours->conn, &second, &bad) == -EINVAL);
	CHECK(post(IBV_WR_SEND_WITH_INV) == -EINVAL && post(99) == -EINVAL);
	CHECK(post_with(IBV_WR_ATOMIC_FETCH_AND_ADD, 4, 0, 0) == -EINVAL);
	CHECK(rdmac_acquire(ours->conn, 0, &lease) == -EINVAL);
	EXPECT(ours, OK);
}

static void modes_must_agree(void)
{
	MUST(rdmac_options_set(theirs->options, RDMAC_OPT_MANAGED, 0));
	CHECK(dial() == -EPROTOTYPE && ended(ours, -EPROTOTYPE));
}

static void exact_guarantee_can_be_required(void)
{
	world.hosts[1].core->settings.force_fallback = true;
	MUST(rdmac_options_set(ours->options, RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_EXACT));
	MUST(dial());
	CHECK(ended(ours, -EOPNOTSUPP));
}

static void forcing_the_fallback_covers_our_own_requests(void)
{
	MUST(rdmac_options_set(ours->options, RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES));
	MUST(dial());
	CHECK(rdmac_conn_guarantee(ours->conn) == RDMAC_GUARANTEE_MESSAGES);
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	rc_faults.psn_mode = PSN_LAGGING; /* it passed the self-test, and lags under load */
	rc_faults.acks_left = 0;
	MUST(post(IBV_WR_ATOMIC_FETCH_AND_ADD));
	world_run(20 * MSEC);
	reconnect_abruptly(world.hosts);
	rc_faults.acks_left = -1;
	world_run(SECOND);
	REQUIRE(theirs->memory[0] == 1, "the atomic ran %d times", (int)theirs->memory[0]);
}

static void idle_connection_outlives_rare_failures(void)
{
	MUST(dial());
	for (int i = 0; i < 9; i++) {
		REQUIRE(ours->conn->state == RDMAC_READY, "closed after %d failures", i);
		rc_enter_error(model_qp(ours->conn->current->qp));
		world_run(60 * SECOND);
	}
}

static void rebooted_peer_leaves_the_sent_unknown(void)
{
	struct host *host = &world.hosts[1];

	dial_and_lose_acknowledgements();
	MUST(post(IBV_WR_RDMA_WRITE));
	world_run(20 * MSEC);
	host->powered = false;
	process_end(&theirs->process);
	daemon_kill(host);
	world_run(5 * SECOND); /* the QP's retries take 3.8 s */
	MUST(post_with(IBV_WR_SEND, 8, rdmac_mr_key(ours->mr), 0));
	host_power_on(host);
	daemon_start(host);
	world_run(5 * SECOND);
	EXPECT(ours, RDMAC_WC_UNKNOWN, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -ECONNRESET) && ours->conn->ending.reason == REASON_REBOOTED);
}

static void giving_up_reports_every_request(void)
{
	MUST(rdmac_options_set(ours->options, RDMAC_OPT_GIVE_UP_MS, 3000));
	dial_and_lose_acknowledgements();
	for (int i = 0; i <= NICS; i++)
		world.hosts[1].nics[i].silent = true;
	MUST(post(IBV_WR_RDMA_WRITE));
	world_run(5 * SECOND); /* the QP's retries take 3.8 s */
	MUST(post(IBV_WR_RDMA_WRITE));
	world_run(5 * SECOND);
	EXPECT(ours, RDMAC_WC_UNKNOWN, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -ETIMEDOUT));
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		bad_rkey_ends_it_once,
		bad_lkey_ends_it_once,
		soft_roce_tries_a_refused_read_twice,
		short_buffer_fails_at_both_ends,
		dead_peer_leaves_the_sent_unknown_and_the_queued_not_run,
		lost_result_ends_it_unless_allowed,
		write_in_doubt_ends_it,
		old_unsignalled_write_is_not_in_doubt,
		planned_move_loses_no_result,
		missing_message_is_data_lost,
		repeated_packet_fails_a_close,
		repeated_packet_ends_it_at_a_recovery,
		refusal_after_a_repeated_packet_is_no_bad_request,
		qp_that_always_fails_is_no_loop,
		psn_span_is_bounded,
		outage_queues_up_to_the_depth,
		linger_limits_a_close,
		bad_requests_are_refused,
		modes_must_agree,
		exact_guarantee_can_be_required,
		forcing_the_fallback_covers_our_own_requests,
		idle_connection_outlives_rare_failures,
		rebooted_peer_leaves_the_sent_unknown,
		giving_up_reports_every_request,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - managed mode refuses bad requests, and ends with the right error");
	return 0;
}
