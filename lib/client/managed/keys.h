/*
 * Memory registration for managed mode. A connection can move between devices, so rdmac_reg_mr()
 * registers a region on all of them and returns a key of the library's own. The key's low bits are
 * a slot, and its high bits count the uses of that slot, so no key is returned twice. Each PD has a
 * key table that maps these keys to the device's real ones. Peers fetch rkeys from it with RDMA
 * READs.
 *
 * The client's lock is released around each ibv_reg_mr() and ibv_dereg_mr(). rdmac_reg_mr() adds
 * its region to every table that is filling or full, and only then marks it live. The worker fills
 * a new table with the regions that are live, so exactly one of the two registers each region. The
 * worker also empties the table of a removed device, and a table that could not be filled.
 *
 * A device gets no table while its ports are down, or if the daemon excludes it. One that refuses a
 * region which others take, and has no managed connection, loses its table. Each of them is filled
 * when a connection needs it.
 */
#pragma once

#include "lib/client/domain.h"

#define KEY_SLOT_BITS 14
#define KEY_SLOTS (1U << KEY_SLOT_BITS)
/* Entries of the peer's table that one READ fetches. */
#define KEYS_PER_LOOKUP 16

struct key_pair {
	uint32_t key, real;
};

/* For an empty slot: a key that is never given out, and belongs in another slot. */
#define KEY_NONE(slot, real) ((struct key_pair){ ((slot) + 1) % KEY_SLOTS, real })

enum key_table_state {
	KEYS_EMPTY,
	KEYS_FILLING,
	KEYS_FULL, /* only now may a generation use it */
	KEYS_EMPTYING,
};

struct key_table {
	struct key_pair local[KEY_SLOTS];
	struct ibv_mr *mrs[KEY_SLOTS];
	bool refused[KEY_SLOTS]; /* only while rdmac_reg_mr() is trying the other devices */
	/*
	 * What peers READ. Each entry is our key and then the real rkey, big-endian. It is one
	 * 64-bit word, so that a READ never sees half of an update.
	 */
	struct ibv_mr *published;
	struct list rkey_buffers;

	struct rdmac_domain *domain;
	struct domain_pd *pd;
	enum key_table_state state;
	struct list job_node;
	uint32_t next_slot; /* where the worker goes on */
	uint32_t count;	    /* of `mrs` */
	unsigned int calls; /* verbs calls on this PD that are running without the lock */
};

/* The registered buffer that one generation READs the peer's key table into. */
struct rkey_buffer {
	struct rkey_buffer_page *page;
	uint64_t *words;
	uint32_t lkey;
};

static inline uint32_t key_slot(uint32_t key)
{
	return key & (KEY_SLOTS - 1);
}

/* An lkey that covers none of the application's memory, so a request that uses it fails. */
static inline uint32_t keys_bad_lkey(const struct domain_pd *pd)
{
	return pd->verbs.scratch->lkey;
}

/* The caller of these holds the client's lock. */

/* Makes sure that the PD has a key table. If the worker must fill it, conn_on_keys() follows. */
int key_table_open(struct rdmac_domain *domain, struct domain_pd *pd);
/* Has the worker register each domain's memory on the device, ahead of any failover. */
void keys_on_port_active(struct rdmac *client, struct device *device);
/* Has the worker deregister the application's memory. Call it again until it returns true. */
bool keys_release(struct domain_pd *pd);
/* No verbs call may be in progress on the PD. */
void key_table_free(struct domain_pd *pd);
/* One step of the worker. It may release the lock. Returns false if there is nothing to do. */
bool keys_work(struct rdmac *client);
/* Call it after every key table of the domain has been freed. */
void keys_destroy(struct rdmac_domain *domain);
bool keys_in_use(const struct rdmac_domain *domain);
/* Whether the key is registered with that access, and its region contains the SGE. */
bool keys_cover(const struct rdmac_domain *domain, uint32_t key, const struct ibv_sge *sge,
		unsigned int access);

/* rkey_buffer.c */
int rkey_buffer_take(struct domain_pd *pd, struct rkey_buffer *rkey_buffer);
void rkey_buffer_give_back(struct rkey_buffer *rkey_buffer);
void rkey_buffers_free(struct key_table *table);
