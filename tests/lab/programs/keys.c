/*
 * lab-keys: one managed connection that registers memory and uses the keys, a line at a time.
 *
 *	lab-keys (--listen | HOST) PORT
 *
 *	register COUNT STRIDE: registers its page COUNT times, and prints each STRIDE-th key
 *	write KEY...: a pipelined WRITE with each rkey, of the numbers from 1 on
 *	sum: prints the sum of the page's words, and clears them
 *	iova | dmabuf: registers a memfd as the buffer, at an iova that the process cannot use
 *	round KEY VALUE: WRITEs the value between the buffers, adds 1 to it, and READs it back
 *
 * It also runs on the library of 0.1.0, so it looks the newer calls up with dlsym().
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pairing.h"
#include "say.h"

#define NEWER(function) ((__typeof__(function) *)dlsym(RTLD_DEFAULT, #function))
#define DEPTH 128
#define PAGE 4096
#define IOVA 0x7000000000000000
#define ACCESS                                                                                     \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC)

static _Alignas(PAGE) uint64_t page[2][DEPTH]; /* what it receives, and what it sends */
static struct pairing pair;
static struct rdmac_mr *buffer;
static int buffer_fd;

static uint32_t next_number(void)
{
	const char *word = strtok(NULL, " \n");

	return word ? strtoul(word, NULL, 10) : 0;
}

static void register_page(void)
{
	uint32_t count = next_number(), stride = next_number();
	struct rdmac_mr *mr;

	for (uint32_t i = 1; stride && i <= count; i++) {
		must(rdmac_reg_mr(rdmac_default_domain(pair.client), page, sizeof(page), ACCESS,
				  &mr));
		if (i % stride == 0)
			say("key", "\"key\": %u", rdmac_mr_key(mr));
	}
	say("registered", "\"count\": %u", count);
}

static void post(enum ibv_wr_opcode opcode, struct ibv_sge sge, uint64_t address, uint32_t rkey)
{
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { address, rkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = rkey;
	}
	must(rdmac_post_send(pair.conn, &wr, NULL));
}

/* Returns the first status that is not a success, or 0. */
static int complete(int count)
{
	struct ibv_wc wc;
	int status = 0;

	while (count--) {
		while (!must(rdmac_poll(pair.conn, 1, &wc)))
			rdmac_poll_wait(pair.conn, RDMAC_FOREVER);
		status = status ? status : (int)wc.status;
	}
	return status;
}

static void write_with_keys(void)
{
	int64_t began = now_ms();
	int count = 0, status;

	for (uint32_t key; count < DEPTH && (key = next_number()); count++) {
		page[1][count] = count + 1;
		post(IBV_WR_RDMA_WRITE,
		     (struct ibv_sge){ (uintptr_t)&page[1][count], 8, pair.own.key },
		     pair.peer.address + count * sizeof(uint64_t), key);
	}
	status = complete(count);
	say("written", "\"status\": %d, \"ms\": %" PRId64, status, now_ms() - began);
}

static void print_sum(void)
{
	struct ibv_wc wc;
	uint64_t sum = 0;

	for (int i = 0; i < DEPTH; i++)
		sum += page[0][i];
	memset(page[0], 0, sizeof(page[0]));
	say("sum", "\"sum\": %" PRIu64 ", \"ending\": %s", sum,
	    quote(rdmac_poll(pair.conn, 1, &wc) < 0 ? rdmac_last_error() : "").text);
}

static void register_buffer(bool as_dmabuf)
{
	struct rdmac_domain *domain = rdmac_default_domain(pair.client);
	int fd = memfd_create("buffer", MFD_CLOEXEC), result;

	if (ftruncate(fd, PAGE))
		die("cannot make a memfd");
	if (as_dmabuf)
		result = NEWER(rdmac_reg_dmabuf_mr)(domain, 0, PAGE, IOVA, fd, ACCESS, &buffer);
	else
		result = NEWER(rdmac_reg_mr_iova)(
			domain, mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), PAGE,
			IOVA, ACCESS, &buffer);
	if (!result) /* the library must not depend on the caller's fd */
		buffer_fd = dup(fd);
	close(fd);
	say("buffer", "\"result\": %d, \"key\": %u, \"error\": %s", result, rdmac_mr_key(buffer),
	    quote(result ? rdmac_last_error() : "").text);
}

static void run_round(void)
{
	static const enum ibv_wr_opcode steps[] = { IBV_WR_RDMA_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD,
						    IBV_WR_RDMA_READ };
	uint32_t rkey = next_number();
	uint64_t words[3] = { next_number() };
	int status;

	if (pwrite(buffer_fd, words, sizeof(words), 0) < 0)
		die("cannot write the memfd");
	for (size_t i = 0; i < 3; i++)
		post(steps[i], (struct ibv_sge){ IOVA + 8 * i, 8, rdmac_mr_key(buffer) },
		     IOVA + PAGE - 8, rkey);
	status = complete(3);
	if (pread(buffer_fd, words, sizeof(words), 0) < 0)
		die("cannot read the memfd");
	say("round", "\"status\": %d, \"fetched\": %" PRIu64 ", \"read\": %" PRIu64, status,
	    words[1], words[2]);
}

int main(int argc, char **argv)
{
	char line[2048];

	if (argc != 3)
		die("Usage: lab-keys (--listen | HOST) PORT");
	pairing_depth = DEPTH;
	pair = pair_up(argv[1], atoi(argv[2]), page, sizeof(page), false);
	say("ready", "\"version\": %s", quote(rdmac_version()).text);
	while (fgets(line, sizeof(line), stdin)) {
		const char *command = strtok(line, " \n");

		if (!command)
			continue;
		if (!strcmp(command, "register"))
			register_page();
		else if (!strcmp(command, "write"))
			write_with_keys();
		else if (!strcmp(command, "sum"))
			print_sum();
		else if (!strcmp(command, "round"))
			run_round();
		else
			register_buffer(!strcmp(command, "dmabuf"));
	}
	rdmac_close(pair.client);
	return 0;
}
