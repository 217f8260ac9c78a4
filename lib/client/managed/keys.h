/*
 * Memory registration for managed mode. A connection can move between devices, so rdmac_reg_mr()
 * registers a region on all of them and returns a key of the library's own: see key_format.h. Each
 * PD has a key table that maps these keys to the device's real ones. Peers fetch rkeys from it with
 * RDMA READs. The registry and the tables grow with the highest slot that has been used.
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
#include "lib/client/managed/key_index.h"
#include "lib/client/managed/published_keys.h"
#include "lib/verbs/region.h"

#define REGISTRATIONS_MAX (1U << 20)
#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

enum key_table_state {
	KEYS_EMPTY,
	KEYS_FILLING,
	KEYS_FULL, /* only now may a generation use it */
	KEYS_EMPTYING,
};

struct table_slot {
	struct ibv_mr *mr;
	bool refused; /* only while rdmac_reg_mr() is trying the other devices */
};

struct key_table {
	struct key_index lkeys; /* the data path reads it without the client's lock */
	struct published_keys published;
	struct table_slot *slots;
	uint32_t slot_count;
	struct list rkey_buffers;

	struct rdmac_domain *domain;
	struct domain_pd *pd;
	enum key_table_state state;
	struct list job_node;
	uint32_t next_slot; /* where the worker goes on */
	uint32_t count;	    /* of the slots that have an MR */
	unsigned int calls; /* verbs calls on this PD that are running without the lock */
};

/* The registered buffer that one generation READs the peer's key table into. */
struct rkey_buffer {
	struct rkey_buffer_page *page;
	uint64_t *words;
	uint32_t lkey;
};

/* An lkey that covers none of the application's memory, so a request that uses it fails. */
static inline uint32_t keys_bad_lkey(const struct domain_pd *pd)
{
	return pd->verbs.scratch->lkey;
}

/* Whether the CPU cannot follow the SGE's address. `iova_keys` is the domain's, and may be NULL. */
static inline bool sge_is_iova(const struct key_index *iova_keys, const struct ibv_sge *sge)
{
	return iova_keys && sge->length && key_index_find_own(iova_keys, sge->lkey);
}

/* The caller of these holds the client's lock. */

/* Registers a region that reg_mr.c has checked. */
int keys_register(struct rdmac_domain *domain, const struct region *region, struct rdmac_mr **mr);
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
/* Whether the domain has given out a key that a peer of version 0.1 cannot use. */
bool keys_went_wide(const struct rdmac_domain *domain);
/* Whether the key is registered with that access, and its region contains the SGE. */
bool keys_cover(const struct rdmac_domain *domain, uint32_t key, const struct ibv_sge *sge,
		unsigned int access);

/* rkey_buffer.c */
int rkey_buffer_take(struct domain_pd *pd, struct rkey_buffer *rkey_buffer);
void rkey_buffer_give_back(struct rkey_buffer *rkey_buffer);
void rkey_buffers_free(struct key_table *table);
