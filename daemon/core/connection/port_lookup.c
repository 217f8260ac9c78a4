/* A directory's candidates, its path queries, and the lookups that wait. See port_lookup.h. */
#include "daemon/core/connection/port_lookup.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/fairness/rate.h"
#include "daemon/core/path/peer.h"

/* One candidate, and its latest answer. */
struct port_query {
	struct port_directory *directory;
	struct address local, remote;
	struct table_entry entry;
	struct list node, due_node;
	struct cm_id *cm_id;
	struct remote_port port; /* its GID is unset if there is no answer */
	usec_t answered, ask_again;
	unsigned int failures;
	bool listed; /* in this round */
};

struct port_directory {
	struct core *core;
	struct list node;
	struct rail rail; /* only its port and its partition count */
	struct table table;
	struct list queries, due;
	unsigned int query_count, asking, rounds;
	struct list arrivals, waiting; /* of lookups */
	struct rate rate;
	usec_t last_round;
	struct timer step, round;
};

static bool serves(const struct port_directory *directory, const struct rail *rail)
{
	return rail->infiniband && rail->port == directory->rail.port &&
	       stamp_device_id(rail->stamp) == stamp_device_id(directory->rail.stamp) &&
	       pkeys_share_partition(rail->pkey, directory->rail.pkey);
}

/*
 * The rail that has the address on its own link, or with NULL any rail. Beyond a gateway, the path
 * record would be the gateway's.
 */
static const struct rail *rail_towards(const struct port_directory *directory,
				       const struct address *address)
{
	const struct rails *rails = &directory->core->inventory.rails;

	for (const struct rail *rail = rails->rail; rail < rails->rail + rails->count; rail++)
		if (serves(directory, rail) &&
		    (!address || address_in_subnet(address, &rail->address, rail->prefix)))
			return rail;
	return NULL;
}

/* A path record has no LMC, so ours stands in. The match then checks the port's own. */
static bool leads_to(const struct port_lookup *lookup, const struct remote_port *port)
{
	const struct qp_claim *claim = lookup->claim;

	if (!address_is_set(&port->gid))
		return false;
	if (!claim->dlid)
		return address_equal(&claim->remote, &port->gid);
	return !port->needs_grh && lids_share_port(claim->dlid, port->lid, claim->lmc);
}

static void report(struct port_lookup *lookup, const struct address *local,
		   const struct address *remote, const struct address *gid)
{
	port_lookup_leave(lookup);
	lookup->found(lookup, local, remote, gid);
}

/* Queries. */

static void stop_asking(struct port_query *query)
{
	if (!query->cm_id)
		return;
	io_cm_free(query->cm_id);
	query->cm_id = NULL;
	query->directory->asking--;
	timer_kick(&query->directory->step);
}

void port_query_done(struct port_query *query, const struct remote_port *port)
{
	stop_asking(query);
	query->port = port ? *port : (struct remote_port){ .lid = 0 };
	query->answered = system_now();
	query->ask_again = query->answered + (port ? PORT_ANSWER_KEPT
						   : backoff(MATCH_LOOKUP_BACKOFF_FIRST,
							     PORT_ANSWER_KEPT, query->failures));
	query->failures = port ? 0 : query->failures + 1;
	list_each(lookup, &query->directory->waiting, struct port_lookup, node)
		if (leads_to(lookup, &query->port))
			report(lookup, &query->local, &query->remote, &query->port.gid);
}

static void ask(struct port_query *query)
{
	struct port_directory *directory = query->directory;
	const struct rail *rail = rail_towards(directory, &query->remote);

	if (!rail || io_port_query(directory->core, query, rail, &query->remote, &query->cm_id)) {
		port_query_done(query, NULL);
		return;
	}
	query->local = rail->address;
	directory->asking++;
}

static void ask_soon(struct port_query *query, bool first)
{
	struct list *due = &query->directory->due;

	if (query->cm_id)
		return;
	list_remove(&query->due_node);
	list_append(first ? due->next : due, &query->due_node);
}

static struct port_query *query_get(struct port_directory *directory, const struct address *address)
{
	struct port_query *query = table_find(&directory->table, address, sizeof(*address));

	if (query || directory->query_count >= PORT_CANDIDATES_MAX)
		return query;
	query = calloc(1, sizeof(*query));
	if (!query)
		return NULL;
	query->remote = *address;
	if (table_add(&directory->table, &query->entry, query, &query->remote, sizeof(*address))) {
		free(query);
		return NULL;
	}
	query->directory = directory;
	list_init(&query->node);
	list_init(&query->due_node);
	list_append(&directory->queries, &query->node);
	directory->query_count++;
	return query;
}

static void query_free(struct port_query *query)
{
	stop_asking(query);
	table_remove(&query->directory->table, &query->entry);
	list_remove(&query->node);
	list_remove(&query->due_node);
	query->directory->query_count--;
	free(query);
}

/* Rounds: each lists the candidates again. */

/* The kernel gives any address of this host the record of the port that asks. */
static void list_candidate(struct port_directory *directory, const struct address *address,
			   bool is_peers)
{
	struct port_query *query;

	if (!rail_towards(directory, address) ||
	    inventory_find(&directory->core->inventory, address))
		return;
	query = query_get(directory, address);
	if (!query || query->listed)
		return;
	query->listed = true;
	/* A peer's LID can change, and its own MATCH may be what has hurried this round. */
	if (is_peers && !directory->rounds)
		query->ask_again = MIN(query->ask_again, query->answered + PORT_ANSWER_BELIEVED);
	if (system_now() >= query->ask_again && (is_peers || list_empty(&query->due_node)))
		ask_soon(query, is_peers);
}

