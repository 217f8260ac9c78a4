/*
 * Counts the message hops and the adapter commands in series for a connect and for each kind of
 * move, and times them with slow commands.
 *
 * Every message takes a fixed time here, and each command keeps its library busy for a fixed time.
 * With free commands, the elapsed time gives the longest chain of hops. With free hops, it gives
 * the longest chain of commands. Each figure is also taken with daemons that do not overlap their
 * work, as rdmad 0.1.0 does not. The first seed prints them all.
 */
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/machine.h"
#include "daemon/core/drain.h"
#include "tests/sim/app.h"
#include "tests/sim/library/wrap.h"
#include "tests/sim/rc.h"

#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define PORT 7000
/* Long beside the model's own delays, and short beside the timeouts. */
#define UNIT (5 * MSEC)

struct costs {
	usec_t hop, create, modify; /* `modify` is for a query too */
};

static const struct costs hops_only = { UNIT, 0, 0 }, commands_only = { 1, UNIT, UNIT };
static const struct costs fast_adapter = { 30, 300, 150 }, slow_adapter = { 30, 1000, 500 };

static struct costs costs;
static usec_t busy_until[HOSTS], sender_delay, accept_delay, dialled_at;
static bool overlaps;
static unsigned int offers[OFFER_WITHOUT_QP + 1];
static struct app *client, *server;

WRAP(usec_t, latency, void)
{
	return sender_delay + costs.hop;
}

WRAP(void, agent_send, struct agent *agent, const struct broker_message *message)
{
	sender_delay = MAX(busy_until[message->end.role == ROLE_ACCEPTOR] - world.now, 0);
	__real_agent_send(agent, message);
	sender_delay = 0;
}

WRAP(void, io_peer_send, struct peer_socket *sock, const struct peer_message *message)
{
	if (message->type == PEER_OFFER && id_is_set(&message->end.id))
		offers[message->form]++;
	__real_io_peer_send(sock, message);
}

static void charge(struct ibv_context *context, usec_t cost)
{
	usec_t *until = &busy_until[model_context(context)->nic->host->index];

	if (model_context(context)->is_applications)
		*until = MAX(*until, world.now) + cost;
}

WRAP(struct ibv_cq *, ibv_create_cq, struct ibv_context *context, int cqe, void *cq_context,
     struct ibv_comp_channel *channel, int vector)
{
	charge(context, costs.create);
	return __real_ibv_create_cq(context, cqe, cq_context, channel, vector);
}

WRAP(struct ibv_qp *, ibv_create_qp, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	charge(pd->context, costs.create);
	return __real_ibv_create_qp(pd, attr);
}

WRAP(int, ibv_modify_qp, struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	charge(qp->context, costs.modify);
	return __real_ibv_modify_qp(qp, attr, mask);
}

/* The periodic check of a QP's state is left out, because no recovery waits for it. */
WRAP(int, ibv_query_qp, struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
     struct ibv_qp_init_attr *init)
{
	charge(qp->context, mask == IBV_QP_STATE ? 0 : costs.modify);
	return __real_ibv_query_qp(qp, attr, mask, init);
}

/* An adapter keeps those of the requested options that it has. With none, it has no ECE. */
static struct ece_model {
	uint32_t has, requested;
	const struct ibv_qp *requester;
} ece_models[HOSTS];

static struct ece_model *ece_of(const struct ibv_qp *qp)
{
	return &ece_models[model_context(qp->context)->nic->host->index];
}

WRAP(int, ibv_query_ece, struct ibv_qp *qp, struct ibv_ece *ece)
{
	const struct ece_model *model = ece_of(qp);

	*ece = (struct ibv_ece){
		.vendor_id = model->has != 0,
		.options = model->has & (model->requester == qp ? model->requested : UINT32_MAX),
	};
	return 0;
}

WRAP(int, ibv_set_ece, struct ibv_qp *qp, struct ibv_ece *ece)
{
	ece_of(qp)->requester = qp;
	ece_of(qp)->requested = ece->options;
	return 0;
}

static struct app *managed_app(unsigned int host)
{
	struct app *app = app_new(host, 1000);

	app_shorten_queues(app);
	app_set(app, RDMAC_OPT_MANAGED, 1);
	return app;
}

static void accept_when_due(void)
{
	struct rdmac_request *request;

	if (accept_delay && world.now < dialled_at + accept_delay)
		return;
	world.acting = server->process.host;
	while (server->listener && !rdmac_next_request(server->listener, 0, &request))
		CHECK(!rdmac_accept_start(request, server->options, &server->accepted));
}

