/* Holds the table of formats. To teach explain a message, add a row. */
#include "cli/explain/formats.h"

static const char rdma[] = "rdma*|ibv|ib|verbs|ibverbs|infiniband|roce*|mlx*|bnxt_re*|irdma*|rxe*|"
			   "rpcrdma|svcrdma|xprtrdma|iser*|rtrs*|nccl|ucx|qp|qpn|qpid|"
			   "openib|ibrc|ibgda|ibdevx|ibsocket|ibdevice";
static const char verbs_completion[] = "vend_err|vendor_err*|vendor_syndrome|wr_id|wrid|wc|wce|"
				       "work_completion*|work_request|poll_cq|polling_cq|cq_poll*";
/* NVMe, io_uring and shells have completions too. */
static const char any_completion[] = "cq|cqe|completion*";
static const char not_a_completion[] =
	"exit*|wc -*|join|rejected|rdma_cm_event*|sct|non-zero status|op_mod";
/* UCX and libfabric try calls to learn what a device can do, and log failures at these levels. */
#define DEBUG_LEVEL "ucx debug|ucx trace|libfabric:*{below_warn}"
static const char debug_level[] = DEBUG_LEVEL;
/* NCCL logs a failed call as INFO if it goes on without it, or tries it again. */
#define NOT_FINAL DEBUG_LEVEL "|nccl info"
static const char not_final[] = NOT_FINAL;
static const char not_verbs_queue[] = NOT_FINAL "|nvme|mlx5_core";
static const char event[] = "event*|async*";

static const char lustre[] = "o2ib*|kiblnd*|ko2iblnd";

/* A line with a word of failure and one of these is a suspect. NCCL and UCX also run over TCP. */
static const char rdma_only[] =
	"rdma*|librdmacm|libibverbs|ibv|ibverbs|verbs|vrb|infiniband|openfabrics|openib|roce|rocev*|"
	"iwarp|rnic|hca|ib|ipoib|mlx4*|mlx5*|bnxt_re*|irdma*|hfi1*|rxe|{device}|rpcrdma|svcrdma|"
	"xprtrdma|iser|isert|rtrs|o2ib*|ko2iblnd|ibsocket|ibdevice|ibvwrap|ibrc|ibgda|ibdevx|psm2|psm3|"
	"devx|qp|qps|qpn|queue pair|gid index|gid table|sgid|rkey|lkey|mkey|wr_id|vendor_err*|work completion|"
	"work request|uverbs*|umad*|ibwarn|ibpanic|ud_ep|ud_iface|rc_ep|rc_iface|efa|libfabric|ofi";
/* Whole messages: probes for optional features, builds, tests, services, and mlx5's Ethernet
 * queues. */
#define HARMLESS_MESSAGE                                                                                  \
	DEBUG_LEVEL                                                                                       \
	"|nccl info *<dlvsym|dlsym|mlx5dv|libmlx5|ece|dmabuf|dma-buf|plugin|libnccl-net|GPU Direct RDMA|" \
	"GPUDirect RDMA|data direct>|"                                                                    \
	"ucx diag *query_ece|fatal error: *.h|werror|undefined reference|rdma-ndd|rdma-load-modules|"     \
	"-- <looking for|performing test>|[ <run|ok> ]|# <help|type>|"                                    \
	"error cqe on cqn*, qn|unknown error -28|"                                                        \
	"mca_base_component_repository_open*(ignored)"
#define COUNTED                                                                                    \
	"<error|errors|err|failed|failure|failures|timeout|lost|rejected|aborted|invalid|refused>"
/* Settings, names and counts of zero. They excuse only the words that they contain. */
static const char harmless_phrase[] =
	"{setting}|{name}|{zero_counter}|"
	"timeout<_ms|_us|_s|_sec|_seconds|(ms)|(s)|>~<set |value |><to |is |><{number}|none|infinite>|"
	"with a timeout of|timeout set to|error handling: peer failure|timeout< |>=|ib_timeout|"
	"error<_|-| ><handling|reporting|check|free>|fail<_|-| ><over|fast>|" COUNTED
	"< count|>~<0|none>|<{zero}|no|zero|without|without any> <packets |RDMA |>" COUNTED "|"
	"module verification failed";

const char message_start[] = "nccl <info|warn|trace>|ucx <trace|debug|info|diag|warn|error|fatal>|"
			     "libfabric:{word}:";

