/*
 * lab-verbs-cases: an ordinary verbs program with two RC QPs on rxe0, connected to each other.
 *
 * With the argument "srq", they share an SRQ.
 *
 * It prints "connected". Each line on its standard input then names a case, and is answered by one
 * line with what the verbs reported.
 */
#include <dirent.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "say.h"

#define GID_INDEX 1
#define QKEY 7
#define WAIT_MS 10000
#define QUIET_MS 200 /* for an event that should not come */
#define EVENTS_MAX 100
#define OVERSIZED ((size_t)64 << 20)
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_MW_BIND)

static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_comp_channel *channel;
static struct ibv_srq *srq;
static struct ibv_qp *sender, *receiver, *datagrams;
static struct ibv_ah *own_address;
static char memory[64];

static void *made(void *object)
{
	if (!object)
		die("cannot create a verbs object");
	return object;
}

static void check(int error)
{
	if (error)
		die("a verb failed");
}

static struct ibv_qp *create_qp(enum ibv_qp_type type)
{
	struct ibv_cq *cq = made(ibv_create_cq(pd->context, 16, NULL, channel, 0));
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .srq = srq, .cap = { 4, 4, 1, 1, 0 }, .qp_type = type
	};

	return made(ibv_create_qp(pd, &attr));
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *other)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = other->qp_num,
		.ah_attr = { .grh = { .sgid_index = GID_INDEX, .hop_limit = 1 },
			     .is_global = 1,
			     .port_num = 1 },
		.min_rnr_timer = 1,
		.timeout = 18,
		.retry_cnt = 6,
		.rnr_retry = 1,
	};

	check(ibv_query_gid(pd->context, 1, GID_INDEX, &attr.ah_attr.grh.dgid));
	check(ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	check(ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	check(ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void post_recv(uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)memory, length, mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	check(srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(receiver, &wr, &bad));
}

static void post_send(uint32_t lkey)
{
	struct ibv_sge sge = { (uintptr_t)memory, sizeof(memory), lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED };

	check(ibv_post_send(sender, &wr, &bad));
}

/* The status of the QP's next completion, or -1 if none comes. */
static int next_status(const struct ibv_qp *qp)
{
	struct ibv_wc wc;

	for (int64_t deadline = now_ms() + WAIT_MS; now_ms() < deadline; poll(NULL, 0, 1))
		if (ibv_poll_cq(qp->send_cq, 1, &wc) > 0)
			return (int)wc.status;
	return -1;
}

static bool take_cq_event(int timeout_ms)
{
	struct ibv_cq *cq;
	void *context;

	if (poll(&(struct pollfd){ channel->fd, POLLIN, 0 }, 1, timeout_ms) <= 0)
		return false;
	check(ibv_get_cq_event(channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	return true;
}

/* Earlier events are taken first. A fault may have left some. */
static int solicited_event(void)
{
	while (take_cq_event(0))
		continue;
	post_recv(sizeof(memory));
	check(ibv_req_notify_cq(receiver->recv_cq, 1));
	post_send(mr->lkey);
	return take_cq_event(WAIT_MS);
}

/* Arms the receiver's CQ after each event, and never polls it. Returns how many events come. */
static int rearm_without_polling(void)
{
	int count = 0;

	do
		check(ibv_req_notify_cq(receiver->recv_cq, 0));
	while (take_cq_event(QUIET_MS) && ++count < EVENTS_MAX);
	return count;
}

/* Polls one of the receiver's completions. Returns whether an event then comes. */
static int event_after_one_poll(void)
{
	check(next_status(receiver));
	return take_cq_event(WAIT_MS);
}

static int exchange(void)
{
	post_recv(sizeof(memory));
	post_send(mr->lkey);
	return next_status(sender);
}

static int short_receive(void)
{
	post_recv(1);
	post_send(mr->lkey);
	return next_status(receiver);
}

static int no_receive(void)
{
	post_send(mr->lkey);
	return next_status(sender);
}

static int bad_lkey(void)
{
	post_recv(sizeof(memory));
	post_send(~mr->lkey);
	return next_status(sender);
}

static int receiver_state(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	check(ibv_query_qp(receiver, &attr, IBV_QP_STATE, &init));
	return (int)attr.qp_state;
}

static int bind_window(void)
{
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { mr, (uintptr_t)memory, sizeof(memory), IBV_ACCESS_REMOTE_WRITE },
	};

	check(ibv_bind_mw(sender, made(ibv_alloc_mw(pd, IBV_MW_TYPE_1)), &bind));
	return next_status(sender);
}

static int oversized_region(void)
{
	void *pages = mmap(NULL, OVERSIZED, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return ibv_reg_mr(pd, pages, OVERSIZED, 0) ? 0 : errno;
}

/* Returns how many events of the type `counted` come first, or -1 if the wanted one does not. */
static int await_event(enum ibv_event_type wanted, const void *object, enum ibv_event_type counted,
		       int timeout_ms)
{
	struct pollfd fd = { pd->context->async_fd, POLLIN, 0 };
	struct ibv_async_event event;
	int count = 0;

	while (poll(&fd, 1, timeout_ms) > 0) {
		check(ibv_get_async_event(pd->context, &event));
		ibv_ack_async_event(&event);
		if (event.event_type == wanted && (!object || object == event.element.qp))
			return count;
		count += event.event_type == counted;
	}
	return -1;
}

static int port_errors(void)
{
	return await_event(IBV_EVENT_PORT_ACTIVE, NULL, IBV_EVENT_PORT_ERR, WAIT_MS);
}

static int fill_srq(void)
{
	for (int i = 0; i < 3; i++)
		post_recv(sizeof(memory));
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 3 }, IBV_SRQ_LIMIT);
}

/* Returns how many LAST_WQE_REACHED events have come before the limit's. */
static int reach_limit(void)
{
	post_send(mr->lkey);
	check(next_status(receiver) || next_status(sender));
	return await_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq, IBV_EVENT_QP_LAST_WQE_REACHED,
			   WAIT_MS);
}

/*
 * Returns how many QPs report their last WQE. Destroying an object waits until each of its events
 * has been acknowledged once.
 */
static int tear_down_within(int timeout_ms)
{
	struct ibv_qp *qps[] = { sender, receiver };
	int reported = 0;

	for (int i = 0; i < 2; i++) {
		check(ibv_modify_qp(qps[i], &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				    IBV_QP_STATE));
		reported += !await_event(IBV_EVENT_QP_LAST_WQE_REACHED, qps[i], IBV_EVENT_QP_FATAL,
					 timeout_ms);
		check(ibv_destroy_qp(qps[i]));
	}
	check(ibv_destroy_srq(srq) || ibv_dereg_mr(mr) || ibv_dealloc_pd(pd));
	return reported;
}

static int tear_down(void)
{
	return tear_down_within(WAIT_MS);
}

static int tear_down_soon(void)
{
	return tear_down_within(QUIET_MS);
}

/* By how many entries a CQ grows for a UD QP, in a context that has no RC QP. */
static int datagram_growth(void)
{
	struct ibv_context *other = made(ibv_open_device(pd->context->device));
	struct ibv_cq *cq = made(ibv_create_cq(other, 4, NULL, NULL, 0));
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1, 0 }, .qp_type = IBV_QPT_UD
	};
	int before = cq->cqe;

	made(ibv_create_qp(made(ibv_alloc_pd(other)), &attr));
	return cq->cqe - before;
}

