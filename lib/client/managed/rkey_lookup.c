/* Learning the peer's real keys: a READ of its table, on a key's first use in each generation. */
#include <endian.h>
#include <stdlib.h>

#include "lib/client/managed/replay_queue.h"

static uint32_t first_slot(uint32_t key)
{
	return key_slot(key) / KEYS_PER_LOOKUP * KEYS_PER_LOOKUP;
}

static bool make_room(struct engine *engine, uint32_t count)
{
	struct key_pair *keys;

	if (count <= engine->peer_key_count)
		return true;
	keys = reallocarray(engine->peer_keys, count, sizeof(*keys));
	if (!keys)
		return false;
	for (uint32_t slot = engine->peer_key_count; slot < count; slot++)
		keys[slot] = KEY_NONE(slot, 0);
	engine->peer_keys = keys;
	engine->peer_key_count = count;
	return true;
}

void lookup_start(struct engine *engine, uint32_t key)
{
	const struct rdmac_lease *carrier = engine->carrier;
	struct ibv_sge sge = { (uintptr_t)carrier->landing.words,
			       KEYS_PER_LOOKUP * sizeof(uint64_t), carrier->landing.lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = work_id(WORK_LOOKUP, 0),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { carrier->remote.keys + first_slot(key) * sizeof(uint64_t),
			     carrier->remote.keys_rkey },
	};
	int error = make_room(engine, first_slot(key) + KEYS_PER_LOOKUP) ? 0 : ENOMEM;

	_Static_assert(KEYS_PER_LOOKUP * sizeof(uint64_t) <= MTU_MIN, "a lookup uses one PSN");
	engine->looking_up = true;
	engine->wanted_key = key;
	engine->psn_next++;
	if (!error)
		error = ibv_post_send(engine->send.qp, &wr, &bad);
	if (error)
		engine_fail(engine, error);
}

void lookup_finish(struct engine *engine)
{
	const struct rdmac_lease *carrier = engine->carrier;
	uint32_t key = engine->wanted_key;
	/* No memory of the application's is under the scratch key: the peer's device will refuse.
	 */
	struct key_pair bad = { key, carrier->remote.scratch_rkey };

	for (uint32_t i = 0; i < KEYS_PER_LOOKUP; i++) {
		uint64_t entry = be64toh(carrier->landing.words[i]);

		if (entry)
			engine->peer_keys[first_slot(key) + i] =
				(struct key_pair){ entry >> 32, entry };
	}
	if (engine->peer_keys[key_slot(key)].key != key)
		engine->peer_keys[key_slot(key)] = bad;
	engine->looking_up = false;
}
