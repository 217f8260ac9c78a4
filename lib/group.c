#include "lib/group.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "lib/error.h"

#define SHARD_FIRST 1023U
#define MARKERS 2

static int listen_to(int epoll, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (fd < 0)
		return fd;
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static void device_free(struct group_device *device)
{
	if (device->srq)
		ibv_destroy_srq(device->srq);
	if (device->channel)
		ibv_destroy_comp_channel(device->channel);
	list_remove(&device->node);
	free(device);
}

static int device_open(struct rdmac_group *group, struct group_device *device)
{
	struct ibv_srq_init_attr srq = { .attr.max_wr = group->options.value[RDMAC_OPT_SRQ_DEPTH],
					 .attr.max_sge = group->options.value[RDMAC_OPT_RECV_SGE] };
	int error = channel_open(device->pd->device->context, &device->channel);

	if (error)
		return error;
	if (srq.attr.max_wr) {
		device->srq = ibv_create_srq(device->pd->verbs.pd, &srq);
		if (!device->srq)
			return verbs_errno();
	}
	return group->epoll < 0 ? 0 : listen_to(group->epoll, device->channel->fd);
}

static int device_get(struct rdmac_group *group, struct domain_pd *pd, struct group_device **out)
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
	list_init(&device->node);
	error = device_open(group, device);
	if (error) {
		device_free(device);
		return error;
	}
	list_append(&group->devices, &device->node);
	*out = device;
	return 0;
}

static int shard_get(struct rdmac_group *group, struct group_device *device, unsigned int slots,
		     struct shard **out)
{
	/* Every receive of the SRQ could complete on this one shard. */
	unsigned int shared = group->options.value[RDMAC_OPT_SRQ_DEPTH];
	unsigned int most = device->pd->device->cq_size_max;
	unsigned int size = MAX(2 * device->last_shard_size + 1, SHARD_FIRST);
	struct shard *shard;
	int error;

	list_each(known, &group->shards, struct shard, node)
		if (known->device == device && known->room >= slots) {
			*out = known;
			return 0;
		}
	if (shared + slots > most)
		return -EINVAL;
	size = MIN(MAX(size, shared + 2 * slots), most);
	shard = calloc(1, sizeof(*shard));
	if (!shard)
		return -ENOMEM;
	shard->cq = ibv_create_cq(device->pd->device->context, size, NULL, device->channel, 0);
	if (!shard->cq) {
		error = verbs_errno();
		free(shard);
		return error;
	}
	ibv_req_notify_cq(shard->cq, 0);
	shard->device = device;
	shard->room = size - shared;
	device->last_shard_size = size;
	list_init(&shard->node);
	list_append(&group->shards, &shard->node);
	*out = shard;
	return 0;
}

int group_reserve(struct rdmac_lease *generation, struct ibv_qp_init_attr *attr)
{
	unsigned int slots = attr->cap.max_send_wr + attr->cap.max_recv_wr + MARKERS;
	struct rdmac_group *group = generation->group;
	struct group_device *device;
	int error;

	pthread_mutex_lock(&group->lock);
	error = device_get(group, generation->pd, &device);
	if (!error)
		error = shard_get(group, device, slots, &generation->shard);
	if (!error) {
		generation->shard->room -= slots;
		generation->slots = slots;
		attr->send_cq = attr->recv_cq = generation->shard->cq;
		attr->srq = device->srq;
	}
	pthread_mutex_unlock(&group->lock);
	return error;
}

int group_join(struct rdmac_lease *generation)
{
	int error;

	pthread_mutex_lock(&generation->group->lock);
	error = table_add(&generation->shard->members, &generation->entry, generation,
			  &generation->info.qpn, sizeof(generation->info.qpn));
	pthread_mutex_unlock(&generation->group->lock);
	return error;
}

void group_leave(struct rdmac_lease *generation)
{
	if (!generation->shard)
		return;
	pthread_mutex_lock(&generation->group->lock);
	table_remove(&generation->shard->members, &generation->entry);
	generation->shard->room += generation->slots;
	list_remove(&generation->attention_node);
	pthread_mutex_unlock(&generation->group->lock);
}

