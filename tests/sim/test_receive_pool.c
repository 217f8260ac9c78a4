/* Managed connections in a group with an SRQ: its errors, and when receives change devices. */
#include <stdio.h>

#include "lib/client/managed/receive_pool.h"
#include "tests/sim/endpoints.h"

#define DEPTH 32
#define LONG_MESSAGE 9000 /* several packets at any MTU */
#define FIRST_RAIL "10.0.0.2"
#define SECOND_RAIL "10.0.1.2"

struct member {
	struct rdmac_conn *dialler, *acceptor;
};

static struct rdmac_group *group;
static uint8_t buffers[2][LONG_MESSAGE]; /* by endpoint */
static uint32_t keys[2];

static struct rdmac_group *give_group(struct endpoint *endpoint, int depth)
{
	struct rdmac *client = endpoint->process.client;
	struct rdmac_group *made;
	struct rdmac_mr *mr;

	world.acting = endpoint->process.host;
	MUST(rdmac_options_set(endpoint->options, RDMAC_OPT_SRQ_DEPTH, depth));
	MUST(rdmac_group_new(client, endpoint->options, &made));
	MUST(rdmac_options_set_group(endpoint->options, made));
	MUST(rdmac_reg_mr(rdmac_default_domain(client), buffers[endpoint - endpoints], LONG_MESSAGE,
			  IBV_ACCESS_LOCAL_WRITE, &mr));
	keys[endpoint - endpoints] = rdmac_mr_key(mr);
	return made;
}

static int post_receive(uint64_t wr_id, uint32_t length, uint32_t key)
{
	struct ibv_sge sge = { (uintptr_t)buffers[1], length, key };

	return rdmac_group_post_recv(group, &(struct ibv_recv_wr){ wr_id, NULL, &sge, 1 }, NULL);
}

/* Gives the acceptor a group with that many receives. Returns the dialler's, which has none. */
static struct rdmac_group *begin(unsigned int receives)
{
	group = give_group(theirs, DEPTH);
	for (unsigned int i = 0; i < receives; i++)
		MUST(post_receive(i, LONG_MESSAGE, keys[1]));
	set_both(RDMAC_OPT_SEND_DEPTH, DEPTH);
	return give_group(ours, DEPTH);
}

static struct member join(const char *address)
{
	dial_host = address;
	MUST(dial());
	CHECK(theirs->conn->state == RDMAC_READY);
	return (struct member){ ours->conn, theirs->conn };
}

static void reconnect(const struct member *member)
{
	conn_send(member->dialler, (struct broker_message){ .type = BROKER_REPLACE });
}

static void send_messages(const struct member *member, unsigned int count, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)buffers[0], length, keys[0] };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };

	while (count--)
		MUST(rdmac_post_send(member->dialler, &wr, NULL));
}

/* Polls the group empty. Returns how many messages came, all for `conn` and in different receives.
 */
static unsigned int arrivals(const struct rdmac_conn *conn)
{
	struct rdmac_conn *from;
	uint64_t seen = 0;
	struct ibv_wc wc;

	while (rdmac_group_poll(group, 1, &wc, &from) == 1) {
		CHECK(!wc.status && wc.opcode == IBV_WC_RECV && from == conn);
		CHECK(wc.wr_id < DEPTH && !(seen >> wc.wr_id & 1));
		seen |= 1ULL << wc.wr_id;
	}
	return __builtin_popcountll(seen);
}

static void bad_posts_are_refused(void)
{
	struct ibv_sge sges[2] = { 0 };
	struct ibv_recv_wr *bad = NULL, two = { 0, NULL, sges, 2 }, one = { 0, &two, sges, 1 };
	struct rdmac_group *without;
	struct member member;

	begin(DEPTH - 2);
	member = join(FIRST_RAIL);
	MUST(rdmac_group_new(theirs->process.client, NULL, &without));
	CHECK(rdmac_group_post_recv(without, &one, &bad) == -EINVAL && bad == &one);
	CHECK(strstr(rdmac_last_error(), "RDMAC_OPT_SRQ_DEPTH"));
	CHECK(rdmac_group_post_recv(NULL, &one, NULL) == -EINVAL);
	CHECK(rdmac_group_post_recv(group, &one, &bad) == -EINVAL && bad == &two);
	two.num_sge = 1;
	CHECK(rdmac_group_post_recv(group, &one, &bad) == -ENOMEM && bad == &two);

	send_messages(&member, 1, 8);
	CHECK(fast_path_is_open(&member.dialler->managed->replay_queue));
	CHECK(rdmac_post_recv(member.dialler, &two, &bad) == -EINVAL && bad == &two);
	CHECK(strstr(rdmac_last_error(), "rdmac_group_post_recv"));
}

