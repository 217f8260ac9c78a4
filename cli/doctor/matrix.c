#include "cli/doctor/matrix.h"

#include "cli/doctor/put.h"

static void put_end(json_object *into, const char *key, const struct pairing *pairing, int side)
{
	json_object *object = put(into, key, json_object_new_object());
	const struct endpoint *end = pairing->ends[side];

	put_text(object, "host", pairing->hosts[side]->label);
	put_text(object, "device", end->port->device);
	put_known(object, "port", true, end->port->number);
	put_text(object, "address", address_format(&end->address->address).text);
}

static void put_probe(json_object *into, const char *key, const struct probe_result *probe)
{
	json_object *object = put(into, key, json_object_new_object());

	put_text(object, "outcome", outcome_name(probe->outcome));
	put_known(object, "code", probe->code, probe->code);
	put_known(object, "mtu", probe->mtu, probe->mtu);
	put_known(object, "passed_bytes", true, probe->passed);
	put_known(object, "arrived_bytes", true, probe->arrived);
	put_known(object, "failed_bytes", probe->failed, probe->failed);
	put_known(object, "round_trip_us", probe->passed, probe->round_trip_us);
}

static void put_rises(json_object *into, const char *key, const struct rises *rises)
{
	json_object *object = put(into, key, json_object_new_object());

	for (size_t i = 0; i < rises->rise_count; i++)
		put_known(object, rises->counters[i].name, true, rises->counters[i].rise);
}

static void put_transfer(json_object *into, const struct transfer *transfer)
{
	json_object *object;

	if (!transfer->us) {
		put_text(into, "transfer", NULL);
		return;
	}
	object = put(into, "transfer", json_object_new_object());
	put_known(object, "bytes_per_s", true, transfer->bytes * SECOND / transfer->us);
	put_known(object, "short_bytes_per_s", transfer->short_us,
		  TRANSFER_SHORT_SIZE * SECOND / MAX(transfer->short_us, 1));
	put(object, "lost_packets", json_object_new_boolean(transfer_lost_packets(transfer)));
	put_rises(object, "sender_counters", &transfer->sender);
	put_rises(object, "receiver_counters", &transfer->receiver);
}

static const char *result_of(const struct crossing *crossing, bool faulty)
{
	if (!crossing_passes(crossing) || crossing->probes[WAY_CM].outcome != OUTCOME_PASSED)
		return "failed";
	if (transfer_lost_packets(&crossing->transfer))
		return "lossy";
	/* The probes got through, but an error concerns this pair, and other traffic may not. */
	return faulty ? "suspect" : "ok";
}

void matrix_put(json_object *list, const struct diagnosis *diagnosis)
{
	for (size_t i = 0; i < 2 * diagnosis->probed_count; i++) {
		const struct pairing *pairing = &diagnosis->probed[i / 2].pairing;
		json_object *object = put(list, NULL, json_object_new_object());
		int side = i % 2;
		const struct crossing *crossing = &pairing->trial->ways[side];

		put_text(object, "direction", side ? "back" : "out");
		put_end(object, "from", pairing, side);
		put_end(object, "to", pairing, !side);
		put_text(object, "result", result_of(crossing, diagnosis->probed[i / 2].faulty));
		put_probe(object, "direct", &crossing->probes[WAY_DIRECT]);
		put_probe(object, "cm", &crossing->probes[WAY_CM]);
		put_transfer(object, &crossing->transfer);
	}
}