void group_destroy(struct rdmac_group *group)
{
	list_each(shard, &group->shards, struct shard, node) {
		ibv_destroy_cq(shard->cq);
		free(shard);
	}
	list_each(device, &group->devices, struct group_device, node)
		device_free(device);
	if (group->epoll >= 0)
		close(group->epoll);
	notifier_close(&group->backlog_notifier);
	options_release(&group->options);
	pthread_mutex_destroy(&group->lock);
	list_remove(&group->node);
	free(group->backlog);
	free(group);
}

static int group_new(struct rdmac *client, const struct rdmac_options *options,
		     struct rdmac_group **out)
{
	struct rdmac_group *group;
	int error;

	if (options && options->group)
		return error_set(-EINVAL, "the options for a new group must not name a group");
	group = calloc(1, sizeof(*group));
	if (!group)
		return error_cannot(-ENOMEM, "make a group");
	error = options_hold(&group->options, options, client);
	if (error) {
		free(group);
		return error;
	}
	group->client = client;
	group->epoll = -1;
	pthread_mutex_init(&group->lock, NULL);
	list_init(&group->node);
	list_init(&group->devices);
	list_init(&group->shards);
	list_init(&group->attention);
	list_append(&client->groups, &group->node);
	*out = group;
	return 0;
}

int rdmac_group_new(struct rdmac *client, const struct rdmac_options *options,
		    struct rdmac_group **group)
{
	int error;

	if (!group)
		return ERROR_NULL();
	error = client_enter(client);
	return error ? error : client_leave(client, group_new(client, options, group));
}

static int group_free(struct rdmac_group *group)
{
	struct list *generations = &group->client->generations;

	if (group->users)
		return error_set(-EBUSY, "a connection or listener still uses the group");
	list_each(generation, generations, struct rdmac_lease, node)
		if (generation->group == group && generation->leases)
			return error_set(-EBUSY, "a lease in the group is still held");
	list_each(generation, generations, struct rdmac_lease, node)
		if (generation->group == group)
			generation_destroy(generation);
	group_destroy(group);
	return 0;
}

int rdmac_group_free(struct rdmac_group *group)
{
	struct rdmac *client = group ? group->client : NULL;
	int error = group ? client_enter(client) : 0;

	return !group || error ? error : client_leave(client, group_free(group));
}

static int group_srq(struct rdmac_group *group, const char *name, struct ibv_srq **srq)
{
	struct group_device *device;
	struct domain_pd *pd;
	int error;

	if (!group->options.value[RDMAC_OPT_SRQ_DEPTH])
		return error_set(-EINVAL, "the group was made without RDMAC_OPT_SRQ_DEPTH");
	error = domain_get_pd(group->options.domain, name, &pd);
	if (error)
		return error_cannot(error, "make a PD on that device");
	pthread_mutex_lock(&group->lock);
	error = device_get(group, pd, &device);
	pthread_mutex_unlock(&group->lock);
	if (error)
		return error_cannot(error, "make an SRQ on that device");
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
	error = listen_to(epoll, notifier_fd(&group->backlog_notifier));
	list_each(device, &group->devices, struct group_device, node)
		if (!error)
			error = listen_to(epoll, device->channel->fd);
	if (error)
		close(epoll);
	else
		group->epoll = epoll;
	return error;
}

int rdmac_group_fd(struct rdmac_group *group)
{
	int result;

	if (!group)
		return ERROR_NULL();
	result = client_check(group->client);
	if (result)
		return result;
	pthread_mutex_lock(&group->lock);
	if (group->epoll < 0)
		result = open_epoll(group);
	result = result ? error_cannot(result, "make the group's fd") : group->epoll;
	pthread_mutex_unlock(&group->lock);
	return result;
}

static bool take_news(struct rdmac_group *group)
{
	bool news;

	pthread_mutex_lock(&group->lock);
	news = group->backlog_notifier.set;
	list_each(device, &group->devices, struct group_device, node)
		news |= channel_rearm(device->channel);
	pthread_mutex_unlock(&group->lock);
	return news;
}

int rdmac_group_wait(struct rdmac_group *group, int timeout_ms)
{
	struct pollfd fd = { rdmac_group_fd(group), POLLIN, 0 };
	struct wait wait = wait_begin(timeout_ms);

	if (fd.fd < 0)
		return fd.fd;
	do {
		if (timeout_ms)
			poll(&fd, 1, wait_left_ms(&wait));
		if (take_news(group))
			return 0;
	} while (wait_left_ms(&wait));
	return wait_expired(&wait, "completion");
}
