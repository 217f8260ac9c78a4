/*
 * Models InfiniBand's addresses. Each rail is a subnet of its own, and a host has the same LID in
 * each. Everything else is as on RoCE.
 */
#include <string.h>

#include "tests/sim/rc.h"

#define DEFAULT_PKEY 0xffff

void world_use_infiniband(uint8_t lmc)
{
	for (struct host *host = world.hosts; host < world.hosts + HOSTS; host++)
		for (struct nic *nic = host->nics; nic < host->nics + NICS; nic++) {
			nic->lid = (host->index + 1) << lmc;
			nic->lmc = lmc;
			nic->pkey = nic->ipoib_pkey = DEFAULT_PKEY;
			nic->gid_index = 0;
			nic->neighbours = ((1U << HOSTS) - 1) & ~(1U << host->index);
		}
}

struct address nic_gid(const struct nic *nic)
{
	struct address gid = { { 0xfe, 0x80, [14] = nic->index, nic->host->index + 1 } };

	return nic->lid ? gid : nic->address;
}

struct ibv_ah_attr nic_ah_attr(const struct nic *from, const struct nic *to)
{
	struct ibv_ah_attr ah = { .grh.sgid_index = from->gid_index,
				  .dlid = to->lid +
					  (world.programs_use_base_lid ? 0 : (1U << to->lmc) - 1),
				  .sl = world.programs_sl,
				  .is_global = !from->lid || world.programs_use_grh,
				  .port_num = 1 };
	struct address gid = nic_gid(to);

	if (ah.is_global)
		memcpy(ah.grh.dgid.raw, &gid, sizeof(gid));
	return ah;
}

bool nic_is_addressed(const struct nic *nic, const struct ibv_ah_attr *ah)
{
	struct address gid = nic_gid(nic);

	if (nic->lid && !lids_share_port(ah->dlid, nic->lid, nic->lmc))
		return false;
	return (nic->lid && !ah->is_global) || !memcmp(ah->grh.dgid.raw, &gid, sizeof(gid));
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num UNUSED, int index UNUSED,
		   __be16 *pkey)
{
	*pkey = htons(model_context(context)->nic->pkey);
	return 0;
}

unsigned int io_ipoib_neighbours(struct core *core, struct address *addresses, unsigned int most)
{
	const struct nic *nics = host_of(core)->nics;
	unsigned int count = 0;

	for (unsigned int nic = 0; nic < NICS; nic++)
		for (unsigned int host = 0; host < HOSTS && count < most; host++)
			if (nics[nic].neighbours >> host & 1)
				addresses[count++] = world.hosts[host].nics[nic].address;
	return count;
}
