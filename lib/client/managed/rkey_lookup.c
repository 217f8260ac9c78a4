/*
 * Translates the peer's library keys to its device's rkeys. The first time that a generation uses a
 * key, the library READs that part of the peer's key table. The send waits meanwhile.
 */
#include <endian.h>
#include <stdlib.h>

#include "lib/client/managed/replay_queue.h"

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

void lookup_start(struct replay_queue *queue, uint32_t key)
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