static void end(void)
{
	world.after_step = NULL;
	drain_undo(world.hosts[0].core, "rxe0");
	costs = (struct costs){ .hop = 1 };
	apps_end();
}

/* Returns a managed connection. The peer is then known, and both paths are up. */
static struct rdmac_conn *begin(uint64_t seed, int handshake)
{
	struct rdmac_conn *conn;

	costs = (struct costs){ .hop = 1 };
	memset(busy_until, 0, sizeof(busy_until));
	apps_begin(seed);
	world.never_overlaps = !overlaps;
	for (int i = 0; i < 2; i++) {
		world.hosts[i].settings.handshake = handshake;
		host_configure(&world.hosts[i]);
	}
	client = managed_app(0);
	server = managed_app(1);
	world.after_step = accept_when_due;
	CHECK(!app_listen(server, PORT));
	conn = app_dial(client, "10.0.0.2", PORT);
	expect_ready(conn, 1);
	world_run(2 * SECOND);
	memset(offers, 0, sizeof(offers));
	return conn;
}

static struct connection *first_connection(unsigned int host)
{
	return list_first(&world.hosts[host].core->connections, struct connection, node);
}

static struct rdmac_conn *connect_again(struct rdmac_conn *first UNUSED)
{
	dialled_at = world.now;
	return app_dial(client, "10.0.0.2", PORT);
}

static struct rdmac_conn *reconnect(struct rdmac_conn *conn)
{
	CHECK(!connection_reconnect(first_connection(0)));
	return conn;
}

static struct rdmac_conn *drain(struct rdmac_conn *conn)
{
	CHECK(!drain_begin(world.hosts[0].core, "rxe0"));
	return conn;
}

static struct rdmac_conn *link_down(struct rdmac_conn *conn)
{
	world.hosts[0].nics[0].up = false;
	host_changed(&world.hosts[0]);
	return conn;
}

struct counts {
	unsigned int hops, commands;
};

static const struct scenario {
	const char *name;
	struct rdmac_conn *(*start)(struct rdmac_conn *first);
	int handshake;
	struct counts in_turn, overlapped;
} scenarios[] = {
	{ "connect", connect_again, HANDSHAKE_AUTO, { 14, 10 }, { 14, 5 } },
	{ "reconnect", reconnect, HANDSHAKE_AUTO, { 19, 11 }, { 17, 7 } },
	{ "drain", drain, HANDSHAKE_AUTO, { 19, 13 }, { 17, 8 } },
	{ "link-down", link_down, HANDSHAKE_AUTO, { 20, 13 }, { 18, 8 } },
	{ "connect by the CM", connect_again, HANDSHAKE_CM, { 19, 10 }, { 18, 7 } },
	{ "reconnect by the CM", reconnect, HANDSHAKE_CM, { 24, 11 }, { 22, 9 } },
};

/* Until the dialler's application has its new QP. */
static usec_t measure(uint64_t seed, const struct scenario *scenario, const struct costs *imitated)
{
	struct rdmac_conn *first = begin(seed, scenario->handshake), *conn;
	usec_t began = world.now, took;

	costs = *imitated;
	conn = scenario->start(first);
	while (conn->generation < 1U + (conn == first)) {
		world_run(10);
		CHECK(world.now - began < SECOND);
	}
	took = world.now - began;
	CHECK(conn->attempt == conn->generation);
	CHECK(overlaps ? !offers[OFFER_IN_TURN]
		       : !offers[OFFER_OVERLAPPED] && !offers[OFFER_WITHOUT_QP]);
	end();
	return took;
}

/* Returns the time with the faster adapter. */
static usec_t check_counts(uint64_t seed, const struct scenario *scenario, bool overlapped)
{
	const struct counts *wanted = overlapped ? &scenario->overlapped : &scenario->in_turn;
	struct counts counts;
	usec_t fast, slow;

	overlaps = overlapped;
	counts.hops = measure(seed, scenario, &hops_only) / UNIT;
	counts.commands = measure(seed, scenario, &commands_only) / UNIT;
	fast = measure(seed, scenario, &fast_adapter);
	slow = measure(seed, scenario, &slow_adapter);
	if (seed == 1)
		printf("# %-20s %-10s %2u hops, %2u commands, %.1f to %.1f ms\n", scenario->name,
		       overlapped ? "overlapped" : "in turn", counts.hops, counts.commands,
		       fast / 1e3, slow / 1e3);
	REQUIRE(counts.hops == wanted->hops && counts.commands == wanted->commands,
		"%s takes %u hops and %u commands, not %u and %u", scenario->name, counts.hops,
		counts.commands, wanted->hops, wanted->commands);
	return fast;
}

