/*
 * Runs raw connections under random faults. The guarantees are checked after every step. When the
 * faults end, every open connection must recover, and nothing may be leaked.
 */
#include <stdio.h>

#include "lib/client/conn.h"
#include "tests/sim/faults.h"
#include "tests/sim/raw_app.h"
#include "tests/sim/rc.h"

#define DEADLINE_SLACK (100 * MSEC)
#define RECOVERY_LIMIT (20 * SECOND)

static usec_t last_pause;

static bool is_running(const struct raw_app *app)
{
	return app->process.client && !app->process.stopped;
}

static const struct rdmac_conn *other_end(const struct rdmac_conn *conn)
{
	struct end end = end_opposite(conn->end);

	for (const struct raw_app *app = apps; app < apps + APPS; app++) {
		const struct rdmac_conn *other =
			app->process.client
				? table_find(&app->process.client->conn_table, &end, sizeof(end))
				: NULL;

		if (other)
			return other;
	}
	return NULL;
}

static void check_old_qps_are_in_error(const struct rdmac_lease *fresh)
{
	for (const struct raw_app *app = apps; app < apps + APPS; app++)
		if (app->process.client)
			list_each(old, &app->process.client->generations, struct rdmac_lease, node)
				REQUIRE(!id_equal(&old->id, &fresh->id) ||
						old->attempt >= fresh->attempt ||
						old->qp->state == IBV_QPS_ERR,
					"a new QP was handed over while an old one was live");
}

static void check_new_generation(struct slot *slot)
{
	const struct rdmac_lease *fresh = slot->conn->current;
	const struct model_qp *qp = model_qp(fresh->qp);

	REQUIRE(qp->sent_full_size && qp->got_full_size, "a QP was handed over unproven");
	REQUIRE(fresh->number > slot->checked_generation, "the generation did not grow");
	REQUIRE(fresh->qp->qp_num != slot->checked_qpn, "the QP number is the old one");
	check_old_qps_are_in_error(fresh);
	slot->checked_generation = fresh->number;
	slot->checked_qpn = fresh->qp->qp_num;
	slot->history->was_up[slot->role] = true;
}

static void check_unharmed(struct slot *slot)
{
	const struct rdmac_conn *conn = slot->conn, *other;

	/* A connection that began while its home path was down may leave its QPs to move there. */
	if (conn->state == RDMAC_RECOVERING && conn->last_error.reason == REASON_MOVED_BACK)
		slot->working_generation = 0;
	if (slot->working_generation) {
		REQUIRE(slot->history->may_end || (conn->state == RDMAC_READY &&
						   conn->generation == slot->working_generation),
			"a fault of a daemon harmed a working connection: %s",
			fault_describe(&conn->last_error).text);
	} else if (conn->state == RDMAC_READY) {
		other = other_end(conn);
		if (other && other->state == RDMAC_READY && other->attempt == conn->attempt)
			slot->working_generation = conn->generation;
	}
}

static void check_slot(struct slot *slot)
{
	const struct rdmac_conn *conn = slot->conn;

	if (conn->state == RDMAC_READY && conn->generation != slot->checked_generation)
		check_new_generation(slot);
	if (conn->state == RDMAC_CONNECTING && is_running(slot->app))
		REQUIRE(world.now - DEADLINE_SLACK <= MAX(conn->deadline, last_pause),
			"a connect outlived its timeout");
	if (network_is_sound)
		check_unharmed(slot);
}

static void check_guarantees(void)
{
	for (struct raw_app *app = apps; app < apps + APPS; app++)
		for (struct slot *slot = app->slots; slot < app->slots + SLOTS; slot++)
			if (slot->conn)
				check_slot(slot);
	check_daemons();
}

static void pause_app(struct raw_app *app, bool stopped)
{
	trace("app %u: %s", app->index, stopped ? "is stopped" : "continues");
	app->process.stopped = stopped;
	last_pause = world.now;
}

