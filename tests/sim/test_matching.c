/* Checks how daemons match the two ends of a program's own QP, and what they do with it then. */
#include <stdio.h>

#include "daemon/core/connection/connection.h"
#include "daemon/core/drain.h"
#include "daemon/core/path/cause.h"
#include "tests/sim/faults.h"
#include "tests/sim/scripted.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define UID 1000
#define MANY 300
/* Shorter than the first repeat of a MATCH, or of a lookup that failed. */
#define PROMPTLY (240 * MSEC)
#define RETRY_EXCEEDED                                                                             \
	((struct fault){ .reason = REASON_COMPLETION, .status = IBV_WC_RETRY_EXC_ERR })

static struct host *const here = &world.hosts[0], *const there = &world.hosts[1];
static struct host *const third = &world.hosts[2];
/* The dialler is here, and the acceptor is there. */
static struct script_qp *ends[2];

static struct watch {
	unsigned int notices[HOSTS][NOTICE_QUOTA_REACHED + 1];
	unsigned int sent[PEER_KEY + 1], dials;
	unsigned long peer_messages;
	struct fault last_down;
	uint32_t dropped_types; /* a bit for each type of peer message */
	const struct host *old_host;
} watch;

void __real_io_notice(struct core *core, const struct notice *notice);
void __wrap_io_notice(struct core *core, const struct notice *notice);
void __real_io_peer_send(struct peer_socket *sock, const struct peer_message *message);
void __wrap_io_peer_send(struct peer_socket *sock, const struct peer_message *message);
int __real_io_peer_dial(struct peer_socket *sock);
int __wrap_io_peer_dial(struct peer_socket *sock);

void __wrap_io_notice(struct core *core, const struct notice *notice)
{
	watch.notices[host_of(core)->index][notice->type]++;
	if (notice->type == NOTICE_CONNECTION_DOWN)
		watch.last_down = notice->fault;
	__real_io_notice(core, notice);
}

void __wrap_io_peer_send(struct peer_socket *sock, const struct peer_message *message)
{
	struct peer_message copy = *message;

	watch.sent[message->type]++;
	watch.peer_messages++;
	if (host_of(sock->core) == watch.old_host)
		copy.features &= ~(uint64_t)PEER_FEATURE_ADOPTION;
	if (!(watch.dropped_types >> message->type & 1))
		__real_io_peer_send(sock, &copy);
}

int __wrap_io_peer_dial(struct peer_socket *sock)
{
	watch.dials++;
	return __real_io_peer_dial(sock);
}

static struct connection *conn_of(const struct script_qp *qp)
{
	return connection_find(qp->program->host->core, &qp->end);
}

static unsigned int notices(const struct host *host, enum notice_type type)
{
	return watch.notices[host->index][type];
}

static void connect_ends(struct program *ours, struct program *theirs)
{
	ends[0] = script_qp_new(ours, 0);
	ends[1] = script_qp_new(theirs, 0);
	script_qp_connect(ends[0], ends[1]);
}

static void begin_world(uint64_t seed, const char *name)
{
	world_begin(seed);
	trace("%s", name);
	rc_faults = (struct rc_faults){ .packets_left = -1, .acks_left = -1 };
	watch = (struct watch){ 0 };
	world.after_step = check_daemons;
}

static void begin(uint64_t seed, const char *name)
{
	begin_world(seed, name);
	daemon_start(here);
	daemon_start(there);
	connect_ends(program_start(here, UID), program_start(there, UID));
	world_run(START_GRACE);
}

static void end(void)
{
	programs_end();
	faults_heal();
	check_daemons_empty();
	world_end();
}

static void announce_both(void)
{
	script_qp_announce(ends[0]);
	script_qp_announce(ends[1]);
}

static bool is_ready(const struct script_qp *qp)
{
	const struct connection *conn = conn_of(qp);

	return qp->matched && qp->ready && !qp->ending.reason && conn &&
	       conn->state == CONN_READY && !conn->sync.token;
}

