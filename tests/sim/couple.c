#include "tests/sim/couple.h"

#include "lib/client/conn.h"
#include "lib/client/event.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())

static struct side *other_side(struct side *side)
{
	return &side->couple->sides[side == side->couple->sides];
}

const char *couple_mistake(const struct couple *couple)
{
	for (int i = 0; i < 2; i++)
		if (checker_tally(couple->sides[i].checker)->mistake[0])
			return checker_tally(couple->sides[i].checker)->mistake;
	return NULL;
}

static void poll_all(struct side *side)
{
	struct rdmac_conn *conns[5];
	struct ibv_wc wc[5];
	int count;

	do {
		int asked = 1 + roll(ARRAY_SIZE(wc));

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

static bool ending_is_fair(struct side *side, const struct fault *ending)
{
	const struct couple *couple = side->couple;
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
		return couple->may_doubt &&
		       (couple->habits.atomics_percent || !couple->habits.repeats_writes);
	case REASON_RESULT_LOST:
		return !couple->habits.loses_results;
	default:
		return couple->expects_config_errors || !side->conn->generation || !other->conn ||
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
	REQUIRE(other_side(side)->killed || ending_is_fair(side, &event->fault),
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

static void work(struct side *side)
{
	unsigned int most = side->to_post < 0 ? roll(2 * CHECKER_DEPTH) : side->to_post;
	struct rdmac_event *event;

	poll_all(side);
	while (!rdmac_conn_next_event(side->conn, 0, &event)) {
		on_event(side, event);
		rdmac_event_free(event);
	}
	if (!side->closed)
		checker_post(side->checker, most);
	side->to_post = MIN(side->to_post, 0);
	REQUIRE(side->couple->expects_config_errors || !couple_mistake(side->couple), "%s",
		couple_mistake(side->couple));
}

static void take_turn(void *owner)
{
	struct side *side = owner;

	timer_start(&side->turn, 1 + roll(side->couple->habits.think));
	world.acting = side->process.host;
	if (side->process.stopped)
		return;
	if (side->conn)
		work(side);
	else
		accept_one(side);
}

static void side_start(struct side *side, struct couple *couple, struct host *host)
{
	const struct habits *habits = &couple->habits;
	struct checker_plan plan = { roll(UINT32_MAX), 1200, habits->atomics_percent };
	const int values[][2] = {
		{ RDMAC_OPT_GUARANTEE, habits->forces_fallback ? RDMAC_GUARANTEE_MESSAGES : 0 },
		{ RDMAC_OPT_REPEAT_WRITES, habits->repeats_writes },
		{ RDMAC_OPT_LOSE_RESULTS, habits->loses_results },
		{ RDMAC_OPT_MOVE, !habits->stays },
		{ RDMAC_OPT_LINGER_MS, RDMAC_FOREVER },
		{ RDMAC_OPT_TIMEOUT_MS, RDMAC_FOREVER },
	};

	side->couple = couple;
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

void couple_start(struct couple *couple, struct host *dialler, struct host *acceptor,
		  const char *address, uint16_t port, const struct habits *habits)
{
	struct side *sides = couple->sides;

	*couple = (struct couple){ .habits = *habits, .may_doubt = habits->forces_fallback };
	side_start(&sides[ROLE_ACCEPTOR], couple, acceptor);
	MUST(rdmac_listen_start(sides[ROLE_ACCEPTOR].process.client, port,
				sides[ROLE_ACCEPTOR].options, &sides[ROLE_ACCEPTOR].listener));
	side_start(sides, couple, dialler);
	MUST(rdmac_connect_start(sides->process.client, address, port, sides->options,
				 &sides->conn));
	checker_attach(sides->checker, sides->conn);
}

bool couple_is_ready(const struct couple *couple)
{
	const struct rdmac_conn *a = couple->sides[0].conn, *b = couple->sides[1].conn;

	return a && b && a->state == RDMAC_READY && b->state == RDMAC_READY &&
	       a->generation == b->generation;
}

bool couple_is_closed(const struct couple *couple)
{
	for (const struct side *side = couple->sides; side < couple->sides + 2; side++)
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

static void judge_count(const char *what, const struct checker_count *told,
			const struct checker_count *seen)
{
	REQUIRE(seen->arrived >= told->done && seen->arrived <= told->done + told->unknown,
		"%llu %s were reported as run and %llu as unknown, but %llu ran",
		(unsigned long long)told->done, what, (unsigned long long)told->unknown,
		(unsigned long long)seen->arrived);
}

static void judge_direction(struct side *from)
{
	const struct checker_tally *told = checker_tally(from->checker);
	const struct checker_tally *seen = checker_tally(other_side(from)->checker);

	judge_count("messages", &told->messages, &seen->messages);
	judge_count("WRITEs", &told->writes, &seen->writes);
	judge_count("atomics", &told->atomics, &seen->atomics);
	if (from->ended_it && !rdmac_disconnect(from->conn, 0))
		REQUIRE(!told->not_run && !told->messages.unknown && !told->writes.unknown,
			"a disconnect succeeded, though a request did not run");
}

void couple_judge(struct couple *couple)
{
	struct side *sides = couple->sides;

	for (int i = 0; i < 2 && !couple->expects_config_errors && sides[0].conn && sides[1].conn;
	     i++)
		judge_direction(&sides[i]);
	for (int i = 0; i < 2; i++) {
		if (!sides[i].killed && chance(50))
			rdmac_conn_free(sides[i].conn);
		side_kill(&sides[i]);
		free(sides[i].checker); /* its registrations went with the client */
	}
}
