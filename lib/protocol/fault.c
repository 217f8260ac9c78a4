/* The table of reasons, with each one's id, errno, implied cause and message. */
#include "lib/protocol/fault.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/util.h"

struct meaning {
	const char *id;
	int error;
	enum cause cause; /* 0, which is CAUSE_UNKNOWN, if the reason does not imply one */
	const char *text;
	const char *remote_text; /* if NULL, `text` is shown after "at the peer, " */
};

/* clang-format off */
static const struct meaning meanings[REASON_COUNT] = {
	[REASON_NONE] = { "none", 0, 0, "no error", NULL },
	[REASON_COMPLETION] = { "completion", EIO, 0, "a work request failed", NULL },
	[REASON_NOT_OBSERVED] = { "not_observed", EIO, CAUSE_FIRST_ERROR_MISSING,
		"the QP failed, and its first error was not observed", NULL },
	[REASON_ASYNC_EVENT] = { "async_event", EIO, 0, "the adapter reported an asynchronous error", NULL },
	[REASON_LINK_DOWN] = { "link_down", ENETDOWN, CAUSE_LINK_DOWN, "the port's link is down", NULL },
	[REASON_ADDRESS_REMOVED] = { "address_removed", EADDRNOTAVAIL, CAUSE_NO_GID,
		"the IP address was removed, and its GID with it", NULL },
	[REASON_DEVICE_REMOVED] = { "device_removed", ENODEV, CAUSE_NO_DEVICE,
		"the RDMA device was removed", NULL },
	[REASON_REQUESTED] = { "requested", ECANCELED, 0, "a reconnect was requested", NULL },
	[REASON_MTU_REDUCED] = { "mtu_reduced", EMSGSIZE, 0,
		"the path no longer carries packets of the QP's MTU", NULL },
	[REASON_PATH_SILENT] = { "path_silent", ETIMEDOUT, 0,
		"heartbeats on the path are not acknowledged", NULL },
	[REASON_PROBE_FAILED] = { "probe_failed", ETIMEDOUT, 0,
		"TCP works, but RDMA gets no answer; on RoCE, look for a filter on UDP port 4791",
		"TCP works, but the peer's RDMA probe gets no answer; on RoCE, look for a filter on UDP port 4791" },
	[REASON_LARGE_PROBE_FAILED] = { "large_probe_failed", EMSGSIZE, CAUSE_MTU_BLACKHOLE,
		"small RDMA packets pass but full-size ones do not; check the MTU of the switches", NULL },
	[REASON_CM_SILENT] = { "cm_silent", ETIMEDOUT, 0,
		"TCP works, but the RDMA CM gets no answer; on RoCE, look for a filter on UDP port 4791", NULL },
	[REASON_CM_REJECTED] = { "cm_rejected", ECONNREFUSED, 0,
		"the RDMA CM rejected the connection request", NULL },
	[REASON_CM_FAILED] = { "cm_failed", EIO, 0, "the RDMA CM failed", NULL },
	[REASON_NO_ROUTE] = { "no_route", ENETUNREACH, 0,
		"the RDMA route could not be resolved", NULL },
	[REASON_WRONG_DEVICE] = { "wrong_device", ENETUNREACH, CAUSE_WRONG_DEVICE,
		"the route goes through another RDMA device; check it with ip route get", NULL },
	[REASON_QP_FAILED] = { "qp_failed", EIO, 0, "the QP could not be set up", NULL },
	[REASON_APPLICATION_SLOW] = { "application_slow", ETIMEDOUT, 0,
		"the application is not answering rdmad; it may be stopped", NULL },
	[REASON_HANDSHAKE_TIMEOUT] = { "handshake_timeout", ETIMEDOUT, 0,
		"the handshake between the daemons timed out", NULL },
	[REASON_HANDSHAKE_REFUSED] = { "handshake_refused", EPROTONOSUPPORT, 0,
		"this kind of handshake is not allowed; compare the daemons' handshake settings", NULL },
	[REASON_INTERRUPTED] = { "interrupted", ECONNRESET, 0,
		"the handshake was interrupted, as when rdmad restarts", NULL },
	[REASON_LINK_LOST] = { "link_lost", ECONNRESET, 0,
		"the TCP connection between the daemons closed", NULL },
	[REASON_UNKNOWN_HOST] = { "unknown_host", ENXIO, 0, "the host name is not known", NULL },
	[REASON_LOOKUP_FAILED] = { "lookup_failed", ENXIO, 0,
		"the host name could not be looked up; the name service is not answering", NULL },
	[REASON_HOST_UNREACHABLE] = { "host_unreachable", EHOSTUNREACH, 0,
		"the host does not answer on TCP port 918", NULL },
	[REASON_NO_DAEMON] = { "no_daemon", EHOSTDOWN, 0, "rdmad is not running",
		"the host answers, but rdmad is not running there (TCP port 918 is closed)" },
	[REASON_DAEMON_SILENT] = { "daemon_silent", ETIMEDOUT, 0,
		"rdmad on this host is not answering",
		"TCP connects, but the peer's rdmad is not answering" },
	[REASON_NOT_ALLOWED] = { "not_allowed", EACCES, 0, "this user is not allowed to do that",
		"the peer's rdmad does not allow this address; check [access] allow in its rdmad.conf" },
	[REASON_INCOMPATIBLE] = { "incompatible", EPROTONOSUPPORT, 0,
		"the two ends have no protocol version in common; upgrade the older one", NULL },
	[REASON_PROTOCOL] = { "protocol", EPROTO, 0, "a malformed message arrived", NULL },
	[REASON_NO_DEVICE] = { "no_device", ENODEV, CAUSE_NO_DEVICE,
		"this host has no RDMA device with an IP address",
		"the peer has no RDMA device with an IP address" },
	[REASON_IWARP] = { "iwarp", EPROTONOSUPPORT, 0,
		"this host has only iWARP devices, and iWARP is not supported", NULL },
	[REASON_NO_PATH] = { "no_path", ENETUNREACH, 0,
		"no rail of this host fits a rail of the peer; compare address families and link layers, and check the source and device options",
		NULL },
	[REASON_WRONG_HOST] = { "wrong_host", EHOSTUNREACH, 0,
		"a different host now answers at the peer's address", NULL },
	[REASON_NO_LISTENER] = { "no_listener", ECONNREFUSED, CAUSE_NO_LISTENER,
		"the listener was closed", "no application listens on that port" },
	[REASON_BACKLOG_FULL] = { "backlog_full", EBUSY, 0, "the listener's backlog is full",
		"the listener's backlog is full" },
	[REASON_REJECTED] = { "rejected", ECONNREFUSED, 0, "the connection request was rejected",
		"the peer's application rejected the request" },
	[REASON_NOT_ACCEPTED] = { "not_accepted", ETIMEDOUT, 0,
		"the connection request was not accepted in time",
		"the peer's application did not accept in time" },
	[REASON_PORT_IN_USE] = { "port_in_use", EADDRINUSE, 0, "the port is in use", NULL },
	[REASON_PORT_DENIED] = { "port_denied", EACCES, 0,
		"only root may listen on a port below 1024", NULL },
	[REASON_LIMIT] = { "limit", EDQUOT, 0, "rdmad has reached one of its limits", NULL },
	[REASON_SYSTEM] = { "system", EIO, 0, "rdmad could not get a system resource", NULL },
	[REASON_CLOSED] = { "closed", ESHUTDOWN, 0, "the application closed the connection",
		"the peer closed the connection" },
	[REASON_ABORTED] = { "aborted", ECONNABORTED, 0,
		"the application aborted the connection", "the peer aborted the connection" },
	[REASON_EXITED] = { "exited", ECONNRESET, CAUSE_PEER_GONE, "the application exited",
		"the peer's application exited" },
	[REASON_REBOOTED] = { "rebooted", ECONNRESET, CAUSE_PEER_GONE, "the host rebooted",
		"the peer's host rebooted" },
	[REASON_FORGOTTEN] = { "forgotten", ECONNRESET, CAUSE_PEER_GONE, "the connection has ended",
		"the peer ended the connection while it was unreachable" },
	[REASON_GAVE_UP] = { "gave_up", ETIMEDOUT, 0,
		"the connection did not recover within its time limit", NULL },
	[REASON_MOVED_BACK] = { "moved_back", ECANCELED, 0,
		"moving back to the preferred path", "moving back to the preferred path" },
	[REASON_DRAINED] = { "drained", ECANCELED, 0, "moving off a drained device",
		"moving off a drained device" },
	[REASON_BAD_REQUEST] = { "bad_request", EREMOTEIO, 0,
		"a work request was invalid, for example because of a bad key or a short buffer", NULL },
	[REASON_KEEPS_FAILING] = { "keeps_failing", EIO, 0,
		"the same work requests failed on every new QP", NULL },
	[REASON_IN_DOUBT] = { "in_doubt", ENOTRECOVERABLE, 0,
		"a WRITE or an atomic may or may not have run, so it cannot be sent again", NULL },
	[REASON_RESULT_LOST] = { "result_lost", ENODATA, 0,
		"an atomic operation ran, but its result was lost", NULL },
	[REASON_DATA_LOST] = { "data_lost", EBADMSG, 0,
		"data may have been lost, repeated or damaged: the device's count of messages or packets differs from what was posted, as after Soft-RoCE's retransmission fault",
		NULL },
	[REASON_NOT_EXACT] = { "not_exact", EOPNOTSUPP, 0,
		"the application requires the exact guarantee, but a device or a setting at one end rules it out", NULL },
	[REASON_WRONG_MODE] = { "wrong_mode", EPROTOTYPE, 0,
		"one end is managed and the other raw; set RDMAC_OPT_MANAGED at both or neither",
		"one end is managed and the other raw; set RDMAC_OPT_MANAGED at both or neither" },
	[REASON_LOSSY] = { "lossy", EIO, CAUSE_PACKET_LOSS, "packets are being lost and retransmitted", NULL },
	[REASON_QUOTA] = { "quota", EDQUOT, 0, "a quota is used up", NULL },
	[REASON_NAMESPACE] = { "namespace", EXDEV, 0,
		"this process is in another network namespace than rdmad; run it in the daemon's, or start a daemon in its own",
		NULL },
	[REASON_PLAIN_SILENT] = { "plain_silent", ETIMEDOUT, 0,
		"the peer does not answer through the RDMA CM: it has not accepted, or RDMA does not pass", NULL },
	[REASON_DISCONNECTED] = { "disconnected", ECONNRESET, 0, "the connection was disconnected",
		"the peer disconnected, or exited" },
	[REASON_CM_ID_LOST] = { "cm_id_lost", ECONNRESET, 0,
		"the connection ended while rdmad was unreachable; restarting rdmad disconnects plain peers", NULL },
	[REASON_UNSUPPORTED] = { "unsupported", EOPNOTSUPP, 0,
		"the program uses a feature that rdmactl run does not support", NULL },
	[REASON_NOT_ADOPTED] = { "not_adopted", ENOTCONN, 0,
		"the program has not been started with rdmactl run",
		"the peer's rdmad does not know the other QP; start that program with rdmactl run too" },
	[REASON_NOT_OWNER] = { "not_owner", EPERM, 0,
		"the kernel does not list the QP as this process's", NULL },
	[REASON_SENDS_STUCK] = { "sends_stuck", ETIMEDOUT, 0,
		"sends do not complete, and the QP has not failed; the peer may have posted no receive", NULL },
	[REASON_NO_PROGRESS] = { "no_progress", ETIMEDOUT, 0,
		"no send completed, or the other end was out of reach, for as long as RDMAC_OPT_STALL_MS allows", NULL },
};

