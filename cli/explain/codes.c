/*
 * Holds the tables of codes. The spellings are those of libibverbs, the kernel, Open MPI and UCX.
 */
#include "cli/explain/codes.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

/* enum ibv_wc_status */
static const struct code status_codes[] = {
	{ 0, "SUCCESS", "the request completed", .ambiguous = { NULL } },
	{ 1, "LOC_LEN_ERR",
	  "a message did not fit the local buffer, or a packet's length was wrong",
	  .spellings = { "loc_len_err", "local length error" } },
	{ 2, "LOC_QP_OP_ERR", "the adapter found the request inconsistent with its QP",
	  .spellings = { "loc_qp_op_err", "local qp operation error", "local qp operation err" } },
	{ 3, "LOC_EEC_OP_ERR", "the request was inconsistent with its reliable datagram context",
	  .spellings = { "loc_eec_op_err", "local ee context operation error" } },
	{ 4, "LOC_PROT_ERR",
	  "the adapter could not use a local buffer: wrong lkey, outside its region, or unreachable",
	  .spellings = { "loc_prot_err", "local protection error" } },
	{ 5, "WR_FLUSH_ERR", "the QP was already in the error state, so the request was discarded",
	  .spellings = { "wr_flush_err", "work request flushed error", "work request flushed",
			 "wr flushed" } },
	{ 6, "MW_BIND_ERR",
	  "binding a memory window, or registering or invalidating a region, failed",
	  .spellings = { "mw_bind_err", "memory management operation error",
			 "memory bind operation error", "memory window bind error" } },
	{ 7, "BAD_RESP_ERR", "the peer's response had an unexpected opcode",
	  .spellings = { "bad_resp_err" }, .ambiguous = { "bad response error" } },
	{ 8, "LOC_ACCESS_ERR",
	  "an incoming WRITE with immediate was not allowed into the local buffer",
	  .spellings = { "loc_access_err", "local access error" } },
	{ 9, "REM_INV_REQ_ERR",
	  "the peer refused the request: too long for its buffer, a wrong packet size, an operation its QP does not allow, or a packet that Soft-RoCE retransmitted wrongly",
	  .spellings = { "rem_inv_req_err", "remote invalid request error" },
	  .ambiguous = { "invalid request error" } },
	{ 10, "REM_ACCESS_ERR",
	  "the peer refused access to its memory: wrong rkey, range or permission, or the region is gone",
	  .spellings = { "rem_access_err", "remote access error" } },
	{ 11, "REM_OP_ERR",
	  "the peer could not complete the request, usually because its receive buffer is bad; also after Soft-RoCE retransmits wrongly",
	  .spellings = { "rem_op_err", "remote operation error" } },
	{ 12, "RETRY_EXC_ERR", "the peer never acknowledged the request, and the retries ran out",
	  .spellings = { "retry_exc_err", "transport retry counter exceeded",
			 "transport retry count exceeded" },
	  .ambiguous = { "retry exceeded error" } },
	{ 13, "RNR_RETRY_EXC_ERR",
	  "the peer answered that it had no receive posted, and the retries ran out",
	  .spellings = { "rnr_retry_exc_err", "rnr retry counter exceeded",
			 "rnr retry count exceeded", "receiver not ready retry exceeded error",
			 "receive-no-ready retry count exceeded" } },
	{ 14, "LOC_RDD_VIOL_ERR",
	  "the QP and its reliable datagram context are in different domains",
	  .spellings = { "loc_rdd_viol_err", "local rdd violation error" } },
	{ 15, "REM_INV_RD_REQ_ERR", "the peer refused a reliable datagram message",
	  .spellings = { "rem_inv_rd_req_err", "remote invalid rd request" } },
	{ 16, "REM_ABORT_ERR", "the peer aborted the operation", .spellings = { "rem_abort_err" },
	  .ambiguous = { "aborted error", "operation aborted" } },
	{ 17, "INV_EECN_ERR", "the reliable datagram context does not exist",
	  .spellings = { "inv_eecn_err", "invalid ee context number" } },
	{ 18, "INV_EEC_STATE_ERR", "the reliable datagram context is in the wrong state",
	  .spellings = { "inv_eec_state_err", "invalid ee context state" } },
	{ 19, "FATAL_ERR", "the adapter reported a fatal error",
	  .ambiguous = { "fatal_err", "fatal error" } },
	{ 20, "RESP_TIMEOUT_ERR", "a management request got no response",
	  .ambiguous = { "resp_timeout_err", "response timeout error" } },
	{ 21, "GENERAL_ERR", "the adapter reported an error that has no status of its own",
	  .ambiguous = { "general_err", "general error" } },
	{ 22, "TM_ERR", "tag matching failed", .ambiguous = { "tm_err", "tm error" } },
	{ 23, "TM_RNDV_INCOMPLETE", "a tag-matching rendezvous must be finished in software",
	  .spellings = { "tm_rndv_incomplete", "tm software rendezvous" } },
};

