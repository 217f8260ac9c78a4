/*
 * Scripted cases for a server with one SRQ, and a client on each of two other hosts. The seed
 * chooses the adapter, the layout of the CQs, and whether the devices raise LAST_WQE_REACHED.
 */
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/machine.h"
#include "tests/sim/faults.h"
#include "tests/sim/program.h"

static struct program server, clients[2];
static struct program_qp *const first = &server.qps[0], *const second = &server.qps[1];

static void begin(uint64_t seed)
{
	unsigned int profile = seed % (ADAPTER_COUNT + 2);
	struct shape shape;

	world_begin(seed);
	rc_use_adapter(profile < ADAPTER_COUNT ? &adapters[profile] : NULL);
	devices_run_selftest(PSN_EXACT);
	rc_faults.soft_roce = profile == ADAPTER_COUNT;
	rc_last_wqe_percent = seed % 3 ? 100 : 0;
	memset(rc_memlock, 0, sizeof(rc_memlock));
	world.after_step = check_daemons;
	for (int i = 0; i < HOSTS; i++)
		daemon_start(&world.hosts[i]);
	shape = shape_at_random();
	shape.qps = 2;
	shape.srq_receives = chance(50) ? DEPTH : 1 + random_below(DEPTH);
	program_start(&server, world.hosts[1].nics, &shape);
	for (size_t i = 0; i < 2; i++) {
		shape = shape_at_random();
		program_start(&clients[i], world.hosts[2 * i].nics, &shape);
	}
}

static void end(void)
{
	program_end(&server, random_below(DEPARTURES));
	program_end(&clients[0], random_below(DEPARTURES));
	program_end(&clients[1], random_below(DEPARTURES));
	world_end();
}

static void connect_client(struct program_qp *qp)
{
	struct program_qp *peer = clients[qp - first].qps;

	CHECK(program_qp_connect(qp, peer) && program_qp_connect(peer, qp));
}

static void match(struct program_qp *qp)
{
	connect_client(qp);
	AWAIT(layer_is_matched(qp) && layer_is_matched(qp->peer));
}

static void exchange(struct program_qp *qp, unsigned int messages)
{
	qp->to_send += messages;
	qp->peer->to_send += messages;
	AWAIT(program_qp_has_delivered(qp) && program_qp_has_delivered(qp->peer));
	CHECK(!program_qp_has_failed(qp) && !program_qp_has_failed(qp->peer));
}

static void exchange_on_both(unsigned int messages)
{
	second->to_send += messages;
	second->peer->to_send += messages;
	exchange(first, messages);
	exchange(second, 0);
}

static void cut_first_client(bool cut)
{
	clients[0].nic->silent = cut;
}

static void move_first_away(void)
{
	cut_first_client(true);
	exchange(first, DEPTH + 3);
	AWAIT(layer_is_away(first));
}

static void match_both_and_move_one(void)
{
	match(first);
	match(second);
	exchange_on_both(3);
	second->peer->to_send = 4 * DEPTH;
	move_first_away();
	exchange_on_both(2 * DEPTH);
	CHECK(layer_is_back_home(second) && !first->async_events && !second->async_events);
}

static void return_to_direct_receives(void)
{
	cut_first_client(false);
	AWAIT(layer_is_back_home(first) && layer_srq(&server)->direct);
	exchange_on_both(2 * DEPTH);
	if (!rc_faults.soft_roce && !rc_adapter.drops_shared_receive)
		AWAIT(!layer_srq(&server)->home->staging.mr);
}

static void one_client_moves_and_returns_twice(void)
{
	match_both_and_move_one();
	return_to_direct_receives();
	move_first_away();
	exchange_on_both(2 * DEPTH);
	return_to_direct_receives();
}

static void the_servers_own_link_goes_down(void)
{
	match(first);
	match(second);
	first->peer->to_send = second->peer->to_send = 3 * DEPTH;
	world_run(random_below(20 * MSEC));
	server.nic->up = false;
	host_changed(server.nic->host);
	exchange_on_both(2 * DEPTH);
	CHECK(layer_is_away(first) && layer_is_away(second));
}

/* Both devices accept a message for the one receive, so one message has to be held. */
static void a_last_receive_serves_either_device(void)
{
	match_both_and_move_one();
	server.srq.wanted = 1;
	exchange_on_both(DEPTH);
	for (int i = 0; i < 3; i++) {
		exchange(first, 1);
		exchange(second, 1);
	}
	server.srq.wanted = 0;
	first->peer->to_send = second->peer->to_send = 1;
	AWAIT(!server.srq.posted);
	world_run(SECOND);
	server.srq.wanted = 1;
	exchange_on_both(0);
}