#define CANNOT "<failed to|fail to|unable to|couldn't|could not|cannot|can not|can't> "
#define QP_STATE "<INIT|RTR|RTS|R2R|R2S>"
#define QUEUE "<QP|QPs|CQ|CQs|SRQ|DCI|DCT>"
#define KEY "<MR|MRs|mkey|memory region|fast_reg_mr|ib_fast_reg_mr|FMR>"
#define FIRMWARE_FAILED "({word}) op_mod({word}) failed"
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
	  .is_block = true, IMPLIES(STATUS_RETRY_EXCEEDED) },
	{ ROLE_COMPLETION, .pattern = "OpenFabrics~receiver not ready~retry count on",
	  .is_block = true, IMPLIES(STATUS_RNR_RETRY_EXCEEDED) },
	/* NVSHMEM */
	{ ROLE_COMPLETION, .pattern = "ibv_poll_cq failed, status: {status}" },
	/* Lustre */
	{ ROLE_COMPLETION, .pattern = "waiting {word}: failed {status}", .near = lustre },
	{ ROLE_COMPLETION, .pattern = "<Rx from *|RDMA (tx: {word}) |FastReg >failed: {status}",
	  .near = lustre },
	/* libfabric's "err" is an errno. What prov_err means depends on the provider. */
	{ ROLE_COMPLETION, .pattern = "prov_err<no|>~{status}", .near = "verbs|vrb" },
	/* perftest, whose "syndrom" is the vendor error */
	{ ROLE_COMPLETION, .pattern = "failed status {status}: wr_id {word} syndrom {vendor_hex}",
	  .in_section = true },
	{ ROLE_COMPLETION, .pattern = "bad <wc|wqe> status <when trying to create AH |>-- {status}",
	  .in_section = true },
	{ ROLE_COMPLETION, .pattern = "poll send CQ error status={status}" },
	{ ROLE_COMPLETION, .pattern = "completion with error at <client|server>", .in_section = true },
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
	/* Lustre */
	{ ROLE_CM, .pattern = "rejected: no listener at", .near = lustre, .reject_reason = 8,
	  IMPLIES(CM_REJECTED) },
	{ ROLE_CM, .pattern = "rejected: <consumer defined|o2iblnd>", .near = lustre, .reject_reason = 28,
	  IMPLIES(CM_REJECTED) },
	{ ROLE_CM, .pattern = "{cm_words}<: reason|> {cm_status}", .near = lustre },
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

	{ ROLE_ASYNC, .pattern = "fatal device error for NI", IMPLIES(ASYNC_DEVICE_FATAL) },

	/* mlx5's firmware commands, from the kernel and through DEVX. The Ethernet driver has its own queues. */
	{ ROLE_CALL, .pattern = "<RST2INIT|INIT2INIT|INIT2RTR|RTR2RTS|RTS2RTS>_QP" FIRMWARE_FAILED,
	  .driver = DRIVER_MLX, IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = "<CREATE_|ALLOC_><MKEY|QP|CQ|SRQ|XRC_SRQ|XRQ|RMP|DCT|PD|UAR|PSV>" FIRMWARE_FAILED,
	  .driver = DRIVER_MLX, IMPLIES(CALL_FIRMWARE) },
	{ ROLE_CALL, .pattern = "mlx5dv_devx_obj_create(<QP|CQ|RMP|XRQ|DCT>) failed", .unless = not_final,
	  IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = "mlx5dv_devx_obj_modify<(*failed| failed| for {word}>", .unless = not_final,
	  IMPLIES(CALL_MODIFY_QP) },

	/* NVMe's host driver, whose older message names the wrong call */
	{ ROLE_CALL, .pattern = "<rdma connection establishment|rdma_resolve_addr wait> failed{result}",
	  IMPLIES(CALL_CONNECT) },
	/* A call by its name: NCCL, UCX, libfabric, SPDK, perror() and any tool */
	{ ROLE_CALL, .pattern = "{call}<~|(*>" FAILED, .near = "ibv_open_device", .unless = not_final,
	  .is_warning = true },
	{ ROLE_CALL, .pattern = "<error|errno> {errno} <on|in|from|calling> {call}", .unless = not_final },
	{ ROLE_CALL, .pattern = "{call}~" FAILED, .unless = not_final },
	{ ROLE_CALL, .pattern = "{call}<(*| {words}>failed{result}", .unless = not_final },
	{ ROLE_CALL, .pattern = "{call}~<returned |>{errno_words}", .unless = not_final },
	{ ROLE_CALL, .pattern = "{call}<(*|~>returned {errno}: {errno_words}", .unless = not_final },
	{ ROLE_CALL, .pattern = "<failed to|failed to call|failed in|failed|error in|error on> {call}{result}",
	  .unless = not_final },
	/* Open MPI's blocks */
	{ ROLE_CALL, .pattern = "<failed to create a completion queue (CQ)|failed to create a queue pair (QP)|"
		"a process failed to create a queue pair|"
		"BTL failed to initialize while trying to~create an internal queue>",
	  .is_block = true, IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = "BTL failed to initialize while trying to~allocate some locked memory",
	  .is_block = true, IMPLIES(CALL_REGISTER) },
	{ ROLE_CALL, .pattern = "failed an OFI libfabric library call ({call}", .is_block = true },
	{ ROLE_CALL, .pattern = "failed an OFI libfabric library call", .is_block = true,
	  IMPLIES(CALL_OTHER) },
	{ ROLE_CALL, .pattern = "GID index that was too large", .is_block = true, IMPLIES(CALL_QUERY_GID) },
	{ ROLE_CALL, .pattern = "there are no active ports detected", .is_block = true, .is_warning = true,
	  IMPLIES(CALL_PORT_STATE) },
	{ ROLE_CALL, .pattern = "<error initializing an OpenFabrics device|nonexistent OpenFabrics devices|"
		"no OpenFabrics connection schemes reported>",
	  .is_block = true, .is_warning = true, IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "PSM<2|> was unable to open an endpoint", .is_block = true,
	  IMPLIES(CALL_FIND_DEVICE) },

	/* MPICH, Intel MPI and NCCL's plugin over libfabric */
	{ ROLE_CALL, .pattern = "NET/OFI <" CANNOT "<open|allocate|enable> <AV|CQ|endpoint>|creating new endpoint *failed>",
	  IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = "NET/OFI " CANNOT "register memory", IMPLIES(CALL_REGISTER) },
	{ ROLE_COMPLETION, .pattern = "NET/OFI request *completed with error" },
	{ ROLE_CALL, .pattern = "OFI <addrinfo()|getinfo()|fi_open domain> failed",
	  IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "OFI <endpoint open|EP enable|event queue create> failed",
	  IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = "OFI memory registration failed", IMPLIES(CALL_REGISTER) },

	/* A call in prose, as most tools put it: a QP cannot be moved, or a queue or key cannot be made. */
	{ ROLE_CALL, .pattern = CANNOT "<modify|move|set|change|transition|bring> {words}QP {words}to <state |>"
		"<IBV_QPS_|>" QP_STATE "< with errno|>{result}", .unless = not_final,
	  IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = CANNOT "<modify {words}QP|init QP|transition to " QP_STATE " state|"
		"create {words}<AH|address handle>|convert path_rec to AH>{reason}",
	  .unless = not_final, IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = "error modif<y|>ing {words}QP", .unless = not_final,
	  IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = "<modify QP|QP modify|modify QP to " QP_STATE ">~" FAILED,
	  .unless = not_final,
	  IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = "modify QP {word} to state {word} failed", .unless = not_final,
	  IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = "ibgda_{word}~failed on <RC|DCI>", .near = "rst2init|init2rtr|rtr2rts",
	  IMPLIES(CALL_MODIFY_QP) },
	{ ROLE_CALL, .pattern = CANNOT "<register|allocate|alloc|create|reg|initialize> {words}<MR|MRs|mkey>{reason}",
	  .unless = not_final, IMPLIES(CALL_REGISTER) },
	{ ROLE_CALL, .pattern = CANNOT "<register {words}<memory|address|buffer|buf>|<allocate|create> {words}" KEY ">",
	  .near = rdma, .unless = not_final, IMPLIES(CALL_REGISTER) },
	{ ROLE_CALL, .pattern = "<mem registration failed|memory registration failed|error registering memory>",
	  .near = rdma, .unless = not_final, IMPLIES(CALL_REGISTER) },
	{ ROLE_CALL, .pattern = CANNOT "<create|allocate> {words}" QUEUE "< with {word} CQEs|>{reason}",
	  .unless = not_verbs_queue, IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = CANNOT "create {words}<queue pair|completion queue|qpair>", .near = rdma,
	  .unless = not_final, IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = "<error creating {words}" QUEUE "|" QUEUE " creation failed|create " QUEUE " failed>{reason}",
	  .unless = not_verbs_queue, IMPLIES(CALL_CREATE) },
	{ ROLE_CALL, .pattern = CANNOT "<allocate|alloc> <new |><PD|protection domain>{reason}",
	  .unless = not_final, IMPLIES(CALL_OTHER) },

	/* No usable device, provider, port or GID */
	{ ROLE_CALL, .pattern = CANNOT "<get IB devices list|get RDMA devices list|find the Infiniband/RoCE device|"
		"create RDMA CM event channel|get context for the device|load verbs device list|"
		"initialize verbs|find any unfiltered units|get RDMA device list>",
	  IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "no <active |usable |available |><IB|RDMA|InfiniBand|verbs> <devices|device>",
	  .unless = not_final, IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "<did not detect devices|no available RNIC|no usable transports/devices|"
		"PSM3 can't open nic unit|PSM2 can't open hfi unit>", IMPLIES(CALL_FIND_DEVICE) },
	/* A module that was built for another RDMA stack than the one that is loaded */
	{ ROLE_CALL, .pattern = "<<disagrees about version of|unknown> symbol <__|><ib_|rdma_>{word}|can't load LND o2ib>",
	  .is_warning = true, IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "<IB device {word}|class/infiniband*> <not found|does not exist>",
	  IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "<kernel ABI version {word} doesn't match|couldn't read uverbs ABI version|"
		"error obtaining device context|no matched device found>", IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "<does not support the kernel ABI|no userspace device-specific driver>",
	  .is_warning = true, .clue = CLUE_NO_DEVICE, IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = CANNOT "open <device|IBDevice|{device}>", .near = rdma, .unless = not_final,
	  .is_warning = true, IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "network <device|devices> *<is|are> not available",
	  .near = "ucx warn*{device}*not available",
	  .is_warning = true, IMPLIES(CALL_FIND_DEVICE) },
	{ ROLE_CALL, .pattern = "<no active <ports|port>|port <{number} |><is |>not active|"
		"port state is not active>",
	  .near = rdma, .unless = not_final, .is_warning = true, IMPLIES(CALL_PORT_STATE) },
	{ ROLE_CALL, .pattern = "<no <suitable|valid|usable> {words}GID|GID is NULL|RoCE v2 GID not found|"
		"has no GID table entries>", .is_warning = true, IMPLIES(CALL_QUERY_GID) },
	{ ROLE_CALL, .pattern = CANNOT "<read sgid of index|<query|find|get|read> {words}<GID|SGID>|get local LID|"
		"get subnet for port>", .unless = NOT_FINAL "|uid|user|group", IMPLIES(CALL_QUERY_GID) },
	{ ROLE_CALL, .pattern = "<local gid query|query_gid> failed", .unless = not_final,
	  IMPLIES(CALL_QUERY_GID) },

	/* A program's own timeouts: Lustre, UCX's UD transport and 3FS */
	{ ROLE_CALL, .pattern = "timed out <tx|RDMA with>", .near = lustre, IMPLIES(CALL_WAIT) },
	{ ROLE_CALL, .pattern = "UD endpoint *unhandled timeout error", IMPLIES(CALL_WAIT) },
	{ ROLE_CALL, .pattern = "accept timeout", .near = "IBSocket", IMPLIES(CALL_FIRST_MESSAGE) },
	{ ROLE_CALL, .pattern = "timed out for RDMA connect request", IMPLIES(CALL_CONNECT) },
	{ ROLE_CALL, .pattern = "can't resolve <addr|address|route> for *:{result}", .near = lustre,
	  IMPLIES(CALL_RESOLVE) },
	{ ROLE_CALL, .pattern = "failed to bind *to device({word}):{result}", .near = lustre,
	  IMPLIES(CALL_BIND) },
	{ ROLE_CALL, .pattern = CANNOT "resolve RDMA CM <address|route>", IMPLIES(CALL_RESOLVE) },
	{ ROLE_CALL, .pattern = "port number {word} <on {word} |>state is <down|init|initializing|armed>",
	  IMPLIES(CALL_PORT_STATE) },
	{ ROLE_CALL, .pattern = "couldn't post <send|recv|receive>", IMPLIES(CALL_POST) },
	{ ROLE_CALL, .pattern = CANNOT "post {words}<send|recv|receive|RDMA|SQ|RQ|SRQ>", .near = rdma,
	  IMPLIES(CALL_POST) },
	{ ROLE_CALL, .pattern = "ibverbs/{word}.cc:{word}] rv == 0. {errno} vs 0", IMPLIES(CALL_OTHER) },

	/* iSER and IPoIB print hex, with or without 0x. NCCL and Open MPI print decimal. */
	{ ROLE_DETAIL, .pattern = "<vend_err|vendor_syndrome|vendor_synd|vendor_err_synd|syndrom >~{vendor_hex}" },
	{ ROLE_DETAIL, .pattern = "vendor<_|-|><specific |><error|err|code|status><_code|_number|><| is| was| of>~{vendor}" },
	/* Alone, this is the vendor error. Beside one, it is the CQE's own syndrome. */
	{ ROLE_DETAIL, .pattern = "syndrome~{vendor_hex}", .unless = "vend*|op_mod|devx" },
	{ ROLE_DETAIL, .pattern = "{errno_words}" },
	{ ROLE_DETAIL, .pattern = "errno~{errno}" },
	{ ROLE_DETAIL, .pattern = "err({errno})", .near = "op_mod" },
	{ ROLE_DETAIL, .pattern = "<non-zero|error> status: {nvshmem_status}", .only_leads = true },

	{ ROLE_DEVICE, .pattern = "{device}:{number}/RoCE", .clue = CLUE_ROCE },
	{ ROLE_DEVICE, .pattern = "{device}:{number}/IB", .clue = CLUE_INFINIBAND },
	/* 3FS, ibdev2netdev and rdma link */
	{ ROLE_DEVICE, .pattern = "{device}:{number}, ifaddrs *, ethernet", .clue = CLUE_ROCE },
	{ ROLE_DEVICE, .pattern = "{device}:{number}, ifaddrs *, infiniband", .clue = CLUE_INFINIBAND },
	{ ROLE_DEVICE, .pattern = "{device}< port {word} ==*(down)|/{number} *state <down|init>>",
	  .clue = CLUE_LISTED_DOWN },
	{ ROLE_DEVICE, .pattern = "{device}< port {word} ==*(up)|/{number} *state active>",
	  .clue = CLUE_LISTED_ACTIVE },
	{ ROLE_DEVICE, .pattern = "{device}" },
	{ ROLE_DEVICE, .pattern = "<hca |on dev |local device: |local adapter: |local_nic: >{any_device}" },

	/* ibstat, ibstatus and ibv_devinfo; perftest; NCCL */
	{ ROLE_LISTING, .pattern = "<CA '|infiniband device '|hca_id: >{any_device}" },
	{ ROLE_RUN, .pattern = "dual-port : {word} device : {any_device}{results}" },
	{ ROLE_ADDRESS, .pattern = "<OOB|bootstrap~using> *:{ipv4}" },

	{ ROLE_CLUE, .pattern = "<link type|link_layer>~ethernet", .in_section = true, .clue = CLUE_ROCE },
	{ ROLE_CLUE, .pattern = "<link type|link_layer>~<IB|infiniband>", .in_section = true,
	  .clue = CLUE_INFINIBAND },
	{ ROLE_CLUE, .pattern = "state: <down~physical|initializing~physical|1: down|2: init|port_down|port_init>",
	  .in_section = true, .clue = CLUE_LISTED_DOWN },
	{ ROLE_CLUE, .pattern = "state: <active~physical|4: active|port_active>", .in_section = true,
	  .clue = CLUE_LISTED_ACTIVE },
	{ ROLE_CLUE, .pattern = "RoCE (synd", .clue = CLUE_ROCE },
	{ ROLE_CLUE, .pattern = "IB (synd", .clue = CLUE_INFINIBAND },
	{ ROLE_CLUE, .pattern = "using [0]{any_device}:{word}/RoCE", .clue = CLUE_ROCE },
	{ ROLE_CLUE, .pattern = "using [0]{any_device}:{word}/IB", .clue = CLUE_INFINIBAND },
	{ ROLE_CLUE, .pattern = "<localGid|remoteGids|local GID|remote GID|GID >~<fe80:|254:128:>",
	  .clue = CLUE_LINK_LOCAL_GID },
	{ ROLE_CLUE, .pattern = "GID: 254:128:", .in_section = true, .clue = CLUE_LINK_LOCAL_GID },
	{ ROLE_CLUE, .pattern = "GID: 00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00", .in_section = true,
	  .clue = CLUE_ZERO_GID },
	{ ROLE_CLUE, .pattern = "<localGid|local GID>~ffff:{ipv4}", .clue = CLUE_LOCAL_SUBNET },
	{ ROLE_CLUE, .pattern = "<remoteGids|remote GID>~ffff:{ipv4}", .clue = CLUE_REMOTE_SUBNET },
	{ ROLE_CLUE, .pattern = "local GID ::,", .clue = CLUE_EMPTY_GID },
	/* The pingpong examples without -g: a LID of zero means RoCE, which needs a GID. */
	{ ROLE_CLUE, .pattern = "LID 0x0000, QPN {word}, PSN {word}, GID :: ", .clue = CLUE_EMPTY_GID },
	{ ROLE_CLUE, .pattern = "<GID table changed|GID table change|GID changed|event_gid_change>",
	  .clue = CLUE_GID_CHANGED },
	{ ROLE_CLUE, .pattern = "<link down|link is down|port_down>", .near = rdma,
	  .unless = "state: port_down", .clue = CLUE_PORT_DOWN },
	{ ROLE_CLUE, .pattern = "port_active", .near = event, .clue = CLUE_PORT_BACK },
	{ ROLE_CLUE, .pattern = "<link up|link is up>", .near = rdma, .clue = CLUE_PORT_BACK },
	{ ROLE_CLUE, .pattern = "<segmentation fault|out of memory: killed process|CUDA out of memory|"
		"exited on signal|connection closed by remote peer|rdma_cm_event_disconnected>",
	  .clue = CLUE_PEER_DIED },
	{ ROLE_CLUE, .pattern = "<RLIMIT_MEMLOCK is|max locked memory limit|memlock limit>",
	  .unless = "unlimited", .clue = CLUE_LOW_MEMLOCK },
	{ ROLE_CLUE, .pattern = "<DMAR: [DMA Read|DMAR: [DMA Write|IO_PAGE_FAULT>",
	  .clue = CLUE_IOMMU_FAULT },
	{ ROLE_CLUE, .pattern = "<GDRDMA|GPU Direct RDMA Enabled>", .clue = CLUE_GPU_MEMORY },
	{ ROLE_CLUE, .pattern = "Mtu : {number}[B]", .in_section = true, .clue = CLUE_MTU },
	{ ROLE_CLUE, .pattern = "active_mtu: {number} (", .in_section = true, .clue = CLUE_MTU },
	{ ROLE_CLUE, .pattern = "ccnt={number}", .in_section = true, .clue = CLUE_COMPLETED },

	/* NCCL goes on over TCP. libibverbs tries every provider, and most hosts need only one. */
	{ ROLE_SUSPECT, .pattern = "<NET/IB~no device found|failed to open libibverbs|unable to dlopen libibverbs|"
		"libibverbs: warning: couldn't <load driver|open config directory>>",
	  .clue = CLUE_NO_DEVICE },
	{ ROLE_SUSPECT, .pattern = "<ncclRemoteError|LNetError|no {words}transport to|endpoint timeout|"
		"process connect/disconnect error>",
	  .unless = debug_level },
	{ ROLE_SUSPECT, .pattern = "nccl warn *timeout", .near = rdma_only },
	/* At boot, the driver lists the features that the card or its slot lacks. */
	{ ROLE_SUSPECT, .pattern = "<not available|not supported|unsupported>", .near = rdma_only,
	  .unless = HARMLESS_MESSAGE "|mlx4_core|mlx5_core", .unless_within = harmless_phrase },
	{ ROLE_SUSPECT, .pattern = "<failed|failure|fails|fail|error|errors|err|fatal|timeout|timed out|unable|cannot|"
		"can't|couldn't|could not|refused|rejected|unreachable|not found|"
		"invalid|exceeded|aborted|lost|denied|overrun|panic|ibpanic|ibwarn>",
	  .near = rdma_only, .unless = HARMLESS_MESSAGE, .unless_within = harmless_phrase },
};
/* clang-format on */

const size_t format_count = ARRAY_SIZE(formats);
_Static_assert(ARRAY_SIZE(formats) <= FORMATS_MAX, "raise FORMATS_MAX");
