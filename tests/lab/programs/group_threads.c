/*
 * lab-group-threads: several threads use a group whose managed connections share its receives. It
 * is built with the library under ThreadSanitizer.
 *
 *	lab-group-threads (--listen | HOST) PORT STALL_MS
 *
 * The dialler keeps registering a word with an iova, and sends its key. The listener WRITEs the key
 * into that word, and the dialler checks it and deregisters it. Both ends also send empty messages,
 * read their connections' counters, and wake their pollers. The dialler redials.
 *
 * A line on standard input aborts the connections while the threads still run, and ends it.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "say.h"

#define CONNS 3
#define POLLERS 2
#define RECEIVES 128
#define BATCH 4
#define WORDS 65536
#define FIRST_IOVA ((uint64_t)1 << 40)

/* Relaxed, so that they give the sanitizer no order that the library does not give itself. */
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)
#define GET(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define SET(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

struct offer {
	uint32_t index, key;
};

static struct rdmac *client;
static struct rdmac_group *group;
static struct rdmac_conn *conns[CONNS];

static struct offer inbox[RECEIVES];
static uint32_t inbox_key;
/* The word at each index is offered once. The array is aligned as its iovas are. */
static _Alignas(4096) uint32_t words[WORDS];
static atomic_bool is_written[WORDS];

static atomic_uint offered, posted, completed, keys_used[CONNS];
static atomic_bool stopping, senders_stopped;

static uint64_t iova_of(uint32_t index)
{
	return FIRST_IOVA + index * sizeof(*words);
}

static struct rdmac_conn_info info_of(struct rdmac_conn *conn)
{
	struct rdmac_conn_info info;

	must(rdmac_conn_info(conn, &info, sizeof(info)));
	return info;
}

static void post_receive(uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)&inbox[slot], sizeof(*inbox), inbox_key };
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

	must(rdmac_group_post_recv(group, &wr, NULL));
}

/* Returns false if the queue is full, or the connection is redialling or has closed. */
static bool post(struct rdmac_conn *conn, struct ibv_send_wr wr, const void *data, size_t size)
{
	struct ibv_sge sge = { (uintptr_t)data, size, 0 };
	int error;

	wr.sg_list = &sge;
	wr.num_sge = size != 0;
	wr.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
	error = rdmac_post_send(conn, &wr, NULL);
	if (error == -EINVAL)
		die(rdmac_last_error());
	ADD(posted, !error);
	return !error;
}

static void count_key(const struct rdmac_conn *conn)
{
	for (int i = 0; i < CONNS; i++)
		ADD(keys_used[i], conns[i] == conn);
}

/* Returns false if the peer has been replaced. Either peer may then have the offer. */
static bool await_write(struct rdmac_conn *conn, struct offer offer)
{
	uint32_t redials = info_of(conn).redials;
	bool is_sent = false;

	while (!GET(is_written[offer.index])) {
		if (GET(stopping) || info_of(conn).redials != redials)
			return false;
		is_sent = is_sent || post(conn, (struct ibv_send_wr){ .opcode = IBV_WR_SEND },
					  &offer, sizeof(offer));
		usleep(5000);
	}
	return true;
}

static void *offer_keys(void *conn)
{
	while (!GET(stopping)) {
		struct offer offer = { .index = ADD(offered, 1) };
		struct rdmac_mr *mr;

		if (offer.index >= WORDS)
			die("every word has been offered");
		must(rdmac_reg_mr_iova(rdmac_default_domain(client), &words[offer.index],
				       sizeof(*words), iova_of(offer.index),
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, &mr));
		offer.key = rdmac_mr_key(mr);
		if (!await_write(conn, offer))
			continue; /* rdmac_close() deregisters it */
		if (words[offer.index] != offer.key)
			die("a WRITE did not reach its word");
		rdmac_dereg_mr(mr);
		count_key(conn);
	}
	return NULL;
}

static void answer(struct rdmac_conn *conn, struct offer offer)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
				  .imm_data = offer.index,
				  .wr.rdma = { iova_of(offer.index), offer.key } };

	if (post(conn, wr, &offer.key, sizeof(offer.key)))
		count_key(conn);
	else if (rdmac_conn_state(conn) != RDMAC_CLOSED)
		die(rdmac_last_error());
}

static void take(struct rdmac_conn *conn, const struct ibv_wc *wc)
{
	if (!(wc->opcode & IBV_WC_RECV)) {
		ADD(completed, 1);
		return;
	}
	if (wc->status)
		die("a receive failed");
	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
		SET(is_written[wc->imm_data], true);
	else if (wc->byte_len)
		answer(conn, inbox[wc->wr_id]);
	post_receive(wc->wr_id);
}

