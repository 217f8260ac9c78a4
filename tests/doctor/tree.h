/*
 * Fake hosts for doctor's tests. Each has a sysfs tree on disk, which the real code reads, and a
 * network that is described in memory.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/doctor/rules/diagnosis.h"

struct tree {
	char root[64];
	int number; /* the last byte of its addresses */
	struct facts facts;
};

/* The state of every test: two empty hosts, node-1 and node-2. */
struct bench {
	struct tree trees[2];
	struct probe_run run;
	struct diagnosis diagnosis;
};

int bench_setup(void **state);
int bench_teardown(void **state);
#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, bench_setup, bench_teardown)

/*
 * Writes a file of port 1 of the only device, dev0. A path with "../../" reaches the device's
 * files.
 */
void tree_write(struct tree *tree, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);
void tree_gid(struct tree *tree, int index, const char *gid, const char *type, const char *netdev);
/* An active port on eth0, with the address 192.0.2.N and no GID yet. */
void tree_ethernet(struct tree *tree);
/* The same with mlx5's table: v1 and v2 of the link-local address, then of the IPv4 one. */
void tree_roce(struct tree *tree);
/* An active port with the default P_Key, and 192.0.2.N on its IPoIB interface. */
void tree_infiniband(struct tree *tree, const char *pkey);
void tree_read(struct tree *tree);

/*
 * Diagnoses the first `hosts` trees as last read, with the probe run if its host is set. Returns
 * the first finding.
 */
const struct finding *bench_diagnose(struct bench *bench, int hosts);
/* The errors and warnings, as in "error:no_gid warning:memlock". */
const char *bench_faults(const struct bench *bench);
void assert_mentions(const char *text, const char *part);
