/* Holds the table of formats. To teach explain a message, add a row. */
#include "cli/explain/formats.h"

static const char rdma[] = "rdma*|ibv|ib|verbs|ibverbs|infiniband|roce*|mlx*|bnxt_re*|irdma*|rxe*|"
			   "rpcrdma|svcrdma|xprtrdma|iser*|rtrs*|nccl|ucx|qp|qpn|qpid";
static const char verbs_completion[] = "vend_err|vendor_err*|vendor_syndrome|wr_id|wrid|wc|wce|"
				       "work_completion*|work_request|poll_cq|polling_cq|cq_poll*";
/* NVMe, io_uring and shells have completions too. */
static const char any_completion[] = "cq|cqe|completion*";
static const char not_a_completion[] = "exit*|wc -*|join|rejected|rdma_cm_event*|sct";
/* UCX tries calls to learn what a device can do, and logs their failure at these levels. */
static const char ucx_debug[] = "ucx debug|ucx trace";
static const char event[] = "event*|async*";

#define CANNOT "<failed to|fail to|unable to|couldn't|could not|cannot|can't> "
#define FAILED "<failed|failure|fails|error|returned error>{result}"

/* clang-format off */
const struct format formats[] = {
	/* NCCL and RCCL. The opcode and the length are garbage after an error. */
	{ ROLE_COMPLETION, .pattern = "with <error |status=>{status}~opcode" },
	{ ROLE_COMPLETION, .pattern = "with <error |status=>{status}", .near = "got completion" },
	/* UCX and SPDK's mlx5 code print the CQE's syndrome, not the status. */
	{ ROLE_COMPLETION, .pattern = "synd {syndrome} vend {vendor_hex}", .driver = DRIVER_MLX },
	/* Open MPI */
	{ ROLE_COMPLETION, .pattern = "status number {status} for wr_id" },
	{ ROLE_COMPLETION, .pattern = "infiniband retry count between two MPI processes",
	  IMPLIES(STATUS_RETRY_EXCEEDED) },
	/* libfabric's "err" is an errno. What prov_err means depends on the provider. */
	{ ROLE_COMPLETION, .pattern = "prov_err<no|>~{status}", .near = "verbs|vrb" },
	/* perftest, whose "syndrom" is the vendor error */
	{ ROLE_COMPLETION, .pattern = "failed status {status}: wr_id {word} syndrom {vendor_hex}" },
	{ ROLE_COMPLETION, .pattern = "bad <wc|wqe> status <when trying to create AH |>-- {status}" },
	{ ROLE_COMPLETION, .pattern = "poll send CQ error status={status}" },
	{ ROLE_COMPLETION, .pattern = "completion with error at <client|server>" },
	/* rping and krping */
	{ ROLE_COMPLETION, .pattern = "cq completion failed status {status}" },
	/* Mooncake */
	{ ROLE_COMPLETION, .pattern = "process failed for slice *): {any_status_words}" },
	/* Ceph */
	{ ROLE_COMPLETION, .pattern = "returned error for buffer({word}) status({status}" },
	{ ROLE_COMPLETION, .pattern = "connection between server and client not working",
	  IMPLIES(STATUS_RETRY_EXCEEDED) },
	/* Gloo */
	{ ROLE_COMPLETION, .pattern = "status == IBV_WC_SUCCESS. {status} vs 0" },
	/* The kernel: NFS, then old NFS and iSER, IPoIB, and the SRP initiator and target */
	{ ROLE_COMPLETION, .pattern = "{any_status_words}~{status}/{vendor_hex}" },
	{ ROLE_COMPLETION, .pattern = "status={any_status_words}~{status}/{vendor_hex}" },
	{ ROLE_COMPLETION, .pattern = "status {status} opcode {word} vendor_err" },
	{ ROLE_COMPLETION, .pattern = "status~{status}~<wrid|vend_err|vendor_err|vendor error>" },
	{ ROLE_COMPLETION, .pattern = "<failed send|failed receive|failed recv> status {status}",
	  .near = "srp" },
	{ ROLE_COMPLETION, .pattern = "ioctx {word} <failed |>with status {status}" },
	/* mlx4 and mlx5 */
	{ ROLE_COMPLETION, .pattern = "WC error: {status}, Message: {any_status_words}{cqe}",
	  .driver = DRIVER_MLX },
	{ ROLE_COMPLETION, .pattern = "WC error: {status}, Message", .driver = DRIVER_MLX },
	{ ROLE_COMPLETION, .pattern = "<got completion with error:|dump error cqe|cqe_dump:>{cqe}",
	  .driver = DRIVER_MLX },
	{ ROLE_COMPLETION, .pattern = "<got completion with error:|dump error cqe>",
	  .near = "mlx5*", .driver = DRIVER_MLX },
	/* The Ethernet driver prints the same words about its own queues. */
	{ ROLE_COMPLETION, .pattern = "syndrome {syndrome}, vendor syndrome {vendor_hex}",
	  .near = "mlx5_poll_one", .driver = DRIVER_MLX },
	/* Any tool. These also cover NVMe, iSER, SRP, RDS, SPDK and the pingpong examples. */
	{ ROLE_COMPLETION, .pattern = "{any_status_words}~{status}" },
	{ ROLE_COMPLETION, .pattern = "{status_words}" },
	{ ROLE_COMPLETION, .pattern = "<ibv_wc_|ib_wc_>{any_status_words}" },
	{ ROLE_COMPLETION, .pattern = "status~{status}~{any_status_words}" },
	{ ROLE_COMPLETION, .pattern = "status<_code|>~{status}", .near = verbs_completion,
	  .unless = not_a_completion },
	{ ROLE_COMPLETION, .pattern = "status<_code|>~{status}", .near = any_completion,
	  .also_near = rdma, .unless = not_a_completion },
	{ ROLE_COMPLETION, .pattern = "status~{any_status_words}", .near = verbs_completion },
	{ ROLE_COMPLETION, .pattern = "<completion|cqe with> error~{status}", .near = rdma },

	/* SPDK. The number in brackets is the event type, and not the status. */
	{ ROLE_CM, .pattern = "rdma_cm_event_{cm_words} ({word}) from CM event channel (status~{cm_status}" },
	/* rping, perftest, ucmatose, UCX and any tool */
	{ ROLE_CM, .pattern = "rdma_cm_event_{cm_words}~<error|status|reason>~{cm_status}" },
	{ ROLE_CM, .pattern = "rdma_cm_event_{cm_words}*<status|reason>~{cm_status}" },
	{ ROLE_CM, .pattern = "rdma_cm_event_{cm_words}" },
	{ ROLE_CM, .pattern = "<unexpected CM event bl blka|unexpected CM event|CM error event> {cm_event}" },
	{ ROLE_CM, .pattern = "received {number} times ADDR_ERROR", IMPLIES(CM_ADDR_ERROR) },
	{ ROLE_CM, .pattern = "cma detected device removal", IMPLIES(CM_DEVICE_REMOVAL) },
	/* libfabric. Its rxm layer rejects with 28 by design, when both ends dial at once. */
	{ ROLE_CM, .pattern = "fi_eq_readerr: err: connection refused*(-{cm_status})",
	  .unless = "error -28", IMPLIES(CM_REJECTED) },
	/* The kernel: NVMe, iSER and SRP */
	{ ROLE_CM, .pattern = "{cm_words} ({cm_event}): status {cm_status}" },
	{ ROLE_CM, .pattern = "connect rejected: status {cm_status}", IMPLIES(CM_REJECTED) },
	{ ROLE_CM, .pattern = "<connection rejected|CM: rejected>: {reject_words}", .near = rdma,
	  IMPLIES(CM_REJECTED) },
	{ ROLE_CM, .pattern = "<REJ reason: IB_CM_REJ_|REJ reason: |IB_CM_REJ_>{reject_words}",
	  IMPLIES(CM_REJECTED) },
	{ ROLE_CM, .pattern = "REJ reason {cm_status}", IMPLIES(CM_REJECTED) },
	{ ROLE_CM, .pattern = "received CM REJ for ch *reason {cm_status}", IMPLIES(CM_REJECTED) },

	{ ROLE_ASYNC, .pattern = "{async_words}" },
	{ ROLE_ASYNC, .pattern = "<ibv_event_|ib_event_>{any_async_words}" },
	{ ROLE_ASYNC, .pattern = "{any_async_words}", .near = event, .also_near = rdma,
	  .unless = "cq error on queue pair|cq error on cq|rdma_cm_event*" },
	{ ROLE_ASYNC, .pattern = "<async event|async context event>~{any_async_words}" },

	/* A call by its name: NCCL, UCX, libfabric, SPDK, perror() and any tool */
	{ ROLE_CALL, .pattern = "{call}~" FAILED, .unless = ucx_debug },
	{ ROLE_CALL, .pattern = "{call}(*failed{result}", .unless = ucx_debug },
	{ ROLE_CALL, .pattern = "{call}~<returned |>{errno_words}", .unless = ucx_debug },
	{ ROLE_CALL, .pattern = "{call}~returned {errno}: {errno_words}", .unless = ucx_debug },
	{ ROLE_CALL, .pattern = "<failed to|failed to call|failed in|failed|error in|error on> {call}{result}",
	  .unless = ucx_debug },
	/* A call in prose: perftest, the pingpong examples, Mooncake, Ceph, UCX, Open MPI and Gloo */
	{ ROLE_CALL, .pattern = CANNOT "modify QP {word} to <INIT|RTR|RTS>{result}", IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = CANNOT "<modify QP to INIT|modify QP to RTR|modify QP to RTS|modify QP|"
		"transition to RTR state|transition to RTS state|create AH>{result}",
	  .unless = ucx_debug, IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = "mlx5dv_devx_obj_create(<QP|CQ>) failed", .unless = ucx_debug,
	  IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = "mlx5dv_devx_obj_modify(*failed", .unless = ucx_debug, IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = "error modif<y|>ing QP to <INIT|RTR|RTS>", IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = CANNOT "<register|allocate|create|reg> MR{result}", IMPLIES(CALL_REGISTER) },
	{ ROLE_CALL, .pattern = CANNOT "register <memory|address>", .near = rdma, .unless = ucx_debug,
	  IMPLIES(CALL_REGISTER) },
	{ ROLE_CALL, .pattern = CANNOT "create <QP|CQ|SRQ|RC QP|UD QP>{result}",
	  .unless = "ucx debug|ucx trace|nvme|mlx5_core", IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = CANNOT "create <queue pair|completion queue>", .near = rdma,
	  IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = CANNOT "<get IB devices list|find the Infiniband/RoCE device|"
		"create RDMA CM event channel|get context for the device>", IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "<no IB devices found|no RDMA devices were detected|did not detect devices>",
	  IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "IB device {word} not found", IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = CANNOT "<read sgid of index|query GID|get local LID>", .unless = ucx_debug,
	  IMPLIES(CALL_QUERY_GID) },
	{ ROLE_CALL, .pattern = CANNOT "resolve RDMA CM <address|route>", IMPLIES(CALL_RESOLVE) },
	/* NVMe's host driver, whose older message names the wrong call */
	{ ROLE_CALL, .pattern = "<rdma connection establishment|rdma_resolve_addr wait> failed{result}",
	  IMPLIES(CALL_CONNECT) },
	{ ROLE_CALL, .pattern = "port number {word} state is <down|init|initializing|armed>",
	  IMPLIES(CALL_PORT_STATE) },
	{ ROLE_CALL, .pattern = "couldn't post <send|recv|receive>", IMPLIES(CALL_POST) },
	{ ROLE_CALL, .pattern = "ibverbs/{word}.cc:{word}] rv == 0. {errno} vs 0", IMPLIES(CALL_OTHER) },

	/* iSER and IPoIB print hex, with or without 0x. NCCL and Open MPI print decimal. */
	{ ROLE_DETAIL, .pattern = "<vend_err|vendor_syndrome|syndrom >~{vendor_hex}" },
	{ ROLE_DETAIL, .pattern = "vendor<_error|_err|err>~{vendor}" },
	{ ROLE_DETAIL, .pattern = "{errno_words}" },
	{ ROLE_DETAIL, .pattern = "errno~{errno}" },

	{ ROLE_DEVICE, .pattern = "<mlx5_bond_|mlx5_|mlx4_>{number}", .driver = DRIVER_MLX },
	{ ROLE_DEVICE, .pattern = "bnxt_re{number}", .driver = DRIVER_BNXT },
	{ ROLE_DEVICE, .pattern = "<irdma|hns_|ionic_|erdma_|qedr|hfi1_>{number}", .driver = DRIVER_OTHER },
	{ ROLE_DEVICE, .pattern = "<rocep|rdmap>{word}" },
	{ ROLE_DEVICE, .pattern = "<rxe0|rxe1|rxe2|rxe3>", .driver = DRIVER_OTHER },

	{ ROLE_CLUE, .pattern = "<link type|link_layer>~ethernet", .clue = CLUE_ROCE },
	{ ROLE_CLUE, .pattern = "<link type|link_layer>~<IB|infiniband>", .clue = CLUE_INFINIBAND },
	{ ROLE_CLUE, .pattern = "RoCE (synd", .clue = CLUE_ROCE },
	{ ROLE_CLUE, .pattern = "IB (synd", .clue = CLUE_INFINIBAND },
	{ ROLE_CLUE, .pattern = "using [0]{word}:{word}/RoCE", .clue = CLUE_ROCE },
	{ ROLE_CLUE, .pattern = "using [0]{word}:{word}/IB", .clue = CLUE_INFINIBAND },
	{ ROLE_CLUE, .pattern = "<localGid|remoteGids|local GID|remote GID|GID >~<fe80:|254:128:>",
	  .clue = CLUE_LINK_LOCAL_GID },
	{ ROLE_CLUE, .pattern = "GID: 254:128:", .clue = CLUE_LINK_LOCAL_GID },
	{ ROLE_CLUE, .pattern = "<localGid|local GID>~ffff:{subnet}", .clue = CLUE_LOCAL_SUBNET },
	{ ROLE_CLUE, .pattern = "<remoteGids|remote GID>~ffff:{subnet}", .clue = CLUE_REMOTE_SUBNET },
	{ ROLE_CLUE, .pattern = "local GID ::,", .clue = CLUE_EMPTY_GID },
	/* The pingpong examples without -g: a LID of zero means RoCE, which needs a GID. */
	{ ROLE_CLUE, .pattern = "LID 0x0000, QPN {word}, PSN {word}, GID :: ", .clue = CLUE_EMPTY_GID },
	{ ROLE_CLUE, .pattern = "<GID table changed|GID table change|GID changed|event_gid_change>",
	  .clue = CLUE_GID_CHANGED },
	{ ROLE_CLUE, .pattern = "<link down|link is down|port_down>", .near = rdma, .clue = CLUE_PORT_DOWN },
	{ ROLE_CLUE, .pattern = "port_active", .near = event, .clue = CLUE_PORT_BACK },
	{ ROLE_CLUE, .pattern = "<link up|link is up>", .near = rdma, .clue = CLUE_PORT_BACK },
	{ ROLE_CLUE, .pattern = "<segmentation fault|out of memory: killed process|CUDA out of memory|"
		"exited on signal|connection closed by remote peer|rdma_cm_event_disconnected>",
	  .clue = CLUE_PEER_DIED },
	{ ROLE_CLUE, .pattern = "<RLIMIT_MEMLOCK is|max locked memory limit|memlock limit>",
	  .unless = "unlimited", .clue = CLUE_LOW_MEMLOCK },
	{ ROLE_CLUE, .pattern = "<DMAR: [DMA Read|DMAR: [DMA Write|IO_PAGE_FAULT>", .clue = CLUE_IOMMU_FAULT },
	{ ROLE_CLUE, .pattern = "<GDRDMA|GPU Direct RDMA Enabled>", .clue = CLUE_GPU_MEMORY },
	{ ROLE_CLUE, .pattern = "<NET/IB~no device found|no userspace device-specific driver>",
	  .clue = CLUE_NO_DEVICE },
	{ ROLE_CLUE, .pattern = "Mtu : {number}[B]", .clue = CLUE_MTU },
	{ ROLE_CLUE, .pattern = "active_mtu: {number} (", .clue = CLUE_MTU },
	{ ROLE_CLUE, .pattern = "ccnt={number}", .clue = CLUE_COMPLETED },
};
/* clang-format on */

const size_t format_count = ARRAY_SIZE(formats);
_Static_assert(ARRAY_SIZE(formats) <= FORMATS_MAX, "raise FORMATS_MAX");
