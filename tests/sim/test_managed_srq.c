/*
 * Runs the checker on managed connections between groups that have SRQs, under random faults. The
 * connections dial both rails, so a group's members are often on different devices.
 *
 * After the faults every connection must carry data. Then one process stops posting receives, and
 * only one of its connections gets messages. That one must be able to use every buffer.
 */
#include <stdio.h>
#include <string.h>

#include "lib/client/conn.h"
#include "lib/client/event.h"
#include "lib/client/managed/receive_pool.h"
#include "tests/checker/shared_receives.h"
#include "tests/sim/checker_pair.h"
#include "tests/sim/faults.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())
#define NODES 3
#define ENDS 8 /* two for each connection */
#define LIMIT (60 * SECOND)

enum covered_event {
	COVERED_SPLIT,
	COVERED_DROPPED,
	COVERED_REPLACED_FOR_RECEIVES,
	COVERED_MOVED_BACK,
	COVERED_FREED_WITH_MESSAGES,
	COVERED_COUNT,
};

/* A process with one group. The first always has an SRQ. */
struct node {
	struct process process;
	struct rdmac_group *group;
	struct shared_receives *shared;
	struct timer turn;
	usec_t idle_max;
	bool keeps_buffers;
};

struct conn_end {
	struct node *node;
	struct rdmac_listener *listener;
	struct rdmac_conn *conn;
	struct checker *checker;
	uint64_t mark;
	bool is_quiet, ended_it, is_closed, is_freed;
};

static unsigned long covered[COVERED_COUNT];
static struct node nodes[NODES];
static struct conn_end ends[ENDS];
static bool may_doubt;

#define each_end(end) for (struct conn_end * (end) = ends; (end) < ends + ENDS; (end)++)

static struct conn_end *other_end(const struct conn_end *end)
{
	return &ends[(end - ends) ^ 1];
}

static bool is_open(const struct conn_end *end)
{
	return !end->is_closed && !end->ended_it && !other_end(end)->is_closed &&
	       !other_end(end)->ended_it;
}

static void take_completion(struct node *node, struct rdmac_conn *conn, struct ibv_wc *wc)
{
	struct conn_end *end = rdmac_conn_context(conn);

	covered[COVERED_FREED_WITH_MESSAGES] += !end;
	REQUIRE(!end || !end->is_closed, "a completion came after the close");
	if (node->shared) {
		shared_receives_take(node->shared, end ? end->checker : NULL, wc);
		REQUIRE(!shared_receives_violation(node->shared), "%s",
			shared_receives_violation(node->shared));
	}
	if (end)
		checker_take(end->checker, wc);
}

static void poll_group(struct node *node)
{
	struct rdmac_conn *conns[5];
	struct ibv_wc wc[5];
	int count;

	while ((count = rdmac_group_poll(node->group, 1 + random_below(5), wc, conns)) > 0)
		for (int i = 0; i < count; i++)
			take_completion(node, conns[i], &wc[i]);
}

static void on_event(struct conn_end *end, const struct rdmac_event *event)
{
	enum reason reason = event->fault.reason;

	trace("end %td: event %d, generation %u: %s", end - ends, event->type, event->generation,
	      rdmac_event_reason(event));
	covered[COVERED_MOVED_BACK] += reason == REASON_MOVED_BACK;
	covered[COVERED_REPLACED_FOR_RECEIVES] +=
		reason == REASON_REQUESTED && end->node->keeps_buffers;
	if (event->type != RDMAC_EVENT_CLOSED)
		return;
	REQUIRE(!is_open(end) || (may_doubt && reason == REASON_IN_DOUBT),
		"the connection ended for no good reason: %s", rdmac_event_text(event));
	end->is_closed = true;
	checker_conclude(end->checker);
}

static void attach(struct conn_end *end)
{
	rdmac_conn_set_context(end->conn, end);
	checker_attach(end->checker, end->conn);
}

static void serve(struct conn_end *end)
{
	struct rdmac_request *request;
	struct rdmac_event *event;

	if (!end->conn && !rdmac_next_request(end->listener, 0, &request)) {
		MUST(rdmac_accept_start(request, NULL, &end->conn));
		attach(end);
	}
	if (!end->conn)
		return;
	while (!rdmac_conn_next_event(end->conn, 0, &event)) {
		on_event(end, event);
		rdmac_event_free(event);
	}
	if (!end->is_closed && !end->is_quiet)
		checker_post(end->checker, random_below(2 * CHECKER_DEPTH));
	REQUIRE(!checker_totals(end->checker)->violation[0], "end %td: %s", end - ends,
		checker_totals(end->checker)->violation);
}

static void note_coverage(const struct receive_pool *pool)
{
	const struct pool_srq *first = list_first(&pool->srqs, struct pool_srq, node);

	list_each(srq, &pool->srqs, struct pool_srq, node) {
		covered[COVERED_SPLIT] += srq->pd != first->pd && srq->posted_count;
		covered[COVERED_DROPPED] +=
			((struct model_srq *)srq->verbs)->queue.used < srq->posted_count;
	}
}

