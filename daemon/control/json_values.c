/* Implements the JSON forms of ids, addresses, faults and times. */
#include "daemon/control/json_values.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void json_add_id(json_object *object, const char *key, const struct id *id)
{
	json_add_text(object, key, id_is_set(id) ? id_format(id).text : NULL);
}

void json_add_address(json_object *object, const char *key, const struct address *address)
{
	json_add_text(object, key, address_is_set(address) ? address_format(address).text : NULL);
}

void json_add_fault(json_object *object, const char *key, const struct fault *fault)
{
	json_object *error;

	if (!fault->reason) {
		json_add_null(object, key);
		return;
	}
	error = json_add_object(object, key);
	json_add_number_if(error, "status", fault->status, fault->status);
	json_add_text(error, "name", fault->status ? fault_status_name(fault->status) : NULL);
	json_add_number_if(error, "vendor_err", fault->status, fault->vendor_err);
	json_add_text(error, "cause", fault_cause_id(fault));
	json_add_text(error, "reason", fault_reason_id(fault));
	json_add_bool(error, "remote", fault->remote);
	json_add_bool(error, "planned", fault_is_planned(fault));
	json_add_text(error, "message", fault_describe(fault).text);
}

void json_add_time(json_object *object, const char *key, const struct timespec *time)
{
	struct tm utc;
	char text[48];
	size_t length = strftime(text, sizeof(text), "%FT%T", gmtime_r(&time->tv_sec, &utc));

	snprintf(text + length, sizeof(text) - length, ".%06ldZ", time->tv_nsec / 1000);
	json_add_text(object, key, text);
}

void json_add_rendered(json_object *array, json_object *value)
{
	const char *text = json_render(value, false);
	char *copy = text ? strdup(text) : NULL;
	json_object *carrier = copy ? json_object_new_int(0) : NULL;

	json_object_put(value);
	if (carrier)
		json_object_set_serializer(carrier, json_object_userdata_to_json_string, copy,
					   json_object_free_userdata);
	else
		free(copy);
	json_add(array, NULL, carrier);
}
