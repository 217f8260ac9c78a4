/* Implements the random faults and the invariant checks of faults.h. */
#include "tests/sim/faults.h"

#include <stdio.h>

#include "daemon/core/connection/machine.h"
#include "daemon/core/drain.h"
#include "daemon/core/path/ping.h"
#include "lib/verbs/selftest.h"

struct host *any_host(void)
{
	return &world.hosts[random_below(HOSTS)];
}

void devices_run_selftest(enum psn_mode psn_mode)
{
	struct nic *nic = world.hosts->nics;
	struct ah_attr self = { .dgid = nic->address, .sgid_index = nic->gid_index };
	struct ibv_context *context = model_open(nic);
	struct scratch_pd pd = { 0 };
	enum verdict verdict;

	rc_faults = (struct rc_faults){ psn_mode, -1, -1, false };
	REQUIRE(!scratch_pd_open(&pd, context), "out of memory");
	verdict = selftest_rq_psn(&pd, &self, world_run);
	REQUIRE(verdict, "the self-test could not run");
	scratch_pd_close(&pd);
	ibv_close_device(context);
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		for (int i = 0; i < NICS; i++)
			host->nics[i].exact = verdict == VERDICT_EXACT;
}

void faults_begin(void)
{
	enum handshake_setting forced =
		chance(30) ? HANDSHAKE_CM + random_below(2) : HANDSHAKE_AUTO;

	rc_faults = (struct rc_faults){ .packets_left = -1, .acks_left = -1 };
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++) {
		host->settings.handshake = chance(70) ? forced : HANDSHAKE_AUTO;
		/* These draw no random number, and spare the seeds that meson.build names. */
		if (world.seed % 5 % 2 == 0 && world.seed / 5 % 4 != host->index)
			host->settings.heartbeat_budget = 1 + world.seed / 20 % 3;
		if (world.seed % 7 % 2 && world.seed / 7 % 4 != host->index)
			host->settings.share_tcp_from = world.seed / 28 % 3;
		for (int i = 0; i < NICS; i++)
			host->nics[i].mtu = 512 << random_below(3);
		daemon_start(host);
	}
}

void disturb_daemon(void)
{
	struct host *host = any_host();
	struct nic *nic = &host->nics[random_below(NICS + 1)];

	if (chance(15)) {
		nic->drops_tcp = !nic->drops_tcp;
		trace("%s: NIC %u %s TCP", host->name, nic->index,
		      nic->drops_tcp ? "drops" : "passes");
	} else if (!host->core) {
		daemon_start(host);
	} else if (host->stopped || chance(25)) {
		daemon_pause(host, !host->stopped);
	} else {
		daemon_kill(host);
		if (chance(60))
			daemon_start(host);
	}
}

static void repair(struct nic *nic)
{
	nic->gid_index += !nic->has_address && !nic->lid;
	nic->up = nic->has_address = true;
	nic->silent = nic->drops_rdma = nic->drops_tcp = false;
	nic->largest = nic->loss_percent = 0;
	host_changed(nic->host);
}

static void disturb_messages(void)
{
	world.lose = random_below(15);
	world.repeat = random_below(30);
	world.delay = random_below(15);
	world.reject = random_below(30);
}

void disturb_network(void)
{
	struct nic *nic = &any_host()->nics[chance(90) ? random_below(NICS) : MANAGEMENT];
	unsigned int kind = random_below(12);

	trace("%s: network fault %u on NIC %u", nic->host->name, kind, nic->index);
	if (kind == 0) {
		nic->silent = true;
	} else if (kind <= 2) {
		nic->drops_rdma = true;
	} else if (kind == 3) {
		nic->up = false;
		nic->cm_stuck |= chance(50);
	} else if (kind == 4) {
		nic->has_address = false;
	} else if (kind == 5) {
		nic->largest = 256 << random_below(2);
	} else if (kind == 6) {
		nic->mtu = 512 << random_below(3);
	} else if (kind == 7) {
		nic->loss_percent = random_below(20);
	} else if (kind == 8) {
		disturb_messages();
	} else {
		for (int i = 0; i <= NICS; i++)
			repair(&nic->host->nics[i]);
	}
	host_changed(nic->host);
}

void disturb_by_operator(void)
{
	struct host *host = any_host();
	struct ping *ping;

	if (!daemon_runs(host))
		return;
	if (chance(25)) {
		struct user *root = user_get(host->core, 0);

		ping_start(root, NULL, any_host()->name, 2 * SECOND, &ping);
		user_put(root);
		return;
	}
	list_each(conn, &host->core->connections, struct connection, node)
		if (chance(50))
			connection_reconnect(conn);
}