static void run_to_step(unsigned int host, enum handshake_step step)
{
	const struct connection *conn = first_connection(host);
	usec_t began = world.now;

	while (!conn->handshake || conn->handshake->step != step) {
		world_run(UNIT / 10);
		CHECK(world.now - began < SECOND);
	}
}

/* Neither end may probe before the other's QP has left INIT. */
static void probe_waits_for_the_slower_end(uint64_t seed, unsigned int slow_host)
{
	struct rdmac_conn *conn = begin(seed, HANDSHAKE_AUTO);
	struct process *slow = slow_host ? &server->process : &client->process;

	costs = hops_only;
	reconnect(conn);
	run_to_step(slow_host, STEP_ACTIVATE);
	slow->stopped = true;
	world_run(SECOND);
	CHECK(first_connection(!slow_host)->handshake->step == STEP_AWAIT_GO);
	slow->stopped = false;
	expect_ready(conn, 2);
	CHECK(conn->attempt == 2);
	end();
}

static void acceptor_outlasts_a_dialler_that_makes_no_qp(uint64_t seed)
{
	struct rdmac_conn *conn = begin(seed, HANDSHAKE_AUTO);

	costs = hops_only;
	reconnect(conn);
	run_to_step(0, STEP_PREPARE);
	client->process.stopped = true;
	run_to_step(1, STEP_AWAIT_OFFER);
	world_run(10 * SECOND);
	CHECK(!server->accepted->candidate && !first_connection(1)->handshake);
	CHECK(first_connection(0)->attempt_error.reason == REASON_APPLICATION_SLOW);
	client->process.stopped = false;
	expect_ready(conn, 2);
	expect_ready(server->accepted, 2);
	end();
}

static void a_crowd_sends_no_extra_messages(uint64_t seed)
{
	struct rdmac_conn *conns[5 * OVERLAP_WINDOW];

	begin(seed, HANDSHAKE_AUTO);
	costs = hops_only;
	for (size_t i = 0; i < ARRAY_SIZE(conns); i++)
		conns[i] = connect_again(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(conns); i++)
		expect_ready(conns[i], 1);
	CHECK(offers[OFFER_WITHOUT_QP] == OVERLAP_WINDOW);
	end();
}

/* Returns the options in use. The dialler must ask for just those that the acceptor has kept. */
static uint32_t connect_with_ece(uint32_t dialler_has, uint32_t acceptor_has)
{
	ece_models[0] = (struct ece_model){ .has = dialler_has };
	ece_models[1] = (struct ece_model){ .has = acceptor_has };
	expect_ready(connect_again(NULL), 1);
	CHECK(ece_models[0].requested == (ece_models[1].requested & acceptor_has));
	return ece_models[0].requested;
}

static void both_ends_use_the_same_ece(uint64_t seed, int handshake, bool accepts_late)
{
	begin(seed, handshake);
	costs = hops_only;
	accept_delay = accepts_late ? 10 * UNIT : 0;
	CHECK(connect_with_ece(3, 3) == 3);
	CHECK(connect_with_ece(3, 6) == 0);
	CHECK(!offers[OFFER_IN_TURN]);
	CHECK(connect_with_ece(3, 6) == 2);
	memset(ece_models, 0, sizeof(ece_models));
	accept_delay = 0;
	end();
}

static void run(uint64_t seed)
{
	for (const struct scenario *scenario = scenarios;
	     scenario < scenarios + ARRAY_SIZE(scenarios); scenario++) {
		usec_t in_turn = check_counts(seed, scenario, false);

		CHECK(check_counts(seed, scenario, true) < in_turn);
	}
	overlaps = true;
	probe_waits_for_the_slower_end(seed, 0);
	probe_waits_for_the_slower_end(seed, 1);
	acceptor_outlasts_a_dialler_that_makes_no_qp(seed);
	a_crowd_sends_no_extra_messages(seed);
	for (int late = 0; late < 2; late++) {
		both_ends_use_the_same_ece(seed, HANDSHAKE_AUTO, late);
		both_ends_use_the_same_ece(seed, HANDSHAKE_CM, late);
	}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	printf("ok 1 - the steps of a connect and of a move\n");
	return 0;
}