static void reboot(struct host *host)
{
	trace("%s: %s", host->name, host->powered ? "loses power" : "boots");
	if (host->powered) {
		host->powered = false;
		for (struct raw_app *app = apps; app < apps + APPS; app++)
			if (app->process.host == host)
				raw_app_kill(app);
		daemon_kill(host);
	}
	if (chance(60)) {
		host_power_on(host);
		daemon_start(host);
	}
}

static void disturb_application(void)
{
	struct raw_app *app = &apps[random_below(APPS)];
	unsigned int kind = random_below(12);

	world.acting = &world.hosts[(app - apps) % HOSTS];
	if (!world.acting->powered)
		return;
	if (!app->process.client)
		raw_app_start(app);
	else if (kind == 0)
		raw_app_kill(app);
	else if (kind == 1 || app->process.stopped)
		pause_app(app, !app->process.stopped);
	else if (kind == 2)
		process_lose_socket(&app->process);
	else if (kind <= 5)
		raw_app_close_one(app);
	else
		raw_app_dial(app);
}

static void disturb(void)
{
	unsigned int kind = random_below(100);

	if (kind < 35)
		disturb_application();
	else if (kind < 55 || network_is_sound)
		disturb_daemon();
	else if (kind < 88)
		disturb_network();
	else if (kind < 97)
		disturb_by_operator();
	else
		reboot(any_host());
}

static const struct slot *unrecovered_slot(void)
{
	for (const struct raw_app *app = apps; app < apps + APPS; app++)
		for (const struct slot *slot = app->slots; slot < app->slots + SLOTS; slot++) {
			const struct rdmac_conn *conn = slot->conn, *other;

			if (!conn)
				continue;
			other = other_end(conn);
			if (conn->state != RDMAC_READY || conn->stalled || !slot->got_message ||
			    !other || other->generation != conn->generation)
				return slot;
		}
	return NULL;
}

static bool all_have_recovered(void)
{
	return !unrecovered_slot();
}

static void heal_and_recover(void)
{
	const struct slot *slot;

	faults_heal();
	for (struct raw_app *app = apps; app < apps + APPS; app++) {
		if (!app->process.client)
			raw_app_start(app);
		pause_app(app, false);
	}
	world_run(500 * MSEC);
	for (struct raw_app *app = apps; app < apps + APPS; app++)
		for (int i = 0; i < SLOTS; i++)
			app->slots[i].got_message = false;
	if (world_run_until(all_have_recovered, RECOVERY_LIMIT))
		return;
	slot = unrecovered_slot();
	fail("connection %td (%.8s) of app %u is in state %d, and carries nothing",
	     slot->history - histories, id_format(&slot->conn->end.id).text, slot->app->index,
	     slot->conn->state);
}

static void run(uint64_t seed)
{
	world_begin(seed);
	world.never_overlaps = seed % 5 % 2;
	faults_begin();
	network_is_sound = seed % 4 == 0;
	history_count = 0;
	last_pause = 0;
	world.after_step = check_guarantees;
	for (struct raw_app *app = apps; app < apps + APPS; app++)
		raw_app_start(app);
	for (struct raw_app *app = apps; app < apps + APPS; app++)
		raw_app_dial(app);

	/* Short gaps land faults inside handshakes; long ones let deadlines pass. */
	for (unsigned int faults = 5 + random_below(30); faults; faults--) {
		world_run(random_below(chance(60)   ? 30 * MSEC
				       : chance(95) ? 600 * MSEC
						    : 6 * SECOND));
		disturb();
	}
	heal_and_recover();

	for (struct raw_app *app = apps; app < apps + APPS; app++)
		raw_app_kill(app);
	if (seed % 16 < 2) /* this takes more simulated time than all the rest */
		check_daemons_empty();
	world_end();
}

int main(int argc, char **argv)
{
	bool many = run_seeds(argc, argv, run) >= 1000;

	for (int i = 0; i < SAW_COUNT; i++) {
		printf("# coverage_event %d: %lu\n", i, coverage[i]);
		REQUIRE(coverage[i] || !many, "no seed reached coverage_event %d", i);
	}
	puts("ok - raw connections keep their guarantees");
	return 0;
}