/* The failures in enum ibv_event_type. */
static const struct code async_codes[] = {
	{ 0, "CQ_ERR", "a completion queue overflowed or became unusable",
	  .ambiguous = { "cq_err", "cq error" } },
	{ 1, "QP_FATAL", "a QP failed in a way that no completion could report",
	  .spellings = { "local work queue catastrophic error" },
	  .ambiguous = { "qp_fatal", "qp fatal error" } },
	{ 2, "QP_REQ_ERR", "the peer sent an invalid request; it sees status 9",
	  .spellings = { "invalid request local work queue error" },
	  .ambiguous = { "qp_req_err", "qp request error" } },
	{ 3, "QP_ACCESS_ERR", "the peer asked for memory that it may not use; it sees status 10",
	  .spellings = { "local access violation work queue error" },
	  .ambiguous = { "qp_access_err", "qp access error" } },
	{ 7, "PATH_MIG_ERR", "moving to the alternate path failed",
	  .spellings = { "path migration request error" },
	  .ambiguous = { "path_mig_err", "path migration error" } },
	{ 8, "DEVICE_FATAL", "the adapter failed and must be reset",
	  .ambiguous = { "device_fatal", "local catastrophic error", "device fatal error" } },
	{ 10, "PORT_ERR", "the port's link went down", .ambiguous = { "port_err", "port error" } },
	{ 14, "SRQ_ERR", "a shared receive queue became unusable",
	  .spellings = { "srq catastrophic error" }, .ambiguous = { "srq_err", "srq error" } },
	{ 19, "WQ_FATAL", "a work queue became unusable", .ambiguous = { "wq_fatal" } },
};

/* The failures in enum rdma_cm_event_type. */
static const struct code cm_codes[] = {
	{ 1, "ADDR_ERROR",
	  "the peer's address could not be resolved to an RDMA device and a neighbour",
	  .ambiguous = { "addr_error", "address error" } },
	{ 3, "ROUTE_ERROR", "no path to the peer was found", .ambiguous = { "route_error" } },
	{ 6, "CONNECT_ERROR", "the handshake failed after it had begun",
	  .ambiguous = { "connect_error" } },
	{ 7, "UNREACHABLE", "the peer did not answer the connection request",
	  .ambiguous = { "unreachable" } },
	{ 8, "REJECTED", "the peer rejected the connection", .ambiguous = { "rejected" } },
	{ 11, "DEVICE_REMOVAL", "the local RDMA device was removed",
	  .ambiguous = { "device_removal" } },
	{ 13, "MULTICAST_ERROR", "joining a multicast group failed, or the membership was lost",
	  .ambiguous = { "multicast_error" } },
};

