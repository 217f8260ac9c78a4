/*
 * Copies of the receives that a program has posted to a queue which has no replay queue: an SRQ, or
 * a UD QP's. The device gets the program's own wr_ids, so a completion that the layer never sees is
 * still right. A completion is taken to be that of the oldest copy with its wr_id.
 */
#pragma once

#include <infiniband/verbs.h>

#include "lib/base/list.h"

struct logged_receive {
	struct list node;
	uint64_t wr_id;
	int num_sge;
	struct ibv_sge sges[];
};

struct receive_log {
	struct list posted;  /* the device has these; the oldest is first */
	struct list waiting; /* it does not have these */
	struct list unused;
	unsigned int depth, sges, count, waiting_count;
	unsigned int peak_count; /* so many slots have been used */
	uint64_t longest;	 /* in bytes, of all receives so far */
	char *slots;
};

int receive_log_init(struct receive_log *log, unsigned int depth, unsigned int sges);
void receive_log_release(struct receive_log *log);

/* Notes a chain that the device has taken, up to `end`. */
void receive_log_add_posted(struct receive_log *log, const struct ibv_recv_wr *wr,
			    const struct ibv_recv_wr *end);
/* Returns EINVAL or ENOMEM as a provider would. */
int receive_log_add_waiting(struct receive_log *log, const struct ibv_recv_wr *wr);

/* These two do nothing, and return false, if no posted receive has that wr_id. */
bool receive_log_complete(struct receive_log *log, uint64_t wr_id);
/* The receive has left the device unused, and is the next to wait. */
bool receive_log_recall(struct receive_log *log, uint64_t wr_id);
void receive_log_recall_all(struct receive_log *log);

/* Removes the oldest waiting receive, which stays readable until the next is added. */
const struct logged_receive *receive_log_take(struct receive_log *log);
/* Posts all waiting receives but the oldest `kept`. It stops at one that `post` refuses. */
void receive_log_post(struct receive_log *log, unsigned int kept,
		      int (*post)(void *queue, struct ibv_recv_wr *wr), void *queue);
