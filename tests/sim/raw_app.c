/* Implements the raw-mode application of raw_app.h. */
#include "tests/sim/raw_app.h"

#include <errno.h>
#include <string.h>

#include "lib/client/conn.h"
#include "lib/client/listener.h"
#include "tests/sim/rc.h"

#define FIRST_PORT 7000
#define SRQ_DEPTH 8
#define SEND_ID ((uint64_t)1 << 32)

struct raw_app apps[APPS];
struct history histories[HISTORIES_MAX];
unsigned int history_count;
bool network_is_sound;

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())

static struct rdmac_options *options_for(struct raw_app *app)
{
	struct rdmac_options *options;

	MUST(rdmac_options_new(&options));
	MUST(rdmac_options_set(options, RDMAC_OPT_SEND_DEPTH, DEPTH));
	MUST(rdmac_options_set(options, RDMAC_OPT_RECV_DEPTH, DEPTH));
	MUST(rdmac_options_set(options, RDMAC_OPT_TIMEOUT_MS, 500 + random_below(5000)));
	MUST(rdmac_options_set(options, RDMAC_OPT_BACKLOG, 2));
	MUST(rdmac_options_set(options, RDMAC_OPT_MOVE, chance(40)));
	MUST(rdmac_options_set_group(options, app->group));
	return options;
}

static struct slot *free_slot(struct raw_app *app)
{
	for (struct slot *slot = app->slots; slot < app->slots + SLOTS; slot++)
		if (!slot->conn)
			return slot;
	return NULL;
}

static void fill_slot(struct slot *slot, struct raw_app *app, struct rdmac_conn *conn,
		      uint32_t history, int role)
{
	*slot = (struct slot){
		.app = app, .conn = conn, .history = &histories[history], .role = role
	};
	slot->history->pids[role] = app->process.pid;
	rdmac_conn_set_context(conn, slot);
}

void raw_app_dial(struct raw_app *app)
{
	const struct raw_app *server = &apps[random_below(APPS)];
	const struct host *host = &world.hosts[server->index % HOSTS];
	struct address_text address = address_format(&host->nics[random_below(NICS + 1)].address);
	struct slot *slot = free_slot(app);
	struct rdmac_options *options;
	struct rdmac_conn *conn;
	bool redials = chance(25);

	if (!slot || history_count == HISTORIES_MAX)
		return;
	options = options_for(app);
	histories[history_count] = (struct history){ 0 };
	MUST(rdmac_options_set_private_data(options, &history_count, sizeof(history_count)));
	MUST(rdmac_options_set(options, RDMAC_OPT_REDIAL, redials));
	if (!network_is_sound && chance(10)) {
		MUST(rdmac_options_set(options, RDMAC_OPT_GIVE_UP_MS, 1 + random_below(3000)));
		histories[history_count].may_end = true;
	}
	MUST(rdmac_connect_start(app->process.client,
				 chance(3)    ? "nowhere"
				 : chance(30) ? host->name
					      : address.text,
				 FIRST_PORT + server->index + (chance(3) ? APPS : 0), options,
				 &conn));
	rdmac_options_free(options);
	fill_slot(slot, app, conn, history_count++, ROLE_DIALLER);
	slot->redials = redials;
}

static void answer_requests(struct raw_app *app)
{
	struct rdmac_request *request;

	while (!rdmac_next_request(app->listener, 0, &request)) {
		struct slot *slot = free_slot(app);
		struct rdmac_options *options = options_for(app);
		struct rdmac_conn *conn;
		uint32_t history;
		size_t size;

		memcpy(&history, rdmac_request_private_data(request, &size), sizeof(history));
		REQUIRE(size == sizeof(history) && history < history_count,
			"private data was changed");
		if (!slot || chance(8)) {
			histories[history].may_end = true;
			MUST(rdmac_reject(request, "no", 2));
		} else if (!rdmac_accept_start(request, options, &conn)) {
			fill_slot(slot, app, conn, history, ROLE_ACCEPTOR);
		}
		rdmac_options_free(options);
	}
}