static bool both_are_ready(void)
{
	return is_ready(ends[0]) && is_ready(ends[1]) &&
	       id_equal(&ends[0]->end.id, &ends[1]->end.id);
}

static bool both_are_on(unsigned int nic, uint32_t generation)
{
	for (int i = 0; i < 2; i++)
		if (ends[i]->generation != generation ||
		    nic_at(&ends[i]->binding.local)->index != nic)
			return false;
	return both_are_ready();
}

static void match(void)
{
	announce_both();
	CHECK(world_run_until(both_are_ready, SECOND));
}

static bool is_unmatched_for(const struct script_qp *qp, enum reason reason, bool remote)
{
	const struct connection *conn = conn_of(qp);

	return !qp->matched && conn && conn->state == CONN_UNMATCHED && conn->slot == NO_SLOT &&
	       connection_obstacle(conn).reason == reason &&
	       connection_obstacle(conn).remote == remote;
}

static void restart(struct host *host)
{
	daemon_kill(host);
	daemon_start(host);
}

static void check_binding(const struct script_qp *qp, const struct script_qp *other)
{
	const struct binding *binding = &qp->binding;

	CHECK(id_equal(&binding->boot, &other->program->host->boot));
	CHECK(nic_at(&binding->local) == qp->nic && nic_at(&binding->routed) == qp->nic);
	CHECK(nic_at(&binding->remote) == other->nic && nic_at(&binding->named) == other->nic);
	CHECK(!strcmp(binding->device, qp->nic->device));
	CHECK(!strcmp(binding->peer_device, other->nic->device));
	CHECK(binding->mtu == qp->claim.mtu && binding->peer_moves == other->params.moves);
	CHECK(binding->method == METHOD_DIRECT && binding->mode == MODE_ADOPTED);
	CHECK(qp->exact == qp->nic->exact && binding->exact == (qp->exact && other->nic->exact));
}

static void late_end_is_matched_at_once(uint64_t seed, int first, usec_t wait)
{
	struct id dialler_id;

	begin(seed, __func__);
	dialler_id = ends[0]->end.id;
	for (int i = 0; i < 2; i++) {
		ends[i]->nic->exact = chance(70);
		ends[i]->params.moves = chance(50);
		host_changed(ends[i]->nic->host);
	}
	world_run(PROMPTLY);
	script_qp_announce(ends[first]);
	world_run(wait);
	CHECK(!wait || is_unmatched_for(ends[first], REASON_NOT_ADOPTED, true));
	CHECK(watch.sent[PEER_MATCH] <= 2);
	script_qp_announce(ends[!first]);
	world_run(PROMPTLY);
	CHECK(ends[0]->matched && ends[1]->matched);
	world_run(10 * SECOND);
	CHECK(both_are_on(0, 1) && id_equal(&ends[0]->end.id, &dialler_id));
	for (int i = 0; i < 2; i++) {
		check_binding(ends[i], ends[!i]);
		CHECK(notices(&world.hosts[i], NOTICE_CONNECTION_UP) == 1);
		CHECK(!notices(&world.hosts[i], NOTICE_CONNECTION_RESTORED));
		CHECK(world.hosts[i].core->connection_count == 1);
	}
	end();
}

static void match_outlasts_lost_late_and_repeated_messages(uint64_t seed)
{
	begin(seed, __func__);
	world.lose = world.repeat = world.delay = 30;
	announce_both();
	world_run(20 * SECOND);
	world.lose = world.repeat = world.delay = 0;
	CHECK(world_run_until(both_are_ready, 2 * MATCH_REPEAT_MAX));
	CHECK(here->core->connection_count == 1 && there->core->connection_count == 1);
	end();
}

static void lost_answer_is_repeated(uint64_t seed, bool acceptor_restarts)
{
	begin(seed, __func__);
	watch.dropped_types = 1U << PEER_MATCHED;
	announce_both();
	world_run(3 * SECOND);
	CHECK(ends[1]->matched && !ends[0]->matched);
	if (acceptor_restarts)
		restart(there);
	watch.dropped_types = 0;
	CHECK(world_run_until(both_are_ready, 10 * SECOND) && both_are_on(0, 1));
	end();
}

