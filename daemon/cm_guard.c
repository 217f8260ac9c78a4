#include "daemon/cm_guard.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/verbs/qp.h"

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

/*
 * Once the id's GID has been removed, the kernel fails to make an address handle that has a flow
 * label, and so gives rxe nothing to send. The CM tells the GID index only from the arrival of a
 * request or a reply until a disconnect.
 */
static bool kernel_refuses_to_send(struct rdma_cm_id *id)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	struct ibv_gid_entry gid;
	int mask;

	return !rdma_init_qp_attr(id, &attr, &mask) && attr.ah_attr.grh.flow_label &&
	       ibv_query_gid_ex(id->verbs, id->port_num, attr.ah_attr.grh.sgid_index, &gid, 0) ==
		       ENODATA;
}

/* Connecting a UDP socket looks the route up as rxe does, and sends nothing. */
static bool lacks_route(struct rdma_cm_id *id)
{
	struct sockaddr_storage source;
	struct address local;
	socklen_t length;
	bool lacks;
	int fd;

	if (!address_from_socket(&local, rdma_get_local_addr(id)) || address_is_link_local(&local))
		return false;
	length = address_to_socket(&local, 0, &source);
	fd = socket(source.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return false;
	lacks = (bind(fd, (struct sockaddr *)&source, length) ||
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