static void take_turn(void *owner)
{
	struct node *node = owner;

	timer_start(&node->turn, 1 + random_below(node->idle_max));
	world.acting = node->process.host;
	if (node->process.stopped)
		return;
	poll_group(node);
	if (node->shared)
		note_coverage(node->group->receive_pool);
	if (node->shared && !node->keeps_buffers)
		shared_receives_refill(node->shared);
	each_end(end)
		if (end->node == node && !end->is_freed)
			serve(end);
}

static void start_node(struct node *node)
{
	*node = (struct node){ .idle_max = chance(50) ? 40 * MSEC : 300 * MSEC };
	process_start(&node->process, any_host());
	if (node == nodes || chance(50)) {
		node->shared = shared_receives_new(
			node->process.client, 1 + random_below(chance(30) ? 4 : 48), &node->group);
		REQUIRE(node->shared, "%s", rdmac_last_error());
	} else {
		MUST(rdmac_group_new(node->process.client, NULL, &node->group));
	}
	timer_init(&node->turn, &world.timers, take_turn, node);
	timer_kick(&node->turn);
}

/* Without a `peer`, it listens. */
static void start_end(struct conn_end *end, struct node *node, const struct node *peer,
		      unsigned int atomics_percent)
{
	struct checker_plan plan = { .seed = random_below(UINT32_MAX),
				     .largest = 1200,
				     .atomics_percent = atomics_percent };
	const int values[][2] = {
		{ RDMAC_OPT_REPEAT_WRITES, 1 },		 { RDMAC_OPT_LOSE_RESULTS, 1 },
		{ RDMAC_OPT_MOVE, chance(85) },		 { RDMAC_OPT_LINGER_MS, RDMAC_FOREVER },
		{ RDMAC_OPT_TIMEOUT_MS, RDMAC_FOREVER },
	};
	struct rdmac *client = node->process.client;
	uint16_t port = 7000 + (end - ends) / 2;
	struct rdmac_options *options;

	*end = (struct conn_end){ .node = node };
	world.acting = node->process.host;
	MUST(rdmac_options_new(&options));
	MUST(rdmac_options_set_group(options, node->group));
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		MUST(rdmac_options_set(options, values[i][0], values[i][1]));
	end->checker = checker_new(rdmac_default_domain(client), &plan, options);
	REQUIRE(end->checker, "%s", rdmac_last_error());
	if (node->shared)
		shared_receives_serve(node->shared, end->checker);
	if (peer) {
		const struct nic *home = &peer->process.host->nics[random_below(NICS)];

		MUST(rdmac_connect_start(client, address_format(&home->address).text, port, options,
					 &end->conn));
		attach(end);
	} else {
		MUST(rdmac_listen_start(client, port, options, &end->listener));
	}
	rdmac_options_free(options);
}

/* Each connection has one end in the first node. */
static void start_connection(struct conn_end *pair, bool with_atomics)
{
	struct node *both[] = { nodes, &nodes[1 + random_below(NODES - 1)] };
	unsigned int acceptor = random_below(2);
	unsigned int atomics_percent = with_atomics ? random_below(10) : 0;

	start_end(&pair[acceptor], both[acceptor], NULL, atomics_percent);
	world_run(50 * MSEC);
	start_end(&pair[!acceptor], both[!acceptor], both[acceptor], atomics_percent);
}

/* The first connection stays open, for the check of the buffers. */
static void disturb_application(void)
{
	struct conn_end *end = &ends[2 + random_below(ENDS - 2)];
	struct process *process = &end->node->process;
	unsigned int kind = random_below(10);

	if (kind == 0) { /* messages arrive, and are not polled before the connection is freed */
		timer_start(&end->node->turn, 200 * MSEC);
		world_run(150 * MSEC);
	}
	world.acting = process->host;
	if (kind >= 6) {
		process->stopped = !process->stopped && chance(40);
	} else if (kind >= 3) {
		process_lose_socket(process);
	} else if (!process->stopped && !end->is_freed) {
		end->ended_it = true;
		end->is_freed = kind == 0;
		if (kind == 0)
			rdmac_conn_free(end->conn);
		else if (kind == 1)
			rdmac_abort(end->conn);
		else
			rdmac_disconnect(end->conn, 0);
	}
}

static bool is_filling_a_receive(void)
{
	each_end(end)
		if (end->node == nodes && !end->is_freed && end->conn->current &&
		    ((struct model_qp *)end->conn->current->qp)->current_receive)
			return true;
	return false;
}

