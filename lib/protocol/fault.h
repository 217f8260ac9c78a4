/*
 * A fault says why something failed or ended. It has a reason, which is what was observed (a
 * completion failed, the link went down), and may have a cause, which is a diagnosis (cause.h).
 * Some reasons imply their cause. For others the daemon adds one from what it knows of the path.
 *
 * Faults are sent as numbers between daemons and to the library. The end that shows a fault turns
 * it into a sentence and an errno, so the two ends may be of different versions.
 */
#pragma once

#include <errno.h>

#include "lib/protocol/cause.h"
#include "lib/protocol/codec.h"

/* These values are sent on the wire and kept in the state file: append only. */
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
	REASON_NOT_ALLOWED, /* code: enum refusal, or 0 */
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
	/* The daemon ended a generation in order to move the connection. */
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
	/* A connection to a plain librdmacm peer failed or ended. */
	REASON_PLAIN_SILENT,
	REASON_DISCONNECTED,
	REASON_CM_ID_LOST,
	/* A program's own QP cannot be healed. */
	REASON_UNSUPPORTED, /* code: enum unsupported */
	REASON_NOT_ADOPTED,
	REASON_NOT_OWNER,
	/* A connection has a QP, and makes no progress. */
	REASON_SENDS_STUCK,
	REASON_NO_PROGRESS, /* for so long that RDMAC_OPT_STALL_MS has closed it */
	REASON_COUNT,
};

/* What a program does that rdmactl run cannot heal. These values are sent on the wire. */
enum unsupported {
	UNSUPPORTED_SRQ = 1,
	UNSUPPORTED_CQ,
	UNSUPPORTED_CQ_SIZE,
	UNSUPPORTED_CQ_SHARING,
	UNSUPPORTED_QP,
	UNSUPPORTED_REQUEST,
	UNSUPPORTED_MODIFY,
	UNSUPPORTED_LOOPBACK,
	UNSUPPORTED_GID,
	UNSUPPORTED_PORT_NOT_FOUND,
	UNSUPPORTED_IPOIB,
	UNSUPPORTED_DAEMON,
	UNSUPPORTED_DIRECT_ACCESS,
	UNSUPPORTED_SINGLE_THREADED,
	UNSUPPORTED_COUNT,
};

/* These values are sent on the wire: append only. */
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

/*
 * Why one daemon does not talk to another. These values are sent on the wire. They are errnos,
 * because that is what rdmad 0.1.0 shows a code as.
 */
enum refusal {
	REFUSAL_ADDRESS = EPERM,
	REFUSAL_BOOT_ID = ENOTUNIQ,
	REFUSAL_NO_KEY = ENOKEY, /* the end that refuses has one */
	REFUSAL_WRONG_KEY = EKEYREJECTED,
	REFUSAL_NOT_AUTHENTIC = EBADMSG,
	REFUSAL_KEY_FILE_MISSING = ENOENT,
	REFUSAL_KEY_FILE_UNREADABLE = EACCES,
	REFUSAL_KEY_FILE_OPEN = EUSERS,
	REFUSAL_KEY_FILE_INVALID = EINVAL,
	REFUSAL_ORIGIN = EREMOTE, /* of an order to examine this host */
};

struct fault {
	uint16_t reason;
	bool remote;	     /* it happened at the other end */
	uint8_t status;	     /* enum ibv_wc_status; 0 when no completion failed */
	uint8_t cause;	     /* enum cause, if the daemon has found one for the path */
	bool of_rail;	     /* with REASON_HOST_UNREACHABLE: only a rail's address was dialled */
	uint32_t vendor_err; /* 0 without a status */
	int32_t code;	     /* a positive errno, unless the reason says otherwise */
};

#define FAULT(why) ((struct fault){ .reason = (why) })
#define FAULT_CODE(why, number) ((struct fault){ .reason = (why), .code = (number) })
#define FAULT_NO_MEMORY FAULT_CODE(REASON_SYSTEM, ENOMEM)
#define FAULT_REFUSAL(refusal) FAULT_CODE(REASON_NOT_ALLOWED, refusal)
#define FAULT_UNSUPPORTED(what) FAULT_CODE(REASON_UNSUPPORTED, what)
#define FAULT_REMOTE(why) ((struct fault){ .reason = (why), .remote = true })

struct fault_text {
	char text[448];
};

/* Returns the fault as the other end sees it. */
struct fault fault_mirror(struct fault fault);
/* Whether `later` is the real error behind `known`, which says only that a QP failed. */
bool fault_improves(const struct fault *known, const struct fault *later);

/* Whether it has an enum refusal. */
bool fault_is_refusal(const struct fault *fault);

/* Whether a connection ended because the peer's application closed it or exited. */
bool fault_peer_has_left(const struct fault *ending);

/* Whether a working generation was ended on purpose. */
bool fault_is_planned(const struct fault *fault);

/*
 * Whether the fault is a symptom of a broken path, such as a timeout, that does not name a cause.
 */
bool fault_is_of_path(const struct fault *fault);
/* Returns the fault with the cause of `known`, if it is a symptom of that cause. */
struct fault fault_attribute(struct fault fault, const struct fault *known);

const char *fault_reason_id(const struct fault *fault);
const char *fault_cause_id(const struct fault *fault);
/* The name of a completion status: "RETRY_EXC_ERR" for 12. */
const char *fault_status_name(unsigned int status);
/* Returns the negative errno that the application sees. */
int fault_errno(const struct fault *fault);
/* Returns a sentence for the user, without a capital or a full stop. It agrees with the cause. */
struct fault_text fault_describe(const struct fault *fault);
/* The same, followed by "[cause: ID]" if the cause is known. */
struct fault_text fault_explain(const struct fault *fault);

void codec_fault(struct codec *codec, struct fault *fault);
