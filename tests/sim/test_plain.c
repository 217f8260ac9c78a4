/* Checks a plain dialler and a plain listener, in scripted cases and under random faults. */
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/machine.h"
#include "tests/sim/app.h"
#include "tests/sim/faults.h"
#include "tests/sim/plain.h"

#define PORT 7000
#define THERE "10.0.0.2"
#define RECOVERY_LIMIT (30 * SECOND)

static struct host *const here = &world.hosts[0];
static struct app *ours;
static struct rdmac_conn *conn;
static unsigned long redials;

static bool says(const struct private_data *data, const char *text)
{
	return data->size == strlen(text) && !memcmp(data->bytes, text, data->size);
}

static void begin(uint64_t seed)
{
	apps_begin(seed);
	daemon_start(here);
	plain_peer_begin(&world.hosts[1].nics[0]);
	plain_peer.says = (struct private_data){ 6, "theirs" };
	ours = app_new(0, 1000);
	app_set(ours, RDMAC_OPT_PLAIN, 1);
	rdmac_options_set_private_data(ours->options, "ours", 4);
}

static void end(void)
{
	plain_peer_end();
	apps_end();
}

/* Returns whether a WRITE reaches the plain peer. Like an application, it reports a failure. */
static bool carries(struct rdmac_conn *over)
{
	struct ibv_send_wr *bad,
		wr = { .opcode = IBV_WR_RDMA_WRITE,
		       .send_flags = IBV_SEND_SIGNALED,
		       .wr.rdma = { plain_peer.info.scratch, plain_peer.info.scratch_rkey } };
	struct rdmac_lease *lease;
	struct ibv_wc wc;

	if (rdmac_acquire(over, 0, &lease))
		return false;
	REQUIRE(!ibv_post_send(rdmac_lease_qp(lease), &wr, &bad), "the queue is full");
	while (ibv_poll_cq(rdmac_lease_send_cq(lease), 1, &wc) < 1)
		world_run(10 * MSEC);
	rdmac_lease_report(lease, &wc);
	rdmac_release(lease);
	return !wc.status;
}

static void dial(void)
{
	plain_peer.port = PORT;
	conn = app_dial(ours, THERE, PORT);
	expect_ready(conn, 1);
	REQUIRE(says(&plain_peer.heard, "ours") && says(&conn->peer_data, "theirs"),
		"private data was changed");
	REQUIRE(carries(conn) && !here->core->socket_count, "it is not a plain connection");
}

static void first_connects_fail_with_the_reason(void)
{
	expect_closed(app_dial(ours, THERE, PORT), -ECONNREFUSED, "no application listens");
	expect_closed(app_dial(ours, "nowhere", PORT), -ENXIO, "not known");
	expect_closed(app_dial(ours, "host-1", PORT), -ENETUNREACH, "route");
	plain_peer.port = PORT;
	plain_peer.rejects = true;
	conn = app_dial(ours, THERE, PORT);
	expect_closed(conn, -ECONNREFUSED, "rejected");
	REQUIRE(says(&conn->peer_data, "theirs"), "the reject's data was lost");
	plain_peer.nic->drops_rdma = true;
	app_set(ours, RDMAC_OPT_TIMEOUT_MS, 1000);
	expect_closed(app_dial(ours, THERE, PORT), -ETIMEDOUT, "RDMA does not pass");
}

static void only_a_restart_disconnects(void)
{
	dial();
	process_lose_socket(&ours->process);
	world_run(SECOND);
	REQUIRE(conn->generation == 1 && carries(conn), "a lost socket harmed the connection");
	daemon_kill(here);
	daemon_start(here);
	expect_ready(conn, 2);
	REQUIRE(conn->last_error.reason == REASON_CM_ID_LOST && carries(conn), "it did not redial");
}

static void attempts_cannot_wrap(void)
{
	plain_peer.nic->drops_rdma = true;
	conn = app_dial(ours, THERE, PORT);
	world_run(SECOND);
	conn->attempt = UINT32_MAX;
	process_lose_socket(&ours->process);
	expect_closed(conn, -EPROTO, "malformed");
}

static void dials_take_turns(void)
{
	struct rdmac_conn *last = NULL;

	plain_peer.nic->drops_rdma = true;
	for (int i = 0; i <= USER_PLAIN_DIALS_MAX; i++)
		last = app_dial(ours, THERE, PORT);
	world_run(SECOND);
	REQUIRE(!last->attempt, "there is no limit");
	plain_peer.nic->drops_rdma = false;
	expect_closed(last, -ECONNREFUSED, "no application listens");
}

