/*
 * The raw-mode calls. A lease is a counted reference to a generation. Through it the application
 * gets the QP and CQs, waits for completions, and reports the ones that failed.
 */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "lib/client/conn.h"
#include "lib/client/error.h"
#include "lib/client/generation.h"
#include "lib/client/watch.h"

static int acquire(struct rdmac_conn *conn, int timeout_ms, struct rdmac_lease **lease)
{
	struct wait wait = wait_begin(timeout_ms);

	if (conn->managed)
		return error_set(-EINVAL,
				 "a managed connection has no QP to lease: use rdmac_post_send()");
	while (conn->state != RDMAC_READY || conn->current->failing) {
		if (conn->state == RDMAC_CLOSING || conn->state == RDMAC_CLOSED)
			return conn_error(conn);
		if (!wait_on(&wait, &conn->changed, &conn->client->lock))
			return wait_expired(&wait, "QP became ready");
	}
	conn->current->leases++;
	*lease = conn->current;
	return 0;
}

int rdmac_acquire(struct rdmac_conn *conn, int timeout_ms, struct rdmac_lease **lease)
{
	int error;

	if (!conn || !lease)
		return ERROR_NULL();
	error = client_enter(conn->client);
	return error ? error : client_leave(conn->client, acquire(conn, timeout_ms, lease));
}

void rdmac_release(struct rdmac_lease *lease)
{
	struct rdmac *client = lease ? lease->client : NULL;

	if (!lease || client_enter(client))
		return;
	if (lease->leases)
		lease->leases--;
	generation_collect(lease);
	client_leave(client, 0);
}

static bool usable(const struct rdmac_lease *lease)
{
	return lease && !lease->client->forked;
}

struct ibv_qp *rdmac_lease_qp(struct rdmac_lease *lease)
{
	return usable(lease) ? lease->qp : NULL;
}

struct ibv_cq *rdmac_lease_send_cq(struct rdmac_lease *lease)
{
	return usable(lease) ? lease->send_cq : NULL;
}

struct ibv_cq *rdmac_lease_recv_cq(struct rdmac_lease *lease)
{
	return usable(lease) ? lease->recv_cq : NULL;
}

struct ibv_pd *rdmac_lease_pd(struct rdmac_lease *lease)
{
	return usable(lease) ? lease->qp->pd : NULL;
}

const char *rdmac_lease_device(struct rdmac_lease *lease)
{
	return lease ? lease->pd->device->name : NULL;
}

uint32_t rdmac_lease_generation(struct rdmac_lease *lease)
{
	return lease ? lease->number : 0;
}

uint32_t rdmac_lease_mtu(struct rdmac_lease *lease)
{
	return lease ? lease->mtu : 0;
}

int rdmac_lease_report(struct rdmac_lease *lease, const struct ibv_wc *wc)
{
	int error;

	if (!lease || !wc)
		return ERROR_NULL();
	/* rdmac_group_poll() has already reported a group's failed completions. */
	if (wc->status == IBV_WC_SUCCESS || lease->group)
		return client_check(lease->client);
	error = client_enter(lease->client);
	if (error)
		return error;
	wc_summary_add(&lease->wc_summary, wc);
	lease->failing = true;
	watch_failure(lease);
	return client_leave(lease->client, 0);
}

static int channel_fd(struct rdmac_lease *lease)
{
	int error;

	if (!lease)
		return error_set(-EINVAL, "the lease is NULL");
	error = client_check(lease->client);
	if (error)
		return error;
	if (lease->group)
		return error_set(-EINVAL, "this connection is in a group: use rdmac_group_wait()");
	return lease->channel->fd;
}

static int over_fd(struct rdmac_lease *lease)
{
	int fd = lease->over_fd;

	if (fd >= 0)
		return fd;
	pthread_mutex_lock(&lease->client->lock);
	fd = notifier_fd(&lease->over_notifier);
	lease->over_fd = fd;
	return client_leave(lease->client, fd);
}

static int open_epoll(struct rdmac_lease *lease)
{
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	int error = epoll < 0 ? -errno : epoll_listen(epoll, lease->channel->fd);

	if (!error)
		error = epoll_listen(epoll, notifier_fd(&lease->over_notifier));
	if (!error)
		lease->epoll = epoll;
	else if (epoll >= 0)
		close(epoll);
	return error ? error_cannot(error, "create the lease's fd") : epoll;
}

int rdmac_lease_fd(struct rdmac_lease *lease)
{
	int fd = channel_fd(lease);

	if (fd < 0)
		return fd;
	pthread_mutex_lock(&lease->client->lock);
	return client_leave(lease->client, lease->epoll < 0 ? open_epoll(lease) : lease->epoll);
}

int rdmac_lease_wait(struct rdmac_lease *lease, int timeout_ms)
{
	struct pollfd fds[] = { { channel_fd(lease), POLLIN, 0 }, { -1, POLLIN, 0 } };
	struct wait wait = wait_begin(timeout_ms);

	if (fds[0].fd < 0)
		return fds[0].fd;
	if (timeout_ms) {
		fds[1].fd = over_fd(lease);
		if (fds[1].fd < 0)
			return fds[1].fd;
	}
	for (;;) {
		bool has_events;

		if (timeout_ms)
			poll(fds, ARRAY_SIZE(fds), wait_left_ms(&wait));
		has_events = channel_rearm(lease->channel);
		if (lease->over)
			return error_set(
				-ENOTCONN,
				"generation %u is over: poll once more, then release the lease",
				lease->number);
		if (has_events)
			return 0;
		if (!wait_left_ms(&wait))
			return wait_expired(&wait, "completion arrived");
	}
}
