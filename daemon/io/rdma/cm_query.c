/* Asks for the path record to an IPoIB address, with a CM id that never connects. */
#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/connection/port_lookup.h"
#include "daemon/io/rdma/cm.h"

int io_port_query(struct core *core, struct port_query *owner, const struct rail *rail,
		  const struct address *remote, struct cm_id **out)
{
	int error = cm_id_dial(&daemon_of(core)->cm->queries, owner, &rail->address, remote,
			       DAEMON_PORT, TRAFFIC_CLASS_AUTO, out);

	if (!error)
		(*out)->source_gid = rail->gid;
	return error;
}

/* A record from another port could be of another subnet, where the LID means another host. */
static void report_record(struct cm_id *cm_id)
{
	const struct ibv_sa_path_rec *record = cm_id->id->route.path_rec;
	struct remote_port port;

	if (!cm_id->id->route.num_paths ||
	    memcmp(record->sgid.raw, cm_id->source_gid.bytes, sizeof(record->sgid.raw)) != 0) {
		port_query_done(cm_id->owner, NULL);
		return;
	}
	/* The kernel decides on a GRH in the same way. */
	port = (struct remote_port){ .lid = ntohs(record->dlid), .needs_grh = record->hop_limit };
	memcpy(port.gid.bytes, record->dgid.raw, sizeof(port.gid.bytes));
	port_query_done(cm_id->owner, &port);
}

static void on_event(struct cm_id *cm_id, const struct rdma_cm_event *event)
{
	if (cm_id_handle_event(cm_id, event).reason)
		port_query_done(cm_id->owner, NULL);
	else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED)
		report_record(cm_id);
}

/* Nothing listens on this channel. */
const struct cm_handlers cm_query_handlers = { .on_event = on_event };