static void list_neighbours(struct port_directory *directory)
{
	struct address *addresses = malloc(IPOIB_NEIGHBOURS_MAX * sizeof(*addresses));
	unsigned int count =
		addresses ? io_ipoib_neighbours(directory->core, addresses, IPOIB_NEIGHBOURS_MAX)
			  : 0;

	for (unsigned int i = 0; i < count; i++)
		list_candidate(directory, &addresses[i], false);
	free(addresses);
}

/* The kernel forgets idle neighbours, and the next job may be with the same hosts. */
static bool is_worth_keeping(const struct port_query *query)
{
	return query->cm_id || (address_is_set(&query->port.gid) &&
				query->directory->query_count < PORT_CANDIDATES_MAX);
}

static void on_round(void *owner)
{
	struct port_directory *directory = owner;

	if (list_empty(&directory->waiting))
		return;
	list_each(peer, &directory->core->peers, struct peer, node)
		for (unsigned int i = 0; i < peer->rails.count; i++)
			if (peer->rails.rail[i].infiniband)
				list_candidate(directory, &peer->rails.rail[i].address, true);
	list_neighbours(directory);
	list_each(query, &directory->queries, struct port_query, node) {
		if (query->listed || is_worth_keeping(query))
			query->listed = false;
		else
			query_free(query);
	}
	directory->last_round = system_now();
	timer_start(&directory->round,
		    backoff(MATCH_LOOKUP_BACKOFF_FIRST, PORT_ROUND_MAX, directory->rounds++));
	timer_kick(&directory->step);
}

static void hurry(struct port_directory *directory)
{
	directory->rounds = 0;
	timer_start(&directory->round,
		    MAX(directory->last_round + PEER_LOOKUP_BACKOFF_FIRST - system_now(), 0));
}

void port_lookups_hurry(struct core *core)
{
	list_each(directory, &core->port_directories, struct port_directory, node)
		hurry(directory);
}

/* Lookups. */

/* An old answer only says whom to ask first, because LIDs and addresses can change hands. */
static void take_arrival(struct port_directory *directory, struct port_lookup *lookup)
{
	const struct rail *own = rail_towards(directory, NULL);

	if (own && leads_to(lookup, &(struct remote_port){ own->gid, own->lid, false })) {
		report(lookup, &own->address, &own->address, &own->gid);
		return;
	}
	list_each(query, &directory->queries, struct port_query, node) {
		if (!leads_to(lookup, &query->port))
			continue;
		if (system_now() - query->answered < PORT_ANSWER_BELIEVED) {
			report(lookup, &query->local, &query->remote, &query->port.gid);
			return;
		}
		ask_soon(query, true);
	}
	list_append(&directory->waiting, &lookup->node);
	hurry(directory);
}

static void on_step(void *owner)
{
	struct port_directory *directory = owner;
	struct port_lookup *lookup;

	while ((lookup = list_pop(&directory->arrivals, struct port_lookup, node)))
		take_arrival(directory, lookup);
	while (!list_empty(&directory->waiting) && !list_empty(&directory->due) &&
	       directory->asking < PORT_QUERIES_MAX) {
		if (!rate_take(&directory->rate, PORT_QUERY_BURST, PORT_QUERY_INTERVAL)) {
			timer_start(&directory->step, PORT_QUERY_INTERVAL);
			return;
		}
		ask(list_pop(&directory->due, struct port_query, due_node));
	}
}

static void directory_free(struct port_directory *directory)
{
	list_each(query, &directory->queries, struct port_query, node)
		query_free(query);
	timer_stop(&directory->step);
	timer_stop(&directory->round);
	list_remove(&directory->node);
	free(directory);
}

void port_directories_free(struct core *core)
{
	list_each(directory, &core->port_directories, struct port_directory, node)
		directory_free(directory);
}

static struct port_directory *directory_get(struct core *core, const struct rail *rail)
{
	struct port_directory *directory;

	list_each(old, &core->port_directories, struct port_directory, node) {
		if (serves(old, rail))
			return old;
		if (!rail_towards(old, NULL) && list_empty(&old->arrivals) &&
		    list_empty(&old->waiting))
			directory_free(old);
	}
	directory = calloc(1, sizeof(*directory));
	if (!directory)
		return NULL;
	directory->core = core;
	directory->rail = *rail;
	list_init(&directory->node);
	list_init(&directory->queries);
	list_init(&directory->due);
	list_init(&directory->arrivals);
	list_init(&directory->waiting);
	list_append(&core->port_directories, &directory->node);
	timer_init(&directory->step, &core->timers, on_step, directory);
	timer_init(&directory->round, &core->timers, on_round, directory);
	return directory;
}

int port_lookup_join(struct port_lookup *lookup, struct core *core, const struct rail *rail)
{
	port_lookup_leave(lookup);
	lookup->directory = directory_get(core, rail);
	if (!lookup->directory)
		return -ENOMEM;
	list_init(&lookup->node);
	list_append(&lookup->directory->arrivals, &lookup->node);
	timer_kick(&lookup->directory->step);
	return 0;
}

void port_lookup_leave(struct port_lookup *lookup)
{
	if (lookup->directory)
		list_remove(&lookup->node);
	lookup->directory = NULL;
}