/* Ends the first node's QPs, if possible while a message is filling a receive. */
static void cut_and_reconnect(void)
{
	rc_faults.packets_left = 0;
	world_run(nodes->idle_max);
	for (int i = 0; i < 40 && !is_filling_a_receive(); i++) {
		rc_faults.packets_left = 1 + random_below(3);
		world_run(20 * MSEC);
	}
	if (daemon_runs(nodes->process.host))
		reconnect_abruptly(nodes->process.host);
	world_run(10 * MSEC);
	rc_faults.packets_left = -1;
}

static void disturb(void)
{
	struct nic *nic = &any_host()->nics[random_below(NICS)];
	unsigned int kind = random_below(100);

	if (kind < 12) {
		disturb_application();
	} else if (kind < 22) {
		disturb_daemon();
	} else if (kind < 60) {
		disturb_network();
	} else if (kind < 65) {
		toggle_device(nic);
		may_doubt |= rc_adapter.forced_removal;
	} else if (kind < 72) {
		toggle_drain(nic);
	} else if (kind < 80) {
		disturb_by_operator();
	} else if (kind < 86) {
		cut_and_reconnect();
	} else if (kind < 92) { /* this often stops a message part-way */
		rc_faults.packets_left = rc_faults.packets_left < 0 ? (long)random_below(20) : -1;
	} else {
		disturb_acks();
	}
}

static bool all_flow(void)
{
	each_end(end)
		if (is_open(end) &&
		    checker_totals(end->checker)->messages.arrived <= end->mark + CHECKER_DEPTH)
			return false;
	return true;
}

static void expect_flow(void)
{
	each_end(end)
		end->mark = checker_totals(end->checker)->messages.arrived;
	REQUIRE(world_run_until(all_flow, LIMIT), "an open connection carries nothing");
}

static bool every_buffer_is_back(void)
{
	return !shared_receives_posted(nodes->shared) || !is_open(ends);
}

static void use_every_buffer(void)
{
	each_end(end)
		end->is_quiet = end >= ends + 2;
	world_run(2 * SECOND);
	nodes->keeps_buffers = true;
	REQUIRE(world_run_until(every_buffer_is_back, LIMIT), "%u buffers never came back",
		shared_receives_posted(nodes->shared));
	nodes->keeps_buffers = false;
	each_end(end)
		end->is_quiet = false;
}

static bool all_are_closed(void)
{
	each_end(end)
		if (!end->is_closed && !end->is_freed)
			return false;
	return true;
}

static void close_and_verify(void)
{
	each_end(end)
		if (is_open(end)) {
			world.acting = end->node->process.host;
			end->ended_it = true;
			rdmac_disconnect(end->conn, 0);
		}
	REQUIRE(world_run_until(all_are_closed, LIMIT), "a close never finished");
	each_end(end)
		if (!end->is_freed && !other_end(end)->is_freed)
			verify_totals(end->checker, other_end(end)->checker);
	for (struct node *node = nodes; node < nodes + NODES; node++) {
		timer_stop(&node->turn);
		world.acting = node->process.host;
		process_end(&node->process);
		free(node->shared);
	}
	each_end(end)
		free(end->checker);
}

static void run(uint64_t seed)
{
	unsigned int profile = seed % (2 * (unsigned int)ADAPTER_COUNT);
	enum psn_mode psn_mode;

	world_begin(seed);
	rc_use_adapter(profile < ADAPTER_COUNT ? &adapters[profile] : NULL);
	psn_mode = chance(80) ? PSN_EXACT : PSN_INITIAL;
	devices_run_selftest(psn_mode);
	faults_begin();
	rc_faults.soft_roce = profile >= ADAPTER_COUNT;
	rc_faults.psn_mode = psn_mode;
	may_doubt = false;
	memset(ends, 0, sizeof(ends));
	world.after_step = check_daemons;
	for (struct node *node = nodes; node < nodes + NODES; node++)
		start_node(node);
	for (struct conn_end *pair = ends; pair < ends + ENDS; pair += 2)
		start_connection(pair, psn_mode == PSN_EXACT && !rc_adapter.initial_rq_psn);
	expect_flow();

	rc_reordering.percent = chance(30) ? 1 + random_below(10) : 0;
	for (unsigned int faults = 3 + random_below(20); faults; faults--) {
		disturb();
		world_run(random_below(chance(50) ? 30 * MSEC : chance(85) ? SECOND : 5 * SECOND));
	}
	faults_heal_devices_too();
	rc_faults.packets_left = -1;
	for (struct node *node = nodes; node < nodes + NODES; node++)
		node->process.stopped = false;
	expect_flow();
	use_every_buffer();
	expect_flow();
	close_and_verify();
	world_end();
}

int main(int argc, char **argv)
{
	bool many = run_seeds(argc, argv, run) >= 100;

	for (int i = 0; i < COVERED_COUNT; i++) {
		printf("# covered_event %d: %lu\n", i, covered[i]);
		REQUIRE(covered[i] || !many, "no seed reached covered_event %d", i);
	}
	puts("ok - managed connections on an SRQ lose and repeat nothing, and none starves");
	return 0;
}
