/* Helpers that the measurements share: the clock, JSON output and posting messages. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tests/bench/traffic/bench.h"

#define SIGNAL_EVERY (DEPTH / 4)

void *buffer;

void report(const char *type, const char *format, ...)
{
	va_list arguments;

	printf("{\"type\": \"%s\", ", type);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	puts("}");
	fflush(stdout);
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static int compare(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

bool post_receives(struct pipe *pipe, int count)
{
	struct ibv_sge sge = { (uintptr_t)buffer, MESSAGE_MAX, transport_lkey() };
	struct ibv_recv_wr chain[DEPTH];

	for (int i = 0; i < count; i++)
		chain[i] = (struct ibv_recv_wr){ 0, i + 1 < count ? &chain[i + 1] : NULL, &sge, 1 };
	return !count || pipe_post_recv(pipe, chain);
}

bool post_message(struct pipe *pipe, uint32_t size, unsigned long serial)
{
	struct ibv_sge sge = { (uintptr_t)buffer, size, transport_lkey() };
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = (serial % SIGNAL_EVERY ? 0 : IBV_SEND_SIGNALED) |
			      (size <= ECHO_INLINE ? IBV_SEND_INLINE : 0),
	};

	return pipe_post_send(pipe, &wr);
}
