/*
 * Programs whose library is a script of broker messages, for testing the daemon's side of adoption
 * alone. The script keeps to the protocol, and says that every step of a handshake has worked.
 *
 * Link with --wrap for io_client_send, io_client_close and io_client_alive.
 */
#pragma once

#include "tests/sim/rc.h"
#include "tests/sim/sockets.h"

struct program {
	struct list node, qps;
	struct host *host;
	struct identity identity;
	struct client *client; /* the daemon's, while there is a socket */
	bool welcomed;
	struct mailbox to_daemon, to_library;
	struct timer connect;
	struct fault listen_fault;
};

struct script_qp {
	struct list node;
	struct program *program;
	struct nic *nic;
	struct ibv_qp *verbs; /* NULL in a forged claim */

	/* What it announces. */
	struct end end;
	struct qp_claim claim;
	struct conn_params params;
	struct fault obstacle, fault;
	bool announced;

	/* What the daemon has told it. */
	bool matched, ready, exact;
	struct binding binding;
	uint32_t attempt, generation;
	struct fault closing, ending; /* of its own CLOSE, and of CLOSED */
	struct key_query key;
	unsigned int keys;
};

/* How many broker messages have been delivered, in either direction. */
extern unsigned long scripted_messages;

struct program *program_start(struct host *host, uint32_t uid);
void program_lose_socket(struct program *program);
void program_send(struct program *program, struct broker_message message);
void programs_end(void);

/* Creates a QP in the verbs model, which the kernel lists as that program's. */
struct script_qp *script_qp_new(struct program *program, unsigned int nic);
/* Makes the same claim as another QP, with no QP behind it. */
struct script_qp *script_qp_forge(struct program *program, const struct script_qp *model);
void script_qp_connect(struct script_qp *one, struct script_qp *other);
/* Sends ADOPT, or CONNECTION once it is matched. It does so again on each new socket. */
void script_qp_announce(struct script_qp *qp);
void script_qp_fail(struct script_qp *qp, struct fault fault);
void script_qp_close(struct script_qp *qp, struct fault why);
