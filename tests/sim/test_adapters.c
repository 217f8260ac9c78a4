/* Checks the library against each habit of an adapter in tests/adapters/profiles.h. */
#include <stdio.h>

#include "tests/sim/endpoints.h"
#include "tests/sim/rc.h"

/* Longer than the retries of a managed QP, which take 3.8 s. */
#define RETRIES_OVER (4500 * MSEC)

static struct model_qp *qp_of(const struct endpoint *endpoint)
{
	return model_qp(endpoint->conn->current->qp);
}

static struct rdmac_domain *domain_of(const struct endpoint *endpoint)
{
	return rdmac_default_domain(endpoint->process.client);
}

/* WRITEs the number `word` to that word of the peer's memory. */
static void write_word(unsigned int word, unsigned int flags, uint32_t lkey, uint32_t rkey)
{
	struct ibv_sge sge = { (uintptr_t)&ours->memory[word], 8, lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = flags,
				  .wr.rdma = { (uintptr_t)&theirs->memory[word], rkey } };

	ours->memory[word] = word;
	MUST(rdmac_post_send(ours->conn, &wr, NULL));
}

static void write_well(unsigned int word, unsigned int flags)
{
	write_word(word, flags, rdmac_mr_key(ours->mr), rdmac_mr_key(theirs->mr));
}

/* The peer refuses this WRITE, which lies beyond its memory. */
static void write_badly(unsigned int flags)
{
	struct ibv_sge sge = { (uintptr_t)ours->memory, 8, rdmac_mr_key(ours->mr) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = flags,
				  .wr.rdma = { 8, rdmac_mr_key(theirs->mr) } };

	MUST(rdmac_post_send(ours->conn, &wr, NULL));
}

static void dial_and_look_up_the_rkey(void)
{
	MUST(dial());
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
}

static bool is_recovered(void)
{
	return ours->conn->state == RDMAC_READY && ours->conn->generation == 2;
}

static bool is_not_ready(void)
{
	return ours->conn->state != RDMAC_READY;
}

static void refusal_is_not_blamed_on_writes_that_ran(void)
{
	dial_and_look_up_the_rkey();
	write_well(1, 0);
	write_well(2, 0);
	write_badly(IBV_SEND_SIGNALED);
	write_well(3, IBV_SEND_SIGNALED);
	if (rc_adapter.blames_oldest)
		EXPECT(ours, RDMAC_WC_UNKNOWN, RDMAC_WC_UNKNOWN, RDMAC_WC_UNKNOWN,
		       RDMAC_WC_NOT_RUN);
	else
		EXPECT(ours, IBV_WC_REM_ACCESS_ERR, RDMAC_WC_NOT_RUN);
	CHECK(theirs->memory[1] == 1 && theirs->memory[2] == 2 && !theirs->memory[3]);
	CHECK(ended(ours, -EREMOTEIO) && ours->conn->ending.status == IBV_WC_REM_ACCESS_ERR);
}

static void refusal_with_one_suspect_is_reported_for_it(void)
{
	dial_and_look_up_the_rkey();
	write_well(1, IBV_SEND_SIGNALED);
	write_badly(IBV_SEND_SIGNALED);
	write_well(2, 0);
	EXPECT(ours, OK, IBV_WC_REM_ACCESS_ERR, RDMAC_WC_NOT_RUN);
}

static void bad_lkey_is_not_blamed_on_a_write_in_flight(void)
{
	dial_and_look_up_the_rkey();
	rc_faults.acks_left = 0;
	write_well(1, IBV_SEND_SIGNALED);
	write_word(2, IBV_SEND_SIGNALED, 12345, rdmac_mr_key(theirs->mr));
	world_run(10 * MSEC);
	rc_faults.acks_left = -1;
	world_run(SECOND);
	EXPECT(ours, rc_adapter.blames_oldest ? RDMAC_WC_UNKNOWN : OK, IBV_WC_LOC_PROT_ERR);
	CHECK(theirs->memory[1] == 1 && ended(ours, -EREMOTEIO));
}

static void old_unsignalled_writes_are_not_in_doubt(void)
{
	set_both(RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES);
	dial_and_look_up_the_rkey();
	for (unsigned int word = 1; word <= 2; word++) { /* nobody polls meanwhile */
		write_well(word, 0);
		world_run(SHORT_WAIT);
	}
	reconnect_abruptly(world.hosts);
	CHECK(world_run_until(is_recovered, SECOND) && theirs->memory[2] == 2);
	EXPECT(ours, NO_MORE);
}