static void an_unconnected_qp_keeps_the_others_on_their_device(void)
{
	match(first);
	world_run(SECOND);
	cut_first_client(true);
	first->peer->to_send = 3;
	world_run(5 * SECOND);
	CHECK(!layer_is_away(first) && srq_is_original(layer_srq(&server)));
	match(second);
	exchange_on_both(DEPTH);
	CHECK(layer_is_away(first));
}

static void a_qp_whose_client_has_left_keeps_nobody_back(void)
{
	match(first);
	match(second);
	program_end(&clients[1], DEPARTURE_KILL);
	AWAIT(!layer_is_matched(second));
	move_first_away();
}

/* The QPs that the program creates from then on must not get the old SRQ's receives. */
static void a_new_qp_joins_an_srq_that_has_moved(void)
{
	match(first);
	program_qp_destroy(second);
	move_first_away();
	program_qp_create(&server, second);
	daemon_kill(clients[1].process.host);
	connect_client(second);
	exchange_on_both(2 * DEPTH);
	CHECK(!layer_is_matched(second));
	return_to_direct_receives();
}

static void a_qp_on_a_retired_srq_cannot_be_reused(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	match_both_and_move_one();
	program_qp_move(second, IBV_QPS_RESET);
	CHECK(adopt_ibv_modify_qp(second->verbs, &attr, IBV_QP_STATE | IBV_QP_PORT) == EINVAL);
	CHECK(adopt_ibv_destroy_srq(server.srq.verbs) == EBUSY);
	exchange(first, DEPTH);
}

static void a_sibling_whose_daemon_is_down_works_on_and_delays_the_move(void)
{
	match(first);
	match(second);
	daemon_kill(clients[1].process.host);
	world_run(SECOND);
	cut_first_client(true);
	first->peer->to_send = 3;
	world_run(5 * SECOND);
	exchange(second, DEPTH);
	CHECK(!layer_is_away(first) && srq_is_original(layer_srq(&server)));
	daemon_start(clients[1].process.host);
	exchange_on_both(DEPTH);
	CHECK(layer_is_away(first));
}

static void a_sibling_whose_daemon_stops_during_the_move_waits_for_it(void)
{
	match(first);
	match(second);
	cut_first_client(true);
	first->peer->to_send = 3;
	AWAIT(layer_srq(&server)->retiring);
	daemon_kill(clients[1].process.host);
	exchange(first, DEPTH);
	daemon_start(clients[1].process.host);
	exchange_on_both(DEPTH);
}

static void last_wqe_reached_comes_at_the_teardown(void)
{
	rc_last_wqe_percent = 100;
	match_both_and_move_one();
	for (struct program_qp *qp = first; qp <= second; qp++)
		program_qp_move(qp, IBV_QPS_ERR);
	AWAIT(first->async_events && second->async_events);
	world_run(SECOND);
	CHECK(first->async_events == 1 && second->async_events == 1);
}

static void the_limit_is_reported_after_a_move(void)
{
	rc_last_wqe_percent = rc_faults.soft_roce ? 0 : 100; /* as on Linux 6.1 */
	server.srq.wanted = DEPTH;
	program_srq_refill(&server);
	CHECK(!adopt_ibv_modify_srq(server.srq.verbs, &(struct ibv_srq_attr){ .srq_limit = 4 },
				    IBV_SRQ_LIMIT));
	match(first);
	match(second);
	cut_first_client(true);
	exchange(first, 1);
	server.srq.wanted = 0;
	exchange(first, server.srq.posted - 4);
	world_run(SECOND);
	CHECK(layer_is_away(first) && !server.srq.limit_events);
	exchange(first, 3);
	world_run(SECOND);
	CHECK(server.srq.limit_events == 1);
}

static void without_room_for_staging_the_qps_wait_for_their_rail(void)
{
	struct rc_memlock *memlock = &rc_memlock[server.process.host->index];

	match(first);
	match(second);
	move_first_away();
	return_to_direct_receives();
	world_run(SECOND);
	memlock->limit = memlock->used + SRQ_MESSAGE_MAX;
	cut_first_client(true);
	first->peer->to_send = 3;
	AWAIT(memlock->refusals);
	exchange(second, DEPTH);
	cut_first_client(false);
	exchange_on_both(DEPTH);
}

/* Some devices drop the receive that a message was going into, so the SRQ would run dry. */
static void cuts_within_messages_lose_no_receives(void)
{
	match(first);
	match(second);
	server.process.host->nics[1].silent = true;
	server.srq.wanted = 1;
	exchange(first, DEPTH);
	for (int round = 0; round < 6; round++) {
		uint32_t generation = layer_qp(first)->recorder->generation;

		rc_faults.packets_left = 1 + random_below(5);
		first->peer->to_send = 4;
		AWAIT(layer_qp(first)->recorder->state == RDMAC_RECOVERING ||
		      layer_qp(first)->recorder->generation != generation ||
		      program_qp_has_delivered(first->peer));
		rc_faults.packets_left = -1;
		exchange_on_both(1);
	}
}

