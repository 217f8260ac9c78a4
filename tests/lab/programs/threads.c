/*
 * lab-threads: several threads post to and poll one managed connection at once, and register
 * memory as they go. It is built with the library under ThreadSanitizer.
 *
 *	lab-threads (--listen | HOST) PORT
 *
 * The listener's connection is in a shared group.
 * These lines on standard input concern one spare region of memory:
 *
 *	register, deregister	call the library in a new thread
 *	hold register		keep the next call into verbs of that kind from returning
 *	hold deregister
 *	continue		let it return
 *
 * Any other line stops the posting, and the one after it closes the connection.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pairing.h"
#include "say.h"

#define POSTERS 3
#define POLLERS 2
#define RECEIVES 128

static struct pairing pair;
static uint64_t target;

/* Relaxed, so that they give the sanitizer no order that the library does not give itself. */
static atomic_ulong posted, completed, received, sum_sent, sum_received;
static atomic_bool stopping, closed;
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)
#define GET(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

enum hold {
	HOLD_NOTHING,
	HOLD_REGISTER,
	HOLD_DEREGISTER,
};

static uint64_t spare;
static struct rdmac_mr *_Atomic spare_mr;
static _Atomic enum hold holding;

static void hold(enum hold call, const void *address)
{
	if (address != &spare || GET(holding) != call)
		return;
	say("held", "\"call\": \"%s\"", call == HOLD_REGISTER ? "register" : "deregister");
	while (GET(holding) == call)
		usleep(10000);
}

/* The library is built in, so it calls these two, and they call libibverbs. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	__typeof__(ibv_reg_mr_iova2) *real = dlsym(RTLD_NEXT, __func__);

	hold(HOLD_REGISTER, addr);
	return real(pd, addr, length, iova, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	__typeof__(ibv_dereg_mr) *real = dlsym(RTLD_NEXT, __func__);

	hold(HOLD_DEREGISTER, mr->addr);
	return real(mr);
}

static void *register_spare(void *unused)
{
	struct rdmac_mr *mr;
	uint32_t key;

	must(rdmac_reg_mr(rdmac_default_domain(pair.client), &spare, sizeof(spare), 0, &mr));
	key = rdmac_mr_key(mr); /* another thread may free the region once it is published */
	spare_mr = mr;
	say("registered", "\"key\": %u", key);
	return unused;
}

static void *deregister_spare(void *unused)
{
	say("deregistering", "\"key\": %u", rdmac_mr_key(spare_mr));
	rdmac_dereg_mr(spare_mr);
	say("deregistered", "\"while_held\": %d", GET(holding) != HOLD_NOTHING);
	return unused;
}

/* Runs a command about the spare region. Returns false for any other line. */
static bool obey(const char *line)
{
	bool registers = !strcmp(line, "register\n");
	pthread_t thread;

	if (registers || !strcmp(line, "deregister\n")) {
		if (pthread_create(&thread, NULL, registers ? register_spare : deregister_spare,
				   NULL))
			die("cannot start a thread");
		pthread_detach(thread);
		return true;
	}
	if (!strcmp(line, "hold register\n"))
		holding = HOLD_REGISTER;
	else if (!strcmp(line, "hold deregister\n"))
		holding = HOLD_DEREGISTER;
	else if (!strcmp(line, "continue\n"))
		holding = HOLD_NOTHING;
	else
		return false;
	say("holding", "\"call\": %d", GET(holding));
	return true;
}

static void post_receive(void)
{
	struct ibv_sge sge = { (uintptr_t)&target, sizeof(target), pair.own.key };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };

	if (rdmac_post_recv(pair.conn, &wr, NULL) && rdmac_conn_state(pair.conn) != RDMAC_CLOSED)
		die(rdmac_last_error());
}

