/* Converts the history of the ports to JSON and back. Unknown keys are ignored. */
#include "daemon/health/history_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/json/builder.h"

static void add_record(json_object *object, const struct port_record *record)
{
	char guid[17];
	json_object *downs;

	snprintf(guid, sizeof(guid), "%016" PRIx64, record->guid);
	json_add_text(object, "device", record->device);
	json_add_number(object, "port", record->number);
	json_add_text(object, "guid", guid);
	json_add_number(object, "speed_mbps", record->best_speed);
	json_add_bool(object, "address", record->had_address);
	downs = json_add_array(object, "link_downs_us");
	for (unsigned int i = 0; i < port_record_count_downs(record, 0); i++)
		json_add_number(downs, NULL, record->link_downs[i]);
}

char *history_format(const struct port_history *history, const struct id *machine,
		     const struct id *boot)
{
	json_object *document = json_object_new_object(), *ports;
	const char *rendered;
	char *text;

	json_begin();
	json_add_text(document, "machine", id_format(machine).text);
	json_add_text(document, "boot", id_format(boot).text);
	ports = json_add_array(document, "ports");
	for (unsigned int i = 0; i < history->count; i++)
		add_record(json_add_object(ports, NULL), &history->records[i]);
	document = json_finish(document);
	rendered = json_render(document, true);
	text = rendered ? strdup(rendered) : NULL;
	json_object_put(document);
	return text;
}

/* Returns NULL unless the object has that member, with that type. */
static json_object *member(json_object *object, const char *key, json_type type)
{
	json_object *value = NULL;

	json_object_object_get_ex(object, key, &value);
	return json_object_is_type(value, type) ? value : NULL;
}

static bool parse_record(struct port_record *record, json_object *object, bool same_boot)
{
	const char *device = json_object_get_string(member(object, "device", json_type_string));
	const char *guid = json_object_get_string(member(object, "guid", json_type_string));
	int64_t number = json_object_get_int64(member(object, "port", json_type_int));
	int64_t speed = json_object_get_int64(member(object, "speed_mbps", json_type_int));
	json_object *downs = same_boot ? member(object, "link_downs_us", json_type_array) : NULL;

	if (!device || !device[0] || !guid || number < 1 || number > UINT8_MAX || speed < 0 ||
	    speed > UINT32_MAX)
		return false;
	*record = (struct port_record){
		.number = number,
		.guid = strtoull(guid, NULL, 16),
		.best_speed = speed,
		.had_address =
			json_object_get_boolean(member(object, "address", json_type_boolean)),
	};
	TEXT_COPY(record->device, device);
	for (size_t i = 0; downs && i < MIN(json_object_array_length(downs), FLAPS_MAX); i++)
		record->link_downs[i] = json_object_get_int64(json_object_array_get_idx(downs, i));
	return true;
}

static bool has_id(json_object *document, const char *key, const struct id *id)
{
	const char *text = json_object_get_string(member(document, key, json_type_string));

	return text && !strcmp(text, id_format(id).text);
}

bool history_parse(struct port_history *history, const char *text, const struct id *machine,
		   const struct id *boot)
{
	json_object *document = json_tokener_parse(text);
	json_object *ports = member(document, "ports", json_type_array);
	bool valid = ports && json_object_array_length(ports) <= PORT_RECORDS_MAX;
	size_t count =
		valid && has_id(document, "machine", machine) ? json_object_array_length(ports) : 0;

	for (size_t i = 0; valid && i < count; i++)
		valid = parse_record(&history->records[i], json_object_array_get_idx(ports, i),
				     has_id(document, "boot", boot));
	history->count = valid ? count : 0;
	json_object_put(document);
	return valid;
}