static void senders_wait_when_the_program_posts_no_receives(void)
{
	the_servers_own_link_goes_down();
	program_qp_destroy(second);
	server.srq.wanted = 0;
	first->peer->to_send = 20 * DEPTH;
	world_run(10 * SECOND);
	CHECK(first->peer->sends.succeeded <= first->receives.succeeded + 2);
}

/* The staging buffers that are left at home take messages for which there is no receive. */
static void a_held_message_is_not_overtaken_after_a_failback(void)
{
	match(first);
	match(second);
	move_first_away();
	server.srq.wanted = 0;
	first->peer->to_send = server.srq.posted;
	AWAIT(!server.srq.posted && program_qp_has_delivered(first->peer));
	cut_first_client(false);
	AWAIT(layer_is_back_home(first) && layer_srq(&server)->direct);
	first->peer->to_send = 3 * DEPTH;
	AWAIT(!list_empty(&layer_srq(&server)->held));
	world_run(SECOND);
	server.srq.wanted = DEPTH;
	exchange(first, 1);
}

static void a_receive_that_cannot_be_recovered_ends_the_qp_and_does_not_hang_it(void)
{
	match(first);
	server.srq.wanted = 1;
	exchange(first, DEPTH);
	for (int round = 0; round < 6 && !program_qp_has_failed(first->peer); round++) {
		rc_faults.packets_left = 1 + random_below(5);
		first->peer->to_send = 4;
		AWAIT(layer_qp(first)->recorder->state == RDMAC_RECOVERING ||
		      program_qp_has_delivered(first->peer));
		rc_faults.packets_left = -1;
		for (int i = 0;
		     i < 2 * GIVE_UP_DEFAULT_MS / 1000 && !program_qp_has_delivered(first->peer) &&
		     !program_qp_has_failed(first->peer);
		     i++)
			world_run(SECOND);
		CHECK(program_qp_has_delivered(first->peer) || program_qp_has_failed(first->peer));
	}
}

/* The server's daemon is the acceptor for its first client, and the dialler for its second. */
static void drain_beside_an_unconnected_qp(struct program_qp *qp, struct program_qp *sibling)
{
	if (!rc_faults.soft_roce && !rc_adapter.drops_shared_receive)
		return;
	match(qp);
	server.srq.wanted = 1;
	exchange(qp, DEPTH);
	toggle_drain(chance(50) ? server.nic : qp->peer->program->nic);
	world_run(10 * SECOND);
	CHECK(layer_qp(qp)->recorder->generation == 1);
	exchange(qp, DEPTH);
	match(sibling);
	AWAIT(layer_is_away(qp));
	exchange_on_both(DEPTH);
}

static void a_drain_that_could_cost_a_receive_waits_at_either_end(void)
{
	if (chance(50))
		drain_beside_an_unconnected_qp(first, second);
	else
		drain_beside_an_unconnected_qp(second, first);
}

static struct connection *only_connection_of(const struct program *program)
{
	return owner_of(program->process.host->core->connections.next, struct connection, node);
}

/* The dialler puts its drain off just as the acceptor asks for a move of its own. */
static void a_reconnect_is_not_delayed_by_a_drain_that_is_put_off(void)
{
	match(first);
	world_run(3 * SECOND);
	toggle_drain(clients[0].nic);
	for (usec_t until = world.now + SECOND; !only_connection_of(clients)->move.own_number;
	     world_run(20))
		CHECK(world.now < until);
	connection_reconnect(only_connection_of(&server));
	world_run(PAUSE_TIMEOUT - MSEC);
	CHECK(only_connection_of(&server)->last_ended);
}

static void drains_that_keep_failing_do_not_empty_the_srq(void)
{
	struct rc_memlock *memlock = &rc_memlock[server.process.host->index];

	if (!rc_faults.soft_roce)
		return;
	match(first);
	match(second);
	server.srq.wanted = 1;
	exchange_on_both(DEPTH);
	memlock->limit = memlock->used + (16 << 10); /* enough for a QP, and not for staging */
	toggle_drain(clients[0].nic);
	world_run(FAILED_MOVE_DELAY + 10 * SECOND);
	CHECK(memlock->refusals && layer_qp(first)->recorder->generation == 2);
	exchange_on_both(DEPTH);
}

static void a_reconnect_does_not_prevent_a_drain(void)
{
	match(first);
	match(second);
	server.srq.wanted = 1;
	exchange_on_both(DEPTH);
	connection_reconnect(only_connection_of(clients));
	AWAIT(layer_is_back_home(first));
	toggle_drain(clients[0].nic);
	AWAIT(layer_is_away(first));
	exchange_on_both(DEPTH);
}

