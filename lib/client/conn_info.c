/* rdmac_conn_info(): where a connection runs, and its counters. */
#include <string.h>

#include "lib/base/system.h"
#include "lib/client/managed/managed.h"

/* The struct of version 0.2 ends with this member. */
#define INFO_SIZE_MIN (offsetof(struct rdmac_conn_info, oldest_send_ms) + sizeof(uint64_t))

static void add_qp(struct rdmac_conn_info *info, const struct rdmac_conn *conn)
{
	const struct binding *binding = &conn->binding;

	TEXT_COPY(info->device, conn->current->pd->device->name);
	TEXT_COPY(info->peer_device, binding->peer_device);
	TEXT_COPY(info->local_address, address_format(&binding->local).text);
	TEXT_COPY(info->remote_address, address_format(&binding->remote).text);
	info->port_num = conn->port_num;
	info->qp_num = conn->current->info.qpn;
	info->mtu = conn->current->mtu;
	info->flags |= conn->stalled ? RDMAC_INFO_STALLED : 0;
}

static void add_requests(struct rdmac_conn_info *info, struct rdmac_conn *conn)
{
	struct queue_stats stats = stats_read(conn);

	info->flags |= RDMAC_INFO_COUNTED;
	info->sent_bytes = stats.sent_bytes;
	info->received_bytes = stats.received_bytes;
	info->outstanding_sends = stats.sends;
	info->outstanding_receives = stats.receives;
	info->oldest_send_ms = stats.oldest_ms;
}

static struct rdmac_conn_info describe(struct rdmac_conn *conn)
{
	usec_t down_now = conn->state == RDMAC_RECOVERING ? system_now() - conn->down_since : 0;
	struct rdmac_conn_info info = {
		.state = conn_public_state(conn),
		.generation = conn->generation,
		.recoveries = conn->recoveries,
		.redials = conn->redials,
		.down_ms = (conn->down_time + down_now) / MSEC,
	};

	if (conn->state == RDMAC_READY || conn->state == RDMAC_CLOSING)
		add_qp(&info, conn);
	if (conn->managed)
		add_requests(&info, conn);
	return info;
}

int rdmac_conn_info(struct rdmac_conn *conn, struct rdmac_conn_info *info, size_t size)
{
	struct rdmac_conn_info own;
	int error;

	if (!conn || !info)
		return ERROR_NULL();
	if (size < INFO_SIZE_MIN)
		return error_set(-EINVAL, "rdmac_conn_info: the size must be at least %zu, not %zu",
				 INFO_SIZE_MIN, size);
	error = client_enter(conn->client);
	if (error)
		return error;
	own = describe(conn);
	memset(info, 0, size);
	memcpy(info, &own, MIN(size, sizeof(own)));
	return client_leave(conn->client, 0);
}
