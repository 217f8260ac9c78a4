/* Lookups of rkeys, against tables in the layouts of this version and of version 0.1. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/managed/peer_keys.h"
#include "tests/unit/support.h"

#define BAD_RKEY 0xbad
#define WANTED_MAX 200

/* The segments lie one after another. Each has its number as its rkey. */
static _Alignas(PAGE_SIZE_MIN) struct {
	struct directory_entry directory[KEY_SEGMENTS];
	uint64_t entries[KEY_SLOTS];
} table;
static _Alignas(PAGE_SIZE_MIN) uint64_t old_table[NARROW_SLOTS];
static struct peer_keys keys;

static uint64_t entry_for(uint32_t key)
{
	return htobe64((uint64_t)key << 32 | ~key);
}

static void attach(const uint64_t *entries)
{
	peer_keys_reset(&keys, &(struct qp_info){ .keys = (uintptr_t)entries });
}

static void add_segment(unsigned int segment)
{
	table.directory[segment] = (struct directory_entry){
		htobe64((uintptr_t)&table.entries[segment_first_slot(segment)]),
		htobe64(DIRECTORY_HAS_RKEY | segment)
	};
}

static void check_range(const struct key_read *read)
{
	uintptr_t start = (uintptr_t)&table, end;

	if (read->rkey)
		start = (uintptr_t)&table.entries[segment_first_slot(read->rkey)];
	end = (uintptr_t)&table.entries[MIN(segment_first_slot(read->rkey + 1), KEY_SLOTS)];
	if (peer_has_only_narrow_slots(&keys)) {
		start = (uintptr_t)old_table;
		end = start + sizeof(old_table);
	}
	assert_in_range(read->address, start, end - read->size);
	assert_in_range(read->size, sizeof(uint64_t), MTU_MIN);
}

/* One lookup for the keys that are not known yet, of which the first must be one. */
static void look_up(const uint32_t *wanted, size_t count)
{
	struct key_read reads[KEYS_PER_LOOKUP];
	uint64_t words[KEYS_PER_LOOKUP];
	size_t used = 0, taken = 0;
	int read_count;

	peer_keys_begin_plan(&keys);
	for (size_t i = 0; i < count; i++) {
		if (peer_keys_find(&keys, wanted[i]))
			continue;
		if (!peer_keys_want(&keys, wanted[i]))
			break;
		taken++;
	}
	read_count = peer_keys_end_plan(&keys, reads);
	assert_in_range(read_count, 1, taken);
	for (int i = 0; i < read_count; used += reads[i++].size) {
		check_range(&reads[i]);
		assert_true(used + reads[i].size <= sizeof(words));
		memcpy((char *)words + used, (void *)(uintptr_t)reads[i].address, reads[i].size);
	}
	assert_int_equal(peer_keys_learn(&keys, words, wanted[0], BAD_RKEY), 0);
}

/* Resolves the keys in order, as a send queue would. Returns the number of lookups. */
static unsigned int resolve(const uint32_t *wanted, size_t count)
{
	unsigned int lookups = 0;

	for (size_t i = 0; i < count; i++) {
		for (; !peer_keys_find(&keys, wanted[i]); lookups++) {
			assert_true(lookups <= 2 * count);
			look_up(wanted + i, count - i);
		}
		assert_int_equal(peer_keys_find(&keys, wanted[i])->real, ~wanted[i]);
	}
	return lookups;
}

static void test_any_keys_take_few_lookups(void **state UNUSED)
{
	unsigned int seed = 1;

	for (unsigned int segment = 0; segment < KEY_SEGMENTS; segment++)
		add_segment(segment);
	for (int round = 0; round < 500; round++) {
		uint32_t span = KEY_SLOTS >> rand_r(&seed) % 18, wanted[WANTED_MAX];
		uint32_t first = rand_r(&seed) % (KEY_SLOTS - span + 1) >> rand_r(&seed) % 8;
		size_t count = 1 + rand_r(&seed) % WANTED_MAX;

		for (size_t i = 0; i < count; i++) {
			wanted[i] = key_first(first + rand_r(&seed) % span);
			table.entries[key_slot(wanted[i])] = entry_for(wanted[i]);
		}
		attach(table.entries);
		/* One more may be needed for the directory. */
		assert_in_range(resolve(wanted, count), 1, howmany(count, KEYS_PER_LOOKUP) + 1);
	}
}

