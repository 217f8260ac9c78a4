/*
 * How the daemons find each other for a program's QP on InfiniBand, and whom they believe.
 * sim-adopted-cases runs all its cases on InfiniBand too.
 */
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/connection.h"
#include "daemon/core/path/ping.h"
#include "tests/sim/faults.h"
#include "tests/sim/program.h"

#define QUIET_TIME (20 * SECOND)

static struct program programs[2];
static struct program_qp *const ours = programs[0].qps, *const theirs = programs[1].qps;
static struct host *here, *there, *const third = &world.hosts[2];

static void start(struct nic *our_nic, struct nic *their_nic)
{
	for (unsigned int i = 0; i < HOSTS; i++)
		daemon_start(&world.hosts[i]);
	for (int i = 0; i < 2; i++) {
		struct shape shape = shape_at_random();

		program_start(&programs[i], i ? their_nic : our_nic, &shape);
	}
}

static void connect_both(void)
{
	CHECK(program_qp_connect(ours, theirs) && program_qp_connect(theirs, ours));
}

static void await_match(void)
{
	AWAIT(layer_is_matched(ours) && layer_is_matched(theirs));
}

static void exchange(void)
{
	ours->to_send += DEPTH + 3;
	AWAIT(!ours->to_send && ours->sends.succeeded == ours->sends.posted &&
	      theirs->receives.succeeded == ours->messages_posted);
}

static struct connection *conn_of(const struct program_qp *qp)
{
	return connection_find(qp->program->nic->host->core, &layer_qp(qp)->shown->end);
}

static bool is_unmatched_for(const struct program_qp *qp, enum unsupported why)
{
	struct fault obstacle = connection_obstacle(conn_of(qp));

	return conn_of(qp)->state == CONN_UNMATCHED && obstacle.reason == REASON_UNSUPPORTED &&
	       obstacle.code == (int)why;
}

static void check_never_matched(void)
{
	world_run(QUIET_TIME);
	CHECK(conn_of(ours)->state == CONN_UNMATCHED && conn_of(theirs)->state == CONN_UNMATCHED);
}

static void forget_neighbours(struct host *host)
{
	host->nics[0].neighbours = host->nics[1].neighbours = 0;
}

static void set_cable(bool works)
{
	here->nics->silent = there->nics->silent = !works;
}

static uint8_t service_level(const struct program_qp *qp)
{
	return model_qp(layer_qp(qp)->recorder->current->qp)->attr.ah_attr.sl;
}

static void fails_over_and_returns_to_its_service_level(void)
{
	world.programs_sl = 3;
	start(here->nics, there->nics);
	connect_both();
	await_match();
	exchange();
	CHECK(nic_at(&conn_of(ours)->binding.named) == there->nics);
	CHECK(nic_at(&conn_of(theirs)->binding.named) == here->nics);
	set_cable(false);
	exchange();
	AWAIT(layer_is_away(ours) && layer_is_away(theirs));
	CHECK(!service_level(ours) && !service_level(theirs));
	set_cable(true);
	AWAIT(layer_is_back_home(ours) && layer_is_back_home(theirs));
	exchange();
	CHECK(service_level(ours) == 3 && service_level(theirs) == 3);
}

/* The first subnet has the same LIDs. */
static void second_subnet_is_told_from_the_first(void)
{
	start(&here->nics[1], &there->nics[1]);
	connect_both();
	await_match();
	CHECK(nic_at(&conn_of(ours)->binding.named) == &there->nics[1]);
	CHECK(!here->nics[0].port_queries);
}

static void one_end_that_knows_the_other_is_enough(void)
{
	forget_neighbours(here);
	start(here->nics, there->nics);
	CHECK(program_qp_connect(ours, theirs));
	world_run(QUIET_TIME);
	CHECK(program_qp_connect(theirs, ours));
	world_run(SECOND);
	CHECK(layer_is_matched(ours) && layer_is_matched(theirs));
}

static void connect_strangers(void)
{
	forget_neighbours(here);
	forget_neighbours(there);
	here->nics->neighbours = 1U << third->index;
	start(here->nics, there->nics);
	connect_both();
	check_never_matched();
	CHECK(is_unmatched_for(ours, UNSUPPORTED_PORT_NOT_FOUND));
	CHECK(is_unmatched_for(theirs, UNSUPPORTED_PORT_NOT_FOUND));
	CHECK(here->nics->port_queries == 1 && !here->core->peer_count);
	exchange();
}

static void qp_of_strangers_fails_as_on_bare_verbs(void)
{
	char lid[16];

	connect_strangers();
	snprintf(lid, sizeof(lid), "LID %u", nic_ah_attr(here->nics, there->nics).dlid);
	CHECK(world.programs_use_grh || !strcmp(conn_of(ours)->host, lid));
	set_cable(false);
	ours->to_send = 1;
	AWAIT(program_qp_has_failed(ours) && conn_of(ours)->last_error.reason);
	CHECK(ours->sends.first_error == IBV_WC_RETRY_EXC_ERR);
}

