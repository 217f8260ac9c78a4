/* A group's lifetime, its CQs and SRQs on each device, and waiting for its completions. */
#include "lib/client/group.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/managed/receive_pool.h"

#define SHARD_FIRST 1023U
#define MARKERS 2
#define RECENT_MEMBERS 256

static void device_free(struct group_device *device)
{
	destroyer_add(device->pd->device->destroyer, destroy_srq, device->srq);
	destroyer_add_channel(device->pd->device->destroyer, device->channel);
	list_remove(&device->node);
	list_remove(&device->pd_node);
	free(device);
}

int group_create_srq(const struct rdmac_group *group, const struct domain_pd *pd,
		     struct ibv_srq **srq)
{
	struct ibv_srq_init_attr init = { .attr.max_wr = group->options.value[RDMAC_OPT_SRQ_DEPTH],
					  .attr.max_sge =
						  group->options.value[RDMAC_OPT_RECV_SGE] };

	*srq = ibv_create_srq(pd->verbs.pd, &init);
	return *srq ? 0 : verbs_errno();
}

static int device_open_srq(struct group_device *device)
{
	return device->srq ? 0 : group_create_srq(device->group, device->pd, &device->srq);
}

static int device_open(struct rdmac_group *group, struct group_device *device)
{
	int error = channel_open(device->pd->device->context, &device->channel);

	if (error)
		return error;
	group_lock_keeping_fast_paths(group);
	error = group->epoll < 0 ? 0 : epoll_listen(group->epoll, device->channel->fd);
	if (!error)
		list_append(&group->devices, &device->node);
	group_unlock(group);
	return error;
}

static int group_device_get(struct rdmac_group *group, struct domain_pd *pd,
			    struct group_device **out)
{
	struct group_device *device;
	int error;

	list_each(known, &group->devices, struct group_device, node)
		if (known->pd == pd) {
			*out = known;
			return 0;
		}
	device = calloc(1, sizeof(*device));
	if (!device)
		return -ENOMEM;
	device->pd = pd;
	device->group = group;
	list_init(&device->node);
	list_init(&device->pd_node);
	error = device_open(group, device);
	if (error) {
		device_free(device);
		return error;
	}
	list_append(&pd->group_devices, &device->pd_node);
	*out = device;
	return 0;
}

static struct shard *shard_with_room(struct rdmac_group *group, const struct group_device *device,
				     unsigned int slots, unsigned int shared)
{
	struct shard *found = NULL;

	group_lock_keeping_fast_paths(group); /* polling reorders the list */
	list_each(shard, &group->shards, struct shard, node)
		if (!found && shard->device == device && shard->room >= slots &&
		    shard->shared >= shared)
			found = shard;
	group_unlock(group);
	return found;
}

static int shard_get(struct rdmac_lease *generation, struct group_device *device,
		     unsigned int slots)
{
	struct rdmac_group *group = generation->group;
	/* Every receive of an SRQ could complete on this one shard. */
	unsigned int shared = group->shared_receives +
			      (device->srq ? group->options.value[RDMAC_OPT_SRQ_DEPTH] : 0);
	unsigned int most = device->pd->device->cq_size_max;
	unsigned int size = MAX(2 * device->last_shard_size + 1, SHARD_FIRST);
	unsigned int recent = group->private_queue ? 1 : RECENT_MEMBERS;
	struct shard *shard = shard_with_room(group, device, slots, shared);
	int error;

	if (shard) {
		generation->shard = shard;
		return 0;
	}
	if (shared + slots > most)
		return -EINVAL;
	/*
	 * Room for two QPs, because the old one keeps its reservation until the new one is ready.
	 */
	size = MIN(MAX(group->private_queue ? 0 : size, shared + 2 * slots), most);
	shard = calloc(1, sizeof(*shard) + recent * sizeof(struct rdmac_lease *));
	if (!shard)
		return -ENOMEM;
	generation_begin_command(generation);
	shard->cq = channel_create_cq(device->channel, size,
				      group->options.value[RDMAC_OPT_COMP_VECTOR]);
	error = shard->cq ? 0 : verbs_errno();
	generation_end_command(generation);
	if (error) {
		free(shard);
		return error;
	}
	ibv_req_notify_cq(shard->cq, 0);
	shard->device = device;
	shard->recent_mask = recent - 1;
	shard->room = size - shared;
	shard->shared = shared;
	device->last_shard_size = size;
	list_init(&shard->node);
	group_lock(group);
	list_append(&group->shards, &shard->node);
	group_unlock(group);
	generation->shard = shard;
	return 0;
}

static int choose_srq(struct rdmac_lease *generation, struct group_device *device,
		      struct ibv_qp_init_attr *attr)
{
	struct rdmac_group *group = generation->group;
	int error;