#define UNSUPPORTED(what, text) [what] = { "unsupported", EOPNOTSUPP, 0, text, NULL }
static const struct meaning unsupported[UNSUPPORTED_COUNT] = {
	UNSUPPORTED(UNSUPPORTED_SRQ, "the QP's SRQ is of an extended type, or its QPs' receive CQs already serve separate sets of QPs"),
	UNSUPPORTED(UNSUPPORTED_CQ,
		"a CQ of the QP reports timestamps or other extended fields, or was made by a vendor's own call"),
	UNSUPPORTED(UNSUPPORTED_CQ_SIZE,
		"a CQ of the QP cannot be made large enough for the flushes of all its QPs"),
	UNSUPPORTED(UNSUPPORTED_CQ_SHARING,
		"the QP's two CQs already serve separate sets of QPs"),
	UNSUPPORTED(UNSUPPORTED_QP,
		"the QP was created with flags or operations other than SEND, WRITE, READ and atomics"),
	UNSUPPORTED(UNSUPPORTED_REQUEST,
		"the program posted a request that cannot be repeated, such as a bind or an invalidation"),
	UNSUPPORTED(UNSUPPORTED_MODIFY,
		"the program changed the QP's state or attributes after it was connected"),
	UNSUPPORTED(UNSUPPORTED_DIRECT_ACCESS,
		"the program drives the QP or its CQ through mlx5dv"),
	UNSUPPORTED(UNSUPPORTED_SINGLE_THREADED,
		"MLX5_SINGLE_THREADED=1 is set, and healing needs a thread of its own"),
	UNSUPPORTED(UNSUPPORTED_LOOPBACK, "the QP is connected to itself"),
	UNSUPPORTED(UNSUPPORTED_GID,
		"the QP's GID is not the RoCE v2 GID of an IP address that rdmad uses; choose another GID index"),
	UNSUPPORTED(UNSUPPORTED_PORT_NOT_FOUND,
		"no IPoIB address is known for the QP's remote InfiniBand port; run rdmactl ping to that host once"),
	UNSUPPORTED(UNSUPPORTED_IPOIB,
		"the QP's InfiniBand port has no IPoIB address that rdmad uses in the QP's partition; give it one, and set arp_ignore=1 if two ports share an IP subnet"),
	UNSUPPORTED(UNSUPPORTED_DAEMON, "rdmad is older than rdmactl run; upgrade it"),
};

