/* What an adopted QP's library says and is told, until it has taken the match. See adoption.h. */
#include "daemon/core/connection/adoption.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/handlers.h"
#include "daemon/core/path/cause.h"

/* The GIDs and the QPNs. The two ends may have different MTUs. */
#define CLAIM_KEY_SIZE offsetof(struct qp_claim, mtu)
/* The program's own QP is the connection's first generation, made by its first attempt. */
#define PROGRAMS_QP 1

static struct adoption *adoption_new(struct connection *conn)
{
	conn->adoption = calloc(1, sizeof(*conn->adoption));
	if (conn->adoption)
		conn->adoption->conn = conn;
	return conn->adoption;
}

void adoption_free(struct connection *conn)
{
	if (!conn->adoption)
		return;
	adoption_withdraw_claim(conn);
	table_remove(&conn->core->announced_table, &conn->adoption->announced_entry);
	free(conn->adoption);
	conn->adoption = NULL;
}

/* The claim. */

struct connection *adoption_find(struct core *core, const struct qp_claim *claim)
{
	return table_find(&core->qp_claim_table, claim, CLAIM_KEY_SIZE);
}

struct connection *adoption_find_other_end(struct core *core, const struct qp_claim *claim)
{
	struct qp_claim swapped = { .local = claim->remote,
				    .remote = claim->local,
				    .qpn = claim->remote_qpn,
				    .remote_qpn = claim->qpn };

	return adoption_find(core, &swapped);
}

void adoption_withdraw_claim(struct connection *conn)
{
	if (!conn->adoption)
		return;
	matching_stop(conn);
	port_lookup_leave(&conn->adoption->port_lookup);
	table_remove(&conn->core->qp_claim_table, &conn->adoption->claim_entry);
}

/* Whether the QP is on that rail's device and port, and on InfiniBand in its partition. */
static bool is_on(const struct connection *conn, const struct rail *rail)
{
	const struct adoption *adoption = conn->adoption;

	if (!rail || rail->infiniband != adoption->claim.infiniband ||
	    rail->port != adoption->device_port ||
	    (rail->infiniband && !pkeys_share_partition(rail->pkey, adoption->claim.pkey)))
		return false;
	return adoption->device_id ? stamp_device_id(rail->stamp) == adoption->device_id
				   : !strcmp(rail->device, conn->binding.device);
}

static bool seeks_port(const struct connection *conn)
{
	return conn->adoption->claim.infiniband && !address_is_set(&conn->binding.named);
}

/* Until the remote port is found, any rail that the QP is on will do. */
static const struct rail *rail_of(const struct connection *conn)
{
	const struct rails *rails = &conn->core->inventory.rails;

	for (const struct rail *rail = rails->rail; rail < rails->rail + rails->count; rail++)
		if (is_on(conn, rail) &&
		    (seeks_port(conn) || address_equal(&rail->address, &conn->binding.routed)))
			return rail;
	return NULL;
}

static void set_pair(struct connection *conn, const struct address *local,
		     const struct address *remote)
{
	conn->binding.routed = conn->binding.local = *local;
	conn->binding.named = conn->binding.remote = *remote;
	TEXT_COPY(conn->host, address_format(remote).text);
}

static struct fault check_claim(const struct connection *conn, const struct rail *rail)
{
	const struct qp_claim *claim = &conn->adoption->claim;
	uint32_t remote_qpn = 0;
	int error;

	if (claim->infiniband && !rail)
		return FAULT_UNSUPPORTED(UNSUPPORTED_IPOIB);
	if (!claim->infiniband &&
	    (!rail || !address_is_set(&claim->remote) || address_is_link_local(&claim->remote)))
		return FAULT_UNSUPPORTED(UNSUPPORTED_GID);
	error = io_qp_check_owner(conn->core, &conn->owner, rail, claim->qpn, &remote_qpn);
	if (error && error != -EPERM)
		return FAULT_CODE(REASON_SYSTEM, -error);
	return FAULT(error || remote_qpn != claim->remote_qpn ? REASON_NOT_OWNER : REASON_NONE);
}

static void enter_claim(struct connection *conn);

