/*
 * Checks what happens when memory runs out. One connection's whole life is run once for each
 * allocation that the cores, the libraries and verbs make, with that allocation failing.
 *
 * The seed chooses the kind of connection, and whether further allocations fail for a while. A call
 * may fail with a clear error, and must then work when it is retried. A connection that has been up
 * must recover. Nothing may be leaked.
 */
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/connection.h"
#include "daemon/core/path/ping.h"
#include "lib/client/conn.h"
#include "lib/client/listener.h"
#include "tests/sim/faults.h"
#include "tests/sim/plain.h"
#include "tests/sim/rc.h"
#include "tests/sim/sockets.h"

#define PORT 7000
#define TRIES 8
#define PAUSE (100 * MSEC)
#define LASTING (150 * MSEC)
#define SWEEP_MIN 50

#define RETRY(call)                                                                                \
	for (int tries = 0, result; (result = (call)) < 0; tries++)                                \
	expect_out_of_memory(result, tries, #call)

enum kind {
	KIND_RAW,
	KIND_GROUPED,
	KIND_MANAGED,
	KIND_PLAIN,
	KIND_MANAGED_SRQ,
	KIND_COUNT
};

struct side {
	struct process process;
	struct rdmac_options *options;
	struct rdmac_group *group;
	struct rdmac_listener *listener;
	struct rdmac_conn *conn;
	struct rdmac_mr *mr;
	char memory[8];
};

static struct side sides[2], *const dialler = sides, *const acceptor = sides + 1;
static enum kind kind;
static unsigned long allocation, failed_calls;

static void expect_out_of_memory(int result, int tries, const char *call)
{
	REQUIRE(world.allocation_failed && tries < TRIES && strstr(rdmac_last_error(), "memory"),
		"%s gave %d, with allocation %lu failing: %s", call, result, allocation,
		rdmac_last_error());
	failed_calls++;
	world_run(PAUSE);
}

static void restart(struct host *host)
{
	daemon_kill(host);
	for (daemon_start(host); !host->core; daemon_start(host))
		world_run(PAUSE);
}

static int act_as(const struct side *side)
{
	world.acting = side->process.host;
	return 0;
}

static bool is_managed(void)
{
	return kind == KIND_MANAGED || kind == KIND_MANAGED_SRQ;
}

static void open_side(struct side *side, struct host *host)
{
	*side = (struct side){ 0 };
	restart(host);
	RETRY(process_try_start(&side->process, host));
	RETRY(rdmac_options_new(&side->options));
	rdmac_options_set(side->options, RDMAC_OPT_SEND_DEPTH, 4);
	rdmac_options_set(side->options, RDMAC_OPT_RECV_DEPTH, 4);
	rdmac_options_set(side->options, RDMAC_OPT_MANAGED, is_managed());
	rdmac_options_set(side->options, RDMAC_OPT_PLAIN, kind == KIND_PLAIN);
	if (kind == KIND_GROUPED || kind == KIND_MANAGED_SRQ) {
		rdmac_options_set(side->options, RDMAC_OPT_SRQ_DEPTH, 4);
		RETRY(rdmac_group_new(side->process.client, side->options, &side->group));
		rdmac_options_set_group(side->options, side->group);
	}
	if (is_managed()) {
		RETRY(act_as(side) + rdmac_reg_mr(rdmac_default_domain(side->process.client),
						  side->memory, sizeof(side->memory),
						  IBV_ACCESS_LOCAL_WRITE, &side->mr));
	}
}

static bool has_answer(void)
{
	return acceptor->listener->bound || acceptor->listener->failure.reason;
}

static int listen_once(void)
{
	struct rdmac_request *request;
	int error;

	rdmac_listener_free(acceptor->listener);
	acceptor->listener = NULL;
	error = rdmac_listen_start(acceptor->process.client, PORT, acceptor->options,
				   &acceptor->listener);
	if (error)
		return error;
	REQUIRE(world_run_until(has_answer, 3 * SECOND), "a listen got no answer");
	return acceptor->listener->bound ? 0 : rdmac_next_request(acceptor->listener, 0, &request);
}

static bool is_ready(const struct side *side)
{
	return side->conn && side->conn->state == RDMAC_READY;
}

static int connect_once(void)
{
	struct rdmac_request *request;
	int error;

	for (struct side *side = sides; side < sides + 2; side++) {
		rdmac_conn_free(side->conn);
		side->conn = NULL;
	}
	error = rdmac_connect_start(dialler->process.client, "host-1", PORT, dialler->options,
				    &dialler->conn);
	while (!error && !(is_ready(dialler) && is_ready(acceptor))) {
		world_run(5 * MSEC);
		act_as(acceptor);
		if (!rdmac_next_request(acceptor->listener, 0, &request))
			error = rdmac_accept_start(request, NULL, &acceptor->conn);
		if (dialler->conn->state == RDMAC_CLOSED)
			error = conn_error(dialler->conn);
	}
	return error;
}

static bool both_are_ready(void)
{
	for (struct side *side = sides; side < sides + 2; side++) {
		const struct connection *conn =
			connection_find(side->process.host->core, &side->conn->end);

		REQUIRE(side->conn->state != RDMAC_CLOSED,
			"with allocation %lu failing, it closed: %s", allocation,
			fault_describe(&side->conn->ending).text);
		if (!conn || !connection_is(conn, HAS_QP) || !is_ready(side) ||
		    conn->attempt != side->conn->attempt)
			return false;
	}
	return dialler->conn->attempt == acceptor->conn->attempt;
}

static void wait_until_ready(void)
{
	/* An offer that is dropped costs its step's whole deadline. */
	REQUIRE(world_run_until(both_are_ready, 2 * world.hosts->settings.step_timeout),
		"with allocation %lu failing, it does not heal", allocation);
}

static void reconnect(void)
{
	uint32_t before = dialler->conn->generation;

	reconnect_abruptly(dialler->process.host);
	wait_until_ready();
	REQUIRE(dialler->conn->generation > before, "there is no new generation");
}

static void post_message(void)
{
	struct ibv_sge from = { (uintptr_t)dialler->memory, 6, rdmac_mr_key(dialler->mr) };
	struct ibv_sge to = { (uintptr_t)acceptor->memory, 6, rdmac_mr_key(acceptor->mr) };
	struct ibv_send_wr send = { .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND };
	struct ibv_recv_wr receive = { .sg_list = &to, .num_sge = 1 };

	TEXT_COPY(dialler->memory, "hello");
	RETRY(acceptor->group ? rdmac_group_post_recv(acceptor->group, &receive, NULL)
			      : rdmac_post_recv(acceptor->conn, &receive, NULL));
	RETRY(rdmac_post_send(dialler->conn, &send, NULL));
}

static bool message_has_come(void)
{
	struct ibv_wc wc;
	int count = acceptor->group ? rdmac_group_poll(acceptor->group, 1, &wc, NULL)
				    : rdmac_poll(acceptor->conn, 1, &wc);

	return count == 1 && !wc.status && !strcmp(acceptor->memory, "hello");
}

static void ping(void)
{
	struct user *root = user_get(dialler->process.host->core, 0);
	struct ping *started;

	if (!root)
		return;
	ping_start(root, NULL, "host-1", 200 * MSEC, &started);
	user_put(root);
	world_run(200 * MSEC);
}

static void run_lifecycle(void)
{
	RETRY(connect_once());
	wait_until_ready();
	if (is_managed())
		post_message();
	reconnect();
	for (struct side *side = sides; side < sides + 2; side++) {
		restart(side->process.host);
		wait_until_ready();
	}
	reconnect();
	ping();
	for (int waited = 0; is_managed() && !message_has_come(); waited++) {
		REQUIRE(waited < TRIES, "with allocation %lu failing, the message was lost",
			allocation);
		world_run(PAUSE);
	}
	rdmac_disconnect(dialler->conn, 0);
	world_run(300 * MSEC);
	REQUIRE(acceptor->conn->ending.reason == REASON_CLOSED, "the close did not arrive");
}

static int dial_plain_peer(void)
{
	int error;

	rdmac_conn_free(dialler->conn);
	dialler->conn = NULL;
	error = rdmac_connect_start(dialler->process.client, "10.0.0.3", PORT, dialler->options,
				    &dialler->conn);
	while (!error && dialler->conn->state == RDMAC_CONNECTING)
		world_run(5 * MSEC);
	return error || dialler->conn->generation ? error : conn_error(dialler->conn);
}

static bool has_redialled(void)
{
	return is_ready(dialler) && dialler->conn->generation > 1;
}

/* A plain peer is rejected without a reason, so it dials again. */
static void accept_plain_peer(void)
{
	struct rdmac_request *request;

	for (int tries = 0; !is_ready(acceptor); tries++) {
		REQUIRE(tries < (world.allocation_failed ? TRIES : 1),
			"with allocation %lu failing, it is not accepted", allocation);
		plain_peer_dial(acceptor->process.host->nics, PORT);
		world_run(PAUSE);
		act_as(acceptor);
		if (!rdmac_next_request(acceptor->listener, 0, &request))
			rdmac_accept_start(request, NULL, &acceptor->conn);
		world_run(2 * PAUSE);
	}
}

static void run_plain_lifecycle(void)
{
	plain_peer_begin(world.hosts[2].nics);
	plain_peer.port = PORT;
	RETRY(dial_plain_peer());
	restart(dialler->process.host);
	REQUIRE(world_run_until(has_redialled, 2 * SECOND),
		"with allocation %lu failing, there is no redial", allocation);
	rdmac_abort(dialler->conn);
	accept_plain_peer();
	plain_peer_end();
}

static void run(uint64_t seed)
{
	kind = seed % KIND_COUNT;
	allocation = 0;
	do {
		world_begin(seed);
		rc_faults = (struct rc_faults){ .packets_left = -1, .acks_left = -1 };
		world.may_refuse = true;
		world.allocations_left = ++allocation;
		world.shortage = seed / KIND_COUNT % 2 ? LASTING : 0;
		trace("allocation %lu is to fail", allocation);
		open_side(dialler, &world.hosts[0]);
		open_side(acceptor, &world.hosts[1]);
		RETRY(listen_once());
		(kind == KIND_PLAIN ? run_plain_lifecycle : run_lifecycle)();
		for (struct side *side = sides; side < sides + 2; side++) {
			act_as(side);
			rdmac_options_free(side->options);
			process_end(&side->process);
		}
		world.allocations_left = 0;
		world_end();
	} while (world.allocation_failed);
	printf("# seed %lu: each of %lu allocations failed in turn\n", seed, allocation - 1);
	REQUIRE(allocation > SWEEP_MIN, "allocations are not being counted");
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	REQUIRE(failed_calls, "no call ever failed");
	puts("ok - no failed allocation crashes, leaks or ends a connection");
	return 0;
}
