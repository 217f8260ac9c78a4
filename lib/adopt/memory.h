/*
 * The program's PDs and MRs. The keys that the first device gave stay the names of its memory,
 * because the program has sent them to its peers.
 *
 * Each region is registered at once on every other device, called a standby: by the time of a fault
 * its pages may have been remapped, or its dma-buf closed. A standby that lacks a copy of any
 * region is not used. Copies count against the memlock limit, so they are dropped if the program
 * needs it.
 */
#pragma once

#include <stdatomic.h>

#include "lib/adopt/context.h"
#include "lib/verbs/region.h"

#define STANDBYS_MAX 16

struct standby {
	struct domain_pd *pd; /* NULL once its copies are dropped */
	atomic_bool complete;
};

struct adopted_mr {
	struct list node;
	struct table_entry lkey_entry, rkey_entry;
	uint32_t lkey, rkey;
	struct region region;
	struct ibv_mr *copies[]; /* by standby */
};

struct adopted_pd {
	struct list node;
	struct ibv_pd *verbs;
	struct adopted_context *context;
	struct rdmac_domain *domain;
	struct list qps;
	atomic_uint generations_away; /* on standbys */
	atomic_bool has_unknown_mrs;

	/* A thread reads it while it makes or removes a region's copies, without the client's lock.
	 */
	pthread_rwlock_t copies_lock;
	struct standby standbys[STANDBYS_MAX];
	unsigned int standby_count;

	/* It guards the rest, and no other lock is taken under it. */
	pthread_mutex_t mrs_lock;
	struct list mrs;
	struct table by_lkey, by_rkey;
};

/* memory.c. The caller holds the client's lock. */
/* NULL without memory. */
struct adopted_pd *pd_get(struct adopted_context *context, struct ibv_pd *verbs);
void pd_free(struct adopted_pd *pd);

/* With any lock. Each returns false if the key is not registered there. */
bool pd_find_lkey(struct adopted_pd *pd, const struct domain_pd *on, uint32_t key, uint32_t *real);
bool pd_find_rkey(struct adopted_pd *pd, const struct domain_pd *on, uint32_t key, uint32_t *real);
bool pd_find_region(struct adopted_pd *pd, uint32_t lkey, struct region *region);

int adopt_ibv_dealloc_pd(struct ibv_pd *verbs);
struct ibv_mr *adopt_ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access);
struct ibv_mr *adopt_ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				     int access);
struct ibv_mr *adopt_ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length,
				      uint64_t iova, unsigned int access);
struct ibv_mr *adopt_ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				       uint64_t iova, int fd, int access);
int adopt_ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address,
		       size_t length, int access);
int adopt_ibv_dereg_mr(struct ibv_mr *verbs);
struct ibv_mw *adopt_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);

/* standby.c. These two need copies_lock for reading. */
void standbys_add_copies(struct adopted_pd *pd, struct adopted_mr *mr);
void standbys_remove_copies(struct adopted_pd *pd, struct adopted_mr *mr);
/* With any lock. The place of a standby that has every copy, or -1. */
int standby_index(const struct adopted_pd *pd, const struct domain_pd *on);

/* The caller of these holds the client's lock. */
void standbys_open(struct adopted_pd *pd);
bool standbys_are_usable(const struct adopted_pd *pd);
/* Takes QPs off the standbys that are not complete, and drops the copies there. */
void standbys_review(struct adopted_pd *pd);
/* Frees the scratch buffers on devices that have no copies, to leave room for the one at home. */
void standbys_release_scratch(struct adopted_pd *pd);
bool pd_release_standby(struct domain_pd *on);

/*
 * With no lock, after a verb of the program's has failed. If errno says that the memlock limit may
 * be the cause, this drops the copies that no QP uses, or all copies if there are no such. It
 * returns whether it dropped any. `size` is what the verb had to lock, or 0 if that is not known.
 */
bool standbys_make_room(const struct ibv_context *verbs, size_t size);

/* Makes a call that returns a pointer, and makes it up to twice more if copies were in its way. */
#define WITH_ROOM(verbs_context, size, call)                                                       \
	({                                                                                         \
		__typeof__(call) result;                                                           \
		int tries_left = 3;                                                                \
		do                                                                                 \
			result = (call);                                                           \
		while (!result && --tries_left && standbys_make_room(verbs_context, size));        \
		result;                                                                            \
	})
