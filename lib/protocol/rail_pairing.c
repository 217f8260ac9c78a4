/* Pairs the ports of two hosts, and then their addresses. See rail_pairing.h. */
#include "lib/protocol/rail_pairing.h"

#include <string.h>

#include "lib/base/util.h"

/* Neighbouring hosts often have interleaved numbers in the last byte, so it shows no range. */
#define RANGE_BITS_MAX 120
#define BIT(index) (1ULL << (index))

_Static_assert(RAILS_MAX <= 64, "a set of rails or ports is one word");

/* One host. Its ports are numbered in the order of their lowest addresses. */
struct side {
	const struct rails *rails;
	uint8_t sorted[RAILS_MAX]; /* its rails, by address */
	uint8_t port_of[RAILS_MAX];
	uint8_t shared_bits[RAILS_MAX]; /* the most that a rail shares with one on another port */
	const struct rail *first[RAILS_MAX]; /* of each port */
	unsigned int port_count;
	uint64_t slow, paired; /* sets of ports */
};

/* For each of our ports, a set of theirs. */
struct relation {
	uint64_t of[RAILS_MAX];
};

struct matching {
	struct side ours, theirs;
	struct relation compatible, same_subnet, same_range, same_name, paired;
};

bool rails_same_port(const struct rail *a, const struct rail *b)
{
	return a->port == b->port && !strcmp(a->device, b->device);
}

bool rails_compatible(const struct rail *a, const struct rail *b)
{
	return a->infiniband == b->infiniband &&
	       address_is_ipv4(&a->address) == address_is_ipv4(&b->address);
}

bool rails_adjacent(const struct rail *local, const struct rail *remote)
{
	return address_in_subnet(&remote->address, &local->address, local->prefix);
}

static bool share_subnet(const struct rail *a, const struct rail *b)
{
	return rails_compatible(a, b) && rails_adjacent(a, b) && rails_adjacent(b, a);
}

static int common_bits(const struct rail *a, const struct rail *b)
{
	for (int i = 0; i < RANGE_BITS_MAX / 8; i++) {
		unsigned int difference = a->address.bytes[i] ^ b->address.bytes[i];

		if (difference)
			return 8 * i + __builtin_clz(difference << 24);
	}
	return RANGE_BITS_MAX;
}

static void sort_by_address(struct side *side)
{
	const struct rail *rail = side->rails->rail;

	for (unsigned int i = 0; i < side->rails->count; i++) {
		unsigned int place = i;

		for (; place && memcmp(&rail[side->sorted[place - 1]].address, &rail[i].address,
				       sizeof(struct address)) > 0;
		     place--)
			side->sorted[place] = side->sorted[place - 1];
		side->sorted[place] = i;
	}
}

static void describe_side(struct side *side, const struct rails *rails)
{
	uint32_t fastest = 0;

	side->rails = rails;
	sort_by_address(side);
	for (unsigned int n = 0; n < rails->count; n++) {
		unsigned int i = side->sorted[n], port = 0;
		const struct rail *rail = &rails->rail[i];

		while (port < side->port_count && !rails_same_port(side->first[port], rail))
			port++;
		if (port == side->port_count)
			side->first[side->port_count++] = rail;
		side->port_of[i] = port;
		fastest = MAX(fastest, rail->speed);
	}
	for (unsigned int i = 0; i < rails->count; i++) {
		const struct rail *rail = &rails->rail[i];

		if (rail->speed && rail->speed < fastest)
			side->slow |= BIT(side->port_of[i]);
		for (unsigned int k = 0; k < rails->count; k++)
			if (side->port_of[k] != side->port_of[i] &&
			    rails_compatible(rail, &rails->rail[k]))
				side->shared_bits[i] = MAX(side->shared_bits[i],
							   common_bits(rail, &rails->rail[k]));
	}
}

static void relate(struct matching *m, unsigned int i, unsigned int j)
{
	const struct rail *a = &m->ours.rails->rail[i], *b = &m->theirs.rails->rail[j];
	unsigned int p = m->ours.port_of[i];
	uint64_t q = BIT(m->theirs.port_of[j]);

	if (rails_same_port(a, b))
		m->same_name.of[p] |= q;
	if (!rails_compatible(a, b))
		return;
	m->compatible.of[p] |= q;
	if (share_subnet(a, b))
		m->same_subnet.of[p] |= q;
	if (common_bits(a, b) > MAX(m->ours.shared_bits[i], m->theirs.shared_bits[j]))
		m->same_range.of[p] |= q;
}