static void srq_that_is_too_deep_for_the_device_is_named(void)
{
	give_group(theirs, 1000);
	dial();
	CHECK(conn_error(theirs->conn) == -ERANGE);
	CHECK(strstr(rdmac_last_error(), "RDMAC_OPT_SRQ_DEPTH"));
}

static void receive_with_unknown_key_fails_alone(void)
{
	struct rdmac_conn *from;
	struct member member;
	struct ibv_wc wc;

	begin(0);
	MUST(post_receive(7, 8, keys[1] + 1));
	MUST(post_receive(8, 8, keys[1]));
	member = join(FIRST_RAIL);
	CHECK(!rdmac_group_wait(group, 0) && rdmac_group_poll(group, 1, &wc, &from) == 1);
	CHECK(wc.wr_id == 7 && wc.status == IBV_WC_LOC_PROT_ERR && !from);
	send_messages(&member, 1, 8);
	world_run(SHORT_WAIT);
	CHECK(arrivals(member.acceptor) == 1 && member.acceptor->generation == 1);
}

static void short_receive_closes_only_the_connection_that_took_it(void)
{
	struct member first, second;
	struct rdmac_conn *from;
	struct ibv_wc wc;

	begin(0);
	MUST(post_receive(7, 8, keys[1]));
	MUST(post_receive(8, 8, keys[1]));
	first = join(FIRST_RAIL);
	second = join(FIRST_RAIL);
	send_messages(&first, 1, 9);
	world_run(SHORT_WAIT);
	CHECK(rdmac_group_poll(group, 1, &wc, &from) == 1 && from == first.acceptor);
	CHECK(wc.wr_id == 7 && wc.status == IBV_WC_LOC_LEN_ERR && wc.opcode == IBV_WC_RECV);
	CHECK(first.acceptor->ending.reason == REASON_BAD_REQUEST);
	send_messages(&second, 1, 8);
	world_run(SHORT_WAIT);
	CHECK(arrivals(second.acceptor) == 1);
}

static void deregistered_receive_closes_only_the_connection_that_took_it(void)
{
	struct member first, second;
	struct rdmac_conn *from;
	struct rdmac_mr *mr;
	struct ibv_wc wc;

	begin(0);
	first = join(FIRST_RAIL);
	second = join(FIRST_RAIL);
	world.acting = theirs->process.host;
	MUST(rdmac_reg_mr(rdmac_default_domain(theirs->process.client), buffers[1], LONG_MESSAGE,
			  IBV_ACCESS_LOCAL_WRITE, &mr));
	MUST(post_receive(7, LONG_MESSAGE, rdmac_mr_key(mr)));
	MUST(post_receive(8, LONG_MESSAGE, keys[1]));
	rdmac_dereg_mr(mr);
	send_messages(&first, 1, LONG_MESSAGE);
	world_run(SHORT_WAIT);
	CHECK(rdmac_group_poll(group, 1, &wc, &from) == 1 && from == first.acceptor);
	CHECK(wc.wr_id == 7 && wc.status == IBV_WC_LOC_PROT_ERR);
	CHECK(first.acceptor->ending.reason == REASON_BAD_REQUEST);
	send_messages(&second, 1, 8);
	world_run(SHORT_WAIT);
	CHECK(arrivals(second.acceptor) == 1);
}

static int refuse_post(struct ibv_srq *srq UNUSED, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	*bad = wr;
	return EIO;
}