/* The messages that the peer has not counted show that the WRITE did not run. */
static void timeout_is_reported_as_a_timeout(void)
{
	set_both(RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES);
	dial_and_look_up_the_rkey();
	receive(8);
	MUST(rdmac_post_recv(ours->conn, &(struct ibv_recv_wr){ 0 }, NULL));
	rc_faults.packets_left = 0;
	MUST(post(IBV_WR_SEND));
	write_well(1, IBV_SEND_SIGNALED);
	CHECK(world_run_until(is_not_ready, 2 * RETRIES_OVER));
	CHECK(ours->conn->last_error.reason == REASON_COMPLETION &&
	      ours->conn->last_error.status == IBV_WC_RETRY_EXC_ERR);
	CHECK(world_run_until(is_recovered, SECOND) == false);
	rc_faults.packets_left = -1;
	CHECK(world_run_until(is_recovered, 2 * RETRIES_OVER));
	CHECK(ours->conn->managed->rx_state.drained);
	EXPECT(ours, OK, OK);
}

static void completion_replaces_the_event_of_a_raw_qp(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND }, *bad;
	struct rdmac_lease *lease;
	struct ibv_wc wc;

	set_both(RDMAC_OPT_MANAGED, 0);
	MUST(dial());
	MUST(rdmac_acquire(ours->conn, 0, &lease));
	rc_faults.packets_left = 0;
	CHECK(!ibv_post_send(lease->qp, &wr, &bad));
	CHECK(world_run_until(is_not_ready, RETRIES_OVER));
	CHECK(ours->conn->last_error.reason ==
	      (rc_adapter.timeout_raises ? REASON_ASYNC_EVENT : REASON_NOT_OBSERVED));
	CHECK(ibv_poll_cq(lease->send_cq, 1, &wc) == 1 && !rdmac_lease_report(lease, &wc));
	CHECK(ours->conn->last_error.status == IBV_WC_RETRY_EXC_ERR);
	rdmac_release(lease);
}

static void fatal_event_without_a_timeout_is_a_device_error(void)
{
	MUST(dial());
	rc_enter_error(qp_of(ours));
	model_raise(qp_of(ours), IBV_EVENT_QP_FATAL);
	CHECK(world_run_until(is_recovered, SECOND));
	CHECK(ours->conn->last_error.reason == REASON_ASYNC_EVENT &&
	      !ours->conn->managed->rx_state.drained);
}

/* On irdma the SEND is never flushed, nor the marker behind it. It must not count as sent. */
static void send_posted_after_a_failure_delays_no_recovery(void)
{
	MUST(dial());
	receive(8);
	rc_enter_error(qp_of(ours));
	world_run(MSEC);
	MUST(post(IBV_WR_SEND));
	CHECK(qp_of(ours)->sends.stuck == rc_adapter.loses_flushes);
	reconnect_abruptly(world.hosts);
	CHECK(world_run_until(is_recovered, SECOND) && ours->conn->managed->rx_state.drained);
	EXPECT(ours, OK);
	EXPECT(theirs, OK);
}

static void remove_first_device(void)
{
	struct nic *nic = world.hosts[0].nics;

	nic->has_device = false;
	nic->device_index += NICS;
	host_changed(nic->host);
}

/* The model fails the test if the device is closed with a channel left, or if it stays open. */
static void removal_delays_no_failover_and_leaks_no_channel(void)
{
	dial_and_look_up_the_rkey();
	remove_first_device();
	CHECK(world_run_until(is_recovered, 1500 * MSEC));
	world_run(SECOND);
	list_each(device, &ours->process.client->devices, struct device, node)
		CHECK(model_device_lives(device->context));
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
}

static void event_of_a_qp_that_outlived_its_connection_is_ignored(void)
{
	const struct model_qp *qp;

	set_both(RDMAC_OPT_MANAGED, 0);
	MUST(dial());
	qp = qp_of(ours);
	model_raise(qp_of(ours), IBV_EVENT_QP_FATAL);
	remove_first_device();
	rdmac_conn_free(ours->conn);
	CHECK(!rc_adapter.forced_removal || !qp->verbs.qp_context);
	world_run(SECOND);
}

