/*
 * A model of libibverbs (verbs.c) and of the RC transport, packet by packet (rc.c).
 *
 * It combines the least convenient behaviour of the real drivers: flushes come late, a receive
 * posted in ERR waits for the next move to ERR, and destroying a QP purges its completions. Misuse
 * of verbs fails the test. A test can add the habits of one adapter, with rc_use_adapter().
 */
#pragma once

#include <infiniband/verbs.h>

#include "tests/adapters/profiles.h"
#include "tests/sim/world.h"

#define MODEL_SGES 4
#define MODEL_INLINE 160
#define MODEL_EVENTS 64

struct model_context {
	struct ibv_context verbs;
	struct nic *nic;
	uint32_t device_index;
	unsigned int users, event_count;
	struct ibv_async_event events[MODEL_EVENTS];
	bool fatal_raised;
	bool is_applications;
	bool outlives_close; /* the test destroys what is left in it, and then closes it again */
	struct list orphans; /* QPs that could not be destroyed; they go with the context */
};

struct model_pd {
	struct ibv_pd verbs;
	struct list mrs;
	unsigned int users;
	uint32_t freed_key; /* see rc_reuses_keys */
};

struct model_mr {
	struct ibv_mr verbs;
	struct list node;
	unsigned int access;
	uint64_t iova;
	bool is_mapping; /* verbs.addr is the model's own mapping of a dma-buf */
};

struct model_cq {
	struct ibv_cq verbs;
	struct list entries;
	unsigned int count, users;
	struct timer *watcher;
	bool armed;
	unsigned int events; /* that wait in its channel */
	struct list event_node;
};

struct work {
	struct list node;
	struct ibv_send_wr wr; /* for a receive, only wr_id and num_sge */
	struct ibv_sge sges[MODEL_SGES];
	uint8_t inline_data[MODEL_INLINE];
	uint32_t length, psn, packets;
	uint64_t atomic_result;
	enum ibv_wc_status refusal; /* by the responder */
};

struct queue {
	struct list works;
	unsigned int used, depth;
	bool stuck; /* it will never be flushed */
};

struct model_srq {
	struct ibv_srq verbs;
	struct queue queue;
	unsigned int users;
	bool is_left_to_kernel; /* its context was closed while QPs used it */
};

/* One packet of a request, as it is on the wire. */
struct late_packet {
	struct work request; /* a copy: the packet can outlive it */
	uint32_t index;
	uint8_t payload[MTU_MAX];
};

struct model_qp {
	struct ibv_qp verbs;
	struct table_entry entry;
	struct nic *nic;
	uint32_t owner; /* a pid, which a test may set; with 0, any process passes for the owner */
	struct ibv_qp_attr attr; /* rq_psn and sq_psn advance */
	uint32_t first_rq_psn, first_sq_psn, mtu;
	enum ibv_qp_state state; /* the device's: verbs.state is a copy, which others may change */
	unsigned int access;
	bool signals_all;
	struct queue sends, receives;
	unsigned int unsignalled;     /* finished, but their slots are not free yet */
	struct list finished;	      /* those sends, if the adapter may yet flush them */
	struct work *current_receive; /* the receive that a SEND is part-way into */
	struct late_packet late;      /* on its way here, while later ones overtake it */
	bool has_late;
	unsigned int retries;
	bool hangs;	    /* in RTS it sends nothing and never fails, as on Linux 6.1 */
	uint32_t psn_error; /* what a query adds to rq_psn */
	bool flush_receives, moved_to_error, reached_last_wqe;
	struct list orphan_node;
	struct timer timer;
	bool sent_full_size, got_full_size; /* a WRITE of several packets of the whole MTU */
};

/* How a device answers a query of rq_psn. */
enum psn_mode {
	PSN_EXACT,
	PSN_INITIAL,
	PSN_LAGGING,
	PSN_READ_AS_ONE,     /* it counts a READ as one packet */
	PSN_WITHOUT_ATOMICS, /* it does not count them */
	PSN_WITH_REFUSALS,   /* it counts a packet that got an RNR NAK */
	PSN_WHOLE_REQUESTS,  /* it does not count a request that is part-way in */
	PSN_OUT_OF_ORDER,    /* it is exact, but a WRITE's packets are placed past a lost one */
};

struct rc_faults {
	enum psn_mode psn_mode;
	/* How many more packets and ACKs pass, or -1 for no limit. Probe QPs are exempt. */
	long packets_left, acks_left;
	bool soft_roce; /* fail the test on a post that Soft-RoCE could mishandle */
};

extern struct rc_faults rc_faults;

/* The habits of every device. */
extern struct adapter rc_adapter;
/* NULL means no habits. Call it before devices_run_selftest(), or before any device is opened. */
void rc_use_adapter(const struct adapter *adapter);
/* A bit for each NIC, by its index, that lacks on-demand paging whatever the adapter. */
extern unsigned int rc_without_paging;
/* A bit for each NIC that lacks dma-bufs. The others take a memfd for one. */
extern unsigned int rc_without_dmabuf;
/* A bit for each NIC whose device gives a new region the key that its PD freed last. */
extern unsigned int rc_reuses_keys;
/* How many in a hundred QPs of an SRQ raise LAST_WQE_REACHED. */
extern unsigned int rc_last_wqe_percent;
/* Whether armed CQs raise events. Each channel then has an fd of its own. */
extern bool rc_cq_events;

/* The bytes that applications have registered on each host. A limit of 0 means none. */
struct rc_memlock {
	int error; /* for a refusal; ENOMEM if it is 0 */
	size_t used, limit;
	unsigned int refusals;
};

extern struct rc_memlock rc_memlock[HOSTS];

/* A network that drops empty WRITEs, or a device that checks their rkeys. Probe QPs are exempt. */
struct rc_empty_requests {
	bool dropped, checked;
};

extern struct rc_empty_requests rc_empty_requests;

struct rc_reordering {
	unsigned int percent;		/* of request packets, and of responses with data */
	unsigned long late_packets_run; /* they were still next in sequence when they arrived */
};

extern struct rc_reordering rc_reordering;

struct model_qp *model_qp(struct ibv_qp *qp);
struct model_cq *model_cq(struct ibv_cq *cq);
struct model_context *model_context(struct ibv_context *context);
struct ibv_context *model_open(struct nic *nic);
struct model_qp *model_find_qp(uint32_t qpn);
/* Returns the memory, or NULL unless the key allows that access to the whole range. */
void *model_memory(struct ibv_pd *pd, uint32_t key, uint64_t address, size_t length,
		   unsigned int access);
bool model_device_lives(struct ibv_context *context);
/* Whether the device was removed, and the kernel did not wait for this context to close. */
bool model_is_cut_off(struct ibv_context *context);
void model_complete(struct ibv_cq *cq, const struct ibv_wc *wc, unsigned int slots);
void model_raise(struct model_qp *qp, enum ibv_event_type type);
void model_raise_port_active(struct ibv_context *context);

void rc_run(void *qp);
void rc_free_works(struct list *works);
void rc_enter_error(struct model_qp *qp);
int rc_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int rc_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int rc_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
