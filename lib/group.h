/*
 * CQs that many connections share. A group grows by whole CQs (shards), and each QP reserves room
 * in one for everything that it could flush, so none can overflow.
 *
 * The agent must poll too, for its probes and markers. What it finds of the application's goes to
 * the backlog, which the application's poll empties before it touches the hardware.
 */
#pragma once

#include "lib/generation.h"
#include "lib/options.h"

struct shard {
	struct list node;
	struct group_device *device;
	struct ibv_cq *cq;
	unsigned int room;
	struct table members; /* generations, by QP number */
};

struct group_device {
	struct list node;
	struct domain_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_srq *srq;
	unsigned int last_shard_size;
};

struct backlog_entry {
	struct ibv_wc wc;
	struct rdmac_conn *conn;
};

struct rdmac_group {
	struct rdmac *client;
	struct list node;
	struct rdmac_options options;
	unsigned int users;

	pthread_mutex_t lock;
	struct list devices, shards;
	struct list attention; /* generations with a failed completion, for the agent */
	struct backlog_entry *backlog;
	size_t backlog_first, backlog_end, backlog_size;
	struct notifier backlog_notifier;
	int epoll; /* -1 until somebody waits */
};

/* group.c. All of these are called with the client's lock, and take the group's. */
int group_reserve(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr);
int group_join(struct rdmac_lease *generation);
void group_leave(struct rdmac_lease *generation);
void group_destroy(struct rdmac_group *group);

/* group_poll.c. The same. */
struct tally group_peek(struct rdmac_lease *generation);
struct rdmac_lease *group_next_failure(struct rdmac_group *group);
/* Whether the application has completions of it left to poll. The last one wakes the agent. */
bool group_owes(struct rdmac_group *group, struct rdmac_conn *conn);
/* The application has freed it: its completions are given out without it from now on. */
void group_forget(struct rdmac_group *group, struct rdmac_conn *conn);