static void drop_lease(struct slot *slot)
{
	rdmac_release(slot->lease);
	slot->lease = NULL;
	slot->sends = slot->receives = 0;
}

static void on_completion(struct raw_app *app, struct slot *slot, const struct ibv_wc *wc)
{
	bool current = slot && slot->lease && rdmac_lease_qp(slot->lease)->qp_num == wc->qp_num;
	const struct message *message = &app->inbox[wc->wr_id % ARRAY_SIZE(app->inbox)];

	REQUIRE(wc->wr_id <= SEND_ID, "one of the library's own completions got out");
	if (wc->wr_id != SEND_ID && app->has_srq)
		app->srq_posted[wc->wr_id / ARRAY_SIZE(app->inbox)]--;
	else if (current)
		--*(wc->wr_id == SEND_ID ? &slot->sends : &slot->receives);
	if (!slot || wc->status || wc->wr_id == SEND_ID)
		return;
	REQUIRE(!slot->closed || !app->group, "the close overtook a message");
	REQUIRE(&histories[message->history] == slot->history,
		"a message reached another connection");
	if (!slot->history->deaths[!slot->role])
		REQUIRE(message->sequence > slot->history->last_received[slot->role],
			"a message came twice, or out of order");
	slot->history->last_received[slot->role] = message->sequence;
	slot->got_message = true;
}

static void poll_private(struct slot *slot, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) > 0) {
		if (slot->app->reports) {
			if (wc.status && wc.status != IBV_WC_WR_FLUSH_ERR && !slot->lease->over) {
				slot->reported = wc.status;
				slot->reported_generation = slot->lease->number;
			}
			MUST(rdmac_lease_report(slot->lease, &wc));
		}
		on_completion(slot->app, slot, &wc);
	}
}

static void poll_group(struct raw_app *app)
{
	struct rdmac_conn *conns[3];
	struct ibv_wc wc[3];
	int count;

	while ((count = rdmac_group_poll(app->group, 3, wc, conns)) > 0)
		for (int i = 0; i < count; i++)
			on_completion(app, rdmac_conn_context(conns[i]), &wc[i]);
}

static struct ibv_recv_wr next_receive(struct raw_app *app, unsigned int nic, struct ibv_sge *sge)
{
	unsigned int index = app->next_inbox++ % ARRAY_SIZE(app->inbox);

	*sge = (struct ibv_sge){ (uintptr_t)&app->inbox[index], sizeof(struct message),
				 app->mrs[nic]->lkey };
	return (struct ibv_recv_wr){ nic * ARRAY_SIZE(app->inbox) + index, NULL, sge, 1 };
}

static void post_receives(struct slot *slot)
{
	const char *device = rdmac_lease_device(slot->lease);
	unsigned int nic = device[3] - '0';
	struct raw_app *app = slot->app;
	struct ibv_recv_wr wr, *bad;
	struct ibv_srq *srq;
	struct ibv_sge sge;

	if (!app->mrs[nic])
		app->mrs[nic] = ibv_reg_mr(rdmac_lease_pd(slot->lease), app->inbox,
					   sizeof(app->inbox), IBV_ACCESS_LOCAL_WRITE);
	REQUIRE(app->mrs[nic]->pd == rdmac_lease_pd(slot->lease), "the PD changed");
	for (; app->has_srq && app->srq_posted[nic] < SRQ_DEPTH; app->srq_posted[nic]++) {
		wr = next_receive(app, nic, &sge);
		MUST(rdmac_group_srq(app->group, device, &srq));
		REQUIRE(!ibv_post_srq_recv(srq, &wr, &bad), "the SRQ is full");
	}
	for (; !app->has_srq && slot->receives < DEPTH; slot->receives++) {
		wr = next_receive(app, nic, &sge);
		REQUIRE(!ibv_post_recv(rdmac_lease_qp(slot->lease), &wr, &bad),
			"the queue is full");
	}
}

