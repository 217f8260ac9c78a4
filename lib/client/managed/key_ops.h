/*
 * How a replay queue turns the keys in the application's requests into those of the present device.
 * library_keys.c does so for keys from rdmac_reg_mr(), and the adoption layer for a program's own.
 */
#pragma once

#include "lib/client/managed/request.h"

struct rdmac_conn;
struct rdmac_lease;
struct replay_queue;

struct key_ops {
	/* With the client's lock. Fills in what the peer needs in order to learn our rkeys. */
	int (*prepare)(struct rdmac_lease *generation);
	/* Whether the device has all the memory. If not, conn_on_keys() follows. */
	bool (*is_ready)(const struct rdmac_lease *generation);
	/* Whether the SGE can be in a region with that key and access. */
	bool (*covers)(const struct replay_queue *queue, uint32_t key, const struct ibv_sge *sge,
		       unsigned int access);

	/* With the group's lock. Forgets the last generation's keys, and sets the queue's tables.
	 */
	void (*attach)(struct replay_queue *queue);
	/* Each returns false if it does not know the key. look_up() then fetches an rkey. */
	bool (*lkey)(const struct replay_queue *queue, uint32_t key, uint32_t *real);
	bool (*rkey)(const struct replay_queue *queue, struct send_request *request,
		     uint32_t *real);
	void (*look_up)(struct replay_queue *queue, uint32_t key);
};

extern const struct key_ops library_keys;

/* With the client's lock. What to append to the reason for a close, if our keys may explain it. */
const char *library_keys_hint(const struct rdmac_conn *conn);