/* The kernel's enum ib_cm_rej_reason. */
static const struct code reject_codes[] = {
	{ 1, "NO_QP", "the peer has no QP available", .ambiguous = { "no_qp" } },
	{ 2, "NO_EEC", "the peer has no reliable datagram context available",
	  .ambiguous = { "no_eec" } },
	{ 3, "NO_RESOURCES", "the peer is out of resources", .ambiguous = { "no_resources" } },
	{ 4, "TIMEOUT", "the peer gave up waiting during the handshake",
	  .ambiguous = { "timeout" } },
	{ 5, "UNSUPPORTED", "the peer does not support the request",
	  .ambiguous = { "unsupported" } },
	{ 6, "INVALID_COMM_ID", "the peer does not know this connection",
	  .ambiguous = { "invalid_comm_id" } },
	{ 7, "INVALID_COMM_INSTANCE", "the peer does not know this instance of the connection",
	  .ambiguous = { "invalid_comm_instance" } },
	{ 8, "INVALID_SERVICE_ID", "nothing listens on that port",
	  .ambiguous = { "invalid_service_id" } },
	{ 9, "INVALID_TRANSPORT_TYPE", "the peer does not accept this QP type",
	  .ambiguous = { "invalid_transport_type" } },
	{ 10, "STALE_CONN", "the peer has an old connection with this QP number",
	  .ambiguous = { "stale_conn", "stale connection" } },
	{ 11, "RDC_NOT_EXIST", "the reliable datagram channel does not exist",
	  .ambiguous = { "rdc_not_exist" } },
	{ 12, "INVALID_GID", "the peer refused the path's GID", .ambiguous = { "invalid_gid" } },
	{ 13, "INVALID_LID", "the peer refused the path's LID", .ambiguous = { "invalid_lid" } },
	{ 14, "INVALID_SL", "the peer refused the service level", .ambiguous = { "invalid_sl" } },
	{ 15, "INVALID_TRAFFIC_CLASS", "the peer refused the traffic class",
	  .ambiguous = { "invalid_traffic_class" } },
	{ 16, "INVALID_HOP_LIMIT", "the peer refused the hop limit",
	  .ambiguous = { "invalid_hop_limit" } },
	{ 17, "INVALID_PACKET_RATE", "the peer refused the packet rate",
	  .ambiguous = { "invalid_packet_rate" } },
	{ 18, "INVALID_ALT_GID", "the peer refused the alternate path's GID",
	  .ambiguous = { "invalid_alt_gid" } },
	{ 19, "INVALID_ALT_LID", "the peer refused the alternate path's LID",
	  .ambiguous = { "invalid_alt_lid" } },
	{ 20, "INVALID_ALT_SL", "the peer refused the alternate service level",
	  .ambiguous = { "invalid_alt_sl" } },
	{ 21, "INVALID_ALT_TRAFFIC_CLASS", "the peer refused the alternate traffic class",
	  .ambiguous = { "invalid_alt_traffic_class" } },
	{ 22, "INVALID_ALT_HOP_LIMIT", "the peer refused the alternate hop limit",
	  .ambiguous = { "invalid_alt_hop_limit" } },
	{ 23, "INVALID_ALT_PACKET_RATE", "the peer refused the alternate packet rate",
	  .ambiguous = { "invalid_alt_packet_rate" } },
	{ 24, "PORT_CM_REDIRECT", "the peer's connection manager is on another port",
	  .ambiguous = { "port_cm_redirect" } },
	{ 25, "PORT_REDIRECT", "the service is on another port", .ambiguous = { "port_redirect" } },
	{ 26, "INVALID_MTU", "the peer refused the path MTU", .ambiguous = { "invalid_mtu" } },
	{ 27, "INSUFFICIENT_RESP_RESOURCES",
	  "the peer allows fewer outstanding READs than were asked for",
	  .ambiguous = { "insufficient_resp_resources" } },
	{ 28, "CONSUMER_DEFINED", "the peer's application refused",
	  .ambiguous = { "consumer_defined" } },
	{ 29, "INVALID_RNR_RETRY", "the peer refused the RNR retry count",
	  .ambiguous = { "invalid_rnr_retry" } },
	{ 30, "DUPLICATE_LOCAL_COMM_ID", "the connection's id is already in use",
	  .ambiguous = { "duplicate_local_comm_id" } },
	{ 31, "INVALID_CLASS_VERSION", "the peer speaks another version of the protocol",
	  .ambiguous = { "invalid_class_version" } },
	{ 32, "INVALID_FLOW_LABEL", "the peer refused the flow label",
	  .ambiguous = { "invalid_flow_label" } },
	{ 33, "INVALID_ALT_FLOW_LABEL", "the peer refused the alternate flow label",
	  .ambiguous = { "invalid_alt_flow_label" } },
};

