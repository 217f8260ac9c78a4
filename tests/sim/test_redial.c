/*
 * Checks a managed dialler whose server restarts, in scripted cases and under random faults.
 *
 * Every life of the server has the same memory and the same key, as a restarted program may. It
 * gives the number of its life in its accept. The client marks each request with the life that it
 * last heard of, and no life may ever see another's mark.
 */
#include <stdio.h>

#include "tests/sim/endpoints.h"

#define PORT 7000
#define WRITTEN QUEUE /* the word of the server's memory that WRITEs go to */

static struct {
	struct rdmac_listener *listener;
	uint64_t life, last_number;
	bool runs;
} server;

static struct {
	uint64_t life, posted, reported, receives, receives_reported;
	uint32_t rkey;
} client;

static unsigned long redials, unknown, refused;

static void server_start(void)
{
	struct rdmac *library;

	if (!server.runs) {
		process_start(&theirs->process, &world.hosts[1]);
		MUST(rdmac_reg_mr(rdmac_default_domain(theirs->process.client), theirs->memory,
				  sizeof(theirs->memory), ACCESS, &theirs->mr));
	}
	library = theirs->process.client;
	CHECK(rdmac_mr_key(theirs->mr) == client.rkey);
	memset(theirs->memory, 0, sizeof(theirs->memory));
	server.runs = true;
	server.life++;
	MUST(rdmac_options_set_private_data(theirs->options, &server.life, sizeof(server.life)));
	MUST(rdmac_listen_start(library, PORT, theirs->options, &server.listener));
}

static void server_kill(void)
{
	process_enter(&theirs->process);
	process_end(&theirs->process);
	theirs->conn = NULL;
	server.runs = false;
}

static void server_receive(uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)&theirs->memory[slot], 8, rdmac_mr_key(theirs->mr) };

	rdmac_post_recv(theirs->conn, &(struct ibv_recv_wr){ slot, NULL, &sge, 1 }, NULL);
}

/* A mark is the life, and then the request's number. */
static void server_turn(void)
{
	struct rdmac_request *request;
	struct ibv_wc wc;

	if (!server.runs)
		return;
	process_enter(&theirs->process);
	if (!rdmac_next_request(server.listener, 0, &request) &&
	    !rdmac_accept_start(request, NULL, &theirs->conn))
		for (int slot = 0; slot < QUEUE; slot++)
			server_receive(slot);
	CHECK(!theirs->memory[WRITTEN] || theirs->memory[WRITTEN] >> 32 == server.life);
	while (theirs->conn && rdmac_poll(theirs->conn, 1, &wc) == 1) {
		uint64_t mark = theirs->memory[wc.wr_id];

		if (wc.status || wc.opcode != IBV_WC_RECV)
			continue;
		CHECK(mark >> 32 == server.life && (uint32_t)mark > server.last_number);
		server.last_number = (uint32_t)mark;
		server_receive(wc.wr_id);
	}
}

static int client_post(enum ibv_wr_opcode opcode)
{
	uint64_t mark = client.life << 32 | (client.posted + 1);
	struct ibv_sge sge = { (uintptr_t)&mark, sizeof(mark), 0 };
	struct ibv_send_wr wr = { .wr_id = client.posted,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
				  .wr.rdma = { (uintptr_t)&theirs->memory[WRITTEN], client.rkey } };
	int error = rdmac_post_send(ours->conn, &wr, NULL);

	client.posted += !error;
	return error;
}

static int client_receive(void)
{
	struct ibv_sge sge = { (uintptr_t)ours->memory, 8, rdmac_mr_key(ours->mr) };
	int error = rdmac_post_recv(ours->conn, &(struct ibv_recv_wr){ 0, NULL, &sge, 1 }, NULL);

	client.receives += !error;
	return error;
}

static void client_poll(void)
{
	struct ibv_wc wc;
	struct rdmac_group *group = ours->options->group;

	while ((group ? rdmac_group_poll(group, 1, &wc, NULL) : rdmac_poll(ours->conn, 1, &wc)) >
	       0) {
		CHECK(!wc.status || wc.vendor_err == ECONNRESET ||
		      ours->conn->state == RDMAC_CLOSED);
		unknown += wc.status == RDMAC_WC_UNKNOWN;
		if (wc.opcode == IBV_WC_RECV)
			client.receives_reported++;
		else
			CHECK(wc.wr_id == client.reported++);
	}
}

/* Returns the next event that announces a new peer, or NULL. */
static struct rdmac_event *take_news(void)
{
	struct rdmac_event *event;

	for (; !rdmac_conn_next_event(ours->conn, 0, &event); rdmac_event_free(event))
		if (rdmac_event_flags(event) & RDMAC_EVENT_NEW_PEER)
			return event;
	return NULL;
}

static void learn(struct rdmac_event *news)
{
	CHECK(news && client.reported == client.posted);
	CHECK(client.receives_reported == client.receives);
	MUST(rdmac_conn_private_data(ours->conn, &client.life, sizeof(client.life)));
	rdmac_event_free(news);
	redials++;
}

static void serve_for(usec_t time)
{
	for (usec_t until = world.now + time; world.now < until; world_run(10 * MSEC))
		server_turn();
}

