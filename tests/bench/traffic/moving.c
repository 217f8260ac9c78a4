/*
 * Measures latency, throughput and stalls. Each run begins with one small message that is not
 * timed.
 */
#include <endian.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/bench/traffic/bench.h"

#define WARM_SIZE 8
#define TRIPS_MAX (1 << 20)
/* A watch reports what completed in each of its first BINS intervals. */
#define BIN_SECONDS 0.05
#define BINS 1200

static bool keeping;
static struct pipe *kept[SERVICE_ECHO + 1];

void keep_connections(const struct target *target UNUSED, const long *nothing UNUSED)
{
	keeping = true;
	report("keep", "\"keeping\": true");
}

static void put_away(struct pipe *pipe, enum service service)
{
	if (keeping && service != SERVICE_NONE)
		kept[service] = pipe;
	else
		pipe_free(pipe);
}

static void round_trip(struct pipe *pipe, uint32_t size)
{
	static unsigned long serial;
	struct ibv_wc wc[BATCH];
	bool answered = false;

	/* The receive replaces the last one used, while the message is on its way. */
	if (!post_message(pipe, size, serial++) || !post_receives(pipe, 1))
		die("latency: cannot post");
	while (!answered) {
		int count = pipe_take(pipe, BATCH, wc);

		if (!count)
			die("latency: the connection failed");
		for (int i = 0; i < count; i++) {
			if (wc[i].opcode == IBV_WC_RECV && wc[i].byte_len != size)
				die("latency: %u bytes came back, not %u", wc[i].byte_len, size);
			answered |= wc[i].opcode == IBV_WC_RECV;
		}
	}
}

void measure_latency(const struct target *target, const long *size_ms)
{
	static double trips[TRIPS_MAX];
	struct pipe *pipe = kept[SERVICE_ECHO];
	double began, last;
	size_t count = 0;

	if (!pipe) {
		pipe = connect_one(target, SERVICE_ECHO);
		post_receives(pipe, DEPTH - 1);
	}
	round_trip(pipe, WARM_SIZE);
	began = last = now();
	do {
		double sent = last;

		round_trip(pipe, size_ms[0]);
		last = now();
		trips[count++] = last - sent;
	} while (count < TRIPS_MAX && last - began < size_ms[1] / 1e3);
	put_away(pipe, SERVICE_ECHO);
	/* One way, as perftest and fi_pingpong have it. */
	report("latency", "\"count\": %zu, \"mean_seconds\": %.9f, \"median_seconds\": %.9f", count,
	       (last - began) / count / 2, median(trips, count) / 2);
}

struct stream {
	struct pipe *pipe;
	enum service service;
	struct ibv_sge sge;
	/* Posted whole each time, with only its last request signalled. */
	struct ibv_send_wr chain[DEPTH / 4];
	long chain_length, chains_most;
	double seconds; /* 0: until there is input */

	unsigned long messages;
	double began, last, longest_gap, next_look;
	bool ending, failed;
	unsigned int bins[BINS];
};

static void make_chain(struct stream *stream, enum ibv_wr_opcode opcode, long length)
{
	struct grant grant = pipe_grant(stream->pipe);

	stream->chain_length = length;
	for (long i = 0; i < length; i++)
		stream->chain[i] = (struct ibv_send_wr){
			.next = i + 1 < length ? &stream->chain[i + 1] : NULL,
			.sg_list = &stream->sge,
			.num_sge = 1,
			.opcode = opcode,
			.send_flags = i + 1 < length ? 0 : IBV_SEND_SIGNALED,
			.wr.rdma = { be64toh(grant.address), be32toh(grant.key) },
		};
}

static void open_stream(struct stream *stream, const struct target *target,
			enum ibv_wr_opcode opcode, uint32_t size, long window)
{
	struct ibv_wc wc;