static void srq_that_refuses_a_post_is_replaced_and_the_receive_is_kept(void)
{
	struct ibv_context *context;
	struct member member;

	begin(0);
	member = join(FIRST_RAIL);
	context = member.acceptor->current->qp->context;
	context->ops.post_srq_recv = refuse_post;
	MUST(post_receive(7, 8, keys[1]));
	context->ops.post_srq_recv = rc_post_srq_recv;
	send_messages(&member, 1, 8);
	world_run(SECOND);
	CHECK(arrivals(member.acceptor) == 1 && member.acceptor->generation == 2);
}

/* irdma gives the device the first SGE of a list, even if num_sge is 0. */
static int post_like_irdma(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct ibv_recv_wr seen = *wr;

	if (!seen.num_sge && seen.sg_list)
		seen.num_sge = 1;
	return rc_post_srq_recv(srq, &seen, bad);
}

static void empty_receive_does_not_get_an_earlier_buffer(void)
{
	struct member member;
	struct ibv_wc wc;

	begin(0);
	member = join(FIRST_RAIL);
	member.acceptor->current->qp->context->ops.post_srq_recv = post_like_irdma;
	MUST(post_receive(7, 8, keys[1]));
	MUST(rdmac_group_post_recv(group, &(struct ibv_recv_wr){ .wr_id = 8 }, NULL));
	send_messages(&member, 2, 8);
	world_run(SHORT_WAIT);
	CHECK(rdmac_group_poll(group, 1, &wc, NULL) == 1 && wc.wr_id == 7 && !wc.status);
	CHECK(rdmac_group_poll(group, 1, &wc, NULL) == 1 && wc.status == IBV_WC_LOC_LEN_ERR);
}

static void every_receive_is_used_while_nobody_polls(void)
{
	struct member member;

	begin(DEPTH);
	member = join(FIRST_RAIL);
	send_messages(&member, DEPTH, 8);
	world_run(SECOND);
	CHECK(arrivals(member.acceptor) == DEPTH && member.acceptor->generation == 1);
}

static void peer_retries_for_ever_after_an_rnr_nak(void)
{
	begin(0);
	set_both(RDMAC_OPT_RNR_RETRY, 1);
	CHECK(model_qp(join(FIRST_RAIL).dialler->current->qp)->attr.rnr_retry == 7);
}

static void second_device_gets_receives_and_no_qp_is_replaced(void)
{
	struct member idle, busy;

	begin(DEPTH);
	idle = join(FIRST_RAIL);
	busy = join(SECOND_RAIL);
	CHECK(idle.acceptor->current->pd != busy.acceptor->current->pd);
	send_messages(&busy, 2, 8);
	world_run(10 * SECOND);
	CHECK(arrivals(busy.acceptor) == 2);
	CHECK(idle.acceptor->generation == 1 && busy.acceptor->generation == 1);
}

/* An idle member on the first rail has most receives, and one on the second needs them all. */
static struct member starve(struct member *idle)
{
	begin(DEPTH);
	set_both(RDMAC_OPT_MOVE, 0);
	*idle = join(FIRST_RAIL);
	return join(SECOND_RAIL);
}

static void expect_all_receives_for(const struct member *busy)
{
	send_messages(busy, DEPTH, 8);
	world_run(15 * SECOND);
	CHECK(arrivals(busy->acceptor) == DEPTH);
}

static void idle_member_gives_up_its_receives(void)
{
	struct member idle, busy = starve(&idle);

	expect_all_receives_for(&busy);
	CHECK(idle.acceptor->state == RDMAC_READY && idle.acceptor->generation > 1);
}

static void stalled_member_gives_up_its_receives(void)
{
	struct member idle, busy = starve(&idle);

	theirs->process.host->nics[0].silent = true;
	world_run(5 * SECOND);
	CHECK(idle.acceptor->state == RDMAC_READY && idle.acceptor->stalled);
	daemon_pause(ours->process.host, true); /* without it, no daemon replaces a QP */
	expect_all_receives_for(&busy);
	CHECK(idle.acceptor->state == RDMAC_RECOVERING);
	daemon_pause(ours->process.host, false);
}

static void receives_move_under_a_daemon_that_cannot_be_asked(void)
{
	struct member idle, busy = starve(&idle);

	theirs->process.client->daemon_features &= ~BROKER_FEATURE_ADOPTION;
	daemon_pause(theirs->process.host, true); /* so that it could not act on a request */
	expect_all_receives_for(&busy);
	daemon_pause(theirs->process.host, false);
}