static void begin(void)
{
	memset(&server, 0, sizeof(server));
	memset(&client, 0, sizeof(client));
	server.runs = true;
	client.life = 1;
	client.rkey = rdmac_mr_key(theirs->mr);
	set_both(RDMAC_OPT_REDIAL, 1);
	set_both(RDMAC_OPT_INLINE_SIZE, 8);
	server_start();
	world_run(SHORT_WAIT);
	process_enter(&ours->process);
	MUST(rdmac_connect_start(ours->process.client, dial_host, PORT, ours->options,
				 &ours->conn));
	serve_for(SECOND);
	CHECK(ours->conn->state == RDMAC_READY);
}

static void restart_server(void)
{
	server_kill();
	server_start();
	serve_for(3 * SECOND);
}

static void expect_flow(void)
{
	MUST(client_post(IBV_WR_RDMA_WRITE));
	MUST(client_post(IBV_WR_SEND));
	serve_for(SHORT_WAIT);
	EXPECT(ours, OK, OK);
	client.reported += 2;
	CHECK(server.last_number == client.posted && theirs->memory[WRITTEN]);
}

static void old_requests_are_reported_before_it_dials(void)
{
	struct rdmac_conn_info info;
	struct rdmac_event *news;

	begin();
	expect_flow();
	MUST(client_receive());
	server_kill();
	MUST(client_post(IBV_WR_RDMA_WRITE));
	server_start();
	serve_for(5 * SECOND);
	CHECK(!theirs->conn && !take_news() && rdmac_conn_state(ours->conn) == RDMAC_RECOVERING);
	CHECK(client_post(IBV_WR_SEND) == -ENOTCONN && client_receive() == -ENOTCONN);
	CHECK(!rdmac_poll_wait(ours->conn, 0));
	EXPECT(ours, RDMAC_WC_UNKNOWN, RDMAC_WC_NOT_RUN);
	client.reported++;
	client.receives_reported++;
	serve_for(3 * SECOND);
	CHECK(rdmac_conn_state(ours->conn) == RDMAC_READY && ended(ours, 0));
	CHECK(client_post(IBV_WR_RDMA_WRITE) == -ENOTCONN);
	news = take_news();
	CHECK(client_post(IBV_WR_RDMA_WRITE) == -ENOTCONN);
	CHECK(strstr(rdmac_last_error(), "RDMAC_EVENT_NEW_PEER"));
	learn(news);
	expect_flow();
	MUST(rdmac_conn_info(ours->conn, &info, sizeof(info)));
	CHECK(info.redials == 1 && info.generation == 2);
}

static void the_new_peer_is_reconciled_from_zero(void)
{
	begin();
	expect_flow();
	MUST(client_receive());
	MUST(rdmac_post_send(theirs->conn, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND }, NULL));
	world_run(SHORT_WAIT);
	restart_server();
	CHECK(!theirs->conn); /* the old peer's message has not been polled */
	client_poll();
	serve_for(3 * SECOND);
	learn(take_news());
	for (uint32_t generation = 3; generation < 5; generation++) {
		reconnect_abruptly(&world.hosts[0]);
		expect_flow();
		CHECK(ours->conn->generation == generation);
	}
	rdmac_disconnect(ours->conn, 0);
	world_run(SHORT_WAIT);
	MUST(rdmac_disconnect(ours->conn, 0));
}

static void a_rebooted_server_is_redialled_on_the_preferred_device(void)
{
	struct host *host = &world.hosts[1];

	MUST(rdmac_options_set_preferred_device(ours->options, "rxe1"));
	begin();
	host->powered = false;
	server_kill();
	daemon_kill(host);
	MUST(client_post(IBV_WR_RDMA_WRITE));
	world_run(random_below(10 * SECOND));
	host_power_on(host);
	daemon_start(host);
	server_start();
	serve_for(40 * SECOND);
	CHECK(ours->conn->last_error.reason == REASON_REBOOTED);
	client_poll();
	serve_for(3 * SECOND);
	learn(take_news());
	expect_flow();
	CHECK(!strcmp(ours->conn->binding.device, "rxe1"));
}

static void the_news_of_a_peer_that_has_gone_too_allows_no_post(void)
{
	struct rdmac_event *first, *second;

	begin();
	restart_server();
	first = take_news();
	restart_server();
	second = take_news();
	server_kill();
	world_run(SECOND);
	rdmac_event_free(second);
	CHECK(first && second && client_post(IBV_WR_SEND) == -ENOTCONN);
	server_start();
	serve_for(10 * SECOND);
	rdmac_event_free(first);
	CHECK(ours->conn->state == RDMAC_READY && client_post(IBV_WR_SEND) == -ENOTCONN);
	learn(take_news());
	expect_flow();
}

static void the_news_outlasts_a_full_event_queue(void)
{
	begin();
	restart_server();
	for (int i = 0; i < 10; i++) {
		reconnect_abruptly(&world.hosts[0]);
		serve_for(SHORT_WAIT);
	}
	CHECK(ours->conn->events_missed && client_post(IBV_WR_SEND) == -ENOTCONN);
	learn(take_news());
	expect_flow();
}

