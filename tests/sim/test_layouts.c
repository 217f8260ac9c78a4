/*
 * A table of the paths that a host with eight rails and a front-end NIC chooses, in each layout of
 * a cluster. No time passes: each case gives the core both hosts' rails, and asks choice.c.
 */
#include <stdio.h>
#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/path/choice.h"
#include "daemon/core/path/path.h"
#include "daemon/core/path/watch.h"
#include "tests/sim/world.h"

#define RAILS 8
#define FRONT RAILS /* the front-end NIC's number */
#define MANAGEMENT_ADDRESS (FRONT + 1)
#define ANY (-1)
#define FAST 400000
#define SLOW 100000
#define CHECK(condition) REQUIRE(condition, "%s, line %d: %s", layout->name, __LINE__, #condition)

/* The format takes the number host * per_host + rail * per_rail, and then the host. */
static const struct layout {
	const char *name, *format;
	unsigned int prefix, per_host, per_rail;
	bool one_subnet, routed;
} layouts[] = {
	{ "a subnet each", "10.%u.0.%u", 16, 0, 1, .routed = false },
	{ "one subnet", "10.0.0.%u", 16, 8, 1, .one_subnet = true },
	{ "a /31 each, in a range for each rail", "10.%u.%u.0", 31, 0, 1, .routed = true },
	{ "a /31 each, in a block for each host", "10.0.0.%u", 31, 16, 2, .routed = true },
	{ "a routed IPv6 /64 each", "fd00:%u:%u::1", 64, 0, 1, .routed = true },
}, *layout;

/* How the front-end NIC shows. It has the lowest address, and the default route. */
static const struct variant {
	uint32_t front_speed;
	bool peer_sends_speed;
} variants[] = { { SLOW, true }, { SLOW, false }, { FAST, true } }, *variant;

static struct host_address addresses[RAILS + 1];
static struct core *core;
static struct peer *peer;
static struct list users[RAILS + 1];
static bool no_atomics;
static const struct address *overriding_name; /* what the peer's name led another user to */

static struct rail rail_of(unsigned int host, unsigned int number)
{
	struct rail rail = {
		.port = 1, .mtu = 4096, .up = true, .stamp = stamp_make(number + 1, 3)
	};
	char text[INET6_ADDRSTRLEN];

	if (number >= FRONT)
		snprintf(text, sizeof(text), "9.0.%u.%u", number - FRONT, host);
	else
		snprintf(text, sizeof(text), layout->format,
			 host * layout->per_host + number * layout->per_rail, host);
	CHECK(address_parse(&rail.address, text));
	rail.prefix = number >= FRONT ? 24 : layout->prefix;
	rail.speed = number >= FRONT ? variant->front_speed : FAST;
	snprintf(rail.device, sizeof(rail.device), "mlx5_%u", number);
	return rail;
}

static void scan(void)
{
	core_set_inventory(
		core, &(struct inventory){ .addresses = addresses, .address_count = RAILS + 1 });
}

static void begin(void)
{
	struct rails theirs = { .serial = 1, .count = RAILS + 1 };
	struct settings settings = settings_default();

	core = core_new(&world.hosts[0], &settings, &(struct id){ { 1 } }, "node1");
	for (unsigned int n = 0; n <= RAILS; n++) {
		addresses[n] = (struct host_address){ .rail = rail_of(1, n) };
		theirs.rail[RAILS - n] = rail_of(2, n);
		theirs.rail[RAILS - n].speed *= variant->peer_sends_speed;
		list_init(&users[n]);
	}
	scan();
	peer = peer_get(core, &(struct id){ { 2 } });
	TEXT_COPY(peer->name, "node2");
	peer_set_rails(peer, &theirs);
}

static void end(void)
{
	for (unsigned int n = 0; n <= RAILS; n++)
		list_remove(&users[n]);
	core_free(core);
}

struct dial {
	const char *host; /* NULL for the address itself */
	int named, device;
	bool moves;
};

/* Makes the binding as opening.c does. */
static struct path *choose(struct dial dial, bool home)
{
	struct rail named = rail_of(2, dial.named);
	struct address_text literal = address_format(&named.address);
	const char *host = dial.host ? dial.host : literal.text;
	struct conn_params params = { .moves = dial.moves && dial.device == ANY };
	struct binding binding = { .named = named.address, .peer_moves = dial.moves };
	bool by_own_rail = dial.named >= FRONT || !(layout->one_subnet || layout->routed);
	struct id id;

	system_random(&id, sizeof(id));
	binding.local = binding.routed = rail_of(1, by_own_rail ? dial.named : 0).address;
	if (dial.device != ANY)
		TEXT_COPY(params.device, rail_of(1, dial.device).device);
	if (pairs_rail_is_named(peer, host, &named.address)) {
		binding.remote = named.address;
		TEXT_COPY(binding.peer_device, named.device);
	}
	pairs_note_name(peer, host, &named.address);
	if (overriding_name)
		pairs_note_name(peer, "node2", overriding_name);
	return (home ? choose_home : choose_path)(
		peer, (struct path_request){ &params, &binding, host, &id, no_atomics, "" });
}

