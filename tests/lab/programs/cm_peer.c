/*
 * lab-cm-peer connect|accept|reject ADDRESS PORT TEXT
 *
 * An ordinary librdmacm program, with nothing of ours in it. It sends TEXT as its private data,
 * prints what it got in hexadecimal, and stays connected until its input ends.
 */
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void must(int result, const char *what)
{
	if (!result)
		return;
	perror(what);
	exit(1);
}

static void report(const char *type, const struct rdma_cm_id *id)
{
	const struct rdma_conn_param *theirs = id->event ? &id->event->param.conn : NULL;

	printf("{\"type\": \"%s\", \"data\": \"", type);
	for (int i = 0; theirs && i < theirs->private_data_len; i++)
		printf("%02x", ((const unsigned char *)theirs->private_data)[i]);
	puts("\"}");
	fflush(stdout);
}

static void answer(struct rdma_cm_id *listener, const char *verb, struct rdma_conn_param *ours)
{
	struct rdma_cm_id *id;

	must(rdma_listen(listener, 1), "rdma_listen");
	report("listening", listener);
	must(rdma_get_request(listener, &id), "rdma_get_request");
	report("request", id);
	if (!strcmp(verb, "accept"))
		must(rdma_accept(id, ours), "rdma_accept");
	else
		must(rdma_reject(id, ours->private_data, ours->private_data_len), "rdma_reject");
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 } };
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	struct rdma_conn_param ours = { .retry_count = 6 };
	struct rdma_cm_id *id;

	if (argc != 5) {
		fputs("Usage: lab-cm-peer connect|accept|reject ADDRESS PORT TEXT\n", stderr);
		return 2;
	}
	ours.private_data = argv[4];
	ours.private_data_len = strlen(argv[4]);
	hints.ai_flags = strcmp(argv[1], "connect") ? RAI_PASSIVE : 0;
	must(rdma_getaddrinfo(argv[2], argv[3], &hints, &address), "rdma_getaddrinfo");
	must(rdma_create_ep(&id, address, NULL, &attr), "rdma_create_ep");
	if (hints.ai_flags)
		answer(id, argv[1], &ours);
	else if (!rdma_connect(id, &ours))
		report("accepted", id);
	else
		report(errno == ECONNREFUSED ? "rejected" : "failed", id);
	while (getchar() != EOF)
		continue;
	return 0;
}
