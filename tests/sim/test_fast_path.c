/*
 * Checks managed mode's fast path: which requests it takes, when it must stay closed, and that the
 * replay queue is correct after it has been used.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/sim/endpoints.h"

#define PARTS 3

static struct replay_queue *replay(void)
{
	return &ours->conn->managed->replay_queue;
}

/* Posts the chain, and returns whether the fast path took it and stayed open. */
static bool goes_by_fast_path(struct rdmac_conn *conn, struct ibv_send_wr *chain)
{
	bool was_open = fast_path_is_open(&conn->managed->replay_queue);
	struct fast_path_ring before = conn->fast_path.send;

	MUST(rdmac_post_send(conn, chain, NULL));
	return was_open && fast_path_is_open(&conn->managed->replay_queue) &&
	       conn->fast_path.send.first == before.first &&
	       conn->fast_path.send.tail > before.tail;
}

static int poll_ours(struct ibv_wc *wc)
{
	struct rdmac_group *group = replay()->group;

	return group->private_queue ? rdmac_poll(ours->conn, 1, wc)
				    : rdmac_group_poll(group, 1, wc, NULL);
}

static struct rdmac_group *share_a_group(void)
{
	struct rdmac_group *group;

	MUST(rdmac_group_new(ours->process.client, NULL, &group));
	MUST(rdmac_options_set_group(ours->options, group));
	return group;
}

/* Checks the replay queue's record of the sends. Each wr_id is the request's last PSN. */
static void check_replay_queue(uint32_t psn_next, uint32_t psn_done, uint64_t messages)
{
	struct replay_queue *replay = &ours->conn->managed->replay_queue;
	uint32_t unsignalled = 0;

	group_lock(replay->group);
	CHECK(replay->psn_next == psn_next && replay->messages == messages);
	CHECK(replay->psn_done - psn_done <= psn_next - psn_done);
	for (uint32_t index = replay->send.done; index != replay->send.tail; index++) {
		const struct send_request *request = send_at(replay, index);
		bool signalled = request->wr.send_flags & IBV_SEND_SIGNALED;

		CHECK(request->psn_end == request->wr_id);
		CHECK(signalled || !request_is(request, OPS_FETCHING));
		unsignalled = signalled ? 0 : unsignalled + 1;
	}
	CHECK(replay->unsignalled == unsignalled && unsignalled <= QUEUE / 2);
	group_unlock(replay->group);
}

static uint64_t wide_memory[2][625];
static uint32_t wide_keys[2];

/* Connects, looks up both rkeys, and leaves the fast path open. */
static void dial_for_every_shape(void)
{
	struct ibv_wc wc;

	for (int i = 0; i < 2; i++) {
		struct rdmac_mr *mr;

		MUST(rdmac_reg_mr(rdmac_default_domain(endpoints[i].process.client), wide_memory[i],
				  sizeof(wide_memory[i]), ACCESS | IBV_ACCESS_REMOTE_READ, &mr));
		wide_keys[i] = rdmac_mr_key(mr);
	}
	set_both(RDMAC_OPT_SEND_SGE, PARTS);
	set_both(RDMAC_OPT_RECV_SGE, PARTS);
	set_both(RDMAC_OPT_INLINE_SIZE, MODEL_INLINE);
	MUST(dial());
	for (int i = 0; i < 2; i++) {
		MUST(post(IBV_WR_RDMA_WRITE));
		world_run(SHORT_WAIT);
		CHECK(poll_ours(&wc) == 1 && !wc.status);
	}
	CHECK(fast_path_is_open(replay()));
}

/* Splits the first `length` bytes of that side's memory into SGEs at random. */
static int split(struct ibv_sge *sges, int parts, int side, uint32_t length)
{
	for (uint32_t i = 0, offset = 0; i < (uint32_t)parts; offset += sges[i++].length)
		sges[i] = (struct ibv_sge){
			(uintptr_t)wide_memory[side] + offset,
			i + 1 < (uint32_t)parts ? random_below(length - offset + 1)
						: length - offset,
			wide_keys[side],
		};
	return parts;
}