static void on_port_found(struct port_lookup *lookup, const struct address *local,
			  const struct address *remote, const struct address *gid)
{
	struct adoption *adoption = owner_of(lookup, struct adoption, port_lookup);

	adoption->claim.remote = *gid;
	set_pair(adoption->conn, local, remote);
	enter_claim(adoption->conn);
	matching_review(adoption->conn);
}

/* Returns why the claim does not count meanwhile. */
static struct fault seek_port(struct connection *conn, const struct rail *rail)
{
	struct adoption *adoption = conn->adoption;

	adoption->claim.local = rail->gid;
	adoption->claim.lid = rail->lid;
	adoption->claim.lmc = rail->lmc;
	adoption->port_lookup.claim = &adoption->claim;
	adoption->port_lookup.found = on_port_found;
	if (port_lookup_join(&adoption->port_lookup, conn->core, rail))
		return FAULT_NO_MEMORY;
	return FAULT_UNSUPPORTED(UNSUPPORTED_PORT_NOT_FOUND);
}

/* The kernel has the last word, so an earlier claim is of a QP that has since been destroyed. */
static void enter_claim(struct connection *conn)
{
	struct table *table = &conn->core->qp_claim_table;
	struct adoption *adoption = conn->adoption;
	const struct rail *rail = rail_of(conn);
	struct connection *earlier;

	port_lookup_leave(&adoption->port_lookup);
	adoption->refusal = check_claim(conn, rail);
	if (!adoption->refusal.reason && seeks_port(conn))
		adoption->refusal = seek_port(conn, rail);
	if (adoption->refusal.reason)
		return;
	conn->binding.stamp = rail->stamp;
	earlier = adoption_find(conn->core, &adoption->claim);
	if (earlier) {
		adoption_withdraw_claim(earlier);
		earlier->adoption->refusal = FAULT(REASON_NOT_OWNER);
	}
	if (table_add(table, &adoption->claim_entry, conn, &adoption->claim, CLAIM_KEY_SIZE))
		adoption->refusal = FAULT_NO_MEMORY;
}

/* An unmatched QP's first error. */

/*
 * Without a stamp the QP is not known to be on a rail, and only its port can be judged. On
 * InfiniBand the rail's interface and address are IPoIB's, and the QP needs neither.
 */
static struct fault local_fault(const struct connection *conn)
{
	const struct inventory *inventory = &conn->core->inventory;

	if (conn->adoption->claim_entry.owner) {
		struct fault fault = recovery_rail_fault(conn);

		if (!conn->adoption->claim.infiniband || fault.reason == REASON_DEVICE_REMOVED)
			return fault;
	}
	for (unsigned int i = 0; i < inventory->port_count; i++) {
		const struct port *port = &inventory->ports[i];

		if (port->number == conn->adoption->device_port && !port->up &&
		    !strcmp(port->device, conn->binding.device))
			return FAULT(REASON_LINK_DOWN);
	}
	return FAULT(REASON_NONE);
}

/* Other connections may keep a path between the QP's two addresses. */
static struct fault explain_by_peer(const struct connection *conn, struct fault fault)
{
	const struct binding *binding = &conn->binding;

	list_each(peer, &conn->core->peers, struct peer, node) {
		const struct rail *remote = rails_find(&peer->rails, &binding->remote);

		if (!remote || peer->rebooted)
			continue;
		if (!remote->up)
			return fault_attribute(fault, &FAULT_REMOTE(REASON_LINK_DOWN));
		for (int dialled = 0; dialled <= 1 && !fault.cause; dialled++)
			fault = path_explain(
				path_find(peer, &binding->local, &binding->remote, dialled), fault);
	}
	return fault;
}

/* The library can see a flush before the daemon has scanned the ports again. */
static void blame_local_rail(struct connection *conn)
{
	struct fault local = local_fault(conn);

	if (system_now() - conn->changed < UNMATCHED_CAUSE_DELAY)
		conn->last_error = fault_attribute(conn->last_error, &local);
}

/* The program may exit before the next scan, and its failure's cause is final then. */
static struct fault explain_by_link(const struct connection *conn, struct fault fault)
{
	const struct rail *rail = rails_find(&conn->core->inventory.rails, &conn->binding.local);

