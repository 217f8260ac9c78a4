/* Implements the sending and the receiving loop of rdmactl pipe. */
#include "cli/pipe/transfer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"

#define TICK_MS 200

static int fail(struct transfer *transfer, const char *what, const char *why)
{
	progress_end(&transfer->progress);
	return complain(EXIT_NOT_FINE, "%s after %llu bytes: %s", what,
			(unsigned long long)transfer->progress.bytes, why);
}

static int fail_connection(struct transfer *transfer)
{
	return fail(transfer, "the transfer broke off", rdmac_last_error());
}

static int fail_damaged(struct transfer *transfer)
{
	return fail(transfer, "the copy was found damaged",
		    "the hashes of the bytes sent and received differ; discard it and copy again");
}

static XXH128_canonical_t digest(const struct transfer *transfer)
{
	XXH128_canonical_t canonical;

	XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(transfer->hash));
	return canonical;
}

static struct ibv_sge buffer_at(const struct transfer *transfer, uint64_t index, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)transfer->buffers + index * transfer->buffer_size,
				 length, rdmac_mr_key(transfer->mr) };
}

/* An `index` of BUFFERS posts a receive with no buffer, for immediate data only. */
static int post_receive(struct transfer *transfer, uint64_t index)
{
	struct ibv_sge sge = buffer_at(transfer, index, transfer->buffer_size);
	struct ibv_recv_wr wr = { .wr_id = index, .sg_list = &sge, .num_sge = index < BUFFERS };

	return rdmac_post_recv(transfer->conn, &wr, NULL);
}

static int post_immediate(struct transfer *transfer, uint32_t value)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = htonl(value) };

	return rdmac_post_send(transfer->conn, &wr, NULL);
}

/* Returns whether the descriptor `input` is readable. Pass -1 to wait only for completions. */
static bool wait_for_work(struct transfer *transfer, int input)
{
	struct pollfd fds[] = { { rdmac_poll_fd(transfer->conn), POLLIN, 0 },
				{ input, POLLIN, 0 } };

	poll(fds, ARRAY_SIZE(fds), TICK_MS);
	if (fds[0].revents)
		rdmac_poll_wait(transfer->conn, 0);
	progress_show(&transfer->progress, transfer->conn);
	return fds[1].revents;
}

struct sender {
	struct transfer *transfer;
	/* Running totals of buffers: posted, completed here, and returned by the receiver. */
	uint64_t sent, completed, returned;
	uint32_t lengths[BUFFERS];
	bool ended, confirmed, damaged;
};

static void on_answer(struct sender *sender, uint32_t value)
{
	uint64_t count = MIN(value, sender->sent - sender->returned);

	sender->damaged = value == HASH_DIFFERS;
	sender->confirmed = sender->damaged || (sender->ended && value == ALL_WRITTEN);
	while (count--)
		sender->transfer->progress.bytes += sender->lengths[sender->returned++ % BUFFERS];
}

/* Failed completions are skipped, because the poll after the last of them returns the error. */
static int take_answers(struct sender *sender)
{
	struct ibv_wc wc;
	int result = 0;

	while (!sender->confirmed && (result = rdmac_poll(sender->transfer->conn, 1, &wc)) > 0) {
		if (wc.status)
			continue;
		if (wc.opcode == IBV_WC_SEND) {
			sender->completed++;
			continue;
		}
		on_answer(sender, ntohl(wc.imm_data));
		post_receive(sender->transfer, BUFFERS);
	}
	return MIN(result, 0);
}

/* `sge` is a free buffer. */
static int post_end_marker(struct transfer *transfer, struct ibv_sge sge)
{
	XXH128_canonical_t sent = digest(transfer);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = transfer->peer_hashes,
				  .opcode = IBV_WR_SEND_WITH_IMM };

	memcpy((void *)(uintptr_t)sge.addr, &sent, sizeof(sent));
	sge.length = sizeof(sent);
	return rdmac_post_send(transfer->conn, &wr, NULL);
}