static struct {
	unsigned long after; /* so many messages of either protocol */
	void (*strike)(struct script_qp *qp);
	struct script_qp *victim;
} plan;

static void strike_when_due(void)
{
	struct script_qp *victim = plan.victim;

	check_daemons();
	if (!victim || scripted_messages + watch.peer_messages < plan.after)
		return;
	plan.victim = NULL;
	plan.strike(victim);
}

/* Strikes after that many messages. Returns false if the match was over by then. */
static bool announce_and_strike(unsigned int step, int end, void (*strike)(struct script_qp *))
{
	bool in_time;

	plan.after = scripted_messages + watch.peer_messages + step;
	plan.strike = strike;
	plan.victim = ends[end];
	world.after_step = strike_when_due;
	announce_both();
	while (plan.victim && !both_are_ready())
		world_run(50);
	in_time = !plan.victim;
	plan.victim = NULL;
	world_run(10 * SECOND);
	return in_time;
}

static void restart_daemon(struct script_qp *qp)
{
	restart(qp->program->host);
}

static void lose_socket(struct script_qp *qp)
{
	program_lose_socket(qp->program);
}

static void match_outlasts_at_each_step(uint64_t seed, int end_hit,
					void (*strike)(struct script_qp *))
{
	unsigned int step = 0;

	for (bool struck = true; struck; step++) {
		begin(seed, __func__);
		struck = announce_and_strike(step, end_hit, strike);
		CHECK(both_are_on(0, 1));
		for (const struct host *host = here; host <= there; host++)
			CHECK(notices(host, NOTICE_CONNECTION_UP) == 1 &&
			      !notices(host, NOTICE_CONNECTION_CLOSED) &&
			      host->core->connection_count == 1);
		end();
	}
	CHECK(step > 10);
}

static void close_qp(struct script_qp *qp)
{
	script_qp_close(qp, FAULT(REASON_CLOSED));
}

static void fail_qp(struct script_qp *qp)
{
	script_qp_fail(qp, RETRY_EXCEEDED);
}

/* As the library does: a matched QP is closed, and an unmatched one is announced again. */
static void find_obstacle(struct script_qp *qp)
{
	qp->obstacle = FAULT_UNSUPPORTED(UNSUPPORTED_REQUEST);
	if (!qp->matched)
		script_qp_announce(qp);
	qp->closing = qp->obstacle;
	if (qp->matched)
		script_qp_close(qp, qp->obstacle);
}

static bool is_open(const struct script_qp *qp)
{
	return conn_of(qp) && conn_of(qp)->state != CONN_CLOSED;
}

/* The other end is healed with it, is told of the end, or has never heard of a match. */
static void no_end_stays_matched_alone(uint64_t seed, int end_hit,
				       void (*strike)(struct script_qp *))
{
	unsigned int crossings = 0;
	bool struck = true;

	for (unsigned int step = 0; struck; step++) {
		begin(seed, __func__);
		struck = announce_and_strike(step, end_hit, strike);
		crossings += struck && ends[1]->matched;
		if (struck && strike == fail_qp && ends[0]->matched)
			CHECK(both_are_on(0, 2));
		else if (struck)
			for (int i = 0; i < 2; i++)
				CHECK(ends[i]->matched ? ends[i]->ending.reason && !is_open(ends[i])
						       : !ends[i]->ending.reason || i == end_hit);
		for (int i = 0; i < 2; i++)
			CHECK(ends[i]->program->client->user->held.open == is_open(ends[i]));
		end();
	}
	CHECK(crossings);
}

static void forged_claim_neither_matches_nor_blocks(uint64_t seed, int end_hit, bool first)
{
	struct script_qp *forged;

	begin(seed, __func__);
	forged = script_qp_forge(program_start(&world.hosts[end_hit], UID + 1), ends[end_hit]);
	script_qp_announce(first ? forged : ends[end_hit]);
	world_run(SECOND);
	script_qp_announce(first ? ends[!end_hit] : forged);
	world_run(SECOND);
	CHECK(!ends[0]->matched && !ends[1]->matched);
	match();
	CHECK(is_unmatched_for(forged, REASON_NOT_OWNER, false));
	end();
}

