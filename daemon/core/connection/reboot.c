/* Compares a hello with the peers that have no socket left. */
#include "daemon/core/connection/reboot.h"

#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/machine.h"

static unsigned int count_addresses(const struct peer *peer)
{
	unsigned int count = 0;

	while (peer_address(peer, count))
		count++;
	return count;
}

static bool has_address(const struct peer *peer, const struct address *address)
{
	const struct address *known;

	for (unsigned int i = 0; (known = peer_address(peer, i)); i++)
		if (address_equal(known, address))
			return true;
	return false;
}

/* Whether a connection may be carrying data to an address that is not among these rails. */
static bool may_work_elsewhere(const struct peer *peer, const struct rails *rails)
{
	list_each(conn, &peer->connections, struct connection, peer_node)
		if (connection_is(conn, HAS_QP | IN(CONN_UNCLAIMED)) &&
		    !rails_find(rails, &conn->binding.remote))
			return true;
	return false;
}

/* After a restart of this daemon, only the connections say which rails the peer has. */
static bool has_lost_all_rails_to(const struct peer *peer, const struct rails *rails)
{
	bool any = peer->rails.count;

	for (unsigned int i = 0; i < peer->rails.count; i++)
		if (!rails_find(rails, &peer->rails.rail[i].address))
			return false;
	list_each(conn, &peer->connections, struct connection, peer_node)
		any |= rails_find(rails, &conn->binding.remote) != NULL;
	return any && !may_work_elsewhere(peer, rails);
}

static bool has_same_identity(const struct peer *peer, const struct peer_message *hello)
{
	bool comparable = id_is_set(&peer->machine) && id_is_set(&hello->machine);

	if (comparable && id_equal(&peer->machine, &hello->machine))
		return true;
	return !strcmp(peer->name, hello->node) &&
	       !(comparable && may_work_elsewhere(peer, hello->rails));
}

static bool is_same_host_with_nothing_to_harm(const struct peer *peer,
					      const struct peer_message *hello)
{
	return id_equal(&peer->machine, &hello->machine) && !strcmp(peer->name, hello->node) &&
	       !may_work_elsewhere(peer, hello->rails);
}

static void declare_rebooted(struct peer *peer)
{
	peer->rebooted = true;
	io_notice(peer->core, &(struct notice){ .type = NOTICE_PEER_REBOOTED,
						.peer = peer,
						.fault = FAULT_REMOTE(REASON_REBOOTED) });
	list_each(conn, &peer->connections, struct connection, peer_node)
		connection_handle(conn, EVENT_PEER_REBOOTED, NULL);
}

static void check_peer(struct peer *peer, const struct peer_message *hello)
{
	bool identity = has_same_identity(peer, hello);
	bool rails = has_lost_all_rails_to(peer, hello->rails);

	if (!identity && !rails)
		return;
	if (!peer->reboot_suspected)
		peer->dials_since_suspected = 0;
	peer->reboot_suspected = true;
	/* One dial starts only when the last has ended, so one more than a round is needed. */
	if ((identity && rails) || is_same_host_with_nothing_to_harm(peer, hello) ||
	    peer->dials_since_suspected > count_addresses(peer))
		declare_rebooted(peer);
}

void reboot_check_hello(struct core *core, const struct address *from,
			const struct peer_message *hello)
{
	list_each(peer, &core->peers, struct peer, node)
		if (!peer->rebooted && !peer_is_connected(peer) && !peer_is_self(peer) &&
		    !id_equal(&peer->boot, &hello->boot) && has_address(peer, from))
			check_peer(peer, hello);
}