static const char *const quota_keys[QUOTA_COUNT] = {
	[QUOTA_USER_CLIENTS] = "[user_quota] clients",
	[QUOTA_USER_CONNECTIONS] = "[user_quota] connections",
	[QUOTA_USER_LISTENERS] = "[user_quota] listeners",
	[QUOTA_USER_PENDING] = "[user_quota] pending_accepts",
	[QUOTA_USER_OUTPUT] = "[user_quota] buffered_output",
	[QUOTA_PEER_CONNECTIONS] = "[peer_quota] connections",
	[QUOTA_PEER_PENDING] = "[peer_quota] pending_accepts",
};

static const struct meaning from_newer_version = { "other", EIO, 0,
	"a newer version reported a failure that this version does not know", NULL };

static const struct meaning refused_by_receiver = { "bad_request", EREMOTEIO, 0,
	"the receiver refused a request: either its buffer is short or bad, or a Soft-RoCE sender retransmitted wrongly and may have damaged earlier data",
	NULL };

#define REFUSAL(code, text, remote_text) { code, { "not_allowed", EACCES, 0, text, remote_text } }
static const struct {
	enum refusal code;
	struct meaning meaning;
} refusals[] = {
	REFUSAL(REFUSAL_ADDRESS,
		"this host's rdmad does not allow that address; check [access] allow in rdmad.conf",
		"the peer's rdmad does not allow this address; check [access] allow in its rdmad.conf"),
	REFUSAL(REFUSAL_ORIGIN,
		"this host's rdmad does not allow the host that ordered the examination; check [access] allow in rdmad.conf",
		"the peer's rdmad does not allow the host that ordered the examination; check [access] allow in its rdmad.conf"),
	REFUSAL(REFUSAL_BOOT_ID,
		"the daemon at that address claims the boot id of another host; if it is a copy of a running machine, reboot it",
		"the peer knows another host with this host's boot id; if this is a copy of a running machine, reboot it"),
	REFUSAL(REFUSAL_NO_KEY,
		"this host's rdmad requires the shared key, and the peer has none; set [access] key_file there",
		"the peer's rdmad requires the shared key; run rdmad on this host with [access] key_file set"),
	REFUSAL(REFUSAL_WRONG_KEY,
		"the two daemons have no shared key in common; compare their key files", NULL),
	REFUSAL(REFUSAL_NOT_AUTHENTIC,
		"authentication with the shared key failed: the TCP connection was altered on its way, as by NAT", NULL),
	REFUSAL(REFUSAL_KEY_FILE_MISSING,
		"this host's key file is missing; create it, and reload rdmad",
		"the peer's key file is missing; create it, and reload rdmad there"),
	REFUSAL(REFUSAL_KEY_FILE_UNREADABLE,
		"this host's rdmad cannot read its key file; make rdmad's user its owner, and reload",
		"the peer's rdmad cannot read its key file; make rdmad's user its owner, and reload there"),
	REFUSAL(REFUSAL_KEY_FILE_OPEN,
		"this host's key file is open to other users; run chmod 600 on it, and reload rdmad",
		"the peer's key file is open to other users; run chmod 600 on it, and reload rdmad there"),
	REFUSAL(REFUSAL_KEY_FILE_INVALID,
		"this host's key file is not valid; rdmad --check-config says why",
		"the peer's key file is not valid; rdmad --check-config there says why"),
};

