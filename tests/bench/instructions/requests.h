/* The kinds of request whose instructions are counted, and chains of them. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#define BATCH_MAX 16
#define BUFFER_SIZE 64
#define ACCESS                                                                                     \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC)

struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	int sges;
	bool receives;
};

/* Every request is signalled. */
struct chains {
	bool receives;
	int batch;
	struct ibv_send_wr sends[BATCH_MAX];
	struct ibv_recv_wr recvs[BATCH_MAX];
};

/* The local buffer and the remote one. `keys` has theirs in the same order. */
extern uint64_t buffers[2][BUFFER_SIZE / sizeof(uint64_t)];

/* NULL if there is none. */
const struct operation *operation_named(const char *name);
/* Prints the usage line and the operations, and returns the exit status. */
int usage(const char *line);
void chains_fill(struct chains *chains, const struct operation *operation, int batch,
		 const uint32_t keys[2]);

/* The C library's locks are cheaper in a process that has never had a second thread. */
void become_threaded(void);