static void working_qp_is_kept_while_its_daemon_is_dead(void)
{
	struct member idle, busy = starve(&idle);
	unsigned int early;

	daemon_kill(theirs->process.host);
	send_messages(&busy, DEPTH - 1, 8);
	world_run(15 * SECOND);
	early = arrivals(busy.acceptor);
	CHECK(early < DEPTH - 1);
	send_messages(&idle, 1, 8);
	world_run(SHORT_WAIT);
	CHECK(arrivals(idle.acceptor) == 1 && idle.acceptor->generation == 1);
	daemon_start(theirs->process.host);
	world_run(30 * SECOND);
	CHECK(early + arrivals(busy.acceptor) == DEPTH - 1);
}

static struct rdmac_group *begin_on_devices_that_drop(unsigned int receives)
{
	struct rdmac_group *dialling;

	rc_faults.soft_roce = true;
	dialling = begin(receives);
	for (size_t i = 0; i < ARRAY_SIZE(endpoints); i++)
		list_each(device, &endpoints[i].process.client->devices, struct device, node)
			device->vendor = SOFT_ROCE_VENDOR;
	return dialling;
}

static void dropped_receive_comes_back_although_another_member_stays(void)
{
	struct member stays, leaves;

	begin_on_devices_that_drop(1);
	stays = join(FIRST_RAIL);
	leaves = join(FIRST_RAIL);
	rc_faults.packets_left = 1;
	send_messages(&leaves, 1, LONG_MESSAGE);
	world_run(10 * MSEC);
	CHECK(model_qp(leaves.acceptor->current->qp)->current_receive);
	MUST(rdmac_abort(leaves.acceptor));
	rc_faults.packets_left = -1;
	send_messages(&stays, 1, 8);
	world_run(3 * SECOND);
	CHECK(arrivals(stays.acceptor) == 1 && stays.acceptor->generation == 2);
}

static void idle_members_that_were_replaced_are_left_alone(void)
{
	struct member stays, replaced;

	begin_on_devices_that_drop(1);
	stays = join(FIRST_RAIL);
	replaced = join(FIRST_RAIL);
	reconnect(&replaced);
	world_run(10 * SECOND);
	CHECK(replaced.acceptor->generation == 2 && stays.acceptor->generation == 1);
}

/*
 * Each group has a member of its own, and one connection joins them. Without exact PSNs, nothing
 * shows that it was idle when it was replaced.
 */
static void idle_groups_seldom_reconnect_each_other(void)
{
	struct rdmac_group *dialling = begin_on_devices_that_drop(1);
	struct ibv_sge sge = { (uintptr_t)buffers[0], LONG_MESSAGE, keys[0] };
	struct member between;
	uint32_t before;

	set_both(RDMAC_OPT_GUARANTEE, RDMAC_GUARANTEE_MESSAGES);
	MUST(rdmac_group_post_recv(dialling, &(struct ibv_recv_wr){ 0, NULL, &sge, 1 }, NULL));
	between = join(FIRST_RAIL);
	MUST(rdmac_options_set_group(ours->options, NULL));
	join(FIRST_RAIL);
	MUST(rdmac_options_set_group(ours->options, dialling));
	MUST(rdmac_options_set_group(theirs->options, NULL));
	join(FIRST_RAIL);
	reconnect(&between);
	world_run(150 * SECOND);
	before = between.acceptor->generation;
	world_run(60 * SECOND);
	REQUIRE(between.acceptor->generation - before <= 2, "%u reconnects in a minute",
		between.acceptor->generation - before);
}

static struct pool_srq *srq_of(const struct member *member)
{
	return member->acceptor->current->pool_srq;
}

static void members_on_one_device_share_an_srq_after_a_reconnect(void)
{
	struct member first, second;

	begin(1);
	first = join(FIRST_RAIL);
	second = join(FIRST_RAIL);
	reconnect(&first);
	reconnect(&second);
	world_run(5 * SECOND);
	CHECK(first.acceptor->generation == 2 && second.acceptor->generation == 2);
	CHECK(srq_of(&first) == srq_of(&second));
}

