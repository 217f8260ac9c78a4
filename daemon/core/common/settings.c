/* The defaults of the settings. etc/rdmad.conf shows the same values. */
#include "daemon/core/common/settings.h"

struct settings settings_default(void)
{
	return (struct settings){
		.share_tcp_from = 32,
		.dial_timeout = 2 * SECOND,
		.step_timeout = 4 * SECOND,
		.cm_timeout = 2 * SECOND,
		.heartbeat_interval = 100 * MSEC,
		.heartbeats_missed = 6,
		.heartbeat_budget = 1000,
		.backoff_first = 20 * MSEC,
		.backoff_max = 1 * SECOND,
		.hold_down_first = 2 * SECOND,
		.hold_down_max = 300 * SECOND,
		/* RETRY_EXC comes after (retry count + 1) x 4.096 us x 2^timeout: 0.94 s. */
		.ack_timeout = 15,
		.retry_count = 6,
		.traffic_class = TRAFFIC_CLASS_AUTO,
		.shared_atomics = true,
		.per_user = { .clients = 2048,
			      .connections = 131072,
			      .listeners = 4096,
			      .pending_accepts = 65536,
			      .output_bytes = 64 << 20 },
		.per_peer = { .connections = 65536,
			      .pending_accepts = 16384,
			      .output_bytes = 32 << 20 },
	};
}
