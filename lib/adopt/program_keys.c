/*
 * The key_ops for a program's own keys. On the program's own device they are real, and need
 * nothing. On another, an lkey is found among the copies of its memory.
 *
 * The peer learns an rkey by asking through the daemons, the first time that a generation uses it.
 * It cannot READ a table, because a new QP grants only the access that the program's did.
 */
#include "lib/adopt/qp.h"
#include "lib/base/system.h"

/* A question or its answer is lost when a daemon restarts. */
#define ASK_INTERVAL (200 * MSEC)

static int prepare(struct rdmac_lease *generation)
{
	const struct adopted_qp *qp = generation->conn->context;

	if (generation_is_at_home(generation))
		generation->info.keys = PEER_AT_HOME;
	else if (generation->pd->device->soft_roce && qp->context->device->soft_roce)
		generation->info.keys = PEER_AWAY;
	else
		generation->info.keys = PEER_AWAY_WITHOUT_ATOMICS;
	return 0;
}

static bool is_ready(const struct rdmac_lease *generation UNUSED)
{
	return true;
}

/* Vendors' own calls make keys that the layer never sees. Soft-RoCE has no such calls. */
static bool covers(const struct replay_queue *queue, uint32_t key, const struct ibv_sge *sge,
		   unsigned int access)
{
	const struct adopted_qp *qp = queue->conn->context;
	struct region region;

	if (!pd_find_region(qp->pd, key, &region))
		return qp->pd->has_unknown_mrs || !qp->context->device->soft_roce;
	return region_covers(&region, sge, access);
}

static void attach(struct replay_queue *queue)
{
	struct adopted_qp *qp = queue->conn->context;

	queue->lkeys_are_real = generation_is_at_home(queue->generation);
	queue->rkeys_are_real = queue->generation->remote.keys == PEER_AT_HOME;
	queue->peer_refuses_atomics = queue->generation->remote.keys == PEER_AWAY_WITHOUT_ATOMICS;
	key_map_clear(&qp->peer_rkeys);
	key_map_clear(&qp->rkeys_told);
	qp->ask_again_at = 0;
}

static bool find_lkey(const struct replay_queue *queue, uint32_t key, uint32_t *real)
{
	const struct adopted_qp *qp = queue->conn->context;

	*real = key;
	return queue->lkeys_are_real || pd_find_lkey(qp->pd, queue->generation->pd, key, real);
}

static bool find_rkey(const struct replay_queue *queue, struct send_request *request,
		      uint32_t *real)
{
	const struct adopted_qp *qp = queue->conn->context;

	*real = request->rkey;
	if (queue->rkeys_are_real)
		return true;
	/* An empty request needs no key, and a program may give any. */
	return key_map_get(&qp->peer_rkeys, request->rkey, real) || !request->length;
}

/* The send is blocked, so the agent calls qp_on_blocked(). */
static void look_up(struct replay_queue *queue, uint32_t key)
{
	queue->looking_up = true;
	queue->wanted_key = key;
	group_alert_agent(queue->generation);
}

const struct key_ops program_keys = {
	.prepare = prepare,
	.is_ready = is_ready,
	.covers = covers,
	.attach = attach,
	.lkey = find_lkey,
	.rkey = find_rkey,
	.look_up = look_up,
};

static void send_query(struct rdmac_conn *conn, struct key_query query)
{
	conn_send(conn, (struct broker_message){
				.type = BROKER_KEY, .attempt = conn->attempt, .key = query });
}

static void ask_for_rkey(struct rdmac_conn *conn)
{
	const struct replay_queue *queue = &conn->managed->replay_queue;
	struct key_query query = { .step = KEY_ASKED };
	struct adopted_qp *qp = conn->context;
	bool waits;

	group_lock_keeping_fast_paths(queue->group);
	waits = queue->looking_up;
	query.key = queue->wanted_key;
	group_unlock(queue->group);
	if (!waits || system_now() < qp->ask_again_at)
		return;
	qp->ask_again_at = system_now() + ASK_INTERVAL;
	send_query(conn, query);
}

void qp_on_blocked(struct rdmac_conn *conn)
{
	ask_for_rkey(conn);
	outage_check_sends(conn);
}

/* The peer keeps what it is told for as long as the generation lasts, so only a new one ends that.
 */
static void make_peer_forget(struct rdmac_lease *generation)
{
	conn_note_error(generation, FAULT(REASON_REQUESTED));
}

static void answer(struct adopted_qp *qp, struct rdmac_lease *generation, uint32_t key)
{
	struct key_query query = { .step = KEY_FOUND, .key = key };

	if (!pd_find_rkey(qp->pd, generation->pd, key, &query.real))
		query.step = KEY_UNKNOWN;
	if (key_map_put(&qp->rkeys_told, key, query.real))
		send_query(qp->recorder, query);
	else
		make_peer_forget(generation);
}

static void take_answer(struct adopted_qp *qp, struct rdmac_lease *generation,
			const struct key_query *query)
{
	struct replay_queue *queue = generation->replay_queue;
	/* An unknown key becomes the scratch rkey, so that the peer's device refuses the request.
	 */
	uint32_t real = query->step == KEY_FOUND ? query->real : generation->remote.scratch_rkey;

	group_lock(queue->group);
	if (queue->looking_up && queue->wanted_key == query->key) {
		if (qp->peer_rkeys.count == KEY_MAP_MAX)
			key_map_clear(&qp->peer_rkeys);
		key_map_put(&qp->peer_rkeys, query->key, real); /* otherwise it is asked again */
		queue->looking_up = false;
		qp->ask_again_at = 0;
		replay_queue_post_sends(queue);
	}
	group_unlock(queue->group);
	ask_for_rkey(qp->recorder);
}

/* The attached one. The peer may have been handed its QP while ours is still the candidate. */
static struct rdmac_lease *live_generation(const struct adopted_qp *qp)
{
	struct rdmac_lease *generation =
		qp_can_heal(qp) ? qp->recorder->managed->replay_queue.generation : NULL;

	return generation && generation->stage < STAGE_OVER ? generation : NULL;
}

void qp_take_key_query(struct adopted_qp *qp, const struct broker_message *message)
{
	struct rdmac_lease *generation = live_generation(qp);

	if (!generation || generation->attempt != message->attempt)
		return;
	if (message->key.step == KEY_ASKED)
		answer(qp, generation, message->key.key);
	else
		take_answer(qp, generation, &message->key);
}

/* A device can give a new region the rkey of an old one. */
void qps_on_new_rkey(struct adopted_pd *pd, uint32_t rkey)
{
	uint32_t real;

	list_each(qp, &pd->qps, struct adopted_qp, pd_node)
		if (live_generation(qp) && key_map_get(&qp->rkeys_told, rkey, &real))
			make_peer_forget(live_generation(qp));
}