/* What each cause of a broken path means to the user of a connection. */
static const char *const path_causes[CAUSE_PATH_COUNT] = {
	[CAUSE_RDMA_FILTERED] = "RDMA packets are dropped on the way; look for a filter on UDP port 4791",
	[CAUSE_MTU_MISMATCH] = "the two ports have different MTUs",
	[CAUSE_MTU_BLACKHOLE] = "large packets are dropped; check the MTU of the switches and routers",
	[CAUSE_PACKET_LOSS] = "the network loses packets",
	[CAUSE_CM_STUCK] = "a port's connection manager has stopped working",
	[CAUSE_ARP_FLUX] = "the wrong interface answers ARP; run rdmactl doctor for the fix",
	[CAUSE_STALE_NEIGHBOUR] = "a neighbour entry has the wrong hardware address",
	[CAUSE_NEIGHBOUR_UNREACHABLE] = "the peer or the gateway does not answer ARP; check the cables and VLANs",
	[CAUSE_WRONG_DEVICE] = "a route is wrong, or cables are swapped; rdmactl doctor says which",
	[CAUSE_NO_GID] = "a port has no GID for its address",
	[CAUSE_NO_DEVICE] = "an RDMA device is missing",
	[CAUSE_LINK_DOWN] = "a port's link is down",
	[CAUSE_ROCE_VERSION_MISMATCH] = "the ports have no RoCE version in common",
	[CAUSE_PKEY_MISMATCH] = "the ports are in different partitions",
	[CAUSE_MEMLOCK] = "the limit on locked memory is too low",
	[CAUSE_TRANSMIT_DROP] = "the sending host drops its own packets; check its output filter, transmit queue and route MTU",
};

