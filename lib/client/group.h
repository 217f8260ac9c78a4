/*
 * CQs that many connections share. A group grows by whole CQs (shards), and each QP reserves room
 * in one for everything that it could flush, so none can overflow.
 *
 * The agent must poll too, for its probes and markers. What it finds of the application's goes to
 * the backlog, which the application's poll empties before it touches the hardware.
 *
 * Devices and shards are added and removed with both the client's lock and the group's. Their CQs
 * and SRQs are made and destroyed without the group's, so that no post or poll waits for that.
 */
#pragma once

#include "lib/client/generation.h"
#include "lib/client/managed/fast_path.h"
#include "lib/client/options.h"

struct shard {
	struct list node;
	struct group_device *device;
	struct ibv_cq *cq;
	unsigned int room;
	struct table members; /* generations, by QP number */
	uint32_t recent_mask;
	struct rdmac_lease *recent[]; /* members that completed lately, by its low bits */
};

static inline struct rdmac_lease **shard_recent(struct shard *shard, uint32_t qpn)
{
	return &shard->recent[qpn & shard->recent_mask];
}

struct group_device {
	struct list node, pd_node;
	struct rdmac_group *group;
	struct domain_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_srq *srq;
	bool srq_pinned;
	unsigned int last_shard_size;
};

struct backlog_entry {
	struct ibv_wc wc;
	struct rdmac_conn *conn;
	size_t previous; /* the serial number of that connection's entry before this one */
};

struct rdmac_group {
	struct rdmac *client;
	struct list node;
	struct rdmac_options options;
	unsigned int users;
	bool domain_named; /* by its options; otherwise it got the default domain */

	pthread_mutex_t lock;
	struct list devices, shards;
	struct list ready;		    /* managed connections with finished requests */
	struct replay_queue *private_queue; /* of that connection */
	bool ended;			    /* it serves one managed connection, which has closed */
	struct list open_fast_paths;
	bool has_room; /* in a send queue that was full, and no completion says so */
	struct backlog_entry *backlog;
	size_t backlog_first, backlog_end, backlog_size;
	size_t backlog_serial; /* of the next entry; unlike its index, it never changes */
	struct notifier backlog_notifier;
	atomic_int epoll;  /* -1 until somebody waits */
	atomic_bool woken; /* a hint: the news that ended a sleep has not been taken */
};

/* For those who touch no engine, or first close its lane. */
static inline void group_lock_keeping_fast_paths(struct rdmac_group *group)
{
	pthread_mutex_lock(&group->lock);
}

static inline void group_lock(struct rdmac_group *group)
{
	group_lock_keeping_fast_paths(group);
	fast_paths_close(&group->open_fast_paths);
}

static inline void group_unlock(struct rdmac_group *group)
{
	pthread_mutex_unlock(&group->lock);
}

/* group.c. All of these are called with the client's lock, and take the group's. */
int group_reserve(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr);
int group_join(struct rdmac_lease *generation);
void group_leave(struct rdmac_lease *generation);
/* Gives a managed connection a group of its own. */
int group_new_private(struct rdmac_conn *conn, struct replay_queue *queue);
void group_destroy(struct rdmac_group *group);
void group_destroy_with_members(struct rdmac_group *group);
/* The channel of a device that has been cut off is always ready, and would end every sleep. */
void groups_unwatch_pd(const struct domain_pd *pd);
/* Whether the application may be using a group's SRQ on that PD. */
bool groups_pin_pd(const struct domain_pd *pd);
/* No generation may be left on that PD. */
void groups_drop_pd(const struct domain_pd *pd);

/* group_poll.c. The same. */
struct wc_summary group_peek(struct rdmac_lease *generation);
/* Whether the application has completions of it left to poll. The last one wakes the agent. */
bool group_defers_close(struct rdmac_group *group, struct rdmac_conn *conn);
/* The application has freed it: its completions are given out without it from now on. */
void group_forget(struct rdmac_group *group, struct rdmac_conn *conn);

/* These are called with the group's lock. */
/* Takes in completions that the lane has polled. Their outcomes stay in the rings. */
void group_dispatch(struct shard *shard, struct ibv_wc *wc, int count);
void group_alert_agent(struct rdmac_lease *generation);
/* The application has polled the completions that its RDMAC_EVENT_CLOSED was waiting for. */
void group_allow_close(struct rdmac_conn *conn);
/* Wakes those who wait, if there is something to poll that no CQ would announce. */
void group_update_fd(struct rdmac_group *group);
