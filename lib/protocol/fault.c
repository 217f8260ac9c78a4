#include "lib/protocol/fault.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/util.h"

struct meaning {
	const char *id;
	int error;
	const char *cause; /* NULL: the reason does not decide it */
	const char *text;
	const char *remote_text; /* NULL: the text, marked as the peer's */
};

/* clang-format off */
static const struct meaning meanings[REASON_COUNT] = {
	[REASON_NONE] = { "none", 0, NULL, "no error", NULL },
	[REASON_COMPLETION] = { "completion", EIO, NULL, "a work request failed", NULL },
	[REASON_NOT_OBSERVED] = { "not_observed", EIO, "first_error_missing",
		"the QP failed, and its first error was not observed", NULL },
	[REASON_ASYNC_EVENT] = { "async_event", EIO, NULL, "the adapter raised an error", NULL },
	[REASON_LINK_DOWN] = { "link_down", ENETDOWN, "link_down", "the link is down", NULL },
	[REASON_ADDRESS_REMOVED] = { "address_removed", EADDRNOTAVAIL, "no_gid",
		"the address, and with it the GID, was removed", NULL },
	[REASON_DEVICE_REMOVED] = { "device_removed", ENODEV, "no_device",
		"the RDMA device was removed", NULL },
	[REASON_REQUESTED] = { "requested", ECONNRESET, NULL, "a reconnect was requested", NULL },
	[REASON_MTU_REDUCED] = { "mtu_reduced", EMSGSIZE, NULL,
		"the path no longer carries packets of the QP's MTU", NULL },
	[REASON_PATH_SILENT] = { "path_silent", ETIMEDOUT, NULL,
		"heartbeats on the path are not acknowledged", NULL },
	[REASON_PROBE_FAILED] = { "probe_failed", ETIMEDOUT, NULL,
		"TCP answers, RDMA does not; on RoCE, look for a filter on UDP port 4791",
		"TCP answers, the peer's RDMA probe does not; on RoCE, look for a filter on UDP port 4791" },
	[REASON_LARGE_PROBE_FAILED] = { "large_probe_failed", EMSGSIZE, "mtu_blackhole",
		"small RDMA packets pass, full-size ones do not", NULL },
	[REASON_CM_SILENT] = { "cm_silent", ETIMEDOUT, NULL,
		"TCP answers, the RDMA CM does not; on RoCE, look for a filter on UDP port 4791", NULL },
	[REASON_CM_REJECTED] = { "cm_rejected", ECONNREFUSED, NULL,
		"the RDMA CM rejected the QP", NULL },
	[REASON_CM_FAILED] = { "cm_failed", EIO, NULL, "the RDMA CM failed", NULL },
	[REASON_NO_ROUTE] = { "no_route", ENETUNREACH, NULL,
		"the RDMA route could not be resolved", NULL },
	[REASON_WRONG_DEVICE] = { "wrong_device", ENETUNREACH, "wrong_device",
		"the route leaves by another RDMA device", NULL },
	[REASON_QP_FAILED] = { "qp_failed", EIO, NULL, "the QP could not be set up", NULL },
	[REASON_APPLICATION_SLOW] = { "application_slow", ETIMEDOUT, NULL,
		"the application is not answering its daemon; it may be stopped", NULL },
	[REASON_HANDSHAKE_TIMEOUT] = { "handshake_timeout", ETIMEDOUT, NULL,
		"the daemons' handshake timed out", NULL },
	[REASON_HANDSHAKE_REFUSED] = { "handshake_refused", EPROTONOSUPPORT, NULL,
		"this kind of handshake is not allowed; compare the daemons' handshake settings", NULL },
	[REASON_INTERRUPTED] = { "interrupted", ECONNRESET, NULL,
		"a restart of the daemon interrupted the handshake", NULL },
	[REASON_LINK_LOST] = { "link_lost", ECONNRESET, NULL,
		"the TCP link between the daemons closed", NULL },
	[REASON_UNKNOWN_HOST] = { "unknown_host", ENXIO, NULL, "the name is not known", NULL },
	[REASON_LOOKUP_FAILED] = { "lookup_failed", ENXIO, NULL,
		"the name could not be looked up; the name service is not answering", NULL },
	[REASON_HOST_UNREACHABLE] = { "host_unreachable", EHOSTUNREACH, NULL,
		"the host does not answer on TCP port 918", NULL },
	[REASON_NO_DAEMON] = { "no_daemon", EHOSTDOWN, NULL, "rdmad is not running",
		"the host answers, but rdmad is not running there (TCP port 918 is closed)" },
	[REASON_DAEMON_SILENT] = { "daemon_silent", ETIMEDOUT, NULL,
		"rdmad on this host is not answering",
		"TCP connects, but the peer's rdmad is not answering" },
	[REASON_NOT_ALLOWED] = { "not_allowed", EACCES, NULL, "the caller is not allowed",
		"the peer's rdmad does not allow links from this address" },
	[REASON_INCOMPATIBLE] = { "incompatible", EPROTONOSUPPORT, NULL,
		"the two ends have no protocol version in common; upgrade the older one", NULL },
	[REASON_PROTOCOL] = { "protocol", EPROTO, NULL, "a malformed message arrived", NULL },
	[REASON_NO_DEVICE] = { "no_device", ENODEV, "no_device",
		"this host has no RDMA device with an IP address",
		"the peer has no RDMA device with an IP address" },
	[REASON_IWARP] = { "iwarp", EPROTONOSUPPORT, NULL,
		"this host has only iWARP devices, and iWARP is not supported", NULL },
	[REASON_NO_PATH] = { "no_path", ENETUNREACH, NULL,
		"no rail of this host fits a rail of the peer (address family, link layer, source or device)",
		NULL },
	[REASON_WRONG_HOST] = { "wrong_host", EHOSTUNREACH, NULL,
		"another host answers at the peer's address", NULL },
	[REASON_NO_LISTENER] = { "no_listener", ECONNREFUSED, "no_listener",
		"the listener was closed", "no application listens on that port" },
	[REASON_BACKLOG_FULL] = { "backlog_full", EBUSY, NULL, "the listener's backlog is full",
		"the listener's backlog is full" },
	[REASON_REJECTED] = { "rejected", ECONNREFUSED, NULL, "the request was rejected",
		"the peer's application rejected the request" },
	[REASON_NOT_ACCEPTED] = { "not_accepted", ETIMEDOUT, NULL,
		"the request was not accepted in time",
		"the peer's application did not accept in time" },
	[REASON_PORT_IN_USE] = { "port_in_use", EADDRINUSE, NULL, "the port is in use", NULL },
	[REASON_PORT_DENIED] = { "port_denied", EACCES, NULL,
		"only root may listen on a port below 1024", NULL },
	[REASON_LIMIT] = { "limit", EDQUOT, NULL, "a limit of the daemon was reached", NULL },
	[REASON_SYSTEM] = { "system", EIO, NULL, "the daemon could not get a resource", NULL },
	[REASON_CLOSED] = { "closed", ESHUTDOWN, NULL, "the application closed the connection",
		"the peer closed the connection" },
	[REASON_ABORTED] = { "aborted", ECONNABORTED, NULL,
		"the application aborted the connection", "the peer aborted the connection" },
	[REASON_EXITED] = { "exited", ECONNRESET, "peer_gone", "the application exited",
		"the peer's application exited" },
	[REASON_REBOOTED] = { "rebooted", ECONNRESET, "peer_gone", "the host rebooted",
		"the peer's host rebooted" },
	[REASON_FORGOTTEN] = { "forgotten", ECONNRESET, "peer_gone", "the connection has ended",
		"the peer ended the connection while out of reach" },
	[REASON_GAVE_UP] = { "gave_up", ETIMEDOUT, NULL,
		"the connection did not recover within its limit", NULL },
	[REASON_MOVED_BACK] = { "moved_back", ECONNRESET, NULL,
		"moving back to the preferred path", "moving back to the preferred path" },
	[REASON_DRAINED] = { "drained", ECONNRESET, NULL, "moving off a drained device",
		"moving off a drained device" },
	[REASON_BAD_REQUEST] = { "bad_request", EREMOTEIO, NULL,
		"a request failed through its own fault, such as a bad key or a short buffer", NULL },
	[REASON_KEEPS_FAILING] = { "keeps_failing", EIO, NULL,
		"every new QP fails on the same requests", NULL },
	[REASON_IN_DOUBT] = { "in_doubt", ENOTRECOVERABLE, NULL,
		"a WRITE or an atomic may or may not have run, so it cannot be sent again", NULL },
	[REASON_RESULT_LOST] = { "result_lost", ENODATA, NULL,
		"an atomic ran, and its result was lost", NULL },
	[REASON_DATA_LOST] = { "data_lost", EBADMSG, NULL,
		"data may have been lost, repeated or damaged: the device's count of messages or packets differs from what was posted, as after Soft-RoCE's retransmission fault",
		NULL },
	[REASON_NOT_EXACT] = { "not_exact", EOPNOTSUPP, NULL,
		"the exact guarantee is required, and a device or a setting at one end rules it out", NULL },
	[REASON_WRONG_MODE] = { "wrong_mode", EPROTOTYPE, NULL,
		"one end is managed and the other raw; set RDMAC_OPT_MANAGED at both or neither",
		"one end is managed and the other raw; set RDMAC_OPT_MANAGED at both or neither" },
	[REASON_LOSSY] = { "lossy", EIO, "packet_loss", "packets are being lost and sent again", NULL },
	[REASON_QUOTA] = { "quota", EDQUOT, NULL, "a quota is used up", NULL },
	[REASON_NAMESPACE] = { "namespace", EXDEV, NULL,
		"this process is in another network namespace than rdmad; run it in the daemon's, or start a daemon in its own",
		NULL },
	[REASON_PLAIN_SILENT] = { "plain_silent", ETIMEDOUT, NULL,
		"the peer does not answer through the RDMA CM: it has not accepted, or RDMA does not pass", NULL },
	[REASON_DISCONNECTED] = { "disconnected", ECONNRESET, NULL, "the connection was disconnected",
		"the peer disconnected, or exited" },
	[REASON_CM_ID_LOST] = { "cm_id_lost", ECONNRESET, NULL,
		"the connection ended while rdmad was out of reach; a restart of it disconnects plain peers", NULL },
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

/* The causes that a path can have. Their places travel on sockets: add at the end only. */
static const char *const path_causes[] = {
	"unknown", "rdma_filtered", "mtu_mismatch", "mtu_blackhole", "packet_loss", "cm_stuck",
	"arp_flux", "stale_neighbour", "neighbour_unreachable", "wrong_device", "no_gid", "no_device",
	"link_down", "roce_version_mismatch", "pkey_mismatch", "memlock",
};

static const struct meaning from_newer_version = { "other", EIO, NULL,
	"a failure that this version has no name for", NULL };

static const struct meaning refused_by_receiver = { "bad_request", EREMOTEIO, NULL,
	"the receiver refused a request: either its buffer is short or bad, or a Soft-RoCE sender retransmitted wrongly and may have damaged earlier data",
	NULL };

static const char *const status_names[] = {
	"SUCCESS", "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR", "LOC_PROT_ERR",
	"WR_FLUSH_ERR", "MW_BIND_ERR", "BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR",
	"REM_ACCESS_ERR", "REM_OP_ERR", "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",
	"REM_INV_RD_REQ_ERR", "REM_ABORT_ERR", "INV_EECN_ERR", "INV_EEC_STATE_ERR", "FATAL_ERR",
	"RESP_TIMEOUT_ERR", "GENERAL_ERR", "TM_ERR", "TM_RNDV_INCOMPLETE",
};
/* clang-format on */

#define CM_REJECT_STALE 10

/* A packet that arrives twice under different PSNs gives these too, to a sound request. */
static bool sender_device_can_cause(unsigned int status)
{
	return status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
	       status == IBV_WC_REM_OP_ERR;
}

static const struct meaning *meaning_of(const struct fault *fault)
{
	if (fault->reason == REASON_BAD_REQUEST && sender_device_can_cause(fault->status))
		return &refused_by_receiver;
	return fault->reason < REASON_COUNT ? &meanings[fault->reason] : &from_newer_version;
}

static bool code_is_errno(const struct fault *fault)
{
	return fault->code > 0 && fault->reason != REASON_ASYNC_EVENT &&
	       fault->reason != REASON_CM_REJECTED && fault->reason != REASON_QUOTA;
}

struct fault fault_mirror(struct fault fault)
{
	fault.remote = fault.reason && !fault.remote;
	return fault;
}

bool fault_improves(const struct fault *known, const struct fault *later)
{
	return known->reason == REASON_NOT_OBSERVED &&
	       (later->reason == REASON_COMPLETION || later->reason == REASON_ASYNC_EVENT);
}

bool fault_is_planned(const struct fault *fault)
{
	return fault->reason == REASON_REQUESTED || fault->reason == REASON_MOVED_BACK ||
	       fault->reason == REASON_DRAINED;
}

bool fault_is_of_path(const struct fault *fault)
{
	switch (fault->reason) {
	case REASON_COMPLETION:
		return fault->status == IBV_WC_RETRY_EXC_ERR;
	case REASON_QP_FAILED:
		return fault->code == ETIMEDOUT; /* the move to RTR asks for the neighbour */
	case REASON_NOT_OBSERVED:
	case REASON_PATH_SILENT:
	case REASON_PROBE_FAILED:
	case REASON_CM_SILENT:
	case REASON_CM_FAILED:
	case REASON_NO_ROUTE:
	case REASON_HOST_UNREACHABLE:
	case REASON_HANDSHAKE_TIMEOUT:
	case REASON_GAVE_UP:
		return true;
	default:
		return false;
	}
}

uint8_t fault_cause_number(const char *id)
{
	for (size_t i = 0; i < ARRAY_SIZE(path_causes); i++)
		if (!strcmp(path_causes[i], id))
			return i;
	return 0;
}

struct fault fault_attribute(struct fault fault, const struct fault *known)
{
	uint8_t cause = fault_cause_number(fault_cause_id(known));

	if (cause && fault_is_of_path(&fault))
		fault.cause = cause;
	return fault;
}

const char *fault_reason_id(const struct fault *fault)
{
	return meaning_of(fault)->id;
}

const char *fault_cause_id(const struct fault *fault)
{
	const char *cause = meaning_of(fault)->cause;

	if (fault->cause && fault->cause < ARRAY_SIZE(path_causes) &&
	    (fault_is_of_path(fault) || fault->reason == REASON_MTU_REDUCED))
		return path_causes[fault->cause];
	if (fault->reason == REASON_QP_FAILED && fault->code == ENOMEM)
		return "memlock";
	if (fault->status == IBV_WC_RNR_RETRY_EXC_ERR)
		return "receiver_not_ready";
	if (fault->reason == REASON_CM_REJECTED && fault->code == CM_REJECT_STALE)
		return "stale_connection";
	return cause ? cause : "unknown";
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
	/* The library keeps -EINVAL for bad arguments. From a device it means a size too large. */
	return fault->code == EINVAL ? -ERANGE : -fault->code;
}

struct fault_text fault_describe(const struct fault *fault)
{
	const struct meaning *meaning = meaning_of(fault);
	bool own_words = fault->remote && meaning->remote_text;
	char detail[96] = "", buffer[64];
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
	snprintf(out.text, sizeof(out.text), "%s%s%s",
		 fault->remote && !own_words ? "at the peer, " : "",
		 own_words ? meaning->remote_text : meaning->text, detail);
	return out;
}

struct fault_text fault_explain(const struct fault *fault)
{
	struct fault_text out = fault_describe(fault);
	const char *cause = fault_cause_id(fault);
	size_t used = strlen(out.text);

	if (strcmp(cause, "unknown") != 0)
		snprintf(out.text + used, sizeof(out.text) - used, " [cause: %s]", cause);
	return out;
}

void codec_fault(struct codec *codec, struct fault *fault)
{
	codec_u16(codec, &fault->reason);
	codec_bool(codec, &fault->remote);
	codec_u8(codec, &fault->status);
	codec_u8(codec, &fault->cause);
	codec_u32(codec, &fault->vendor_err);
	codec_i32(codec, &fault->code);
}
