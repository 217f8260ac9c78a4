/*
 * Why something failed or ended. The reason is what was seen to happen; the cause is a diagnosis,
 * which the reason decides or the daemon adds, and is otherwise "unknown".
 */
#pragma once

#include <errno.h>

#include "lib/protocol/cause.h"
#include "lib/protocol/codec.h"

/* These numbers travel on sockets and stand in the ledger: add at the end only. */
enum reason {
	REASON_NONE,
	/* A generation ended. */
	REASON_COMPLETION,
	REASON_NOT_OBSERVED,
	REASON_ASYNC_EVENT, /* code: enum ibv_event_type */
	REASON_LINK_DOWN,
	REASON_ADDRESS_REMOVED,
	REASON_DEVICE_REMOVED,
	REASON_REQUESTED,
	REASON_MTU_REDUCED,
	/* A path or an attempt failed. */
	REASON_PATH_SILENT,
	REASON_PROBE_FAILED,
	REASON_LARGE_PROBE_FAILED,
	REASON_CM_SILENT,
	REASON_CM_REJECTED, /* code: the CM's reject reason */
	REASON_CM_FAILED,
	REASON_NO_ROUTE,
	REASON_WRONG_DEVICE,
	REASON_QP_FAILED,
	REASON_APPLICATION_SLOW,
	REASON_HANDSHAKE_TIMEOUT,
	REASON_HANDSHAKE_REFUSED,
	REASON_INTERRUPTED,
	REASON_LINK_LOST,
	/* A first connect, or a listen, failed. */
	REASON_UNKNOWN_HOST,
	REASON_LOOKUP_FAILED,
	REASON_HOST_UNREACHABLE,
	REASON_NO_DAEMON,
	REASON_DAEMON_SILENT,
	REASON_NOT_ALLOWED,
	REASON_INCOMPATIBLE,
	REASON_PROTOCOL,
	REASON_NO_DEVICE,
	REASON_IWARP,
	REASON_NO_PATH,
	REASON_WRONG_HOST,
	REASON_NO_LISTENER,
	REASON_BACKLOG_FULL,
	REASON_REJECTED,
	REASON_NOT_ACCEPTED,
	REASON_PORT_IN_USE,
	REASON_PORT_DENIED,
	REASON_LIMIT,
	REASON_SYSTEM,
	/* A connection ended. */
	REASON_CLOSED,
	REASON_ABORTED,
	REASON_EXITED,
	REASON_REBOOTED,
	REASON_FORGOTTEN,
	REASON_GAVE_UP,
	/* A generation was ended, to move the connection. */
	REASON_MOVED_BACK,
	REASON_DRAINED,
	/* A managed connection ended, or could not begin. */
	REASON_BAD_REQUEST,
	REASON_KEEPS_FAILING,
	REASON_IN_DOUBT,
	REASON_RESULT_LOST,
	REASON_DATA_LOST,
	REASON_NOT_EXACT,
	REASON_WRONG_MODE,
	/* A path works, but badly. */
	REASON_LOSSY,
	/* A caller was refused. */
	REASON_QUOTA, /* code: enum quota */
	REASON_NAMESPACE,
	/* With a plain peer. */
	REASON_PLAIN_SILENT,
	REASON_DISCONNECTED,
	REASON_CM_ID_LOST,
	REASON_COUNT,
};

/* These travel too. */
enum quota {
	QUOTA_USER_CLIENTS = 1,
	QUOTA_USER_CONNECTIONS,
	QUOTA_USER_LISTENERS,
	QUOTA_USER_PENDING,
	QUOTA_USER_OUTPUT,
	QUOTA_PEER_CONNECTIONS,
	QUOTA_PEER_PENDING,
	QUOTA_COUNT,
};

struct fault {
	uint16_t reason;
	bool remote;	/* it happened at the other end */
	uint8_t status; /* enum ibv_wc_status; 0 when no completion failed */
	uint8_t cause;	/* enum cause, if the daemon has found one for the path */
	uint32_t vendor_err;
	int32_t code; /* a positive errno, unless the reason says otherwise */
};

#define FAULT(why) ((struct fault){ .reason = (why) })
#define FAULT_CODE(why, number) ((struct fault){ .reason = (why), .code = (number) })
#define FAULT_NO_MEMORY FAULT_CODE(REASON_SYSTEM, ENOMEM)
#define FAULT_REMOTE(why) ((struct fault){ .reason = (why), .remote = true })

struct fault_text {
	char text[288];
};

/* The same fault as the other end sees it. */
struct fault fault_mirror(struct fault fault);
/* Whether `later` says what went wrong where `known` could not. */
bool fault_improves(const struct fault *known, const struct fault *later);

/* The generation was working, and was ended on purpose. */
bool fault_is_planned(const struct fault *fault);

/* Whether it is what a broken path looks like, and does not say what broke. */
bool fault_is_of_path(const struct fault *fault);
/* Gives such a fault the cause of `known`, if that has one. */
struct fault fault_attribute(struct fault fault, const struct fault *known);

const char *fault_reason_id(const struct fault *fault);
const char *fault_cause_id(const struct fault *fault);
/* "RETRY_EXC_ERR" for 12. */
const char *fault_status_name(unsigned int status);
/* A negative errno. */
int fault_errno(const struct fault *fault);
struct fault_text fault_describe(const struct fault *fault);
/* The same, and the cause if it is known. */
struct fault_text fault_explain(const struct fault *fault);

void codec_fault(struct codec *codec, struct fault *fault);