	stream->service = opcode == IBV_WR_SEND ? SERVICE_SINK : SERVICE_NONE;
	stream->pipe = kept[stream->service];
	if (!stream->pipe)
		stream->pipe = connect_one(target, stream->service);
	stream->sge = (struct ibv_sge){ (uintptr_t)buffer, WARM_SIZE, transport_lkey() };
	make_chain(stream, opcode, 1);
	if (!pipe_post_send(stream->pipe, stream->chain) || !pipe_take(stream->pipe, 1, &wc))
		die("the first message failed");
	stream->sge.length = size;
	make_chain(stream, opcode, MAX(window / 4, 1));
	stream->chains_most = window / stream->chain_length;
}

static void note_progress(struct stream *stream, int chains)
{
	double time = now();
	size_t bin = (time - stream->began) / BIN_SECONDS;

	stream->longest_gap = MAX(stream->longest_gap, time - stream->last);
	stream->last = time;
	stream->messages += chains * stream->chain_length;
	stream->failed = !chains;
	if (bin < BINS)
		stream->bins[bin] += chains * stream->chain_length;
	if (stream->seconds) {
		stream->ending = time - stream->began >= stream->seconds;
	} else if (time >= stream->next_look) {
		stream->next_look = time + BIN_SECONDS;
		stream->ending |= poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0) > 0;
	}
}

static void flow(struct stream *stream)
{
	struct ibv_wc wc[BATCH];
	long outstanding = 0;

	stream->began = stream->last = now();
	do {
		int count;

		for (; !stream->ending && outstanding < stream->chains_most; outstanding++)
			if (!pipe_post_send(stream->pipe, stream->chain))
				die("cannot post");
		count = pipe_take(stream->pipe, BATCH, wc);
		outstanding -= count;
		note_progress(stream, count);
	} while (!stream->failed && (outstanding || !stream->ending));
}

static void finish(struct stream *stream, const char *type, const char *more)
{
	struct event_counts event_counts = pipe_event_counts(stream->pipe);

	put_away(stream->pipe, stream->service);
	report(type,
	       "\"bytes\": %lu, \"seconds\": %.9f, \"longest_gap_seconds\": %.9f, \"failed\": %s, "
	       "\"downs\": %u, \"stalls\": %u%s",
	       stream->messages * stream->sge.length, stream->last - stream->began,
	       stream->longest_gap, stream->failed ? "true" : "false", event_counts.downs,
	       event_counts.stalls, more);
}

static void measure_stream(const struct target *target, const char *type, enum ibv_wr_opcode opcode,
			   const long *size_window_ms)
{
	struct stream stream = { .seconds = size_window_ms[2] / 1e3 };

	open_stream(&stream, target, opcode, size_window_ms[0], size_window_ms[1]);
	flow(&stream);
	finish(&stream, type, "");
}

void measure_sends(const struct target *target, const long *size_window_ms)
{
	measure_stream(target, "send", IBV_WR_SEND, size_window_ms);
}

void measure_writes(const struct target *target, const long *size_window_ms)
{
	measure_stream(target, "write", IBV_WR_RDMA_WRITE, size_window_ms);
}

/* If it fails, the longest gap is the time from the last success until the error. */
void measure_stall(const struct target *target, const long *size_window)
{
	struct stream stream = { 0 };
	char bins[BINS * sizeof(", 4294967295") + 64], *end = bins;
	size_t count;

	open_stream(&stream, target, IBV_WR_RDMA_WRITE, size_window[0], size_window[1]);
	report("flowing", "\"size\": %ld", size_window[0]);
	flow(&stream);
	count = MIN((size_t)((stream.last - stream.began) / BIN_SECONDS), BINS);
	end += sprintf(end, ", \"bin_seconds\": %g, \"bins\": [", BIN_SECONDS);
	for (size_t i = 0; i < count; i++)
		end += sprintf(end, "%s%u", i ? ", " : "", stream.bins[i]);
	sprintf(end, "]");
	finish(&stream, "watch", bins);
}
