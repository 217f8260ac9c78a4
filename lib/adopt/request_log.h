/*
 * Copies of the requests that a program has posted to a queue which has no replay queue: an SRQ, or
 * either queue of a UD QP. A send is logged as a receive with its wr_id and no SGE. The device gets
 * the program's own wr_ids, so a completion that the layer never sees is still right. A completion
 * is taken to be that of the oldest copy with its wr_id.
 */
#pragma once

#include <infiniband/verbs.h>

#include "lib/base/list.h"

struct logged_request {
	struct list node;
	uint64_t wr_id;
	int num_sge;
	struct ibv_sge sges[];
};

struct request_log {
	struct list posted;  /* the device has these; the oldest is first */
	struct list waiting; /* it does not have these */
	struct list unused;
	unsigned int depth, sges, count, waiting_count;
	unsigned int peak_count; /* so many slots have been used */
	uint64_t longest;	 /* in bytes, of all requests so far */
	char *slots;
};

int request_log_init(struct request_log *log, unsigned int depth, unsigned int sges);
void request_log_release(struct request_log *log);

/* Logs the part of a chain that the device has taken. `error` and `bad_wr` are the post's. */
void request_log_add_posted(struct request_log *log, const struct ibv_recv_wr *wr, int error,
			    struct ibv_recv_wr *const *bad_wr);
/* Returns EINVAL or ENOMEM as a provider would. */
int request_log_add_waiting(struct request_log *log, const struct ibv_recv_wr *wr);

/* These two do nothing, and return false, if no posted request has that wr_id. */
bool request_log_complete(struct request_log *log, uint64_t wr_id);
/* The request has left the device unused, and is the next to wait. */
bool request_log_recall(struct request_log *log, uint64_t wr_id);
void request_log_recall_all(struct request_log *log);

/* Removes the oldest waiting request, which stays readable until the next is added. */
const struct logged_request *request_log_take(struct request_log *log);
/* Posts all waiting requests but the oldest `kept`. It stops at one that `post` refuses. */
void request_log_post(struct request_log *log, unsigned int kept,
		      int (*post)(void *queue, struct ibv_recv_wr *wr), void *queue);