/* The errnos that verbs and the CM return. */
static const struct code errno_codes[] = {
	{ EPERM, "EPERM", "Operation not permitted",
	  .spellings = { "operation not permitted", "eperm" } },
	{ ENOENT, "ENOENT", "No such file or directory",
	  .spellings = { "no such file or directory", "enoent" } },
	{ EIO, "EIO", "Input/output error", .spellings = { "input/output error" } },
	{ ENXIO, "ENXIO", "No such device or address",
	  .spellings = { "no such device or address", "enxio" } },
	{ EAGAIN, "EAGAIN", "Resource temporarily unavailable",
	  .spellings = { "resource temporarily unavailable", "eagain" } },
	{ ENOMEM, "ENOMEM", "Cannot allocate memory",
	  .spellings = { "cannot allocate memory", "enomem" } },
	{ EACCES, "EACCES", "Permission denied", .spellings = { "permission denied", "eacces" } },
	{ EFAULT, "EFAULT", "Bad address", .spellings = { "bad address", "efault" } },
	{ EBUSY, "EBUSY", "Device or resource busy",
	  .spellings = { "device or resource busy", "ebusy" } },
	{ ENODEV, "ENODEV", "No such device", .spellings = { "no such device", "enodev" } },
	{ EINVAL, "EINVAL", "Invalid argument", .spellings = { "invalid argument", "einval" } },
	{ EMFILE, "EMFILE", "Too many open files",
	  .spellings = { "too many open files", "emfile" } },
	{ ENOSPC, "ENOSPC", "No space left on device",
	  .spellings = { "no space left on device", "enospc" } },
	{ ENOSYS, "ENOSYS", "Function not implemented",
	  .spellings = { "function not implemented", "enosys" } },
	{ ENODATA, "ENODATA", "No data available",
	  .spellings = { "no data available", "enodata" } },
	{ EPROTONOSUPPORT, "EPROTONOSUPPORT", "Protocol not supported",
	  .spellings = { "protocol not supported", "eprotonosupport" } },
	{ EOPNOTSUPP, "EOPNOTSUPP", "Operation not supported",
	  .spellings = { "operation not supported", "eopnotsupp" } },
	{ EADDRINUSE, "EADDRINUSE", "Address already in use",
	  .spellings = { "address already in use", "eaddrinuse" } },
	{ EADDRNOTAVAIL, "EADDRNOTAVAIL", "Cannot assign requested address",
	  .spellings = { "cannot assign requested address", "eaddrnotavail" } },
	{ ENETDOWN, "ENETDOWN", "Network is down", .spellings = { "network is down", "enetdown" } },
	{ ENETUNREACH, "ENETUNREACH", "Network is unreachable",
	  .spellings = { "network is unreachable", "enetunreach" } },
	{ ECONNABORTED, "ECONNABORTED", "Software caused connection abort",
	  .spellings = { "software caused connection abort", "econnaborted" } },
	{ ECONNRESET, "ECONNRESET", "Connection reset by peer",
	  .spellings = { "connection reset by peer", "econnreset" } },
	{ ETIMEDOUT, "ETIMEDOUT", "Connection timed out",
	  .spellings = { "connection timed out", "etimedout" } },
	{ ECONNREFUSED, "ECONNREFUSED", "Connection refused",
	  .spellings = { "connection refused", "econnrefused" } },
	{ EHOSTUNREACH, "EHOSTUNREACH", "No route to host",
	  .spellings = { "no route to host", "ehostunreach" } },
	{ EREMOTEIO, "EREMOTEIO", "Remote I/O error",
	  .spellings = { "remote i/o error", "eremoteio" } },
};

