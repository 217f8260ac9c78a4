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

static void fail_over_from(unsigned int nic)
{
	uint32_t generation = ours->conn->generation;

	acceptor->nics[nic].silent = true;
	world_run(FAILOVER);
	CHECK(ours->conn->generation == generation + 1);
	acceptor->nics[nic].silent = false;
}

/* After the restart the acceptor takes the socket from the management address for a claim. */
static void a_socket_that_is_on_no_rail_is_no_carrier(void)
{
	dial_host = "host-1";
	dial_with_channels_wanted_by(dialler);
	daemon_kill(dialler);
	daemon_start(dialler);
	world_run(10 * SECOND);
	CHECK(is_up_on_channel(0) && is_up_on_channel(1));
	list_each(sock, &peer_at(dialler)->sockets, struct peer_socket, peer_node)
		CHECK(!sock->dialled || nic_at(&sock->remote)->index != MANAGEMENT);
	fail_over_from(nic_at(&ours->conn->binding.remote)->index);
}

static void a_host_with_one_rail_keeps_sockets_for_its_paths(void)
{
	dialler->nics[1].has_address = false;
	host_changed(dialler);
	world_run(SECOND);
	dial_with_channels_wanted_by(dialler);
	CHECK(path_at(dialler, 0)->state == PATH_UP && !path_has_channel(path_at(dialler, 0)));
}

static void deliver(enum peer_message_type type, uint64_t sequence)
{
	const struct peer_socket *channel = path_at(dialler, 0)->sock;

	channel_receive(list_first(&peer_at(acceptor)->sockets, struct peer_socket, peer_node),
			&(struct peer_message){ .type = type,
						.channel = { channel->channel, sequence, true,
							     channel->local, channel->remote } });
}

/* Whether the acceptor acts on an ASK_IDLE with that number. */
static bool is_dispatched(uint64_t sequence)
{
	path_at(acceptor, 0)->said_idle = false;
	deliver(PEER_ASK_IDLE, sequence);
	return path_at(acceptor, 0)->said_idle;
}

static void a_carrier_that_lags_loses_nothing(void)
{
	uint64_t *sent;

	set_both(RDMAC_OPT_MANAGED, 0);
	dial_with_channels_wanted_by(dialler);
	sent = &peer_at(dialler)->channels.last_sent;
	for (int round = 0; round < 3; round++, *sent += SEQUENCE_WINDOW - 1) {
		CHECK(is_dispatched(*sent + SEQUENCE_WINDOW - 1));
		for (uint64_t late = *sent + 1; late < *sent + SEQUENCE_WINDOW - 1; late += 97)
			CHECK(is_dispatched(late) && !is_dispatched(late));
	}
	CHECK(!peer_at(acceptor)->resync);
	CHECK(!is_dispatched(*sent - SEQUENCE_WINDOW) && peer_at(acceptor)->resync);
}

static void an_idle_that_was_overtaken_does_not_count(void)
{
	uint64_t sent;

	dial_with_channels_wanted_by(dialler);
	sent = peer_at(dialler)->channels.last_sent += 3;
	deliver(PEER_BUSY, sent - 1);
	deliver(PEER_IDLE, sent - 2);
	CHECK(!path_at(acceptor, 0)->peer_idle);
	deliver(PEER_IDLE, sent);
	CHECK(path_at(acceptor, 0)->peer_idle);
	/* The BUSY after it may have been on this socket. */
	peer_socket_lost(list_first(&peer_at(acceptor)->sockets, struct peer_socket, peer_node),
			 ETIMEDOUT);
	world_run(2 * SECOND);
	CHECK(!path_at(acceptor, 0)->peer_idle);
}

static void forbid_resync(void)
{
	CHECK(!peer_at(dialler)->resync && !peer_at(acceptor)->resync);
}

static void run_watching(void (*watch)(void))
{
	void (*earlier)(void) = world.after_step;

	world.after_step = watch;
	world_run(10 * SECOND);
	world.after_step = earlier;
}

static void closing_a_surplus_socket_repeats_nothing(void)
{
	struct peer_socket *sock;

	dial_with_channels_wanted_by(dialler);
	MUST(peer_socket_dial(dialler->core, NULL, &acceptor->nics[1].address, SECOND, &sock));
	run_watching(forbid_resync);
	CHECK(dialler->core->socket_count == 2 && acceptor->core->socket_count == 2);
}

static void a_refused_channel_repeats_nothing(void)
{
	allow_only_the_first_rail(acceptor);
	run_watching(forbid_resync);
}

static bool refused;

static void note_refusal(void)
{
	const struct path *mirror = path_find(peer_at(acceptor), &acceptor->nics[1].address,
					      &world.hosts[2].nics[1].address, false);

	refused |= mirror && mirror->fault.reason == REASON_PROTOCOL;
}

/* The dialler has announced another host's address as a rail, and offers a QP at its own. */
static void a_channels_qps_must_be_at_its_address(void)
{
	const struct address *claimed = &world.hosts[2].nics[1].address;
	struct peer_socket forged;

	dial_with_channels_wanted_by(dialler);
	peer_at(acceptor)->rails.rail[1].address = *claimed;
	forged = *path_at(dialler, 1)->sock;
	forged.local = *claimed;
	channel_send(&forged, &(struct peer_message){ .type = PEER_OFFER,
						      .attempt = 1,
						      .method = METHOD_DIRECT,
						      .gid = dialler->nics[1].address,
						      .mtu = 1024,
						      .qp = { .qpn = 9, .reads = 1 } });
	refused = false;
	run_watching(note_refusal);
	CHECK(refused);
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
		a_channels_qps_must_be_at_its_address,
		a_socket_that_is_on_no_rail_is_no_carrier,
		a_host_with_one_rail_keeps_sockets_for_its_paths,
		a_carrier_that_lags_loses_nothing,
		an_idle_that_was_overtaken_does_not_count,
		closing_a_surplus_socket_repeats_nothing,
		a_refused_channel_repeats_nothing,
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
