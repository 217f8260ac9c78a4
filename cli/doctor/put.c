#include "cli/doctor/put.h"

#include <stdlib.h>

#include "cli/output.h"

json_object *put(json_object *into, const char *key, json_object *value)
{
	if (!into || !value ||
	    (key ? json_object_object_add(into, key, value) : json_object_array_add(into, value)))
		exit(complain(EXIT_NOT_FINE, "out of memory"));
	return value;
}

void put_text(json_object *into, const char *key, const char *text)
{
	if (text && text[0])
		put(into, key, json_object_new_string(text));
	else
		json_object_object_add(into, key, NULL);
}

void put_known(json_object *into, const char *key, bool known, uint64_t number)
{
	if (known)
		put(into, key, json_object_new_int64(number));
	else
		json_object_object_add(into, key, NULL);
}
