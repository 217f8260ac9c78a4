/* Checks paths that share their peer's TCP connections: carriers, failover, restarts and trust. */
#include <stdio.h>

#include "daemon/core/path/channel.h"
#include "tests/sim/endpoints.h"

/* Shorter than TCP takes to give up. */
#define FAILOVER (1 * SECOND)

static struct host *const dialler = &world.hosts[0], *const acceptor = &world.hosts[1];

static struct peer *peer_at(const struct host *host)
{
	return list_first(&host->core->peers, struct peer, node);
}

static struct path *path_at(const struct host *host, unsigned int nic)
{
	const struct host *other = host == dialler ? acceptor : dialler;

	return path_find(peer_at(host), &host->nics[nic].address, &other->nics[nic].address,
			 host == dialler);
}

static bool is_up_on_channel(unsigned int nic)
{
	const struct path *path = path_at(dialler, nic), *mirror = path_at(acceptor, nic);

	return path && mirror && path->state == PATH_UP && mirror->state == PATH_UP &&
	       path_has_channel(path) && path->sock->channel == mirror->sock->channel;
}

static void dial_with_channels_wanted_by(struct host *host)
{
	host->settings.share_tcp_from = 0;
	core_configure(host->core, &host->settings);
	MUST(dial());
	world_run(3 * SECOND);
}

static void small_clusters_have_no_channels(void)
{
	MUST(dial());
	CHECK(!channels_any_dialled(peer_at(dialler)) && dialler->core->socket_count == 3);
}

static void fail_over(struct host *crowded)
{
	dial_with_channels_wanted_by(crowded);
	CHECK(is_up_on_channel(0) && is_up_on_channel(1));
	CHECK(dialler->core->socket_count == 2 && acceptor->core->socket_count == 2);
	acceptor->nics[0].silent = true;
	world_run(FAILOVER);
	CHECK(ours->conn->generation == 2 && theirs->conn->generation == 2);
	CHECK(dialler->core->socket_count >= 2);
	world_run(10 * SECOND);
	CHECK(is_up_on_channel(1) && !path_at(dialler, 0)->cause);
	acceptor->nics[0].silent = false;
	world_run(10 * SECOND);
	CHECK(is_up_on_channel(0) && ours->conn->generation == 3);
	CHECK(dialler->core->socket_count == 2);
}

static void a_failover_does_not_wait_for_the_dead_carrier(void)
{
	fail_over(dialler);
}

static void an_acceptor_can_ask_for_channels(void)
{
	fail_over(acceptor);
}

static void a_link_that_goes_down_is_named_at_both_ends(void)
{
	dial_with_channels_wanted_by(dialler);
	acceptor->nics[0].up = false;
	host_changed(acceptor);
	world_run(FAILOVER);
	CHECK(ours->conn->generation == 2 && ours->conn->last_error.reason == REASON_LINK_DOWN);
	CHECK(path_at(dialler, 0)->fault.reason == REASON_LINK_DOWN &&
	      path_at(dialler, 0)->fault.remote);
}

static void a_path_outlasts_one_carrier(void)
{
	dial_with_channels_wanted_by(dialler);
	acceptor->nics[0].drops_tcp = true;
	world_run(15 * SECOND);
	CHECK(is_up_on_channel(0) && !path_at(dialler, 0)->failures);
	CHECK(ours->conn->generation == 1);
}

static void restarts_harm_nothing_and_leave_no_surplus(void)
{
	dial_with_channels_wanted_by(dialler);
	for (struct host *host = dialler; host <= acceptor; host++) {
		daemon_kill(host);
		world_run(SECOND);
		daemon_start(host);
		world_run(8 * SECOND);
		CHECK(is_up_on_channel(0) && is_up_on_channel(1) &&
		      dialler->core->socket_count <= 3);
		CHECK(ours->conn->generation == 1 && !ours->conn->stalled);
	}
}

/* The acceptor has closed its channels, and the dialler has had a socket all the while. */
static void a_loss_at_one_end_is_not_taken_for_silence(void)
{
	struct peer *peer;
	uint64_t old;

	dial_with_channels_wanted_by(dialler);
	old = path_at(dialler, 0)->sock->channel;
	peer = peer_at(acceptor);
	for (unsigned int i = 0; i < NICS; i++)
		acceptor->nics[i].drops_tcp = true;
	list_each(sock, &peer->sockets, struct peer_socket, peer_node)
		peer_socket_lost(sock, ETIMEDOUT);
	for (unsigned int i = 0; i < NICS; i++)
		acceptor->nics[i].drops_tcp = false;
	timer_kick(&peer->housekeeping); /* it dials before the dialler has noticed */
	world_run(15 * SECOND);
	CHECK(is_up_on_channel(0) && path_at(dialler, 0)->sock->channel != old);
	CHECK(!path_at(dialler, 0)->flaps && !path_at(dialler, 1)->flaps);
	CHECK(ours->conn->generation == 1);
}

static void a_daemon_without_channels_gets_sockets(void)
{
	dial_with_channels_wanted_by(dialler);
	list_each(sock, &peer_at(dialler)->sockets, struct peer_socket, peer_node)
		sock->features &= ~PEER_FEATURE_CHANNELS;
	peer_socket_close(path_at(dialler, 0)->sock, FAULT(REASON_LINK_LOST));
	path_on_step(path_at(dialler, 0));
	CHECK(path_at(dialler, 0)->sock && !path_has_channel(path_at(dialler, 0)));
}

static void allow_only_the_first_rail(struct host *host)
{
	struct host *other = host == dialler ? acceptor : dialler;

	dial_with_channels_wanted_by(dialler);
	host->settings.allowed[0] = (struct subnet){ other->nics[0].address, 32 };
	host->settings.allowed_count = 1;
	core_configure(host->core, &host->settings);
	peer_sockets_apply_allow(host->core);
	CHECK(!path_at(host, 1)->sock);
	world_run(5 * SECOND);
	CHECK(is_up_on_channel(0) && path_at(dialler, 1)->state == PATH_DOWN);
	CHECK(path_at(dialler, 1)->fault.reason == REASON_NOT_ALLOWED);
}

static void the_diallers_allow_applies(void)
{
	allow_only_the_first_rail(dialler);
}

static void the_acceptors_allow_applies(void)
{
	allow_only_the_first_rail(acceptor);
}

static void a_channel_must_start_at_one_of_the_peers_rails(void)
{
	struct peer_socket forged;

	dial_with_channels_wanted_by(dialler);
	forged = *path_at(dialler, 0)->sock;
	forged.local = world.hosts[2].nics[0].address;
	channel_send(&forged, &(struct peer_message){ .type = PEER_OFFER,
						      .attempt = 1,
						      .mtu = 1024,
						      .qp = { .qpn = 9, .reads = 1 } });
	for (unsigned int i = 0; i < 1000; i++) {
		world_run(100);
		CHECK(peer_at(acceptor)->path_count == 2);
	}
	CHECK(peer_at(acceptor)->channels.last_received == peer_at(dialler)->channels.last_sent);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		small_clusters_have_no_channels,
		a_failover_does_not_wait_for_the_dead_carrier,
		an_acceptor_can_ask_for_channels,
		a_link_that_goes_down_is_named_at_both_ends,
		a_path_outlasts_one_carrier,
		restarts_harm_nothing_and_leave_no_surplus,
		a_loss_at_one_end_is_not_taken_for_silence,
		a_daemon_without_channels_gets_sockets,
		the_diallers_allow_applies,
		the_acceptors_allow_applies,
		a_channel_must_start_at_one_of_the_peers_rails,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - paths share two TCP connections, and depend on neither");
	return 0;
}
