/*
 * Memory that is registered on every device. The application gets a key of ours: a slot, and above
 * it a count of the slot's uses, so no key comes twice. Each device has a table from these to its
 * real keys, which peers READ for themselves.
 *
 * The client's lock is released around each registration and deregistration. rdmac_reg_mr() adds
 * its memory to every table that is filling or full, and only then marks it as live. The worker
 * fills a new table with the memory that is live, so exactly one of the two registers each region.
 * It also empties the table of a removed device, or one that could not be filled.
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
	/* Big-endian: our key, then the real rkey. One word, so that a READ never sees half. */
	struct ibv_mr *published;
	struct list rkey_buffers;

	struct rdmac_domain *domain;
	struct domain_pd *pd;
	enum key_table_state state;
	struct list job_node;
	uint32_t next_slot; /* for the worker */
	uint32_t count;	    /* of `mrs` */
	unsigned int calls; /* into verbs on this PD, in progress without the lock */
};

/* Registered memory for one generation's lookups. */
struct rkey_buffer {
	struct rkey_buffer_page *page;
	uint64_t *words;
	uint32_t lkey;
};

static inline uint32_t key_slot(uint32_t key)
{
	return key & (KEY_SLOTS - 1);
}

/* It covers no memory of the application's. */
static inline uint32_t keys_bad_lkey(const struct domain_pd *pd)
{
	return pd->verbs.scratch->lkey;
}

/* All of these are called with the client's lock. */

/* Gives the PD its table. If the worker has to fill it, conn_on_keys() follows. */
int key_table_open(struct rdmac_domain *domain, struct domain_pd *pd);
/* Has the worker deregister the application's memory. Call it again until it returns true. */
bool keys_release(struct domain_pd *pd);
/* No verbs call may be in progress on the PD. */
void key_table_free(struct domain_pd *pd);
/* One step of the worker's, which may release the lock. False if there is nothing to do. */
bool keys_work(struct rdmac *client);
/* After every PD has been unequipped. */
void keys_destroy(struct rdmac_domain *domain);
bool keys_in_use(const struct rdmac_domain *domain);
bool keys_cover(const struct rdmac_domain *domain, uint32_t key, const struct ibv_sge *sge,
		unsigned int access);

/* landing.c */
int rkey_buffer_take(struct domain_pd *pd, struct rkey_buffer *rkey_buffer);
void rkey_buffer_give_back(struct rkey_buffer *rkey_buffer);
void rkey_buffers_free(struct key_table *table);
/* Zeroed whole pages: registering memory can hide its pages from forked children. */
int pages_register(struct ibv_pd *pd, size_t size, unsigned int access, struct ibv_mr **mr);
void pages_free(struct ibv_mr *mr);