static int add_datagram_qp(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = QKEY };
	struct ibv_ah_attr address = { .grh = { .sgid_index = GID_INDEX, .hop_limit = 1 },
				       .is_global = 1,
				       .port_num = 1 };
	struct ibv_sge sge = { (uintptr_t)memory, sizeof(memory), mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	check(ibv_query_gid(pd->context, 1, GID_INDEX, &address.grh.dgid));
	own_address = made(ibv_create_ah(pd, &address));
	datagrams = create_qp(IBV_QPT_UD);
	check(ibv_modify_qp(datagrams, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	check(ibv_modify_qp(datagrams, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	check(ibv_modify_qp(datagrams, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	return ibv_post_recv(datagrams, &wr, &bad);
}

static int post_datagram(uint32_t lkey, unsigned int flags)
{
	struct ibv_sge sge = { (uintptr_t)memory, 8, lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = flags,
					.wr.ud = { own_address, datagrams->qp_num, QKEY } };

	check(ibv_post_send(datagrams, &wr, &bad));
	return next_status(datagrams);
}

static int send_datagram(void)
{
	return post_datagram(mr->lkey, IBV_SEND_SIGNALED);
}

/* The send is not signalled, so the status is the receive's. */
static int receive_datagram(void)
{
	return post_datagram(mr->lkey, 0);
}

/* The receive has a bad lkey, and the same wr_id as the send. */
static int bad_datagram_receive(void)
{
	struct ibv_sge sge = { (uintptr_t)memory, sizeof(memory), ~mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	check(ibv_post_recv(datagrams, &wr, &bad));
	return receive_datagram();
}

static int bad_datagram(void)
{
	return post_datagram(~mr->lkey, IBV_SEND_SIGNALED);
}

static int add_pair(void)
{
	sender = create_qp(IBV_QPT_RC);
	receiver = create_qp(IBV_QPT_RC);
	connect_qp(sender, receiver);
	connect_qp(receiver, sender);
	return 0;
}

static int add_unconnected_qp(void)
{
	create_qp(IBV_QPT_RC);
	return 0;
}

static int open_files(void)
{
	DIR *folder = made(opendir("/proc/self/fd"));
	int count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static int end_main_thread(void)
{
	pthread_exit(NULL);
}

static const struct {
	const char *name;
	int (*run)(void);
} cases[] = {
#define CASE(name)                                                                                 \
	{                                                                                          \
#name "\n", name                                                                   \
	}
	CASE(solicited_event),
	CASE(short_receive),
	CASE(no_receive),
	CASE(bad_lkey),
	CASE(receiver_state),
	CASE(bind_window),
	CASE(oversized_region),
	CASE(add_pair),
	CASE(add_unconnected_qp),
	CASE(open_files),
	CASE(end_main_thread),
	CASE(port_errors),
	CASE(fill_srq),
	CASE(reach_limit),
	CASE(tear_down),
	CASE(add_datagram_qp),
	CASE(send_datagram),
	CASE(receive_datagram),
	CASE(bad_datagram),
	CASE(datagram_growth),
	CASE(tear_down_soon),
	CASE(exchange),
	CASE(rearm_without_polling),
	CASE(event_after_one_poll),
	CASE(bad_datagram_receive),
};

int main(int argc, char **argv)
{
	struct ibv_device **device = made(ibv_get_device_list(NULL));
	char line[64];

	while (strcmp(ibv_get_device_name(made(*device)), "rxe0") != 0)
		device++;
	pd = made(ibv_alloc_pd(made(ibv_open_device(*device))));
	mr = made(ibv_reg_mr(pd, memory, sizeof(memory), ACCESS));
	channel = made(ibv_create_comp_channel(pd->context));
	if (argc > 1 && !strcmp(argv[1], "srq"))
		srq = made(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } }));
	say("connected", "\"result\": %d", add_pair());
	while (fgets(line, sizeof(line), stdin))
		for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
			if (!strcmp(line, cases[i].name))
				say("answer", "\"result\": %d", cases[i].run());
	return 0;
}
