/*
 * Checks that a slow verbs call blocks nothing else. Each case intercepts one call, and from inside
 * it runs the world and calls the library, as other threads would.
 */
#include <stdio.h>
#include <string.h>

#include "lib/client/group.h"
#include "tests/sim/app.h"
#include "tests/sim/faults.h"
#include "tests/sim/library/wrap.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define PORT 7000
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

enum call {
	CALL_REGISTER,
	CALL_DEREGISTER,
	CALL_CREATE_CQ,
	CALL_CREATE_QP,
	CALL_INIT,
	CALL_RTR,
};

static struct host *const here = &world.hosts[0];
static struct app *client, *server;
static struct rdmac_domain *domain;
static struct rdmac_conn *bystander, *new_conn;
static struct rdmac_mr *regions[3];
static uint64_t memory[ARRAY_SIZE(regions)], target;
static uint32_t target_key;

static enum call held_call;
static void (*meanwhile)(void);
static int registered;		  /* how many registrations of `memory` the devices have */
static const void *refused;	  /* rxe1 cannot register this */
static struct rdmac_group *group; /* no CQ may be made or destroyed under its lock */

static void expect_unlocked(pthread_mutex_t *lock)
{
	REQUIRE(!pthread_mutex_trylock(lock), "a slow call was made under a lock");
	pthread_mutex_unlock(lock);
}

static void hold(enum call call)
{
	void (*run)(void) = meanwhile;

	if (!run || call != held_call)
		return;
	meanwhile = NULL;
	expect_unlocked(&client->process.client->lock);
	run();
	world.acting = here;
}

static bool is_watched(const void *address)
{
	return (uintptr_t)address - (uintptr_t)memory < sizeof(memory);
}

WRAP(struct ibv_mr *, ibv_reg_mr_iova2, struct ibv_pd *pd, void *address, size_t length,
     uint64_t iova, unsigned int access)
{
	if (is_watched(address)) {
		hold(CALL_REGISTER);
		errno = model_device_lives(pd->context) ? ENOMEM : EIO;
		if (errno == EIO ||
		    (address == refused && !strcmp(pd->context->device->name, "rxe1")))
			return NULL;
		registered++;
	}
	return __real_ibv_reg_mr_iova2(pd, address, length, iova, access);
}

WRAP(int, ibv_dereg_mr, struct ibv_mr *mr)
{
	if (is_watched(mr->addr)) {
		hold(CALL_DEREGISTER);
		registered--;
	}
	return __real_ibv_dereg_mr(mr);
}

static void hold_if_ours(struct ibv_context *context, enum call call)
{
	if (model_context(context)->is_applications && model_context(context)->nic->host == here)
		hold(call);
}

WRAP(struct ibv_qp *, ibv_create_qp, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	hold_if_ours(pd->context, CALL_CREATE_QP);
	return __real_ibv_create_qp(pd, attr);
}

WRAP(int, ibv_modify_qp, struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (attr->qp_state == IBV_QPS_INIT || attr->qp_state == IBV_QPS_RTR)
		hold_if_ours(qp->context, attr->qp_state == IBV_QPS_INIT ? CALL_INIT : CALL_RTR);
	return __real_ibv_modify_qp(qp, attr, mask);
}

WRAP(struct ibv_cq *, ibv_create_cq, struct ibv_context *context, int size, void *owner,
     struct ibv_comp_channel *channel, int comp_vector)
{
	if (group)
		REQUIRE(group->lock.state == LOCK_FREE, "a CQ changed under its group's lock");
	hold_if_ours(context, CALL_CREATE_CQ);
	return __real_ibv_create_cq(context, size, owner, channel, comp_vector);
}

WRAP(int, ibv_destroy_cq, struct ibv_cq *cq)
{
	if (group)
		REQUIRE(group->lock.state == LOCK_FREE, "a CQ changed under its group's lock");
	return __real_ibv_destroy_cq(cq);
}

static void hold_next(enum call call, void (*run)(void))
{
	held_call = call;
	meanwhile = run;
}

static int register_region(int index)
{
	world.acting = here;
	return rdmac_reg_mr(domain, &memory[index], sizeof(*memory), ACCESS, &regions[index]);
}

static void set_rxe1(bool present)
{
	here->nics[1].has_device = present;
	here->nics[1].device_index += NICS;
	host_changed(here);
	world_run(2 * SECOND);
}