static void requests_are_limited_rejected_and_accepted(void)
{
	struct rdmac_request *request;

	here->settings.per_user.pending_accepts = 1;
	host_configure(here);
	REQUIRE(!app_listen(ours, PORT), "%s", rdmac_last_error());
	plain_peer_dial(here->nics, PORT);
	world_run(100 * MSEC);
	REQUIRE(!rdmac_next_request(ours->listener, 0, &request), "no request came");
	REQUIRE(!rdmac_reject(request, "no", 2), "%s", rdmac_last_error());
	world_run(100 * MSEC);
	REQUIRE(plain_peer.was_rejected && says(&plain_peer.heard, "no"), "the reject was lost");

	plain_peer_dial(here->nics, PORT);
	REQUIRE(!plain_peer.was_rejected, "a request within the quota was refused");
	plain_peer_dial(here->nics, PORT);
	REQUIRE(plain_peer.was_rejected, "a request past the quota was taken");
	world_run(100 * MSEC);

	ours->accepts = true;
	plain_peer_dial(here->nics, PORT);
	world_run(200 * MSEC);
	REQUIRE(carries(ours->accepted) && says(&plain_peer.heard, "ours"), "it was not accepted");
	plain_peer_disconnect();
	expect_closed(ours->accepted, -ECONNRESET, "the peer disconnected");
}

static void disturb(bool dialler)
{
	unsigned int kind = random_below(9);

	trace("fault %u", kind);
	if (kind == 0 && here->core) {
		daemon_kill(here);
	} else if (kind <= 1) {
		daemon_start(here);
	} else if (kind == 2) {
		process_lose_socket(&ours->process);
	} else if (kind == 3) {
		ours->process.stopped = !ours->process.stopped;
	} else if (kind == 4) {
		plain_peer.nic->drops_rdma = !plain_peer.nic->drops_rdma;
	} else if (kind == 5) {
		here->nics->up = !here->nics->up;
		host_changed(here);
	} else if (kind == 6) {
		plain_peer_disconnect();
		plain_peer.port = chance(50) ? PORT : 0;
		plain_peer.rejects = chance(20);
	} else if (!dialler) {
		plain_peer_dial(here->nics, PORT);
	} else if (daemon_runs(here)) {
		list_each(one, &here->core->connections, struct connection, node)
			connection_reconnect(one);
	}
}

static void inject_faults(bool dialler)
{
	for (unsigned int faults = 5 + random_below(20); faults; faults--) {
		world_run(random_below(chance(70)   ? 5 * MSEC
				       : chance(90) ? 500 * MSEC
						    : 6 * SECOND));
		disturb(dialler);
	}
	faults_heal();
	ours->process.stopped = plain_peer.rejects = false;
	plain_peer.port = PORT;
	world_run(SECOND);
}

static void a_dialler_comes_back(void)
{
	usec_t until;

	dial();
	inject_faults(true);
	for (until = world.now + RECOVERY_LIMIT; !carries(conn); world_run(100 * MSEC))
		REQUIRE(world.now < until && conn->state != RDMAC_CLOSED,
			"it did not come back: %s", fault_describe(&conn->ending).text);
	REQUIRE(says(&plain_peer.heard, "ours"), "a redial lost the private data");
	redials += conn->generation - 1;
}

static void a_listener_goes_on_listening(void)
{
	REQUIRE(!app_listen(ours, PORT), "%s", rdmac_last_error());
	ours->accepts = true;
	inject_faults(false);
	plain_peer_dial(here->nics, PORT);
	world_run(500 * MSEC);
	REQUIRE(!plain_peer.was_rejected && carries(ours->accepted), "a new caller is not served");
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		a_dialler_comes_back,	    a_listener_goes_on_listening,
		only_a_restart_disconnects, first_connects_fail_with_the_reason,
		dials_take_turns,	    requests_are_limited_rejected_and_accepted,
		attempts_cannot_wrap,
	};

	/* The first two cases are random. The rest vary little, so they run for one seed in 50. */
	for (size_t i = 0; i < (seed % 50 == 1 ? ARRAY_SIZE(cases) : 2); i++) {
		begin(seed);
		trace("case %zu", i);
		cases[i]();
		end();
	}
}

int main(int argc, char **argv)
{
	uint64_t seeds = run_seeds(argc, argv, run);

	printf("# %lu redials\n", redials);
	REQUIRE(redials || seeds < 10, "no seed redialled");
	puts("ok - plain connections fail with a reason, and come back");
	return 0;
}
