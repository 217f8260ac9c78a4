/*
 * The program's device contexts. verbs.h posts and polls through pointers in the context, so those
 * are replaced when it is opened. A call on an object that the layer does not know goes on to the
 * provider.
 */
#pragma once

#include "lib/adopt/async_events.h"
#include "lib/adopt/layer.h"
#include "lib/adopt/objects.h"
#include "lib/client/adopter.h"

struct adopted_context {
	struct list node, pds, cqs, srqs, qps;
	struct ibv_context *verbs;
	struct device *device;
	struct ibv_pd *doorbell_pd; /* see cq_events.c */
	struct event_doorbell event_doorbell;
	atomic_bool has_matched; /* one of its QPs has been */

	/* The provider's. */
	struct ibv_context_ops ops;
	struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *context,
					  struct ibv_cq_init_attr_ex *attr);
	struct ibv_qp *(*create_qp_ex)(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr);
};

/* What the layer has in one process. A forked child starts afresh. */
struct adopted_process {
	struct rdmac *client; /* NULL while no daemon has been found */
	struct adopter adopter;
	struct list contexts;
	struct list reports; /* QPs whose news waits for the client's lock; see qp_report_soon() */
	struct list sets_with_outcomes; /* see cq_set_on_outcomes() */
	struct list raised_events;	/* see raised_event_raise_soon() */
	usec_t next_thread_check;	/* see last_thread.c */
	int32_t give_up_ms;
	bool memlock_is_short; /* the program has needed the memory that copies took */
};

extern struct adopted_process process;

/*
 * A thread that was cancelled with one of our locks would keep it for ever. Some of what runs under
 * them is a cancellation point, such as Soft-RoCE's doorbell and a message to the daemon.
 */
static inline int cancellation_off(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void cancellation_restore(int state)
{
	pthread_setcancelstate(state, NULL);
}

/* The client's lock. Only code that has found one of the layer's objects takes it. */
void process_lock(void);
void process_unlock(void);

/* process.c. Connects to the daemon unless that has been done, and returns whether it has. */
bool process_connect(void);

static inline struct adopted_context *context_find(const struct ibv_context *verbs)
{
	return object_find(verbs);
}

/* Waits until our own queues on that context are destroyed. It may release the client's lock. */
void context_await_destroyer(struct adopted_context *context);
/* The PD of the QPs that only raise events. NULL if it cannot be allocated. */
struct ibv_pd *context_doorbell_pd(struct adopted_context *context);
/* Takes such a QP from RESET to ERR. */
int doorbell_move_to_error(struct ibv_qp *qp);
void context_restore_calls(const struct adopted_context *context);

struct ibv_context *adopt_ibv_open_device(struct ibv_device *device);
int adopt_ibv_close_device(struct ibv_context *verbs);
/* last_thread.c. The agent calls it. */
void exit_if_program_has_ended(void);
/* direct_access.c */
int adopt_mlx5dv_init_obj(struct mlx5dv_obj *objects, uint64_t kinds);
