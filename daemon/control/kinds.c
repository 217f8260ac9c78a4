/* Defines the table of event types. */
#include "daemon/control/kinds.h"

#include "daemon/core/common/io.h"

/*
 * A new type also needs an entry in systemd/rdmad.catalog and its name in etc/rdmad.schema.json.
 * Names and ids never change.
 */
/* clang-format off */
const struct log_kind event_kinds[] = {
	[NOTICE_CONNECTION_UP] = { "connection.up", LOG_INFO, "89f68f3b574d4ccaa6d2457ab1ebf8c4" },
	[NOTICE_CONNECTION_DOWN] = { "connection.down", LOG_WARNING, "21b960d257e944b9bb946986ae04441d" },
	[NOTICE_CONNECTION_CLOSED] = { "connection.closed", LOG_INFO, "9f72aa0660364fdc8bbc44e47a923ec1" },
	[NOTICE_CONNECTION_STALLED] = { "connection.stalled", LOG_WARNING, "4d1bdaa1bff34b609db5ba3c1d956733" },
	[NOTICE_CONNECTION_RESUMED] = { "connection.resumed", LOG_INFO, "185ac0a9cff443a3a1caffd84478ee64" },
	[NOTICE_CONNECTION_RESTORED] = { "connection.restored", LOG_INFO, "9c223bb2d1db413f813e8149aa1b11f7" },
	[NOTICE_PATH_UP] = { "path.up", LOG_INFO, "e117274c4ba74b2ca8ac3dae4fd442fb" },
	[NOTICE_PATH_DOWN] = { "path.down", LOG_WARNING, "00f6a7fabb0e424689ab498fb9af8e88" },
	[NOTICE_PATH_MTU] = { "path.mtu", LOG_NOTICE, "8abc0131a119418c94583248e9d48584" },
	[NOTICE_PATH_HANDSHAKE] = { "path.handshake", LOG_NOTICE, "343bacdb2bdb4387ba752aace85512a3" },
	[NOTICE_PEER_RESTARTED] = { "peer.restarted", LOG_NOTICE, "b2c45961decd4321a437fdaf016ffeae" },
	[NOTICE_PEER_REBOOTED] = { "peer.rebooted", LOG_WARNING, "c23f8eac24db40c8a33c27042b1ac042" },
	[NOTICE_RAIL_UP] = { "rail.up", LOG_INFO, "2f3a81b4a1f848f3939f81efdb0914d9" },
	[NOTICE_RAIL_DOWN] = { "rail.down", LOG_WARNING, "9d88e57d2de042e6a61a6f019e5ed0b4" },
	[NOTICE_DEVICE_DRAINED] = { "device.drained", LOG_NOTICE, "6b0c7e52a3d94f1c8e25d7a49f31b6c0" },
	[NOTICE_DEVICE_UNDRAINED] = { "device.undrained", LOG_NOTICE, "d4a1f9037c6e4b2a91e8c35b07f2ad64" },
	[NOTICE_PATH_CAUSE] = { "path.cause", LOG_WARNING, "83c5e0b7f1a24d69b04e7a2c5d9f1e36" },
	[NOTICE_PATH_LOSSY] = { "path.lossy", LOG_WARNING, "1e7b94d2c60f4a58a3d18f6b27c4e905" },
	[NOTICE_PATH_CLEAN] = { "path.clean", LOG_INFO, "b58f2a6d03e74c91877c41e9d6a0f3b2" },
	[NOTICE_QUOTA_REACHED] = { "quota.reached", LOG_WARNING, "5c0e8f3a7b1d4e62a94f27c81d6b03e5" },
	[NOTICE_WATCH_DOWN] = { "watch.down", LOG_WARNING, "e3a7c1905b6d4f28a41c9d07f2b85e63" },
	[NOTICE_WATCH_UP] = { "watch.up", LOG_INFO, "72d94b1ec8034a5f9b6e30a5d1c7f484" },
	[NOTICE_CONNECTION_BLOCKED] = { "connection.blocked", LOG_WARNING, "3f9b6c1e84d2470aa5c7e20b91d6f438" },
	[NOTICE_CONNECTION_UNBLOCKED] = { "connection.unblocked", LOG_INFO, "c72e05a9b1f84d3690e4a8d53b7c1f62" },
};
const struct log_kind event_kind_of_move = { "connection.down", LOG_INFO, "21b960d257e944b9bb946986ae04441d" };
/* clang-format on */

const size_t event_kind_count = ARRAY_SIZE(event_kinds);