static void claim_must_agree_with_the_kernel(uint64_t seed)
{
	struct script_qp *elsewhere;

	begin(seed, __func__);
	model_qp(ends[0]->verbs)->attr.dest_qp_num++;
	elsewhere = script_qp_new(ends[0]->program, 1);
	script_qp_connect(elsewhere, script_qp_new(ends[1]->program, 0));
	elsewhere->claim.local = here->nics[0].address;
	script_qp_announce(elsewhere);
	announce_both();
	world_run(5 * SECOND);
	CHECK(is_unmatched_for(ends[0], REASON_NOT_OWNER, false));
	CHECK(is_unmatched_for(ends[1], REASON_NOT_ADOPTED, true));
	CHECK(is_unmatched_for(elsewhere, REASON_UNSUPPORTED, false));
	end();
}

/* The third daemon has a socket for a QP of its own, and sends what the true peer would. */
static void third_host_is_not_believed(uint64_t seed, int end_hit)
{
	struct script_qp *victim, *bystander;
	struct peer_message message;
	struct peer *peer;

	begin(seed, __func__);
	victim = ends[end_hit];
	daemon_start(third);
	bystander = script_qp_new(program_start(third, UID), 0);
	script_qp_connect(bystander, script_qp_new(victim->program, 0));
	script_qp_announce(bystander);
	script_qp_announce(victim);
	world_run(SECOND);
	peer = table_find(&third->core->peer_table, &victim->nic->host->boot, sizeof(struct id));
	CHECK(peer && peer_is_connected(peer));
	message = (struct peer_message){ .type = PEER_MATCH,
					 .end = end_opposite(ends[!end_hit]->end),
					 .claim = ends[!end_hit]->claim };
	peer_send(peer, NULL, &message);
	message = (struct peer_message){ .type = PEER_MATCHED,
					 .end = victim->end,
					 .claim = victim->claim };
	peer_send(peer, NULL, &message);
	world_run(SECOND);
	CHECK(is_unmatched_for(victim, REASON_NOT_ADOPTED, true));
	match();
	check_binding(victim, ends[!end_hit]);
	end();
}

enum absence {
	NO_DAEMON,
	OLD_DAEMON,
	FILTERED,
	NO_SUCH_QP
};

static void qps_with_no_other_end_cost_little(uint64_t seed, enum absence absence)
{
	static const enum reason reasons[] = { REASON_NO_DAEMON, REASON_UNSUPPORTED,
					       REASON_HOST_UNREACHABLE, REASON_NOT_ADOPTED };
	struct program *ours, *theirs;

	begin_world(seed, __func__);
	world.after_step = NULL;
	daemon_start(here);
	if (absence != NO_DAEMON)
		daemon_start(there);
	watch.old_host = absence == OLD_DAEMON ? there : NULL;
	there->nics[0].drops_tcp = absence == FILTERED;
	ours = program_start(here, UID);
	theirs = program_start(there, UID);
	for (int i = 0; i < MANY; i++) {
		connect_ends(ours, theirs);
		script_qp_announce(ends[0]);
		world_run(10 * MSEC);
	}
	world_run(3600 * SECOND);
	CHECK(is_unmatched_for(ends[0], reasons[absence], absence != FILTERED));
	CHECK(watch.dials <= (absence == NO_SUCH_QP ? 1 : 25));
	CHECK(watch.sent[PEER_MATCH] == (absence == NO_SUCH_QP ? 2 * MANY : 0));
	CHECK(!notices(here, NOTICE_CONNECTION_DOWN) && !notices(here, NOTICE_PATH_DOWN));

	watch.old_host = NULL;
	there->nics[0].drops_tcp = false;
	restart(there);
	script_qp_announce(ends[1]);
	CHECK(world_run_until(both_are_ready, SECOND));
	end();
}