static unsigned int open_devices(void)
{
	unsigned int count = 0;

	list_each(device, &client->process.client->devices, struct device, node)
		count++;
	return count;
}

static void dial_new_conn(void)
{
	CHECK(!rdmac_options_set_device(client->options, "rxe1"));
	rdmac_options_set_domain(client->options, domain);
	new_conn = app_dial(client, "10.0.1.2", PORT);
}

static void expect_write_from(struct rdmac_conn *conn, int index)
{
	struct ibv_sge sge = { (uintptr_t)&memory[index], 8, rdmac_mr_key(regions[index]) };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { (uintptr_t)&target, target_key } };
	struct ibv_wc wc;

	memory[index] = target + 1;
	CHECK(!rdmac_post_send(conn, &wr, NULL));
	world_run(100 * MSEC);
	CHECK(rdmac_poll(conn, 1, &wc) == 1 && !wc.status && target == memory[index]);
}

static void recover_bystander(void)
{
	uint32_t generation = bystander->generation;
	struct rdmac_event *event;

	while (!rdmac_next_event(client->process.client, 0, &event))
		rdmac_event_free(event);
	rc_enter_error(model_qp(bystander->current->qp));
	expect_ready(bystander, generation + 1);
	CHECK(!rdmac_next_event(client->process.client, 0, &event));
	rdmac_event_free(event);
}

static void recover_and_register(void)
{
	recover_bystander();
	CHECK(!register_region(1));
	CHECK(rdmac_domain_free(domain) == -EBUSY);
}

static void registration_holds_up_nothing(void)
{
	hold_next(CALL_REGISTER, recover_and_register);
	CHECK(!register_region(0));
	CHECK(registered == 2 * NICS && rdmac_mr_key(regions[0]) != rdmac_mr_key(regions[1]));
}

static void keep_domain_and_recover(void)
{
	CHECK(rdmac_domain_free(domain) == -EBUSY);
	recover_bystander();
}

static void domain_is_busy_during_both_calls(void)
{
	hold_next(CALL_REGISTER, keep_domain_and_recover);
	CHECK(!register_region(0) && !meanwhile);
	hold_next(CALL_DEREGISTER, keep_domain_and_recover);
	rdmac_dereg_mr(regions[0]);
	CHECK(!registered && !rdmac_domain_free(domain));
}

/* Leaves two regions that are registered on rxe0 alone. */
static void register_before_rxe1_appears(void)
{
	set_rxe1(false);
	CHECK(!register_region(0) && !register_region(1) && registered == 2);
	set_rxe1(true);
}

static void change_regions_while_new_conn_waits(void)
{
	recover_bystander();
	rdmac_dereg_mr(regions[1]);
	CHECK(!register_region(2));
	world_run(here->settings.step_timeout + SECOND);
	CHECK(new_conn->state == RDMAC_CONNECTING);
}

static void new_device_holds_up_only_its_own_connection(void)
{
	register_before_rxe1_appears();
	hold_next(CALL_REGISTER, change_regions_while_new_conn_waits);
	dial_new_conn();
	world_run(SECOND);
	expect_ready(new_conn, 1);
	CHECK(registered == 2 * NICS);
	expect_write_from(new_conn, 0);
	expect_write_from(new_conn, 2);
}

static void connect_new_conn(void)
{
	set_rxe1(true);
	dial_new_conn();
	expect_ready(new_conn, 1);
}

static void device_that_appears_during_a_registration_gets_it(void)
{
	set_rxe1(false);
	hold_next(CALL_REGISTER, connect_new_conn);
	CHECK(!register_region(0) && registered == NICS);
	expect_write_from(new_conn, 0);
}

static void new_device_that_refuses_keeps_nothing(void)
{
	register_before_rxe1_appears();
	refused = &memory[1];
	dial_new_conn();
	world_run(SECOND);
	expect_error(conn_error(new_conn), -ENOMEM, "memlock");
	CHECK(registered == 2);
	CHECK(!register_region(2) && registered == 3);
	refused = NULL;
	dial_new_conn();
	expect_ready(new_conn, 1);
	expect_write_from(new_conn, 1);
	CHECK(registered == 3 * NICS);
}

static void remove_rxe1(void)
{
	set_rxe1(false);
	CHECK(open_devices() == NICS); /* the call in progress uses its PD */
}