/* The model's pings leave no neighbours, so it is the peer's rails that count. */
static void ping_by_another_network_introduces_strangers(void)
{
	struct user *user;
	struct ping *ping;

	connect_strangers();
	user = user_get(here->core, 0);
	CHECK(!ping_start(user, NULL, address_format(&there->nics[MANAGEMENT].address).text, SECOND,
			  &ping));
	user_put(user);
	await_match();
}

static void second_job_finds_a_host_that_is_no_longer_a_neighbour(void)
{
	start(here->nics, there->nics);
	connect_both();
	await_match();
	for (int i = 0; i < 2; i++) {
		program_qp_move(programs[i].qps, IBV_QPS_RESET);
		program_qp_open(programs[i].qps);
	}
	world_run(300 * SECOND);
	forget_neighbours(here);
	forget_neighbours(there);
	CHECK(!here->core->peer_count);
	connect_both();
	await_match();
}

static void connect_to_a_host_without_a_daemon(void)
{
	start(here->nics, there->nics);
	daemon_kill(there);
	connect_both();
	world_run(QUIET_TIME);
	CHECK(connection_obstacle(conn_of(ours)).reason == REASON_NO_DAEMON);
}

static void peer_without_a_daemon_is_named(void)
{
	connect_to_a_host_without_a_daemon();
	CHECK(nic_at(&conn_of(ours)->binding.remote) == there->nics);
	daemon_start(there);
	await_match();
}

static enum cause cause_of_a_lost_send(void)
{
	set_cable(false);
	ours->to_send = 1;
	AWAIT(program_qp_has_failed(ours) && conn_of(ours)->last_error.reason);
	return conn_of(ours)->last_error.cause;
}

static void ipoib_that_is_down_is_not_blamed(void)
{
	connect_to_a_host_without_a_daemon();
	here->nics->ipoib_down = true;
	CHECK(cause_of_a_lost_send() != CAUSE_LINK_DOWN);
	host_changed(here);
	world_run(100 * MSEC);
	CHECK(conn_of(ours)->last_error.cause != CAUSE_LINK_DOWN);
}

static void port_that_is_down_is_blamed(void)
{
	connect_to_a_host_without_a_daemon();
	here->nics->up = false;
	host_changed(here);
	CHECK(cause_of_a_lost_send() == CAUSE_LINK_DOWN);
}

static void qp_needs_ipoib_in_its_own_partition(void)
{
	here->nics->pkey = there->nics->pkey = 0x0005; /* limited members */
	there->nics->ipoib_pkey = 0x8005;
	start(here->nics, there->nics);
	connect_both();
	check_never_matched();
	CHECK(is_unmatched_for(ours, UNSUPPORTED_IPOIB));
	exchange();
	here->nics->ipoib_pkey = 0x8005;
	host_changed(here);
	await_match();
}

static void two_qps_on_one_port_need_no_query(void)
{
	start(here->nics, here->nics);
	connect_both();
	await_match();
	exchange();
	CHECK(!here->nics->port_queries);
}

/* The model reaches a port at one address only, so the acceptor's choice is made here. */
static void acceptor_takes_the_diallers_pair_of_addresses(void)
{
	struct program_qp *acceptor = here->index ? ours : theirs,
			  *dialler = here->index ? theirs : ours;
	struct host *host = &world.hosts[1];
	struct binding *binding;

	host->nics->extra_addresses = 1;
	start(here->nics, there->nics);
	CHECK(program_qp_connect(acceptor, dialler));
	world_run(SECOND);
	binding = &conn_of(acceptor)->binding;
	binding->routed = binding->local = host->core->inventory.addresses->rail.address;
	CHECK(!nic_at(&binding->routed) && conn_of(acceptor)->end.role == ROLE_ACCEPTOR);
	CHECK(program_qp_connect(dialler, acceptor));
	await_match();
	CHECK(nic_at(&binding->routed) == host->nics && nic_at(&binding->local) == host->nics);
}

static void reconnect(void)
{
	for (int i = 0; i < 2; i++) {
		program_qp_move(programs[i].qps, IBV_QPS_RESET);
		program_qp_open(programs[i].qps);
	}
	connect_both();
	await_match();
}

static void record_is_shared_and_later_asked_for_again(void)
{
	unsigned int queries;

	start(here->nics, there->nics);
	connect_both();
	await_match();
	queries = here->nics->port_queries;
	reconnect();
	CHECK(here->nics->port_queries == queries);
	world_run(PORT_ANSWER_BELIEVED);
	reconnect();
	CHECK(here->nics->port_queries > queries);
}

static void failed_query_is_repeated(void)
{
	here->nics->resolves_to_refuse = there->nics->resolves_to_refuse = 4;
	start(here->nics, there->nics);
	connect_both();
	await_match();
}

