/* Implements the two checker applications of checker_pair.h. */
#include "tests/sim/checker_pair.h"

#include "lib/client/conn.h"
#include "lib/client/event.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())

static struct side *other_side(struct side *side)
{
	return &side->pair->sides[side == side->pair->sides];
}

const char *pair_violation(const struct checker_pair *pair)
{
	for (int i = 0; i < 2; i++)
		if (checker_totals(pair->sides[i].checker)->violation[0])
			return checker_totals(pair->sides[i].checker)->violation;
	return NULL;
}

static void poll_all(struct side *side)
{
	struct rdmac_conn *conns[5];
	struct ibv_wc wc[5];
	int count;

	do {
		int asked = 1 + random_below(ARRAY_SIZE(wc));

		count = side->group ? rdmac_group_poll(side->group, asked, wc, conns)
				    : rdmac_poll(side->conn, asked, wc);
		for (int i = 0; i < count; i++) {
			REQUIRE(!side->closed, "a completion came after the close");
			REQUIRE(!side->group || conns[i] == side->conn, "the wrong connection");
			if (wc[i].status)
				trace("pid %u: request %#llx: status %d", side->process.pid,
				      (unsigned long long)wc[i].wr_id, wc[i].status);
			checker_take(side->checker, &wc[i]);
		}
	} while (count > 0);
}

static bool ending_is_justified(struct side *side, const struct fault *ending)
{
	const struct checker_pair *pair = side->pair;
	const struct side *other = other_side(side);

	switch (ending->reason) {
	case REASON_CLOSED:
	case REASON_ABORTED:
		return side->ended_it || other->ended_it;
	case REASON_EXITED:
		return other->killed;
	case REASON_FORGOTTEN:
		return other->killed || other->ended_it ||
		       (other->conn && other->conn->state == RDMAC_CLOSED);
	case REASON_IN_DOUBT:
		return pair->may_doubt &&
		       (pair->workload.atomics_percent || !pair->workload.repeats_writes);
	case REASON_RESULT_LOST:
		return !pair->workload.loses_results;
	case REASON_NO_PROGRESS:
		return pair->may_expire;
	default:
		return pair->expects_violations || !side->conn->generation || !other->conn ||
		       !other->conn->generation;
	}
}

static void on_event(struct side *side, const struct rdmac_event *event)
{
	trace("pid %u: event %d, generation %u: %s", side->process.pid, event->type,
	      event->generation, rdmac_event_reason(event));
	side->recoveries += event->type == RDMAC_EVENT_UP && event->generation > 1;
	if (event->type == RDMAC_EVENT_DOWN)
		side->last_fault = event->fault;
	if (event->type != RDMAC_EVENT_CLOSED)
		return;
	REQUIRE(other_side(side)->killed || ending_is_justified(side, &event->fault),
		"the connection ended for no good reason: %s", rdmac_event_text(event));
	side->closed = true;
	side->ending = rdmac_event_reason(event);
	checker_conclude(side->checker);
}

static void accept_one(struct side *side)
{
	struct rdmac_request *request;

	if (rdmac_next_request(side->listener, 0, &request))
		return;
	REQUIRE(rdmac_request_managed(request), "the request does not say that it is managed");
	if (!rdmac_accept_start(request, NULL, &side->conn))
		checker_attach(side->checker, side->conn);
}

/* A dialler asks again if the daemons have died before it learnt that its connect had ended. */
static void reject_repeated_request(const struct side *side)
{
	struct rdmac_request *request;

	if (side->listener && side->closed && !side->conn->generation &&
	    !rdmac_next_request(side->listener, 0, &request))
		rdmac_reject(request, NULL, 0);
}

static void work(struct side *side)
{
	unsigned int most = side->to_post < 0 ? random_below(2 * CHECKER_DEPTH) : side->to_post;
	struct rdmac_event *event;

	poll_all(side);
	while (!rdmac_conn_next_event(side->conn, 0, &event)) {
		on_event(side, event);
		rdmac_event_free(event);
	}
	if (!side->closed)
		checker_post(side->checker, most);
	reject_repeated_request(side);
	side->to_post = MIN(side->to_post, 0);
	REQUIRE(side->pair->expects_violations || !pair_violation(side->pair), "%s",
		pair_violation(side->pair));
}

static void take_turn(void *owner)
{
	struct side *side = owner;

	timer_start(&side->turn, 1 + random_below(side->pair->workload.idle_max));
	world.acting = side->process.host;
	if (side->process.stopped)
		return;
	if (side->conn)
		work(side);
	else
		accept_one(side);
}