struct draft {
	struct ibv_send_wr wr;
	struct ibv_sge sges[PARTS + 1];
};

static struct ibv_send_wr *draft(struct draft *draft, enum ibv_wr_opcode opcode, unsigned int flags,
				 int parts, uint32_t length)
{
	draft->wr = (struct ibv_send_wr){ .sg_list = draft->sges,
					  .num_sge = split(draft->sges, parts, 0, length),
					  .opcode = opcode,
					  .send_flags = flags,
					  .wr.rdma = { (uintptr_t)wide_memory[1], wide_keys[1] } };
	if (OPS_ATOMIC >> opcode & 1)
		draft->wr.wr.atomic.rkey = wide_keys[1];
	return &draft->wr;
}

static int receive_in_parts(int parts)
{
	struct ibv_sge sges[PARTS];

	return rdmac_post_recv(
		theirs->conn,
		&(struct ibv_recv_wr){ .sg_list = sges,
				       .num_sge = split(sges, parts, 1, sizeof(wide_memory[1])) },
		NULL);
}

/* Makes a random request, and returns how many packets it has. */
static uint32_t draft_any(struct draft *any)
{
	enum ibv_wr_opcode opcode = random_below(IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
	bool atomic = OPS_ATOMIC >> opcode & 1, copied = opcode < IBV_WR_RDMA_READ && chance(30);
	int parts = atomic || chance(50) ? 1 : random_below(PARTS + 1);
	uint32_t length = random_below(copied ? MODEL_INLINE + 1 : sizeof(wide_memory[0]));

	length = atomic ? sizeof(uint64_t) : length * !!parts;
	draft(any, opcode, (chance(75) ? IBV_SEND_SIGNALED : 0) | (copied ? IBV_SEND_INLINE : 0),
	      parts, length);
	return MAX(howmany(length, ours->conn->current->mtu), 1);
}

static void fast_path_keeps_the_replay_queue_correct(void)
{
	uint32_t psn_next, psn_done, through_fast_path = 0;
	uint64_t messages = 0;
	struct ibv_wc wc;

	dial_for_every_shape();
	group_lock(replay()->group);
	psn_next = psn_done = replay()->psn_next;
	group_unlock(replay()->group);
	for (int round = 0; round < 400; round++) {
		const struct fast_path_ring *fast = &ours->conn->fast_path.send;
		uint32_t used = fast_path_is_open(replay())
					? (uint32_t)fast->tail - fast->head
					: replay()->send.tail - replay()->send.head;
		uint32_t count = 1 + random_below(2) * random_below(3);
		struct draft chain[3];

		count = MIN(count, QUEUE - used);
		while (rdmac_poll(theirs->conn, 1, &wc) == 1)
			CHECK(!wc.status);
		while (!receive_in_parts(1 + random_below(PARTS)))
			continue;
		for (uint32_t i = 0; i < count; i++) {
			psn_next += draft_any(&chain[i]);
			messages += OPS_MESSAGE >> chain[i].wr.opcode & 1;
			chain[i].wr.wr_id = psn_next;
			chain[i].wr.next = i + 1 < count ? &chain[i + 1].wr : NULL;
		}
		through_fast_path += count && goes_by_fast_path(ours->conn, &chain->wr);
		world_run(random_below(2) ? 0 : MSEC);
		for (int polls = random_below(8); polls-- && poll_ours(&wc) == 1;
		     psn_done = wc.wr_id)
			CHECK(!wc.status);
		if (!random_below(5))
			check_replay_queue(psn_next, psn_done, messages);
	}
	CHECK(through_fast_path > 30);
}

static void fast_path_in_a_shared_group_keeps_the_replay_queue_correct(void)
{
	share_a_group();
	fast_path_keeps_the_replay_queue_correct();
}

static void every_shape_goes_by_fast_path(void)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		unsigned int flags;
		int parts;
		uint32_t length;
	} shapes[] = {
		{ IBV_WR_SEND, IBV_SEND_INLINE, 1, MODEL_INLINE },
		{ IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, PARTS, MODEL_INLINE },
		{ IBV_WR_SEND_WITH_IMM, 0, PARTS, sizeof(wide_memory[0]) },
		{ IBV_WR_RDMA_WRITE_WITH_IMM, 0, 0, 0 },
		{ IBV_WR_RDMA_READ, 0, PARTS, sizeof(wide_memory[0]) },
		{ IBV_WR_RDMA_READ, IBV_SEND_FENCE, 1, 1 },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 1, 8 },
	};
	struct draft one;
	struct ibv_wc wc;

	dial_for_every_shape();
	/* The next receive then takes the slow path, and the fast path counts from after it. */
	group_lock(theirs->conn->options.group);
	group_unlock(theirs->conn->options.group);
	MUST(receive_in_parts(1));
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		MUST(receive_in_parts(PARTS));
		CHECK(theirs->conn->fast_path.recv.tail - theirs->conn->fast_path.recv.first ==
		      i + 1);
		CHECK(goes_by_fast_path(ours->conn, draft(&one, shapes[i].opcode,
							  shapes[i].flags | IBV_SEND_SIGNALED,
							  shapes[i].parts, shapes[i].length)));
		world_run(10 * MSEC);
		CHECK(poll_ours(&wc) == 1 && !wc.status);
	}
}