static void send_one(struct slot *slot)
{
	struct message message = { slot->history - histories,
				   ++slot->history->last_sent[slot->role] };
	struct ibv_sge sge = { (uintptr_t)&message, sizeof(message), 0 };
	struct ibv_send_wr *bad, wr = { .wr_id = SEND_ID,
					.sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE };

	REQUIRE(!ibv_post_send(rdmac_lease_qp(slot->lease), &wr, &bad), "the queue is full");
	slot->sends++;
}

static void work(struct slot *slot)
{
	if (slot->lease && !slot->app->group) {
		/* Poll receives first, so that the library sees flushes before their cause. */
		poll_private(slot, rdmac_lease_recv_cq(slot->lease));
		poll_private(slot, rdmac_lease_send_cq(slot->lease));
	}
	/* Sometimes keep an old lease for a while, and go on posting to it. */
	if (slot->lease && slot->lease->over && chance(70))
		drop_lease(slot);
	if (!slot->lease && !slot->closing && rdmac_acquire(slot->conn, 0, &slot->lease))
		return;
	if (!slot->lease)
		return;
	post_receives(slot);
	if (slot->sends < DEPTH && chance(50))
		send_one(slot);
}

static void on_closed(struct slot *slot, const struct rdmac_event *event)
{
	const char *reason = rdmac_event_reason(event);
	struct history *history = slot->history;
	bool gone = !strcmp(reason, "exited") || !strcmp(reason, "rebooted");
	char data[8];

	slot->closed = true;
	REQUIRE(rdmac_event_error(event) < 0, "a connection closed for no reason");
	REQUIRE(!gone || history->deaths[!slot->role] || !history->was_up[!slot->role],
		"a living peer was reported as %s", reason);
	REQUIRE(history->may_end || !history->was_up[0] || !history->was_up[1],
		"an established connection closed by itself: %s", rdmac_event_text(event));
	if (!strcmp(reason, "rejected") && network_is_sound)
		coverage[SAW_REJECT] +=
			rdmac_conn_private_data(slot->conn, data, sizeof(data)) == 2;
	coverage[SAW_EXIT] += !strcmp(reason, "exited");
	coverage[SAW_REBOOT] += !strcmp(reason, "rebooted");
	coverage[SAW_GRACEFUL_CLOSE] += !strcmp(reason, "closed");
	coverage[SAW_SLOW_APPLICATION] += !strcmp(reason, "application_slow");
	history->may_end = true;
}

static void on_down(struct slot *slot, const struct rdmac_event *event)
{
	REQUIRE(rdmac_event_status(event) != IBV_WC_WR_FLUSH_ERR, "a flush was given as the error");
	REQUIRE(!slot->reported || rdmac_event_status(event) == slot->reported ||
			rdmac_event_generation(event) != slot->reported_generation,
		"the first error was %d, but the event says: %s", slot->reported,
		rdmac_event_text(event));
	coverage[SAW_RETRY_EXCEEDED] += rdmac_event_status(event) == IBV_WC_RETRY_EXC_ERR;
}

static void on_event(const struct rdmac_event *event)
{
	struct slot *slot = rdmac_conn_context(rdmac_event_conn(event));
	enum rdmac_event_type type = rdmac_event_type(event);
	bool was_up = slot->last_event && slot->last_event != RDMAC_EVENT_DOWN;

	trace("app %u: connection %td: event %d, generation %u: %s", slot->app->index,
	      slot->history - histories, type, rdmac_event_generation(event),
	      rdmac_event_reason(event));
	REQUIRE(!slot->closed, "an event came after the close");
	REQUIRE(type == RDMAC_EVENT_CLOSED || was_up == (type != RDMAC_EVENT_UP) ||
			(rdmac_event_flags(event) & RDMAC_EVENT_MISSED),
		"event %d came after event %d", type, slot->last_event);
	if (type == RDMAC_EVENT_CLOSED)
		on_closed(slot, event);
	else if (type == RDMAC_EVENT_DOWN)
		on_down(slot, event);
	coverage[SAW_RECOVERY] += type == RDMAC_EVENT_UP && slot->last_event;
	coverage[SAW_STALL] += type == RDMAC_EVENT_STALLED;
	coverage[SAW_REDIAL] += !!(rdmac_event_flags(event) & RDMAC_EVENT_NEW_PEER);
	slot->last_event = type;
}

