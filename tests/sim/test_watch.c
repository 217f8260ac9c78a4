/* Checks that the standing watch keeps its paths through faults, restarts and reloads. */
#include <stdio.h>

#include "daemon/core/drain.h"
#include "daemon/core/path/cause.h"
#include "daemon/core/path/watch.h"
#include "tests/sim/endpoints.h"
#include "tests/sim/library/wrap.h"

/* A name's first address is silent, and costs a lookup 2 s. */
#define UNTIL_FOUND (5 * SECOND)

static const char *const everyone[] = { "host-0", "host-1", "host-2" };
static struct host *const first = &world.hosts[0], *const second = &world.hosts[1];
/* What the first host has done. */
static unsigned int notices[NOTICE_WATCH_UP + 1], dials;

WRAP(void, io_notice, struct core *core, const struct notice *notice)
{
	if (core == first->core && notice->type < ARRAY_SIZE(notices))
		notices[notice->type]++;
	__real_io_notice(core, notice);
}

WRAP(int, io_peer_dial, struct peer_socket *sock)
{
	dials += sock->core == first->core;
	return __real_io_peer_dial(sock);
}

static struct watched_host *watched(const char *name)
{
	return table_find(&first->core->watch->table, name, strlen(name) + 1);
}

static unsigned int count_paths(const struct host *host, enum path_state state)
{
	unsigned int count = 0;

	list_each(peer, &host->core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			count += path->dialled && path->state == state;
	return count;
}

static bool has_paths(unsigned int up, unsigned int down)
{
	return count_paths(first, PATH_UP) == up && count_paths(first, PATH_DOWN) == down &&
	       first->core->dialled_paths_down == down;
}

static struct path *path_to_second(unsigned int nic)
{
	return path_find(watched("host-1")->peer, &first->nics[nic].address,
			 &second->nics[nic].address, true);
}

static void start_with_list(struct host *host)
{
	daemon_start(host);
	CHECK(!watch_set_hosts(host->core, everyone, HOSTS));
}

static void forget_notices(void)
{
	memset(notices, 0, sizeof(notices));
	dials = 0;
}

/* Only the first host has the list, unless a case gives it to others. */
static void begin_watching(void)
{
	daemon_start(&world.hosts[2]);
	start_with_list(first);
	world_run(UNTIL_FOUND);
	CHECK(has_paths(2 * NICS, 0));
	forget_notices();
}

static void every_host_can_have_the_same_list(void)
{
	for (unsigned int i = 0; i < HOSTS; i++)
		start_with_list(&world.hosts[i]);
	world_run(UNTIL_FOUND);
	forget_notices();
	world_run(3 * IDLE_LINGER);
	for (unsigned int i = 0; i < HOSTS; i++)
		CHECK(world.hosts[i].core->paths_up == 4 * NICS &&
		      world.hosts[i].core->peer_count == 2);
	CHECK(watched("host-0")->state == WATCH_SELF && watched("host-1")->state == WATCH_UP);
	/* A front-end NIC is known by this address. */
	CHECK(nic_at(&watched("host-1")->peer->host_name_address) == &second->nics[MANAGEMENT]);
	CHECK(!notices[NOTICE_PATH_DOWN] && !notices[NOTICE_PATH_UP] && !dials);
}

static void aliases_share_their_paths_and_an_own_address_has_none(void)
{
	static const char *const names[] = { "10.0.2.1", "10.0.0.2", "host-1", "nowhere" };

	forget_notices();
	CHECK(!watch_set_hosts(first->core, names, ARRAY_SIZE(names)));
	world_run(2 * IDLE_LINGER);
	CHECK(has_paths(NICS, 0) && first->core->peer_count == 1);
	CHECK(watched("10.0.2.1")->state == WATCH_SELF);
	CHECK(watched("nowhere")->fault.reason == REASON_UNKNOWN_HOST);
	CHECK(watched("nowhere")->state == WATCH_DOWN && notices[NOTICE_WATCH_DOWN] == 1);
	CHECK(!watch_set_hosts(first->core, names + 2, 1));
	world_run(SECOND);
	CHECK(has_paths(NICS, 0) && notices[NOTICE_PATH_UP] == NICS);
}

static void a_reload_changes_only_the_hosts_that_come_or_go(void)
{
	begin_watching();
	CHECK(!watch_set_hosts(first->core, everyone, 2));
	world_run(UNTIL_FOUND);
	CHECK(has_paths(NICS, 0) && !world.hosts[2].core->paths_up);
	CHECK(!notices[NOTICE_PATH_DOWN] && !notices[NOTICE_PATH_UP]);
	/* This one is taken away again in the middle of its lookup. */
	CHECK(!watch_set_hosts(first->core, everyone, HOSTS));
	world_run(random_below(3 * SECOND));
	CHECK(!watch_set_hosts(first->core, NULL, 0));
	world_run(2 * IDLE_LINGER);
	CHECK(!first->core->peer_count && !first->core->socket_count && !second->core->peer_count);
}

static void a_filtered_rail_goes_down_and_asks_for_a_diagnosis(void)
{
	begin_watching();
	second->nics[1].drops_rdma = true;
	world_run(2 * IDLE_LINGER);
	CHECK(has_paths(3, 1) && notices[NOTICE_PATH_DOWN] == 1);
	CHECK(path_wants_auto_diagnosis(path_to_second(1)) && !path_to_second(1)->pings);
	second->nics[1].drops_rdma = false;
	world_run(5 * SECOND);
	CHECK(has_paths(4, 0) && !watch_has_turn(path_to_second(1)) && !notices[NOTICE_WATCH_DOWN]);
}

static void a_path_that_a_connection_used_is_diagnosed_before_watched_ones(void)
{
	struct path *used, *other;

	begin_watching();
	MUST(dial());
	used = path_to_second(0);
	other = path_find(watched("host-2")->peer, &first->nics[0].address,
			  &world.hosts[2].nics[0].address, true);
	CHECK(!list_empty(&used->connections));
	first->nics[0].drops_rdma = true;
	world_run(15 * SECOND);
	CHECK(path_wants_auto_diagnosis(used) && path_wants_auto_diagnosis(other));
	used->auto_diagnoses = 1;
	CHECK(path_diagnosis_precedes(used, other) && !path_diagnosis_precedes(other, used));
	first->nics[0].drops_rdma = false;
}

static void a_path_that_begins_to_drop_large_packets_is_found(void)
{
	begin_watching();
	second->nics[0].largest = 512;
	world_run(WATCH_LARGE_HEARTBEAT_INTERVAL + 5 * SECOND);
	CHECK(has_paths(4, 0) && path_to_second(0)->mtu == 512 && notices[NOTICE_PATH_MTU] == 1);
}

static void a_lost_rail_stays_down_until_it_returns_or_a_reload(void)
{
	begin_watching();
	for (unsigned int lost = 0; lost < 2; lost++) {
		struct host *host = &world.hosts[lost];

		host->nics[1].has_address = false;
		host_changed(host);
		world_run(3 * IDLE_LINGER);
		CHECK(lost ? has_paths(3, 1) : has_paths(2, 2));
		host->nics[1].has_address = true;
		host_changed(host);
		world_run(5 * SECOND);
		CHECK(has_paths(4, 0));
	}
	second->nics[1].has_device = false;
	host_changed(second);
	world_run(5 * SECOND);
	CHECK(has_paths(3, 1) && !watch_set_hosts(first->core, everyone, HOSTS));
	world_run(2 * SECOND);
	CHECK(has_paths(3, 0));
}

static void drained_and_excluded_ports_are_not_watched(void)
{
	begin_watching();
	CHECK(!drain_begin(second->core, "rxe0"));
	world_run(2 * SECOND);
	CHECK(has_paths(3, 0) && !drain_undo(second->core, "rxe0"));
	world_run(2 * SECOND);
	CHECK(has_paths(4, 0) && !notices[NOTICE_PATH_DOWN]);
	first->nics[1].excluded = true;
	host_changed(first);
	world_run(2 * SECOND);
	CHECK(has_paths(2, 0));
}

static void a_host_with_no_rail_is_down_until_it_has_one(void)
{
	second->nics[0].has_device = second->nics[1].has_device = false;
	host_changed(second);
	CHECK(!watch_set_hosts(first->core, everyone, 2));
	world_run(2 * WATCH_GRACE);
	CHECK(watched("host-1")->state == WATCH_DOWN);
	CHECK(watched("host-1")->fault.reason == REASON_NO_DEVICE);
	second->nics[1].has_device = true;
	host_changed(second);
	world_run(2 * SECOND);
	CHECK(watched("host-1")->state == WATCH_UP && has_paths(1, 0));
}

static void a_restart_of_a_daemon_does_not_take_its_host_down(void)
{
	begin_watching();
	daemon_kill(second);
	world_run(SECOND);
	daemon_start(second);
	world_run(2 * UNTIL_FOUND);
	CHECK(has_paths(4, 0) && !notices[NOTICE_WATCH_DOWN] &&
	      notices[NOTICE_PEER_RESTARTED] == 1);
}

/* RdmadPathFlapping counts outages. A daemon may hang before it is replaced. */
static void a_rolling_upgrade_gives_no_path_an_outage(void)
{
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++) {
		host->settings.share_tcp_from = chance(50) ? 0 : 32;
		host->settings.heartbeat_budget = chance(50) ? 4 : 1000;
		start_with_list(host);
	}
	world_run(UNTIL_FOUND);
	for (unsigned int i = 0; i < 8; i++) {
		struct host *host = &world.hosts[1 + i % 2];

		daemon_pause(host, true);
		world_run(chance(50) ? 0 : random_below(30 * SECOND));
		daemon_kill(host);
		world_run(random_below(10 * SECOND));
		start_with_list(host);
		world_run(random_below(20 * SECOND));
	}
	world_run(WATCH_LOOKUP_BACKOFF_MAX + 2 * UNTIL_FOUND);
	CHECK(has_paths(2 * NICS, 0));
	list_each(peer, &first->core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			CHECK(!path->outages && (path->failures || !path->dialled));
}

static void reboot_second(bool with_list)
{
	begin_watching();
	second->powered = false;
	daemon_kill(second);
	world_run(300 * SECOND);
	CHECK(watched("host-1")->state == WATCH_DOWN && has_paths(2, 2));
	dials = 0;
	world_run(300 * SECOND);
	CHECK(dials >= 5 && dials <= 40);
	/* It returns just as a lookup is about to give up on it. */
	while (!watched("host-1")->waiter.peer_lookup ||
	       watched("host-1")->waiter.peer_lookup->next < 2)
		world_run(10 * MSEC);
	world_run(first->settings.dial_timeout - 100 * MSEC);
	host_power_on(second);
	if (with_list)
		start_with_list(second);
	else
		daemon_start(second);
	world_run(2 * UNTIL_FOUND + (with_list ? 0 : WATCH_LOOKUP_BACKOFF_MAX));
	CHECK(has_paths(4, 0) && first->core->peer_count == 2);
	CHECK(notices[NOTICE_WATCH_DOWN] == 1 && notices[NOTICE_WATCH_UP] == 1);
}

static void a_dead_host_is_seldom_dialled_and_is_found_after_its_reboot(void)
{
	reboot_second(false);
}

static void a_host_that_returns_with_the_list_is_found_at_once(void)
{
	reboot_second(true);
}

static void a_connection_uses_a_watched_path_and_outlasts_the_watch(void)
{
	begin_watching();
	MUST(dial());
	CHECK(!list_empty(&path_to_second(0)->connections) && !notices[NOTICE_PATH_UP]);
	CHECK(!watch_set_hosts(first->core, NULL, 0));
	world_run(5 * SECOND);
	CHECK(has_paths(NICS, 0) && ours->conn->generation == 1 && !notices[NOTICE_PATH_UP]);
}

/* Whatever happens, all paths are up once it has stopped. */
static void the_watch_recovers_from_random_faults_and_reloads(void)
{
	for (unsigned int i = 0; i < HOSTS; i++)
		world.hosts[i].settings.share_tcp_from = chance(50) ? 0 : 32;
	for (int step = 0; step < 40; step++) {
		struct host *host = &world.hosts[random_below(HOSTS)];
		struct nic *nic = &host->nics[random_below(NICS + 1)];
		bool *faults[] = { &nic->silent, &nic->drops_rdma, &nic->drops_tcp, &nic->up,
				   &nic->has_address };

		*faults[random_below(ARRAY_SIZE(faults))] ^= true;
		host_changed(host);
		if (chance(20))
			daemon_kill(host);
		else if (!host->core)
			start_with_list(host);
		else if (chance(30))
			CHECK(!watch_set_hosts(host->core, everyone, random_below(HOSTS + 1)));
		world_run(random_below(4 * SECOND));
	}
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++) {
		for (struct nic *nic = host->nics; nic <= host->nics + NICS; nic++) {
			nic->silent = nic->drops_rdma = nic->drops_tcp = false;
			nic->up = nic->has_address = true;
		}
		host_changed(host);
		start_with_list(host);
	}
	world_run(WATCH_LOOKUP_BACKOFF_MAX + 2 * UNTIL_FOUND);
	for (unsigned int i = 0; i < HOSTS; i++)
		CHECK(world.hosts[i].core->paths_up == 4 * NICS &&
		      !world.hosts[i].core->dialled_paths_down);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		every_host_can_have_the_same_list,
		aliases_share_their_paths_and_an_own_address_has_none,
		a_reload_changes_only_the_hosts_that_come_or_go,
		a_filtered_rail_goes_down_and_asks_for_a_diagnosis,
		a_path_that_a_connection_used_is_diagnosed_before_watched_ones,
		a_path_that_begins_to_drop_large_packets_is_found,
		a_lost_rail_stays_down_until_it_returns_or_a_reload,
		drained_and_excluded_ports_are_not_watched,
		a_host_with_no_rail_is_down_until_it_has_one,
		a_restart_of_a_daemon_does_not_take_its_host_down,
		a_rolling_upgrade_gives_no_path_an_outage,
		a_dead_host_is_seldom_dialled_and_is_found_after_its_reboot,
		a_host_that_returns_with_the_list_is_found_at_once,
		a_connection_uses_a_watched_path_and_outlasts_the_watch,
		the_watch_recovers_from_random_faults_and_reloads,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - watched hosts keep their paths with no connection open");
	return 0;
}