static void receive_with_a_stale_key_writes_nothing(void)
{
	static uint64_t freed;
	struct ibv_sge sge = { (uintptr_t)&freed, sizeof(freed), 0 };
	struct rdmac_mr *mr;

	MUST(dial());
	MUST(rdmac_reg_mr(domain_of(theirs), &freed, sizeof(freed), ACCESS, &mr));
	sge.lkey = rdmac_mr_key(mr);
	rdmac_dereg_mr(mr);
	MUST(rdmac_post_recv(theirs->conn, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 },
			     NULL));
	ours->memory[0] = 7;
	MUST(post(IBV_WR_SEND));
	EXPECT(theirs, IBV_WC_LOC_PROT_ERR);
	world_run(SHORT_WAIT);
	CHECK(!freed && ended(theirs, -EREMOTEIO));
}

static void checkpoint_and_close_need_no_empty_packet(void)
{
	rc_empty_requests.dropped = true;
	dial_and_look_up_the_rkey();
	write_well(1, 0);
	rdmac_disconnect(ours->conn, 0);
	world_run(SHORT_WAIT);
	CHECK(!rdmac_disconnect(ours->conn, 0) && ours->conn->generation == 1);
}

static void raw_close_needs_no_empty_packet(void)
{
	rc_empty_requests.dropped = true;
	set_both(RDMAC_OPT_MANAGED, 0);
	MUST(dial());
	rdmac_disconnect(ours->conn, 0);
	world_run(SHORT_WAIT);
	CHECK(!rdmac_disconnect(ours->conn, 0));
}

static void empty_requests_get_a_valid_rkey(void)
{
	rc_empty_requests.checked = true;
	MUST(dial());
	MUST(post_with(IBV_WR_RDMA_WRITE, 0, 0, 0));
	MUST(post_with(IBV_WR_RDMA_READ, 0, 0, rdmac_mr_key(theirs->mr)));
	EXPECT(ours, OK, OK);
}

static uint32_t regions_on(const struct rdmac_domain *domain, const char *device)
{
	list_each(pd, &domain->pds, struct domain_pd, node)
		if (pd->keys && !strcmp(pd->device->name, device))
			return pd->keys->count;
	return 0;
}

static int register_on_demand(struct rdmac_mr **mr)
{
	return rdmac_reg_mr(domain_of(ours), ours->memory, 8, IBV_ACCESS_ON_DEMAND, mr);
}

static void unused_device_cannot_refuse_a_registration(void)
{
	struct rdmac_mr *mr = NULL;

	rc_without_paging = 1 << 1;
	MUST(dial());
	CHECK(register_on_demand(&mr) == (rc_adapter.on_demand ? 0 : -EOPNOTSUPP));
	world_run(SHORT_WAIT);
	CHECK(regions_on(domain_of(ours), "rxe1") == !mr);
	MUST(post_with(IBV_WR_RDMA_WRITE, 8, rdmac_mr_key(mr ? mr : ours->mr),
		       rdmac_mr_key(theirs->mr)));
	EXPECT(ours, OK);

	/* Without that region, the device can be used again. */
	rdmac_dereg_mr(mr);
	remove_first_device();
	CHECK(world_run_until(is_recovered, 2 * SECOND));
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
}

static void device_in_use_can_refuse_a_registration(void)
{
	struct rdmac_mr *mr;

	rc_without_paging = 1 << 0;
	MUST(dial());
	CHECK(register_on_demand(&mr) == -EOPNOTSUPP);
	world_run(SHORT_WAIT);
	CHECK(regions_on(domain_of(ours), "rxe0") == 1 && regions_on(domain_of(ours), "rxe1") == 1);
}

static void new_domain_with_no_memlock_left_registers_nothing(void)
{
	struct rdmac_domain *domain;
	struct rdmac_mr *mr;

	world.acting = world.hosts;
	MUST(rdmac_domain_new(ours->process.client, &domain));
	rc_memlock[0].limit = rc_memlock[0].used + 1;
	CHECK(rdmac_reg_mr(domain, ours->memory, 8, ACCESS, &mr) == -ENOMEM);
	rc_memlock[0].limit = 0;
	MUST(rdmac_reg_mr(domain, ours->memory, 8, ACCESS, &mr));
	CHECK(regions_on(domain, "rxe0") == 1 && regions_on(domain, "rxe1") == 1);
}