static const char *const status_names[] = {
	"SUCCESS", "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR", "LOC_PROT_ERR",
	"WR_FLUSH_ERR", "MW_BIND_ERR", "BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR",
	"REM_ACCESS_ERR", "REM_OP_ERR", "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",
	"REM_INV_RD_REQ_ERR", "REM_ABORT_ERR", "INV_EECN_ERR", "INV_EEC_STATE_ERR", "FATAL_ERR",
	"RESP_TIMEOUT_ERR", "GENERAL_ERR", "TM_ERR", "TM_RNDV_INCOMPLETE",
};
/* clang-format on */

#define CM_REJECT_STALE 10

/*
 * A correct request can also get these statuses, if Soft-RoCE sends a packet again under another
 * PSN.
 */
static bool sender_device_can_cause(unsigned int status)
{
	return status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
	       status == IBV_WC_REM_OP_ERR;
}

static const struct meaning *refusal_of(const struct fault *fault)
{
	for (size_t i = 0; fault->reason == REASON_NOT_ALLOWED && i < ARRAY_SIZE(refusals); i++)
		if (fault->code == (int32_t)refusals[i].code)
			return &refusals[i].meaning;
	return NULL;
}

bool fault_is_refusal(const struct fault *fault)
{
	return refusal_of(fault);
}

static const struct meaning *meaning_of(const struct fault *fault)
{
	if (fault_is_refusal(fault))
		return refusal_of(fault);
	if (fault->reason == REASON_UNSUPPORTED && fault->code > 0 &&
	    fault->code < UNSUPPORTED_COUNT)
		return &unsupported[fault->code];
	if (fault->reason == REASON_BAD_REQUEST && sender_device_can_cause(fault->status))
		return &refused_by_receiver;
	return fault->reason < REASON_COUNT ? &meanings[fault->reason] : &from_newer_version;
}

