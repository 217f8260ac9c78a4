/* Checks how many registrations a domain holds, and how many round trips their rkeys cost. */
#include <stdio.h>

#include "tests/sim/endpoints.h"

#define BURST 120

static uint64_t source[BURST], target[BURST];
static struct rdmac_mr *mrs[REGISTRATIONS_MAX], *source_mr;
static uint32_t registered;
static unsigned int lookups;

static struct rdmac_domain *domain_of(const struct endpoint *endpoint)
{
	return rdmac_default_domain(endpoint->process.client);
}

static int register_target(struct rdmac_mr **mr)
{
	return rdmac_reg_mr(domain_of(theirs), target, sizeof(target), ACCESS, mr);
}

static void register_up_to(uint32_t count)
{
	while (registered < count)
		MUST(register_target(&mrs[registered++]));
}

/* The test posts no READ, so a chain that begins with one is a lookup: one round trip. */
static int count_lookups(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	lookups += wr->opcode == IBV_WR_RDMA_READ;
	return rc_post_send(qp, wr, bad);
}

static void begin(void)
{
	registered = 0;
	set_both(RDMAC_OPT_SEND_DEPTH, BURST);
	MUST(rdmac_reg_mr(domain_of(ours), source, sizeof(source), 0, &source_mr));
	MUST(dial());
	ours->conn->current->qp->context->ops.post_send = count_lookups;
}

static void post_write(unsigned int word, uint32_t lkey, uint32_t rkey)
{
	struct ibv_sge sge = { (uintptr_t)&source[word], sizeof(uint64_t), lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { (uintptr_t)&target[word], rkey } };

	source[word] = target[word] + 1;
	MUST(rdmac_post_send(ours->conn, &wr, NULL));
}

static void post_burst(uint32_t first, uint32_t stride)
{
	lookups = 0;
	for (unsigned int i = 0; i < BURST; i++)
		post_write(i, rdmac_mr_key(source_mr), rdmac_mr_key(mrs[first + i * stride]));
}

static void expect_burst(void)
{
	struct ibv_wc wc[BURST];

	world_run(SECOND);
	CHECK(rdmac_poll(ours->conn, BURST, wc) == BURST);
	for (unsigned int i = 0; i < BURST; i++)
		CHECK(wc[i].status == OK && target[i] == source[i]);
}

/* Fills the send queue with WRITEs, one post for each. Returns how many lookups they needed. */
static unsigned int burst(uint32_t first, uint32_t stride)
{
	post_burst(first, stride);
	expect_burst();
	return lookups;
}

/* The first post looks its key up alone, and the other 119 need two lookups of 64. */
static void new_keys_share_their_round_trips(void)
{
	begin();
	register_up_to(NARROW_SLOTS - 1);
	CHECK(burst(0, 1) == 3);
	CHECK(burst(1000, 100) == 3);
	CHECK(burst(0, 1) == 0);
	post_burst(1000, 100);
	CHECK(ours->conn->fast_path.send.tail - ours->conn->fast_path.send.first >= BURST);
	expect_burst();
	CHECK(burst(15000, 0) == 1);
}

static void keys_that_replace_known_ones_share_them_too(void)
{
	begin();
	register_up_to(BURST);
	burst(0, 1);
	for (unsigned int i = 0; i < BURST; i++) {
		rdmac_dereg_mr(mrs[i]);
		MUST(register_target(&mrs[i]));
	}
	CHECK(burst(0, 1) == 3);
}

static void fault_at_any_packet_of_a_lookup_loses_nothing(void)
{
	begin();
	register_up_to(NARROW_SLOTS + 40 * BURST);
	for (int round = 0; round < 8; round++) {
		uint32_t generation = ours->conn->generation;

		*(chance(50) ? &rc_faults.packets_left : &rc_faults.acks_left) = random_below(240);
		post_burst(NARROW_SLOTS - 2000 + round, 40);
		world_run(20 * MSEC);
		reconnect_abruptly(world.hosts);
		rc_faults.packets_left = rc_faults.acks_left = -1;
		expect_burst();
		CHECK(ours->conn->generation > generation);
	}
}

static void adapter_loses_nothing_in_a_lookup(void)
{
	set_both(RDMAC_OPT_REPEAT_WRITES, 1); /* irdma cannot tell which WRITEs arrived */
	fault_at_any_packet_of_a_lookup_loses_nothing();
}

static void wide_keys_work_at_both_ends_and_after_a_failover(void)
{
	struct rdmac_mr *mr;

	begin();
	register_up_to(3 * NARROW_SLOTS);
	CHECK(burst(NARROW_SLOTS, 200) == 3); /* the first reads only the directory */
	for (uint32_t i = 0; i < NARROW_SLOTS; i++)
		MUST(rdmac_reg_mr(domain_of(ours), source, sizeof(source), 0, &source_mr));
	CHECK(key_is_wide(rdmac_mr_key(source_mr)));
	world.hosts[1].nics[0].silent = true;
	post_burst(0, 400);
	world_run(5 * SECOND);
	expect_burst();
	CHECK(!strcmp(ours->conn->binding.device, "rxe1"));

	/* Version 0.1 can use a narrow key, so those go first. */
	rdmac_dereg_mr(mrs[5]);
	rdmac_dereg_mr(mrs[NARROW_SLOTS]);
	MUST(register_target(&mr));
	CHECK(!key_is_wide(rdmac_mr_key(mr)));
}

