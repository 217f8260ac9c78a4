/*
 * ibv_start_poll() and its family, on top of ibv_poll_cq(). Each step polls for one completion, so
 * what the program has not asked for stays in the CQ, for its next poll of either kind.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "lib/adopt/extended.h"
#include "lib/adopt/objects.h"
#include "lib/base/util.h"

struct extended_cq {
	pthread_spinlock_t lock; /* held from a successful start_poll() to end_poll() */
	struct ibv_wc wc;
	const void *key;
};

/* The CQ's own address is the key of the layer's object for it. */
static const void *key_of(const struct ibv_cq_ex *cq)
{
	return &cq->wr_id;
}

static struct extended_cq *extended_of(const struct ibv_cq_ex *cq)
{
	return object_find(key_of(cq));
}

static int poll_one(struct ibv_cq_ex *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(ibv_cq_ex_to_cq(cq), 1, wc);

	if (count <= 0)
		return count ? EIO : ENOENT;
	cq->status = wc->status;
	cq->wr_id = wc->wr_id;
	return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr UNUSED)
{
	struct extended_cq *extended = extended_of(cq);
	int error;

	pthread_spin_lock(&extended->lock);
	error = poll_one(cq, &extended->wc);
	if (error)
		pthread_spin_unlock(&extended->lock);
	return error;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	return poll_one(cq, &extended_of(cq)->wc);
}

static void end_poll(struct ibv_cq_ex *cq)
{
	pthread_spin_unlock(&extended_of(cq)->lock);
}

#define READER(type, field)                                                                        \
	static type read_##field(struct ibv_cq_ex *cq)                                             \
	{                                                                                          \
		return extended_of(cq)->wc.field;                                                  \
	}

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data) /* also the invalidated rkey */
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned int, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

bool extended_cq_is_supported(const struct ibv_cq_init_attr_ex *attr)
{
	return !(attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS);
}

struct extended_cq *extended_cq_attach(struct ibv_cq_ex *cq)
{
	struct extended_cq *extended = calloc(1, sizeof(*extended));

	if (!extended || object_add_inherited(key_of(cq), extended)) {
		free(extended);
		return NULL;
	}
	extended->key = key_of(cq);
	pthread_spin_init(&extended->lock, PTHREAD_PROCESS_PRIVATE);

	REPLACE_IF_SET(cq, start_poll);
	REPLACE_IF_SET(cq, next_poll);
	REPLACE_IF_SET(cq, end_poll);
	REPLACE_IF_SET(cq, read_opcode);
	REPLACE_IF_SET(cq, read_vendor_err);
	REPLACE_IF_SET(cq, read_byte_len);
	REPLACE_IF_SET(cq, read_imm_data);
	REPLACE_IF_SET(cq, read_qp_num);
	REPLACE_IF_SET(cq, read_src_qp);
	REPLACE_IF_SET(cq, read_wc_flags);
	REPLACE_IF_SET(cq, read_slid);
	REPLACE_IF_SET(cq, read_sl);
	REPLACE_IF_SET(cq, read_dlid_path_bits);
	return extended;
}

void extended_cq_free(struct extended_cq *extended)
{
	if (!extended)
		return;
	object_remove_if(extended->key, extended);
	pthread_spin_destroy(&extended->lock);
	free(extended);
}
