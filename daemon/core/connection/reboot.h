/*
 * Deciding that a peer has rebooted, which ends its connections.
 *
 * The question comes up when a peer has no socket left, and a hello with another boot id arrives
 * from one of its addresses. Either the peer has rebooted, or the address has moved to another
 * host. No single fact decides it: names change and are shared, cloned hosts share a machine id,
 * and a diskless host gets a new one at each boot.
 *
 * The new host may be the peer if it has the peer's machine id, its name or all of its rails. With
 * the rails and one of the others, it is the peer. Otherwise each of the peer's addresses is
 * dialled first. A host that refuses the call or answers without a hello may be the peer, alive
 * while its daemon is away, and its connections are kept.
 */
#pragma once

#include "daemon/core/path/peer.h"

void reboot_check_hello(struct core *core, const struct address *from,
			const struct peer_message *hello);
