/*
 * Gives a CM id its route, once its address is resolved. cm.h has the design.
 *
 * rdma_resolve_route() first asks ibacm, if that is installed, and waits for it without a timeout.
 * So it runs on a thread. librdmacm lets one thread at a time ask ibacm, so one is enough: it takes
 * all the ids that wait as a batch. An id that is given a path record needs no thread, and asks
 * neither ibacm nor the subnet administrator.
 *
 * ibacm can take seconds over a host that does not run it, and a query may be for any neighbour. So
 * queries go one at a time, and only when no other id waits.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/io/rdma/cm.h"

#define SELECTOR_EXACTLY (2 << 6)
#define REVERSIBLE (1 << 7)

_Static_assert(sizeof(struct path_record) == sizeof(struct ibv_path_record), "one format");

bool io_cm_path_record(struct cm_id *cm_id, struct path_record *record)
{
	const struct ibv_sa_path_rec *found = cm_id->id->route.path_rec;
	struct ibv_path_record packed;

	if (!cm_id->id->route.num_paths)
		return false;
	packed = (struct ibv_path_record){
		.dgid = found->dgid,
		.sgid = found->sgid,
		.dlid = found->dlid,
		.slid = found->slid,
		.flowlabel_hoplimit = htonl(ntohl(found->flow_label) << 8 | found->hop_limit),
		.tclass = found->traffic_class,
		.reversible_numpath = REVERSIBLE | 1,
		.pkey = found->pkey,
		.qosclass_sl = htons(found->sl),
		.mtu = SELECTOR_EXACTLY | found->mtu,
		.rate = SELECTOR_EXACTLY | found->rate,
		.packetlifetime = SELECTOR_EXACTLY | found->packet_life_time,
	};
	memcpy(record, &packed, sizeof(packed));
	return true;
}

void io_cm_reuse_path_record(struct cm_id *cm_id, const struct path_record *record,
			     const uint32_t *flow_label)
{
	struct ibv_path_record *path = &cm_id->known_route.path;

	cm_id->known_route.flags =
		IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
	memcpy(path, record, sizeof(*path));
	if (flow_label)
		path->flowlabel_hoplimit =
			htonl(*flow_label << 8 | (ntohl(path->flowlabel_hoplimit) & UINT8_MAX));
}

static void resolve_batch(struct blocking_call *call)
{
	struct cm_routes *routes = owner_of(call, struct cm_routes, call);

	list_each(cm_id, &routes->batch, struct cm_id, route_node)
		cm_id->route_error =
			cm_result(rdma_resolve_route(cm_id->id, CM_RESOLVE_TIMEOUT_MS));
}

static void finish_batch(struct blocking_call *call);

static int start_batch(struct daemon *daemon)
{
	struct cm_routes *routes = &daemon->cm->routes;
	int error;

	if (routes->running || (list_empty(&routes->waiting) && list_empty(&routes->queries)))
		return 0;
	if (list_empty(&routes->waiting))
		list_append(&routes->batch, routes->queries.next);
	list_move_all(&routes->batch, &routes->waiting);
	routes->call = (struct blocking_call){ .run = resolve_batch, .done = finish_batch };
	error = blocking_call_start(daemon, &routes->call);
	routes->running = !error;
	if (error)
		list_move_all(&routes->waiting, &routes->batch);
	list_each(cm_id, &routes->batch, struct cm_id, route_node)
		cm_id->on_thread = true;
	return error;
}

static void finish_batch(struct blocking_call *call)
{
	struct cm *cm = owner_of(call, struct cm, routes.call);
	struct cm_id *cm_id;

	while ((cm_id = list_pop(&cm->routes.batch, struct cm_id, route_node))) {
		struct rdma_cm_event failure = { .id = cm_id->id,
						 .event = RDMA_CM_EVENT_ROUTE_ERROR,
						 .status = cm_id->route_error };

		cm_id->on_thread = false;
		if (cm_id->abandoned)
			io_cm_free(cm_id);
		else if (failure.status && cm_id->owner)
			cm_id->channel->handlers->on_event(cm_id, &failure);
	}
	cm->routes.running = false;
	/* If no thread can start, the owners of the waiting ids reach their deadlines. */
	start_batch(cm->handshakes.daemon);
}

int cm_route_resolve(struct cm_id *cm_id)
{
	struct daemon *daemon = cm_id->channel->daemon;
	struct cm_routes *routes = &daemon->cm->routes;

	if (cm_id->known_route.flags)
		return cm_result(rdma_set_option(cm_id->id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH,
						 &cm_id->known_route, sizeof(cm_id->known_route)));
	list_append(cm_id->channel == &daemon->cm->queries ? &routes->queries : &routes->waiting,
		    &cm_id->route_node);
	return start_batch(daemon);
}
