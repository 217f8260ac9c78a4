/*
 * From the LID or GID that an InfiniBand QP is connected to, to the IPoIB address of that port.
 *
 * Without privilege that can only be asked the other way round: the CM resolves an address to a
 * path record, which has the port's GID and LID. So the daemon asks for the addresses that it knows
 * of, which are the kernel's IPoIB neighbours and the rails of its peers, until a record fits. Both
 * are only candidates. No program names an address, and no peer's word for its LID is taken.
 *
 * A LID means something only in its own subnet, so each local port and partition has a directory of
 * the answers. All users share it, and it is kept, to spare the subnet administrator.
 */
#pragma once

#include "daemon/core/common/state.h"

struct port_query;

/* What a path record says of its destination. */
struct remote_port {
	struct address gid;
	uint16_t lid;
	bool needs_grh; /* the LID is that of a router, or of a virtual function's physical port */
};

/* One QP's search. All zeroes is one that is not under way. */
struct port_lookup {
	struct port_directory *directory;
	struct list node;
	const struct qp_claim *claim;
	/* It has left by now. `local` is the rail that reaches `remote`, whose port has that GID.
	 */
	void (*found)(struct port_lookup *lookup, const struct address *local,
		      const struct address *remote, const struct address *gid);
};

/* Searches from that rail's port and partition until `found`. It may join again. */
int port_lookup_join(struct port_lookup *lookup, struct core *core, const struct rail *rail);
void port_lookup_leave(struct port_lookup *lookup);
/* There is a sign of a new candidate. */
void port_lookups_hurry(struct core *core);
void port_directories_free(struct core *core);

/* From the adapter. `port` is NULL if there is no path record. */
void port_query_done(struct port_query *query, const struct remote_port *port);
