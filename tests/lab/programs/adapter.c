/*
 * For LD_PRELOAD. Makes Soft-RoCE behave like the adapter that LAB_ADAPTER names, as far as
 * tests/adapters/profiles.h describes it: its vendor id, its errors and flushes, its event for a
 * timeout, its rq_psn and its least ACK timeout. adapter_queue.c has the send queue.
 * LAB_VENDOR_ID gives it another vendor id than its own. It takes a memfd for a dma-buf.
 *
 * Posts and polls are inline calls, so they are replaced in context->ops. To add events, ppoll()
 * and epoll_ctl() are given an epoll fd in place of a context's async_fd, which covers that fd and
 * an eventfd. At exit, one line on standard error counts what was imitated.
 */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/base/util.h"
#include "tests/lab/programs/adapter_queue.h"

#define ACK_TIMEOUT_UNIT_NSEC 4096LL
#define REAL(function) ((__typeof__(function) *)dlvsym(RTLD_NEXT, #function, "IBVERBS_1.1"))
#define REAL_LIBC(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

struct context {
	struct list node;
	struct ibv_context *verbs;
	int added_fd, epoll;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list contexts = { &contexts, &contexts };
static unsigned long events_raised;

__attribute__((constructor)) static void choose_adapter(void)
{
	const char *name = getenv("LAB_ADAPTER");

	for (int i = 0; name && i < ADAPTER_COUNT; i++)
		if (!strcmp(adapters[i].name, name))
			adapter = &adapters[i];
	require(adapter, "LAB_ADAPTER must be mlx5, bnxt_re or irdma");
}

__attribute__((constructor)) static void read_kernel_version(void)
{
	struct utsname system;

	kernel_hangs_qps = !uname(&system) && !strncmp(system.release, "6.1.", 4);
}

__attribute__((destructor)) static void print_counts(void)
{
	fprintf(stderr,
		"adapter: {\"events\": %lu, \"finished_flushed\": %lu, \"atomics_behind\": %lu, \"fetches_behind_fence\": %lu}\n",
		events_raised, counts.finished_flushed, counts.atomics_behind,
		counts.fetches_behind_fence);
}

static struct context *context_of(const struct ibv_context *verbs)
{
	list_each(context, &contexts, struct context, node)
		if (context->verbs == verbs)
			return context;
	return NULL;
}

void raise_timeout_event(struct shadow_qp *qp)
{
	qp->event = EVENT_RAISED;
	events_raised++;
	eventfd_write(context_of(qp->verbs->context)->added_fd, 1);
}

void fail_real_qp(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	require(!REAL(ibv_modify_qp)(qp, &attr, IBV_QP_STATE), "Soft-RoCE refused to fail a QP");
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int error;

	pthread_mutex_lock(&lock);
	error = shadow_post(qp, wr, bad);
	pthread_mutex_unlock(&lock);
	return error;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	pthread_mutex_lock(&lock);
	count = shadow_poll(cq, count, wc);
	pthread_mutex_unlock(&lock);
	return count;
}

static int fd_to_watch(int fd)
{
	int watched = fd;

	pthread_mutex_lock(&lock);
	list_each(context, &contexts, struct context, node)
		if (context->verbs->async_fd == fd)
			watched = context->epoll;
	pthread_mutex_unlock(&lock);
	return watched;
}

EXPORTED int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
	return REAL_LIBC(epoll_ctl)(epfd, op, fd_to_watch(fd), event);
}

EXPORTED int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout,
		   const sigset_t *ss)
{
	struct pollfd *watched = allocate((nfds + 1) * sizeof(*watched));
	int result;

	for (nfds_t i = 0; i < nfds; i++)
		watched[i] = (struct pollfd){ fd_to_watch(fds[i].fd), fds[i].events, 0 };
	result = REAL_LIBC(ppoll)(watched, nfds, timeout, ss);
	for (nfds_t i = 0; i < nfds; i++)
		fds[i].revents = watched[i].revents;
	free(watched);
	return result;
}

static void add_to_epoll(int epoll, int fd)
{
	require(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }),
		"out of fds");
}

EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *verbs = REAL(ibv_open_device)(device);
	struct context *context;

	if (!verbs)
		return NULL;
	context = allocate(sizeof(*context));
	context->verbs = verbs;
	context->added_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	context->epoll = epoll_create1(EPOLL_CLOEXEC);
	add_to_epoll(context->epoll, verbs->async_fd);
	add_to_epoll(context->epoll, context->added_fd);

	pthread_mutex_lock(&lock);
	soft_roce = verbs->ops;
	verbs->ops.post_send = post_send;
	verbs->ops.poll_cq = poll_cq;
	list_init(&context->node);
	list_append(&contexts, &context->node);
	pthread_mutex_unlock(&lock);
	return verbs;
}