	if (is_on(conn, rail) && !rail->infiniband && rail->up && io_link_is_down(rail))
		return fault_attribute(fault, &FAULT(REASON_LINK_DOWN));
	return fault;
}

static void record_error(struct connection *conn, struct fault fault)
{
	bool first = fault.reason && !conn->last_error.reason;

	fault.remote = false;
	fault = recovery_explain_flush(conn, fault);
	if (first) {
		conn->last_error = explain_by_link(conn, explain_by_peer(conn, fault));
		conn->changed = system_now();
		port_lookup_leave(&conn->adoption->port_lookup);
	} else if (fault_improves(&conn->last_error, &fault)) {
		conn->last_error = fault_attribute(fault, &conn->last_error);
	}
	blame_local_rail(conn);
	if (first)
		connection_notice(conn, NOTICE_CONNECTION_DOWN, conn->last_error);
}

void adoption_take_fault(struct connection *conn, const struct conn_event *event)
{
	if (event->from_library->attempt != PROGRAMS_QP)
		return;
	conn->flushes += event->from_library->flushes;
	record_error(conn, event->from_library->fault);
	matching_review(conn);
}

/* The QP's address may have become a rail, or the way to its peer may have opened. */
void adoption_check_rail(struct connection *conn, const struct conn_event *event UNUSED)
{
	struct adoption *adoption = conn->adoption;

	if (conn->last_error.reason) {
		blame_local_rail(conn);
		return;
	}
	if (adoption->refusal.reason && adoption->refusal.reason != REASON_NOT_OWNER)
		enter_claim(conn);
	matching_review(conn);
	match_queue_hurry(&adoption->ticket);
}

/* The announcement. */

void adoption_update(struct connection *conn, const struct conn_event *event)
{
	conn->adoption->obstacle = event->from_library->obstacle;
	record_error(conn, event->from_library->fault);
	matching_review(conn);
}

static void take_announcement(struct connection *conn, const struct broker_message *message)
{
	const struct port *port = inventory_port_by_id(&conn->core->inventory, message->device_id);
	const struct qp_claim *claim = &message->claim;

	conn->adoption->claim = *claim;
	conn->adoption->device_id = message->device_id;
	conn->adoption->device_port = message->device_port;
	conn->params = message->params;
	conn->generation = PROGRAMS_QP;
	conn->qpn = claim->qpn;
	conn->binding = (struct binding){ .mtu = claim->mtu,
					  .method = METHOD_DIRECT,
					  .mode = MODE_ADOPTED };
	TEXT_COPY(conn->binding.device, port ? port->device : message->device);
	if (claim->infiniband)
		TEXT_COPY(conn->host, message->host);
	else
		set_pair(conn, &claim->local, &claim->remote);
}

void adoption_begin(struct connection *conn, const struct conn_event *event)
{
	const struct broker_message *message = event->from_library;

	if (conn->peer || conn->plain || conn->slot != NO_SLOT ||
	    message->params.mode != MODE_ADOPTED || message->params.plain) {
		closing_close_and_answer(conn, FAULT(REASON_PROTOCOL), true);
		return;
	}
	if (!conn->adoption && !adoption_new(conn)) {
		closing_close_and_answer(conn, FAULT_NO_MEMORY, false);
		return;
	}
	take_announcement(conn, message);
	connection_enter(conn, CONN_UNMATCHED);
	enter_claim(conn);
	adoption_update(conn, event);
}

/* The match. */

bool adoption_is_exact(const struct connection *conn)
{
	const struct rail *rail = rails_find(&conn->core->inventory.rails, &conn->binding.routed);

	return rail && rail->exact && !conn->core->settings.force_fallback;
}

static bool reaches(const struct qp_claim *from, const struct qp_claim *to)
{
	return !from->dlid || lids_share_port(from->dlid, to->lid, to->lmc);
}

