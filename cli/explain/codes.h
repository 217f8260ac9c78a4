/*
 * Declares the tables of the numbers that RDMA software reports: what each means, and how logs
 * spell it. The tables do not come from libibverbs, because logs are also written by other versions
 * of it and by the kernel.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/util.h"

/* A value that the log does not give. */
#define ABSENT (-1)

#define ERRNO_MAX 133
#define SPELLINGS_MAX 20

struct code {
	int value;
	const char *name;
	const char *meaning;
	/* These are in lower case. An underscore also matches a space. */
	const char *spellings[SPELLINGS_MAX];
	/* Other software uses these too, so only formats that need more evidence match them. */
	const char *ambiguous[SPELLINGS_MAX];
};

struct code_table {
	const struct code *codes;
	size_t count;
};

extern const struct code_table statuses, async_events, cm_events, reject_reasons, errnos, calls;

enum {
	STATUS_FLUSH = 5,
	STATUS_RETRY_EXCEEDED = 12,
	STATUS_RNR_RETRY_EXCEEDED = 13,
	CM_ADDR_ERROR = 1,
	CM_ROUTE_ERROR = 3,
	CM_CONNECT_ERROR = 6,
	CM_UNREACHABLE = 7,
	CM_REJECTED = 8,
	CM_DEVICE_REMOVAL = 11,
	ASYNC_QP_REQUEST_ERROR = 2,
	ASYNC_QP_ACCESS_ERROR = 3,
	ASYNC_DEVICE_FATAL = 8,
	ASYNC_PORT_ERROR = 10,
};

/* Calls that fail for the same reasons share a value. */
enum call_group {
	CALL_FIND_DEVICE,
	CALL_QUERY_GID,
	CALL_REGISTER,
	CALL_CREATE,
	CALL_MODIFY_QP,
	CALL_RESOLVE,
	CALL_CONNECT,
	CALL_BIND,
	CALL_POST,
	CALL_PORT_STATE,
	CALL_FIRMWARE,
	CALL_FIRST_MESSAGE,
	CALL_WAIT,
	CALL_OTHER,
};

enum driver {
	DRIVER_UNKNOWN,
	DRIVER_MLX,
	DRIVER_BNXT,
	DRIVER_OTHER,
};

/* These return NULL if the table has no such code. */
const struct code *code_by_value(const struct code_table *table, int64_t value);
const struct code *code_by_name(const struct code_table *table, const char *name);

enum driver driver_of_device(const char *name);

/* Returns the status for an mlx4 or mlx5 CQE syndrome, or ABSENT. */
int status_of_syndrome(int64_t syndrome);

/* Returns what is publicly known about a vendor error, or NULL. The status may be ABSENT. */
const char *vendor_error_meaning(enum driver driver, int64_t vendor_error, int64_t status);