/* Another process dials. Returns its request, for the caller to accept. */
static struct rdmac_request *dial_from(struct process *process)
{
	struct rdmac_listener *listener;
	struct rdmac_request *request;
	struct rdmac_options *options;
	struct rdmac_conn *conn;

	process_start(process, ours->process.host);
	MUST(rdmac_options_new(&options));
	MUST(rdmac_options_set(options, RDMAC_OPT_MANAGED, 1));
	MUST(rdmac_options_set(options, RDMAC_OPT_SEND_DEPTH, QUEUE));
	MUST(rdmac_options_set(options, RDMAC_OPT_RECV_DEPTH, QUEUE));
	MUST(rdmac_listen_start(theirs->process.client, 7001, NULL, &listener));
	world_run(SHORT_WAIT);
	world.acting = process->host;
	MUST(rdmac_connect_start(process->client, FIRST_RAIL, 7001, options, &conn));
	rdmac_options_free(options);
	world_run(100 * MSEC);
	MUST(rdmac_next_request(listener, 0, &request));
	return request;
}

static void end_frozen(struct process *process)
{
	process->stopped = false;
	world.acting = process->host;
	process_end(process);
}

static void peer_that_freezes_while_it_connects_keeps_no_receive(void)
{
	struct rdmac_request *request;
	struct member leaves, comes;
	struct rdmac_conn *conn;
	struct process frozen;

	begin(1);
	leaves = join(FIRST_RAIL);
	request = dial_from(&frozen);
	frozen.stopped = true;
	MUST(rdmac_accept_start(request, theirs->options, &conn));
	world_run(100 * MSEC);
	CHECK(conn->candidate && conn->candidate->pool_srq == srq_of(&leaves));
	MUST(rdmac_abort(leaves.acceptor));
	comes = join(FIRST_RAIL);
	send_messages(&comes, 1, 8);
	world_run(SHORT_WAIT);
	CHECK(arrivals(comes.acceptor) == 1 && comes.acceptor->generation == 1);
	end_frozen(&frozen);
}

static void frozen_member_gives_up_its_receives(void)
{
	struct rdmac_conn *conn;
	struct process frozen;
	struct member busy;

	begin(DEPTH);
	set_both(RDMAC_OPT_MOVE, 0);
	MUST(rdmac_accept_start(dial_from(&frozen), theirs->options, &conn));
	world_run(SECOND);
	CHECK(conn->state == RDMAC_READY);
	frozen.stopped = true;
	busy = join(SECOND_RAIL);
	expect_all_receives_for(&busy);
	frozen.stopped = false;
	world_run(15 * SECOND);
	CHECK(conn->state == RDMAC_READY);
	end_frozen(&frozen);
}

static void srq_that_has_failed_gets_no_new_qp(void)
{
	struct member first, second;

	begin(DEPTH);
	first = join(FIRST_RAIL);
	second = join(FIRST_RAIL);
	conn_note_error(first.acceptor->current, FAULT_CODE(REASON_ASYNC_EVENT, IBV_EVENT_SRQ_ERR));
	world_run(SECOND);
	CHECK(first.acceptor->generation == 2 && srq_of(&first) != srq_of(&second));
}

static void peer_that_closes_gracefully_disturbs_no_other_member(void)
{
	struct member stays, leaves;

	begin_on_devices_that_drop(2);
	stays = join(FIRST_RAIL);
	leaves = join(FIRST_RAIL);
	send_messages(&leaves, 1, LONG_MESSAGE);
	rdmac_disconnect(leaves.dialler, 0);
	world_run(10 * SECOND);
	CHECK(arrivals(leaves.acceptor) == 1 && leaves.acceptor->state == RDMAC_CLOSED);
	CHECK(stays.acceptor->generation == 1);
}

static bool close_is_announced(struct rdmac_conn *conn)
{
	world_run(SECOND);
	return conn_close_was_announced(conn);
}

