/* Predicts whether rxe can route a CM message, and holds the ids that must wait. See cm_guard.h. */
#include "daemon/io/rdma/cm_guard.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/compat.h"
#include "lib/verbs/qp.h"

#define SOFT_ROCE_GIDS 1024

struct held_id {
	struct list node;
	struct rdma_cm_id *id;
};

static bool is_soft_roce(const struct rdma_cm_id *id)
{
	struct ibv_device_attr attr;

	return !ibv_query_device(id->verbs, &attr) && attr.vendor_id == SOFT_ROCE_VENDOR;
}

static bool device_is_removed(const struct rdma_cm_id *id)
{
	return access(id->verbs->device->dev_path, F_OK) && errno == ENOENT;
}

static bool port_is_down(const struct rdma_cm_id *id)
{
	struct ibv_port_attr attr;

	return !ibv_query_port(id->verbs, id->port_num, &attr) && attr.state != IBV_PORT_ACTIVE;
}

/* Returns the interface index of the id's source GID, 0 if the GID is gone, or -1 if unknown. */
static int source_interface(struct rdma_cm_id *id)
{
	struct ibv_gid_entry gids[SOFT_ROCE_GIDS];
	ssize_t count = ibv_query_gid_table(id->verbs, gids, SOFT_ROCE_GIDS, 0);
	struct address local;

	if (count < 0 || !address_from_socket(&local, rdma_get_local_addr(id)))
		return -1;
	for (ssize_t i = 0; i < count; i++)
		if (!memcmp(gids[i].gid.raw, local.bytes, sizeof(local.bytes)))
			return gids[i].ndev_ifindex;
	return 0;
}

/*
 * Once the id's GID has been removed, the kernel fails to make an address handle that has a flow
 * label, and so gives rxe nothing to send. Such an id must not be held either: the kernel would
 * repeat its unanswered request with the handle that it made earlier.
 */
static bool kernel_refuses_to_send(struct rdma_cm_id *id)
{
	return id->route.num_paths && id->route.path_rec->flow_label && !source_interface(id);
}

/* Connecting a UDP socket on the GID's interface does rxe's route lookup, and sends nothing. */
static bool lacks_route(struct rdma_cm_id *id)
{
	int interface = source_interface(id), fd;
	struct sockaddr_storage source;
	struct address local;
	socklen_t length;
	bool lacks;

	if (interface <= 0 || !address_from_socket(&local, rdma_get_local_addr(id)))
		return !interface;
	length = address_to_socket(&local, 0, &source);
	fd = socket(source.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return false;
	lacks = !setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &interface, sizeof(interface)) &&
		(bind(fd, (struct sockaddr *)&source, length) ||
		 connect(fd, rdma_get_peer_addr(id), length)) &&
		(errno == EADDRNOTAVAIL || errno == ENETUNREACH || errno == EHOSTUNREACH);
	close(fd);
	return lacks;
}

bool cm_guard_can_send(struct rdma_cm_id *id)
{
	return !is_soft_roce(id) || !(port_is_down(id) || lacks_route(id));
}

static bool can_destroy(struct rdma_cm_id *id)
{
	return cm_guard_can_send(id) || kernel_refuses_to_send(id) || device_is_removed(id);
}

void cm_guard_init(struct cm_guard *guard)
{
	list_init(&guard->held);
	guard->count = 0;
}

void cm_guard_destroy_id(struct cm_guard *guard, struct rdma_cm_id *id)
{
	bool hold = guard->count < CM_HELD_IDS_MAX && !can_destroy(id);
	struct held_id *held = hold ? calloc(1, sizeof(*held)) : NULL;

	if (!held) {
		rdma_destroy_id(id);
		return;
	}
	id->context = NULL;
	held->id = id;
	list_init(&held->node);
	list_append(&guard->held, &held->node);
	guard->count++;
}

static void destroy_held(struct cm_guard *guard, struct held_id *held)
{
	rdma_destroy_id(held->id);
	list_remove(&held->node);
	free(held);
	guard->count--;
}

void cm_guard_review(struct cm_guard *guard)
{
	list_each(held, &guard->held, struct held_id, node)
		if (can_destroy(held->id))
			destroy_held(guard, held);
}

void cm_guard_clear(struct cm_guard *guard)
{
	list_each(held, &guard->held, struct held_id, node)
		destroy_held(guard, held);
}
