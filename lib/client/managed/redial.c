/* Implements the steps of redial.h. */
#include "lib/client/managed/redial.h"

#include "lib/client/managed/managed.h"

static void set_shut(struct replay_queue *queue, bool shut)
{
	group_lock(queue->group);
	queue->send.shut = queue->recv.shut = shut;
	group_unlock(queue->group);
}

void redial_refuse_posts(struct rdmac_conn *conn)
{
	set_shut(&conn->managed->replay_queue, true);
}

bool redial_forget_peer(struct rdmac_conn *conn)
{
	struct managed *managed = conn->managed;
	struct replay_queue *queue = &managed->replay_queue;
	bool reported;

	group_lock(queue->group);
	/* Messages that came in a group's shared receives wait in its backlog. */
	reported = list_empty(&queue->ready_node) && !conn->backlogged;
	conn->close_deferred = !reported;
	if (reported) {
		queue->messages = queue->messages_known = queue->receives = 0;
		queue->request_error = FAULT(REASON_NONE);
		queue->error_unplaced = false;
		managed->rx_state = conn->peer_rx_state = (struct rx_state){ 0 };
		managed->local_failures = 0;
		managed->incomplete = false;
	}
	group_unlock(queue->group);
	return reported;
}

void redial_allow_posts(struct rdmac_conn *conn, uint32_t generation)
{
	/* That peer may have gone too, while the application had the event. */
	if (conn->managed && !conn->managed->closing && conn->state != RDMAC_CLOSED &&
	    !conn->redialling && generation >= conn->new_peer_generation)
		set_shut(&conn->managed->replay_queue, false);
}
