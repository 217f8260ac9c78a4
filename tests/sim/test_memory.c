/*
 * Checks managed memory that has an iova, and dma-bufs. No iova here is an address that the process
 * can use, so the test crashes if the library touches such memory.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/sim/endpoints.h"

#define SIZE 4096
#define IOVA 0x7000000000000000
#define ACCESS_ALL (ACCESS | IBV_ACCESS_REMOTE_READ)
/* Longer than what mlx5 copies out of a CQE. */
#define MESSAGE 128

/* The second half of a memfd, which the test reads and writes through `words`. */
static struct buffer {
	uint64_t *words;
	struct rdmac_mr *mr;
} buffers[2];
static bool as_dmabuf;

static struct rdmac_domain *domain_of(const struct endpoint *endpoint)
{
	world.acting = &world.hosts[endpoint - endpoints];
	return rdmac_default_domain(endpoint->process.client);
}

static int lowest_free_fd(void)
{
	int fd = dup(STDOUT_FILENO);

	close(fd);
	return fd;
}

static int register_buffer(const struct endpoint *endpoint)
{
	struct buffer *buffer = &buffers[endpoint - endpoints];
	int fd = memfd_create("buffer", MFD_CLOEXEC), error;

	CHECK(!ftruncate(fd, (off_t)2 * SIZE));
	if (buffer->words)
		munmap(buffer->words, SIZE);
	buffer->words = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, SIZE);
	error = as_dmabuf ? rdmac_reg_dmabuf_mr(domain_of(endpoint), SIZE, SIZE, IOVA, fd,
						ACCESS_ALL, &buffer->mr)
			  : rdmac_reg_mr_iova(domain_of(endpoint), buffer->words, SIZE, IOVA,
					      ACCESS_ALL, &buffer->mr);
	close(fd);
	return error;
}

static void register_and_dial(void)
{
	MUST(register_buffer(ours));
	MUST(register_buffer(theirs));
	MUST(dial());
}

static struct ibv_sge sge_of(const struct endpoint *endpoint, unsigned int word, uint32_t length)
{
	return (struct ibv_sge){ IOVA + word * sizeof(uint64_t), length,
				 rdmac_mr_key(buffers[endpoint - endpoints].mr) };
}

