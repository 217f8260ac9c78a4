/*
 * What the adoption layer (lib/adopt) adds to a client. All connections of such a client are a
 * program's own QPs. Each is a managed connection whose first generation is borrowed from the
 * program, and whose completions go to the program's CQs. librdmaclient's clients have no adopter.
 *
 * Unless a comment says otherwise, these are called with the client's lock.
 */
#pragma once

#include "lib/client/generation.h"

#define ADOPTER_INTERVAL (1 * SECOND)

struct adopter {
	const struct key_ops *keys;

	/* Describes an unmatched connection to the daemon. Returns false if it cannot yet. */
	bool (*announce)(struct rdmac_conn *conn);
	/* Sees each message for a connection first. Returns true if it has dealt with it. */
	bool (*take_message)(struct rdmac_conn *conn, const struct broker_message *message);

	/* Before a new QP is created. It may refuse the device, or set the CQs and the SRQ. */
	int (*reserve)(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr);
	/* The QP is in INIT. leave() follows for every generation, even if this was not called. */
	int (*join)(struct rdmac_lease *generation);
	/* Before the move to RTR. It may refuse the peer's device, or change the setup. */
	int (*activate)(struct rdmac_lease *generation, struct qp_setup *setup);
	/* A generation that is attached to the replay queue has been moved to ERR. */
	void (*on_ended)(struct rdmac_lease *generation);
	/* The generation's QP, unless it is borrowed, has been given to the destroyer. */
	void (*leave)(struct rdmac_lease *generation);
	/* A send waits for an rkey, or for something else. This is repeated while it does. */
	void (*on_blocked)(struct rdmac_conn *conn);
	/* Whether ending the QP may cost its SRQ a receive that cannot be got back. */
	bool (*risks_receive)(const struct rdmac_lease *generation);
	/* The device is being removed. Returns false if the call must be repeated. */
	bool (*release_pd)(struct domain_pd *pd);

	/* With the group's lock too: polls all its CQs, and hands the completions to the program.
	 */
	void (*collect)(struct rdmac_group *group);
	/* With the group's lock: replay queues have outcomes that no CQ event will announce. */
	void (*on_outcomes)(struct rdmac_group *group);
	/* With the group's lock: a receive of an SRQ. Returns whether `wc` is now the program's. */
	bool (*take_shared_receive)(struct rdmac_lease *generation, struct ibv_wc *wc);
	/* With both locks: the connection has closed, and its sends have their outcomes. */
	bool (*keeps_receives)(struct rdmac_conn *conn);

	/* With no lock: the slow path of rdmac_post_send() and rdmac_post_recv(). */
	int (*post_send)(struct rdmac_conn *conn, struct ibv_send_wr *wr,
			 struct ibv_send_wr **bad_wr);
	int (*post_recv)(struct rdmac_conn *conn, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad_wr);

	/*
	 * The agent calls `run` in each pass of its loop, and says whether `fd` is readable. A pass
	 * comes at least every ADOPTER_INTERVAL.
	 */
	int fd;
	void (*run)(bool readable);
};
