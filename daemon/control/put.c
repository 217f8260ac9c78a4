#include "daemon/control/put.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool lacking;

void put_begin(void)
{
	lacking = false;
}

bool put_is_whole(void)
{
	return !lacking;
}

static json_object *made(json_object *value)
{
	lacking |= !value;
	return value;
}

void put(json_object *object, const char *key, json_object *value)
{
	if (object && !json_object_object_add_ex(object, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT))
		return;
	lacking = true;
	json_object_put(value);
}

void append(json_object *array, json_object *value)
{
	if (array && value && !json_object_array_add(array, value))
		return;
	lacking = true;
	json_object_put(value);
}

const char *put_render(json_object *value, size_t *length)
{
	int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
	const char *text;

	/* json-c leaves out the pieces that it finds no memory for, and says nothing. */
	errno = 0;
	text = value ? json_object_to_json_string_length(value, flags, length) : NULL;
	return errno == ENOMEM ? NULL : text;
}

void append_rendered(json_object *array, json_object *value)
{
	size_t length;
	const char *text = put_render(value, &length);
	char *copy = text ? strdup(text) : NULL;
	json_object *carrier = copy ? json_object_new_int(0) : NULL;

	json_object_put(value);
	if (carrier)
		json_object_set_serializer(carrier, json_object_userdata_to_json_string, copy,
					   json_object_free_userdata);
	else
		free(copy);
	append(array, carrier);
}

json_object *put_array(json_object *object, const char *key)
{
	put(object, key, made(json_object_new_array()));
	return json_object_object_get(object, key);
}

void put_text(json_object *object, const char *key, const char *text)
{
	put(object, key, text && *text ? made(json_object_new_string(text)) : NULL);
}

void put_id(json_object *object, const char *key, const struct id *id)
{
	put_text(object, key, id_is_set(id) ? id_format(id).text : NULL);
}

void put_address(json_object *object, const char *key, const struct address *address)
{
	put_text(object, key, address_is_set(address) ? address_format(address).text : NULL);
}

void put_number(json_object *object, const char *key, int64_t number)
{
	put(object, key, made(json_object_new_int64(number)));
}

void put_number_if(json_object *object, const char *key, bool known, int64_t number)
{
	put(object, key, known ? made(json_object_new_int64(number)) : NULL);
}

void put_bool(json_object *object, const char *key, bool value)
{
	put(object, key, made(json_object_new_boolean(value)));
}

void put_time(json_object *object, const char *key, const struct timespec *time)
{
	struct tm utc;
	char text[48];
	size_t length = strftime(text, sizeof(text), "%FT%T", gmtime_r(&time->tv_sec, &utc));

	snprintf(text + length, sizeof(text) - length, ".%06ldZ", time->tv_nsec / 1000);
	put_text(object, key, text);
}

void put_fault(json_object *object, const char *key, const struct fault *fault)
{
	json_object *error;

	if (!fault->reason) {
		put(object, key, NULL);
		return;
	}
	error = json_object_new_object();
	put_number_if(error, "status", fault->status, fault->status);
	put_text(error, "name", fault->status ? fault_status_name(fault->status) : NULL);
	put_number_if(error, "vendor_err", fault->status, fault->vendor_err);
	put_text(error, "cause", fault_cause_id(fault));
	put_text(error, "reason", fault_reason_id(fault));
	put_bool(error, "remote", fault->remote);
	put_text(error, "message", fault_describe(fault).text);
	put(object, key, error);
}