static bool code_is_errno(const struct fault *fault)
{
	return fault->code > 0 && !fault_is_refusal(fault) && fault->reason != REASON_ASYNC_EVENT &&
	       fault->reason != REASON_CM_REJECTED && fault->reason != REASON_QUOTA &&
	       fault->reason != REASON_UNSUPPORTED;
}

struct fault fault_mirror(struct fault fault)
{
	fault.remote = fault.reason && !fault.remote;
	return fault;
}

bool fault_improves(const struct fault *known, const struct fault *later)
{
	/* irdma and bnxt_re raise one of these events for any failed request, even a timeout. */
	if (known->reason == REASON_ASYNC_EVENT)
		return later->reason == REASON_COMPLETION &&
		       (known->code == IBV_EVENT_QP_FATAL || known->code == IBV_EVENT_QP_REQ_ERR ||
			known->code == IBV_EVENT_QP_ACCESS_ERR);
	return known->reason == REASON_NOT_OBSERVED &&
	       (later->reason == REASON_COMPLETION || later->reason == REASON_ASYNC_EVENT);
}

bool fault_is_planned(const struct fault *fault)
{
	return fault->reason == REASON_REQUESTED || fault->reason == REASON_MOVED_BACK ||
	       fault->reason == REASON_DRAINED || fault->reason == REASON_LOSSY;
}

bool fault_peer_has_left(const struct fault *ending)
{
	return ending->remote &&
	       (ending->reason == REASON_CLOSED || ending->reason == REASON_ABORTED ||
		ending->reason == REASON_EXITED || ending->reason == REASON_FORGOTTEN);
}

bool fault_is_of_path(const struct fault *fault)
{
	switch (fault->reason) {
	case REASON_COMPLETION:
		return fault->status == IBV_WC_RETRY_EXC_ERR;
	case REASON_QP_FAILED:
		return fault->code == ETIMEDOUT; /* the move to RTR waits for ARP */
	case REASON_NOT_OBSERVED:
	case REASON_PATH_SILENT:
	case REASON_PROBE_FAILED:
	case REASON_CM_SILENT:
	case REASON_CM_FAILED:
	case REASON_NO_ROUTE:
	case REASON_HOST_UNREACHABLE:
	case REASON_HANDSHAKE_TIMEOUT:
	case REASON_GAVE_UP:
	case REASON_NO_PROGRESS:
		return true;
	default:
		return false;
	}
}

/* Soft-RoCE gives this status to a send for which the kernel has no route. */
static bool may_be_unrouted(const struct fault *fault)
{
	return fault->reason == REASON_COMPLETION && fault->status == IBV_WC_LOC_QP_OP_ERR;
}

static enum cause cause_of(const struct fault *fault)
{
	if (cause_for_path(fault->cause) && (fault_is_of_path(fault) || may_be_unrouted(fault) ||
					     fault->reason == REASON_MTU_REDUCED))
		return fault->cause;
	if (fault->reason == REASON_QP_FAILED && fault->code == ENOMEM)
		return CAUSE_MEMLOCK;
	if (fault->status == IBV_WC_RNR_RETRY_EXC_ERR)
		return CAUSE_RECEIVER_NOT_READY;
	if (fault->reason == REASON_CM_REJECTED && fault->code == CM_REJECT_STALE)
		return CAUSE_STALE_CONNECTION;
	return meaning_of(fault)->cause;
}

struct fault fault_attribute(struct fault fault, const struct fault *known)
{
	enum cause cause = cause_for_path(cause_of(known));
	bool lost_its_routes = (cause == CAUSE_LINK_DOWN || cause == CAUSE_NO_GID) &&
			       known->remote == fault.remote;

	if ((cause && fault_is_of_path(&fault)) || (lost_its_routes && may_be_unrouted(&fault)))
		fault.cause = cause;
	return fault;
}

const char *fault_reason_id(const struct fault *fault)
{
	return meaning_of(fault)->id;
}

const char *fault_cause_id(const struct fault *fault)
{
	return cause_id(cause_of(fault));
}

const char *fault_status_name(unsigned int status)
{
	return status < ARRAY_SIZE(status_names) ? status_names[status] : "UNKNOWN";
}