/* Only a wake ends the last wait, so each poller wakes the next as it ends. */
static void *poll_group(void *unused)
{
	while (!GET(senders_stopped) || GET(completed) != GET(posted)) {
		struct rdmac_conn *from[BATCH];
		struct ibv_wc wc[BATCH];
		int count = must(rdmac_group_poll(group, BATCH, wc, from));

		for (int i = 0; i < count; i++)
			take(from[i], &wc[i]);
		if (!count)
			must(rdmac_group_wait(group, RDMAC_FOREVER));
	}
	must(rdmac_group_wake(group));
	return unused;
}

/* It leaves room in each send queue for the answers. */
static void *send_empty_messages(void *unused)
{
	for (unsigned int turn = 0; !GET(stopping); turn++) {
		struct rdmac_conn *conn = conns[turn % CONNS];

		if (info_of(conn).outstanding_sends < BATCH && GET(posted) - GET(completed) < 64)
			post(conn, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, NULL, 0);
		must(rdmac_group_wake(group));
		usleep(10000);
	}
	return unused;
}

/* Each number is the lowest of all connections. */
static void say_progress(void)
{
	unsigned int keys = UINT32_MAX, redials = UINT32_MAX, recoveries = UINT32_MAX, on_rxe1 = 1;

	for (int i = 0; i < CONNS; i++) {
		struct rdmac_conn_info info = info_of(conns[i]);

		keys = MIN(keys, GET(keys_used[i]));
		redials = MIN(redials, info.redials);
		recoveries = MIN(recoveries, info.recoveries);
		on_rxe1 &= !strcmp(info.device, "rxe1");
	}
	say("progress", "\"keys\": %u, \"recoveries\": %u, \"redials\": %u, \"on_rxe1\": %u", keys,
	    recoveries, redials, on_rxe1);
}

static void *tell_events(void *unused)
{
	while (!GET(stopping)) {
		struct rdmac_event *event;

		say_progress();
		if (rdmac_next_event(client, 100, &event))
			continue;
		say_event(event);
		rdmac_event_free(event);
	}
	return unused;
}

static void open_group(struct rdmac_options *options)
{
	struct rdmac_mr *mr;

	must(rdmac_options_set(options, RDMAC_OPT_SRQ_DEPTH, RECEIVES));
	must(rdmac_group_new(client, options, &group));
	must(rdmac_options_set_group(options, group));
	must(rdmac_reg_mr(rdmac_default_domain(client), inbox, sizeof(inbox),
			  IBV_ACCESS_LOCAL_WRITE, &mr));
	inbox_key = rdmac_mr_key(mr);
	for (int slot = 0; slot < RECEIVES; slot++)
		post_receive(slot);
}

static void accept_all(int port, const struct rdmac_options *options)
{
	struct rdmac_listener *listener;
	struct rdmac_request *request;

	must(rdmac_listen(client, port, options, &listener));
	say("listening", "\"port\": %d", port);
	for (int i = 0; i < CONNS; i++) {
		must(rdmac_next_request(listener, RDMAC_FOREVER, &request));
		must(rdmac_accept_start(request, NULL, &conns[i]));
	}
}

/* `host` is NULL for the listener. */
static void open_all(const char *host, int port, int stall_ms)
{
	struct rdmac_options *options;

	must(rdmac_open(&client));
	must(rdmac_options_new(&options));
	open_group(options);
	must(rdmac_options_set(options, RDMAC_OPT_MANAGED, 1));
	must(rdmac_options_set(options, RDMAC_OPT_INLINE_SIZE, sizeof(struct offer)));
	must(rdmac_options_set(options, RDMAC_OPT_STALL_MS, stall_ms));
	must(rdmac_options_set(options, RDMAC_OPT_REDIAL, host != NULL));
	if (!host)
		accept_all(port, options);
	for (int i = 0; host && i < CONNS; i++)
		must(rdmac_connect_start(client, host, port, options, &conns[i]));
	rdmac_options_free(options);
}

static pthread_t start(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument))
		die("cannot start a thread");
	return thread;
}

int main(int argc, char **argv)
{
	pthread_t pollers[POLLERS], others[CONNS + 2];
	const char *host;
	int count = 0;

	if (argc != 4)
		die("Usage: lab-group-threads (--listen | HOST) PORT STALL_MS");
	host = strcmp(argv[1], "--listen") ? argv[1] : NULL;
	open_all(host, atoi(argv[2]), atoi(argv[3]));
	for (int i = 0; i < POLLERS; i++)
		pollers[i] = start(poll_group, NULL);
	others[count++] = start(tell_events, NULL);
	others[count++] = start(send_empty_messages, NULL);
	for (int i = 0; host && i < CONNS; i++)
		others[count++] = start(offer_keys, conns[i]);

	getchar();
	for (int i = 0; i < CONNS; i++)
		rdmac_abort(conns[i]);
	SET(stopping, true);
	while (count)
		pthread_join(others[--count], NULL);
	SET(senders_stopped, true);
	must(rdmac_group_wake(group));
	for (int i = 0; i < POLLERS; i++)
		pthread_join(pollers[i], NULL);
	rdmac_close(client);
	return 0;
}