static void unknown_wide_key_is_refused(void)
{
	uint32_t keys[] = { 0, key_first(NARROW_SLOTS + 999), key_first(KEY_SLOTS - 1) };

	begin();
	register_up_to(NARROW_SLOTS + 1);
	keys[0] = rdmac_mr_key(mrs[NARROW_SLOTS]);
	rdmac_dereg_mr(mrs[NARROW_SLOTS]);
	MUST(register_target(&mrs[NARROW_SLOTS]));
	post_write(0, rdmac_mr_key(source_mr), rdmac_mr_key(mrs[NARROW_SLOTS]));
	post_write(1, rdmac_mr_key(source_mr), keys[world.seed % ARRAY_SIZE(keys)]);
	post_write(2, rdmac_mr_key(source_mr), rdmac_mr_key(mrs[0]));
	EXPECT(ours, OK, IBV_WC_REM_ACCESS_ERR, RDMAC_WC_NOT_RUN);
	CHECK(ended(theirs, -EREMOTEIO) && !strstr(rdmac_last_error(), "upgrade"));
}

static void only_a_refused_key_of_an_old_peer_asks_for_an_upgrade(void)
{
	uint32_t lkey = rdmac_mr_key(ours->mr), rkey = rdmac_mr_key(theirs->mr);
	struct ibv_sge sge = { (uintptr_t)theirs->memory, 8, rkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .wr.rdma = { (uintptr_t)ours->memory, lkey + NARROW_SLOTS } };
	unsigned int fault = world.seed % 3;

	begin();
	register_up_to(NARROW_SLOTS);
	/* `theirs` has given out a wide key, and takes `ours` for version 0.1. */
	ours->conn->managed->replay_queue.peer_keys.slot_mask = ~KEY_WIDE;
	theirs->conn->managed->replay_queue.peer_keys.slot_mask = ~KEY_WIDE;
	if (fault == 0) /* the wide key; then a bad lkey there, and a bad rkey here */
		MUST(post_with(IBV_WR_RDMA_WRITE, 8, lkey, key_first(NARROW_SLOTS)));
	else if (fault == 1)
		MUST(post_with(IBV_WR_RDMA_WRITE, 8, lkey + NARROW_SLOTS, rkey));
	else
		MUST(rdmac_post_send(theirs->conn, &wr, NULL));
	world_run(SECOND);
	rdmac_poll(ours->conn, 1, &(struct ibv_wc){ 0 });
	rdmac_poll(theirs->conn, 1, &(struct ibv_wc){ 0 });
	world_run(SECOND);
	CHECK(ended(theirs, -EREMOTEIO));
	CHECK(!strstr(rdmac_last_error(), "upgrade") == (fault != 0));
}

static void memlock_shortage_for_a_new_segment_loses_nothing(void)
{
	size_t used;

	begin();
	register_up_to(NARROW_SLOTS - 1);
	used = rc_memlock[1].used;
	for (size_t room = 0; room <= 200 << 10; room += 200 << 10) { /* for no device, or one */
		rc_memlock[1].limit = used + room;
		CHECK(register_target(&mrs[registered]) == -ENOMEM);
	}
	rc_memlock[1].limit = 0;
	register_up_to(NARROW_SLOTS + BURST);
	burst(NARROW_SLOTS - BURST / 2, 1);
}

static void table_grows_and_loses_its_device_during_a_lookup(void)
{
	struct nic *nic = &world.hosts[world.seed % 2].nics[0];

	begin();
	register_up_to(NARROW_SLOTS + BURST);
	rc_faults.packets_left = 1 + random_below(30);
	post_burst(NARROW_SLOTS - 60 * 40, 21);
	world_run(20 * MSEC);
	CHECK(ours->conn->managed->replay_queue.looking_up);
	register_up_to(2 * NARROW_SLOTS + BURST);
	nic->has_device = false;
	host_changed(nic->host);
	rc_faults.packets_left = -1;
	world_run(5 * SECOND);
	expect_burst();
	burst(2 * NARROW_SLOTS - BURST / 2, 1);
}

static void directory_that_names_no_memory_ends_the_connection(void)
{
	begin();
	register_up_to(NARROW_SLOTS);
	list_each(pd, &domain_of(theirs)->pds, struct domain_pd, node)
		((struct directory_entry *)pd->keys->published.segments[0]->addr)[1].address = 8;
	post_write(0, rdmac_mr_key(source_mr), rdmac_mr_key(mrs[NARROW_SLOTS - 1]));
	world_run(60 * SECOND);
	EXPECT(ours, RDMAC_WC_NOT_RUN);
	CHECK(ended(ours, -EIO));
}