static void empty_slot(struct slot *slot)
{
	struct rdmac_lease *lease = slot->lease;

	rdmac_conn_free(slot->conn);
	rdmac_release(lease);
	*slot = (struct slot){ 0 };
}

static void take_turn(void *owner)
{
	struct raw_app *app = owner;
	struct rdmac_event *event;

	timer_start(&app->turn, 1 + random_below(200 * MSEC));
	if (app->process.stopped)
		return;
	world.acting = app->process.host;
	answer_requests(app);
	REQUIRE(!app->listener->failure.reason, "a listener lost its port");
	while (!rdmac_next_event(app->process.client, 0, &event)) {
		on_event(event);
		rdmac_event_free(event);
	}
	if (app->group)
		poll_group(app);
	for (struct slot *slot = app->slots; slot < app->slots + SLOTS; slot++) {
		if (slot->conn)
			work(slot);
		if (slot->closed && chance(50))
			empty_slot(slot);
	}
}

void raw_app_close_one(struct raw_app *app)
{
	struct slot *slot = &app->slots[random_below(SLOTS)];
	int result;

	if (!slot->conn || slot->closed)
		return;
	trace("app %u: closes connection %td", app->index, slot->history - histories);
	slot->history->may_end = slot->closing = true;
	if (chance(30)) {
		empty_slot(slot);
		return;
	}
	drop_lease(slot);
	result = chance(30) ? rdmac_abort(slot->conn) : rdmac_disconnect(slot->conn, 0);
	/* A connection that has ended returns its ending, which for a full backlog is EBUSY. */
	if (slot->conn->ending.reason != REASON_BACKLOG_FULL)
		REQUIRE(result != -EBUSY && result != -EINVAL, "%s", rdmac_last_error());
}

void raw_app_start(struct raw_app *app)
{
	unsigned int index = app - apps;
	struct rdmac_options *options;

	*app = (struct raw_app){ .index = index, .reports = chance(80) };
	process_start(&app->process, &world.hosts[index % HOSTS]);
	trace("app %u: starts as pid %u", index, app->process.pid);
	if (chance(50)) {
		app->has_srq = chance(50);
		options = options_for(app);
		MUST(rdmac_options_set(options, RDMAC_OPT_SRQ_DEPTH, app->has_srq ? SRQ_DEPTH : 0));
		MUST(rdmac_group_new(app->process.client, options, &app->group));
		rdmac_options_free(options);
	}
	options = options_for(app);
	MUST(rdmac_options_set(options, RDMAC_OPT_TIMEOUT_MS, RDMAC_FOREVER));
	MUST(rdmac_listen_start(app->process.client, FIRST_PORT + index, options, &app->listener));
	rdmac_options_free(options);
	timer_init(&app->turn, &world.timers, take_turn, app);
	timer_kick(&app->turn);
}

void raw_app_kill(struct raw_app *app)
{
	if (!app->process.client)
		return;
	trace("app %u: is killed", app->index);
	for (struct history *history = histories; history < histories + history_count; history++)
		for (int role = 0; role < 2; role++)
			if (history->pids[role] == app->process.pid) {
				history->deaths[role]++;
				history->may_end = true;
			}
	for (int i = 0; i < NICS; i++)
		if (app->mrs[i])
			ibv_dereg_mr(app->mrs[i]);
	timer_stop(&app->turn);
	process_end(&app->process);
	memset(app->slots, 0, sizeof(app->slots));
}
