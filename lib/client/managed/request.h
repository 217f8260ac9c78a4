/* A managed connection's copy of a request, kept until the application has been told its outcome.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct send_request {
	struct ibv_send_wr wr; /* as the device gets it, with real keys and a wr_id of ours */
	uint64_t wr_id;
	struct send_request *successor;
	uint8_t *inline_copy;
	uint32_t end;		/* its index in the ring, plus one */
	uint32_t fast_path_key; /* for lkeys[0], when it is adopted */
	uint32_t *lkeys, rkey;	/* the library's */
	uint32_t length;
	uint32_t psn_end;  /* the PSN after its last, in this generation; not wrapped at 24 bits */
	uint64_t messages; /* requests so far that use a receive at the peer, this one included */
	uint8_t status;	   /* once it is decided */
	bool signalled;	   /* by the application */
	bool decided;	   /* it is never sent again, though its completion may wait for a READ */
	bool may_have_run; /* some generation may have run it, in whole or in part */
	bool refused;	   /* once, by a device that may have been wrong */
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

static inline bool wr_id_is_managed(uint64_t wr_id)
{
	return work_of(wr_id).kind >= WORK_SEND && work_of(wr_id).kind <= WORK_CHECKPOINT;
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
