/*
 * A fixture for short test cases on one managed connection.
 *
 * `ours` dials from host 0, and `theirs` accepts on host 1. Each has one registered buffer. A case
 * sets options, calls dial(), posts requests, and checks their statuses with EXPECT().
 */
#pragma once

#include <errno.h>
#include <string.h>

#include "lib/client/managed/managed.h"
#include "tests/sim/faults.h"
#include "tests/sim/sockets.h"

#define MUST(call) REQUIRE((call) >= 0, "%s: %s", #call, rdmac_last_error())
#define CHECK(condition) REQUIRE(condition, "line %d: %s", __LINE__, #condition)
#define QUEUE 8
#define SHORT_WAIT (300 * MSEC)
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define OK IBV_WC_SUCCESS
#define NO_MORE (-1)

struct endpoint {
	struct process process;
	struct rdmac_options *options;
	struct rdmac_conn *conn;
	struct rdmac_mr *mr;
	uint64_t memory[64];
};

extern struct endpoint endpoints[2], *const ours, *const theirs;

/* What dial() connects to. Each case begins with the first rail's address. */
extern const char *dial_host;

/* Runs each case in a new world. The list ends with NULL. */
void run_cases(uint64_t seed, void (*const *cases)(void));
/* The endpoint's connection, as its daemon has it. */
struct connection *at_daemon(const struct endpoint *endpoint);
void set_both(enum rdmac_option option, int value);
/* Connects the two endpoints, and returns the result of the accept. */
int dial(void);
int post_with(enum ibv_wr_opcode opcode, uint32_t length, uint32_t lkey, uint32_t rkey);
int post(enum ibv_wr_opcode opcode);
int post_flags(enum ibv_wr_opcode opcode, unsigned int flags);
void receive(uint32_t length);
#define EXPECT(endpoint, ...) expect(endpoint, __LINE__, (const int[]){ __VA_ARGS__, NO_MORE })
void expect(struct endpoint *endpoint, int line, const int *statuses);
bool ended(struct endpoint *endpoint, int error);
