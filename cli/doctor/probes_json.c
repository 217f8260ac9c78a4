/* Builds the "probes" list of doctor's JSON output. */
#include "cli/doctor/render.h"

#include "lib/json/builder.h"

static void add_end(json_object *parent, const char *key, const struct pairing *pairing, int side)
{
	json_object *object = json_add_object(parent, key);
	const struct endpoint *end = pairing->ends[side];

	json_add_text(object, "host", pairing->hosts[side]->label);
	json_add_text(object, "device", end->port->device);
	json_add_number(object, "port", end->port->number);
	json_add_text(object, "address", address_format(&end->address->address).text);
}

static void add_probe(json_object *parent, const char *key, const struct probe_result *probe)
{
	json_object *object = json_add_object(parent, key);

	json_add_text(object, "outcome", outcome_name(probe->outcome));
	json_add_number_if(object, "code", probe->code, probe->code);
	json_add_number_if(object, "mtu", probe->mtu, probe->mtu);
	json_add_number(object, "passed_bytes", probe->passed);
	json_add_number(object, "arrived_bytes", probe->arrived);
	json_add_number_if(object, "failed_bytes", probe->failed, probe->failed);
	json_add_number_if(object, "round_trip_us", probe->passed, probe->round_trip_us);
	json_add_number_if(object, "traffic_class", probe->traffic_class.known,
			   probe->traffic_class.value);
	json_add_text(object, "empty_write", outcome_name(probe->empty_write));
}

static void add_rises(json_object *parent, const char *key, const struct rises *rises)
{
	json_object *object = json_add_object(parent, key);

	for (size_t i = 0; i < rises->rise_count; i++)
		json_add_number(object, rises->counters[i].name, rises->counters[i].rise);
}

static void add_transfer(json_object *parent, const struct transfer *transfer)
{
	json_object *object;

	if (!transfer->us) {
		json_add_null(parent, "transfer");
		return;
	}
	object = json_add_object(parent, "transfer");
	json_add_number(object, "bytes_per_s", transfer->bytes * SECOND / transfer->us);
	json_add_number_if(object, "short_bytes_per_s", transfer->short_us,
			   TRANSFER_SHORT_SIZE * SECOND / MAX(transfer->short_us, 1));
	json_add_bool(object, "lost_packets", transfer_lost_packets(transfer));
	add_rises(object, "sender_counters", &transfer->sender);
	add_rises(object, "receiver_counters", &transfer->receiver);
}

static const char *result_of(const struct direction_result *direction, const struct probed *probed)
{
	if (probed->separate)
		return "separate";
	if (!direction_passes(direction) || direction->probes[VIA_CM].outcome != OUTCOME_PASSED)
		return "failed";
	if (transfer_lost_packets(&direction->transfer))
		return "lossy";
	/* The probes got through, but a fault concerns this pair, and other traffic may not. */
	return probed->faulty || direction_drops_empty_writes(direction) ? "suspect" : "ok";
}

void probes_to_json(json_object *list, const struct diagnosis *diagnosis)
{
	for (size_t i = 0; i < 2 * diagnosis->probed_count; i++) {
		const struct pairing *pairing = &diagnosis->probed[i / 2].pairing;
		json_object *object = json_add_object(list, NULL);
		int side = i % 2;
		const struct direction_result *direction = &pairing->result->directions[side];

		json_add_text(object, "direction", side ? "back" : "out");
		add_end(object, "from", pairing, side);
		add_end(object, "to", pairing, !side);
		json_add_text(object, "result", result_of(direction, &diagnosis->probed[i / 2]));
		json_add_bool(object, "cross_rail", pairing->cross_rail);
		add_probe(object, "direct", &direction->probes[VIA_DIRECT]);
		add_probe(object, "cm", &direction->probes[VIA_CM]);
		add_transfer(object, &direction->transfer);
	}
}