/* Each end has found its own pair, and they differ if a port has several addresses. */
struct fault adoption_take_pair(struct connection *conn, const struct peer *peer,
				const struct peer_message *match)
{
	const struct qp_claim *claim = &conn->adoption->claim;

	if (!claim->infiniband)
		return FAULT(REASON_NONE);
	if (!reaches(claim, &match->claim) || !reaches(&match->claim, claim))
		return FAULT(REASON_NOT_ADOPTED);
	if (!is_on(conn, rails_find(&conn->core->inventory.rails, &match->named)))
		return FAULT_UNSUPPORTED(UNSUPPORTED_IPOIB);
	if (!rails_find(&peer->rails, &match->routed))
		return fault_mirror(FAULT_UNSUPPORTED(UNSUPPORTED_IPOIB));
	set_pair(conn, &match->named, &match->routed);
	return FAULT(REASON_NONE);
}

static void tell_library(struct connection *conn)
{
	conn->adoption->told = true;
	client_send(conn->client, &(struct broker_message){ .type = BROKER_MATCHED,
							    .end = conn->adoption->announced,
							    .attempt = PROGRAMS_QP,
							    .matched = conn->end.id,
							    .binding = conn->binding,
							    .exact = adoption_is_exact(conn) });
}

static int remember_announced(struct connection *conn, const struct id *id)
{
	struct adoption *adoption = conn->adoption;

	adoption->announced = (struct end){ *id, conn->end.role };
	return table_add(&conn->core->announced_table, &adoption->announced_entry, conn,
			 &adoption->announced, sizeof(adoption->announced));
}

int adoption_match(struct connection *conn, struct peer *peer, const struct peer_message *message)
{
	const struct rail *remote = rails_find(&peer->rails, &conn->binding.remote);

	if (remember_announced(conn, &conn->end.id) || connection_set_peer(conn, peer) ||
	    connection_change_id(conn, &message->end.id)) {
		closing_close_and_answer(conn, FAULT_NO_MEMORY, false);
		return -ENOMEM;
	}
	connection_stop(conn);
	connection_enter(conn, CONN_UNCLAIMED);
	if (remote)
		TEXT_COPY(conn->binding.peer_device, remote->device);
	conn->binding.peer_moves = message->moves;
	conn->binding.exact = message->exact && adoption_is_exact(conn);
	if (!address_is_set(&peer->named))
		peer->named = conn->binding.named;
	connection_save(conn);
	tell_library(conn);
	return 0;
}

bool adoption_repeat_match(struct client *client, const struct end *announced)
{
	struct connection *conn =
		table_find(&client->core->announced_table, announced, sizeof(*announced));

	if (!conn || conn->client != client)
		return false;
	if (conn->adoption->told)
		return true;
	if (conn->state == CONN_CLOSED) {
		adoption_free(conn);
		return false;
	}
	tell_library(conn);
	return true;
}

bool adoption_awaits_library(const struct connection *conn)
{
	return conn->adoption && conn->adoption->told;
}

void adoption_lose_socket(struct connection *conn, const struct conn_event *event UNUSED)
{
	if (conn->adoption)
		conn->adoption->told = false;
}

bool adoption_allows(const struct connection *conn, const struct broker_message *message)
{
	if (message->params.mode != MODE_ADOPTED)
		return message->binding.mode != MODE_ADOPTED && !connection_is_adopted(conn);
	if (message->binding.mode != MODE_ADOPTED || message->params.plain || !message->accepted ||
	    !message->generation || !binding_has_had_qp(&message->binding))
		return false;
	/* If the state file was lost, the daemon knows nothing of it. */
	return conn->peer ? connection_is_adopted(conn) : !conn->plain && !conn->adoption;
}

void adoption_finish(struct connection *conn)
{
	adoption_free(conn);
	connection_save(conn);
	conn->changed = system_now();
	conn->outage = conn->changed - conn->created;
	connection_notice(conn, NOTICE_CONNECTION_UP, FAULT(REASON_NONE));
}

int adoption_restore(struct connection *conn, const struct record *record)
{
	if (!id_is_set(&record->announced) || !connection_is_adopted(conn))
		return 0;
	return adoption_new(conn) ? remember_announced(conn, &record->announced) : -ENOMEM;
}

void adoption_tell_of_contact(struct connection *conn)
{
	if (connection_is_adopted(conn) && connection_is(conn, HAS_QP))
		connection_tell_library(
			conn,
			(struct broker_message){ .type = BROKER_CONTACT,
						 .out_of_contact = conn->peer->is_out_of_contact });
}