/* Two READs or two inline SENDs of `length` bytes, each from a place of its own, and then `last`.
 */
static struct ibv_send_wr *draft_run(struct draft run[2], bool reads, uint32_t length,
				     struct ibv_send_wr *last)
{
	for (size_t i = 0; i < 2; i++) {
		draft(&run[i], reads ? IBV_WR_RDMA_READ : IBV_WR_SEND,
		      IBV_SEND_SIGNALED | (reads ? 0 : IBV_SEND_INLINE), 1, length);
		run[i].sges->addr += i * length;
		run[i].wr.wr.rdma.remote_addr += i * length;
		run[i].wr.next = i ? last : &run[1].wr;
	}
	return &run->wr;
}

static void chain_that_begins_with_a_run_may_end_with_any_shape(void)
{
	dial_for_every_shape();
	for (int round = 0; round < 8; round++) {
		bool reads = round & 1;
		uint8_t *from = (uint8_t *)wide_memory[reads], *to = (uint8_t *)wide_memory[!reads];
		uint32_t length = 1 + random_below(MODEL_INLINE);
		struct draft run[2], last;

		for (uint32_t i = 0; i < 2 * length; i++) {
			from[i] = 1 + random_below(254);
			to[i] = 0;
		}
		for (size_t i = 0; i < 2 && !reads; i++) {
			struct ibv_sge sge = { (uintptr_t)to + i * length, length, wide_keys[1] };

			MUST(rdmac_post_recv(theirs->conn,
					     &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 },
					     NULL));
		}
		draft(&last, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, round & 2 ? PARTS : 1, 8);
		last.wr.wr.rdma.remote_addr += 2UL * length;
		CHECK(goes_by_fast_path(
			ours->conn, draft_run(run, reads, length, round & 4 ? &last.wr : NULL)));
		world_run(10 * MSEC);
		CHECK(!memcmp(from, to, 2UL * length) && from[2 * length - 1]);
		for (int left = round & 4 ? 3 : 2; left; left--) {
			struct ibv_wc wc;

			CHECK(poll_ours(&wc) == 1 && !wc.status);
		}
	}
}