static const struct code call_codes[] = {
	{ CALL_FIND_DEVICE, "finding or opening a device", "no usable RDMA device was found",
	  .spellings = { "ibv_get_device_list", "ibv_open_device", "rdma_create_event_channel",
			 "rdma_get_devices", "rdma_create_id", "mlx5dv_open_device", "fi_getinfo",
			 "fi_fabric", "fi_domain" } },
	{ CALL_QUERY_GID, "reading a GID", "the port's GID could not be read",
	  .spellings = { "ibv_query_gid", "ibv_query_gid_ex", "ibv_query_gid_table",
			 "ibv_query_gid_type" } },
	{ CALL_REGISTER, "registering memory", "memory could not be pinned and registered",
	  .spellings = { "ibv_reg_mr", "ibv_reg_mr_iova", "ibv_reg_mr_iova2", "ibv_reg_dmabuf_mr",
			 "ibv_exp_reg_mr", "reg_mr", "ibv_rereg_mr", "rdma_reg_msgs",
			 "mlx5dv_create_mkey", "mlx5dv_reg_dmabuf_mr", "ib_alloc_mr", "fi_mr_reg",
			 "fi_mr_regattr" } },
	{ CALL_CREATE, "creating a queue", "a QP, CQ or shared receive queue could not be created",
	  .spellings = { "ibv_create_cq", "ibv_create_cq_ex", "ibv_create_qp", "ibv_create_qp_ex",
			 "ibv_create_srq", "ibv_create_srq_ex", "rdma_create_qp",
			 "rdma_create_qp_ex", "mlx5dv_create_qp", "mlx5dv_create_cq",
			 "mlx5dv_devx_umem_reg", "ibv_exp_create_qp", "efadv_create_qp_ex",
			 "ib_create_qp", "ib_create_cq", "fi_endpoint", "fi_enable",
			 "fi_cq_open" } },
	{ CALL_MODIFY_QP, "setting up the path",
	  "the QP or address handle could not be given its path and state",
	  .spellings = { "ibv_modify_qp", "ibv_create_ah", "ibv_exp_modify_qp",
			 "mlx5dv_devx_qp_modify", "ib_modify_qp", "rdma_init_qp_attr" } },
	{ CALL_RESOLVE, "resolving the peer", "the peer's address or route could not be resolved",
	  .spellings = { "rdma_resolve_addr", "rdma_resolve_route" } },
	{ CALL_CONNECT, "connecting", "the connection could not be made",
	  .spellings = { "rdma_connect", "rdma_accept", "rdma_establish", "rdma_create_ep" } },
	{ CALL_BIND, "listening", "the local address could not be bound",
	  .spellings = { "rdma_bind_addr", "rdma_listen" } },
	{ CALL_POST, "posting or polling",
	  "the queue is full, the request is invalid, or the QP is in the wrong state",
	  .spellings = { "ibv_post_send", "ibv_post_recv", "ibv_post_srq_recv", "ibv_poll_cq",
			 "fi_send", "fi_tsend", "fi_recv", "fi_trecv", "fi_write", "fi_read" } },
	{ CALL_PORT_STATE, "checking the port", "the port is not active", .ambiguous = { NULL } },
	{ CALL_FIRMWARE, "creating a queue or key in firmware",
	  "the adapter's firmware refused the command", .spellings = { "mlx5dv_devx_obj_create" } },
	{ CALL_FIRST_MESSAGE, "waiting for the first message",
	  "the hosts agreed on a connection over TCP, but nothing arrived over RDMA",
	  .ambiguous = { NULL } },
	{ CALL_WAIT, "waiting for the peer",
	  "the peer did not answer before the program's own timeout", .ambiguous = { NULL } },
	{ CALL_OTHER, "calling verbs", "a call into the RDMA libraries failed",
	  .spellings = { "ibv_alloc_pd", "ibv_query_port", "ibv_query_device",
			 "ibv_create_comp_channel", "ibv_req_notify_cq", "ibv_query_device_ex",
			 "ibv_query_pkey", "ibv_set_ece", "ibv_get_cq_event",
			 "mlx5dv_devx_alloc_uar" } },
};

const struct code_table statuses = { status_codes, ARRAY_SIZE(status_codes) };
const struct code_table async_events = { async_codes, ARRAY_SIZE(async_codes) };
const struct code_table cm_events = { cm_codes, ARRAY_SIZE(cm_codes) };
const struct code_table reject_reasons = { reject_codes, ARRAY_SIZE(reject_codes) };
const struct code_table errnos = { errno_codes, ARRAY_SIZE(errno_codes) };
const struct code_table calls = { call_codes, ARRAY_SIZE(call_codes) };

