/* The table that profiles.h describes. */
#include "tests/adapters/profiles.h"

const struct adapter adapters[ADAPTER_COUNT] = {
	[ADAPTER_MLX5] = { .name = "mlx5",
			   .vendor_id = 0x02c9,
			   .scatter_max = 64,
			   .on_demand = true,
			   .forced_removal = true,
			   .ack_timeout_min = 16 },
	[ADAPTER_BNXT_RE] = { .name = "bnxt_re",
			      .vendor_id = 0x14e4,
			      .blames_oldest = true,
			      .timeout_raises = true,
			      .drops_shared_receive = true,
			      .timeout_event = IBV_EVENT_QP_ACCESS_ERR },
	[ADAPTER_IRDMA] = { .name = "irdma",
			    .vendor_id = 0x8086,
			    .blames_oldest = true,
			    .timeout_raises = true,
			    .timeout_event = IBV_EVENT_QP_FATAL,
			    .initial_rq_psn = true,
			    .loses_flushes = true },
};