static void inline_data_is_sent_again_from_the_fast_paths_copy(void)
{
	uint8_t *from = (uint8_t *)wide_memory[0], *to = (uint8_t *)wide_memory[1];
	uint8_t wanted[QUEUE][MODEL_INLINE + 1];
	struct draft one;

	dial_for_every_shape();
	for (uint32_t length = 0; length <= MODEL_INLINE;) {
		uint32_t generation = ours->conn->generation;

		memset(wanted, 0, sizeof(wanted));
		memset(to, 0, sizeof(wanted));
		rc_faults.packets_left = 0;
		for (size_t slot = 0; slot < QUEUE; slot++, length++) {
			uint32_t size = MIN(length, MODEL_INLINE);

			for (uint32_t i = 0; i < size; i++)
				from[i] = wanted[slot][i] = 1 + random_below(254);
			draft(&one, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE | IBV_SEND_SIGNALED,
			      chance(70) ? 1 : PARTS, size);
			for (int i = 0; i < one.wr.num_sge; i++)
				one.sges[i].lkey = 0;
			one.wr.wr.rdma.remote_addr += slot * sizeof(wanted[0]);
			CHECK(goes_by_fast_path(ours->conn, &one.wr));
			memset(from, 255, MODEL_INLINE);
		}
		world_run(MSEC);
		CHECK(!to[(QUEUE - 1) * sizeof(wanted[0])] && !to[sizeof(wanted[0])]);
		reconnect_abruptly(world.hosts);
		rc_faults.packets_left = -1;
		world_run(SECOND);
		EXPECT(ours, OK, OK, OK, OK, OK, OK, OK, OK);
		CHECK(ours->conn->generation > generation && !memcmp(to, wanted, sizeof(wanted)));
	}
}

static void bad_request_in_a_chain_is_refused_and_those_before_it_run(void)
{
	const unsigned int copied = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
	struct draft bad[10], good;

	dial_for_every_shape();
	draft(&bad[0], IBV_WR_SEND, copied, 1, MODEL_INLINE + 1);
	draft(&bad[1], IBV_WR_SEND, copied, PARTS, MODEL_INLINE + 1);
	draft(&bad[2], IBV_WR_RDMA_READ, copied, 1, 8);
	draft(&bad[3], IBV_WR_ATOMIC_CMP_AND_SWP, copied, 1, 8);
	draft(&bad[4], IBV_WR_ATOMIC_CMP_AND_SWP, IBV_SEND_SIGNALED, 1, 4);
	draft(&bad[5], IBV_WR_ATOMIC_CMP_AND_SWP, IBV_SEND_SIGNALED, 1, 8)->wr.atomic.remote_addr++;
	draft(&bad[6], IBV_WR_SEND, IBV_SEND_SIGNALED, PARTS + 1, 8);
	draft(&bad[7], IBV_WR_SEND, IBV_SEND_SIGNALED, 1, 8)->num_sge = -1;
	draft(&bad[8], IBV_WR_LOCAL_INV, IBV_SEND_SIGNALED, 1, 8);
	draft(&bad[9], IBV_WR_SEND, IBV_SEND_IP_CSUM, PARTS, 8);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		struct ibv_send_wr *refused = NULL;

		draft(&good, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, 1 + random_below(PARTS), 8)
			->next = &bad[i].wr;
		CHECK(fast_path_is_open(replay()));
		CHECK(rdmac_post_send(ours->conn, &bad[i].wr, NULL) == -EINVAL);
		CHECK(rdmac_post_send(ours->conn, &good.wr, &refused) == -EINVAL &&
		      refused == &bad[i].wr);
		EXPECT(ours, OK);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		struct ibv_send_wr *refused = NULL;
		struct draft run[2];

		for (int n = 0; n < 2 && !(i & 1); n++)
			MUST(receive_in_parts(1));
		CHECK(fast_path_is_open(replay()));
		CHECK(rdmac_post_send(ours->conn, draft_run(run, i & 1, 8, &bad[i].wr), &refused) ==
			      -EINVAL &&
		      refused == &bad[i].wr);
		EXPECT(ours, OK, OK);
		if (!(i & 1))
			EXPECT(theirs, OK, OK);
	}
	MUST(receive_in_parts(1));
	CHECK(rdmac_post_recv(theirs->conn,
			      &(struct ibv_recv_wr){ .sg_list = bad[6].sges, .num_sge = PARTS + 1 },
			      NULL) == -EINVAL);
}