/* Vendors publish no tables. Most of these are known only by the status that they come with. */
static const struct {
	enum driver driver;
	int vendor_error;
	int status;
	const char *meaning;
} vendor_errors[] = {
	{ DRIVER_MLX, 0x81, 12,
	  "on mlx4 and mlx5, the transport timeout; it adds nothing to status 12" },
	{ DRIVER_MLX, 0x87, 13, "on mlx4 and mlx5, known only to come with status 13" },
	{ DRIVER_MLX, 0x88, 10, "on mlx4 and mlx5, known only to come with status 10" },
	{ DRIVER_MLX, 0x8a, 9, "on mlx4 and mlx5, known only to come with status 9" },
	{ DRIVER_MLX, 0x51, 4, "on mlx4 and mlx5, known only to come with status 4" },
	{ DRIVER_MLX, 0x52, 4, "on mlx4 and mlx5, known only to come with status 4" },
	{ DRIVER_MLX, 0xf4, 5, "on mlx4 and mlx5, known only to come with flushes" },
	{ DRIVER_MLX, 0xf5, 5, "on mlx4 and mlx5, known only to come with flushes" },
	{ DRIVER_MLX, 0xf9, 5, "on mlx4 and mlx5, known only to come with flushes" },
	{ DRIVER_BNXT, 0x0a, 12, "on bnxt_re, retries exceeded; it adds nothing to status 12" },
};

const struct code *code_by_value(const struct code_table *table, int64_t value)
{
	for (size_t i = 0; i < table->count; i++)
		if (table->codes[i].value == value)
			return &table->codes[i];
	return NULL;
}

static bool is_listed(const char *const spellings[SPELLINGS_MAX], const char *name)
{
	for (size_t i = 0; i < SPELLINGS_MAX && spellings[i]; i++)
		if (strcasecmp(spellings[i], name) == 0)
			return true;
	return false;
}

const struct code *code_by_name(const struct code_table *table, const char *name)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct code *code = &table->codes[i];

		if (strcasecmp(code->name, name) == 0 || is_listed(code->spellings, name) ||
		    is_listed(code->ambiguous, name))
			return code;
	}
	return NULL;
}

enum driver driver_of_device(const char *name)
{
	static const struct {
		const char *prefix;
		enum driver driver;
	} drivers[] = {
		{ "mlx", DRIVER_MLX },	  { "bnxt_re", DRIVER_BNXT }, { "irdma", DRIVER_OTHER },
		{ "hns_", DRIVER_OTHER }, { "ionic_", DRIVER_OTHER }, { "erdma_", DRIVER_OTHER },
		{ "qedr", DRIVER_OTHER }, { "hfi1_", DRIVER_OTHER },  { "efa_", DRIVER_OTHER },
		{ "rxe", DRIVER_OTHER },  { "siw", DRIVER_OTHER },
	};

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		if (strncasecmp(name, drivers[i].prefix, strlen(drivers[i].prefix)) == 0)
			return drivers[i].driver;
	return DRIVER_UNKNOWN;
}

int status_of_syndrome(int64_t syndrome)
{
	static const uint8_t status[] = {
		[0x01] = 1,  [0x02] = 2,  [0x04] = 4,  [0x05] = 5,  [0x06] = 6,
		[0x10] = 7,  [0x11] = 8,  [0x12] = 9,  [0x13] = 10, [0x14] = 11,
		[0x15] = 12, [0x16] = 13, [0x22] = 16,
	};

	if (syndrome < 0 || syndrome >= (int64_t)ARRAY_SIZE(status) || !status[syndrome])
		return ABSENT;
	return status[syndrome];
}

const char *vendor_error_meaning(enum driver driver, int64_t vendor_error, int64_t status)
{
	for (size_t i = 0; i < ARRAY_SIZE(vendor_errors); i++)
		if (vendor_errors[i].vendor_error == vendor_error &&
		    (driver == DRIVER_UNKNOWN || driver == vendor_errors[i].driver) &&
		    (status == ABSENT || status == vendor_errors[i].status))
			return vendor_errors[i].meaning;
	return NULL;
}