int fault_errno(const struct fault *fault)
{
	bool own = fault->reason == REASON_QP_FAILED || fault->reason == REASON_SYSTEM;

	if (!own || fault->remote || !code_is_errno(fault))
		return -meaning_of(fault)->error;
	/*
	 * The library returns -EINVAL only for bad arguments. From a device, it means that a size
	 * is too large.
	 */
	return fault->code == EINVAL ? -ERANGE : -fault->code;
}

/*
 * The usual sentences of these reasons guess at a cause, or say whether TCP works. A cause that is
 * known may contradict them, so it follows the bare symptom instead.
 */
static const char *bare_symptom(const struct fault *fault)
{
	switch (fault->reason) {
	case REASON_NOT_OBSERVED:
		return "the QP failed";
	case REASON_PROBE_FAILED:
		return "RDMA gets no answer";
	case REASON_CM_SILENT:
		return "the RDMA CM gets no answer";
	case REASON_HOST_UNREACHABLE:
		return "the path does not work";
	default:
		return NULL;
	}
}

struct fault_text fault_describe(const struct fault *fault)
{
	const struct meaning *meaning = meaning_of(fault);
	bool own_words = fault->remote && meaning->remote_text;
	char detail[96] = "", buffer[64];
	const char *text = own_words ? meaning->remote_text : meaning->text;
	struct fault_text out;

	if (fault->status)
		snprintf(detail, sizeof(detail), " (status %u %s, vendor error %u)", fault->status,
			 fault_status_name(fault->status), fault->vendor_err);
	else if (fault->reason == REASON_ASYNC_EVENT)
		snprintf(detail, sizeof(detail), " (%s)", ibv_event_type_str(fault->code));
	else if (fault->reason == REASON_CM_REJECTED)
		snprintf(detail, sizeof(detail), " (reject reason %d)", fault->code);
	else if (fault->reason == REASON_QUOTA && fault->code > 0 && fault->code < QUOTA_COUNT)
		snprintf(detail, sizeof(detail), " (%s in rdmad.conf)", quota_keys[fault->code]);
	else if (fault->reason == REASON_QP_FAILED && fault->code == EINVAL)
		TEXT_COPY(detail, " (the device refused its sizes or settings)");
	else if (fault->reason == REASON_QP_FAILED && fault->code == ENOMEM)
		TEXT_COPY(detail, " (out of memory; check the memlock limit, ulimit -l)");
	else if (code_is_errno(fault))
		snprintf(detail, sizeof(detail), " (%s)",
			 strerror_r(fault->code, buffer, sizeof(buffer)));
	if (fault->reason == REASON_HOST_UNREACHABLE && fault->of_rail)
		text = "the other host's address on this rail does not answer on TCP port 918";
	if (cause_for_path(fault->cause) && bare_symptom(fault))
		snprintf(out.text, sizeof(out.text), "%s%s%s: %s",
			 fault->remote ? "at the peer, " : "", bare_symptom(fault), detail,
			 path_causes[fault->cause]);
	else
		snprintf(out.text, sizeof(out.text), "%s%s%s",
			 fault->remote && !own_words ? "at the peer, " : "", text, detail);
	return out;
}

struct fault_text fault_explain(const struct fault *fault)
{
	struct fault_text out = fault_describe(fault);
	size_t used = strlen(out.text);

	if (cause_of(fault) != CAUSE_UNKNOWN)
		snprintf(out.text + used, sizeof(out.text) - used, " [cause: %s]",
			 fault_cause_id(fault));
	return out;
}

/*
 * Release 0.1.0 fixes the size of a fault, and shows every field but a cause that it does not know.
 * `of_rail` changes the sentence only where there is no cause, so it is sent as such a cause.
 */
#define WIRE_CAUSE_OF_RAIL UINT8_MAX

void codec_fault(struct codec *codec, struct fault *fault)
{
	uint8_t cause = fault->of_rail && !fault->cause ? WIRE_CAUSE_OF_RAIL : fault->cause;

	codec_u16(codec, &fault->reason);
	codec_bool(codec, &fault->remote);
	codec_u8(codec, &fault->status);
	codec_u8(codec, &cause);
	if (cause == WIRE_CAUSE_OF_RAIL)
		fault->of_rail = true;
	fault->cause = cause == WIRE_CAUSE_OF_RAIL ? 0 : cause;
	codec_u32(codec, &fault->vendor_err);
	codec_i32(codec, &fault->code);
}