static void hold_the_next_device(void)
{
	hold_next(CALL_REGISTER, remove_rxe1);
}

static void expect_rxe1_closed(int registrations)
{
	world_run(SECOND);
	CHECK(registered == registrations && open_devices() == 1);
}

static void device_may_go_during_a_registration(void)
{
	hold_next(CALL_REGISTER, hold_the_next_device);
	CHECK(!register_region(0));
	expect_rxe1_closed(1);
}

static void device_may_go_while_it_is_being_filled(void)
{
	register_before_rxe1_appears();
	hold_next(CALL_REGISTER, hold_the_next_device);
	dial_new_conn();
	world_run(SECOND);
	expect_rxe1_closed(2);
}

static void emptying_a_removed_device_holds_up_nothing(void)
{
	CHECK(!register_region(0) && !register_region(1));
	hold_next(CALL_DEREGISTER, recover_bystander);
	set_rxe1(false);
	expect_rxe1_closed(2);
}

static void abort_new_conn(void)
{
	CHECK(rdmac_conn_state(bystander) == RDMAC_READY);
	CHECK(!rdmac_abort(new_conn));
}

static void abort_during_each_command(bool recovering)
{
	for (enum call call = recovering ? CALL_CREATE_QP : CALL_CREATE_CQ; call <= CALL_RTR;
	     call++) {
		dial_new_conn();
		if (recovering) {
			expect_ready(new_conn, 1);
			rc_enter_error(model_qp(new_conn->current->qp));
		}
		hold_next(call, abort_new_conn);
		world_run(2 * SECOND);
		CHECK(!meanwhile && new_conn->ending.reason == REASON_ABORTED);
		CHECK(!new_conn->candidate);
		rdmac_conn_free(new_conn);
	}
	CHECK(!rdmac_domain_free(domain));
}

static void managed_connect_holds_up_no_call(void)
{
	abort_during_each_command(false);
}

static void managed_recovery_holds_up_no_call(void)
{
	abort_during_each_command(true);
}

static void raw_connect_holds_up_no_call(void)
{
	app_set(client, RDMAC_OPT_MANAGED, 0);
	app_set(server, RDMAC_OPT_MANAGED, 0);
	abort_during_each_command(false);
}

static void group_polls_while_its_cqs_come_and_go(void)
{
	CHECK(!rdmac_group_new(client->process.client, NULL, &group));
	rdmac_options_set_group(client->options, group);
	domain = NULL;
	dial_new_conn();
	expect_ready(new_conn, 1);
	set_rxe1(false);
	expect_rxe1_closed(0);
}

static void begin(uint64_t seed)
{
	struct rdmac_mr *mr;

	apps_begin(seed);
	daemon_start(here);
	daemon_start(&world.hosts[1]);
	client = app_new(0, 1000);
	server = app_new(1, 1000);
	for (struct app *app = client; app <= server; app++) {
		app_set(app, RDMAC_OPT_MANAGED, 1);
		app_shorten_queues(app);
	}
	world.acting = server->process.host;
	CHECK(!rdmac_reg_mr(rdmac_default_domain(server->process.client), &target, sizeof(target),
			    ACCESS, &mr));
	target_key = rdmac_mr_key(mr);
	CHECK(!rdmac_domain_new(client->process.client, &domain));
	CHECK(!app_listen(server, PORT));
	server->accepts = true;
	bystander = app_dial(client, "10.0.0.2", PORT);
	expect_ready(bystander, 1);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		registration_holds_up_nothing,
		domain_is_busy_during_both_calls,
		new_device_holds_up_only_its_own_connection,
		device_that_appears_during_a_registration_gets_it,
		new_device_that_refuses_keeps_nothing,
		device_may_go_during_a_registration,
		device_may_go_while_it_is_being_filled,
		emptying_a_removed_device_holds_up_nothing,
		managed_connect_holds_up_no_call,
		managed_recovery_holds_up_no_call,
		raw_connect_holds_up_no_call,
		group_polls_while_its_cqs_come_and_go,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		begin(seed);
		trace("case %zu", i);
		cases[i]();
		REQUIRE(!meanwhile, "case %zu held no call", i);
		group = NULL;
		new_conn = NULL;
		apps_end();
		CHECK(!registered);
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a slow verbs call blocks no other call");
	return 0;
}
