/* The driving code that bench-bare and bench-managed share. main.c has their usage. */
#pragma once

#include "lib/base/util.h"
#include "tests/bench/die.h"
#include "tests/bench/traffic/transport.h"

#define BATCH 32

struct target {
	const char *host;
	uint16_t port;
};

/* common.c */
extern void *buffer;
/* Prints one line of JSON. The format gives the members that follow the type. */
void report(const char *type, const char *format, ...) PRINTF_LIKE(2, 3);
double now(void);
/* Sorts the values. */
double median(double *values, size_t count);
/* Up to DEPTH, each for the whole buffer. */
bool post_receives(struct pipe *pipe, int count);
/* `serial` counts this pipe's messages: only one in many is signalled. */
bool post_message(struct pipe *pipe, uint32_t size, unsigned long serial);

/* server.c */
_Noreturn void serve(uint16_t port);

/* connecting.c */
struct pipe *connect_one(const struct target *target, enum service service);
void measure_connect(const struct target *target, const long *count);
void measure_open(const struct target *target, const long *count_window);
void measure_recovery(const struct target *target, const long *nothing);

/* moving.c */
void keep_connections(const struct target *target, const long *nothing);
void measure_latency(const struct target *target, const long *size_ms);
void measure_sends(const struct target *target, const long *size_window_ms);
void measure_writes(const struct target *target, const long *size_window_ms);
void measure_stall(const struct target *target, const long *size_window);