static void only_the_give_up_time_limits_it(void)
{
	set_both(RDMAC_OPT_STALL_MS, 1000);
	set_both(RDMAC_OPT_GIVE_UP_MS, 5000);
	begin();
	if (world.seed % 2) /* it is never polled, so the dial never begins */
		MUST(client_receive());
	server_kill();
	world_run(4 * SECOND);
	CHECK(ours->conn->state == RDMAC_RECOVERING);
	world_run(2 * SECOND);
	CHECK(ours->conn->state == RDMAC_CLOSED && ours->conn->ending.reason != REASON_NO_PROGRESS);
	CHECK(client_post(IBV_WR_SEND) == fault_errno(&ours->conn->ending));
	server_start();
}

static void a_connection_that_is_closing_does_not_redial(void)
{
	begin();
	server_kill();
	MUST(client_post(IBV_WR_SEND));
	world_run(random_below(2) * random_below(2 * MSEC));
	rdmac_disconnect(ours->conn, 0);
	server_start();
	serve_for(SECOND);
	EXPECT(ours, RDMAC_WC_UNKNOWN);
	serve_for(SECOND);
	CHECK(ours->conn->state == RDMAC_CLOSED && !theirs->conn);
	CHECK(rdmac_disconnect(ours->conn, 0) < 0);
}

static void it_can_be_ended_at_any_step(void)
{
	begin();
	MUST(client_receive());
	server_kill();
	MUST(client_post(IBV_WR_SEND));
	server_start();
	for (unsigned int steps = random_below(12); steps; steps--) {
		world_run(random_below(chance(70) ? MSEC : SHORT_WAIT));
		server_turn();
		process_enter(&ours->process);
		if (chance(40))
			client_poll();
	}
	process_enter(&ours->process);
	if (chance(50))
		MUST(rdmac_abort(ours->conn));
	else
		rdmac_disconnect(ours->conn, 0);
	serve_for(10 * SECOND);
	client_poll();
	CHECK(client.reported == client.posted && client.receives_reported == client.receives);
	CHECK(ours->conn->state == RDMAC_CLOSED && !ours->conn->entry.owner);
	CHECK(!theirs->conn || theirs->conn->state == RDMAC_CLOSED);
}

static void damaged_data_closes_it_instead(void)
{
	begin();
	ours->conn->managed->psns_shifted = true;
	restart_server();
	CHECK(ended(ours, -EBADMSG) && world.hosts[0].ending.reason == REASON_DATA_LOST);
}

static void client_turn(void)
{
	struct rdmac_event *news;

	process_enter(&ours->process);
	if (chance(50))
		client_poll();
	while (chance(30) && (news = take_news()))
		learn(news);
	for (unsigned int posts = random_below(4); posts; posts--) {
		int error = chance(10) ? client_receive()
				       : client_post(chance(50) ? IBV_WR_SEND : IBV_WR_RDMA_WRITE);

		REQUIRE(!error || error == -ENOMEM || error == -ENOTCONN, "%s", rdmac_last_error());
		refused += error == -ENOTCONN;
	}
}

static void work_for(usec_t time)
{
	for (usec_t until = world.now + time; world.now < until;
	     world_run(random_below(chance(50) ? MSEC : 60 * MSEC))) {
		server_turn();
		client_turn();
	}
}

static void no_life_sees_anothers_requests_under_random_faults(void)
{
	struct rdmac_group *group = NULL;
	uint64_t before;

	if (chance(40))
		MUST(rdmac_group_new(ours->process.client, NULL, &group));
	MUST(rdmac_options_set_group(ours->options, group));
	begin();
	world.after_step = check_daemons;
	for (int faults = 0; faults < 25; faults++) {
		if (!server.runs && chance(70))
			server_start();
		else if (server.runs && chance(35))
			server_kill();
		else if (chance(10))
			process_lose_socket(&ours->process);
		else
			(chance(25) ? disturb_daemon : disturb_network)();
		work_for(random_below(chance(50) ? 5 * MSEC : SECOND));
	}
	faults_heal();
	if (!server.runs)
		server_start();
	work_for(30 * SECOND);
	before = server.last_number;
	work_for(SECOND);
	CHECK(client.life == server.life && server.last_number > before);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		old_requests_are_reported_before_it_dials,
		the_new_peer_is_reconciled_from_zero,
		a_rebooted_server_is_redialled_on_the_preferred_device,
		the_news_of_a_peer_that_has_gone_too_allows_no_post,
		the_news_outlasts_a_full_event_queue,
		only_the_give_up_time_limits_it,
		a_connection_that_is_closing_does_not_redial,
		it_can_be_ended_at_any_step,
		damaged_data_closes_it_instead,
		no_life_sees_anothers_requests_under_random_faults,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	bool many = run_seeds(argc, argv, run) >= 20;

	printf("# %lu redials, %lu unknown outcomes, %lu refused posts\n", redials, unknown,
	       refused);
	REQUIRE(!many || (unknown && refused), "no fault hit a request");
	puts("ok - nothing that was meant for one process reaches the next");
	return 0;
}