static int number_of(const struct rails *rails, const struct address *address)
{
	return rails_find(rails, address)->device[strlen("mlx5_")] - '0';
}

static int local_of(const struct path *path)
{
	return number_of(&core->inventory.rails, &path->local);
}

static bool joins(const struct path *path, int local, int remote)
{
	return path && local_of(path) == local && number_of(&peer->rails, &path->remote) == remote;
}

static void use(struct path *path)
{
	path->state = PATH_UP;
	list_append(&path->connections, &users[local_of(path)]);
}

static void each_dial_gets_its_rail(void)
{
	/* clang-format off */
	static const struct {
		const char *host;
		int named, device, wanted;
	} table[] = {
		{ NULL,                3,     ANY, 3 },
		{ NULL,                7,     7,   7 },
		{ NULL,                FRONT, ANY, FRONT },
		{ "node2-rail5",       5,     ANY, 5 },
		{ "node2",             FRONT, ANY, 0 },
		{ "NODE2.example.org", FRONT, ANY, 0 },
		{ "node2",             FRONT, 3,   3 },
		{ "node2",             FRONT, FRONT, FRONT },
		{ NULL,   MANAGEMENT_ADDRESS, 6,   6 },
	};
	/* clang-format on */

	for (size_t i = 0; i < 2 * ARRAY_SIZE(table); i++) {
		int wanted = table[i / 2].wanted;
		struct dial dial = { table[i / 2].host, table[i / 2].named, table[i / 2].device,
				     i % 2 };

		REQUIRE(joins(choose(dial, false), wanted, wanted) &&
				joins(choose(dial, true), wanted, wanted),
			"%s: row %zu gets another rail", layout->name, i / 2);
	}
}

static void a_slow_port_is_passed_over_by_any_name(void)
{
	int wanted = variant->front_speed == SLOW ? 0 : FRONT;

	CHECK(joins(choose((struct dial){ "database", FRONT, ANY, false }, false), wanted, wanted));
	if (variant->front_speed == SLOW)
		CHECK(joins(choose((struct dial){ NULL, MANAGEMENT_ADDRESS, ANY, true }, true), 0,
			    0));
}

static void one_standby_is_a_fast_counterpart_and_takes_over(void)
{
	struct dial dial = { "node2", FRONT, ANY, true };
	struct path *home = choose(dial, false), *standby;

	use(home);
	standby = choose_standby(peer);
	CHECK(joins(standby, 1, 1));
	standby->state = PATH_DOWN;
	standby = choose_standby(peer);
	CHECK(joins(standby, 2, 2));
	standby->state = PATH_UP;
	home->state = PATH_DOWN;
	CHECK(choose(dial, false) == standby && peer->path_count == 3);
}

static void a_dead_named_rail_is_left_for_a_counterpart(void)
{
	struct dial dial = { NULL, 3, ANY, true };
	struct path *next;

	choose(dial, false)->state = PATH_DOWN;
	next = choose(dial, false);
	/* Nobody has dialled the host name, so only its speed can give the front-end NIC away. */
	CHECK(joins(next, 0, 0) || (variant->front_speed == FAST && joins(next, FRONT, FRONT)));
}

static void a_second_rail_in_use_is_the_standby(void)
{
	use(choose((struct dial){ NULL, 3, ANY, true }, false));
	use(choose((struct dial){ NULL, 5, ANY, true }, false));
	CHECK(joins(choose_standby(peer), 5, 5) && peer->path_count == 2);
}

static void unreachable_rails_give_way_to_the_named_address_and_few_cross(void)
{
	struct dial dial = { "node2", FRONT, ANY, false };
	unsigned int tries = 0, crossing = layout->one_subnet ? CROSSING_PATHS_DOWN_MAX : 0;
	struct path *path;

	while (path = choose(dial, false), path->state != PATH_DOWN) {
		CHECK(joins(path, FRONT, FRONT) == (tries++ == RAILS_DOWN_BEFORE_NAMED));
		path->state = PATH_DOWN;
	}
	CHECK(tries == RAILS + 1 + crossing && joins(path, FRONT, FRONT));
}

static void ping_tests_counterparts_only(void)
{
	struct peer_socket sock = { .peer = peer,
				    .local = rail_of(1, 0).address,
				    .remote = rail_of(2, 3).address };
	struct pair pairs[PING_PATHS_MAX];

	CHECK(choose_all(&sock, pairs, PING_PATHS_MAX) == RAILS + 1);
	for (unsigned int i = 0; i <= RAILS; i++)
		CHECK(!strcmp(pairs[i].local->device, pairs[i].remote->device));
}

