/* Queries on a probe run, and its schema for the JSON that the daemon sends to rdmactl. */
#include "lib/doctor/rules/probe_run.h"

#include "lib/doctor/facts/counters.h"
#include "lib/doctor/facts/schema.h"

/* One or two sequence errors can come from a route that changes during the transfer. */
#define SEQUENCE_ERRORS_MIN 3

static const char *const outcomes[OUTCOME_COUNT] = {
	"untried", "passed", "no_route", "no_qp", "cm_silent", "cm_rejected", "lost", "failed",
};
static const char *const answers[] = { "silent", "refused", "accepted" };
static const char *const contacts[] = {
	"made",	       "unknown_host", "unanswered", "no_daemon", "unprivileged",
	"not_allowed", "incompatible", "busy",	     "broken",	  "refused",
};

static const struct member probe[] = {
	{ CHOICE(probe_result, outcome, outcomes) },
	{ NUMBER(probe_result, code, UINT32_MAX) },
	{ FLAG(probe_result, at_receiver) },
	{ NUMBER(probe_result, mtu, 4096) },
	{ NUMBER(probe_result, passed, UINT32_MAX) },
	{ NUMBER(probe_result, failed, UINT32_MAX) },
	{ NUMBER(probe_result, arrived, UINT32_MAX) },
	{ NUMBER(probe_result, round_trip_us, UINT32_MAX) },
	{ OPTIONAL_NUMBER(probe_result, traffic_class, UINT8_MAX) },
	{ NUMBER(probe_result, service_level, UINT8_MAX), .added = true },
	{ CHOICE(probe_result, empty_write, outcomes), .added = true },
	{ 0 },
};

static const struct member rise[] = {
	{ TEXT(fact_counter, name) },
	{ NUMBER(fact_counter, rise, FACTS_NUMBER_MAX) },
	{ 0 },
};

static const struct member rises[] = {
	{ LIST(rises, counters, rise) },
	{ 0 },
};

static const struct member transfer_members[] = {
	{ NUMBER(transfer, bytes, UINT32_MAX) },
	{ NUMBER(transfer, us, UINT32_MAX) },
	{ NUMBER(transfer, short_us, UINT32_MAX) },
	{ RECORD(transfer, "sender", sender, rises) },
	{ RECORD(transfer, "receiver", receiver, rises) },
	{ 0 },
};

static const struct member direction_members[] = {
	{ RECORD(direction_result, "direct", probes[VIA_DIRECT], probe) },
	{ RECORD(direction_result, "cm", probes[VIA_CM], probe) },
	{ RECORD(direction_result, "transfer", transfer, transfer_members) },
	{ 0 },
};

static const struct member pair[] = {
	{ ADDRESS(pair_result, local) },
	{ ADDRESS(pair_result, remote) },
	{ CHOICE(pair_result, tcp, answers) },
	{ FLAG(pair_result, counterparts), .added = true },
	{ FLAG(pair_result, control), .added = true },
	{ RECORD(pair_result, "out", directions[0], direction_members) },
	{ RECORD(pair_result, "back", directions[1], direction_members) },
	{ 0 },
};

static const struct member link_test[] = {
	{ NUMBER(link_test, local, UINT32_MAX) },
	{ NUMBER(link_test, remote, UINT32_MAX) },
	{ ADDRESS(link_test, address) },
	{ FLAG(link_test, answered) },
	{ 0 },
};

/* "knock", "trials" and "rdmad_examination" are released keys. */
static const struct member members[] = {
	{ TEXT(probe_run, host) },
	{ ADDRESS(probe_run, address) },
	{ CHOICE(probe_run, contact, contacts) },
	{ TEXT(probe_run, problem) },
	{ RECORD(probe_run, "knock", cm_ping, probe) },
	{ NUMBER(probe_run, pairs_omitted, UINT32_MAX) },
	{ LIST_AS(probe_run, "trials", pairs, pair) },
	{ LIST(probe_run, link_tests, link_test), .added = true },
	{ 0 },
};

static const struct document_type type = { "rdmad_examination", 1, "rdmad", members };

const struct probe_result *direction_probe(const struct direction_result *direction)
{
	bool direct = direction->probes[VIA_DIRECT].outcome != OUTCOME_UNTRIED;

	return &direction->probes[direct ? VIA_DIRECT : VIA_CM];
}

