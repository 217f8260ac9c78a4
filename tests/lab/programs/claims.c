/*
 * lab-claims LOCAL REMOTE [QPN]
 *
 * Announces QPs of rxe0 to the daemon as rdmactl run would, and prints a "claimed" line for each.
 * They differ in which threads made them, because the kernel names a QP's thread and not its
 * process. With QPN, it only claims that QP, which is not its own. It then waits to be ended.
 */
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/protocol/broker.h"
#include "lib/verbs/device_id.h"

#define REMOTE_QPN 4242
#define GIDS_MAX 16

static struct broker_message adopt = { .type = BROKER_ADOPT,
				       .claim = { .remote_qpn = REMOTE_QPN, .mtu = 1024 },
				       .params.mode = MODE_ADOPTED,
				       .device = "rxe0",
				       .device_port = 1 };
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_qp *qp;
static pid_t last_thread;
static int broker;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	perror(what);
	exit(1);
}

static void tell_daemon(const struct broker_message *message)
{
	struct outbox outbox;

	outbox_init(&outbox, PACKET_MAX);
	require(!broker_queue(&outbox, message) && !outbox_flush(&outbox, broker), "send");
	outbox_clear(&outbox);
}

static void claim(const char *kind, uint32_t qpn, uint32_t remote_qpn)
{
	system_random(&adopt.end.id, sizeof(adopt.end.id));
	adopt.claim.qpn = qpn;
	adopt.claim.remote_qpn = remote_qpn;
	tell_daemon(&adopt);
	printf("{\"type\": \"claimed\", \"case\": \"%s\", \"id\": \"%s\", \"qpn\": %u}\n", kind,
	       id_format(&adopt.end.id).text, qpn);
	fflush(stdout);
}

static uint8_t local_gid_index(void)
{
	union ibv_gid gid;
	uint8_t index = 0;

	while (ibv_query_gid(context, 1, index, &gid) ||
	       memcmp(&gid, &adopt.claim.local, sizeof(gid)) != 0)
		require(++index < GIDS_MAX, "no such GID");
	return index;
}

static void *make_qp(void *unused UNUSED)
{
	struct ibv_cq *cq = ibv_create_cq(context, 2, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = REMOTE_QPN,
		.ah_attr = { .is_global = 1,
			     .port_num = 1,
			     .grh = { .sgid_index = local_gid_index(), .hop_limit = 1 } },
	};

	last_thread = syscall(SYS_gettid);
	memcpy(&attr.ah_attr.grh.dgid, &adopt.claim.remote, sizeof(attr.ah_attr.grh.dgid));
	pd = pd ? pd : ibv_alloc_pd(context);
	qp = cq && pd ? ibv_create_qp(pd, &init) : NULL;
	require(qp && !ibv_modify_qp(qp, &attr,
				     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					     IBV_QP_ACCESS_FLAGS),
		"INIT");
	attr.qp_state = IBV_QPS_RTR;
	require(!ibv_modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				       IBV_QP_MIN_RNR_TIMER),
		"RTR");
	return NULL;
}

static void claim_qp_of_exited_thread(const char *kind)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, make_qp, NULL) && !pthread_join(thread, NULL), kind);
	/* A join can return before the kernel has released the thread's id. */
	while (!syscall(SYS_tgkill, getpid(), last_thread, 0))
		usleep(1000);
	claim(kind, qp->qp_num, REMOTE_QPN);
}

static void *claim_and_stay(void *unused)
{
	make_qp(unused);
	claim("live_thread", qp->qp_num, REMOTE_QPN);
	/* A library that does not answer would be shown as frozen. */
	while (recv(broker, &(char){ 0 }, 1, 0) > 0)
		tell_daemon(&(struct broker_message){ .type = BROKER_AWAKE });
	pause();
	return NULL;
}

static void claim_own_qps(void)
{
	pthread_t thread;

	make_qp(NULL);
	claim("main_thread", qp->qp_num, REMOTE_QPN);
	claim("wrong_remote_qpn", qp->qp_num, REMOTE_QPN + 1);
	claim("no_such_qp", PSN_MASK, REMOTE_QPN);
	claim_qp_of_exited_thread("exited_thread");
	pd = NULL;
	claim_qp_of_exited_thread("exited_thread_with_its_own_pd");
	require(!pthread_create(&thread, NULL, claim_and_stay, NULL), "thread");
}

int main(int argc, char **argv)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	struct sockaddr_un address;

	require(argc >= 3 && address_parse(&adopt.claim.local, argv[1]) &&
			address_parse(&adopt.claim.remote, argv[2]),
		"usage");
	while (device && *device && !device_is(*device, 0, adopt.device))
		device++;
	context = device && *device ? ibv_open_device(*device) : NULL;
	require(context, adopt.device);
	adopt.device_id = device_id_of(*device);
	broker = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	require(!system_socket_address(&address, BROKER_SOCKET) &&
			!connect(broker, (struct sockaddr *)&address, sizeof(address)),
		"connect");
	tell_daemon(&(struct broker_message){ .type = BROKER_HELLO,
					      .version_min = BROKER_VERSION_MIN,
					      .version_max = BROKER_VERSION_MAX,
					      .token = getpid() });
	if (argc > 3)
		claim("foreign", strtoul(argv[3], NULL, 10), REMOTE_QPN);
	else
		claim_own_qps();
	pause();
	return 0;
}