/* The ports of theirs that our port `p` could still be paired with. */
static uint64_t choices(const struct matching *m, const struct relation *allowed, unsigned int p)
{
	return m->ours.paired & BIT(p) ? 0 : allowed->of[p] & ~m->theirs.paired;
}

static void take_first(struct matching *m, unsigned int p, uint64_t theirs)
{
	if (!theirs)
		return;
	m->paired.of[p] = BIT(__builtin_ctzll(theirs));
	m->ours.paired |= BIT(p);
	m->theirs.paired |= m->paired.of[p];
}

static void pair_where(struct matching *m, const struct relation *allowed,
		       const struct relation *evidence)
{
	for (unsigned int p = 0; p < m->ours.port_count; p++)
		take_first(m, p, choices(m, allowed, p) & evidence->of[p]);
}

/* The ports at each host that have a choice left. */
struct open_ports {
	uint64_t ours, theirs;
};

static struct open_ports open_ports(const struct matching *m, const struct relation *allowed)
{
	struct open_ports open = { 0 };

	for (unsigned int p = 0; p < m->ours.port_count; p++) {
		open.ours |= choices(m, allowed, p) ? BIT(p) : 0;
		open.theirs |= choices(m, allowed, p);
	}
	return open;
}

/* Where two hosts' blocks of addresses meet, one pair looks like a range by chance. */
static bool ranges_apply(const struct matching *m, const struct relation *allowed, int least)
{
	struct open_ports open = open_ports(m, allowed);
	int found = 0;

	for (unsigned int p = 0; p < m->ours.port_count; p++)
		found += !!(choices(m, allowed, p) & m->same_range.of[p]);
	return found >= least &&
	       2 * found > MIN(__builtin_popcountll(open.ours), __builtin_popcountll(open.theirs));
}

static uint64_t of_like_speed(const struct matching *m, unsigned int p)
{
	return m->ours.slow & BIT(p) ? m->theirs.slow : ~m->theirs.slow;
}

/* A front-end NIC that is numbered first at only one host shifts all the other names. */
static bool names_apply(const struct matching *m, const struct relation *allowed)
{
	struct open_ports open = open_ports(m, allowed);

	for (unsigned int p = 0; p < m->ours.port_count; p++) {
		uint64_t namesake = m->same_name.of[p];

		if (!namesake || !((open.ours & BIT(p)) || (open.theirs & namesake)))
			continue;
		if (!(choices(m, allowed, p) & namesake))
			return false;
		if (m->ours.first[p]->speed && m->theirs.first[__builtin_ctzll(namesake)]->speed &&
		    !(of_like_speed(m, p) & namesake))
			return false;
	}
	return true;
}

/* With `all`, ports are paired even if they have nothing in common. */
static void pair_ports(struct matching *m, const struct relation *allowed, bool all)
{
	struct open_ports open;

	if (ranges_apply(m, allowed, 2))
		pair_where(m, allowed, &m->same_range);
	if (names_apply(m, allowed))
		pair_where(m, allowed, &m->same_name);
	if (ranges_apply(m, allowed, 1))
		pair_where(m, allowed, &m->same_range);
	/* With as many at each host, a slow port is more likely a rail that has trained badly. */
	open = open_ports(m, allowed);
	if (__builtin_popcountll(open.ours) == __builtin_popcountll(open.theirs))
		pair_where(m, allowed, allowed);
	for (unsigned int p = 0; p < m->ours.port_count; p++)
		take_first(m, p, choices(m, allowed, p) & of_like_speed(m, p));
	if (all)
		pair_where(m, allowed, allowed);
}

static uint64_t matching_ports(const struct side *side, const struct rail_match *match)
{
	uint64_t ports = 0;

	for (unsigned int i = 0; i < side->rails->count; i++) {
		const struct rail *rail = &side->rails->rail[i];

		if (match->device[0]
			    ? !strcmp(match->device, rail->device) &&
				      (!match->port || match->port == rail->port)
			    : address_in_subnet(&rail->address, &match->address, match->prefix))
			ports |= BIT(side->port_of[i]);
	}
	return ports;
}