static void the_map_and_the_preference_override(void)
{
	struct settings settings = core->settings;

	settings.rail_map.entry[0] =
		(struct rail_map_entry){ { .device = "mlx5_2" }, { .device = "mlx5_3" } };
	settings.rail_map.entry[1] =
		(struct rail_map_entry){ { .device = "mlx5_3" }, { .device = "mlx5_2" } };
	settings.rail_map.count = 2;
	TEXT_COPY(settings.preferred[0], "mlx5_6");
	settings.preferred_count = 1;
	core_configure(core, &settings);
	CHECK(joins(choose((struct dial){ NULL, 3, ANY, true }, false), 2, 3));
	CHECK(joins(choose((struct dial){ NULL, 4, ANY, false }, false), 4, 4));
	CHECK(joins(choose((struct dial){ "node2", FRONT, ANY, true }, false), 6, 6));
}

/* Returns a bit for each rail that at least a third of its share of the connections got. */
static unsigned int rails_shared_by(struct dial dial)
{
	unsigned int counts[RAILS + 1] = { 0 }, rails = 0;

	for (unsigned int i = 0; i < 60 * RAILS; i++) {
		struct path *path = choose(dial, false);

		CHECK(joins(path, local_of(path), local_of(path)));
		if (++counts[local_of(path)] == 20)
			rails |= 1 << local_of(path);
	}
	CHECK(!counts[FRONT]);
	return rails;
}

static void atomics_are_spread_only_if_neither_host_shares_them(void)
{
	struct dial by_name = { "node2", FRONT, ANY, true };

	core->settings.shared_atomics = false;
	scan();
	CHECK(rails_shared_by(by_name) == 1);
	for (unsigned int n = 0; n <= RAILS; n++)
		peer->rails.rail[n].spreadable = true;
	CHECK(rails_shared_by(by_name) == 0xff);
	CHECK(rails_shared_by((struct dial){ "node2", FRONT, ANY, false }) == 1);
	CHECK(rails_shared_by((struct dial){ NULL, 3, ANY, true }) == 1 << 3);
	core->settings.shared_atomics = true;
	scan();
	CHECK(rails_shared_by(by_name) == 1);
}

static void connections_without_atomics_are_spread_with_no_setting(void)
{
	no_atomics = true;
	CHECK(rails_shared_by((struct dial){ "node2", FRONT, ANY, true }) == 0xff);
	CHECK(rails_shared_by((struct dial){ NULL, 3, ANY, true }) == 1 << 3);
	no_atomics = false;
}

static void another_users_idea_of_the_name_changes_no_home(void)
{
	no_atomics = true;
	overriding_name = &peer->rails.rail[0].address;
	CHECK(rails_shared_by((struct dial){ "node2", FRONT, ANY, true }) == 0xff);
	overriding_name = NULL;
	no_atomics = false;
}

/* A bit for each of our ports that has a watched path. */
static unsigned int watched_ports(void)
{
	unsigned int ports = 0;

	watch_choose_paths(peer);
	list_each(path, &peer->paths, struct path, node)
		if (path->watched)
			ports |= 1U << local_of(path);
	return ports;
}

/* The peer loses all but its first ports, of which the front-end NIC is the very first. */
static void keep_peer_ports(unsigned int count)
{
	struct rails theirs = peer->rails;

	theirs.serial++;
	theirs.count = count;
	peer_set_rails(peer, &theirs);
}

static void the_watch_skips_a_front_end_unless_it_is_the_only_rail(void)
{
	const unsigned int rails = (1U << RAILS) - 1, front_end = 1U << FRONT;
	struct rail named = rail_of(2, FRONT);

	peer->watchers = 1;
	CHECK(watched_ports() == (rails | front_end));
	pairs_note_name(peer, "node2", &named.address);
	CHECK(watched_ports() == rails);
	keep_peer_ports(1);
	CHECK(watched_ports() == rails);
	/* As a reload does. */
	peer->watched_pairs = 0;
	peer->has_front_end = false;
	CHECK(watched_ports() == front_end);
	peer->watchers = 0;
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		each_dial_gets_its_rail,
		a_slow_port_is_passed_over_by_any_name,
		one_standby_is_a_fast_counterpart_and_takes_over,
		a_dead_named_rail_is_left_for_a_counterpart,
		a_second_rail_in_use_is_the_standby,
		unreachable_rails_give_way_to_the_named_address_and_few_cross,
		ping_tests_counterparts_only,
		the_map_and_the_preference_override,
		atomics_are_spread_only_if_neither_host_shares_them,
		connections_without_atomics_are_spread_with_no_setting,
		another_users_idea_of_the_name_changes_no_home,
		the_watch_skips_a_front_end_unless_it_is_the_only_rail,
	};

	world_begin(seed);
	for (layout = layouts; layout < layouts + ARRAY_SIZE(layouts); layout++)
		for (variant = variants; variant < variants + ARRAY_SIZE(variants); variant++)
			for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
				trace("%s, variant %td, case %zu", layout->name, variant - variants,
				      i);
				begin();
				cases[i]();
				end();
			}
	world_end();
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - each layout gets the right rails");
	return 0;
}