static void fast_paths_of_a_group_outlast_each_others_posts_and_polls(void)
{
	struct rdmac_group *group = share_a_group();
	struct rdmac_conn *pair[2], *conns[QUEUE];
	struct ibv_wc wc[QUEUE];
	int seen[2] = { 0 };
	struct draft one;

	for (int i = 0; i < 2; i++) {
		dial_for_every_shape();
		pair[i] = ours->conn;
	}
	for (int i = 0; i < 2; i++) { /* the first has yet to look up the later key */
		MUST(rdmac_post_send(pair[0], draft(&one, IBV_WR_RDMA_WRITE, 0, 1, 8), NULL));
		MUST(rdmac_post_send(pair[1], &one.wr, NULL));
		world_run(SHORT_WAIT);
	}
	for (int i = 0; i < 2; i++)
		MUST(rdmac_post_send(pair[i], &one.wr, NULL));
	for (int i = 0; i < 6; i++) {
		draft(&one, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, 1, 8)->wr_id = i;
		CHECK(goes_by_fast_path(pair[i % 2], &one.wr));
	}
	/* An unsignalled READ must go through the replay queue. */
	CHECK(!goes_by_fast_path(pair[0], draft(&one, IBV_WR_RDMA_READ, 0, 1, 8)));
	world_run(SHORT_WAIT);
	CHECK(rdmac_poll(pair[1], 0, wc) == -EINVAL && rdmac_poll(pair[1], 1, wc) == -EINVAL);
	CHECK(rdmac_group_poll(group, QUEUE, wc, conns) == 6);
	for (int i = 0; i < 6; i++) {
		int which = conns[i] == pair[1];

		CHECK(conns[i] == pair[which] && !wc[i].status &&
		      wc[i].wr_id == (uint64_t)which + 2ULL * seen[which]++);
	}
	CHECK(fast_path_is_open(&pair[1]->managed->replay_queue));

	/* Free a connection while its fast path is open and a completion is in the CQ. */
	CHECK(goes_by_fast_path(pair[1], draft(&one, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, 1, 8)));
	world_run(SHORT_WAIT);
	rdmac_conn_free(pair[1]);
	CHECK(!rdmac_group_poll(group, QUEUE, wc, conns));
}

/* The model's channels have no events, so an eventfd stands in. */
static int events_read;
int __wrap_ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context);
int __wrap_ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
			    void **context UNUSED)
{
	eventfd_t count;

	events_read++;
	*cq = replay()->generation->shard->cq;
	return eventfd_read(channel->fd, &count);
}

static void sleep_leaves_the_fast_path_open_and_its_event_for_the_next(void)
{
	int fd = eventfd(0, EFD_NONBLOCK);

	dial_for_every_shape();
	replay()->generation->shard->device->channel->fd = fd;
	MUST(rdmac_poll_fd(ours->conn));
	CHECK(!rdmac_poll(ours->conn, 1, &(struct ibv_wc){ 0 }));
	for (int timeout_ms = RDMAC_FOREVER; timeout_ms <= 1; timeout_ms++) {
		events_read = 0;
		CHECK(!eventfd_write(fd, 1));
		CHECK(!rdmac_poll_wait(ours->conn, RDMAC_FOREVER) && !events_read);
		/* It must not sleep: a completion may have come while the CQ was not armed. */
		CHECK(!rdmac_poll_wait(ours->conn, timeout_ms) && events_read == 1);
	}
	CHECK(rdmac_poll_wait(ours->conn, 0) == -EAGAIN && fast_path_is_open(replay()));
	close(fd);
}

static void removed_device_that_is_pinned_ends_no_more_sleeps(void)
{
	struct pollfd news = { .events = POLLIN };
	struct nic *nic = world.hosts[0].nics;
	int fd = eventfd(1, EFD_NONBLOCK);

	dial_for_every_shape();
	replay()->generation->shard->device->channel->fd = fd;
	replay()->generation->pd->pinned = true;
	MUST(news.fd = rdmac_poll_fd(ours->conn));
	CHECK(poll(&news, 1, 0) == 1);
	nic->has_device = false;
	host_changed(nic->host);
	world_run(SECOND);
	CHECK(!rdmac_poll(ours->conn, 1, &(struct ibv_wc){ 0 }));
	CHECK(!poll(&news, 1, 0));
	close(fd);
}

