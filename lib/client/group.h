/*
 * A group is a set of CQs that many connections share. A managed connection that joins no group
 * gets a private one, so managed completions always come through this code.
 *
 * With RDMAC_OPT_SRQ_DEPTH, raw members share an SRQ on each device, to which the application
 * posts. Managed members share the receives of a pool instead: see managed/receive_pool.h.
 *
 * A group grows by adding CQs, called shards. Each QP reserves room in one shard for everything
 * that it could flush, so no CQ can overflow.
 *
 * The agent polls the CQs too, for its own probes and drain markers. It puts the application's raw
 * completions and the pool's in the backlog, and leaves other managed ones in their replay queues.
 * rdmac_group_poll() returns those before it polls the hardware.
 *
 * Adding or removing a device or a shard takes both the client's lock and the group's. The CQs and
 * SRQs are created and destroyed without the group's lock, so no post or poll waits for that.
 */
#pragma once

#include "lib/base/lock.h"
#include "lib/client/generation.h"
#include "lib/client/managed/fast_path.h"
#include "lib/client/options.h"

struct shard {
	struct list node;
	struct group_device *device;
	struct ibv_cq *cq;
	/* CQ entries that no QP has reserved. */
	unsigned int room;
	unsigned int shared;  /* entries that are kept for the receives of SRQs */
	struct table members; /* generations, by QP number */
	uint32_t recent_mask;
	struct rdmac_lease *recent[]; /* a cache of `members`, by the low bits of the QPN */
};

static inline struct rdmac_lease **shard_recent(struct shard *shard, uint32_t qpn)
{
	return &shard->recent[qpn & shard->recent_mask];
}

/* What a group has on one device. */
struct group_device {
	struct list node, pd_node;
	struct rdmac_group *group;
	struct domain_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_srq *srq; /* for raw members; NULL until it is needed */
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
	void *context;		      /* the adopter's */
	unsigned int shared_receives; /* the most that the pool, or the adopter's SRQs, may hold */
	bool domain_named; /* its options named a domain; otherwise it has the default one */

	struct lock lock;
	struct list devices, shards;
	struct list ready; /* replay queues that have completions for the application */
	struct replay_queue *private_queue; /* set if this is one connection's private group */
	struct receive_pool *receive_pool;  /* NULL until it is needed */
	bool ended;			    /* that connection has closed */
	struct list open_fast_paths;
	bool has_room; /* a full send queue has room again, and no completion will say so */
	/* From rdmac_group_wake() until a wait returns for it. A wait reads it without the lock. */
	atomic_bool wake_requested;
	struct backlog_entry *backlog;
	size_t backlog_first, backlog_end, backlog_size;
	/* The next entry's serial number; indexes move, and serials do not. */
	size_t backlog_serial;
	struct notifier backlog_notifier;
	atomic_int epoll; /* for rdmac_group_fd(); -1 until it is needed */
	/* A hint that the events which ended the last wait have not been taken. */
	atomic_bool woken;
};

/* For callers that touch no replay queue, or that close its fast path themselves. */
static inline void group_lock_keeping_fast_paths(struct rdmac_group *group)
{
	lock_take(&group->lock);
}

/* Also closes every fast path in the group, which brings the replay queues up to date. */
static inline void group_lock(struct rdmac_group *group)
{
	group_lock_keeping_fast_paths(group);
	fast_paths_close(&group->open_fast_paths);
}

static inline void group_unlock(struct rdmac_group *group)
{
	lock_release(&group->lock);
}

/* group.c. The caller holds the client's lock, and these take the group's. */
int group_new(struct rdmac *client, const struct rdmac_options *options,
	      struct rdmac_group **group);
/* Arms the CQs whose events have come. Returns whether there may be something to poll. */
bool group_take_events(struct rdmac_group *group);
/* Reserves CQ room for a new QP, and sets the CQs and the SRQ in `attr`. */
int group_reserve(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr);
/* Creates an SRQ of the group's depth. */
int group_create_srq(const struct rdmac_group *group, const struct domain_pd *pd,
		     struct ibv_srq **srq);
/* With no lock. Fails, and sets the last error, unless the group has RDMAC_OPT_SRQ_DEPTH. */
int group_check_srq(const struct rdmac_group *group);
int group_join(struct rdmac_lease *generation);
void group_leave(struct rdmac_lease *generation);
/* Gives a managed connection a group of its own. */
int group_new_private(struct rdmac_conn *conn, struct replay_queue *queue);
void group_destroy(struct rdmac_group *group);
void group_destroy_with_members(struct rdmac_group *group);
/*
 * Takes the PD's completion channels out of the groups' epoll sets. The channel of a removed device
 * is always readable, and would end every wait at once.
 */
void groups_unwatch_pd(const struct domain_pd *pd);
/* Whether the application may be using a group's SRQ on that PD. */
bool groups_pin_pd(const struct domain_pd *pd);
/* Destroys the groups' CQs and SRQs on that PD, which must have no generations left. */
void groups_drop_pd(const struct domain_pd *pd);

/* group_poll.c. The caller holds the client's lock, and these take the group's. */
struct wc_summary group_peek(struct rdmac_lease *generation);
/*
 * Whether RDMAC_EVENT_CLOSED must wait, because the application has completions of this connection
 * left to poll. If so, polling the last one calls group_allow_close().
 */
bool group_defers_close(struct rdmac_group *group, struct rdmac_conn *conn);
/* The application has freed the connection, so its completions are returned with NULL for it. */
void group_forget(struct rdmac_group *group, struct rdmac_conn *conn);

/*
 * With no lock. Unlike rdmac_group_poll(), it always reopens the connection's fast path, and
 * returns -ESHUTDOWN once the connection has closed and every request has been reported.
 */
int group_poll_private(struct rdmac_group *group, int count, struct ibv_wc *wc);

/* The caller of these holds the group's lock. */
/* rdmac_group_poll(), without its checks. */
int group_poll(struct rdmac_group *group, int count, struct ibv_wc *wc, struct rdmac_conn **conns);
/* The agent empties the CQs, and keeps the completions for the application. */
void group_poll_for_application(struct rdmac_group *group);
/* Adds a completion of no connection to the backlog. Returns false if there is no room. */
bool group_add_completion(struct rdmac_group *group, const struct ibv_wc *wc);
/*
 * Processes a completion that came from a CQ which is not the group's. Returns whether `wc` has
 * become the application's.
 */
bool group_dispatch_foreign(struct rdmac_lease *generation, struct ibv_wc *wc);
/* Processes completions that the fast path polled and could not handle. */
void group_dispatch(struct shard *shard, struct ibv_wc *wc, int count);
/* Asks the agent to look at a generation that is failing or blocked. */
void group_alert_agent(struct rdmac_lease *generation);
/* The application has polled the completions that its RDMAC_EVENT_CLOSED was waiting for. */
void group_allow_close(struct rdmac_conn *conn);
/*
 * Makes the group's fd readable while there is something to poll that no CQ event would announce.
 */
void group_update_fd(struct rdmac_group *group);
