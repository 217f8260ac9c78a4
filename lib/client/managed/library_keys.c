/*
 * The key_ops for keys from rdmac_reg_mr(). An lkey is in the PD's key table. When the next send
 * has an rkey that is new to the generation, the library READs it from the peer's table, together
 * with those of the sends that wait behind it: see peer_keys.h.
 */
#include "lib/client/managed/managed.h"

/* How many waiting sends a lookup examines. */
#define LOOK_AHEAD 1024

static int prepare(struct rdmac_lease *generation)
{
	struct domain_pd *pd = generation->pd;
	int error = key_table_open(generation->conn->options.domain, pd);

	if (error)
		return error;
	generation->info.keys = (uintptr_t)published_keys_entries(&pd->keys->published, 0);
	generation->info.keys_rkey = pd->keys->published.segments[0]->rkey;
	return rkey_buffer_take(pd, &generation->rkey_buffer);
}

static bool is_ready(const struct rdmac_lease *generation)
{
	return generation->pd->keys->state == KEYS_FULL;
}

static bool covers(const struct replay_queue *queue, uint32_t key, const struct ibv_sge *sge,
		   unsigned int access)
{
	return keys_cover(queue->conn->options.domain, key, sge, access);
}

static void attach(struct replay_queue *queue)
{
	queue->local_keys = &queue->generation->pd->keys->lkeys;
	peer_keys_reset(&queue->peer_keys, &queue->generation->remote);
}

static bool find_lkey(const struct replay_queue *queue, uint32_t key, uint32_t *real)
{
	const struct key_pair *pair = key_index_find_own(queue->local_keys, key);

	if (pair)
		*real = pair->real;
	return pair;
}

static bool find_rkey(const struct replay_queue *queue, struct send_request *request,
		      uint32_t *real)
{
	const struct qp_info *remote = &queue->generation->remote;
	const struct key_pair *pair = peer_keys_find(&queue->peer_keys, request->rkey);

	/* An empty request needs no key, but a device may check it all the same. */
	if (!request->length) {
		bool reads = request_is(request, OP(RDMA_READ));

		request->wr.wr.rdma.remote_addr = reads ? remote->keys : remote->scratch;
		*real = reads ? remote->keys_rkey : remote->scratch_rkey;
		return true;
	}
	if (pair)
		*real = pair->real;
	return pair;
}

static bool lacks_rkey(const struct replay_queue *queue, const struct send_request *request)
{
	return !request->decided && request_is(request, OPS_REMOTE) && request->length &&
	       !peer_keys_find(&queue->peer_keys, request->rkey);
}

static int plan_lookup(struct replay_queue *queue, struct key_read reads[KEYS_PER_LOOKUP])
{
	uint32_t waiting = MIN(queue->send.tail - queue->send.posted, LOOK_AHEAD);

	peer_keys_begin_plan(&queue->peer_keys);
	for (uint32_t n = 0; n < waiting; n++) {
		const struct send_request *request = send_at(queue, queue->send.posted + n);

		if (lacks_rkey(queue, request) && !peer_keys_want(&queue->peer_keys, request->rkey))
			break;
	}
	return peer_keys_end_plan(&queue->peer_keys, reads);
}

/*
 * The QP has room for the READs: each takes the entry of a waiting send, and no send is posted
 * until the last READ has completed. Only that one is signalled.
 */
static int post_reads(struct replay_queue *queue, const struct key_read *reads, int count)
{
	const struct rkey_buffer *buffer = &queue->generation->rkey_buffer;
	struct ibv_send_wr chain[KEYS_PER_LOOKUP], *bad;
	struct ibv_sge sges[KEYS_PER_LOOKUP];
	uintptr_t to = (uintptr_t)buffer->words;

	for (int i = 0; i < count; to += reads[i++].size) {
		bool last = i + 1 == count;

		sges[i] = (struct ibv_sge){ to, reads[i].size, buffer->lkey };
		chain[i] = (struct ibv_send_wr){ .wr_id = work_id(WORK_LOOKUP, 0),
						 .next = last ? NULL : &chain[i + 1],
						 .sg_list = &sges[i],
						 .num_sge = 1,
						 .opcode = IBV_WR_RDMA_READ,
						 .send_flags = last ? IBV_SEND_SIGNALED : 0,
						 .wr.rdma = { reads[i].address, reads[i].rkey } };
	}
	queue->psn_next += count;
	return ibv_post_send(queue->send.qp, chain, &bad);
}

static void lookup_start(struct replay_queue *queue, uint32_t key)
{
	struct key_read reads[KEYS_PER_LOOKUP];
	int count = plan_lookup(queue, reads);
	int error = count < 0 ? count : post_reads(queue, reads, count);

	queue->looking_up = true;
	queue->wanted_key = key;
	if (error)
		replay_queue_fail(queue, error);
}

/* An unknown key becomes the scratch rkey, so that the peer's device refuses the request. */
void lookup_finish(struct replay_queue *queue)
{
	const struct rdmac_lease *generation = queue->generation;
	int error = peer_keys_learn(&queue->peer_keys, generation->rkey_buffer.words,
				    queue->wanted_key, generation->remote.scratch_rkey);

	queue->looking_up = false;
	if (error)
		replay_queue_fail(queue, error);
}

const char *library_keys_hint(const struct rdmac_conn *conn)
{
	const struct fault *ending = &conn->ending;
	bool peers_key_was_refused = ending->reason == REASON_BAD_REQUEST && ending->remote &&
				     ending->status == IBV_WC_REM_ACCESS_ERR;

	if (!peers_key_was_refused || !conn->managed ||
	    !peer_has_only_narrow_slots(&conn->managed->replay_queue.peer_keys) ||
	    !keys_went_wide(conn->options.domain))
		return "";
	return "; the peer has librdmaclient 0.1, which cannot use the keys beyond this domain's first 16384 registrations: upgrade it";
}

const struct key_ops library_keys = {
	.prepare = prepare,
	.is_ready = is_ready,
	.covers = covers,
	.attach = attach,
	.lkey = find_lkey,
	.rkey = find_rkey,
	.look_up = lookup_start,
};
