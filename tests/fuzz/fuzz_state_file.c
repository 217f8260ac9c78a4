/* Fuzzes the state file: a daemon restores arbitrary records, and then runs for a while. */
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tests/sim/world.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct host *host = &world.hosts[0];

	world_begin(1);
	daemon_start(host);
	for (size_t slot = 0; slot < STATE_FILE_SLOTS && slot * RECORD_SIZE < size; slot++) {
		uint8_t *place = host->state_file[slot];
		struct record record;

		memcpy(place, bytes + slot * RECORD_SIZE,
		       MIN(size - slot * RECORD_SIZE, RECORD_SIZE));
		if (record_decode(&record, place) >= 0 && record.type != RECORD_FREE)
			core_restore(host->core, slot, &record);
	}
	world_run(3 * SECOND);
	world_end();
	return 0;
}

void fuzz_seeds(void)
{
	struct record record = {
		.type = RECORD_LISTENER,
		.owner = { .uid = 1000, .pid = 1 },
		.end = { .id = { { 1 } } },
		.port = 7000,
	};
	uint8_t bytes[2][RECORD_SIZE];

	ENSURE(record_encode(&record, bytes[0]) > 0);
	record.type = RECORD_CONNECTION;
	record.binding.boot = record.end.id;
	ENSURE(address_parse(&record.binding.named, "10.0.0.2"));
	ENSURE(record_encode(&record, bytes[1]) > 0);
	seed_add(bytes, sizeof(bytes));
}
