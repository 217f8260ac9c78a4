/*
 * Fuzzes the facts and messages that another daemon sends during a probe run, and the rules that
 * then run on them.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/doctor/probe/message.h"
#include "lib/doctor/rules/diagnosis.h"
#include "tests/fuzz/fuzz.h"

static struct facts own;
static struct probe_run run;

static void make_host(struct facts *facts, const char *name, const char *address)
{
	struct fact_port *port = facts->ports;

	TEXT_COPY(facts->host, name);
	facts->port_count = facts->interface_count = facts->address_count = 1;
	facts->route_count = facts->neighbour_count = 1;
	*port = (struct fact_port){
		"rxe0", 1, "rxe", "eth0", .state = STATE_ACTIVE, .active_mtu = 1024, .gid_count = 1
	};
	facts->interfaces[0] = (struct fact_interface){ "eth0", 2, .mtu = 1500, .up = true };
	facts->addresses[0] = (struct fact_address){ .prefix = 24, .interface = 2 };
	ENSURE(address_parse(&facts->addresses[0].address, address));
	port->gids[0] = (struct fact_gid){ 1, facts->addresses[0].address, true, "eth0" };
	facts->routes[0] = (struct fact_route){ port->gids[0].address, .prefix = 24, .interface = 2,
						.table = 254 };
	facts->neighbours[0] = (struct fact_neighbour){ own.addresses[0].address, .interface = 2 };
}

static void check_diagnosis(const struct facts *peer)
{
	static struct diagnosis diagnosis;

	diagnose(&diagnosis, &own, peer, &run);
	for (size_t i = 0; i < diagnosis.findings.count; i++) {
		const struct finding *finding = &diagnosis.findings.list[i];
		const char *tee =
			strstr(finding->command, "| tee /sys/"); /* the only pipe of a fix */

		ENSURE(is_plain(finding->evidence, strlen(finding->evidence), false));
		ENSURE(strchr(finding->command, '|') == tee &&
		       strrchr(finding->command, '|') == tee);
		ENSURE(!strpbrk(finding->command, ";$`'\"\\<>(){}*?\n"));
	}
}

static struct facts *default_peer(void)
{
	static struct facts peer;

	if (!peer.port_count) {
		make_host(&own, "host-a", "192.0.2.1");
		make_host(&peer, "host-b", "192.0.2.2");
		own.ports[0].traffic_class = (struct optional_number){ true, 106 };
		peer.ports[0].traffic_class.known = true;
	}
	run.pair_count = 1;
	run.pairs[0] = (struct pair_result){ own.addresses[0].address, peer.addresses[0].address,
					     .tcp = TCP_ACCEPTED };
	return &peer;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static uint8_t again[MESSAGE_SIZE_MAX];
	struct direction_result *directions = run.pairs[0].directions;
	struct facts *made = default_peer(), *peer;
	struct read_error error;
	struct message message;
	int used;

	if (size && bytes[0] == MESSAGE_FACTS) {
		if (facts_parse(&peer, (const char *)bytes + 1, size - 1, &error))
			return 0;
		check_diagnosis(peer);
		free(peer);
		return 0;
	}
	used = message_decode(&message, bytes, size);
	if (used < 0)
		return 0;
	ENSURE(message_encode(&message, again, sizeof(again)) == used);
	for (int side = 0; side < 2; side++)
		if (message.type == MESSAGE_RESULTS)
			memcpy(directions[side].probes, message.results[side],
			       sizeof(directions[side].probes));
		else if (message.type == MESSAGE_TRANSFER)
			directions[side].transfer = message.transfer;
	check_diagnosis(made);
	return 0;
}

void fuzz_seeds(void)
{
	json_object *facts = facts_to_json(default_peer());
	const char *text = json_object_to_json_string_ext(facts, JSON_C_TO_STRING_PLAIN);
	uint8_t bytes[MESSAGE_SIZE_MAX] = { MESSAGE_FACTS };

	text_copy((char *)bytes + 1, sizeof(bytes) - 1, text);
	seed_add(bytes, 1 + strlen(text));
	json_object_put(facts);
	for (int type = MESSAGE_GREETING; type <= MESSAGE_TRANSFER; type++) {
		struct message message = { .type = type,
					   .count = type == MESSAGE_PLAN ? 1 : 2,
					   .extended = true };
		int size;

		if (type == MESSAGE_PLAN)
			message.plan[0] = (struct plan_item){ { own.addresses[0].address,
								own.addresses[0].address },
							      1024,
							      .timed = true };
		else if (type == MESSAGE_TRANSFER)
			message.transfer = (struct transfer){
				1 << 20, 1000, 10,
				.sender = { 1, { { "rcvd_seq_err", .rise = 9 } } }
			};
		size = message_encode(&message, bytes, sizeof(bytes));
		if (size > 0)
			seed_add(bytes, size);
	}
}
