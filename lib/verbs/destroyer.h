/*
 * Destroys a Soft-RoCE device's queues on a thread.
 *
 * rxe does not return from ibv_destroy_qp() while the NIC or its qdisc still holds a packet of that
 * QP, for up to 50 s. A paused NIC does so, and virtio_net does while its link is down. That is
 * just when a recovery destroys a QP, and must go on. The queues are destroyed in the order given,
 * so a CQ may follow its QP at once.
 *
 * One thread at a time may use a destroyer. With a NULL one, each call destroys at once.
 */
#pragma once

#include <stdbool.h>
#include <unistd.h>

#include "lib/verbs/qp.h"

/* While this many objects wait, the caller waits too. */
#define DESTROYER_QUEUE_MAX 16384

struct destroyer;

/* Its thread starts on first use. Returns NULL if memory is short. */
struct destroyer *destroyer_new(void);
/* Waits for all that it was given. */
void destroyer_free(struct destroyer *destroyer);
void destroyer_wait(struct destroyer *destroyer);
bool destroyer_is_idle(struct destroyer *destroyer);

/* `destroy` is one of the functions below. A NULL object is ignored. */
void destroyer_add(struct destroyer *destroyer, void (*destroy)(void *object), void *object);

static inline void destroy_qp(void *qp)
{
	ibv_destroy_qp(qp);
}

static inline void destroy_cq(void *cq)
{
	ibv_destroy_cq(cq);
}

static inline void destroy_srq(void *srq)
{
	ibv_destroy_srq(srq);
}

static inline void destroy_channel(void *channel)
{
	channel_close(channel);
}

/* The fd is closed now, so that a long queue cannot use up the process's. The CQs do not need it.
 */
static inline void destroyer_add_channel(struct destroyer *destroyer,
					 struct ibv_comp_channel *channel)
{
	if (destroyer && channel) {
		close(channel->fd);
		channel->fd = -1;
	}
	destroyer_add(destroyer, destroy_channel, channel);
}