static void qps_opened_in_turn_share_a_backoff(uint64_t seed)
{
	begin(seed, __func__);
	daemon_kill(there);
	for (int i = 0; i < 100; i++) {
		connect_ends(ends[0]->program, ends[1]->program);
		script_qp_announce(ends[0]);
		world_run(50 * MSEC);
		close_qp(ends[0]);
		world_run(50 * MSEC);
	}
	CHECK(watch.dials && watch.dials <= 6);
	end();
}

static void many_qps_are_all_matched(uint64_t seed)
{
	begin(seed, __func__);
	world.after_step = NULL;
	announce_both();
	for (int i = 1; i < MANY; i++) {
		connect_ends(ends[0]->program, ends[1]->program);
		announce_both();
	}
	world_run(5 * SECOND);
	list_each(qp, &ends[0]->program->qps, struct script_qp, node)
		CHECK(is_ready(qp));
	CHECK(notices(there, NOTICE_CONNECTION_UP) == MANY);
	end();
}

static void obstacle_is_shown_at_both_ends(uint64_t seed, int end_hit)
{
	begin(seed, __func__);
	script_qp_announce(ends[!end_hit]);
	world_run(PROMPTLY);
	ends[end_hit]->obstacle = FAULT_UNSUPPORTED(UNSUPPORTED_SRQ);
	script_qp_announce(ends[end_hit]);
	world_run(2 * MATCH_RECHECK_DELAY);
	for (int i = 0; i < 2; i++)
		CHECK(is_unmatched_for(ends[i], REASON_UNSUPPORTED, i != end_hit) &&
		      connection_obstacle(conn_of(ends[i])).code == UNSUPPORTED_SRQ);
	CHECK(!drain_begin(here->core, "rxe0"));
	CHECK(drain_blocker_of(conn_of(ends[0]), "rxe0") == DRAIN_BLOCKER_UNMATCHED);
	CHECK(!drain_undo(here->core, "rxe0"));
	end();
}

static void gid_is_matched_once_it_is_a_rail(uint64_t seed)
{
	begin(seed, __func__);
	here->nics[0].has_address = false;
	host_changed(here);
	world_run(PROMPTLY);
	announce_both();
	world_run(20 * SECOND);
	CHECK(is_unmatched_for(ends[0], REASON_UNSUPPORTED, false));
	CHECK(connection_obstacle(conn_of(ends[0])).code == UNSUPPORTED_GID);
	here->nics[0].has_address = true;
	host_changed(here);
	CHECK(world_run_until(both_are_ready, 2 * SECOND));
	end();
}

static void link_down_is_named_before_the_next_scan(uint64_t seed)
{
	begin(seed, __func__);
	script_qp_announce(ends[0]);
	world_run(SECOND);
	here->nics[0].up = false;
	script_qp_fail(ends[0], FAULT(REASON_NOT_OBSERVED));
	world_run(PROMPTLY);
	CHECK(!strcmp(fault_cause_id(&watch.last_down), "link_down"));
	faults_heal();
	end();
}

static void first_error_ends_matching(uint64_t seed, bool daemon_knows_first)
{
	const struct connection *conn;

	begin(seed, __func__);
	script_qp_announce(ends[0]);
	world_run(SECOND);
	conn = conn_of(ends[0]);
	here->nics[0].up = !daemon_knows_first;
	host_changed(here);
	world_run(PROMPTLY);
	script_qp_fail(ends[0], FAULT(REASON_NOT_OBSERVED));
	world_run(PROMPTLY);
	CHECK(!strcmp(fault_cause_id(&watch.last_down), "link_down") == daemon_knows_first);
	here->nics[0].up = false;
	host_changed(here);
	fail_qp(ends[0]);
	program_lose_socket(ends[0]->program);
	world_run(PROMPTLY);
	CHECK(conn->last_error.status == IBV_WC_RETRY_EXC_ERR && conn->flushes == 3);
	CHECK(!strcmp(fault_cause_id(&conn->last_error), "link_down"));
	CHECK(notices(here, NOTICE_CONNECTION_DOWN) == 1);
	faults_heal();
	script_qp_announce(ends[1]);
	world_run(10 * SECOND);
	CHECK(conn->state == CONN_UNMATCHED && is_unmatched_for(ends[1], REASON_COMPLETION, true));
	end();
}