static void post_between(enum ibv_wr_opcode opcode, struct ibv_sge local, unsigned int word)
{
	struct ibv_sge remote = sge_of(theirs, word, 0);
	struct ibv_send_wr wr = { .sg_list = &local,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { remote.addr, remote.lkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = remote.lkey;
	}
	MUST(rdmac_post_send(ours->conn, &wr, NULL));
}

/* Each kind of request carries `value`, or a copy of it, one step further. */
static void post_round(uint64_t value)
{
	struct ibv_sge inbox = sge_of(theirs, 100, MESSAGE);

	buffers[0].words[0] = value;
	MUST(rdmac_post_recv(theirs->conn, &(struct ibv_recv_wr){ .sg_list = &inbox, .num_sge = 1 },
			     NULL));
	post_between(IBV_WR_RDMA_WRITE, sge_of(ours, 0, 8), 511);
	post_between(IBV_WR_SEND, sge_of(ours, 0, MESSAGE), 0);
	post_between(IBV_WR_ATOMIC_FETCH_AND_ADD, sge_of(ours, 200, 8), 511);
	post_between(IBV_WR_RDMA_READ, sge_of(ours, 511, 8), 511);
}

static void expect_round(uint64_t value)
{
	EXPECT(ours, OK, OK, OK, OK);
	EXPECT(theirs, OK);
	CHECK(buffers[1].words[100] == value && buffers[0].words[200] == value &&
	      buffers[0].words[511] == value + 1);
}

static void set_device(struct nic *nic, bool present)
{
	nic->has_device = present;
	nic->device_index += NICS;
	host_changed(nic->host);
}

static void requests_are_replayed_on_a_device_that_appeared_later(void)
{
	set_both(RDMAC_OPT_REPEAT_WRITES, 1); /* irdma cannot tell that the WRITE never arrived */
	register_and_dial();
	post_round(11);
	expect_round(11);
	for (int present = 0; present < 2; present++) {
		set_device(&world.hosts[0].nics[1], present);
		set_device(&world.hosts[1].nics[1], present);
		world_run(5 * SECOND);
	}
	world.hosts[1].nics[0].silent = true;
	post_round(22);
	world_run(10 * SECOND);
	CHECK(!strcmp(ours->conn->binding.device, "rxe1"));
	expect_round(22);
}

static void range_is_checked_by_the_iova(void)
{
	struct ibv_sge bad[] = { { IOVA + SIZE - 8, 9, 0 }, { IOVA - 1, 8, 0 }, { 0, 8, 0 } };

	register_and_dial();
	post_between(IBV_WR_RDMA_WRITE, sge_of(ours, 511, 8), 0);
	EXPECT(ours, OK);
	bad[2].addr = (uintptr_t)buffers[0].words;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK(!keys_cover(domain_of(ours), rdmac_mr_key(buffers[0].mr), &bad[i], 0));
	post_between(IBV_WR_RDMA_WRITE, sge_of(ours, 511, 9), 0);
	EXPECT(ours, IBV_WC_LOC_PROT_ERR);
}

static int post_inline(struct ibv_sge *sges, int count)
{
	struct ibv_send_wr wr = { .sg_list = sges,
				  .num_sge = count,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
				  .wr.rdma = { (uintptr_t)theirs->memory,
					       rdmac_mr_key(theirs->mr) } };

	return rdmac_post_send(ours->conn, &wr, NULL);
}

static void inline_data_cannot_come_from_it(void)
{
	struct ibv_sge sges[2] = { { (uintptr_t)ours->memory, 8, 0 } };
	const struct replay_queue *queue;

	set_both(RDMAC_OPT_INLINE_SIZE, 64);
	set_both(RDMAC_OPT_SEND_SGE, 2);
	MUST(dial());
	queue = &ours->conn->managed->replay_queue;
	MUST(post_inline(sges, 1));
	EXPECT(ours, OK);
	CHECK(fast_path_is_open(queue));
	MUST(register_buffer(ours));
	sges[1] = sge_of(ours, 0, 8);
	for (int i = 0; i < 2; i++) { /* on the slow path, and then on the fast one */
		CHECK(post_inline(&sges[1], 1) == -EINVAL && post_inline(sges, 2) == -EINVAL);
		CHECK(strstr(rdmac_last_error(), "without IBV_SEND_INLINE"));
	}
	/* Other inline data stays on the fast path. */
	ours->memory[0] = 5;
	MUST(post_inline(sges, 1));
	CHECK(ours->conn->fast_path.send.tail == ours->conn->fast_path.send.first + 1);
	EXPECT(ours, OK);
	CHECK(theirs->memory[0] == 5);
	sges[0].length = 65;
	CHECK(post_inline(sges, 1) == -EINVAL);
}

static void only_a_live_dmabuf_keeps_an_fd(void)
{
	int first = lowest_free_fd();

	MUST(register_buffer(ours)); /* it has closed `first` again */
	CHECK(fcntl(first + 1, F_GETFD) == (as_dmabuf ? FD_CLOEXEC : -1));
	rdmac_dereg_mr(buffers[0].mr);
	CHECK(fcntl(first + 1, F_GETFD) < 0);
	rc_without_dmabuf = 3;
	as_dmabuf = true;
	CHECK(register_buffer(ours) == -EOPNOTSUPP);
	CHECK(strstr(rdmac_last_error(), "does not support dma-bufs"));
	CHECK(fcntl(first + 1, F_GETFD) < 0);
	rc_without_dmabuf = 0;
	MUST(register_buffer(ours));
	process_end(&ours->process);
	CHECK(fcntl(first + 1, F_GETFD) < 0);
}

static void parts_of_one_dmabuf_share_an_fd(void)
{
	int fds[2] = { memfd_create("a", MFD_CLOEXEC), memfd_create("b", MFD_CLOEXEC) };
	int first = lowest_free_fd();
	struct rdmac_mr *parts[2][20];

	for (size_t part = 0; part < ARRAY_SIZE(parts[0]); part++)
		for (int i = 0; i < 2; i++)
			MUST(rdmac_reg_dmabuf_mr(domain_of(ours), part * SIZE, SIZE, IOVA, fds[i],
						 0, &parts[i][part]));
	CHECK(lowest_free_fd() == first + 2);
	for (int i = 0; i < 2; i++) {
		for (size_t part = 0; part < ARRAY_SIZE(parts[0]); part++) {
			CHECK(fcntl(first + i, F_GETFD) == FD_CLOEXEC);
			rdmac_dereg_mr(parts[i][part]);
		}
		CHECK(fcntl(first + i, F_GETFD) < 0);
		close(fds[i]);
	}
}

/* The model counts a dma-buf against the memlock limit, which the kernel does not. */
static void shortage_names_the_limits_that_apply(void)
{
	rc_memlock[0].limit = rc_memlock[0].used;
	CHECK(register_buffer(ours) == -ENOMEM && strstr(rdmac_last_error(), "max_mr"));
	CHECK(!strstr(rdmac_last_error(), "counts them") == as_dmabuf);
	rc_memlock[0].limit = 0;
}

static void unused_device_without_dmabuf_is_left_out(void)
{
	rc_without_dmabuf = 1 << 1;
	register_and_dial();
	post_round(33);
	expect_round(33);
}

static bool is_invalid(int result, const char *words)
{
	return result == -EINVAL && strstr(rdmac_last_error(), words);
}

static void bad_arguments_are_named(void)
{
	struct rdmac_domain *domain = domain_of(ours);
	uint64_t in_page = (uintptr_t)ours->memory % SIZE;
	struct rdmac_mr *mr = NULL;

	CHECK(is_invalid(rdmac_reg_mr_iova(domain, NULL, 8, 0, 0, &mr), "rdmac_reg_mr_iova: a"));
	CHECK(is_invalid(rdmac_reg_mr_iova(domain, ours->memory, 8, in_page + 1, 0, &mr), "page"));
	CHECK(is_invalid(rdmac_reg_dmabuf_mr(NULL, 0, 8, 0, 1, 0, &mr), "NULL"));
	CHECK(is_invalid(rdmac_reg_dmabuf_mr(domain, 0, 0, 0, 1, 0, &mr), "length is 0"));
	CHECK(is_invalid(rdmac_reg_dmabuf_mr(domain, 8, 8, 0, 1, 0, &mr), "offset"));
	CHECK(is_invalid(rdmac_reg_dmabuf_mr(domain, 0, SIZE + 1, -SIZE, 1, 0, &mr), "highest"));
	CHECK(is_invalid(rdmac_reg_dmabuf_mr(domain, 0, 8, 0, 1, IBV_ACCESS_ON_DEMAND, &mr),
			 "flag"));
	CHECK(rdmac_reg_dmabuf_mr(domain, 0, 8, 0, -1, 0, &mr) == -EBADF && !mr);
	MUST(rdmac_reg_mr_iova(domain, ours->memory, 8, in_page, 0, &mr));
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		requests_are_replayed_on_a_device_that_appeared_later,
		range_is_checked_by_the_iova,
		inline_data_cannot_come_from_it,
		only_a_live_dmabuf_keeps_an_fd,
		parts_of_one_dmabuf_share_an_fd,
		shortage_names_the_limits_that_apply,
		unused_device_without_dmabuf_is_left_out,
		bad_arguments_are_named,
	};

	for (int kind = 0; kind < 2 * ADAPTER_COUNT; kind++)
		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			as_dmabuf = kind % 2;
			rc_without_dmabuf = 0;
			rc_use_adapter(&adapters[kind / 2]);
			trace("%s, dma-buf %d, case %zu", rc_adapter.name, as_dmabuf, i);
			run_cases(seed, (void (*const[])(void)){ cases[i], NULL });
		}
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - memory with an iova and dma-bufs survive a failover, and the CPU leaves them alone");
	return 0;
}