static int send_some(struct sender *sender)
{
	struct transfer *transfer = sender->transfer;
	struct ibv_sge sge = buffer_at(transfer, sender->sent % BUFFERS, 0);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_SIGNALED };
	ssize_t length = read(STDIN_FILENO, (void *)(uintptr_t)sge.addr,
			      MIN(transfer->buffer_size, transfer->peer_buffer_size));

	if (length < 0 && (errno == EINTR || errno == EAGAIN))
		return EXIT_FINE;
	if (length < 0)
		return fail(transfer, "cannot read standard input", strerror(errno));
	sender->ended = !length;
	if (sender->ended)
		return post_end_marker(transfer, sge) ? fail_connection(transfer) : EXIT_FINE;
	XXH3_128bits_update(transfer->hash, (void *)(uintptr_t)sge.addr, length);
	sge.length = sender->lengths[sender->sent++ % BUFFERS] = length;
	return rdmac_post_send(transfer->conn, &wr, NULL) ? fail_connection(transfer) : EXIT_FINE;
}

int transfer_send(struct transfer *transfer)
{
	struct sender sender = { .transfer = transfer };
	int status = EXIT_FINE;

	for (int i = 0; i <= BUFFERS; i++)
		if (post_receive(transfer, BUFFERS))
			return fail_connection(transfer);
	while (!status) {
		bool has_room;

		if (take_answers(&sender))
			return fail_connection(transfer);
		if (sender.confirmed)
			break;
		has_room = !sender.ended &&
			   sender.sent - MIN(sender.completed, sender.returned) < BUFFERS;
		if (wait_for_work(transfer, has_room ? STDIN_FILENO : -1))
			status = send_some(&sender);
	}
	transfer->ended = sender.confirmed;
	return sender.damaged ? fail_damaged(transfer) : status;
}

static int write_out(const char *bytes, size_t size)
{
	while (size) {
		ssize_t written = write(STDOUT_FILENO, bytes, size);

		if (written < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ STDOUT_FILENO, POLLOUT, 0 }, 1, -1);
		else if (written < 0 && errno != EINTR)
			return -errno;
		bytes += MAX(written, 0);
		size -= MAX(written, 0);
	}
	return 0;
}

/* Some file systems report a failed write only on a close. */
static int finish_writing(void)
{
	int copy = dup(STDOUT_FILENO);

	return copy < 0 || close(copy) ? -errno : 0;
}

static int fail_writing(struct transfer *transfer, int error)
{
	return fail(transfer, "cannot write standard output", strerror(-error));
}

static int on_end_marker(struct transfer *transfer, const char *bytes, size_t size)
{
	XXH128_canonical_t received = digest(transfer);
	bool damaged = transfer->peer_hashes &&
		       (size != sizeof(received) || memcmp(bytes, &received, size) != 0);
	int error = finish_writing();

	if (error)
		return fail_writing(transfer, error);
	post_immediate(transfer, damaged ? HASH_DIFFERS : ALL_WRITTEN);
	transfer->ended = true;
	return damaged ? fail_damaged(transfer) : EXIT_FINE;
}

int transfer_receive(struct transfer *transfer)
{
	uint32_t written = 0;

	for (int i = 0; i < BUFFERS; i++)
		if (post_receive(transfer, i))
			return fail_connection(transfer);
	for (;;) {
		struct ibv_wc wc;
		int result = rdmac_poll(transfer->conn, 1, &wc);
		const char *bytes;

		if (result < 0)
			return fail_connection(transfer);
		if (!result || wc.status) {
			wait_for_work(transfer, -1);
			continue;
		}
		bytes = transfer->buffers + wc.wr_id * transfer->buffer_size;
		if (wc.wc_flags & IBV_WC_WITH_IMM)
			return on_end_marker(transfer, bytes, wc.byte_len);
		XXH3_128bits_update(transfer->hash, bytes, wc.byte_len);
		result = write_out(bytes, wc.byte_len);
		if (result)
			return fail_writing(transfer, result);
		transfer->progress.bytes += wc.byte_len;
		progress_show(&transfer->progress, transfer->conn);
		/* If a post fails the connection has closed, and a later poll says why. */
		post_receive(transfer, wc.wr_id);
		if (++written % (BUFFERS / 4) == 0)
			post_immediate(transfer, BUFFERS / 4);
	}
}