static void both_ends_on_one_host(uint64_t seed, bool one_program, unsigned int nic)
{
	begin(seed, __func__);
	ends[1] = script_qp_new(one_program ? ends[0]->program : program_start(here, UID + 1), nic);
	script_qp_connect(ends[0], ends[1]);
	match();
	world_run(20 * SECOND);
	CHECK(both_are_ready() && ends[0]->generation == 1);
	fail_qp(ends[1]);
	world_run(5 * SECOND);
	CHECK(both_are_ready() && ends[0]->generation == 2);
	check_binding(ends[0], ends[1]);
	end();
}

static bool has_standby(void)
{
	const struct path *standby = conn_of(ends[0])->peer->standby;

	return standby && standby->state == PATH_UP && nic_at(&standby->local)->index == 1;
}

static void moves_for_a_fault_or_a_drain_and_returns(uint64_t seed, bool shares_tcp)
{
	begin(seed, __func__);
	/* The other rail is faster, and is the operator's choice. */
	for (struct host *host = here; host <= there; host++) {
		host->nics[0].speed = 10000;
		host->nics[1].speed = 100000;
		host->settings.preferred_count = 1;
		TEXT_COPY(host->settings.preferred[0], "rxe1");
		host->settings.share_tcp_from = shares_tcp ? 0 : host->settings.share_tcp_from;
		restart(host);
	}
	match();
	CHECK(world_run_until(has_standby, 5 * SECOND));
	path_set_lossy(conn_of(ends[0])->path, "counters");
	world_run(60 * SECOND);
	CHECK(conn_of(ends[0])->path->avoided && both_are_on(0, 1));

	there->nics[0].silent = true;
	world_run(10 * SECOND);
	CHECK(both_are_on(1, 2));
	restart(here);
	there->nics[0].silent = false;
	world_run(60 * SECOND);
	CHECK(both_are_on(0, 3));

	CHECK(!drain_begin(there->core, "rxe0"));
	world_run(10 * SECOND);
	CHECK(both_are_on(1, 4));
	CHECK(!drain_undo(there->core, "rxe0"));
	world_run(60 * SECOND);
	CHECK(both_are_on(0, 5) && conn_of(ends[0])->atomics == ATOMICS_UNSEEN);
	end();
}

static void send_key(const struct script_qp *qp, uint32_t attempt, struct key_query key)
{
	struct broker_message message = {
		.type = BROKER_KEY, .end = qp->end, .attempt = attempt, .key = key
	};

	program_send(qp->program, message);
}

static void keys_are_relayed_for_the_current_attempt(uint64_t seed)
{
	begin(seed, __func__);
	match();
	CHECK(world_run_until(has_standby, 5 * SECOND));
	there->nics[0].silent = true;
	world_run(10 * SECOND);
	CHECK(both_are_on(1, 2));
	for (int i = 0; i < 2; i++) {
		const struct key_query *got = &ends[!i]->key;

		send_key(ends[i], ends[i]->attempt - 1, (struct key_query){ KEY_ASKED, 1, 0 });
		send_key(ends[i], ends[i]->attempt, (struct key_query){ KEY_FOUND, 7, 9 });
		world_run(100 * MSEC);
		CHECK(ends[!i]->keys == 1);
		CHECK(got->step == KEY_FOUND && got->key == 7 && got->real == 9);
	}
	for (int i = 0; i < 3 * KEY_BURST; i++)
		send_key(ends[0], ends[0]->attempt, (struct key_query){ KEY_ASKED, i, 0 });
	world_run(SECOND);
	CHECK(ends[1]->keys > KEY_BURST && watch.sent[PEER_KEY] < 2 * KEY_BURST);
	end();
}

