/*
 * Carrying a managed connection from one generation to the next.
 *
 * A generation carries requests from its probe on. When it ends it is drained, and then sealed:
 * what it received goes into this end's account, which never changes. The accounts cross in the
 * next handshake, and each end settles its sends by the other's before either probes again. So one
 * account is all that is ever needed, however many attempts fail in between.
 *
 * The calls here are made with the client's lock, and take the group's.
 */
#pragma once

#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/managed/replay_queue.h"

struct managed {
	struct replay_queue replay_queue;

	struct rx_state rx_state;
	uint32_t unreconciled_attempt; /* the attempt that was given our sends; 0 once they are
					  settled */
	bool both_exact;	       /* in that attempt */
	uint32_t done_at_start;
	usec_t attached_at;
	unsigned int local_failures;
	bool psns_shifted; /* the device used PSNs that no request was given */
	bool incomplete;   /* a send ended without success */

	bool closing, quiet;
	usec_t linger_until, pause_until;
};

/* life.c */
int managed_new(struct rdmac_conn *conn);
/* Outstanding requests are forgotten. */
void managed_free(struct rdmac_conn *conn);
/* Takes no more requests. */
void managed_shut(struct rdmac_conn *conn);
/* Gives every request its outcome. The connection has closed, and nothing is left to seal. */
void managed_finish(struct rdmac_conn *conn);
/* Why it takes no more, as the last error. This one is called without any lock. */
int managed_close_error(struct rdmac_conn *conn);

/* life.c and post.c: the public calls, for whatever the lane does not take. They need no lock. */
int managed_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc);
int managed_post_send(struct rdmac_conn *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int managed_post_recv(struct rdmac_conn *conn, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* resume.c */
int managed_prepare(struct rdmac_lease *generation, bool exact);
/* By the peer's account. Returns why the connection must end, if it must. */
struct fault managed_reconcile(struct rdmac_conn *conn, const struct rx_state *peer);
/* Before its probe, it is given the receives; once it is ready, the sends. */
void managed_attach(struct rdmac_lease *generation, unsigned int probe_psns);
void managed_start_sends(struct rdmac_lease *generation);
/* Before it is moved to ERR. Returns whether it must be sealed. */
bool managed_stop(struct rdmac_lease *generation);
/* Returns why the connection must end, if it must. */
struct fault managed_finalize(struct rdmac_lease *generation, bool drained);
bool managed_is_finalized(const struct rdmac_conn *conn);

/* tend.c */
void managed_pause(struct rdmac_conn *conn);
void managed_begin_close(struct rdmac_conn *conn);
/* Moves a pause or a graceful close along, and may end the connection. */
void managed_quiesce(struct rdmac_conn *conn);

static inline int managed_check(const struct rdmac_conn *conn)
{
	if (conn && conn->managed && !conn->client->forked)
		return 0;
	if (conn && conn->client->forked)
		return client_check(conn->client);
	return error_set(-EINVAL, "this call needs a connection made with RDMAC_OPT_MANAGED");
}
