/* The formats of an order and of its report. */
#include "lib/doctor/probe/order.h"

#include <stdlib.h>
#include <string.h>

#define IPV4_OFFSET 12
#define IPV4_MULTICAST_FIRST 224

bool order_may_name(const struct address *address)
{
	uint8_t first = address->bytes[address_is_ipv4(address) ? IPV4_OFFSET : 0];

	return first && first < (address_is_ipv4(address) ? IPV4_MULTICAST_FIRST : UINT8_MAX) &&
	       !address_is_loopback(address) && !address_is_link_local(address);
}

bool order_decode(struct address *host, const uint8_t *bytes, size_t size)
{
	if (size < ORDER_SIZE || bytes[0] != ORDER_TYPE)
		return false;
	memcpy(host, bytes + 1, sizeof(*host));
	return true;
}

json_object *order_report_to_json(const struct order_report *report)
{
	json_object *object = probe_run_to_json(&report->run, report->peer);

	json_add(object, "own", object ? facts_to_json(report->own) : NULL);
	return json_finish(object);
}

int order_report_parse(struct order_report *report, const char *text, struct read_error *error)
{
	json_object *object = NULL;
	int status = document_parse(&object, text, strlen(text), error);

	memset(report, 0, sizeof(*report));
	if (!status)
		status = probe_run_from_json(&report->run, &report->peer, object, error);
	if (!status)
		status =
			facts_from_json(&report->own, json_object_object_get(object, "own"), error);
	if (status) {
		free(report->peer);
		report->peer = NULL;
	}
	json_object_put(object);
	return status;
}