/* The first device takes the region, and the standby has no room for it. */
static void shortage_under_any_errno_keeps_the_standby(void)
{
	const int errors[] = { ENOMEM, EPERM, EFAULT,
			       rc_adapter.vendor_id == SOFT_ROCE_VENDOR ? EINVAL : ENOMEM };
	struct rdmac_mr *mr;

	MUST(dial());
	rc_memlock[0].limit = rc_memlock[0].used + 8;
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		rc_memlock[0].error = errors[i];
		CHECK(rdmac_reg_mr(domain_of(ours), ours->memory, 8, ACCESS, &mr) == -ENOMEM);
		world_run(SHORT_WAIT);
		CHECK(regions_on(domain_of(ours), "rxe0") == 1 &&
		      regions_on(domain_of(ours), "rxe1") == 1);
	}
	rc_memlock[0].limit = rc_memlock[0].error = 0;
}

static void device_pins_no_memory_until_its_port_is_up(void)
{
	struct rdmac_domain *domain;
	struct rdmac_mr *mr;

	world.acting = world.hosts;
	world.hosts[0].nics[1].up = false;
	MUST(rdmac_domain_new(ours->process.client, &domain));
	MUST(rdmac_reg_mr(domain, ours->memory, 8, ACCESS, &mr));
	CHECK(regions_on(domain, "rxe0") == 1 && !regions_on(domain, "rxe1"));
	world.hosts[0].nics[1].up = true;
	list_each(device, &ours->process.client->devices, struct device, node)
		model_raise_port_active(device->context);
	world_run(SHORT_WAIT);
	CHECK(regions_on(domain, "rxe1") == 1);
}

static void excluded_device_pins_no_memory_until_a_connection_needs_it(void)
{
	struct rdmac_domain *domain;
	struct rdmac_mr *mr;

	world.hosts[0].nics[0].excluded = true;
	host_changed(world.hosts);
	world_run(SHORT_WAIT);
	process_lose_socket(&ours->process);
	world_run(2 * SECOND);
	world.acting = world.hosts;
	MUST(rdmac_domain_new(ours->process.client, &domain));
	MUST(rdmac_reg_mr(domain, ours->memory, 8, ACCESS, &mr));
	CHECK(!regions_on(domain, "rxe0") && regions_on(domain, "rxe1") == 1);
	world.hosts[0].nics[0].excluded = false;
	host_changed(world.hosts);
	MUST(rdmac_options_set_domain(ours->options, domain));
	MUST(dial());
	CHECK(ours->conn->state == RDMAC_READY && regions_on(domain, "rxe0") == 1);
}

static void one_device_takes_the_memory_while_all_are_down(void)
{
	struct rdmac_domain *domain;
	struct rdmac_mr *mr;

	world.acting = world.hosts;
	world.hosts[0].nics[0].up = world.hosts[0].nics[1].up = false;
	MUST(rdmac_domain_new(ours->process.client, &domain));
	MUST(rdmac_reg_mr(domain, ours->memory, 8, ACCESS, &mr));
	CHECK(regions_on(domain, "rxe0") + regions_on(domain, "rxe1") == 1);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		refusal_is_not_blamed_on_writes_that_ran,
		refusal_with_one_suspect_is_reported_for_it,
		bad_lkey_is_not_blamed_on_a_write_in_flight,
		old_unsignalled_writes_are_not_in_doubt,
		timeout_is_reported_as_a_timeout,
		completion_replaces_the_event_of_a_raw_qp,
		fatal_event_without_a_timeout_is_a_device_error,
		send_posted_after_a_failure_delays_no_recovery,
		removal_delays_no_failover_and_leaks_no_channel,
		event_of_a_qp_that_outlived_its_connection_is_ignored,
		receive_with_a_stale_key_writes_nothing,
		checkpoint_and_close_need_no_empty_packet,
		raw_close_needs_no_empty_packet,
		empty_requests_get_a_valid_rkey,
		unused_device_cannot_refuse_a_registration,
		device_in_use_can_refuse_a_registration,
		new_domain_with_no_memlock_left_registers_nothing,
		shortage_under_any_errno_keeps_the_standby,
		device_pins_no_memory_until_its_port_is_up,
		excluded_device_pins_no_memory_until_a_connection_needs_it,
		one_device_takes_the_memory_while_all_are_down,
	};

	for (const struct adapter *adapter = adapters; adapter < adapters + ADAPTER_COUNT;
	     adapter++)
		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			trace("%s, case %zu", adapter->name, i);
			rc_use_adapter(adapter);
			rc_empty_requests = (struct rc_empty_requests){ 0 };
			rc_without_paging = 0;
			run_cases(seed, (void (*const[])(void)){ cases[i], NULL });
		}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the library copes with the habits of mlx5, bnxt_re and irdma");
	return 0;
}
