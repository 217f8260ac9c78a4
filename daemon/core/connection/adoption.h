/*
 * Adopting a QP that a program has connected by itself, under rdmactl run.
 *
 * The library announces the QP with ADOPT, and the connection is then unmatched. Its claim, which
 * is both GIDs and both QPNs, counts only if the kernel lists the QP as that process's: any user
 * can read those values. matching.c looks for the other end. On RoCE the GIDs are the rails'
 * addresses. On InfiniBand, port_lookup.h first finds the remote port's GID and IPoIB address.
 *
 * At a match both ends take the dialler's id, and get a binding and a record in the state file. The
 * connection is then unclaimed, as after a restart, and restart.c resumes it when the library has
 * answered MATCHED. MATCHED can be lost with the socket or the daemon. The library then announces
 * the QP again under its first id, so that id is kept until the answer comes.
 */
#pragma once

#include "daemon/core/connection/connection.h"
#include "daemon/core/connection/match_queue.h"
#include "daemon/core/connection/port_lookup.h"

struct adoption {
	struct connection *conn;

	/* What the library announced. */
	struct qp_claim claim;
	uint32_t device_id;
	uint8_t device_port;
	struct fault obstacle;

	struct table_entry claim_entry; /* only while it is unmatched, and the claim counts */
	struct fault refusal;		/* why the claim does not count */

	struct port_lookup port_lookup;

	/* The search for the other end: see matching.c. */
	struct match_ticket ticket;
	struct id found; /* the boot id of the daemon at the remote GID; zero until it is found */
	uint64_t token;	 /* in each MATCH of this search, and in its answers */
	unsigned int sent;
	struct fault answer; /* why the other end is not matched, as last heard */

	/* From the match on. */
	struct end announced;
	struct table_entry announced_entry;
	bool told; /* MATCHED has been sent on the library's present socket */
};

/* The unmatched connection that has that claim, or the one that is its other end. Or NULL. */
struct connection *adoption_find(struct core *core, const struct qp_claim *claim);
struct connection *adoption_find_other_end(struct core *core, const struct qp_claim *claim);
/* Both accept a connection that has no adoption. */
void adoption_withdraw_claim(struct connection *conn);
void adoption_free(struct connection *conn);

/* Whether its own device can resume by PSN. */
bool adoption_is_exact(const struct connection *conn);
/* An acceptor takes the pair of rails in a MATCH, or says why that is not of the two QPs' ports. */
struct fault adoption_take_pair(struct connection *conn, const struct peer *peer,
				const struct peer_message *match);
/* Takes the peer's MATCH or MATCHED. Without memory it closes the connection, and fails. */
int adoption_match(struct connection *conn, struct peer *peer, const struct peer_message *message);
/* Returns whether an ADOPT is for a QP that is matched already. MATCHED is sent again if needed. */
bool adoption_repeat_match(struct client *client, const struct end *announced);
/* Whether its library has yet to answer a MATCHED that is on its way. */
bool adoption_awaits_library(const struct connection *conn);
/* Whether a library may describe it with that mode. Only a match makes an adopted connection. */
bool adoption_allows(const struct connection *conn, const struct broker_message *message);
/* The library has described the matched connection. */
void adoption_finish(struct connection *conn);
int adoption_restore(struct connection *conn, const struct record *record);
/* Tells the library of a matched QP whether the peer's daemon can help to replace it. */
void adoption_tell_of_contact(struct connection *conn);