static void side_start(struct side *side, struct checker_pair *pair, struct host *host)
{
	const struct workload *workload = &pair->workload;
	struct checker_plan plan = { .seed = random_below(UINT32_MAX),
				     .largest = 1200,
				     .atomics_percent = workload->atomics_percent };
	const int values[][2] = {
		{ RDMAC_OPT_GUARANTEE, workload->forces_fallback ? RDMAC_GUARANTEE_MESSAGES : 0 },
		{ RDMAC_OPT_REPEAT_WRITES, workload->repeats_writes },
		{ RDMAC_OPT_LOSE_RESULTS, workload->loses_results },
		{ RDMAC_OPT_MOVE, !workload->stays },
		{ RDMAC_OPT_STALL_MS, workload->stall_ms ? workload->stall_ms : RDMAC_FOREVER },
		{ RDMAC_OPT_LINGER_MS, RDMAC_FOREVER },
		{ RDMAC_OPT_TIMEOUT_MS, RDMAC_FOREVER },
	};

	side->pair = pair;
	process_start(&side->process, host);
	if (chance(30))
		MUST(rdmac_group_new(side->process.client, NULL, &side->group));
	MUST(rdmac_options_new(&side->options));
	MUST(rdmac_options_set_group(side->options, side->group));
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		MUST(rdmac_options_set(side->options, values[i][0], values[i][1]));
	side->checker =
		checker_new(rdmac_default_domain(side->process.client), &plan, side->options);
	REQUIRE(side->checker, "%s", rdmac_last_error());
	timer_init(&side->turn, &world.timers, take_turn, side);
	timer_kick(&side->turn);
}

void pair_start(struct checker_pair *pair, struct host *dialler, struct host *acceptor,
		const char *address, uint16_t port, const struct workload *workload)
{
	struct side *sides = pair->sides;

	*pair = (struct checker_pair){ .workload = *workload,
				       .may_doubt = workload->forces_fallback };
	side_start(&sides[ROLE_ACCEPTOR], pair, acceptor);
	MUST(rdmac_listen_start(sides[ROLE_ACCEPTOR].process.client, port,
				sides[ROLE_ACCEPTOR].options, &sides[ROLE_ACCEPTOR].listener));
	side_start(sides, pair, dialler);
	MUST(rdmac_connect_start(sides->process.client, address, port, sides->options,
				 &sides->conn));
	checker_attach(sides->checker, sides->conn);
}

bool pair_is_ready(const struct checker_pair *pair)
{
	const struct rdmac_conn *a = pair->sides[0].conn, *b = pair->sides[1].conn;

	return a && b && a->state == RDMAC_READY && b->state == RDMAC_READY &&
	       a->generation == b->generation;
}

bool pair_is_closed(const struct checker_pair *pair)
{
	for (const struct side *side = pair->sides; side < pair->sides + 2; side++)
		if (side->conn && !side->closed)
			return false;
	return true;
}

void side_close(struct side *side, bool gracefully)
{
	if (!side->conn || side->process.stopped)
		return;
	trace("pid %u: %s", side->process.pid, gracefully ? "disconnects" : "aborts");
	side->ended_it = true;
	if (gracefully)
		rdmac_disconnect(side->conn, 0);
	else
		rdmac_abort(side->conn);
}

void side_kill(struct side *side)
{
	if (side->killed)
		return;
	trace("pid %u: is killed", side->process.pid);
	timer_stop(&side->turn);
	world.acting = side->process.host;
	rdmac_options_free(side->options);
	process_end(&side->process);
	side->conn = NULL;
	side->killed = true;
}

static void verify_count(const char *what, const struct checker_count *told,
			 const struct checker_count *seen)
{
	REQUIRE(seen->arrived >= told->done && seen->arrived <= told->done + told->unknown,
		"%llu %s were reported as run and %llu as unknown, but %llu ran",
		(unsigned long long)told->done, what, (unsigned long long)told->unknown,
		(unsigned long long)seen->arrived);
}

void verify_totals(const struct checker *from, const struct checker *to)
{
	const struct checker_totals *told = checker_totals(from), *seen = checker_totals(to);

	verify_count("messages", &told->messages, &seen->messages);
	verify_count("WRITEs", &told->writes, &seen->writes);
	verify_count("atomics", &told->atomics, &seen->atomics);
}

static void verify_direction(struct side *from)
{
	const struct checker_totals *told = checker_totals(from->checker);

	verify_totals(from->checker, other_side(from)->checker);
	if (from->ended_it && !rdmac_disconnect(from->conn, 0))
		REQUIRE(!told->not_run && !told->messages.unknown && !told->writes.unknown,
			"a disconnect succeeded, though a request did not run");
}

void pair_verify(struct checker_pair *pair)
{
	struct side *sides = pair->sides;

	for (int i = 0; i < 2 && !pair->expects_violations && sides[0].conn && sides[1].conn; i++)
		verify_direction(&sides[i]);
	for (int i = 0; i < 2; i++) {
		if (!sides[i].killed && chance(50))
			rdmac_conn_free(sides[i].conn);
		side_kill(&sides[i]);
		free(sides[i].checker); /* rdmac_close() has already freed its MRs */
	}
}