	if (generation->managed) {
		group->shared_receives = group->options.value[RDMAC_OPT_SRQ_DEPTH];
		return pool_srq_join(generation, attr);
	}
	error = device_open_srq(device);
	attr->srq = device->srq;
	return error;
}

int group_reserve(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr)
{
	unsigned int slots = attr->cap.max_send_wr + attr->cap.max_recv_wr + MARKERS;
	struct rdmac_group *group = generation->group;
	struct group_device *device;
	int error = group_device_get(group, generation->pd, &device);

	if (!error && group->options.value[RDMAC_OPT_SRQ_DEPTH])
		error = choose_srq(generation, device, attr);
	if (!error)
		error = shard_get(generation, device, slots);
	if (error)
		return error;
	assert(generation->shard->room >= slots);
	generation->shard->room -= slots;
	generation->slots = slots;
	attr->send_cq = attr->recv_cq = generation->shard->cq;
	return 0;
}

int group_join(struct rdmac_lease *generation)
{
	int error;

	group_lock(generation->group);
	error = table_add(&generation->shard->members, &generation->entry, generation,
			  &generation->info.qpn, sizeof(generation->info.qpn));
	group_unlock(generation->group);
	return error;
}

void group_leave(struct rdmac_lease *generation)
{
	group_lock(generation->group);
	if (generation->shard) {
		table_remove(&generation->shard->members, &generation->entry);
		generation->shard->room += generation->slots;
		*shard_recent(generation->shard, generation->info.qpn) = NULL;
	}
	attention_remove(generation->client, &generation->attention_node);
	group_unlock(generation->group);
}

static void unwatch(const struct group_device *device)
{
	if (device->group->epoll >= 0)
		epoll_ctl(device->group->epoll, EPOLL_CTL_DEL, device->channel->fd, NULL);
}

static void drop_device(struct group_device *device)
{
	struct rdmac_group *group = device->group;
	struct list shards;

	list_init(&shards);
	group_lock(group);
	list_each(shard, &group->shards, struct shard, node)
		if (shard->device == device)
			list_append(&shards, &shard->node);
	list_remove(&device->node);
	unwatch(device); /* a forked child's copy of the fd would keep it in the set */
	group_unlock(group);

	list_each(shard, &shards, struct shard, node) {
		assert(!shard->members.head);
		destroyer_add(device->pd->device->destroyer, destroy_cq, shard->cq);
		free(shard);
	}
	device_free(device);
}

void groups_unwatch_pd(const struct domain_pd *pd)
{
	list_each(device, &pd->group_devices, struct group_device, pd_node)
		unwatch(device);
}

bool groups_pin_pd(const struct domain_pd *pd)
{
	list_each(device, &pd->group_devices, struct group_device, pd_node)
		if (device->srq_pinned)
			return true;
	return false;
}

void groups_drop_pd(const struct domain_pd *pd)
{
	list_each(device, &pd->group_devices, struct group_device, pd_node)
		drop_device(device);
}

void group_destroy(struct rdmac_group *group)
{
	list_each(device, &group->devices, struct group_device, node)
		drop_device(device);
	if (group->epoll >= 0)
		close(group->epoll);
	receive_pool_free(group->receive_pool);
	notifier_close(&group->backlog_notifier);
	options_release(&group->options);
	list_remove(&group->node);
	free(group->backlog);
	free(group);
}

int group_new(struct rdmac *client, const struct rdmac_options *options, struct rdmac_group **out)
{
	struct rdmac_group *group;
	int error;

	if (options && options->group)
		return error_set(-EINVAL, "the options for a new group must not name a group");
	group = calloc(1, sizeof(*group));
	if (!group)
		return error_cannot(-ENOMEM, "create a group");
	error = options_hold(&group->options, options, client);
	if (error) {
		free(group);
		return error;
	}
	group->client = client;
	group->domain_named = options && options->domain;
	group->epoll = -1;
	list_init(&group->node);
	list_init(&group->devices);
	list_init(&group->shards);
	list_init(&group->ready);
	list_init(&group->open_fast_paths);
	list_append(&client->groups, &group->node);
	*out = group;
	return 0;
}

int group_new_private(struct rdmac_conn *conn, struct replay_queue *queue)
{
	struct rdmac_options options = {
		.domain = conn->options.domain,
		.value[RDMAC_OPT_COMP_VECTOR] = conn->options.value[RDMAC_OPT_COMP_VECTOR],
	};
	int error = group_new(conn->client, &options, &conn->options.group);

	if (!error)
		conn->options.group->private_queue = queue;
	return error;
}

void group_destroy_with_members(struct rdmac_group *group)
{
	list_each(shard, &group->shards, struct shard, node)
		while (shard->members.head)
			generation_destroy(shard->members.head->owner);
	group_destroy(group);
}

int rdmac_group_new(struct rdmac *client, const struct rdmac_options *options,
		    struct rdmac_group **group)
{
	int error = group ? client_enter(client) : ERROR_NULL();