static void test_half_written_directory_entry_is_not_used(void **state UNUSED)
{
	uint32_t key = key_first(NARROW_SLOTS), later = key_first(NARROW_SLOTS + 1);

	for (int half = 0; half < 2; half++) {
		attach(table.entries);
		add_segment(1);
		*(half ? &table.directory[1].rkey : &table.directory[1].address) = 0;
		look_up(&key, 1);
		assert_int_equal(peer_keys_find(&keys, key)->real, BAD_RKEY);
		add_segment(1);
		table.entries[key_slot(later)] = entry_for(later);
		assert_int_equal(resolve(&later, 1), 2);
	}
}

static void test_top_bit_in_a_key_of_version_0_1_is_part_of_its_count(void **state UNUSED)
{
	const uint32_t wanted[] = { 0x4000, 0x80000001, 0xffffffff, 0x800fc100 };

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		old_table[wanted[i] & 0x3fff] = entry_for(wanted[i]);
	attach(old_table);
	assert_int_equal(resolve(wanted, ARRAY_SIZE(wanted)), 1);
}

/* The device may have given the old real key to other memory. */
static void test_lookup_forgets_a_deregistered_neighbour(void **state UNUSED)
{
	uint32_t gone = key_first(0), later = key_first(1);

	attach(table.entries);
	table.entries[0] = entry_for(gone);
	table.entries[1] = 0;
	resolve(&gone, 1);
	table.entries[0] = 0;
	table.entries[1] = entry_for(later);
	assert_int_equal(resolve(&later, 1), 1);
	assert_null(peer_keys_find(&keys, gone));
	assert_null(peer_keys_find(&keys, 0));
}

static uint32_t any_word(unsigned int *seed)
{
	return rand_r(seed) % 4 ? (uint32_t)rand_r(seed) << 16 ^ rand_r(seed) : 0;
}

static void test_any_table_decides_a_key_in_two_lookups(void **state UNUSED)
{
	unsigned int seed = 1;

	attach(table.entries);
	for (int round = 0; round < 2000; round++) {
		uint32_t key = any_word(&seed);

		for (int lookups = 0; !peer_keys_find(&keys, key); lookups++) {
			struct key_read reads[KEYS_PER_LOOKUP];
			uint64_t words[KEYS_PER_LOOKUP];

			assert_true(lookups < 2);
			peer_keys_begin_plan(&keys);
			assert_true(peer_keys_want(&keys, key));
			while (rand_r(&seed) % 40 && peer_keys_want(&keys, any_word(&seed)))
				continue;
			assert_in_range(peer_keys_end_plan(&keys, reads), 1, KEYS_PER_LOOKUP);
			for (size_t i = 0; i < KEYS_PER_LOOKUP; i++)
				words[i] = rand_r(&seed) % 3
						   ? (uint64_t)any_word(&seed) * 0x100000001
						   : 0;
			assert_int_equal(peer_keys_learn(&keys, words, key, BAD_RKEY), 0);
		}
	}
}

static int forget_keys(void **state UNUSED)
{
	key_index_free(&keys.index);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_any_keys_take_few_lookups),
		cmocka_unit_test(test_half_written_directory_entry_is_not_used),
		cmocka_unit_test(test_top_bit_in_a_key_of_version_0_1_is_part_of_its_count),
		cmocka_unit_test(test_lookup_forgets_a_deregistered_neighbour),
		cmocka_unit_test(test_any_table_decides_a_key_in_two_lookups),
	};

	return cmocka_run_group_tests(tests, NULL, forget_keys);
}