static void only_a_match_makes_an_adopted_connection(uint64_t seed)
{
	struct broker_message message = { .type = BROKER_LISTEN,
					  .end.id = { { 1 } },
					  .port = 7000,
					  .backlog = 1,
					  .host = "10.0.0.2",
					  .params.mode = MODE_ADOPTED };

	begin(seed, __func__);
	program_send(ends[1]->program, message);
	message.type = BROKER_CONNECTION;
	message.end = ends[0]->end;
	program_send(ends[0]->program, message);
	world_run(SECOND);
	CHECK(ends[1]->program->listen_fault.reason == REASON_PROTOCOL);
	CHECK(ends[0]->ending.reason == REASON_PROTOCOL);

	message.type = BROKER_LISTEN;
	message.params.mode = MODE_MANAGED;
	program_send(ends[1]->program, message);
	connect_ends(ends[0]->program, ends[1]->program);
	match();
	CHECK(!ends[1]->program->listen_fault.reason);
	peer_send(conn_of(ends[0])->peer, NULL,
		  &(struct peer_message){ .type = PEER_OPEN,
					  .end = { { { 2 } }, ROLE_ACCEPTOR },
					  .port = 7000,
					  .mode = MODE_ADOPTED });
	world_run(SECOND);
	CHECK(watch.sent[PEER_REFUSED] && there->core->connection_count == 1);
	end();
}

static void announced_qp_counts_towards_the_quota(uint64_t seed)
{
	begin(seed, __func__);
	here->core->settings.per_user.connections = 1;
	script_qp_announce(ends[0]);
	connect_ends(ends[0]->program, ends[1]->program);
	script_qp_announce(ends[0]);
	world_run(SECOND);
	CHECK(ends[0]->ending.reason == REASON_QUOTA && here->core->connection_count == 1);
	end();
}

/* A QP may be left unhealed. Nothing is leaked, and no end stays matched alone. */
static void any_allocation_may_fail(uint64_t seed)
{
	unsigned long count = 0;

	for (bool failed = true; failed;) {
		begin(seed, __func__);
		world.allocations_left = ++count;
		announce_both();
		world_run(30 * SECOND);
		failed = world.allocation_failed;
		world.allocations_left = 0;
		for (int i = 0; i < 2; i++)
			CHECK(both_are_ready() ||
			      (failed && (!ends[i]->matched || !is_open(ends[i]))));
		end();
	}
	CHECK(count > 20);
}

static void run(uint64_t seed)
{
	for (int i = 0; i < 2; i++) {
		late_end_is_matched_at_once(seed, i, 0);
		late_end_is_matched_at_once(seed, i, 600 * SECOND);
		lost_answer_is_repeated(seed, i);
		match_outlasts_at_each_step(seed, i, restart_daemon);
		match_outlasts_at_each_step(seed, i, lose_socket);
		no_end_stays_matched_alone(seed, i, close_qp);
		no_end_stays_matched_alone(seed, i, fail_qp);
		no_end_stays_matched_alone(seed, i, find_obstacle);
		forged_claim_neither_matches_nor_blocks(seed, i, true);
		forged_claim_neither_matches_nor_blocks(seed, i, false);
		third_host_is_not_believed(seed, i);
		obstacle_is_shown_at_both_ends(seed, i);
		first_error_ends_matching(seed, i);
		both_ends_on_one_host(seed, i, 0);
		both_ends_on_one_host(seed, i, 1);
		moves_for_a_fault_or_a_drain_and_returns(seed, i);
	}
	for (enum absence absence = NO_DAEMON; absence <= NO_SUCH_QP; absence++)
		qps_with_no_other_end_cost_little(seed, absence);
	match_outlasts_lost_late_and_repeated_messages(seed);
	claim_must_agree_with_the_kernel(seed);
	link_down_is_named_before_the_next_scan(seed);
	qps_opened_in_turn_share_a_backoff(seed);
	many_qps_are_all_matched(seed);
	gid_is_matched_once_it_is_a_rail(seed);
	keys_are_relayed_for_the_current_attempt(seed);
	only_a_match_makes_an_adopted_connection(seed);
	announced_qp_counts_towards_the_quota(seed);
	any_allocation_may_fail(seed);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a program's own QP is matched with its other end, and with no other");
	return 0;
}