	return error ? error : client_leave(client, group_new(client, options, group));
}

static bool has_lease(const struct shard *shard)
{
	for (const struct table_entry *entry = shard->members.head; entry; entry = entry->hh.next)
		if (((const struct rdmac_lease *)entry->owner)->leases)
			return true;
	return false;
}

static int group_free(struct rdmac_group *group)
{
	if (group->users)
		return error_set(-EBUSY,
				 "cannot free the group: a connection or listener still uses it");
	list_each(shard, &group->shards, struct shard, node)
		if (has_lease(shard))
			return error_set(-EBUSY,
					 "cannot free the group: a lease in it is still held");
	group_destroy_with_members(group);
	return 0;
}

int rdmac_group_free(struct rdmac_group *group)
{
	struct rdmac *client = group ? group->client : NULL;
	int error = group ? client_enter(client) : 0;

	return !group || error ? error : client_leave(client, group_free(group));
}

int group_check_srq(const struct rdmac_group *group)
{
	if (group->options.value[RDMAC_OPT_SRQ_DEPTH])
		return 0;
	return error_set(-EINVAL, "the group has no SRQ: create it with RDMAC_OPT_SRQ_DEPTH");
}

static int group_srq(struct rdmac_group *group, const char *name, struct ibv_srq **srq)
{
	struct group_device *device;
	struct domain_pd *pd;
	int error = group_check_srq(group);

	if (error)
		return error;
	error = domain_get_pd(group->options.domain, 0, name, &pd);
	if (!error)
		error = group_device_get(group, pd, &device);
	if (!error)
		error = device_open_srq(device);
	if (error)
		return error_cannot(error, "create an SRQ on %s", name);
	device->srq_pinned = true;
	*srq = device->srq;
	return 0;
}

int rdmac_group_srq(struct rdmac_group *group, const char *device, struct ibv_srq **srq)
{
	int error;

	if (!group || !device || !srq)
		return ERROR_NULL();
	error = client_enter(group->client);
	return error ? error : client_leave(group->client, group_srq(group, device, srq));
}

static int open_epoll(struct rdmac_group *group)
{
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	int error;

	if (epoll < 0)
		return -errno;
	error = epoll_listen(epoll, notifier_fd(&group->backlog_notifier));
	list_each(device, &group->devices, struct group_device, node)
		if (!error)
			error = epoll_listen(epoll, device->channel->fd);
	if (error)
		close(epoll);
	else
		group->epoll = epoll;
	return error;
}

static int make_fd(struct rdmac_group *group)
{
	int result = 0;

	group_lock(group);
	if (group->epoll < 0)
		result = open_epoll(group);
	result = result ? error_cannot(result, "create the group's fd") : group->epoll;
	group_unlock(group);
	return result;
}

int rdmac_group_fd(struct rdmac_group *group)
{
	if (!group)
		return ERROR_NULL();
	if (group->client->forked)
		return client_check(group->client);
	return group->epoll < 0 ? make_fd(group) : group->epoll;
}

bool group_take_events(struct rdmac_group *group)
{
	bool has_events;

	group_lock_keeping_fast_paths(group);
	atomic_store_explicit(&group->woken, false, memory_order_relaxed);
	has_events = group->backlog_notifier.set;
	if (group->has_room || group->wake_requested) {
		group->has_room = false;
		group->wake_requested = false;
		group_update_fd(group);
	}
	list_each(device, &group->devices, struct group_device, node)
		has_events |= channel_rearm(device->channel);
	group_unlock(group);
	return has_events;
}

/*
 * The CQ events that end a wait are left for the next call to take. The application thus reaches
 * its completions sooner, and no CQ is armed while it works. The fd stays readable until then.
 */
int rdmac_group_wait(struct rdmac_group *group, int timeout_ms)
{
	int epoll = rdmac_group_fd(group);
	struct epoll_event event;
	struct wait wait;

	if (epoll < 0)
		return epoll;
	if ((group->woken || !timeout_ms) && group_take_events(group))
		return 0;
	wait = wait_begin(timeout_ms);
	for (int left = timeout_ms; left; left = wait_left_ms(&wait)) {
		if (epoll_wait(epoll, &event, 1, left) <= 0)
			continue;
		if (event.events == EPOLLIN && !group->wake_requested) {
			atomic_store_explicit(&group->woken, true, memory_order_relaxed);
			return 0;
		}
		/* This uses up a wake. The channel of a removed device is always readable. */
		if (group_take_events(group))
			return 0;
	}
	return wait_expired(&wait, "completion arrived");
}

int rdmac_group_wake(struct rdmac_group *group)
{
	if (!group)
		return ERROR_NULL();
	if (group->client->forked)
		return client_check(group->client);
	group_lock_keeping_fast_paths(group);
	group->wake_requested = true;
	group_update_fd(group);
	group_unlock(group);
	return 0;
}