bool direction_passes(const struct direction_result *direction)
{
	return direction_probe(direction)->outcome == OUTCOME_PASSED;
}

bool pair_passes(const struct pair_result *result)
{
	return result && direction_passes(&result->directions[0]) &&
	       direction_passes(&result->directions[1]);
}

bool pair_carries_anything(const struct pair_result *result)
{
	return direction_probe(&result->directions[0])->passed ||
	       direction_probe(&result->directions[1])->passed;
}

uint32_t pair_lost_class(const struct pair_result *result)
{
	uint32_t traffic_class = 0;

	for (int side = 0; side < 2; side++) {
		const struct probe_result *direct = &result->directions[side].probes[VIA_DIRECT];

		if (!traffic_class && direct->outcome == OUTCOME_LOST && !direct->passed)
			traffic_class = direct->traffic_class.value;
	}
	return traffic_class;
}

bool direction_drops_empty_writes(const struct direction_result *direction)
{
	const struct transfer *transfer = &direction->transfer;
	enum outcome outcome = direction->probes[VIA_CM].empty_write;

	/* The transfer comes later. If it carried nothing either, the path failed during the run.
	 */
	return outcome != OUTCOME_UNTRIED && outcome != OUTCOME_PASSED &&
	       (!transfer->us || transfer->short_us);
}

const struct pair_result *probe_run_find(const struct probe_run *run, const struct address *local,
					 const struct address *remote, bool control)
{
	for (size_t i = 0; run && i < run->pair_count; i++)
		if (run->pairs[i].control == control &&
		    address_equal(&run->pairs[i].local, local) &&
		    address_equal(&run->pairs[i].remote, remote))
			return &run->pairs[i];
	return NULL;
}

struct peer_addresses probe_run_peer_addresses(const struct probe_run *run)
{
	struct peer_addresses peer = { { run->address }, 1 };

	for (size_t i = 0; i < run->pair_count && peer.count < ARRAY_SIZE(peer.addresses); i++)
		peer.addresses[peer.count++] = run->pairs[i].remote;
	return peer;
}

struct rises port_counter_rises(const struct fact_port *port)
{
	struct rises risen = { 0 };

	for (size_t i = 0; i < port->counter_count && risen.rise_count < RISES_MAX; i++)
		if (port->counters[i].rise)
			risen.counters[risen.rise_count++] = port->counters[i];
	return risen;
}

/* Timeouts alone prove nothing: a busy Soft-RoCE host has them without losing a packet. */
const struct fact_counter *rises_find_loss(const struct rises *risen)
{
	uint64_t not_ready = 0;

	for (size_t i = 0; i < risen->rise_count; i++)
		if (counter_kind_of(risen->counters[i].name) == COUNTER_NOT_READY)
			not_ready += risen->counters[i].rise;
	for (size_t i = 0; i < risen->rise_count; i++)
		if (counter_kind_of(risen->counters[i].name) == COUNTER_SEQUENCE &&
		    sequence_errors_of_loss(risen->counters[i].rise, not_ready) >=
			    SEQUENCE_ERRORS_MIN)
			return &risen->counters[i];
	return NULL;
}

bool transfer_lost_packets(const struct transfer *transfer)
{
	return transfer->us &&
	       (rises_find_loss(&transfer->sender) || rises_find_loss(&transfer->receiver));
}

double transfer_slowdown(const struct transfer *transfer)
{
	/* If no large WRITE completed, count one, which gives a lower bound. */
	double bytes = MAX(transfer->bytes, TRANSFER_LARGE_SIZE);

	if (!transfer->short_us)
		return 0;
	return (double)TRANSFER_SHORT_SIZE / transfer->short_us * transfer->us / bytes;
}

const char *outcome_name(enum outcome outcome)
{
	return outcomes[outcome];
}

const char *contact_name(enum contact contact)
{
	return contacts[contact];
}

json_object *probe_run_to_json(const struct probe_run *run, const struct facts *peer)
{
	json_object *object = document_write(&type, run);

	if (peer)
		json_add(object, "peer", facts_to_json(peer));
	else
		json_add_null(object, "peer");
	return json_finish(object);
}

int probe_run_from_json(struct probe_run *run, struct facts **peer, json_object *object,
			struct read_error *error)
{
	json_object *facts = json_object_object_get(object, "peer");
	int status = document_read(&type, run, object, error);

	*peer = NULL;
	return status || !facts ? status : facts_from_json(peer, facts, error);
}