void toggle_device(struct nic *nic)
{
	trace("%s: rxe%u %s", nic->host->name, nic->index,
	      nic->has_device ? "is removed" : "returns");
	nic->has_device = !nic->has_device;
	nic->device_index += NICS;
	host_changed(nic->host);
}

void toggle_drain(const struct nic *nic)
{
	struct core *core = nic->host->core;
	char name[16];

	snprintf(name, sizeof(name), "rxe%u", nic->index);
	if (daemon_runs(nic->host))
		(drain_is_set(core, name) ? drain_undo : drain_begin)(core, name);
}

void disturb_acks(void)
{
	rc_faults.acks_left = rc_faults.acks_left >= 0 ? -1 : (long)random_below(20);
	trace("acknowledgements left: %ld", rc_faults.acks_left);
}

void reconnect_abruptly(struct host *host)
{
	list_each(conn, &host->core->connections, struct connection, node)
		if (connection_is(conn, HAS_QP))
			connection_fail(conn, conn->attempt, FAULT(REASON_REQUESTED));
}

void faults_heal(void)
{
	bool needs_cm = false;

	trace("all faults are removed");
	world.lose = world.repeat = world.delay = world.reject = 0;
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		needs_cm |= host->settings.handshake == HANDSHAKE_CM;
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++) {
		if (!host->powered)
			host_power_on(host);
		/* A stuck CM stays stuck, as on Linux 6.12, unless a host may use only the CM. */
		for (int i = 0; i <= NICS; i++) {
			repair(&host->nics[i]);
			host->nics[i].cm_stuck &= !needs_cm;
		}
		daemon_pause(host, false);
		daemon_start(host);
	}
}

void faults_heal_devices_too(void)
{
	rc_faults.acks_left = -1;
	rc_reordering.percent = 0;
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		for (int i = 0; i < NICS; i++)
			host->nics[i].has_device = true;
	faults_heal();
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		while (host->core->drain_count) {
			struct drain drain = host->core->drains[0];

			drain_undo(host->core, drain.device);
		}
}

static void check_connection(const struct connection *conn)
{
	REQUIRE(!conn->handshake || (conn->path && conn->path->sock == conn->handshake->plan.sock &&
				     timer_running(&conn->handshake->deadline)),
		"a handshake has lost its peer socket or its deadline");
	REQUIRE(!conn->handshake || connection_is(conn, AWAITING_QP) ||
			(conn->state == CONN_REQUESTING &&
			 conn->handshake->step <= STEP_AWAIT_ANSWER),
		"a handshake has gone past its offer without an accept");
	REQUIRE(!connection_is(conn, HAS_QP) || conn->last_ended < conn->attempt,
		"a connection is ready on a dead attempt");
	REQUIRE(!conn->path || conn->path->handshakes <= PATH_WINDOW || !conn->path->dialled,
		"a path's window is exceeded");
	REQUIRE(conn->client || conn->state == CONN_CLOSED, "an open connection has no owner");
}

void check_daemons(void)
{
	for (const struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		if (host->core)
			list_each(conn, &host->core->connections, struct connection, node)
				check_connection(conn);
}

static bool daemons_are_empty(void)
{
	for (const struct host *host = world.hosts; host < world.hosts + HOSTS; host++) {
		const struct core *core = host->core;

		if (core->connection_count || core->client_count || core->socket_count ||
		    core->peer_count || core->user_table.head ||
		    timers_next(&core->timers) != NEVER)
			return false;
		for (int slot = 0; slot < STATE_FILE_SLOTS; slot++)
			if (host->state_file[slot][0])
				return false;
	}
	return true;
}

void check_daemons_empty(void)
{
	REQUIRE(world_run_until(daemons_are_empty, CLOSE_EXPIRY + 3 * IDLE_LINGER),
		"a daemon still holds something, long after its last application went");
}

static bool a_failback_was_undone(void)
{
	for (const struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		list_each(conn, &host->core->connections, struct connection, node)
			if (address_is_set(&conn->move.returned_to))
				return true;
	return false;
}

bool faults_await_failbacks(bool (*all_are_home)(void))
{
	return world_run_until(all_are_home, HOME_LIMIT) ||
	       (a_failback_was_undone() && world_run_until(all_are_home, FAILED_MOVE_DELAY));
}
