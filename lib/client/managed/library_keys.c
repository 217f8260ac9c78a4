/*
 * The key_ops for keys from rdmac_reg_mr(). An lkey is in the PD's key table. The first time that a
 * generation uses an rkey, the library READs that part of the peer's table. The send waits
 * meanwhile.
 */
#include <endian.h>
#include <stdlib.h>

#include "lib/client/conn.h"
#include "lib/client/managed/replay_queue.h"

static int prepare(struct rdmac_lease *generation)
{
	struct domain_pd *pd = generation->pd;
	int error = key_table_open(generation->conn->options.domain, pd);

	if (error)
		return error;
	generation->info.keys = (uintptr_t)pd->keys->published->addr;
	generation->info.keys_rkey = pd->keys->published->rkey;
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
	queue->local_keys = queue->generation->pd->keys->local;
	queue->peer_key_count = 0;
}

static bool find_lkey(const struct replay_queue *queue, uint32_t key, uint32_t *real)
{
	struct key_pair pair = queue->local_keys[key_slot(key)];

	*real = pair.real;
	return pair.key == key;
}

static bool find_rkey(const struct replay_queue *queue, struct send_request *request,
		      uint32_t *real)
{
	const struct qp_info *remote = &queue->generation->remote;
	uint32_t slot = key_slot(request->rkey);

	/* An empty request needs no key, but a device may check it all the same. */
	if (!request->length) {
		bool reads = request_is(request, OP(RDMA_READ));

		request->wr.wr.rdma.remote_addr = reads ? remote->keys : remote->scratch;
		*real = reads ? remote->keys_rkey : remote->scratch_rkey;
		return true;
	}
	if (slot >= queue->peer_key_count || queue->peer_keys[slot].key != request->rkey)
		return false;
	*real = queue->peer_keys[slot].real;
	return true;
}

static uint32_t first_slot(uint32_t key)
{
	return key_slot(key) / KEYS_PER_LOOKUP * KEYS_PER_LOOKUP;
}

static bool make_room(struct replay_queue *queue, uint32_t count)
{
	struct key_pair *keys;

	if (count <= queue->peer_key_count)
		return true;
	keys = reallocarray(queue->peer_keys, count, sizeof(*keys));
	if (!keys)
		return false;
	for (uint32_t slot = queue->peer_key_count; slot < count; slot++)
		keys[slot] = KEY_NONE(slot, 0);
	queue->peer_keys = keys;
	queue->peer_key_count = count;
	return true;
}

static void lookup_start(struct replay_queue *queue, uint32_t key)
{
	const struct rdmac_lease *generation = queue->generation;
	struct ibv_sge sge = { (uintptr_t)generation->rkey_buffer.words,
			       KEYS_PER_LOOKUP * sizeof(uint64_t), generation->rkey_buffer.lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = work_id(WORK_LOOKUP, 0),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { generation->remote.keys + first_slot(key) * sizeof(uint64_t),
			     generation->remote.keys_rkey },
	};
	int error = make_room(queue, first_slot(key) + KEYS_PER_LOOKUP) ? 0 : ENOMEM;

	_Static_assert(KEYS_PER_LOOKUP * sizeof(uint64_t) <= MTU_MIN, "a lookup uses one PSN");
	queue->looking_up = true;
	queue->wanted_key = key;
	queue->psn_next++;
	if (!error)
		error = ibv_post_send(queue->send.qp, &wr, &bad);
	if (error)
		replay_queue_fail(queue, error);
}

void lookup_finish(struct replay_queue *queue)
{
	const struct rdmac_lease *generation = queue->generation;
	uint32_t key = queue->wanted_key;
	/*
	 * An unknown key becomes the scratch rkey, so that the peer's device refuses the request.
	 */
	struct key_pair bad = { key, generation->remote.scratch_rkey };

	for (uint32_t i = 0; i < KEYS_PER_LOOKUP; i++) {
		uint64_t entry = be64toh(generation->rkey_buffer.words[i]);

		if (entry)
			queue->peer_keys[first_slot(key) + i] =
				(struct key_pair){ entry >> 32, entry };
	}
	if (queue->peer_keys[key_slot(key)].key != key)
		queue->peer_keys[key_slot(key)] = bad;
	queue->looking_up = false;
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