static void run_until_reads_are_posted_again(void)
{
	for (int i = 0; ours->conn->generation < 2 || replay()->send.posted != replay()->send.tail;
	     i++) {
		CHECK(i < SECOND);
		world_run(1);
	}
}

static void send_that_ran_is_reported_after_reads_that_run_again(void)
{
	struct ibv_wc wc;

	rdmac_dereg_mr(theirs->mr);
	MUST(rdmac_reg_mr(rdmac_default_domain(theirs->process.client), theirs->memory,
			  sizeof(theirs->memory), ACCESS | IBV_ACCESS_REMOTE_READ, &theirs->mr));
	MUST(dial());
	receive(8);
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	rc_faults.acks_left = 0;
	MUST(post_flags(IBV_WR_RDMA_READ, 0));
	MUST(post(IBV_WR_RDMA_READ));
	MUST(post(IBV_WR_SEND));
	world_run(20 * MSEC);
	reconnect_abruptly(world.hosts);
	rc_faults.acks_left = -1;
	run_until_reads_are_posted_again();
	rc_faults.acks_left = 1; /* the first READ completes alone */
	world_run(MSEC);
	CHECK(!rdmac_poll(ours->conn, 1, &wc));
	rc_faults.acks_left = -1;
	EXPECT(theirs, OK);
	EXPECT(ours, OK, OK);
}

/* Stands for a second thread that runs while the first waits for the group's lock. */
static void (*other_thread)(void);
__typeof__(rdmac_post_send) __real_managed_post_send, __wrap_managed_post_send;
int __wrap_managed_post_send(struct rdmac_conn *conn, struct ibv_send_wr *wr,
			     struct ibv_send_wr **bad_wr)
{
	void (*run)(void) = other_thread;

	other_thread = NULL;
	if (run)
		run();
	return __real_managed_post_send(conn, wr, bad_wr);
}

static void post_half_a_queue(void)
{
	for (int i = 0; i < QUEUE / 2; i++)
		MUST(post_flags(IBV_WR_RDMA_WRITE, 0));
}

static void queue_of_unsignalled_sends_empties(void)
{
	MUST(dial());
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	post_half_a_queue();
	other_thread = post_half_a_queue;
	CHECK(post_flags(IBV_WR_RDMA_WRITE, 0) == -ENOMEM);
	world_run(10 * SECOND);
	expect(ours, __LINE__, (const int[]){ NO_MORE });
	MUST(post(IBV_WR_RDMA_WRITE));
}

static void room_that_no_completion_tells_of_ends_a_wait(void)
{
	MUST(dial());
	while (!post_flags(IBV_WR_RDMA_WRITE, 0))
		continue;
	CHECK(!replay()->group->backlog_notifier.set);
	expect(ours, __LINE__, (const int[]){ NO_MORE });
	CHECK(replay()->group->backlog_notifier.set);
	MUST(post(IBV_WR_RDMA_WRITE));
	EXPECT(ours, OK);
	CHECK(!replay()->group->backlog_notifier.set);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		fast_path_keeps_the_replay_queue_correct,
		fast_path_in_a_shared_group_keeps_the_replay_queue_correct,
		every_shape_goes_by_fast_path,
		chain_that_begins_with_a_run_may_end_with_any_shape,
		inline_data_is_sent_again_from_the_fast_paths_copy,
		bad_request_in_a_chain_is_refused_and_those_before_it_run,
		fast_paths_of_a_group_outlast_each_others_posts_and_polls,
		sleep_leaves_the_fast_path_open_and_its_event_for_the_next,
		removed_device_that_is_pinned_ends_no_more_sleeps,
		send_that_ran_is_reported_after_reads_that_run_again,
		queue_of_unsignalled_sends_empties,
		room_that_no_completion_tells_of_ends_a_wait,
		NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - the fast path keeps the replay queue correct");
	return 0;
}
