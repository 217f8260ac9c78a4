/* Implements the JSON builder on json-c. */
#include "lib/json/builder.h"

#include <errno.h>

static _Thread_local bool failed;

void json_begin(void)
{
	failed = false;
}

json_object *json_finish(json_object *document)
{
	if (!failed)
		return document;
	json_object_put(document);
	return NULL;
}

/* json-c represents null as a NULL value. */
static json_object *attach(json_object *parent, const char *key, json_object *value)
{
	if (parent &&
	    !(key ? json_object_object_add_ex(parent, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT)
		  : json_object_array_add(parent, value)))
		return value;
	failed = true;
	json_object_put(value);
	return NULL;
}

json_object *json_add(json_object *parent, const char *key, json_object *value)
{
	return attach(value ? parent : NULL, key, value);
}

json_object *json_add_object(json_object *parent, const char *key)
{
	return json_add(parent, key, json_object_new_object());
}

json_object *json_add_array(json_object *parent, const char *key)
{
	return json_add(parent, key, json_object_new_array());
}

void json_add_null(json_object *parent, const char *key)
{
	attach(parent, key, NULL);
}

void json_add_bool(json_object *parent, const char *key, bool value)
{
	json_add(parent, key, json_object_new_boolean(value));
}

void json_add_number(json_object *parent, const char *key, int64_t number)
{
	json_add(parent, key, json_object_new_int64(number));
}

void json_add_number_if(json_object *parent, const char *key, bool known, int64_t number)
{
	if (known)
		json_add_number(parent, key, number);
	else
		json_add_null(parent, key);
}

void json_add_text(json_object *parent, const char *key, const char *text)
{
	if (text && *text)
		json_add(parent, key, json_object_new_string(text));
	else
		json_add_null(parent, key);
}

const char *json_render(json_object *document, bool indented)
{
	int layout = indented ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0;
	const char *text;

	if (!document)
		return NULL;
	/* json-c silently omits the pieces that it has no memory for. Only errno shows it. */
	errno = 0;
	text = json_object_to_json_string_ext(document, layout | JSON_C_TO_STRING_NOSLASHESCAPE);
	return errno == ENOMEM ? NULL : text;
}