static void pair_by_entry(struct matching *m, const struct rail_map_entry *entry)
{
	uint64_t ours = matching_ports(&m->ours, &entry->ours);
	uint64_t theirs = matching_ports(&m->theirs, &entry->theirs);
	struct relation near = { 0 }, any = { 0 };

	for (unsigned int p = 0; p < m->ours.port_count; p++) {
		any.of[p] = ours & BIT(p) ? m->compatible.of[p] & theirs : 0;
		near.of[p] = any.of[p] & m->same_subnet.of[p];
	}
	pair_ports(m, &near, true);
	pair_ports(m, &any, true);
}

/* The passes over the addresses, in order. */
enum address_pass {
	PASS_OWN,      /* of paired ports, one to one */
	PASS_SHARED,   /* the same, where our port has more addresses in a subnet than theirs */
	PASS_ANY_PORT, /* one port with VLANs can face several ports */
	PASS_COUNT,
};

static bool addresses_fit(const struct matching *m, unsigned int i, unsigned int j,
			  enum address_pass pass, bool taken)
{
	const struct rail *a = &m->ours.rails->rail[i], *b = &m->theirs.rails->rail[j];
	unsigned int p = m->ours.port_of[i];
	uint64_t q = BIT(m->theirs.port_of[j]);
	bool paired = m->paired.of[p] & q;

	if (pass == PASS_ANY_PORT)
		return !taken && share_subnet(a, b) &&
		       ((m->ours.paired & BIT(p)) == 0 || (m->theirs.paired & q) == 0);
	if (pass == PASS_SHARED)
		return paired && share_subnet(a, b);
	return paired && !taken &&
	       (m->same_subnet.of[p] & q ? share_subnet(a, b) : rails_compatible(a, b));
}

static void pair_addresses(const struct matching *m, struct rail_pairing *pairing)
{
	uint64_t taken = 0;

	for (enum address_pass pass = 0; pass < PASS_COUNT; pass++)
		for (unsigned int n = 0; n < m->ours.rails->count; n++)
			for (unsigned int k = 0; k < m->theirs.rails->count; k++) {
				unsigned int i = m->ours.sorted[n], j = m->theirs.sorted[k];

				if (pairing->counterpart[i] != NO_COUNTERPART)
					break;
				if (!addresses_fit(m, i, j, pass, taken & BIT(j)))
					continue;
				pairing->counterpart[i] = (int8_t)j;
				taken |= BIT(j);
			}
}

static uint64_t opposite_rails(const struct matching *m, unsigned int i, int8_t counterpart)
{
	uint64_t ports = counterpart == NO_COUNTERPART ? m->paired.of[m->ours.port_of[i]]
						       : BIT(m->theirs.port_of[counterpart]);
	uint64_t rails = 0;

	for (unsigned int j = 0; j < m->theirs.rails->count; j++)
		if (ports & BIT(m->theirs.port_of[j]))
			rails |= BIT(j);
	return rails;
}

void rails_pair(const struct rails *ours, const struct rails *theirs, const struct rail_map *map,
		struct rail_pairing *pairing)
{
	struct matching m = { 0 };

	describe_side(&m.ours, ours);
	describe_side(&m.theirs, theirs);
	for (unsigned int i = 0; i < ours->count; i++)
		for (unsigned int j = 0; j < theirs->count; j++)
			relate(&m, i, j);

	for (unsigned int i = 0; map && i < map->count; i++)
		pair_by_entry(&m, &map->entry[i]);
	pair_ports(&m, &m.same_subnet, true);
	pair_ports(&m, &m.compatible, !m.ours.paired);

	*pairing = (struct rail_pairing){ 0 };
	memset(pairing->counterpart, NO_COUNTERPART, sizeof(pairing->counterpart));
	pair_addresses(&m, pairing);
	for (unsigned int i = 0; i < ours->count; i++)
		pairing->opposite[i] = opposite_rails(&m, i, pairing->counterpart[i]);
}
