/*
 * A managed connection's copy of a work request, kept until the application has polled its outcome.
 * The copy holds a complete verbs work request, so it can be posted, and posted again, as it is.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

typedef int post_send_call(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
typedef int post_recv_call(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

struct send_request {
	struct ibv_send_wr wr; /* as the device gets it, with real keys and a wr_id of ours */
	uint64_t wr_id;
	/* The next slot of the ring. */
	struct send_request *successor;
	uint8_t *inline_copy;
	uint32_t end;		/* its index in the ring, plus one */
	uint32_t fast_path_key; /* becomes lkeys[0] when the fast path closes */
	uint32_t *lkeys, rkey;	/* the library's keys, from rdmac_mr_key() */
	uint32_t length;
	uint32_t psn_end;  /* the PSN after its last packet; not wrapped at 24 bits */
	uint64_t messages; /* the connection's messages so far, this one included */
	int64_t seen_at;   /* when stats.c first found it outstanding */
	uint8_t status;	   /* once it is decided */
	bool signalled;	   /* by the application */
	bool decided;	   /* its outcome is known, so it is never sent again */
	bool may_have_run; /* an earlier QP may have run it, in whole or in part */
	bool refused;	   /* the peer has refused it once: see gets_second_try() */
};

struct recv_request {
	struct ibv_recv_wr wr;
	uint64_t wr_id;
	struct recv_request *successor;
	uint32_t end, fast_path_key;
	uint32_t *lkeys;
	uint32_t byte_len, imm_data;
	uint8_t status, opcode, wc_flags;
};

/* The wr_id that the device sees: a kind, and the request's offset in bytes in its ring. */
enum work_kind {
	WORK_SEND = 0x53ad5eed,
	WORK_RECV,
	WORK_LOOKUP,
	WORK_CHECKPOINT,
	WORK_SHARED_RECV, /* the offset is an index: see receive_pool.h and lib/adopt/srq.h */
};

union work_id {
	struct {
		uint32_t offset, kind;
	};
	uint64_t wr_id;
};

static inline uint64_t work_id(enum work_kind kind, uint32_t offset)
{
	return (union work_id){ .offset = offset, .kind = kind }.wr_id;
}

static inline union work_id work_of(uint64_t wr_id)
{
	return (union work_id){ .wr_id = wr_id };
}

/* irdma uses the first SGE of a list even if num_sge is 0, and a slot has its last request's. */
static inline void clear_sge_if_none(struct ibv_sge *sges, size_t count)
{
	if (!count)
		*sges = (struct ibv_sge){ 0 };
}

static inline bool wr_id_is_managed(uint64_t wr_id)
{
	return work_of(wr_id).kind >= WORK_SEND && work_of(wr_id).kind <= WORK_SHARED_RECV;
}

/* Sets of opcodes. */
#define OP(opcode) (1U << IBV_WR_##opcode)
#define OPS_MESSAGE (OP(SEND) | OP(SEND_WITH_IMM) | OP(RDMA_WRITE_WITH_IMM))
#define OPS_WRITE (OP(RDMA_WRITE) | OP(RDMA_WRITE_WITH_IMM))
#define OPS_ATOMIC (OP(ATOMIC_CMP_AND_SWP) | OP(ATOMIC_FETCH_AND_ADD))
#define OPS_FETCHING (OP(RDMA_READ) | OPS_ATOMIC)
#define OPS_REMOTE (OPS_WRITE | OPS_FETCHING)
#define OPS_ALL (OPS_MESSAGE | OPS_REMOTE)

static inline bool request_is(const struct send_request *request, unsigned int opcodes)
{
	return opcodes >> request->wr.opcode & 1;
}

static inline uint32_t request_packets(const struct send_request *request, unsigned int mtu_shift)
{
	return request->length ? ((request->length - 1) >> mtu_shift) + 1 : 1;
}