static void claim_of_anothers_qp_starts_no_search(void)
{
	start(here->nics, there->nics);
	model_qp(ours->verbs)->owner++;
	connect_both();
	check_never_matched();
	CHECK(connection_obstacle(conn_of(ours)).reason == REASON_NOT_OWNER);
	CHECK(!here->nics->port_queries);
}

/*
 * Our QP is connected to a QP at `honest` that is not adopted. Theirs, on another port, has the
 * same number, and is connected to ours.
 */
static void check_impostor_is_refused(struct nic *honest)
{
	struct nic *impostor = programs[1].nic;

	programs[1].nic = honest;
	CHECK(program_qp_connect(ours, theirs));
	programs[1].nic = impostor;
	CHECK(program_qp_connect(theirs, ours));
	check_never_matched();
}

static void impostor_on_another_host(void)
{
	start(here->nics, third->nics);
	check_impostor_is_refused(there->nics);
	CHECK(nic_at(&conn_of(ours)->binding.remote) == there->nics);
	CHECK(nic_at(&conn_of(theirs)->binding.remote) == here->nics);
}

/* Both rails are in one IP subnet, and the honest port answers ARP for the impostor's address. */
static void impostor_on_another_port_of_the_peer(void)
{
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		host->nics[0].prefix = host->nics[1].prefix = 16;
	here->nics[0].neighbours = 0;
	there->nics[0].has_address = false;
	there->nics[1].arp_answered_by = there->nics;
	there->nics[1].lid = 100 << here->nics->lmc;
	here->nics[1].arp_answered_by = here->nics;
	start(here->nics, &there->nics[1]);
	check_impostor_is_refused(there->nics);
	CHECK(nic_at(&conn_of(ours)->binding.remote) == &there->nics[1]);
	CHECK(address_is_set(&conn_of(theirs)->binding.remote));
}

static void impostor_on_a_virtual_function_with_the_same_lid(void)
{
	third->nics->lid = there->nics->lid;
	third->nics->needs_grh = true;
	here->nics->neighbours = 1U << third->index;
	start(here->nics, third->nics);
	check_impostor_is_refused(there->nics);
	CHECK(is_unmatched_for(ours, UNSUPPORTED_PORT_NOT_FOUND) && here->nics->port_queries);
}

/* By our own LMC, both LIDs would be one port's. */
static void impostor_with_the_next_lid(void)
{
	world.programs_use_grh = false;
	world.programs_use_base_lid = true;
	here->nics->lmc = 1;
	here->nics->lid = here->index ? 40 : 20;
	there->nics->lmc = third->nics->lmc = 0;
	there->nics->lid = 30;
	third->nics->lid = 31;
	here->nics->neighbours = 1U << third->index;
	start(here->nics, third->nics);
	check_impostor_is_refused(there->nics);
	CHECK(nic_at(&conn_of(ours)->binding.remote) == third->nics);
	CHECK(nic_at(&conn_of(theirs)->binding.remote) == here->nics);
}

static void (*const cases[])(void) = {
	fails_over_and_returns_to_its_service_level,
	second_subnet_is_told_from_the_first,
	one_end_that_knows_the_other_is_enough,
	qp_of_strangers_fails_as_on_bare_verbs,
	ping_by_another_network_introduces_strangers,
	peer_without_a_daemon_is_named,
	second_job_finds_a_host_that_is_no_longer_a_neighbour,
	ipoib_that_is_down_is_not_blamed,
	port_that_is_down_is_blamed,
	qp_needs_ipoib_in_its_own_partition,
	two_qps_on_one_port_need_no_query,
	acceptor_takes_the_diallers_pair_of_addresses,
	record_is_shared_and_later_asked_for_again,
	failed_query_is_repeated,
	claim_of_anothers_qp_starts_no_search,
	impostor_on_another_host,
	impostor_on_another_port_of_the_peer,
	impostor_on_a_virtual_function_with_the_same_lid,
	impostor_with_the_next_lid,
};

/* The seed chooses the end that dials, whether the programs use a GRH, and the LMC. */
static void run(uint64_t seed)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		world_begin(seed);
		trace("case %zu", i);
		devices_run_selftest(PSN_EXACT);
		world_use_infiniband(seed % 3);
		world.programs_use_grh = seed / 2 % 2;
		world.after_step = check_daemons;
		here = &world.hosts[seed % 2];
		there = &world.hosts[1 - seed % 2];
		cases[i]();
		program_end(&programs[0], random_below(DEPARTURES));
		program_end(&programs[1], random_below(DEPARTURES));
		world_end();
	}
}

int main(int argc, char **argv)
{
	programs_prepare();
	run_seeds(argc, argv, run);
	puts("ok - QPs on InfiniBand are matched with the owner of their remote port, and no other");
	return 0;
}