static void messages_come_before_the_close_and_outlive_the_connection(void)
{
	struct member closed, freed;

	begin(DEPTH);
	closed = join(FIRST_RAIL);
	freed = join(FIRST_RAIL);
	send_messages(&closed, 3, 8);
	rdmac_disconnect(closed.dialler, 0);
	CHECK(!close_is_announced(closed.acceptor) && closed.acceptor->state == RDMAC_CLOSED);
	CHECK(arrivals(closed.acceptor) == 3 && close_is_announced(closed.acceptor));

	send_messages(&freed, 2, 8);
	world_run(SHORT_WAIT);
	rdmac_conn_free(freed.acceptor);
	CHECK(arrivals(NULL) == 2);
	rdmac_conn_free(closed.acceptor);
	MUST(rdmac_group_free(group));
	world_run(SECOND);
}

static void raw_member_keeps_the_srq_of_its_device(void)
{
	struct member managed, raw;
	struct ibv_srq *srq;

	begin(1);
	managed = join(FIRST_RAIL);
	set_both(RDMAC_OPT_MANAGED, 0);
	raw = join(FIRST_RAIL);
	world.acting = theirs->process.host;
	MUST(rdmac_group_srq(group, "rxe0", &srq));
	CHECK(raw.acceptor->current->qp->srq == srq && managed.acceptor->current->qp->srq != srq);
	CHECK(raw.acceptor->current->shard->shared == 2 * DEPTH);
}

static void bytes_of_a_member_that_only_receives_are_reported(void)
{
	struct member member;

	begin(DEPTH);
	member = join(FIRST_RAIL);
	world_run(3 * SECOND);
	send_messages(&member, 1, 8);
	world_run(3 * SECOND);
	CHECK(member.acceptor->managed->sampler.sent.received_bytes == 8);
}

/* The message could hand out an rkey that is valid in the next process too. */
static void redial_waits_until_the_old_peers_messages_are_polled(void)
{
	struct ibv_recv_wr wr = { 0 };
	struct rdmac_listener *listener;
	struct rdmac_request *request;

	group = give_group(ours, DEPTH);
	MUST(rdmac_group_post_recv(group, &wr, NULL));
	MUST(rdmac_options_set(ours->options, RDMAC_OPT_REDIAL, 1));
	join(FIRST_RAIL);
	MUST(rdmac_post_send(theirs->conn, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND }, NULL));
	world_run(SHORT_WAIT);
	process_enter(&theirs->process);
	process_end(&theirs->process);
	theirs->conn = NULL;
	process_start(&theirs->process, &world.hosts[1]);
	MUST(rdmac_listen_start(theirs->process.client, 7000, theirs->options, &listener));
	world_run(5 * SECOND);
	CHECK(rdmac_next_request(listener, 0, &request) == -EAGAIN);
	CHECK(arrivals(ours->conn) == 1);
	world_run(SHORT_WAIT);
	MUST(rdmac_next_request(listener, 0, &request));
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		bad_posts_are_refused,
		srq_that_is_too_deep_for_the_device_is_named,
		receive_with_unknown_key_fails_alone,
		short_receive_closes_only_the_connection_that_took_it,
		deregistered_receive_closes_only_the_connection_that_took_it,
		srq_that_refuses_a_post_is_replaced_and_the_receive_is_kept,
		empty_receive_does_not_get_an_earlier_buffer,
		every_receive_is_used_while_nobody_polls,
		peer_retries_for_ever_after_an_rnr_nak,
		second_device_gets_receives_and_no_qp_is_replaced,
		idle_member_gives_up_its_receives,
		stalled_member_gives_up_its_receives,
		receives_move_under_a_daemon_that_cannot_be_asked,
		working_qp_is_kept_while_its_daemon_is_dead,
		dropped_receive_comes_back_although_another_member_stays,
		idle_members_that_were_replaced_are_left_alone,
		idle_groups_seldom_reconnect_each_other,
		members_on_one_device_share_an_srq_after_a_reconnect,
		peer_that_freezes_while_it_connects_keeps_no_receive,
		frozen_member_gives_up_its_receives,
		srq_that_has_failed_gets_no_new_qp,
		peer_that_closes_gracefully_disturbs_no_other_member,
		messages_come_before_the_close_and_outlive_the_connection,
		raw_member_keeps_the_srq_of_its_device,
		bytes_of_a_member_that_only_receives_are_reported,
		redial_waits_until_the_old_peers_messages_are_polled,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a group's receives reach the members that need them");
	return 0;
}
