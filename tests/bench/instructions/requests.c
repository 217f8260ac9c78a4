/* See requests.h. */
#include "tests/bench/instructions/requests.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/util.h"
#include "tests/bench/die.h"

static const struct operation operations[] = {
	{ "send", IBV_WR_SEND, 0, 1, false },
	{ "inline", IBV_WR_SEND, IBV_SEND_INLINE, 1, false },
	{ "gather", IBV_WR_SEND, 0, 2, false },
	{ "write", IBV_WR_RDMA_WRITE, 0, 1, false },
	{ "read", IBV_WR_RDMA_READ, 0, 1, false },
	{ "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 1, false },
	{ "receive", IBV_WR_SEND, 0, 1, true },
	{ "scatter", IBV_WR_SEND, 0, 2, true },
};

uint64_t buffers[2][BUFFER_SIZE / sizeof(uint64_t)];

const struct operation *operation_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		if (!strcmp(operations[i].name, name))
			return &operations[i];
	return NULL;
}

int usage(const char *line)
{
	fprintf(stderr, "Usage: %s\nOperations:", line);
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		fprintf(stderr, " %s", operations[i].name);
	fputc('\n', stderr);
	return 2;
}

/* An atomic has 8 bytes, and every other request 64. */
void chains_fill(struct chains *chains, const struct operation *operation, int batch,
		 const uint32_t keys[2])
{
	bool atomic = operation->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	uint32_t part = atomic ? (int)sizeof(uint64_t) : BUFFER_SIZE / operation->sges;
	static struct ibv_sge sges[2];

	for (int i = 0; i < operation->sges; i++)
		sges[i] =
			(struct ibv_sge){ (uintptr_t)buffers[0] + (size_t)i * part, part, keys[0] };
	for (int i = 0; i < batch; i++) {
		bool last = i + 1 == batch;

		chains->sends[i] = (struct ibv_send_wr){
			.wr_id = i,
			.next = last ? NULL : &chains->sends[i + 1],
			.sg_list = sges,
			.num_sge = operation->sges,
			.opcode = operation->opcode,
			.send_flags = IBV_SEND_SIGNALED | operation->flags,
			.wr.rdma = { (uintptr_t)buffers[1], keys[1] },
		};
		if (atomic)
			chains->sends[i].wr.atomic.rkey = keys[1];
		chains->recvs[i] = (struct ibv_recv_wr){ i, last ? NULL : &chains->recvs[i + 1],
							 sges, operation->sges };
	}
	chains->batch = batch;
	chains->receives = operation->receives;
}

static void *do_nothing(void *argument)
{
	return argument;
}

void become_threaded(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL))
		die("cannot start a thread");
}