static void *post(void *unused)
{
	uint64_t value = 0;

	while (!GET(stopping)) {
		/* Most take the fast path. On Soft-RoCE a fenced request closes it. */
		unsigned int flags =
			(value % 4 ? 0 : IBV_SEND_INLINE) | (value % 15 ? 0 : IBV_SEND_FENCE);
		struct ibv_sge sge = { (uintptr_t)&target, sizeof(target), pair.own.key };
		struct ibv_send_wr wr = { .sg_list = &sge,
					  .num_sge = 1,
					  .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
					  .send_flags = IBV_SEND_SIGNALED | flags,
					  .imm_data = ++value * 2654435761U,
					  .wr.rdma = { pair.peer.address, pair.peer.key } };
		int error = rdmac_post_send(pair.conn, &wr, NULL);
		struct rdmac_mr *mr;

		if (error != -ENOMEM) {
			ADD(posted, !must(error));
			ADD(sum_sent, wr.imm_data);
			continue;
		}
		must(rdmac_reg_mr(rdmac_default_domain(pair.client), &value, sizeof(value), 0,
				  &mr));
		rdmac_dereg_mr(mr);
		usleep(20000);
	}
	return unused;
}

/* Polls, and sleeps if there is no completion. Returns an error after the close. */
static int poll_or_sleep(int most, struct ibv_wc *wc)
{
	int count;

	if (!pair.group) {
		count = rdmac_poll(pair.conn, most, wc);
		if (!count)
			rdmac_poll_wait(pair.conn, RDMAC_FOREVER);
		return count;
	}
	count = rdmac_group_poll(pair.group, most, wc, NULL);
	if (!count && rdmac_group_wait(pair.group, 100) == -ETIMEDOUT && GET(closed))
		return -1;
	return count;
}

static void *take(void *unused)
{
	struct ibv_wc wc[4];
	int count;

	while ((count = poll_or_sleep(4, wc)) >= 0) {
		for (int i = 0; i < count; i++) {
			bool is_receive = wc[i].opcode & IBV_WC_RECV;

			ADD(*(is_receive ? &received : &completed), !wc[i].status);
			if (is_receive && !wc[i].status) {
				ADD(sum_received, wc[i].imm_data);
				post_receive();
			}
		}
	}
	return unused;
}

static void *tell_events(void *unused)
{
	struct rdmac_event *event;
	int error;

	while (!(error = rdmac_conn_next_event(pair.conn, 100, &event)) || error == -ETIMEDOUT) {
		say("progress", "\"outstanding\": %ld, \"received\": %lu",
		    (long)(GET(posted) - GET(completed)), GET(received));
		if (error)
			continue;
		say_event(event);
		rdmac_event_free(event);
	}
	closed = true;
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[POSTERS + POLLERS + 1];
	char line[32];

	if (argc != 3)
		die("Usage: lab-threads (--listen | HOST) PORT");
	pair = pair_up(argv[1], atoi(argv[2]), &target, sizeof(target), argv[1][0] == '-');
	for (int i = 0; i < RECEIVES; i++)
		post_receive();
	for (int i = 0; i <= POSTERS + POLLERS; i++)
		if (pthread_create(&threads[i], NULL,
				   i < POSTERS		   ? post
				   : i < POSTERS + POLLERS ? take
							   : tell_events,
				   NULL))
			die("cannot start a thread");
	while (fgets(line, sizeof(line), stdin) && obey(line))
		continue;
	stopping = true;
	for (int i = 0; i < POSTERS; i++)
		pthread_join(threads[i], NULL);
	say("stopped", "\"posted\": %lu", GET(posted));
	if (fgets(line, sizeof(line), stdin))
		must(rdmac_disconnect(pair.conn, RDMAC_FOREVER));
	for (int i = POSTERS; i <= POSTERS + POLLERS; i++)
		pthread_join(threads[i], NULL);
	say("totals",
	    "\"posted\": %lu, \"completed\": %lu, \"received\": %lu, \"sum_sent\": %lu, \"sum_received\": %lu",
	    GET(posted), GET(completed), GET(received), GET(sum_sent), GET(sum_received));
	rdmac_close(pair.client);
	return 0;
}