EXPORTED int ibv_close_device(struct ibv_context *context)
{
	struct context *own;

	pthread_mutex_lock(&lock);
	own = context_of(context);
	list_remove(&own->node);
	pthread_mutex_unlock(&lock);
	close(own->epoll);
	close(own->added_fd);
	free(own);
	return REAL(ibv_close_device)(context);
}

static bool take_added_event(const struct context *context, struct ibv_async_event *event)
{
	eventfd_t count;

	list_each(qp, &shadow_qps, struct shadow_qp, node) {
		if (qp->event != EVENT_RAISED || qp->verbs->context != context->verbs)
			continue;
		qp->event = EVENT_TAKEN;
		*event = (struct ibv_async_event){ .element.qp = qp->verbs,
						   .event_type = adapter->timeout_event };
		return true;
	}
	eventfd_read(context->added_fd, &count);
	return false;
}

EXPORTED int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	bool added;

	pthread_mutex_lock(&lock);
	added = take_added_event(context_of(context), event);
	pthread_mutex_unlock(&lock);
	return added ? 0 : REAL(ibv_get_async_event)(context, event);
}

/* Destroying a QP would wait for ever if it had more acknowledgements than real events. */
EXPORTED void ibv_ack_async_event(struct ibv_async_event *event)
{
	bool added = false;

	pthread_mutex_lock(&lock);
	if (adapter->timeout_raises && event->event_type == adapter->timeout_event) {
		struct shadow_qp *qp = shadow_of(event->element.qp);

		added = qp->event == EVENT_TAKEN;
		if (added)
			qp->event = EVENT_NONE;
	}
	pthread_mutex_unlock(&lock);
	if (!added)
		REAL(ibv_ack_async_event)(event);
}

EXPORTED int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	const char *vendor_id = getenv("LAB_VENDOR_ID");
	int error = REAL(ibv_query_device)(context, device_attr);

	device_attr->vendor_id = vendor_id ? strtoul(vendor_id, NULL, 0) : adapter->vendor_id;
	return error;
}

/* The pages stay pinned without the mapping, so the CPU cannot reach them, as with a GPU's. */
EXPORTED struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					  uint64_t iova, int fd, int access)
{
	void *mapping = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
	struct ibv_mr *mr;

	if (mapping == MAP_FAILED)
		return NULL;
	mr = ibv_reg_mr_iova2(pd, mapping, length, iova, access);
	munmap(mapping, length);
	return mr;
}

EXPORTED struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp *qp = REAL(ibv_create_qp)(pd, qp_init_attr);

	if (!qp)
		return NULL;
	pthread_mutex_lock(&lock);
	shadow_add(qp, qp_init_attr->cap.max_send_wr);
	pthread_mutex_unlock(&lock);
	return qp;
}

EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
	pthread_mutex_lock(&lock);
	shadow_remove(shadow_of(qp));
	pthread_mutex_unlock(&lock);
	return REAL(ibv_destroy_qp)(qp);
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct ibv_qp_attr changed = *attr;
	int error;

	if (changed.timeout) /* 0 means no limit */
		changed.timeout = MAX(changed.timeout, adapter->ack_timeout_min);
	error = REAL(ibv_modify_qp)(qp, &changed, attr_mask);
	pthread_mutex_lock(&lock);
	if (attr_mask & IBV_QP_RQ_PSN)
		shadow_of(qp)->first_rq_psn = attr->rq_psn;
	if ((attr_mask & IBV_QP_TIMEOUT) && (attr_mask & IBV_QP_RETRY_CNT) && changed.timeout)
		shadow_of(qp)->retry_duration =
			(attr->retry_cnt + 1) * (ACK_TIMEOUT_UNIT_NSEC << changed.timeout) / 1000;
	if ((attr_mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_ERR)
		shadow_move_to_error(shadow_of(qp));
	pthread_mutex_unlock(&lock);
	return error;
}

EXPORTED int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
			  struct ibv_qp_init_attr *init_attr)
{
	int error = REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);

	pthread_mutex_lock(&lock);
	if (adapter->initial_rq_psn)
		attr->rq_psn = shadow_of(qp)->first_rq_psn;
	pthread_mutex_unlock(&lock);
	return error;
}