static void an_srq_that_has_had_no_receive_moves_too(void)
{
	struct shape shape = server.shape;

	program_end(&server, DEPARTURE_TIDY);
	shape.posts_late = true;
	program_start(&server, world.hosts[1].nics, &shape);
	match(first);
	match(second);
	cut_first_client(true);
	first->to_send = 3;
	AWAIT(program_qp_has_delivered(first) && layer_is_away(first));
	server.srq.wanted = DEPTH;
	exchange_on_both(2 * DEPTH);
}

/* The first client gets a long ACK timeout and has no other rail, so its QP outlasts this. */
static void stall_first_client(void)
{
	model_qp(first->peer->verbs)->attr.timeout = 17;
	clients[0].process.host->nics[1].silent = true;
	world_run(2 * SECOND);
	cut_first_client(true);
	AWAIT(layer_qp(first->peer)->recorder->stalled);
	cut_first_client(false);
	AWAIT(!layer_qp(first->peer)->recorder->stalled);
}

static void a_wait_for_a_receive_through_a_stall_replaces_no_qp(void)
{
	match(first);
	match(second);
	server.srq.wanted = 0;
	first->peer->to_send = server.srq.posted + DEPTH;
	world_run(3 * SECOND);
	stall_first_client();
	world_run(20 * SECOND);
	CHECK(srq_is_original(layer_srq(&server)) && layer_qp(first)->recorder->generation == 1);
	server.srq.wanted = DEPTH;
	exchange_on_both(DEPTH);
}

static void a_soft_roce_client_that_hangs_since_a_stall_is_healed(void)
{
	if (!rc_faults.soft_roce)
		return;
	match(first);
	match(second);
	model_qp(first->peer->verbs)->hangs = true;
	first->peer->to_send = DEPTH;
	stall_first_client();
	exchange_on_both(DEPTH);
}

static void set_links(struct host *host, unsigned int silent, unsigned int down)
{
	for (unsigned int i = 0; i < NICS; i++) {
		host->nics[i].silent = silent >> i & 1;
		host->nics[i].up = !(down >> i & 1);
	}
	host_changed(host);
}

static void random_faults_and_shortages_of_receives_lose_nothing(void)
{
	match(first);
	match(second);
	for (int step = 0; step < 25; step++) {
		unsigned int rail = chance(50) << random_below(NICS);
		bool is_silent = chance(50);

		for (struct program_qp *qp = first; qp <= second; qp++)
			qp->peer->to_send += random_below(DEPTH);
		if (chance(25))
			server.srq.wanted = random_below(DEPTH + 1);
		set_links(any_host(), is_silent ? rail : 0, is_silent ? 0 : rail);
		world_run(random_below(chance(50) ? 30 * MSEC : 2 * SECOND));
	}
	for (int i = 0; i < HOSTS; i++)
		set_links(&world.hosts[i], 0, 0);
	server.srq.wanted = DEPTH;
	exchange_on_both(3);
}

static void (*const cases[])(void) = {
	one_client_moves_and_returns_twice,
	the_servers_own_link_goes_down,
	a_last_receive_serves_either_device,
	an_unconnected_qp_keeps_the_others_on_their_device,
	a_qp_whose_client_has_left_keeps_nobody_back,
	a_new_qp_joins_an_srq_that_has_moved,
	a_qp_on_a_retired_srq_cannot_be_reused,
	a_sibling_whose_daemon_is_down_works_on_and_delays_the_move,
	a_sibling_whose_daemon_stops_during_the_move_waits_for_it,
	last_wqe_reached_comes_at_the_teardown,
	the_limit_is_reported_after_a_move,
	without_room_for_staging_the_qps_wait_for_their_rail,
	cuts_within_messages_lose_no_receives,
	senders_wait_when_the_program_posts_no_receives,
	a_held_message_is_not_overtaken_after_a_failback,
	a_receive_that_cannot_be_recovered_ends_the_qp_and_does_not_hang_it,
	a_drain_that_could_cost_a_receive_waits_at_either_end,
	a_reconnect_is_not_delayed_by_a_drain_that_is_put_off,
	drains_that_keep_failing_do_not_empty_the_srq,
	a_reconnect_does_not_prevent_a_drain,
	an_srq_that_has_had_no_receive_moves_too,
	a_wait_for_a_receive_through_a_stall_replaces_no_qp,
	a_soft_roce_client_that_hangs_since_a_stall_is_healed,
	random_faults_and_shortages_of_receives_lose_nothing,
};

static void run(uint64_t seed)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		begin(seed);
		trace("case %zu, with the habits of %s", i, rc_adapter.name);
		cases[i]();
		end();
	}
}

int main(int argc, char **argv)
{
	programs_prepare();
	run_seeds(argc, argv, run);
	puts("ok - QPs of an SRQ move apart and together, and share its receives");
	return 0;
}