/* The fast path has code of its own for two SGEs, in which each key must be translated. */
static void two_sges_keep_their_own_keys_through_a_replay(void)
{
	struct ibv_sge sges[2] = { { (uintptr_t)ours->memory, 8, rdmac_mr_key(ours->mr) },
				   { (uintptr_t)source, 8, 0 } };
	struct ibv_send_wr wr = { .sg_list = sges,
				  .num_sge = 2,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED };
	bool allowed = world.seed % 3;

	set_both(RDMAC_OPT_SEND_SGE, allowed ? 2 : 1);
	begin();
	register_up_to(1);
	burst(0, 0);
	sges[1].lkey = rdmac_mr_key(source_mr);
	wr.wr.rdma.remote_addr = (uintptr_t)target;
	wr.wr.rdma.rkey = rdmac_mr_key(mrs[0]);
	ours->memory[0] = 71;
	source[0] = 72;
	rc_faults.packets_left = 0;
	CHECK(rdmac_post_send(ours->conn, &wr, NULL) == (allowed ? 0 : -EINVAL));
	CHECK(ours->conn->fast_path.send.tail - ours->conn->fast_path.send.first == allowed);
	reconnect_abruptly(world.hosts);
	rc_faults.packets_left = -1;
	if (!allowed)
		return;
	EXPECT(ours, OK);
	CHECK(target[0] == 71 && target[1] == 72 && ours->conn->generation == 2);
}

/* Returns how many keys the region's slot gave out before it was retired. */
static uint32_t use_up_slot(struct rdmac_mr **mr)
{
	uint32_t count = 0, key;

	do {
		key = rdmac_mr_key(*mr);
		rdmac_dereg_mr(*mr);
		MUST(register_target(mr));
		CHECK(rdmac_mr_key(*mr) > key || key_slot(rdmac_mr_key(*mr)) > key_slot(key));
		count++;
	} while (key_slot(rdmac_mr_key(*mr)) == key_slot(key));
	return count;
}

static void slot_is_retired_before_a_key_repeats(void)
{
	begin();
	register_up_to(1);
	CHECK(use_up_slot(&mrs[0]) == (1U << 17) - 1);
	register_up_to(NARROW_SLOTS);
	CHECK(use_up_slot(&mrs[NARROW_SLOTS - 1]) == (1U << 11) - 1);
	burst(NARROW_SLOTS - BURST, 1);
}

static size_t peer_key_bytes(void)
{
	const struct key_index *index = &ours->conn->managed->replay_queue.peer_keys.index;
	size_t bytes = index->leaf_count * sizeof(void *);

	for (uint32_t i = 0; i < index->leaf_count; i++)
		bytes += index->leaves[i] ? KEYS_PER_LEAF * sizeof(struct key_pair) : 0;
	return bytes;
}

/* What host 1 has pinned beyond the regions themselves, on its two devices together. */
static size_t pinned_for_keys(void)
{
	return rc_memlock[1].used - (size_t)NICS * registered * sizeof(target);
}

static void domain_holds_a_million_with_memory_that_follows_use(void)
{
	struct rdmac_mr *mr;

	begin();
	register_up_to(NARROW_SLOTS - 1);
	CHECK(pinned_for_keys() < (size_t)NICS * 160 << 10);
	register_up_to(REGISTRATIONS_MAX - 1); /* the fixture has one */
	CHECK(pinned_for_keys() < (size_t)NICS * 8400 << 10);
	CHECK(register_target(&mr) == -ENOSPC && strstr(rdmac_last_error(), "1048576"));
	CHECK(burst(registered - 1, 0) == 2 && peer_key_bytes() < 70 << 10);
	for (unsigned int i = 0; i < 8; i++) /* the model searches its regions one by one */
		post_write(i, rdmac_mr_key(source_mr), rdmac_mr_key(mrs[(8192U << i) - 2]));
	EXPECT(ours, OK, OK, OK, OK, OK, OK, OK, OK);
	rdmac_dereg_mr(mrs[0]);
	MUST(register_target(&mr));
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		new_keys_share_their_round_trips,
		keys_that_replace_known_ones_share_them_too,
		fault_at_any_packet_of_a_lookup_loses_nothing,
		wide_keys_work_at_both_ends_and_after_a_failover,
		unknown_wide_key_is_refused,
		only_a_refused_key_of_an_old_peer_asks_for_an_upgrade,
		memlock_shortage_for_a_new_segment_loses_nothing,
		table_grows_and_loses_its_device_during_a_lookup,
		directory_that_names_no_memory_ends_the_connection,
		two_sges_keep_their_own_keys_through_a_replay,
		NULL,
	};
	static void (*const long_cases[])(void) = {
		slot_is_retired_before_a_key_repeats,
		domain_holds_a_million_with_memory_that_follows_use,
		NULL,
	};

	rc_use_adapter(NULL);
	run_cases(seed, cases);
	if (seed == 1)
		run_cases(seed, long_cases);
	rc_use_adapter(&adapters[seed % ADAPTER_COUNT]);
	run_cases(seed, (void (*const[])(void)){ adapter_loses_nothing_in_a_lookup, NULL });
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - a domain holds a million registrations, and new rkeys share their round trips");
	return 0;
}
