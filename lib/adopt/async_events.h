/*
 * The program reads its own context's asynchronous events, and the layer sees each on its way. It
 * hides some, and raises two kinds that the device no longer can: LAST_WQE_REACHED for a QP that
 * has been replaced, and SRQ_LIMIT_REACHED for an SRQ that has.
 */
#pragma once

#include <infiniband/verbs.h>

#include "lib/base/list.h"

struct adopted_context;
struct adopted_qp;

struct raised_event {
	struct list attention_node, due_node;
	struct adopted_context *context;
	struct ibv_async_event event;
};

/* A QP whose change of state makes the context's async fd readable. */
struct event_doorbell {
	struct ibv_cq *cq;
	struct ibv_srq *srq; /* NULL on Soft-RoCE */
	struct ibv_qp *qp;
	bool is_rung;
	struct list due; /* raised events that the program has yet to read */
};

/* async_events.c */
int adopt_ibv_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event);
/* With the lock of its CQs: the QP has ended for the program, which may be owed an event. */
void qp_release_last_wqe(struct adopted_qp *qp);

/* raised_events.c */
void raised_event_init(struct raised_event *raised, struct adopted_context *context,
		       struct ibv_async_event event);
/* With any lock. */
void raised_event_raise_soon(struct raised_event *raised);
/* The caller of these holds the client's lock. */
void raised_event_cancel(struct raised_event *raised);
void raised_events_ring(void);
/*
 * An event has been hidden, which was the QP `qpn`'s if that is not 0. Returns whether a raised one
 * has taken its place.
 */
bool raised_event_take(struct adopted_context *context, uint32_t qpn,
		       struct ibv_async_event *event);
void event_doorbell_free(struct event_doorbell *doorbell);
